"""Readers-writer locks between threads of any process, which the kernel gives back when their holder dies."""

import os
import struct
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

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
    def hold(self, key: int, *, write: bool, patience: float | None = None) -> Iterator[None]:
        """Raises `Timeout` after `patience` seconds. A thread cannot hold a lock twice."""
        deadline = None if patience is None else time.monotonic() + patience
        with self._opened() as descriptor:
            # Whoever waits keeps the turnstile, so that a busy loop cannot overtake them again and again.
            _take(descriptor, _TURNSTILES + key, _EXCLUSIVE, deadline)
            try:
                _take(descriptor, key, _EXCLUSIVE if write else _SHARED, deadline)
            finally:
                _try(descriptor, _TURNSTILES + key, _UNLOCKED)
            try:
                yield
            finally:
                _try(descriptor, key, _UNLOCKED)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        """Locks belong to an opening of the file, so a thread has one to itself while it holds any."""
        holder = self._holder
        if not holder.count:
            try:
                holder.descriptor = self._idle.pop()
            except IndexError:
                holder.descriptor = os.open(self._path, os.O_RDWR)
        holder.count += 1
        try:
            yield holder.descriptor
        finally:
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
