"""Makes glibc's allocator reuse freed memory while there is work, and give it back when that matters.

Left alone it maps and unmaps each large buffer, whose page faults cost more than filling it, and keeps a heap for each
thread, so that what one session frees is of no use to the next.
"""

import ctypes
import mmap
import platform
import threading
import time
from pathlib import Path

from teletensor_server.memory.accounts import Ledger

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_SLACK_BYTES = 64 * 2**20
_TICK_SECONDS = 0.1
_TICKS_IN_PERIOD = 50

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def tune() -> None:
    """One heap for all threads and sizes, which shrinks only when it is told to. Call this before any thread starts."""
    if _glibc is not None:
        for setting, value in ((_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1), (_M_ARENA_MAX, 1)):
            _glibc.mallopt(setting, value)


def trim_in_background(ledger: Ledger) -> None:
    if _glibc is not None:
        trimmer = _Trimmer(_glibc, ledger)
        ledger.host.make_room = trimmer.make_room
        threading.Thread(target=trimmer.watch, name="heap", daemon=True).start()


class _Trimmer:
    """Keeps the process within its share of the limit, and twice what it has needed lately. Idle, it keeps nothing."""

    def __init__(self, glibc: ctypes.CDLL, ledger: Ledger) -> None:
        self._glibc = glibc
        self._ledger = ledger
        self._start = _resident_bytes()
        self._trimmed = (self._start, 0)
        """The resident and the charged bytes after the last trim."""
        self._peak = self._earlier_peak = 0
        """The most that was charged in this period, and in the one before."""

    @property
    def _used(self) -> int:
        return self._ledger.held(self._ledger.host)

    def make_room(self, size: int) -> None:
        """`size` bytes have been charged, and may not fit any block that is free."""
        self._peak = max(self._peak, self._used)
        uncharged = max(self._trimmed[0] - self._trimmed[1], self._start)
        useful = uncharged + 2 * max(self._peak, self._earlier_peak) + _SLACK_BYTES
        most, resident = min(useful, self._start + self._ledger.fair_share(self._ledger.host)), _resident_bytes()
        if resident + size > most and self._trimmed != (resident, self._used):
            self._trim()

    def _trim(self) -> None:
        self._glibc.malloc_trim(0)
        self._trimmed = (_resident_bytes(), self._used)

    def watch(self) -> None:
        while True:
            before = self._used
            self._earlier_peak, self._peak = self._peak, before
            for _ in range(_TICKS_IN_PERIOD):
                time.sleep(_TICK_SECONDS)
                self.make_room(0)
            # Even if no figure has changed, since freeing what was never charged changes none.
            if before == self._peak == self._used:
                self._trim()


def _resident_bytes() -> int:
    """Without the pages of files and of shared memory, which are not the heap's."""
    _, resident, shared, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - shared) * mmap.PAGESIZE
