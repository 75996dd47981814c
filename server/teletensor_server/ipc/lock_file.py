"""Readers-writer locks between threads of any process, which the kernel gives back when their holder dies."""

import os
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from teletensor_protocol.errors import Timeout
from teletensor_server.ipc import libc

_F_OFD_SETLK, _F_OFD_SETLKW = 37, 38
_SHARED, _EXCLUSIVE, _UNLOCKED = 0, 1, 2
_FLOCK = struct.Struct("hhqqi4x")
_TURNSTILES = 2**62
_IDLE_DESCRIPTORS = 2
_POLL_SECONDS = 0.002


class _Holder(threading.local):
    descriptor = count = 0


class LockFile:
    """A lock is a byte of this empty file. Processes that are forked before any is taken share them all."""

    def __init__(self) -> None:
        self._path = f"/proc/self/fd/{libc.memory_file('teletensor-locks')}"
        self._holder = _Holder()
        self._idle: list[int] = []

    @contextmanager
    def hold(self, key: int) -> Iterator[None]:
        """Alone, and in no particular order."""
        self.acquire(key, write=True)
        try:
            yield
        finally:
            self.release(key)

    def acquire(
        self, key: int, *, write: bool, waiting: memoryview | None = None, patience: float | None = None
    ) -> None:
        """Raises `Timeout` after `patience` seconds. A thread cannot hold a lock twice.

        Whoever waits keeps a turnstile, so that a busy loop cannot overtake them again and again. `waiting` is a
        shared byte that says so, and spares the others the turnstile while it is 0.
        """
        descriptor, mode = self._open(), _EXCLUSIVE if write else _SHARED
        if (waiting is None or not waiting[0]) and _try(descriptor, key, mode):
            return
        deadline, flag = None if patience is None else time.monotonic() + patience, waiting or bytearray(1)
        with ExitStack() as undo:
            undo.callback(self._close)
            flag[0] = 1
            _take(descriptor, _TURNSTILES + key, _EXCLUSIVE, deadline)
            try:
                flag[0] = 1
                _take(descriptor, key, mode, deadline)
            finally:
                flag[0] = 0
                _try(descriptor, _TURNSTILES + key, _UNLOCKED)
            undo.pop_all()

    def release(self, key: int) -> None:
        _try(self._holder.descriptor, key, _UNLOCKED)
        self._close()

    def _open(self) -> int:
        """Locks belong to an opening of the file, so a thread has one to itself while it holds any."""
        holder = self._holder
        if not holder.count:
            try:
                holder.descriptor = self._idle.pop()
            except IndexError:
                holder.descriptor = os.open(self._path, os.O_RDWR)
        holder.count += 1
        return holder.descriptor

    def _close(self) -> None:
        holder = self._holder
        holder.count -= 1
        if not holder.count:
            (self._idle.append if len(self._idle) < _IDLE_DESCRIPTORS else os.close)(holder.descriptor)


def _try(descriptor: int, byte: int, mode: int, *, wait: bool = False) -> bool:
    command = _F_OFD_SETLKW if wait else _F_OFD_SETLK
    try:
        libc.call("fcntl", descriptor, command, _FLOCK.pack(mode, os.SEEK_SET, byte, 1, 0), is_quick=not wait)
    except (BlockingIOError, InterruptedError):
        return False
    return True


def _take(descriptor: int, byte: int, mode: int, deadline: float | None) -> None:
    while not _try(descriptor, byte, mode):
        if deadline is None:
            if _try(descriptor, byte, mode, wait=True):
                return
        elif time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        else:
            raise Timeout("an op is still writing to it")
