"""Arrays to the server. Their bytes are copied at once, and the caller waits only if too many are on their way."""

from collections.abc import Iterator
from contextlib import AbstractContextManager

import numpy as np
from numpy.typing import NDArray

from teletensor._wire import progress, sites
from teletensor._wire.link import Link
from teletensor._wire.outbox import Piece
from teletensor_protocol import chunks, codec, dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import OutOfMemory
from teletensor_protocol.limits import format_size
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import INLINE_BYTES
from teletensor_protocol.v1.session_pb2 import Command, Put

_IN_FLIGHT_BYTES = 64 * 2**20
_SLOT_PATIENCE_SECONDS = 0.02
"""A server that takes longer to empty a slot of the window is busy with earlier ops."""


def describe(device: str, spec: Spec) -> Put:
    return Put(shape=spec.shape, data_type=dtypes.to_wire(spec.dtype), device=device)


def upload(link: Link, id: int, device: str, spec: Spec, array: HostArray, *, remember: bool = False) -> None:
    """Make the tensor `id` from `array`, converted to the spec's dtype. The array is not used afterwards."""
    put = describe(device, spec)
    put.remember = remember
    if spec.nbytes <= INLINE_BYTES:
        put.data = array.astype(spec.dtype, copy=False).tobytes()
        link.send(Command(id=id, site=sites.current(), put=put))
        return
    check_limit(link, device, spec)
    data, site = codec.as_bytes(np.asarray(array, spec.dtype, order="C")), sites.current()
    link.send(Command(id=id, site=site, begin_upload=put))
    with showing(link, len(data)), link.window.borrowed(len(data)) as memory:
        for piece in _pieces(link, id, site, data, memory):
            link.outbox.put_piece(piece)
            link.bytes_sent += piece.size


def showing(link: Link, size: int) -> AbstractContextManager[None]:
    return progress.showing("sending", size + link.outbox.bytes_in_flight, lambda: link.bytes_delivered)


def check_limit(link: Link, device: str, spec: Spec) -> None:
    limits = {f"the device {device}": next(d.memory_limit_bytes for d in link.server.devices if d.name == device)}
    if link.server.limits.HasField("user_memory_limit_bytes"):
        limits["this user"] = link.server.limits.user_memory_limit_bytes
    for whose, limit in limits.items():
        if spec.nbytes >= limit:
            raise OutOfMemory(f"needs {format_size(spec.nbytes)}, but {whose} has a limit of {format_size(limit)}")


def _pieces(
    link: Link, id: int, site: int, data: NDArray[np.uint8], memory: NDArray[np.uint8] | None
) -> Iterator[Piece]:
    outbox, window, offset = link.outbox, link.window, 0
    while offset < len(data):
        link.raise_failure()
        if memory is not None and not window.is_stuck:
            window.is_stuck = not link.hold(lambda: bool(window.free_places()), _SLOT_PATIENCE_SECONDS)
        if memory is not None and (places := window.free_places()):
            part, place = data[offset : offset + window.piece_bytes(len(data))], min(places)
            window.is_stuck = False
            memory[place : place + len(part)] = part
            yield Piece(id, site, len(part), place=place)
        elif outbox.bytes_in_flight >= _IN_FLIGHT_BYTES:
            link.hold(lambda: outbox.bytes_in_flight < _IN_FLIGHT_BYTES)
            continue
        else:
            part = data[offset : offset + chunks.CHUNK_BYTES]
            yield Piece(id, site, len(part), chunk=chunks.frame(part.data))
        offset += len(part)
