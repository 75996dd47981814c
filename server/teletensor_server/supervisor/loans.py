"""Named storage and cached weights, as the front lends them to a worker's process."""

from collections.abc import Sequence
from typing import Any

from teletensor_server.ipc import segments
from teletensor_server.ipc.calls import Lent
from teletensor_server.memory.shared import SharedLock
from teletensor_server.memory.values import Value
from teletensor_server.names.cache import Cache, Entry
from teletensor_server.worker.stubs import Note


class Loan:
    """Keeps some storage for a worker."""

    def __init__(self, value: Value) -> None:
        self.value = value
        self._ticket: Any = None

    def locate(self) -> Any:
        """Load it if need be, and give its place on the host, or a GPU's ticket."""
        engine, buffer = self.value.storage.engine, self.value.storage.buffer
        if engine.on_host:
            return segments.place_of(engine.to_host(buffer))
        self._ticket = engine.export(buffer)
        return self._ticket

    def open(self) -> Lent | None:
        """Its values in a file, unless they have been loaded."""
        storage = self.value.storage
        origin = storage.origin
        return None if origin is None else Lent(origin.open(storage.reservation.account))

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
        is_own, is_loaded = storage.reservation.account.row == self._row, storage.origin is None
        place = loan.locate() if is_loaded and storage.engine.on_host and storage.spec.nbytes else None
        header = segments.place_of(lock.header)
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
