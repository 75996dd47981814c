"""Memory that a session shares with a client on this host, for the bytes of its transfers."""

import mmap
import os
import threading
from collections.abc import Callable
from contextlib import ExitStack
from weakref import WeakSet

from teletensor_protocol.errors import InvalidArgument, NotFound, OutOfMemory
from teletensor_protocol.neighbours import window_name
from teletensor_server.ipc.libc import memory_file
from teletensor_server.memory.accounts import Account, Reservation
from teletensor_server.memory.transfers import Transfer

WINDOW_BYTES = 8 * 2**20
"""The least. Larger ones take fewer messages, and are given while there is room for many."""
_MAX_WINDOW_BYTES = 4 * WINDOW_BYTES
_LIMIT_DIVISOR = 16
"""Windows only make transfers faster, so together they may take little of what tensors could use."""

# Linux's own numbers, since conda's builds of Python lack them.
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 1, 2, 4


class Window:
    """A file without a path, which only the server's own user can open, and nobody once it is in use."""

    def __init__(self, challenge: bytes, reservation: Reservation, size: int) -> None:
        import fcntl  # Only Linux gets this far, and Windows has no such module.

        self.challenge = challenge
        self.size = size
        self._lock = threading.Lock()
        self._in_use = False
        with ExitStack() as undo:
            undo.callback(reservation.release)
            self.descriptor = memory_file(window_name(challenge))
            undo.callback(os.close, self.descriptor)
            os.fchmod(self.descriptor, 0o600)
            os.ftruncate(self.descriptor, size)
            # Touching a page beyond the end of a file that has shrunk would kill the process.
            fcntl.fcntl(self.descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW | _F_SEAL_SEAL)
            self._memory: mmap.mmap | None = mmap.mmap(self.descriptor, size)
            self._undo = undo.pop_all()

    def copy(self, transfer: Transfer, offset: int, place: int, size: int) -> None:
        """Copy the transfer's bytes from `offset` on, out of the window or into it."""
        if place + size > self.size:
            raise InvalidArgument(f"{size:,} bytes from byte {place:,} do not fit a window of {self.size:,}")
        with self._lock:
            if self._memory is None:
                raise NotFound("the window has been closed")
            if not self._in_use:
                os.fchmod(self.descriptor, 0)
                self._in_use = True
            transfer.copy_piece(offset, memoryview(self._memory)[place : place + size])

    def close(self) -> None:
        with self._lock:
            self._undo.close()
            self._memory = None


class Windows:
    """Rations the memory that all windows take."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reservations: WeakSet[Reservation] = WeakSet()

    def reserve(self, account: Account) -> tuple[Reservation, int]:
        """Also gives its size, which a worker cannot read from the front's reservation."""
        with self._lock:
            held = list(self._reservations)
            left = min(
                account.device.limit // _LIMIT_DIVISOR - sum(x.size for x in held),
                account.ledger.user_limit // _LIMIT_DIVISOR - sum(x.size for x in held if x.account is account),
            )
            if left < WINDOW_BYTES:
                raise OutOfMemory("windows have taken their share of the memory limit")
            size = max(min(min(left, account.room) // 8, _MAX_WINDOW_BYTES) // WINDOW_BYTES, 1) * WINDOW_BYTES
            self._reservations.add(reservation := Reservation(account, size))
            return reservation, size


class SessionWindow:
    """The window that a session has at present, if any."""

    def __init__(self, reserve: Callable[[], tuple[Reservation, int]]) -> None:
        self._reserve = reserve
        self._window: Window | None = None
        self._replacing = threading.Lock()
        self._ended = False

    def open(self, challenge: bytes) -> Window | None:
        """A new one, unless another call has just opened one."""
        with self._replacing:
            if self._window is not None or self._ended:
                return None
            reservation, size = self._reserve()
            try:
                self._window = Window(challenge, reservation, size)
            except OSError as error:
                raise OutOfMemory(f"the system has no shared memory to give: {error.strerror}") from None
            return self._window

    def get(self, challenge: bytes | None = None) -> Window:
        window = self._window
        if window is None or challenge not in (None, window.challenge):
            raise NotFound("the session has no such window")
        return window

    def close(self, *, for_good: bool = False) -> None:
        with self._replacing:
            window, self._window = self._window, None
            self._ended |= for_good
        if window is not None:
            window.close()
