"""What stands for the front's store, cache and inboxes in a worker's process."""

import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from teletensor_protocol import codec
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.ipc import segments
from teletensor_server.ipc.calls import Lent, Proxy
from teletensor_server.memory import lazy, shared
from teletensor_server.memory.accounts import Account, Ledger, Reservation
from teletensor_server.memory.remote import RemoteOutbound
from teletensor_server.memory.shared import SharedLock, Sharing
from teletensor_server.memory.transfers import Outbound
from teletensor_server.memory.values import Storage, Value
from teletensor_server.memory.writes import Journal, locked
from teletensor_server.names.tensor_file import LONE_KEY, Label, Leaf


class Note(NamedTuple):
    """How named storage travels to a worker."""

    loan: Any
    key: int
    header: segments.Place
    is_own: bool
    device: str
    spec: Spec
    is_loaded: bool
    place: segments.Place | None
    """Unless the worker must ask for it."""


class _BorrowedLock(SharedLock):
    loan: Proxy
    """The front keeps the storage for as long as this lives."""


class Mirrors:
    """A worker's codec for tensors. However often it is sent some storage, it has one mirror of it."""

    kind = Value

    def __init__(self, ledger: Ledger, user: str, sharing: Sharing) -> None:
        self._accounts = {engine.name: account for engine, account in ledger.accounts(user).items()}
        self._sharing = sharing
        self._lock = threading.Lock()

    def encode(self, value: Value) -> Proxy:
        assert isinstance(value.storage.lock, _BorrowedLock)
        return value.storage.lock.loan

    def decode(self, note: Note) -> Value:
        with self._lock:
            if (storage := self._sharing.storages.get(note.key)) is None:
                storage = self._sharing.storages[note.key] = self._mirror(note)
        return Value(storage, 0, storage.spec)

    def _mirror(self, note: Note) -> Storage:
        account = self._accounts[note.device]
        buffer = None
        if note.is_loaded:
            with suppress(MemoryError):  # A GPU's may have been spilled just now.
                buffer = _map(note, account)
        if buffer is None:
            storage = lazy.value(account, note.spec, _Unloaded(note), charge=0).storage
        else:
            storage = Storage(Reservation(account), note.spec, buffer)
        seat = shared.seat(account.row, is_owner=note.is_own)
        lock = _BorrowedLock(self._sharing, note.key, segments.attach(note.header), seat, account.engine)
        storage.lock, lock.loan = lock, note.loan
        if spilling := account.ledger.spilling:
            spilling.note_home(storage, partial(_unmap, note._replace(place=None)))
            storage.track()
        return storage


def _map(note: Note, account: Account) -> Array:
    engine = account.engine
    if not note.spec.nbytes:
        return engine.allocate(note.spec)
    if not engine.on_host:
        return engine.redeem(note.loan.locate(), note.spec)
    return engine.wrap(segments.attach(note.place or note.loan.locate(), writable=note.is_own), note.spec)


def _unmap(note: Note, _: Storage) -> lazy.Origin:
    """The front may then spill it."""
    note.loan.unpin()
    return _Unloaded(note)


class _Unloaded(lazy.Origin):
    """Storage that is not mapped here. The front may have its values in memory, or only in a file."""

    def __init__(self, note: Note) -> None:
        super().__init__()
        self._note = note

    def open(self, account: Account) -> Outbound | None:
        file = self._note.loan.open()
        return None if file is None else RemoteOutbound(file, self._note.spec.nbytes)

    def peek(self, account: Account) -> Outbound:
        """To map it again would keep the front from spilling it."""
        return RemoteOutbound(self._note.loan, self._note.spec.nbytes)

    def load(self, account: Account, spec: Spec) -> Value:
        return Value(Storage(Reservation(account), spec, _map(self._note, account)), 0, spec)


class RemoteStore:
    """It has the methods of `Store`."""

    def __init__(self, store: Proxy, *, durable: bool) -> None:
        self._store = store
        self.durable = durable

    def __getattr__(self, method: str) -> Any:
        return getattr(self._store, method)

    def adopt(self, user: str, value: Value) -> Value:
        engine = value.storage.engine
        adopted: Value = self._store.take_over(user, Leaf(LONE_KEY, engine.name, value.spec))
        value.storage.reservation.release()
        with locked((), [adopted], Journal()):
            if engine.on_host and value.spec.nbytes:
                segments.move(codec.as_bytes(value.to_host()), codec.as_bytes(adopted.to_host()))
            else:
                value.copy_to(adopted)
        return adopted

    def store_tree(self, label: Label, chunks: Iterable[bytes]) -> Sequence[Value]:
        values: Sequence[Value] = self._store.store_tree(label, Lent(memoryview(chunk) for chunk in chunks))
        return values


class RemoteInbox:
    def __init__(self, inbox: Proxy) -> None:
        self._inbox = inbox
        self.discard = inbox.discard

    def pass_on(self, number: int, use: Callable[[memoryview], None]) -> None:
        with self._inbox.peer.line() as line:
            use(line.call(self._inbox, "take", number))
