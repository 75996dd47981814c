"""Element-wise primitives."""

import operator
from collections.abc import Callable

import torch

from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, copies

__all__ = [
    "abs",
    "ceil",
    "clip",
    "conj",
    "equal",
    "floor",
    "floor_divide",
    "greater",
    "greater_equal",
    "imag",
    "isfinite",
    "isinf",
    "isnan",
    "less",
    "less_equal",
    "not_equal",
    "positive",
    "real",
    "remainder",
    "round",
    "sign",
    "trunc",
]


def _comparison(compare: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """Integers compare exactly. PyTorch would first wrap a number, or a 0-d tensor, to the other's dtype."""

    @allocates(lambda x1, x2: 0 if x1.dtype == x2.dtype or x1.number or x2.number else 8 * (x1.size + x2.size))
    def primitive(x1: Array, x2: Array) -> Array:
        if isinstance(x1, torch.Tensor) and isinstance(x2, torch.Tensor):
            dtype = torch.promote_types(x1.dtype, x2.dtype)
            return compare(x1.to(dtype), x2.to(dtype))
        tensor, number = (x1, x2) if isinstance(x1, torch.Tensor) else (x2, x1)
        if isinstance(number, int) and not tensor.is_floating_point() and not tensor.is_complex():
            info = torch.iinfo(torch.int64 if tensor.dtype == torch.bool else tensor.dtype)
            if not info.min <= number <= info.max:
                answer = compare(0, number) if tensor is x1 else compare(number, 0)
                return torch.full_like(tensor, answer, dtype=torch.bool)
        return compare(x1, x2)

    return primitive


equal = _comparison(operator.eq)
not_equal = _comparison(operator.ne)
less = _comparison(operator.lt)
less_equal = _comparison(operator.le)
greater = _comparison(operator.gt)
greater_equal = _comparison(operator.ge)


def abs(x: Array) -> Array:
    if x.is_complex():  # PyTorch's own makes a complex result first.
        return torch.hypot(x.real, x.imag)
    return x if x.dtype == torch.bool else torch.abs(x)


# A built-in must take `out=` and give fresh storage, and PyTorch's own for these do not.


@allocates(copies(3))
def isfinite(x: Array) -> Array:
    return x.isfinite()


@allocates(copies(3))
def isinf(x: Array) -> Array:
    return x.isinf()


def isnan(x: Array) -> Array:
    return x.isnan()


def conj(x: Array) -> Array:
    return x.conj_physical()


def positive(x: Array) -> Array:
    return x


def real(x: Array) -> Array:
    return x.real


def imag(x: Array) -> Array:
    return x.imag if x.is_complex() else torch.zeros_like(x)


@allocates(copies(3))
def sign(x: Array) -> Array:
    """PyTorch gives 0 for NaN."""
    return torch.sgn(x) if x.is_complex() else torch.where(x.isnan(), x, x.sign())


def ceil(x: Array) -> Array:
    return x.ceil() if x.is_floating_point() else x


def floor(x: Array) -> Array:
    return x.floor() if x.is_floating_point() else x


def trunc(x: Array) -> Array:
    return x.trunc() if x.is_floating_point() else x


@allocates(copies(1))
def round(x: Array) -> Array:
    return torch.complex(x.real.round(), x.imag.round()) if x.is_complex() else x.round()


def clip(x: Array, low: Array | None, high: Array | None) -> Array:
    """A bound may be a number."""
    if low is not None:
        x = torch.maximum(x, low) if isinstance(low, torch.Tensor) else x.clamp(min=low)
    if high is not None:
        x = torch.minimum(x, high) if isinstance(high, torch.Tensor) else x.clamp(max=high)
    return x


def _traps(x1: Array, x2: Array) -> Array:
    """Where an integer division may stop the processor: by zero, and by -1, which overflows for the lowest integer."""
    return (x2 == 0) | (x2 == -1) if x1.dtype.is_signed else x2 == 0


@allocates(copies(3))
def floor_divide(x1: Array, x2: Array) -> Array:
    if x1.is_floating_point():
        return torch.floor_divide(x1, x2)
    x2 = torch.as_tensor(x2, dtype=x1.dtype, device=x1.device)
    traps = _traps(x1, x2)
    # Dividing by 0, or by -1, gives what multiplying by it does.
    return torch.floor_divide(x1, x2.masked_fill(traps, 1)).mul_(x2.masked_fill(~traps, 1))


@allocates(copies(3))
def remainder(x1: Array, x2: Array) -> Array:
    x2 = torch.as_tensor(x2, dtype=x1.dtype, device=x1.device)
    if not x1.is_floating_point():
        return torch.remainder(x1, x2.masked_fill(_traps(x1, x2), 1))
    result = torch.remainder(x1, x2)
    if result.is_cpu and result.isnan().any():
        # The host's vector code gives NaN where the quotient overflows. Multiples of `x2` bring it down in stages.
        step = 2.0 ** (900 if x1.dtype == torch.float64 else 100)
        result = x1.fmod(x2 * step * step).fmod_(x2 * step).remainder_(x2)
    # PyTorch gives a zero the sign of the dividend.
    return result.copysign_(x2)
