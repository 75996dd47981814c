"""Refusals that an operator should hear of, and that a client could repeat until the log filled the disk."""

import logging
import math
import threading
import time

log = logging.getLogger("teletensor")

_QUIET_SECONDS = 5


class Complaints:
    """Counts all of one kind, and logs at most one in five seconds."""

    def __init__(self) -> None:
        self.count = 0
        self._logged, self._logged_at = 0, -math.inf
        self._lock = threading.Lock()

    def add(self, template: str, *values: object, times: int = 1) -> None:
        with self._lock:
            self.count += times
            if time.monotonic() - self._logged_at < _QUIET_SECONDS:
                return
            skipped, self._logged, self._logged_at = self.count - self._logged - 1, self.count, time.monotonic()
        log.warning(f"{template}%s", *values, f" (and {skipped:,} more since the last such line)" if skipped else "")
