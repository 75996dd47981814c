"""Reductions and running totals, with NumPy's options. Those that count only some elements take `where`."""

import math
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy import ufuncs
from teletensor._numpy.common import deliver, tensor
from teletensor._numpy.ufunc_operands import axes_of, mask_of, weak_or_tensors
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.rules import inexact_or_float64

# fmt: off
__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "max", "mean", "min", "prod", "ptp", "std", "sum", "var",
]
# fmt: on


def sum(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The sum of the elements. Integers and bools add up in 64 bits unless `dtype` says otherwise."""
    if out is None and initial is None and where is True:
        return xp.sum(a, axis, dtype=dtype, keepdims=keepdims)
    return ufuncs.add.reduce(a, axis, dtype, out, keepdims, initial, where)


def prod(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The product of the elements. Integers and bools multiply in 64 bits unless `dtype` says otherwise."""
    if out is None and initial is None and where is True:
        return xp.prod(a, axis, dtype=dtype, keepdims=keepdims)
    return ufuncs.multiply.reduce(a, axis, dtype, out, keepdims, initial, where)


def max(
    a: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The largest element. NaN spreads. `where` and an empty axis need `initial`."""
    if out is None and initial is None and where is True:
        return xp.max(a, axis, keepdims=keepdims)
    return ufuncs.maximum.reduce(a, axis, None, out, keepdims, initial, where)


def min(
    a: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    initial: Operand | None = None,
    where: Any = True,
) -> Tensor:
    """The smallest element. NaN spreads. `where` and an empty axis need `initial`."""
    if out is None and initial is None and where is True:
        return xp.min(a, axis, keepdims=keepdims)
    return ufuncs.minimum.reduce(a, axis, None, out, keepdims, initial, where)


amax = max
amin = min


def ptp(a: Operand, axis: Axes = None, out: Tensor | None = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest."""
    x = tensor(a, beside=out)
    return deliver(xp.max(x, axis, keepdims=keepdims) - xp.min(x, axis, keepdims=keepdims), out)


def all(
    a: Operand, axis: Axes = None, out: Tensor | None = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether every element is other than zero."""
    if out is None and where is True:
        return xp.all(a, axis, keepdims=keepdims)
    return ufuncs.logical_and.reduce(a, axis, None, out, keepdims, None, where)


def any(
    a: Operand, axis: Axes = None, out: Tensor | None = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    """Whether any element is other than zero."""
    if out is None and where is True:
        return xp.any(a, axis, keepdims=keepdims)
    return ufuncs.logical_or.reduce(a, axis, None, out, keepdims, None, where)


def argmax(a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element, or of the first NaN."""
    return deliver(xp.argmax(a, axis, keepdims=keepdims), out)


def argmin(a: Operand, axis: int | None = None, out: Tensor | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element, or of the first NaN."""
    return deliver(xp.argmin(a, axis, keepdims=keepdims), out)


def count_nonzero(a: Operand, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are other than zero."""
    return xp.count_nonzero(a, axis, keepdims=keepdims)


def _running(function: Any, x: Operand, axis: int | None, dtype: Any, out: Tensor | None, initial: bool) -> Tensor:
    if dtype is not None and dtypes.canonical(dtype) == dtypes.BOOL:
        totals = function(tensor(x, xp.bool), axis, include_initial=initial) != 0
    else:
        if dtype is None and type(out) is Tensor:
            x = tensor(x, beside=out)
            x = tensor(x, xp.result_type(x, out))
        totals = function(x, axis, dtype=dtype, include_initial=initial)
    return deliver(totals, out, casting="unsafe")


def cumulative_sum(
    x: Operand,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running sums along `axis`, which a vector may leave out. With `include_initial` they start with a zero."""
    return _running(xp.cumulative_sum, x, axis, dtype, out, include_initial)


def cumsum(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None) -> Tensor:
    """Running sums along `axis`, or without one over the flattened elements."""
    return _running(xp.cumulative_sum, xp.reshape(a, -1) if axis is None else a, axis, dtype, out, False)


def cumulative_prod(
    x: Operand,
    /,
    axis: int | None = None,
    *,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    include_initial: bool = False,
) -> Tensor:
    """Running products along `axis`, which a vector may leave out. With `include_initial` they start with a one."""
    return _running(xp.cumulative_prod, x, axis, dtype, out, include_initial)


def cumprod(a: Operand, axis: int | None = None, dtype: DTypeLike | None = None, out: Tensor | None = None) -> Tensor:
    """Running products along `axis`, or without one over the flattened elements."""
    return _running(xp.cumulative_prod, xp.reshape(a, -1) if axis is None else a, axis, dtype, out, False)


def mean(
    a: Operand,
    axis: Axes = None,
    dtype: DTypeLike | None = None,
    out: Tensor | None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Tensor:
    """The arithmetic mean; float64 for integers, and NaN of no elements."""
    if dtype is None and where is True:
        return deliver(xp.mean(a, axis, keepdims=keepdims), out, casting="unsafe")
    x = tensor(a, beside=[out, where])
    wanted = inexact_or_float64(x.dtype) if dtype is None else dtypes.canonical(dtype)
    return deliver(
        tensor(_mean(tensor(x, dtypes.widened(wanted)), axis, keepdims, where), wanted), out, casting="unsafe"
    )


def _count(x: Tensor, axis: Axes, keepdims: bool, where: Any) -> Any:
    if where is True:
        return math.prod(x.shape[position] for position in axes_of(axis, x))
    return xp.count_nonzero(xp.broadcast_to(mask_of(where, x), x.shape), axis, keepdims=keepdims)


def _mean(x: Tensor, axis: Axes, keepdims: bool, where: Any) -> Tensor:
    """In the dtype of `x`, even if that holds only integers."""
    return tensor(sum(x, axis, x.dtype, None, keepdims, None, where) / _count(x, axis, keepdims, where), x.dtype)


def one_correction(ddof: float, correction: float | None) -> float:
    """NumPy's name or the standard's, whichever is given."""
    if correction is not None and ddof != 0:
        raise InvalidArgument("ddof and correction are the same thing: give only one")
    return ddof if correction is None else correction


def _variance(a: Operand, axis: Axes, dtype: Any, ddof: float, keepdims: bool, where: Any, centre: Any) -> Tensor:
    x = tensor(a, beside=[where, centre])
    wanted = inexact_or_float64(x.dtype) if dtype is None else dtypes.canonical(dtype)
    if centre is None:
        centre = _mean(tensor(x, dtypes.widened(wanted)), axis, True, where)
    else:
        x, centre = weak_or_tensors(x, centre)
        wanted = xp.result_type(wanted, centre) if dtype is None else wanted
    deviations = tensor(x, dtypes.widened(x.dtype)) - centre
    if where is not True:
        deviations = xp.where(mask_of(where, x), deviations, 0)
    squares = xp.real(deviations * xp.conj(deviations)) if deviations.dtype.kind == "c" else xp.square(deviations)
    wanted = dtypes.to_real(wanted) if dtype is None else wanted
    total = xp.sum(squares, axis, dtype=dtypes.widened(wanted), keepdims=keepdims)
    count = tensor(_count(x, axis, keepdims, where), beside=x)
    return tensor(total / xp.where((count > ddof) & (count > 0), count - ddof, xp.nan), wanted)


def var(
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
    """The variance: the squared distances from the mean, summed and divided by their count less `ddof`.

    `correction` is another name for `ddof`. `mean` spares computing it, and has the shape that `keepdims` gives.
    """
    ddof = one_correction(ddof, correction)
    if dtype is None and where is True and mean is None:
        return deliver(xp.var(a, axis, correction=ddof, keepdims=keepdims), out, casting="unsafe")
    return deliver(_variance(a, axis, dtype, ddof, keepdims, where, mean), out, casting="unsafe")


def std(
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
    """The standard deviation: the square root of `var`. Where it is zero, so is its gradient."""
    ddof = one_correction(ddof, correction)
    if dtype is None and where is True and mean is None:
        return deliver(xp.std(a, axis, correction=ddof, keepdims=keepdims), out, casting="unsafe")
    variance = _variance(a, axis, dtype, ddof, keepdims, where, mean)
    # As in the op, the gradient is zero where the spread is.
    root = xp.where(variance == 0, 0, xp.sqrt(xp.where(variance == 0, 1, variance)))
    return deliver(tensor(root, variance.dtype), out, casting="unsafe")
