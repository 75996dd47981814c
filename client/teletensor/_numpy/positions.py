"""Operands that are positions, and checks of them that do not wait."""

from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import device_of, tensor
from teletensor_protocol.errors import InvalidArgument, InvalidType, OutOfRange, quote
from teletensor_protocol.ops.checks import CHECKED


def checked(x: Tensor, valid: Tensor, message: str) -> Tensor:
    """A copy of `x` that raises ValueError when it is read, unless all of `valid` is true. No gradient passes it."""
    return apply(CHECKED, x, valid, message=message)


def integers(indices: Any, beside: Any = None) -> Tensor:
    """As int64. Bools count as 0 and 1, and an empty list will do."""
    x = tensor(indices, beside=beside)
    if x.dtype.kind not in "biu" and (x.size or not isinstance(indices, list | tuple)):
        raise InvalidType(f"indices must be integers, not {x.dtype}")
    return xp.astype(x, xp.int64, copy=False)


def confined(indices: Tensor, length: int, mode: str) -> Tensor:
    """Indices wrapped or clipped into an axis. With the mode `raise` they stay as they are."""
    if mode not in ("raise", "wrap", "clip"):
        raise InvalidArgument(f"mode must be raise, wrap or clip, not {quote(mode)}")
    if mode == "raise" or not indices.size:
        return indices
    if not length:
        raise OutOfRange("an empty axis has no place for an index")
    return indices % length if mode == "wrap" else xp.clip(indices, 0, length - 1)


def coordinates(flat: Tensor, shape: tuple[int, ...]) -> tuple[Tensor, ...]:
    """Of row-major positions. The first is negative, or out of range, wherever the position is."""
    rest = []
    for length in shape[:0:-1]:
        rest.append(flat % length)
        flat = flat // length
    return flat, *reversed(rest)


def true_places(mask: Any) -> Any:
    """`flatnonzero` as an index. A mask that is on the host needs no wait."""
    return np.flatnonzero(mask) if device_of(mask) is None else xp.nonzero(xp.reshape(mask, -1))[0]
