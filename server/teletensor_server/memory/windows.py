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
_SHARE_OF_LIMIT = 1 / 16
"""Windows only make transfers faster, so together they may take little of what tensors could use."""

# Linux's own numbers, since conda's builds of Python lack them.
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 1, 2, 4


class Window:
    """A file without a path, which only the server's own user can open, and nobody once it is in use."""

    def __init__(self, challenge: bytes, reservation: Reservation) -> None:
        import fcntl  # Only Linux gets this far, and Windows has no such module.

        self.challenge = challenge
        self._lock = threading.Lock()
        self._in_use = False
        with ExitStack() as undo:
            undo.callback(reservation.release)
            self.descriptor = memory_file(window_name(challenge))
            undo.callback(os.close, self.descriptor)
            os.fchmod(self.descriptor, 0o600)
            os.ftruncate(self.descriptor, WINDOW_BYTES)
            # Touching a page beyond the end of a file that has shrunk would kill the process.
            fcntl.fcntl(self.descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK | _F_SEAL_GROW | _F_SEAL_SEAL)
            self._memory: mmap.mmap | None = mmap.mmap(self.descriptor, WINDOW_BYTES)
            self._undo = undo.pop_all()

    def copy(self, transfer: Transfer, offset: int, place: int, size: int) -> None:
        """Copy the transfer's bytes from `offset` on, out of the window or into it."""
        if place + size > WINDOW_BYTES:
            raise InvalidArgument(f"{size:,} bytes from byte {place:,} do not fit a window of {WINDOW_BYTES:,}")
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

    def reserve(self, account: Account) -> Reservation:
        with self._lock:
            held = [x for x in self._reservations if x.size]
            own = sum(x.account is account for x in held)
            shares = (len(held), account.device.limit), (own, account.ledger.user_limit)
            if any((count + 1) * WINDOW_BYTES > limit * _SHARE_OF_LIMIT for count, limit in shares):
                raise OutOfMemory("windows have taken their share of the memory limit")
            self._reservations.add(reservation := Reservation(account, WINDOW_BYTES))
            return reservation


class SessionWindow:
    """The window that a session has at present, if any."""

    def __init__(self, reserve: Callable[[], Reservation]) -> None:
        self._reserve = reserve
        self._window: Window | None = None
        self._replacing = threading.Lock()
        self._ended = False

    def open(self, challenge: bytes) -> int | None:
        """The descriptor of a new one, unless another call has just opened one."""
        with self._replacing:
            if self._window is not None or self._ended:
                return None
            reservation = self._reserve()
            try:
                self._window = Window(challenge, reservation)
            except OSError as error:
                raise OutOfMemory(f"the system has no shared memory to give: {error.strerror}") from None
            return self._window.descriptor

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
