"""Named storage that several processes have. The front allocates and keeps it, and workers map it."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

from teletensor_protocol.errors import StorageError
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Engine
from teletensor_server.ipc.lock_file import LockFile
from teletensor_server.ipc.segments import Arena, Bytes, populate
from teletensor_server.memory.accounts import Heap
from teletensor_server.memory.locks import StorageLock, next_key
from teletensor_server.memory.values import Storage

_HEADER_BYTES = 64
_WRITING, _WAITING, _SEATS = 16, 17, 18
"""Places in a header, after the version and the time of its last use.

A process sets the byte of its seat to be told of a write.
"""
_NOBODY = bytes(_HEADER_BYTES - _SEATS)
FRONT_SEAT, _OWNERS_SEAT, _OTHER_SEATS = 0, 1, 2
_TORN = (
    "the named tensor was being written when its owner's worker ended; look it up again for its saved value, "
    "or if the server has no data folder, publish it again"
)


def seat(row: int, *, is_owner: bool) -> int:
    """That of a user's worker. Other users may come to share one, which only costs a needless message."""
    return _OWNERS_SEAT if is_owner else _OTHER_SEATS + row % (_HEADER_BYTES - _SEATS - _OTHER_SEATS)


class Sharing:
    """One process's part in all such storage."""

    def __init__(self, locks: LockFile, tell: Callable[[int, list[int]], None]) -> None:
        """`tell` has the processes in some seats `detach` a storage."""
        self.locks = locks
        self.tell = tell
        self.storages: WeakValueDictionary[int, Storage] = WeakValueDictionary()

    def detach(self, key: int) -> None:
        """Another process holds the lock, and is about to write."""
        if (storage := self.storages.get(key)) is not None and storage.lock is not None:
            with storage.lock.borrowed():
                storage.detach_readers()


class SharedLock(StorageLock):
    """If a writer dies the kernel lets the next one in, who finds the header marked."""

    def __init__(self, sharing: Sharing, key: int, header: Bytes, seat: int, engine: Engine) -> None:
        self.key = key
        self.header = header
        self._bytes, self._words = header.data, header.data.cast("q")
        self.used_at = self._words[1:2]
        self._waiting = self._bytes[_WAITING:_SEATS]
        self._sharing = sharing
        self._seat = seat
        self._engine = engine
        self._holders: set[int] = set()

    @contextmanager
    def hold(self, *, write: bool, patience: float | None = None) -> Iterator[None]:
        if (thread := threading.get_ident()) in self._holders:
            assert not write, "it would wait for itself"
            yield
            return
        self._sharing.locks.acquire(self.key, write=write, waiting=self._waiting, patience=patience)
        try:
            if self._bytes[_WRITING]:
                raise StorageError(_TORN)
            self._holders.add(thread)
            self.used_at[0] = time.monotonic_ns()
            try:
                yield
            finally:
                self._leave(thread)
                self._bytes[_WRITING] = 0
        finally:
            self._sharing.locks.release(self.key)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        self._holders.add(thread := threading.get_ident())
        try:
            yield
        finally:
            self._leave(thread)

    def _leave(self, thread: int) -> None:
        self._holders.remove(thread)
        if not self._engine.on_host:  # Each process has its own queue on a GPU.
            self._engine.mark()()

    @property
    def version(self) -> int:
        return self._words[0]

    def note_write(self) -> None:
        header = self._bytes
        header[_SEATS + self._seat] = 0
        if (seats := header[_SEATS:].tobytes()) != _NOBODY:
            self._sharing.tell(self.key, [seat for seat, is_taken in enumerate(seats) if is_taken])
            header[_SEATS:] = _NOBODY
        header[_WRITING] = 1
        self._words[0] += 1

    def note_reader(self) -> None:
        self._bytes[_SEATS + self._seat] = 1

    def entrust(self) -> None:
        self._bytes[_WRITING] = 1

    @property
    def is_torn(self) -> bool:
        return bool(self._bytes[_WRITING])


class SharedHeap(Heap):
    """The front's, for one user. Values and headers are apart, since other users' workers may write only to those."""

    def __init__(self, sharing: Sharing, headers: Arena) -> None:
        self._sharing = sharing
        self._headers = headers
        self._values = Arena()

    def allocate(self, engine: Engine, spec: Spec, *, is_lazy: bool = False) -> Array:
        if engine.on_host and spec.nbytes:
            block = self._values.allocate(spec.nbytes)
            return engine.wrap(block if is_lazy else populate(block), spec)
        return engine.allocate(spec)

    def new_lock(self, storage: Storage) -> StorageLock:
        lock = SharedLock(self._sharing, next_key(), self._headers.allocate(_HEADER_BYTES), FRONT_SEAT, storage.engine)
        self._sharing.storages[lock.key] = storage
        return lock
