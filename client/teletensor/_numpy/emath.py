"""`numpy.emath`: functions that turn complex where a real result does not exist. They wait to find out."""

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import tensor, tensors
from teletensor_protocol import dtypes

__all__ = ["arccos", "arcsin", "arctanh", "log", "log2", "log10", "logn", "power", "sqrt"]


def _complex_if(x: Tensor, outside: Tensor) -> Tensor:
    if not xp.any(outside):
        return x
    return xp.astype(x, xp.complex128 if x.dtype == xp.float16 else dtypes.to_complex(x.dtype))


def _from_zero(x: Operand) -> Tensor:
    x = tensor(x)
    return x if x.dtype.kind in "buc" else _complex_if(x, x < 0)


def _within_one(x: Operand) -> Tensor:
    x = tensor(x)
    return x if x.dtype.kind in "bc" else _complex_if(x, xp.abs(x) > 1)


def sqrt(x: Operand) -> Tensor:
    """The square roots, which are complex if any element is negative."""
    return xp.sqrt(_from_zero(x))


def log(x: Operand) -> Tensor:
    """The natural logarithms, which are complex if any element is negative."""
    return xp.log(_from_zero(x))


def log2(x: Operand) -> Tensor:
    """The logarithms to base 2, which are complex if any element is negative."""
    return xp.log2(_from_zero(x))


def log10(x: Operand) -> Tensor:
    """The logarithms to base 10, which are complex if any element is negative."""
    return xp.log10(_from_zero(x))


def logn(n: Operand, x: Operand) -> Tensor:
    """The logarithms of `x` to base `n`, which are complex if any element of either is negative."""
    n, x = tensors(n, x)
    return log(x) / log(n)


def power(x: Operand, p: Operand) -> Tensor:
    """`x ** p`, which is complex if any base is negative, and of floats if any exponent is."""
    x, p = tensors(x, p)
    return xp.pow(_from_zero(x), p * 1.0 if p.dtype.kind == "i" and xp.any(p < 0) else p)


def arccos(x: Operand) -> Tensor:
    """The inverse cosines, which are complex if any element is beyond -1 or 1."""
    return xp.acos(_within_one(x))


def arcsin(x: Operand) -> Tensor:
    """The inverse sines, which are complex if any element is beyond -1 or 1."""
    return xp.asin(_within_one(x))


def arctanh(x: Operand) -> Tensor:
    """The inverse hyperbolic tangents, which are complex if any element is beyond -1 or 1."""
    return xp.atanh(_within_one(x))
