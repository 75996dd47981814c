"""What NumPy's functions have in common: their operands, `out`, and the calls that they cannot take."""

import math
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType


class NeedsHost(InvalidType):
    """A valid call of NumPy's that the server cannot compute. Through NumPy's function it runs on the host."""


def device_of(*operands: Any) -> Device | None:
    """That of the first tensor among them, also inside lists. None means the current session's default."""
    for x in operands:
        if type(x) is Tensor:
            return x.device
        if isinstance(x, list | tuple) and {list, tuple, Tensor} & set(map(type, x)) and (found := device_of(*x)):
            return found
    return None


def tensor(x: Any, dtype: DTypeLike | None = None, *, beside: Any = None) -> Tensor:
    """`numpy.asarray`. Host data goes to the device of `beside`."""
    if type(x) is Tensor and dtype is None:
        return x
    return xp.asarray(x, dtype, device=device_of(x, beside))


def tensors(*operands: Any) -> list[Tensor]:
    """Each as a tensor, with host data on the device of the others."""
    device = device_of(*operands)
    return [x if type(x) is Tensor else xp.asarray(x, device=device) for x in operands]


def complex_of(real: Tensor, imaginary: Tensor) -> Tensor:
    """`real + 1j * imaginary`, but an imaginary part that is not finite leaves the real one alone."""
    turned = xp.where(xp.isnan(imaginary), complex(0, math.nan), 1j * imaginary)
    for infinity in (math.inf, -math.inf):
        turned = xp.where(imaginary == infinity, complex(0, infinity), turned)
    return xp.add(real, turned)


def deliver(result: Tensor, out: Tensor | None, *, casting: str = "same_kind") -> Tensor:
    """`result`, or `out` once it has been written there. `casting` is `same_kind` or `unsafe`."""
    if out is None:
        return result
    if type(out) is not Tensor:
        raise NeedsHost(f"out must be a tensor, not {type(out).__name__}")
    if out.shape != result.shape:
        raise InvalidArgument(f"the result has shape {result.shape}, but out has shape {out.shape}")
    if casting != "unsafe" and not dtypes.can_cast_same_kind(result.dtype, out.dtype):
        raise InvalidType(f"the result is {result.dtype}, which cannot be written to out of {out.dtype}")
    out[...] = xp.astype(result, out.dtype, copy=False)
    return out
