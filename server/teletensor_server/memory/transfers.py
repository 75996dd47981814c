"""Tensors on their way in or out, a chunk at a time."""

import bisect
import itertools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Protocol, TypeAlias, TypeVar
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from teletensor_protocol import chunks, codec, dtypes
from teletensor_protocol.errors import Cancelled, Error, InvalidArgument
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.service_pb2 import DownloadResponse, TensorInfo
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.values import Value, allocate

_T = TypeVar("_T")
Use: TypeAlias = Callable[[NDArray[np.uint8]], _T]


class Transfer(ABC):
    @abstractmethod
    def copy_piece(self, offset: int, piece: memoryview, /) -> None:
        """Copy the bytes from `offset` on out of `piece` or into it, whichever way the transfer goes."""

    @abstractmethod
    def close(self) -> None: ...


class _OfValue(Transfer):
    """The tensor is let go when the transfer is closed, even if a stalled call still holds the transfer."""

    def __init__(self, value: Value) -> None:
        self.spec = value.spec
        self.nbytes = value.spec.nbytes
        self._value: Value | None = value
        self._why_closed: tuple[type[Error], str] = (Cancelled, "the transfer has been given up")
        self._lock = threading.Lock()

    def close(self) -> None:
        with self._lock:
            self._value = None

    def _open(self) -> Value:
        if self._value is None:
            kind, message = self._why_closed
            raise kind(message)
        return self._value


class Tap(Protocol):
    """Sees the bytes of an upload, in order."""

    def add(self, chunk: bytes | memoryview) -> None: ...


class Inbound(_OfValue):
    """A buffer that fills from the start. Nobody can read it until it is full."""

    def __init__(self, account: Account, spec: Spec) -> None:
        super().__init__(allocate(account, spec))
        self.received = 0
        self.tap: Tap | None = None

    def copy_piece(self, offset: int, chunk: memoryview) -> None:
        """Take the chunk that starts at `offset`. It may repeat bytes that came before a cut."""
        end = offset + len(chunk)
        with self._lock:
            storage = self._open().storage
            if offset > self.received:
                raise InvalidArgument(f"a chunk starts at byte {offset:,}, but only {self.received:,} have come")
            if end > self.spec.nbytes:
                raise InvalidArgument(f"{self.spec} takes {self.spec.nbytes:,} bytes, but more came")
            if chunk:
                storage.note_use()
                engine = storage.engine
                values = codec.from_bytes(chunk, dtypes.BOOL if self.spec.kind == "b" else dtypes.UINT8)
                target = engine.raw_bytes(storage.buffer)[offset:end]
                engine.upload(target, values.view(dtypes.UINT8))
            if self.tap is not None and end > self.received:
                self.tap.add(chunk[self.received - offset :])
            self.received = max(self.received, end)

    def fill(self, chunks: Iterable[bytes | memoryview], offset: int = 0) -> None:
        for chunk in chunks:
            self.copy_piece(offset, memoryview(chunk))
            offset += len(chunk)

    def finish(self) -> Value:
        with self._lock:
            if self.received < self.spec.nbytes:
                raise InvalidArgument(f"{self.spec} takes {self.spec.nbytes:,} bytes, but {self.received:,} came")
            value, self._value = self._open(), None
            return value


class Outbound(Transfer):
    """Bytes that stay as they are for as long as it is open."""

    nbytes: int

    @abstractmethod
    def with_block(self, start: int, size: int, use: Use[_T]) -> _T:
        """Lend `use` some bytes from `start` on, about `size` at most. A stalled reader must keep nothing alive."""

    def chunks(self, start: int = 0, pack: Callable[[memoryview], bytes] = bytes) -> Iterator[bytes]:
        """The row-major bytes from `start` on. `pack` copies each chunk, while it cannot change."""
        while start < self.nbytes:
            size, packed = self.with_block(start, chunks.CHUNK_BYTES, lambda block: (len(block), pack(block.data)))
            start += size
            yield packed

    def messages(self, header: TensorInfo, start: int = 0) -> Iterator[DownloadResponse | bytes]:
        yield DownloadResponse(header=header)
        yield from self.chunks(start, chunks.frame)

    def copy_piece(self, offset: int, piece: memoryview) -> None:
        if offset + len(piece) > self.nbytes:
            raise InvalidArgument(f"the transfer has {self.nbytes:,} bytes, but more were asked for")
        target, done = np.asarray(piece), 0

        def put(block: NDArray[np.uint8]) -> int:
            size = min(len(block), len(target) - done)
            target[done : done + size] = block[:size]
            return size

        while done < len(target):
            done += self.with_block(offset + done, max(len(target) - done, chunks.CHUNK_BYTES), put)


class Live(_OfValue, Outbound):
    """A tensor's values, which its maker keeps from changing. Row-major ones may be spilled between two blocks."""

    def with_block(self, start: int, size: int, use: Use[_T]) -> _T:
        with self._lock:
            value = self._open()
            if not value.spec.is_row_major:
                return _lend_block(value, start, size, use)
            with value.storage.staying_put():
                stored: Outbound | None = value.storage.unloaded(for_one_block=True)
                if stored is None:
                    return _lend_block(value, start, size, use)
                first, left = value.offset * self.spec.dtype.itemsize + start, self.nbytes - start
                return stored.with_block(first, size, lambda block: use(block[:left]))


class Snapshot(Live):
    """A tensor's values as they are now. They are copied only if the storage changes while it is open."""

    def __init__(self, value: Value, account: Account) -> None:
        """`account` pays for that copy. If it cannot, the transfer fails and the write goes ahead."""
        super().__init__(value)
        self._account = account
        storage = value.storage
        with storage.reading():
            if storage.readers is None:
                storage.readers = WeakSet()
            storage.readers.add(self)
            if storage.lock is not None:
                storage.lock.note_reader()

    def detach(self) -> None:
        with self._lock:
            try:
                self._value = self._value and self._value.copy(self._account)
            except Exception as failure:
                self._value, error = None, typed(failure)
                self._why_closed = (type(error), f"the tensor changed while it was read, and for a copy: {error}")


class Joined(Outbound):
    """The bytes of several, one after another."""

    def __init__(self, parts: Sequence[Outbound]) -> None:
        self._parts = parts
        self._starts = [0, *itertools.accumulate(part.nbytes for part in parts)]
        self.nbytes = self._starts[-1]

    def with_block(self, start: int, size: int, use: Use[_T]) -> _T:
        index = bisect.bisect_right(self._starts, start) - 1
        return self._parts[index].with_block(start - self._starts[index], size, use)

    def close(self) -> None:
        for part in self._parts:
            part.close()


def _lend_block(value: Value, start: int, size: int, use: Use[_T]) -> _T:
    itemsize = value.spec.dtype.itemsize
    block = _block_at(value, start // itemsize, size // itemsize)
    return use(codec.as_bytes(block.to_host())[start % itemsize :])


def _block_at(value: Value, first: int, limit: int) -> Value:
    """A view of up to `limit` elements that follow each other in row-major order, from element `first`."""
    spec = value.spec
    shape, strides = ((spec.size,), (1,)) if spec.is_row_major else (spec.shape, spec.strides)
    places: list[int] = []
    rest = first
    for length in reversed(shape):
        rest, place = divmod(rest, length)
        places.insert(0, place)
    axis, row = len(shape) - 1, 1
    while axis > 0 and places[axis] == 0 and row * shape[axis] <= limit:
        row *= shape[axis]
        axis -= 1
    block = (min(limit // row, shape[axis] - places[axis]), *shape[axis + 1 :])
    offset = sum(place * stride for place, stride in zip(places, strides, strict=True))
    return value.view(spec.view(block, strides[axis:]), offset)
