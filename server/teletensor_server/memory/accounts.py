"""Who holds how much memory on which device. All of it is charged before it is allocated."""

import sys
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from teletensor_protocol.errors import OutOfMemory
from teletensor_protocol.limits import format_size
from teletensor_server.engines.base import Engine

HANDLE_BYTES = 768
"""What the server's own objects for one handle take, so that a million views count for something."""
_LARGE_BYTES = 4 * 2**20


class Spare(Protocol):
    """Memory in a pool that gives way to any other use."""

    size: int

    def evict(self, size: int) -> bool:
        """Let go of about so many bytes, and return whether there were any."""


@dataclass(slots=True, eq=False)
class Pool:
    """The memory of one GPU, of the host's devices together, or of one user over all devices."""

    label: str
    limit: int
    used: int = 0
    make_room: Callable[[int], None] | None = None
    """Is told of each large charge, before the memory is allocated."""
    spare: Spare | None = None


@dataclass(slots=True, eq=False)
class Account:
    """One user's memory on one device."""

    engine: Engine
    device: Pool
    user: Pool
    lock: threading.RLock
    used: int = 0

    @property
    def room(self) -> int:
        spare = self.device.spare.size if self.device.spare else 0
        return min(self.device.limit - self.device.used + spare, self.user.limit - self.user.used)


class Reservation:
    """Bytes that are charged to an account until they are released, or it is dropped. There is no other charge."""

    __slots__ = ("account", "size")

    def __init__(self, account: Account, size: int = 0) -> None:
        self.account, self.size = account, 0
        if size:
            self.grow(size)

    def grow(self, size: int) -> None:
        account = self.account
        device, user = account.device, account.user
        account.lock.acquire()  # A `with` here and in `release` would cost a small op 4%.
        try:
            while device.used + size > device.limit or user.used + size > user.limit:
                if device.spare and size <= account.room and device.spare.evict(device.used + size - device.limit):
                    continue
                full = device if device.used + size > device.limit else user
                raise OutOfMemory(
                    f"needs {format_size(size)}, but {full.label} has {format_size(max(full.limit - full.used, 0))} "
                    f"left of its limit of {format_size(full.limit)}"
                )
            device.used += size
            user.used += size
            account.used += size
        finally:
            account.lock.release()
        self.size += size
        if size >= _LARGE_BYTES and device.make_room:
            device.make_room(size)

    def split(self, size: int) -> "Reservation":
        """Hand `size` bytes over to a new reservation, which is charged for any that this one lacks."""
        part = Reservation(self.account, size - self.size if size > self.size else 0)
        self.size, part.size = self.size + part.size - size, size
        return part

    def release(self, keep: int = 0) -> None:
        if (size := self.size - keep) > 0:
            account, self.size = self.account, keep
            account.lock.acquire()
            account.device.used -= size
            account.user.used -= size
            account.used -= size
            account.lock.release()

    __del__ = release


class Ledger:
    """Every device's pool, and every user's accounts."""

    def __init__(self, pools: Mapping[Engine, Pool], user_limit: int | None) -> None:
        self.devices = pools
        self.users: dict[str, dict[Engine, Account]] = {}
        self._user_limit = user_limit or sys.maxsize
        # Reentrant, since the garbage collector may release in the middle of a charge.
        self.lock = threading.RLock()
        self.host = next((pool for engine, pool in pools.items() if engine.on_host), None)

    def used(self, engine: Engine) -> int:
        """By all users on this device, whose pool may serve another too."""
        with self.lock:
            return sum(accounts[engine].used for accounts in self.users.values())

    def accounts(self, user: str) -> dict[Engine, Account]:
        with self.lock:
            if user not in self.users:
                quota = Pool("this user", self._user_limit)
                self.users[user] = {
                    engine: Account(engine, pool, quota, self.lock) for engine, pool in self.devices.items()
                }
            return self.users[user]
