"""Who holds how much memory on which device. All of it is charged before it is allocated."""

import math
import threading
from collections.abc import Callable, Mapping

from teletensor_protocol.errors import OutOfMemory
from teletensor_protocol.limits import format_size
from teletensor_server.engines.base import Engine

HANDLE_BYTES = 768
"""What the server's own objects for one handle take, so that a million views count for something."""
_LARGE_BYTES = 4 * 2**20


class Pool:
    """The memory of one device, or of one user over all devices."""

    __slots__ = ("label", "limit", "make_room", "used")

    def __init__(self, label: str, limit: float) -> None:
        self.label = label
        self.limit = limit
        self.used = 0
        self.make_room: Callable[[int], None] = lambda size: None
        """Is told of each large charge, before the memory is allocated."""


class Account:
    """One user's memory on one device."""

    __slots__ = ("_device", "_lock", "_user", "engine", "used")

    def __init__(self, engine: Engine, device: Pool, user: Pool, lock: threading.RLock) -> None:
        self.engine = engine
        self.used = 0
        self._device = device
        self._user = user
        self._lock = lock

    def charge(self, size: int) -> None:
        device, user = self._device, self._user
        with self._lock:
            if device.used + size > device.limit or user.used + size > user.limit:
                full = device if device.used + size > device.limit else user
                raise OutOfMemory(
                    f"needs {format_size(size)}, but {full.label} has {format_size(max(full.limit - full.used, 0))} "
                    f"left of its limit of {format_size(full.limit)}"
                )
            device.used += size
            user.used += size
            self.used += size
        if size >= _LARGE_BYTES:
            device.make_room(size)

    def refund(self, size: int) -> None:
        with self._lock:
            self._device.used -= size
            self._user.used -= size
            self.used -= size


class Ledger:
    def __init__(self, limits: Mapping[Engine, int], user_limit: int | None) -> None:
        self.devices = {engine: Pool(f"the device {engine.name}", limit) for engine, limit in limits.items()}
        self.user_limit = user_limit
        self.users: dict[str, dict[Engine, Account]] = {}
        # Reentrant, since the garbage collector may refund in the middle of a charge.
        self._lock = threading.RLock()

    def accounts(self, user: str) -> dict[Engine, Account]:
        with self._lock:
            if user not in self.users:
                quota = Pool("this user", math.inf if self.user_limit is None else self.user_limit)
                self.users[user] = {
                    engine: Account(engine, pool, quota, self._lock) for engine, pool in self.devices.items()
                }
            return self.users[user]
