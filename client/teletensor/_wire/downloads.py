"""Values from the server, any number of tensors at a time: in the stream if they are small, else beside it."""

import _thread
import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from teletensor._wire import progress
from teletensor._wire.endpoint import Detached
from teletensor._wire.link import Link, next_id
from teletensor_protocol import chunks, codec
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Error, Unavailable
from teletensor_protocol.spec import Shape, Spec
from teletensor_protocol.stream import INLINE_BYTES
from teletensor_protocol.v1.service_pb2 import DownloadRequest, Transfer
from teletensor_protocol.v1.session_pb2 import Command, Nothing
from teletensor_protocol.v1.tensor_pb2 import IntList

DOWNLOAD = "/teletensor.v1.TensorService/Download"

Allocate: TypeAlias = Callable[[Shape, DType], HostArray]

# glibc maps fresh pages for each chunk that gRPC receives, and faulting them in costs more than the copying, until it
# has seen a larger block freed. Any program that drops an array of this size does the same, and no setting changes.
np.empty(16 * chunks.CHUNK_BYTES, np.uint8)


def download(link: Link, id: int, spec: Spec, allocate: Allocate) -> HostArray:
    """The values of the tensor `id`, once all that is queued has run, in a row-major array from `allocate`."""
    if spec.nbytes > INLINE_BYTES:
        return Reading(link, [id], [spec]).result(allocate)[0]
    data, array = link.ask(Command(id=id, read=Nothing())).data, allocate(spec.shape, spec.dtype)
    array[...] = np.ndarray(spec.shape, spec.dtype, data)
    return array


class Reading:
    """The values that some tensors have at this point of the queue. Making one does not wait."""

    def __init__(self, link: Link, ids: Sequence[int], specs: Sequence[Spec]) -> None:
        self.link = link
        self.nbytes = sum(spec.nbytes for spec in specs)
        self._specs = specs
        self.held_bytes = self.nbytes if self.nbytes > INLINE_BYTES else 0
        """What the server keeps until they have arrived."""
        self._ticket = Ticket(link) if self.held_bytes else None
        self._request = link.request(Command(id=self._ticket.id if self._ticket else 0, fetch=IntList(values=ids)))

    def result(self, allocate: Allocate = np.empty, *, in_background: bool = False) -> list[HostArray]:
        """Wait for the arrays, once. In the background it counts as no wait, and leaves a failed write to be raised."""
        link = self.link
        if not in_background:
            link.count_round_trip()
        try:
            try:
                arrays = [allocate(spec.shape, spec.dtype) for spec in self._specs]
            except (MemoryError, RuntimeError):
                link.answer(self._request, in_background=in_background)  # The server may have failed first.
                raise
            target = _Target(arrays)
            if self._ticket is None:
                target.take(link.answer(self._request, in_background=in_background).data)
            else:
                self._stream(_Download(link, self._ticket.id, target), in_background)
            return arrays
        finally:
            self._ticket = None  # A notebook keeps the last traceback, and this object with it.

    def _stream(self, download: "_Download", in_background: bool) -> None:
        link, target = self.link, download.target
        try:
            # Asked for at once, the bytes follow the answer without a second round trip.
            early = None if link.window.is_possible else Detached(download.stream_early)
            link.answer(self._request, in_background=in_background)
            with progress.showing("receiving", 0 if in_background else self.nbytes, lambda: target.arrived):
                if early is not None:
                    link.wait(early.wait, in_background=in_background)
                    early.result()
                if target.arrived < self.nbytes:
                    link.retry(download.go_on, progress=lambda: target.arrived, counted=False, quiet=in_background)
        except BaseException:
            download.abandon()
            raise


class Ticket:
    """An id for something that the server keeps for as long as this lives."""

    def __init__(self, link: Link) -> None:
        self.id = next_id()
        link.outbox.own(self, self.id)


class _Target:
    """Arrays that are filled one after another, as if they were one run of bytes."""

    def __init__(self, arrays: Sequence[HostArray]) -> None:
        self._parts = [codec.as_bytes(array) for array in arrays]
        self._starts = [0, *itertools.accumulate(map(len, self._parts))]
        self.nbytes = self._starts[-1]
        self.arrived = 0

    def take(self, data: bytes | memoryview) -> None:
        rest = np.frombuffer(data, np.uint8)
        for part in self._next(len(rest)):
            part[:], rest = rest[: len(part)], rest[len(part) :]
        self.arrived += len(data)

    def _next(self, size: int) -> Iterator[NDArray[np.uint8]]:
        at, end = self.arrived, self.arrived + size
        while at < end:
            index = bisect.bisect_right(self._starts, at) - 1
            part = self._parts[index][at - self._starts[index] :][: end - at]
            at += len(part)
            yield part


class _Download:
    """The bytes of one transfer. After a cut it goes on from where it has got to."""

    def __init__(self, link: Link, id: int, target: _Target) -> None:
        self._link = link
        self._id = id
        self.target = target
        self._abandoned = self._tried_window = False
        self._call: Any = None

    def abandon(self) -> None:
        self._abandoned = True
        if self._call is not None:
            _thread.start_new_thread(self._call.cancel, ())

    def stream_early(self) -> None:
        """It may have to wait for long, so a failure says nothing about the transfer."""
        with suppress(Error, ValueError), self._link.endpoint.translated():
            self._stream(early=True)

    def go_on(self) -> None:
        if not self._tried_window:
            self._tried_window = True
            self._link.window.download(self._id, self.target.nbytes, self._take, lambda: self._abandoned)
        if self.target.arrived < self.target.nbytes and not self._abandoned:
            self._stream(early=False)

    def _take(self, data: memoryview) -> None:
        self.target.take(data)
        self._link.bytes_received += len(data)

    def _stream(self, *, early: bool) -> None:
        rest = Transfer(session=self._link.session, id=self._id, offset=self.target.arrived, early=early)
        method: Any = self._link.bulk_channel.unary_stream(DOWNLOAD)
        self._call = call = method(DownloadRequest(transfer=rest).SerializeToString())
        if self._abandoned:
            call.cancel()
        next(call, None)  # The header says nothing new.
        for chunk in map(chunks.unframe, call):
            if self._abandoned:
                return
            self._take(chunk)
        if self.target.arrived < self.target.nbytes:
            raise Unavailable("the download ended early")
