"""Who holds how much memory on which device. All of it is charged before it is allocated.

The figures are in one table, which a server's processes share. Each account has a ceiling there, up to which it charges
by itself. The ceilings together never pass a limit, and whoever needs more than theirs draws them all anew.
"""

import mmap
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from teletensor_protocol.errors import LimitExceeded, OutOfMemory
from teletensor_protocol.limits import format_size
from teletensor_protocol.spec import Spec
from teletensor_server.config import Config
from teletensor_server.engines import host
from teletensor_server.engines.base import Array, Engine
from teletensor_server.memory.locks import ReadWriteLock, StorageLock

HANDLE_BYTES = 768
"""What the server's own objects for one handle take, so that a million views count for something."""
_LARGE_BYTES = 4 * 2**20
_SPILL_FROM_BYTES = 32 * 2**10
_FRONTS_DIVISOR = 16
"""Beside workers, the front keeps a sixteenth of the free memory for gRPC's buffers."""
_MAX_USERS = 2**16
_NO_LIMIT = 2**60

_USED, _CEILING = 0, 1
_FRONT, _WORKER = 0, 1
_CACHE = 0
"""The cache counts as the first user."""
_ASIDE, _DISK = -2, -1
"""These columns follow the devices', and count against no user: host memory that is cached or spilled to, and disk."""
_USERS, _WORKERS, _BUSY_ROW = range(_COUNTS := 3)
_HEADER_CELLS = 512


class Spare(Protocol):
    """What gives way to any other use of its memory or disk."""

    def evict(self, size: int) -> bool:
        """Let go of about so many bytes, and return whether there were any."""


class Spilling(Protocol):
    def track(self, storage: Any) -> None:
        """Its values are in memory, and it has just been used."""

    def note_home(self, storage: Any, home: Callable[[Any], Any]) -> None:
        """`home` takes the storage, and may give an `Origin` that has its values anyway, so that none are written."""

    def gate(self, storage: Any) -> AbstractContextManager[object]:
        """Is held while the storage is spilled, and while a download reads one block of it."""

    def make_room(self, account: "Account", size: int) -> bool:
        """Spill for a charge, and return whether that may have helped. Raises `OutOfMemory` if the disk is full."""


class Heap:
    """Where a user's storage comes from. This one is the process's own."""

    def allocate(self, engine: Engine, spec: Spec, *, is_lazy: bool = False) -> Array:
        """A lazy buffer takes its pages only as they are written."""
        return engine.allocate(spec)

    def new_lock(self, storage: Any) -> StorageLock:
        return ReadWriteLock()


@dataclass(slots=True, eq=False)
class Pool:
    """The memory of one GPU, or of the host's devices together; or the disk that is spilled to."""

    label: str
    limit: int
    make_room: Callable[[int], None] | None = None
    """Is told of each large charge, before the memory is allocated."""


@dataclass(slots=True, eq=False)
class Account:
    """One user's memory on one device, as far as this process has charged it."""

    engine: Engine
    device: Pool
    heap: Heap
    ledger: "Ledger"
    row: int
    column: int
    cells: memoryview
    """What it has used, and its ceiling."""
    lock: threading.RLock
    spill_from: int = _NO_LIMIT
    """The charge from which its storage may be spilled."""
    held: int = 0
    """What has been charged through this very object. Its branches share only its `cells`."""
    site: int = 0
    """That of the call for which it is being charged."""
    peak: int = 0
    peak_site: int = 0

    def branch(self) -> "Account":
        """The same account, with figures of its own, for one session."""
        return replace(self, held=0, site=0, peak=0, peak_site=0)

    def reset_peak(self) -> None:
        self.peak, self.peak_site = self.held, 0

    @property
    def room(self) -> int:
        return self.ledger.room(self)


class Reservation:
    """Bytes that are charged to an account until they are released, or it is dropped. There is no other charge."""

    __slots__ = ("__weakref__", "account", "size")

    def __init__(self, account: Account, size: int = 0) -> None:
        self.account, self.size = account, 0
        if size:
            self.grow(size)

    def grow(self, size: int) -> None:
        account = self.account
        cells = account.cells
        account.lock.acquire()  # A `with` here and in `release` would cost a small op 4%.
        if fits := (used := cells[_USED] + size) <= cells[_CEILING]:
            cells[_USED] = used
            account.held += size
        account.lock.release()
        # Another process may have just lowered the ceiling, and not seen this charge.
        if not fits or used > cells[_CEILING]:
            account.ledger.charge(account, size, entered=size * fits)
        self.size += size
        if account.held > account.peak:
            account.peak, account.peak_site = account.held, account.site
        if size >= _LARGE_BYTES and account.device.make_room:
            account.device.make_room(size)

    def take_over(self, size: int) -> None:
        """Grow by bytes that another process has charged, and is about to release."""
        self.account.ledger.charge(self.account, size, is_certain=True)
        self.size += size

    def split(self, size: int) -> "Reservation":
        """Hand `size` bytes over to a new reservation, which is charged for any that this one lacks."""
        part = Reservation(self.account, size - self.size if size > self.size else 0)
        self.size, part.size = self.size + part.size - size, size
        return part

    def release(self, keep: int = 0) -> None:
        if (size := self.size - keep) > 0:
            account, self.size = self.account, keep
            account.lock.acquire()
            account.cells[_USED] -= size
            account.held -= size
            account.lock.release()

    __del__ = release


class Ledger:
    """Every device's pool, and every user's accounts. A user has some in the front, and some in a worker."""

    def __init__(
        self,
        pools: Mapping[Engine, Pool],
        config: Config,
        memory: memoryview | None = None,
        exclusion: Callable[[], AbstractContextManager[object]] = nullcontext,
        new_heap: Callable[[], Heap] = Heap,
    ) -> None:
        """Several processes give it the same `memory`, and an `exclusion` that holds among them."""
        self.devices = pools
        self.user_limit = min(config.user_memory_limit or _NO_LIMIT, _NO_LIMIT)
        on_host = [pool for engine, pool in pools.items() if engine.on_host]
        self.host = on_host[0] if on_host else Pool("the host", config.limit_of(host.total_memory()))
        self.users: dict[str, dict[Engine, Account]] = {}
        self.relieve: Callable[[int], bool] = lambda _: False
        """Is asked to free so many bytes of the cache, and whatever else waits to be freed. Returns whether it has."""
        self.spilling: Spilling | None = None
        """Is set before any account is opened."""
        self.disk = Pool("the spill folder", config.spill_limit or _NO_LIMIT)
        self._exclusion = exclusion
        self._process = _FRONT
        self._new_heap = new_heap
        self._lock = threading.RLock()  # Reentrant, since the garbage collector may release in the middle of a charge.
        self._columns = [*pools.values(), self.host, self.disk]
        self._limits = np.array([min(pool.limit, _NO_LIMIT) for pool in self._columns])
        self._shares_pool = np.array([[a is b for a in self._columns] for b in self._columns], np.int64)
        cells = np.frombuffer(mmap.mmap(-1, self.size(len(pools))) if memory is None else memory, np.int64)
        self._counts = cells[:_COUNTS].data
        self.core_cells = cells[_COUNTS:_HEADER_CELLS].data.cast("B").cast("d")
        """In these the workers agree who has the cores."""
        self._table = cells[_HEADER_CELLS:].reshape(_MAX_USERS + 1, 2, len(self._columns), 2)
        self._own: list[Account] = []

    @staticmethod
    def size(devices: int) -> int:
        """The bytes of its memory."""
        return 8 * (_HEADER_CELLS + (_MAX_USERS + 1) * 2 * (devices + 2) * 2)

    # Accounts.

    def accounts(self, user: str) -> dict[Engine, Account]:
        with self._lock:
            if user not in self.users:
                if len(self.users) == _MAX_USERS:
                    raise LimitExceeded(f"the server has had {_MAX_USERS:,} users since it started")
                self._counts[_USERS] = row = len(self.users) + 1
                self._enrol(user, row)
            return self.users[user]

    def row(self, user: str) -> int:
        return next(iter(self.accounts(user).values())).row

    def join(self, user: str, row: int) -> None:
        """This process is the worker of the user who has this row in the front."""
        self._process = _WORKER
        self._enrol(user, row)

    def _enrol(self, user: str, row: int) -> None:
        heap, spill_from = self._new_heap(), _SPILL_FROM_BYTES if self.spilling else _NO_LIMIT
        self.users[user] = {
            engine: self._open(engine, row, at, heap, spill_from) for at, engine in enumerate(self.devices)
        }

    def cache_account(self) -> Account:
        """It counts against the host's limit, but not as used."""
        return self._open(next(iter(self.devices)), _CACHE, _ASIDE, Heap(), _NO_LIMIT)

    def spill_accounts(self, row: int, host_engine: Engine) -> tuple[Account, Account]:
        """For what a user's GPUs spill to the host's memory, and for what is spilled to disk."""
        aside = self._open(host_engine, row, _ASIDE, Heap(), _SPILL_FROM_BYTES)
        return aside, self._open(host_engine, row, _DISK, Heap(), _NO_LIMIT)

    def _open(self, engine: Engine, row: int, column: int, heap: Heap, spill_from: int) -> Account:
        cells, column = self._table[row, self._process, column].data, column % len(self._columns)
        account = Account(engine, self._columns[column], heap, self, row, column, cells, self._lock, spill_from)
        self._own.append(account)
        return account

    def write_off(self, user: str) -> None:
        """The user's worker has ended."""
        with self._lock, self._exclusion():
            self._table[self.row(user), _WORKER] = 0

    # Figures.

    @property
    def _rows(self) -> Any:
        return self._table[: self._counts[_USERS] + 1]

    def used(self, engine: Engine, user: str | None = None) -> int:
        """On this device, whose pool may serve another too; by one user or by all."""
        rows = self._rows if user is None else self._table[self.row(user)]
        return int(rows[..., list(self.devices).index(engine), _USED].sum())

    def spilled(self, user: str | None = None) -> tuple[int, int]:
        """To the host's memory, and to disk."""
        rows = self._rows[_CACHE + 1 :] if user is None else self._table[self.row(user)]
        return int(rows[..., _ASIDE, _USED].sum()), int(rows[..., _DISK, _USED].sum())

    def held(self, pool: Pool) -> int:
        """What this process has charged."""
        return sum(account.cells[_USED] for account in self._own if account.device is pool)

    def free(self, pool: Pool) -> int:
        return int(self._free(self._rows[..., _USED])[0][self._columns.index(pool)])

    def fair_share(self, pool: Pool) -> int:
        """What this process may keep allocated, such that all together stay within the limit."""
        workers = self._counts[_WORKERS]
        sharers = _FRONTS_DIVISOR if workers and self._process == _FRONT else max(workers, 1)
        return self.held(pool) + max(self.free(pool), 0) // sharers

    def room(self, account: Account) -> int:
        return min(self.rooms(account.row, account.column))

    def rooms(self, row: int, column: int) -> tuple[int, int]:
        """What an account could get of its pool, with the cache out of the way; and of its user's limit."""
        by_column, by_user = self._free(self._rows[..., _USED])
        spare = self.cached if self._columns[column] is self.host else 0
        return int(by_column[column]) + spare, int(by_user[row, column])

    def columns_of(self, column: int) -> list[int]:
        """Those that draw on the same pool."""
        return [at for at, pool in enumerate(self._columns) if pool is self._columns[column]]

    @property
    def cached(self) -> int:
        return int(self._table[_CACHE, _FRONT, _ASIDE, _USED])

    def _free(self, used: Any) -> tuple[Any, Any]:
        """What is left of each column's pool, and for each row and column, of the user's limit."""
        by_user = np.full((len(used), len(self._columns)), _NO_LIMIT)
        by_user[:, :_ASIDE] = self.user_limit - used[..., :_ASIDE].sum((1, 2))[:, None]
        return self._limits - used.sum((0, 1)) @ self._shares_pool, by_user

    def note_workers(self, count: int, busy_rows: Sequence[int]) -> None:
        self._counts[_WORKERS], self._counts[_BUSY_ROW] = count, -1 if len(busy_rows) > 1 else sum(busy_rows)

    def are_others_busy(self, row: int) -> bool:
        return self._counts[_BUSY_ROW] not in (0, row)

    # Charges past a ceiling.

    def charge(self, account: Account, size: int, *, entered: int = 0, is_certain: bool = False) -> None:
        with self._lock:
            account.cells[_USED] -= entered
            account.held -= entered
        pool = account.device
        while (left := self._try_charge(account, size, is_certain)) is not None:
            # By the figures of the refusal, since others may free and take memory between two looks.
            is_cache_in_the_way = pool is self.host and size <= min(left[0] + self.cached, left[1])
            lack = size - left[0] if is_cache_in_the_way else 0
            if self.relieve(lack) or size <= min(self.free(pool), self.room(account)):
                continue
            try:
                if (not is_cache_in_the_way or self.room(account) < size) and self._spill_for(account, size):
                    continue
                more = ""
            except OutOfMemory as error:
                more = f", and no more can be spilled: {error}"
            label, limit, free = (
                (pool.label, pool.limit, left[0]) if size > left[0] else ("this user", self.user_limit, left[1])
            )
            raise OutOfMemory(
                f"needs {format_size(size)}, but {label} has {format_size(max(free, 0))} "
                f"left of its limit of {format_size(limit)}{more}"
            )

    def _spill_for(self, account: Account, size: int) -> bool:
        limit = min(account.device.limit, self.user_limit if account.column < len(self.devices) else _NO_LIMIT)
        if self.spilling is None or account.spill_from == _NO_LIMIT or size > limit:
            return False
        return self.spilling.make_room(account, size)

    def _try_charge(self, account: Account, size: int, is_certain: bool) -> tuple[int, int] | None:
        """If it does not fit, returns what is left of the pool and of the user's limit."""
        with self._lock, self._exclusion():
            rows, column = self._rows, account.column
            rows[..., _CEILING] = 0  # From here on, no other account grows unseen.
            by_column, by_user = self._free(rows[..., _USED])
            left = int(by_column[column]), int(by_user[account.row, column])
            if fits := is_certain or size <= min(left):
                account.cells[_USED] += size
                account.held += size
            by_column, by_user = self._free(used := rows[..., _USED].copy())
            columns_share = by_column // (2 * len(rows) * self._shares_pool.sum(0))
            share = np.minimum(columns_share, by_user[:, None] // (2 * len(self._columns)))
            rows[..., _CEILING] = np.where(share < 0, 0, used + share)
            return None if fits else left
