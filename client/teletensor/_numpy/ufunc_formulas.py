"""The ufuncs that have no op of their own. Each docstring becomes that of the ufunc."""

import math
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import tensor, tensors
from teletensor._numpy.ufunc_operands import promoted, weak_or_tensors
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType, to_inexact
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.rules import require_kind

_EXPONENTS = (-1022, 1023)
"""Those of the normal numbers of float64."""


def _float(x: Operand, kinds: str = "biuf") -> Tensor:
    return promoted(x, kinds=kinds, to=to_inexact)[0]


def _counting(dtype: DType) -> DType:
    return dtypes.INT8 if dtype == dtypes.BOOL else dtype


def bitwise_count(x: Operand, /) -> Tensor:
    """How many bits of each absolute value are set, as uint8."""
    (x,) = promoted(x, kinds="biu")
    bits = xp.abs(tensor(x, xp.int64)) if x.dtype.kind == "i" else tensor(x, xp.int64)
    # Counts of 2, 4 and 8 bits side by side; the product gathers all eight bytes in the highest.
    bits = bits - ((bits >> 1) & 0x5555555555555555)
    bits = (bits & 0x3333333333333333) + ((bits >> 2) & 0x3333333333333333)
    bits = (bits + (bits >> 4)) & 0x0F0F0F0F0F0F0F0F
    return xp.astype((bits * 0x0101010101010101) >> 56, xp.uint8)


def cbrt(x: Operand, /) -> Tensor:
    """The real cube root of each element."""
    x = _float(x)
    wide = tensor(x, xp.float64)
    root = xp.copysign(xp.abs(wide) ** (1 / 3), wide)
    # A third is no float, and one step of Newton's method makes up for that.
    better = root - (root - wide / (root * root)) / 3
    return tensor(xp.where(xp.isnan(better), root, better), x.dtype)


def _scaled(x: Operand, factor: float) -> Tensor:
    x = _float(x)
    return tensor(tensor(x, dtypes.widened(x.dtype)) * factor, x.dtype)


def radians(x: Operand, /) -> Tensor:
    """Angles in degrees, turned into radians."""
    return _scaled(x, math.pi / 180)


def degrees(x: Operand, /) -> Tensor:
    """Angles in radians, turned into degrees."""
    return _scaled(x, 180 / math.pi)


def divmod(x1: Operand, x2: Operand, /) -> tuple[Tensor, Tensor]:
    """`x1 // x2` and `x1 % x2`."""
    x1, x2 = weak_or_tensors(x1, x2)
    return xp.floor_divide(x1, x2), xp.remainder(x1, x2)


def exp2(x: Operand, /) -> Tensor:
    """Two to the power of each element."""
    return xp.pow(2, _float(x, "biufc"))


def fabs(x: Operand, /) -> Tensor:
    """The absolute value of each real number, as a float."""
    return xp.abs(_float(x))


def float_power(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 ** x2` in double precision, whatever the dtypes."""
    return xp.pow(*promoted(x1, x2, kinds="biufc", to=lambda dtype: dtypes.promote([dtype, dtypes.FLOAT64])))


def fmax(x1: Operand, x2: Operand, /) -> Tensor:
    """The larger of each pair of elements. NaN loses to any number."""
    x1, x2 = promoted(x1, x2)
    return xp.where((x1 >= x2) | xp.isnan(x2), x1, x2)


def fmin(x1: Operand, x2: Operand, /) -> Tensor:
    """The smaller of each pair of elements. NaN loses to any number."""
    x1, x2 = promoted(x1, x2)
    return xp.where((x1 <= x2) | xp.isnan(x2), x1, x2)


def fmod(x1: Operand, x2: Operand, /) -> Tensor:
    """The remainder of `x1 / x2` that has the sign of `x1`, as in C."""
    x1, x2 = promoted(x1, x2, to=_counting)
    if dtypes.is_inexact(x1.dtype):
        return xp.copysign(xp.abs(x1) % xp.abs(x2), x1)
    rest = x1 % x2
    return xp.where((rest != 0) & ((x1 < 0) != (x2 < 0)), rest - x2, rest)


def _times_power_of_two(x: Tensor, exponent: Tensor) -> Tensor:
    """In float64. The power may be beyond its range while the product is not, so it comes in three factors."""
    last = xp.clip(exponent, *_EXPONENTS)
    middle = xp.clip(exponent - last, *_EXPONENTS)
    first = xp.clip(exponent - last - middle, *_EXPONENTS)
    return x * xp.pow(2.0, first) * xp.pow(2.0, middle) * xp.pow(2.0, last)


def ldexp(x1: Operand, x2: Operand, /) -> Tensor:
    """`x1 * 2**x2`, for integers `x2`."""
    x1, x2 = tensors(x1, x2)
    require_kind(x2.dtype, "biu", "exponents")
    return tensor(_times_power_of_two(tensor(x1, xp.float64), tensor(x2, xp.float64)), _float(x1).dtype)


def frexp(x: Operand, /) -> tuple[Tensor, Tensor]:
    """Each element as a fraction of magnitude from 0.5 to below 1, and the int32 exponent of two that scales it."""
    x = _float(x)
    wide = tensor(x, xp.float64)
    ordinary = xp.isfinite(wide) & (wide != 0)
    size = xp.where(ordinary, xp.abs(wide), 0.5)
    exponent = xp.floor(xp.log2(size)) + 1
    # Next to a power of two the logarithm may round to the wrong side.
    fraction = _times_power_of_two(size, -exponent)
    exponent = exponent + (fraction >= 1) - xp.astype(fraction < 0.5, xp.float64)
    return tensor(_times_power_of_two(wide, -exponent), x.dtype), xp.astype(exponent, xp.int32)


def gcd(x1: Operand, x2: Operand, /) -> Tensor:
    """The greatest common divisor of each pair of integers."""
    x1, x2 = promoted(x1, x2, kinds="iu")
    # Euclid's method takes at most 1.45 steps a bit. Taking them all spares a wait to see whether it has ended.
    for _ in range(math.ceil(1.45 * 8 * x1.dtype.itemsize) + 2):
        x1, x2 = xp.where(x2, x2, x1), x1 % x2
    return xp.abs(x1)


def lcm(x1: Operand, x2: Operand, /) -> Tensor:
    """The least common multiple of each pair of integers."""
    x1, x2 = promoted(x1, x2, kinds="iu")
    return xp.abs(x1 // gcd(x1, x2)) * xp.abs(x2)


def heaviside(x1: Operand, x2: Operand, /) -> Tensor:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is zero."""
    x1, x2 = promoted(x1, x2, to=to_inexact)
    return xp.where(x1 == 0, x2, xp.maximum(xp.sign(x1), 0))


def logaddexp2(x1: Operand, x2: Operand, /) -> Tensor:
    """`log2(2**x1 + 2**x2)`, without overflow on the way."""
    x1, x2 = promoted(x1, x2, to=to_inexact)
    gap = xp.where(x1 == x2, 0, xp.abs(x1 - x2))
    return xp.maximum(x1, x2) + xp.log1p(xp.pow(2, -gap)) / math.log(2)


def modf(x: Operand, /) -> tuple[Tensor, Tensor]:
    """The fractional and the whole part of each element, both with its sign."""
    x = _float(x)
    whole = xp.trunc(x)
    return xp.copysign(xp.where(xp.isinf(x), 0, x - whole), x), whole


def rint(x: Operand, /) -> Tensor:
    """Each element rounded to the nearest whole number, and halves to the even one, as a float."""
    return xp.round(_float(x, "biufc"))


def spacing(x: Operand, /) -> Tensor:
    """The step from each element to the next number away from zero. In float16, as in NumPy, it is the next above."""
    x = _float(x)
    if x.dtype == xp.float16:
        return xp.where(xp.isinf(x), xp.nan, xp.nextafter(x, xp.inf) - x)
    return xp.where(x < 0, xp.nextafter(x, -xp.inf), xp.nextafter(x, xp.inf)) - x


def _require_axes(name: str, vectors: Tensor, matrices: Tensor) -> None:
    if vectors.ndim < 1 or matrices.ndim < 2:
        raise InvalidArgument(f"{name}: expected vectors and matrices, not shapes {vectors.shape} and {matrices.shape}")


def matvec(x1: Operand, x2: Operand, /) -> Tensor:
    """The products of the matrices `x1` and the vectors `x2`, over batches that broadcast."""
    x1, x2 = tensors(x1, x2)
    _require_axes("matvec", x2, x1)
    return xp.matmul(x1, x2[..., None])[..., 0]


def vecmat(x1: Operand, x2: Operand, /) -> Tensor:
    """The products of the vectors `x1`, conjugated, and the matrices `x2`, over batches that broadcast."""
    x1, x2 = tensors(x1, x2)
    _require_axes("vecmat", x1, x2)
    return xp.matmul((xp.conj(x1) if x1.dtype.kind == "c" else x1)[..., None, :], x2)[..., 0, :]


def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1, keepdims: Any = False) -> Tensor:
    """The dot products of the vectors along `axis`, with those of `x1` conjugated. The other axes broadcast."""
    result = xp.vecdot(x1, x2, axis=axis)
    return xp.expand_dims(result, axis) if keepdims else result
