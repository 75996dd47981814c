"""Reductions that pass over NaN. Where there is nothing else they give NaN, and no warning, which would need a wait."""

from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy import reductions, ufuncs
from teletensor._numpy.common import deliver, tensor
from teletensor._numpy.ufunc_operands import mask_of
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.ops.checks import CHECKED

# fmt: off
__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin", "nanprod", "nanstd", "nansum",
    "nanvar",
]
# fmt: on


def _filled(a: Operand, value: float) -> Tensor:
    x = tensor(a)
    return xp.where(xp.isnan(x), value, x) if dtypes.is_inexact(x.dtype) else x


def _present(x: Tensor, where: Any, dtype: DTypeLike | None, out: Tensor | None) -> Any:
    """The `where` of a mean or a spread."""
    if not dtypes.is_inexact(x.dtype):
        return where
    for wanted in (dtype, getattr(out, "dtype", None)):
        if wanted is not None and not dtypes.is_inexact(dtypes.canonical(wanted)):
            raise InvalidType(f"the result for {x.dtype} may be NaN, which {dtypes.canonical(wanted)} cannot hold")
    return x == x if where is True else (x == x) & mask_of(where, x)


def _position(function: Any, x: Tensor, worst: float, axis: int | None, keepdims: bool) -> Tensor:
    found: Tensor = function(_filled(x, worst), axis, keepdims=keepdims)
    if not dtypes.is_inexact(x.dtype):
        return found
    return apply(CHECKED, found, xp.any(x == x, axis), message="there is nothing but NaN to choose from")


def nansum(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The sum of the elements other than NaN."""
    return reductions.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


def nancumsum(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None) -> Tensor:
    """Running sums, which NaN leaves as they are."""
    return reductions.cumsum(_filled(a, 0), axis, dtype, out)


def nanprod(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The product of the elements other than NaN."""
    return reductions.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


def nancumprod(
    a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None
) -> Tensor:
    """Running products, which NaN leaves as they are."""
    return reductions.cumprod(_filled(a, 1), axis, dtype, out)


def nanmax(
    a: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The largest element other than NaN."""
    return ufuncs.fmax.reduce(a, axis, None, out, keepdims, initial, where)


def nanargmax(a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element other than NaN. If there is none, reading the result raises."""
    return deliver(_position(xp.argmax, tensor(a), -xp.inf, axis, keepdims), out)


def nanmin(
    a: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The smallest element other than NaN."""
    return ufuncs.fmin.reduce(a, axis, None, out, keepdims, initial, where)


def nanargmin(a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element other than NaN. If there is none, reading the result raises."""
    return deliver(_position(xp.argmin, tensor(a), xp.inf, axis, keepdims), out)


def nanmean(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The mean of the elements other than NaN."""
    x = tensor(a)
    return reductions.mean(x, axis, dtype, out, keepdims, where=_present(x, where, dtype, out))


def nanvar(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Operand | None = None,
    correction: float | None = None,
) -> Tensor:
    """The variance of the elements other than NaN."""
    x = tensor(a)
    where = _present(x, where, dtype, out)
    return reductions.var(x, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)


def nanstd(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    mean: Operand | None = None,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation of the elements other than NaN."""
    x = tensor(a)
    where = _present(x, where, dtype, out)
    return reductions.std(x, axis, dtype, out, ddof, keepdims, where=where, mean=mean, correction=correction)
