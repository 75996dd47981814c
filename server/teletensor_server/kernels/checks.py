"""Kernels that pass a tensor on if its values are valid."""

from teletensor_protocol.errors import InvalidArgument, shorten
from teletensor_protocol.ops import checks as ops
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.indexing import checked_indices
from teletensor_server.kernels.registry import kernel

_MAX_MESSAGE = 300


@kernel(ops.CHECKED, scratch=0, widen=False)
def checked(xp: Namespace, x: Array, valid: Array, *, message: str) -> Array:
    if not xp.all(valid):
        raise InvalidArgument(shorten(message, _MAX_MESSAGE))
    return x


@kernel(ops.POSITIONS, scratch=1)
def positions(xp: Namespace, indices: Array, *, length: int) -> Array:
    return checked_indices(xp, indices, length, wrap=False)
