"""Element-wise ops in which PyTorch and NumPy differ, or that take several of ours."""

import math
from collections.abc import Callable
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._torch import dtypes, strides
from teletensor._torch.checks import checked, require
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.lowerings.elementwise import composed, compute, in_steps
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import is_inexact, to_real, widened
from teletensor_protocol.errors import InvalidType

# Signs and parts.


@lowering(aten.abs.default)
def absolute(x: Tensor, *, out: Tensor | None = None) -> Tensor:
    return compute(xp.abs, x, result=to_real(x.dtype), out=out)


@composed(aten.sign.default, aten.sgn.default)
def sign(x: Tensor) -> Tensor:
    """That of NaN is 0."""
    if x.dtype == xp.bool:
        return x
    return xp.where(xp.isnan(x), 0, xp.sign(x)) if x.dtype.kind == "f" else xp.sign(x)


@lowering(aten.angle.default)
def angle(x: Tensor) -> Tensor:
    if x.dtype.kind == "c":
        return strides.like_operands(lambda x: xp.atan2(xp.imag(x), xp.real(x)), x)
    return in_steps(lambda x: xp.where(xp.isnan(x), x, convert(x < 0, x.dtype) * math.pi), x, floats=True)


@lowering(aten._conj_physical.default)
def conj_physical(x: Tensor) -> Tensor:
    return compute(xp.conj, x) if x.dtype.kind == "c" else x


@composed(aten.isposinf.default, floats=True, result=xp.bool)
def isposinf(x: Tensor) -> Tensor:
    return xp.equal(x, math.inf)


@composed(aten.isneginf.default, floats=True, result=xp.bool)
def isneginf(x: Tensor) -> Tensor:
    return xp.equal(x, -math.inf)


@composed(aten.frac.default)
def frac(x: Tensor) -> Tensor:
    return x - xp.trunc(x)


@lowering(aten.round.decimals)
def round_to(x: Tensor, *, decimals: int) -> Tensor:
    scale = 10.0 ** abs(decimals)
    return in_steps(lambda x: xp.round(x / scale) * scale if decimals < 0 else xp.round(x * scale) / scale, x)


@lowering(aten.frexp.Tensor)
def frexp(x: Tensor) -> tuple[Tensor, Tensor]:
    require(is_inexact(x.dtype), "frexp only supports floating-point dtypes")

    def split(x: Tensor) -> tuple[Tensor, Tensor]:
        wide = convert(x, xp.float64)
        ordinary = xp.isfinite(wide) & (wide != 0)
        power = xp.where(ordinary, xp.floor(xp.log2(xp.abs(wide))) + 1, 0)
        # In two steps, since the whole power may overflow. Just below a power of two, the logarithm is rounded up.
        mantissa = wide / 2 ** (power // 2) / 2 ** (power - power // 2)
        small = ordinary & (xp.abs(mantissa) < 0.5)
        return convert(xp.where(small, 2 * mantissa, mantissa), x.dtype), convert(power - small, xp.int32)

    mantissa, exponent = (strides.laid_out(part, strides.order_like(x)) for part in split(x))
    return mantissa, exponent


# Division.

_BY_ZERO = "ZeroDivisionError: integer division by zero"


def _dividing(function: Callable[..., Tensor], x: Any, y: Any) -> Tensor:
    """NumPy divides an integer by zero without a word."""
    dtype = dtypes.result_type(x, y)
    if dtype == xp.bool:
        raise InvalidType("bools cannot be divided with rounding")
    if is_inexact(dtype) or (type(x) is Tensor and not x.size):
        return compute(function, x, y)
    require(type(y) is Tensor or y != 0, _BY_ZERO)
    return compute(lambda x, y: function(x, checked(y, y, _BY_ZERO) if type(y) is Tensor else y), x, y)


@lowering(aten.remainder.Tensor, aten.remainder.Scalar, aten.remainder.Scalar_Tensor, numbers_are_data=True)
def remainder(x: Any, y: Any) -> Tensor:
    return _dividing(xp.remainder, x, y)


def _truncated_remainder(x: Tensor, y: Tensor) -> Tensor:
    if is_inexact(x.dtype):
        return xp.copysign(xp.abs(x) % xp.abs(y), x)
    rest = x % y
    return xp.where((rest != 0) & ((x < 0) != (y < 0)), rest - y, rest)


@lowering(aten.fmod.Tensor, aten.fmod.Scalar, numbers_are_data=True)
def fmod(x: Any, y: Any) -> Tensor:
    return _dividing(lambda x, y: in_steps(_truncated_remainder, x, y), x, y)


@lowering(aten.floor_divide.default, aten.floor_divide.Scalar, numbers_are_data=True)
def floor_divide(x: Any, y: Any) -> Tensor:
    return _dividing(xp.floor_divide, x, y)


def _truncated_quotient(x: Tensor, y: Tensor) -> Tensor:
    return xp.trunc(x / y) if is_inexact(x.dtype) else (x - _truncated_remainder(x, y)) // y


@lowering(aten.div.Tensor_mode, aten.div.Scalar_mode, numbers_are_data=True)
def divide(x: Any, y: Any, *, rounding_mode: str | None) -> Tensor:
    if rounding_mode is None:
        return compute(xp.divide, x, y, dtype=dtypes.as_float(dtypes.result_type(x, y)))
    require(rounding_mode in ("floor", "trunc"), f"rounding_mode must be None, trunc or floor, not {rounding_mode}")
    if rounding_mode == "floor":
        return floor_divide(x, y)
    return _dividing(lambda x, y: in_steps(_truncated_quotient, x, y), x, y)


@composed(aten.gcd.default)
def gcd(x: Tensor, y: Tensor) -> Tensor:
    """Euclid's steps, as many as the dtype may need: by Lamé's theorem, 1.45 for each bit."""
    x, y = xp.abs(x), xp.abs(y)
    for _ in range(math.ceil(1.45 * xp.iinfo(x.dtype).bits) + 1):
        x, y = xp.where(y == 0, x, y), x % y
    return xp.abs(x)


@composed(aten.lcm.default)
def lcm(x: Tensor, y: Tensor) -> Tensor:
    return xp.abs(x // xp.maximum(gcd(x, y), 1) * y)


# Powers.

_POWERS: dict[float, Callable[[Tensor], Tensor]] = {
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: xp.sqrt,
    -0.5: xp.rsqrt,
    -1: xp.reciprocal,
    -2: lambda x: xp.reciprocal(x * x),
}


@lowering(aten.pow.Tensor_Scalar)
def power_of_tensor(x: Tensor, exponent: Any) -> Tensor:
    dtype = dtypes.result_type(x, exponent)
    require(is_inexact(dtype) or exponent >= 0, "Integers to negative integer powers are not allowed.")
    if exponent in _POWERS:
        return compute(_POWERS[exponent], x, dtype=dtype)
    return convert(compute(xp.pow, x, exponent), dtype)


@composed(aten.pow.Tensor_Tensor, aten.pow.Scalar)
def power(x: Tensor, exponent: Tensor) -> Tensor:
    """A negative power of an integer is rounded towards zero."""
    if x.dtype.kind != "i":
        return x**exponent
    negative = exponent < 0
    return xp.where(negative & (xp.abs(x) != 1), 0, x ** xp.where(negative, exponent & 1, exponent))


@composed(aten.exp2.default, floats=True)
def exp2(x: Tensor) -> Tensor:
    return 2**x


# Sums of products.


def _add_scaled(function: Callable[..., Tensor], x: Tensor, a: Tensor, b: Tensor, value: Any) -> Tensor:
    dtype = dtypes.result_type(x, a, b)

    def steps(x: Tensor, a: Tensor, b: Tensor) -> Tensor:
        scale = value if is_inexact(dtype) else xp.full((), value, dtype, device=x.device)
        return convert(x + function(a if value == 1 else a * scale, b), dtype)

    return compute(steps, x, a, b, dtype=widened(dtype))


@lowering(aten.addcmul.default, numbers_are_data=True)
def addcmul(x: Tensor, a: Tensor, b: Tensor, *, value: Any) -> Tensor:
    return _add_scaled(xp.multiply, x, a, b, value)


@lowering(aten.addcdiv.default, numbers_are_data=True)
def addcdiv(x: Tensor, a: Tensor, b: Tensor, *, value: Any) -> Tensor:
    if not is_inexact(dtypes.result_type(a, b)):
        raise InvalidType("addcdiv does not divide integers")
    return _add_scaled(xp.divide, x, a, b, value)


@composed(aten.lerp.Tensor)
def lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """A step from the nearer end, so that weights of 0 and 1 give the ends exactly."""
    near = xp.abs(weight) < 0.5
    return xp.where(near, start, end) + xp.where(near, weight, weight - 1) * (end - start)


@lowering(aten.lerp.Scalar)
def lerp_by_number(start: Tensor, end: Tensor, weight: Any) -> Tensor:
    near = abs(weight) < 0.5
    return in_steps(lambda a, b: a + weight * (b - a) if near else b + (weight - 1) * (b - a), start, end)


# Choices.


@lowering(aten.where.self)
def where(condition: Tensor, x: Any, y: Any) -> Tensor:
    if condition.dtype not in (xp.bool, xp.uint8):
        raise InvalidType(f"where expected condition to be a boolean tensor, but got {condition.dtype}")
    dtype = dtypes.result_type(x, y)
    x, y = (convert(z, dtype) if type(z) is Tensor else xp.full((), z, dtype, device=condition.device) for z in (x, y))
    return strides.like_operands(xp.where, condition, x, y)


@lowering(aten.masked_fill.Scalar, aten.masked_fill.Tensor, numbers_are_data=True)
def masked_fill(x: Tensor, mask: Tensor, value: Any) -> Tensor:
    if mask.dtype != xp.bool:
        raise InvalidType(f"masked_fill only supports boolean masks, but got {mask.dtype}")
    require(type(value) is not Tensor or not value.shape, "masked_fill only supports a 0-dimensional value tensor")
    value = convert(value, x.dtype) if type(value) is Tensor else xp.full((), value, x.dtype, device=x.device)
    return xp.where(mask, value, x)


@lowering(aten.clamp.default, aten.clamp.Tensor, aten.clamp_min.default, aten.clamp_min.Tensor, numbers_are_data=True)
def clamp(x: Tensor, low: Any, high: Any = None, *, out: Tensor | None = None) -> Tensor:
    require(low is not None or high is not None, "at least one of 'min' or 'max' must not be None")
    return compute(xp.clip, x, low, high, out=out)


@lowering(aten.clamp_max.default, aten.clamp_max.Tensor, numbers_are_data=True)
def clamp_max(x: Tensor, high: Any, *, out: Tensor | None = None) -> Tensor:
    return clamp(x, None, high, out=out)


@composed(aten.fmax.default)
def fmax(x: Tensor, y: Tensor) -> Tensor:
    return xp.where((x >= y) | xp.isnan(y), x, y)


@composed(aten.fmin.default)
def fmin(x: Tensor, y: Tensor) -> Tensor:
    return xp.where((x <= y) | xp.isnan(y), x, y)


@lowering(aten.nan_to_num.default)
def nan_to_num(x: Tensor, nan: float | None, posinf: float | None, neginf: float | None) -> Any:
    if x.dtype.kind == "c":
        return NotImplemented
    if not is_inexact(x.dtype):
        return x
    most = float(xp.finfo(x.dtype).max)

    def steps(x: Tensor) -> Tensor:
        y = xp.where(x == math.inf, most if posinf is None else posinf, xp.where(xp.isnan(x), nan or 0, x))
        return xp.where(x == -math.inf, -most if neginf is None else neginf, y)

    return compute(steps, x)


@lowering(aten.equal.default)
def equal(x: Tensor, y: Tensor) -> bool:
    return x.shape == y.shape and bool(xp.all(compute(xp.equal, x, y)))


@lowering(aten._assert_async.default, aten._assert_async.msg)
def assert_async(x: Tensor, message: str = "Expected Tensor with single nonzero value, but got zero") -> None:
    require(x.size == 1, "Boolean value of Tensor with no values or with more than one is ambiguous")
    xp.empty_like(x)[...] = checked(x, x, message)  # A failed write is reported, though nobody reads it.
