"""Storage that takes no memory until its values are needed. Until then they are another tensor's, or in a file."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from weakref import WeakSet

import numpy as np
from numpy.typing import NDArray

from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import Error
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import HANDLE_BYTES, Account, Reservation
from teletensor_server.memory.transfers import Outbound, Snapshot
from teletensor_server.memory.values import Storage, Value, allocate

_BUFFER = vars(Storage)["buffer"]
_SOLE_REFERENCE = 2
"""With the one that is passed to `sys.getrefcount`."""


class Origin(ABC):
    """Where the values of a lazy storage are."""

    is_spilled = False

    def __init__(self) -> None:
        self.loading = threading.Lock()

    @abstractmethod
    def open(self, account: Account) -> Outbound | None:
        """The values, to be read without being loaded. None if loading them has come to cost nothing."""

    def peek(self, account: Account) -> Outbound | None:
        """The same for one block, while the caller keeps writers away. None if it is to be loaded."""
        return self.open(account)

    @abstractmethod
    def load(self, account: Account, spec: Spec) -> Value:
        """The storage takes over the buffer and the reservation of this."""


class Stored(Origin):
    """Bytes that never change, which it can give to any number of transfers."""

    @abstractmethod
    def open(self, account: Account) -> Outbound: ...

    def load(self, account: Account, spec: Spec) -> Value:
        value, source, engine = allocate(account, spec), self.open(account), account.engine
        target, done = engine.raw_bytes(value.read()), 0

        def put(block: NDArray[np.uint8]) -> int:
            engine.upload(target[done : done + len(block)], block)
            return len(block)

        if engine.on_host:
            source.copy_piece(0, engine.to_host(target).data)
        else:
            while done < spec.nbytes:
                done += source.with_block(done, CHUNK_BYTES, put)
        return value


class _Lazy(Storage):
    """It turns into a plain `Storage` when its buffer is asked for, so no other storage pays for a check."""

    __slots__ = ()

    @property
    def buffer(self) -> Array:
        while (origin := self.origin) is not None:
            with origin.loading:
                if self.origin is origin:
                    loaded = origin.load(self.reservation.account, self.spec)
                    buffer = loaded.storage.buffer
                    self.reservation = loaded.storage.reservation
                    _restore(self, buffer)
                    self.track()
                    return buffer
        return self.buffer

    def unloaded(self, *, for_one_block: bool = False) -> Outbound | None:
        while (origin := self.origin) is not None:
            with origin.loading:
                if self.origin is origin:
                    values: Outbound | None = (origin.peek if for_one_block else origin.open)(self.reservation.account)
                    return values
        return None


def _restore(storage: Storage, buffer: Array) -> None:
    _BUFFER.__set__(storage, buffer)
    storage.__class__, storage.origin = Storage, None


def resident(storage: Storage) -> Array | None:
    """Its buffer, unless that would have to be loaded."""
    buffer = _BUFFER.__get__(storage)
    return buffer if storage.origin is None else None


def unload(storage: Storage, put_away: Callable[[Array], Origin]) -> bool:
    """Make it lazy, unless it is already or something uses its buffer. Only one thread at a time may try.

    Ops take no lock on most storage, and should not pay for one. But each holds an array of the buffer for as long as
    it uses it. So the storage is closed first, and then the references are counted.
    """
    if storage.origin is not None:
        return False
    closed = _Closed()
    with closed.loading:
        storage.origin, storage.__class__ = closed, _Lazy
        held = [_BUFFER.__get__(storage)]
        _BUFFER.__set__(storage, None)
        storage.views = None if storage.views is None else {}
        try:
            if sys.getrefcount(held[0]) == _SOLE_REFERENCE and not storage.engine.has_views(held[0]):
                origin = put_away(held[0])
                held.clear()
                storage.reservation.release(keep=HANDLE_BYTES)
                storage.origin = origin
        finally:
            if held:
                _restore(storage, held[0])
        return not held


class _Closed(Origin):
    """Makes others wait while `unload` is at work."""

    def open(self, account: Account) -> None:
        raise AssertionError

    def load(self, account: Account, spec: Spec) -> Value:
        raise AssertionError


def value(account: Account, spec: Spec, origin: Origin, charge: int = HANDLE_BYTES) -> Value:
    storage = Storage(Reservation(account, charge), spec, None)
    storage.origin, storage.__class__ = origin, _Lazy
    return Value(storage, 0, spec)


def snapshot(x: Value, account: Account) -> Outbound:
    """The present values of any tensor. One that is the whole of a lazy storage stays lazy."""
    is_whole = x.spec[:2] == x.storage.spec[:2] and x.spec.is_row_major
    return (x.storage.unloaded() if is_whole else None) or Snapshot(x, account)


def copy(source: Value, account: Account) -> Value:
    """A row-major copy on the same device, which is made only when it is used or `source` is about to change."""
    if source.storage.lock is not None:  # Then another thread might make it, at any time.
        return source.copy(account)
    return value(account, Spec.new(source.spec.shape, source.spec.dtype), _Original(source, account))


def kept_for(storage: Storage) -> tuple[Value | None, bool]:
    """The tensor that has a lazy copy's values, if it is one; and whether it was made because the original changed."""
    origin = storage.origin
    return (origin._values, origin._is_own) if isinstance(origin, _Original) else (None, False)


class _Original(Origin):
    def __init__(self, source: Value, account: Account) -> None:
        super().__init__()
        self._account = account
        self._values: Value | None = source
        self._is_own = False
        self._failure: tuple[type[Error], str] = (Error, "")
        if source.storage.readers is None:
            source.storage.readers = WeakSet()
        source.storage.readers.add(self)

    def detach(self) -> None:
        """As with a download, it is the copy that fails for want of memory, and the write goes ahead."""
        try:
            with self.loading:  # The download of a view may be loading it.
                self._values, self._is_own = self._source().copy(self._account), True
        except Exception as failure:
            error = typed(failure)
            self._values, self._failure = None, (type(error), f"the original changed, and for this copy of it: {error}")

    def _source(self) -> Value:
        if self._values is None:
            kind, message = self._failure
            raise kind(message)
        return self._values

    def open(self, account: Account) -> Outbound:
        return snapshot(self._source(), account)

    def peek(self, account: Account) -> None:
        return None

    def load(self, account: Account, spec: Spec) -> Value:
        source = self._source()
        return source if self._is_own and not source.storage.readers else source.copy(account)
