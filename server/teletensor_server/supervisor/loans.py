"""Named storage and cached weights, as the front lends them to a worker's process."""

from collections.abc import Sequence
from typing import Any

from teletensor_server.engines.base import Array
from teletensor_server.ipc import segments
from teletensor_server.ipc.calls import Lent
from teletensor_server.memory import lazy
from teletensor_server.memory.shared import SharedLock
from teletensor_server.memory.transfers import Live
from teletensor_server.memory.values import Value
from teletensor_server.names.cache import Cache, Entry
from teletensor_server.worker.stubs import Note


class Loan:
    """Keeps some storage for a worker."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self._buffer: Array | None = None
        """Keeps it from being spilled while the worker has it mapped."""
        self._ticket: Any = None

    def locate(self) -> Any:
        """Load it if need be, and give its place on the host, or a GPU's ticket."""
        return self.pin(self.value.storage.buffer)

    def pin(self, buffer: Array) -> Any:
        engine, self._buffer = self.value.storage.engine, buffer
        if engine.on_host:
            return segments.place_of(engine.to_host(buffer))
        self._ticket = engine.export(buffer)
        return self._ticket

    def unpin(self) -> None:
        self._buffer = self._ticket = None

    def open(self) -> Lent | None:
        """Its values, unless they are in memory."""
        values = self.value.storage.unloaded()
        return None if values is None else Lent(values)

    def copy_piece(self, offset: int, piece: memoryview) -> None:
        """From wherever its values are. The worker keeps writers away."""
        storage = self.value.storage
        Live(Value(storage, 0, storage.spec)).copy_piece(offset, piece)

    def write_off(self) -> None:
        """The worker has ended."""
        if self._ticket is not None:
            self.value.storage.engine.withdraw(self._ticket)


class Loans:
    """The front's codec for the tensors of one user's worker."""

    kind = Value

    def __init__(self, row: int) -> None:
        self._row = row

    def encode(self, value: Value) -> Note:
        storage, lock, loan = value.storage, value.storage.lock, Loan(value)
        assert isinstance(lock, SharedLock)
        is_own, buffer = storage.reservation.account.row == self._row, lazy.resident(storage)
        is_loaded, header = buffer is not None, segments.place_of(lock.header)
        place = loan.pin(buffer) if is_loaded and storage.engine.on_host and storage.spec.nbytes else None
        return Note(Lent(loan), lock.key, header, is_own, storage.engine.name, storage.spec, is_loaded, place)

    def decode(self, loan: Loan) -> Value:
        return loan.value


class LentCache:
    """It has the methods of `Cache` that a worker calls."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache

    def find(self, user: str, digests: Sequence[bytes]) -> list[Lent | None]:
        return [None if entry is None else Lent(_LentEntry(entry)) for entry in self._cache.find(user, digests)]

    def draft(self, user: str, size: int) -> Lent | None:
        draft = self._cache.draft(user, size)
        return None if draft is None else Lent(draft)


class _LentEntry:
    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def chunks(self) -> Lent:
        return Lent(memoryview(chunk) for chunk in self._entry.chunks())
