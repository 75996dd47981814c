"""Kernels for the client's gradient tape."""

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import tape as ops
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


@kernel(ops.VERSION, scratch=0, widen=False)
def version(xp: Namespace, x: Array, expected: int | None, *, scope: Scope) -> Array:
    scope.memos[0] = now = scope.operands[0].storage.version
    if expected is not None and expected != now:
        raise InvalidArgument(
            "a named tensor that the gradient needs was overwritten after it was used; differentiate a copy of it"
        )
    return xp.full((), now, dtypes.INT64)
