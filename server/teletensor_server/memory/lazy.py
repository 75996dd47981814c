"""Storage that takes no memory until its values are needed. Until then they are another tensor's, or in a file."""

import threading
from abc import ABC, abstractmethod
from weakref import WeakSet

from teletensor_protocol.errors import Error
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import HANDLE_BYTES, Account, Reservation
from teletensor_server.memory.transfers import Outbound, Snapshot
from teletensor_server.memory.values import Storage, Value

_BUFFER = vars(Storage)["buffer"]


class Origin(ABC):
    """Where the values of a lazy storage are."""

    def __init__(self) -> None:
        self.loading = threading.Lock()

    @abstractmethod
    def open(self, account: Account) -> Outbound | None:
        """The values, to be read without being loaded. None if loading them has come to cost nothing."""

    @abstractmethod
    def load(self, account: Account, spec: Spec) -> Value:
        """The storage takes over the buffer and the reservation of this."""


class _Lazy(Storage):
    """It turns into a plain `Storage` when its buffer is asked for, so no other storage pays for a check."""

    __slots__ = ()

    @property
    def buffer(self) -> Array:
        if (origin := self.origin) is not None:
            with origin.loading:
                if self.origin is not None:
                    loaded = origin.load(self.reservation.account, self.spec).storage
                    _BUFFER.__set__(self, loaded.buffer)
                    self.reservation, self.origin = loaded.reservation, None
                    self.__class__ = Storage  # type: ignore[assignment]
        return _BUFFER.__get__(self)


def value(account: Account, spec: Spec, origin: Origin, charge: int = HANDLE_BYTES) -> Value:
    storage = Storage(Reservation(account, charge), spec, None)
    storage.origin, storage.__class__ = origin, _Lazy
    return Value(storage, 0, spec)


def snapshot(x: Value, account: Account) -> Outbound:
    """The present values of any tensor. One that is the whole of a lazy storage stays lazy."""
    origin: Origin | None = x.storage.origin
    if origin is not None and x.spec[:2] == x.storage.spec[:2] and x.spec.is_row_major:
        with origin.loading:
            if x.storage.origin is not None and (values := origin.open(account)) is not None:
                return values
    return Snapshot(x, account)


def copy(source: Value, account: Account) -> Value:
    """A row-major copy on the same device, which is made only when it is used or `source` is about to change."""
    if source.storage.lock is not None:  # Then another thread might make it, at any time.
        return source.copy(account)
    return value(account, Spec.new(source.spec.shape, source.spec.dtype), _Original(source, account))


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

    def load(self, account: Account, spec: Spec) -> Value:
        source = self._source()
        return source if self._is_own and not source.storage.readers else source.copy(account)
