"""Values to and from the server: small ones in the stream, large ones beside it, through a window or in chunks."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from teletensor._wire import sites
from teletensor._wire.link import Link, next_id
from teletensor_protocol import chunks, codec, dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Unavailable
from teletensor_protocol.spec import Shape, Spec
from teletensor_protocol.stream import INLINE_BYTES
from teletensor_protocol.v1.service_pb2 import DownloadRequest, Transfer, UploadHeader, UploadRequest
from teletensor_protocol.v1.session_pb2 import Command, Nothing, Put

UPLOAD = "/teletensor.v1.TensorService/Upload"
DOWNLOAD = "/teletensor.v1.TensorService/Download"

_WINDOW_FROM_BYTES = 2**20
"""Below this a window saves nothing, and a session that never needs one is not charged for it."""

# glibc maps fresh pages for each chunk that gRPC receives, and faulting them in costs more than the copying, until it
# has seen a larger block freed. Any program that drops an array of this size does the same, and no setting changes.
np.empty(16 * chunks.CHUNK_BYTES, np.uint8)


def upload(link: Link, id: int, device: str, spec: Spec, array: HostArray) -> None:
    """Make the tensor `id` from `array`, converted to the spec's dtype. The array is not used afterwards."""
    put = Put(shape=spec.shape, data_type=dtypes.to_wire(spec.dtype), device=device)
    if spec.nbytes <= INLINE_BYTES:
        put.data = array.astype(spec.dtype, copy=False).tobytes()
        link.send(Command(id=id, site=sites.current(), put=put))
        return
    link.ask(Command(id=id, begin_upload=put))
    _Upload(link, id, codec.as_bytes(np.asarray(array, spec.dtype, order="C"))).run()
    link.send(Command(id=id, end_upload=Nothing()))


def download(link: Link, id: int, spec: Spec, allocate: Callable[[Shape, DType], HostArray]) -> HostArray:
    """The values of the tensor `id`, once all that is queued has run, in a row-major array from `allocate`."""
    if spec.nbytes <= INLINE_BYTES:
        data, array = link.ask(Command(id=id, read=Nothing())).data, allocate(spec.shape, spec.dtype)
        array[...] = np.ndarray(spec.shape, spec.dtype, data)
        return array
    ticket, transfer = _Ticket(), next_id()
    try:
        link.outbox.own(ticket, transfer)
        link.ask(Command(id=transfer, begin_download=id))
        array = allocate(spec.shape, spec.dtype)
        _Download(link, transfer, codec.as_bytes(array)).run()
    finally:
        del ticket  # A notebook keeps the last traceback, and this frame with it.
    return array


class _Ticket:
    """Keeps a download's snapshot on the server for as long as it lives."""


class _Bulk(ABC):
    """The bytes of one transfer. After a cut it goes on from where it has got to."""

    def __init__(self, link: Link, id: int, data: NDArray[np.uint8]) -> None:
        self.link = link
        self.id = id
        self.data = data
        self.arrived = 0
        self.attempts = 0

    def run(self) -> None:
        self.link.retry(self._attempt, progress=lambda: self.arrived)

    def _attempt(self, abandoned: Callable[[], bool]) -> None:
        self.attempts += 1
        if self.attempts == 1 and len(self.data) >= _WINDOW_FROM_BYTES:
            self.arrived = self.link.window.move(self.id, self.data, up=isinstance(self, _Upload), abandoned=abandoned)
            self.count(self.arrived)
        if self.arrived < len(self.data) and not abandoned():
            self.stream(abandoned)

    def rest(self) -> Transfer:
        return Transfer(session=self.link.session, id=self.id, offset=self.arrived)

    @abstractmethod
    def count(self, size: int) -> None: ...

    @abstractmethod
    def stream(self, abandoned: Callable[[], bool]) -> None: ...


class _Upload(_Bulk):
    def count(self, size: int) -> None:
        self.link.bytes_sent += size

    def stream(self, abandoned: Callable[[], bool]) -> None:
        if self.attempts > 1:
            self.arrived = self.link.exchange(Command(id=self.id, upload_progress=Nothing())).count
        method: Any = self.link.bulk_channel.stream_unary(UPLOAD)
        method(self._messages(self.rest(), abandoned))

    def _messages(self, rest: Transfer, abandoned: Callable[[], bool]) -> Iterator[bytes]:
        yield UploadRequest(header=UploadHeader(transfer=rest)).SerializeToString()
        for offset in range(rest.offset, len(self.data), chunks.CHUNK_BYTES):
            if abandoned():
                return
            chunk = self.data[offset : offset + chunks.CHUNK_BYTES]
            self.count(len(chunk))
            yield chunks.frame(chunk.data)


class _Download(_Bulk):
    def count(self, size: int) -> None:
        self.link.bytes_received += size

    def stream(self, abandoned: Callable[[], bool]) -> None:
        method: Any = self.link.bulk_channel.unary_stream(DOWNLOAD)
        call = method(DownloadRequest(transfer=self.rest()).SerializeToString())
        next(call, None)  # The header says nothing new.
        for chunk in map(chunks.unframe, call):
            if abandoned():
                call.cancel()
                return
            self.data[self.arrived : self.arrived + len(chunk)] = chunk
            self.arrived += len(chunk)
            self.count(len(chunk))
        if self.arrived < len(self.data):
            raise Unavailable("the download ended early")
