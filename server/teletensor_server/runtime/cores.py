"""Keeps several workers from running more threads of OpenBLAS and OpenMP at once than there are cores.

Those threads wait for each other by spinning. Once two teams share a core, every op takes a few of the system's
time slices, however small it is. So a team needs a lane, and the user who has lately had the least gets the next one.
This is only advice: a race costs one slow op, and what a dead worker has claimed expires.
"""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

_POLL_SECONDS = 0.0005
_PATIENCE_SECONDS = 0.25
"""An op that takes longer has to bear others beside it."""
_LEAD_SECONDS = 0.01
"""By how much a user may get ahead of one who waits."""
_MEMORY_SECONDS = 0.5
"""In this time, what a user has had fades to 1/e."""
_WAITS_UNTIL, _WAITERS_USAGE, _LANES = range(3)


class Cores:
    """One user's claims."""

    def __init__(self, cells: "memoryview[float]", lanes: int) -> None:
        """All workers have the same `cells`: the first in line, and then until when each lane is taken."""
        self._line, self._lanes = cells, cells[_LANES : _LANES + lanes]
        self._usage = self._noted_at = 0.0

    @contextmanager
    def hold(self) -> Iterator[None]:
        lane, started = self._wait()
        self._lanes[lane] = started + _PATIENCE_SECONDS
        try:
            yield
        finally:
            if self._lanes[lane] == started + _PATIENCE_SECONDS:
                self._lanes[lane] = 0.0
            now = time.monotonic()
            self._usage, self._noted_at = self._usage_at(now) + min(now - started, _PATIENCE_SECONDS), now

    def _wait(self) -> tuple[int, float]:
        line, lanes = self._line, self._lanes
        while True:
            usage = self._usage_at(now := time.monotonic())
            lead = usage - line[_WAITERS_USAGE] if now < line[_WAITS_UNTIL] else 0
            lane = min(range(len(lanes)), key=lanes.__getitem__)
            if lanes[lane] <= now and lead < _LEAD_SECONDS:
                return lane, now
            if lead <= 0:
                line[_WAITERS_USAGE], line[_WAITS_UNTIL] = usage, now + 4 * _POLL_SECONDS
            time.sleep(_POLL_SECONDS)

    def _usage_at(self, now: float) -> float:
        return self._usage * math.exp((self._noted_at - now) / _MEMORY_SECONDS)
