"""Memory that a session shares with a client on this host, for the bytes of its transfers."""

import ctypes
import fcntl
import mmap
import os
import threading
from contextlib import ExitStack

from teletensor_protocol.errors import InvalidArgument, NotFound, OutOfMemory
from teletensor_protocol.neighbours import window_name
from teletensor_server.memory.accounts import Account, Ledger
from teletensor_server.memory.transfers import Transfer

WINDOW_BYTES = 8 * 2**20
_SHARE_OF_LIMIT = 1 / 16
"""Windows only make transfers faster, so together they may take little of what tensors could use."""

# Linux's own numbers, since conda's builds of Python have neither these nor `os.memfd_create`.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_SEAL_SEAL, _F_SEAL_SHRINK, _F_SEAL_GROW = 1033, 1, 2, 4


def memory_file(name: str) -> int:
    """The descriptor of a new file that lives in memory and can be sealed."""
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


class Window:
    """A file without a path, which only the server's own user can open, and nobody once it is in use."""

    def __init__(self, challenge: bytes, windows: "Windows", account: Account) -> None:
        self.challenge = challenge
        self._lock = threading.Lock()
        self._in_use = False
        with ExitStack() as undo:
            windows.charge(account)
            undo.callback(windows.refund, account)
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
    """The memory that all windows take."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lock = threading.Lock()
        self._accounts: list[Account] = []

    def open(self, user: str, challenge: bytes) -> Window:
        """It is charged to a device in the host's memory, if the server has one."""
        accounts = self._ledger.accounts(user).values()
        account = min(accounts, key=lambda account: not account.engine.on_host)
        try:
            return Window(challenge, self, account)
        except OSError as error:
            raise OutOfMemory(f"the system has no shared memory to give: {error.strerror}") from None

    def charge(self, account: Account) -> None:
        device_limit, user_limit = self._ledger.devices[account.engine].limit, self._ledger.user_limit
        with self._lock:
            shares = [(len(self._accounts), device_limit), (self._accounts.count(account), user_limit or device_limit)]
            if any((count + 1) * WINDOW_BYTES > limit * _SHARE_OF_LIMIT for count, limit in shares):
                raise OutOfMemory("windows have taken their share of the memory limit")
            account.charge(WINDOW_BYTES)
            self._accounts.append(account)

    def refund(self, account: Account) -> None:
        with self._lock:
            self._accounts.remove(account)
            account.refund(WINDOW_BYTES)
