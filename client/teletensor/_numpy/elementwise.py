"""Element-wise functions that are not ufuncs, and comparisons of whole tensors."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply, is_number
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy import ufunc_formulas
from teletensor._numpy.common import NeedsHost, complex_of, deliver, tensor, tensors
from teletensor._numpy.ufunc_operands import promoted, store, weak_or_tensors
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.index import along
from teletensor_protocol.ops.rules import inexact_or_float64, require_kind
from teletensor_protocol.ops.special import SPECIAL
from teletensor_protocol.spec import normalize_axis

# fmt: off
__all__ = [
    "allclose", "angle", "around", "array_equal", "array_equiv", "clip", "fix", "i0", "imag", "isclose", "iscomplex",
    "isneginf", "isposinf", "isreal", "nan_to_num", "real", "real_if_close", "round", "sinc", "unwrap",
]
# fmt: on


def by_parts(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """A real function of a real tensor, or of both parts of a complex one."""
    return complex_of(function(xp.real(x)), function(xp.imag(x))) if x.dtype.kind == "c" else function(x)


def real(val: Operand, *, out: Tensor | None = None) -> Tensor:
    """The real part of each element, as a new tensor."""
    return xp.real(val, out=out)


def imag(val: Operand, *, out: Tensor | None = None) -> Tensor:
    """The imaginary part of each element, as a new tensor; zeros for a real tensor."""
    return xp.imag(val, out=out)


def angle(z: Operand, deg: bool = False) -> Tensor:
    """The angle of each number from the positive real axis, in radians or with `deg` in degrees."""
    z = tensor(z)
    radians = xp.atan2(xp.imag(z), xp.real(z)) if z.dtype.kind == "c" else xp.atan2(0, z)
    return ufunc_formulas.degrees(radians) if deg else radians


def iscomplex(x: Operand) -> Tensor:
    """Whether each element has an imaginary part other than zero."""
    return xp.not_equal(xp.imag(x), 0)


def isreal(x: Operand) -> Tensor:
    """Whether the imaginary part of each element is zero."""
    return xp.equal(xp.imag(x), 0)


def real_if_close(a: Operand, tol: float = 100) -> Tensor:
    """The real parts if all imaginary ones are below `tol`, which above 1 counts epsilons. It waits to find out."""
    x = tensor(a)
    if x.dtype.kind != "c":
        return x
    return xp.real(x) if xp.all(xp.abs(xp.imag(x)) < (tol * xp.finfo(x.dtype).eps if tol > 1 else tol)) else x


def isposinf(x: Operand, out: Tensor | None = None) -> Tensor:
    """Whether each real number is the positive infinity."""
    return store(promoted(x)[0] == math.inf, out)


def isneginf(x: Operand, out: Tensor | None = None) -> Tensor:
    """Whether each real number is the negative infinity."""
    return store(promoted(x)[0] == -math.inf, out)


def round(a: Operand, decimals: int = 0, out: Tensor | None = None) -> Tensor:
    """Each element rounded to `decimals` places, and halves to the even digit. Negative places are before the point."""
    if not operator.index(decimals) and getattr(a, "dtype", None) != dtypes.BOOL:
        return xp.round(a, out=out)
    x = tensor(a, beside=out)
    if not decimals:
        return store(ufunc_formulas.rint(x), out)
    if require_kind(x.dtype, "iufc").kind in "iu" and decimals > 0:
        return deliver(xp.copy(x), out)
    scale = float(f"1e{abs(decimals)}")

    def rounded(part: Tensor) -> Tensor:
        return xp.round(part * scale) / scale if decimals > 0 else xp.round(part / scale) * scale

    if x.dtype.kind == "c":
        return deliver(by_parts(rounded, x), out)
    return deliver(tensor(rounded(x), x.dtype), out)


around = round


def fix(x: Operand, out: Tensor | None = None) -> Tensor:
    """Each element rounded toward zero, as by `trunc`."""
    return xp.trunc(x, out=out)


def clip(
    a: Operand,
    min: Operand | None = None,
    max: Operand | None = None,
    out: Tensor | None = None,
    *,
    a_min: Operand | None = None,
    a_max: Operand | None = None,
    where: Any = True,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
    **options: Any,
) -> Tensor:
    """Each element held between two bounds, which have two names each. NaN spreads; if they cross the upper wins."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise InvalidArgument("clip: a bound is given under both of its names")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if options or casting not in ("same_kind", "unsafe"):
        raise NeedsHost(f"clip does not take {', '.join(options) or f'casting={casting!r}'}")
    if where is True and dtype is None and casting == "same_kind":
        return xp.clip(a, low, high, out=out)
    if dtype is not None:
        a, low, high = (None if x is None else _cast(x, dtype, casting, [a, low, high]) for x in (a, low, high))  # type: ignore[assignment]
    return store(xp.clip(a, low, high), out, where, casting)


def _cast(x: Operand, dtype: DTypeLike, casting: str, beside: Any) -> Tensor:
    given = weak_or_tensors(x)[0] if is_number(x) else tensor(x, beside=beside)
    if casting != "unsafe" and not dtypes.can_cast_same_kind(xp.result_type(given, dtype), dtypes.canonical(dtype)):
        raise InvalidType(f"clip: {xp.result_type(given)} cannot be cast to {dtypes.canonical(dtype)}")
    return tensor(given, dtype, beside=beside)


def i0(x: Operand) -> Tensor:
    """The modified Bessel function of the first kind and of order zero."""
    return apply(SPECIAL, x, name="i0")


def sinc(x: Operand) -> Tensor:
    """`sin(pi * x) / (pi * x)`, and 1 at zero."""
    x = tensor(x)
    phase = xp.where(x == 0, 1, x * math.pi)
    return xp.where(x == 0, 1, xp.sin(phase) / phase)


def nan_to_num(
    x: Operand, copy: bool = True, nan: Operand = 0.0, posinf: Operand | None = None, neginf: Operand | None = None
) -> Tensor:
    """Replace NaN and the infinities, these by default with the ends of the dtype. Without `copy` it works in place."""
    if not copy and isinstance(x, np.ndarray):
        raise NeedsHost("nan_to_num: only a tensor can be changed in place")
    x = tensor(x, beside=[nan, posinf, neginf])
    if not dtypes.is_inexact(x.dtype):
        return xp.copy(x) if copy else x
    largest = xp.finfo(x.dtype).max
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf

    def replaced(part: Tensor) -> Tensor:
        finite = xp.where(part == math.inf, high, xp.where(part == -math.inf, low, part))
        return tensor(xp.where(xp.isnan(part), nan, finite), part.dtype)

    return deliver(by_parts(replaced, x), None if copy else x)


def isclose(
    a: Operand,
    b: Operand,
    rtol: Any = 1e-5,
    atol: Any = 1e-8,
    equal_nan: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether `abs(a - b) <= atol + rtol * abs(b)`, for each element. An infinity is close only to itself."""
    if is_number(rtol) and is_number(atol):
        return xp.isclose(a, b, rtol, atol, equal_nan, out=out)
    a, b, rtol, atol = weak_or_tensors(a, b, rtol, atol)
    a, b = (tensor(x, inexact_or_float64(xp.result_type(a, b)), beside=[a, b, rtol, atol]) for x in (a, b))
    close = ((xp.abs(a - b) <= atol + rtol * xp.abs(b)) & xp.isfinite(b)) | (a == b)
    return store(close | (xp.isnan(a) & xp.isnan(b)) if equal_nan else close, out)


def allclose(a: Operand, b: Operand, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere, as a 0-d bool tensor."""
    if is_number(rtol) and is_number(atol):
        return xp.allclose(a, b, rtol, atol, equal_nan)
    return xp.all(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Operand, a2: Operand, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all the elements are equal, as a 0-d bool tensor."""
    return xp.array_equal(a1, a2, equal_nan)


def array_equiv(a1: Operand, a2: Operand) -> bool:
    """Whether the shapes broadcast and all the elements are equal. It waits for the answer."""
    x1, x2 = tensors(a1, a2)
    if any(1 != n != m != 1 for n, m in zip(x1.shape[::-1], x2.shape[::-1], strict=False)):
        return False
    return bool(xp.all(x1 == x2))


def unwrap(p: Operand, discont: float | None = None, axis: int = -1, *, period: float = 2 * math.pi) -> Tensor:
    """Add whole periods along `axis`, to undo the jumps of more than `discont` and more than half a period."""
    (x,) = promoted(p)
    steps = xp.diff(x, axis=axis)
    dtype = xp.result_type(steps, period)
    half = period / 2 if dtypes.is_inexact(dtype) else period // 2
    wrapped = (steps + half) % period - half
    if half * 2 == period:
        # A jump of just half a period keeps its direction.
        wrapped = xp.where((wrapped == -half) & (steps > 0), half, wrapped)
    shifts = xp.where(xp.abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    totals = xp.cumulative_sum(shifts, axis, include_initial=True)
    return tensor(x + totals[along(normalize_axis(axis, x.ndim), slice(x.shape[axis]))], dtype)
