"""Moves one process's storage out of the way: from a GPU to the host's memory, and from there to disk."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary, ref

from teletensor_protocol import dtypes
from teletensor_protocol.errors import OutOfMemory
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Engine
from teletensor_server.memory import lazy
from teletensor_server.memory.accounts import Account, Ledger
from teletensor_server.memory.lazy import Origin, Stored
from teletensor_server.memory.spill_files import SpillFiles
from teletensor_server.memory.transfers import Inbound, Outbound
from teletensor_server.memory.values import Storage, Value

_BLOCK_BYTES = 4 * 2**20


class Scope(NamedTuple):
    """Storage whose going would make room: that in these columns of the ledger, and in this row if one is given."""

    columns: list[int]
    row: int | None
    until: int
    """The time of its last use, at the latest."""


def note_use(operands: Iterable[object]) -> None:
    for x in operands:
        if isinstance(x, Value):
            x.storage.note_use()


class Spiller:
    def __init__(self, ledger: Ledger, folder: Path, host: Engine, ask: Callable[[int, int, int], bool]) -> None:
        """`ask` has all processes make room in a row and a column, for so many bytes."""
        self._ledger = ledger
        self._files = SpillFiles(folder)
        self._host = host
        self.ask = ask
        self._tracked: set[ref[Storage]] = set()
        """A `WeakSet` runs Python code for each that comes and goes, which mid-sized ops would feel."""
        self._homes: WeakKeyDictionary[Storage, Callable[[Storage], Origin | None]] = WeakKeyDictionary()
        self._gates: WeakKeyDictionary[Storage, threading.Lock] = WeakKeyDictionary()
        self._accounts: dict[int, tuple[Account, Account]] = {}
        self._lock = threading.Lock()

    def track(self, storage: Storage) -> None:
        self._tracked.add(ref(storage, self._tracked.discard))

    def note_home(self, storage: Storage, home: Callable[[Storage], Origin | None]) -> None:
        self._homes[storage] = home

    def gate(self, storage: Storage) -> threading.Lock:
        return self._gates.setdefault(storage, threading.Lock())

    def make_room(self, account: Account, size: int) -> bool:
        return self.ask(account.row, account.column, size)

    def _within(self, scope: Scope) -> Iterator[Storage]:
        for reference in self._tracked.copy():
            if (storage := reference()) is not None and storage.origin is None:
                account = storage.reservation.account
                is_inside = account.column in scope.columns and scope.row in (None, account.row)
                if is_inside and storage.used_at <= scope.until:
                    yield storage

    def offers(self, scope: Scope) -> list[tuple[int, int]]:
        """The last use and the charge of each storage."""
        return [(storage.used_at, storage.reservation.size) for storage in self._within(scope)]

    def spill(self, scope: Scope, *, is_for_others: bool) -> None:
        """What is in use stays, and counts as just used. Raises `OutOfMemory` if some had nowhere to go."""
        failure, freed = None, dict[Account, int]()
        for storage in sorted(self._within(scope), key=attrgetter("used_at")):
            account, size = storage.reservation.account, storage.reservation.size
            try:
                if self._unload(storage):
                    freed[account] = freed.get(account, 0) + size
                    continue
            except OutOfMemory as error:
                failure = str(error)
            storage.note_use()
        for account, size in freed.items() if is_for_others else ():
            account.engine.trim(0)
            if account.device.make_room:
                account.device.make_room(size)
        if failure:
            raise OutOfMemory(failure)

    def _unload(self, storage: Storage) -> bool:
        with self.gate(storage):
            return lazy.unload(storage, partial(self._put_away, storage))

    def _put_away(self, storage: Storage, buffer: Array) -> Origin:
        if not isinstance(storage.memo, int | float | complex):
            storage.memo = None
        if (home := self._homes.get(storage)) and (origin := home(storage)):
            return origin
        row, engine, nbytes = storage.reservation.account.row, storage.engine, storage.spec.nbytes
        with self._lock:
            if row not in self._accounts:
                self._accounts[row] = self._ledger.spill_accounts(row, self._host)
        (aside, disk), flat = self._accounts[row], engine.raw_bytes(buffer)
        chunks = (engine.to_host(flat[at : at + _BLOCK_BYTES]).data for at in range(0, nbytes, _BLOCK_BYTES))
        inbound = None
        if not engine.on_host:
            with suppress(OutOfMemory):
                inbound = Inbound(aside, Spec.new((nbytes,), dtypes.UINT8))
        if inbound is None:
            return self._files.write(disk, nbytes, chunks)
        inbound.fill(chunks)
        return _OnHost(inbound.finish())


class _OnHost(Stored):
    """A GPU's values as a tensor of bytes, which can be spilled in its turn."""

    is_spilled = True

    def __init__(self, values: Value) -> None:
        super().__init__()
        self._values = values

    def open(self, account: Account) -> Outbound:
        return lazy.snapshot(self._values, self._values.storage.reservation.account)
