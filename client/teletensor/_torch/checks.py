"""Refusals of what PyTorch refuses. Those that depend on values are made by the server, so they do not wait."""

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops import checks as ops


def require(condition: object, message: str) -> None:
    if not condition:
        raise InvalidArgument(message)


def same_dtype(*tensors: Tensor) -> None:
    if len(found := dict.fromkeys(x.dtype.name for x in tensors)) > 1:
        raise InvalidType(f"expected tensors of the same dtype, but got {' and '.join(found)}")


def checked(x: Tensor, valid: Tensor, message: str) -> Tensor:
    """A copy of `x`, which fails with `message` unless all of `valid` is true."""
    return apply(ops.CHECKED, x, valid, message=message)


def positions(indices: Tensor, length: int) -> Tensor:
    """Indices into an axis of `length`, for the ops in which a negative one does not count from the end."""
    if indices.dtype not in (xp.int32, xp.int64) and indices.size:
        raise InvalidType(f"expected indices of int32 or int64, not {indices.dtype}")
    return apply(ops.POSITIONS, indices if indices.size else xp.astype(indices, xp.int64), length=length)
