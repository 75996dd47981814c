"""Decides what is spilled: of all processes' storage, what was used longest ago."""

import bisect
import itertools
import math
import sys
import time
from concurrent.futures import wait
from contextlib import suppress
from pathlib import Path

from teletensor_protocol.errors import OutOfMemory
from teletensor_server.engines.base import Engine
from teletensor_server.memory.accounts import Ledger
from teletensor_server.memory.spilling import Scope, Spiller
from teletensor_server.supervisor.worker_process import WorkerProcess
from teletensor_server.supervisor.workers import Workers

_PATIENCE_SECONDS = 5
"""For a worker to say what it has."""
_WAIT_SECONDS, _RETRY_SECONDS = 10, 0.01
_NO_WAIT_SECONDS = 60
"""After waiting in vain, or a loop of ops that can never fit would take ten seconds for each."""
_LEAST_SHARE = 1 / 32
"""Of many small tensors this share goes at once, so that not each has to be picked from all the others."""


class Spills:
    def __init__(self, ledger: Ledger, workers: Workers, folder: Path, host: Engine) -> None:
        self._ledger = ledger
        self._workers = workers
        self._waited_in_vain: dict[int, float] = {}
        """By row, when it last did."""
        self.spiller = Spiller(ledger, folder, host, self.make_room)
        """The front's own."""

    def make_room(self, row: int, column: int, size: int) -> bool:
        """Returns whether a charge would now fit. Raises `OutOfMemory` if it would have, with more disk.

        Another session's running op may be all that is in the way, so it waits a while for those.
        """
        started = tried = time.monotonic()
        may_wait = started - self._waited_in_vain.get(row, -math.inf) > _NO_WAIT_SECONDS
        while not self._spill_enough(row, column, size):
            if may_wait and time.monotonic() - started > _WAIT_SECONDS:
                self._waited_in_vain[row], may_wait = time.monotonic(), False
            if not may_wait or self._workers.count_busy(tried) < 2:
                if self._spill_all(row, column, size):
                    break
                if not may_wait or self._workers.count_busy(tried) < 2:  # Another may have begun meanwhile.
                    return False
            time.sleep(_RETRY_SECONDS)
            tried = time.monotonic()
        return True

    def _shortfall(self, row: int, column: int, size: int, until: int) -> tuple[Scope, int] | None:
        """Unless the charge fits: what could make room for it, and the bytes that it lacks."""
        pools_room, users_room = self._ledger.rooms(row, column)
        if size > users_room:
            return Scope(list(range(len(self._ledger.devices))), row, until), size - users_room
        if size > pools_room:
            return Scope(self._ledger.columns_of(column), None, until), size - pools_room
        return None

    def _spill_enough(self, row: int, column: int, size: int) -> bool:
        started, failure = time.monotonic_ns(), None
        while shortfall := self._shortfall(row, column, size, started):
            try:
                if not self._spill_oldest(*shortfall, row):
                    break
            except OutOfMemory as error:
                failure = str(error)
        else:
            return True
        if failure:
            raise OutOfMemory(failure)
        return False

    def _spill_all(self, row: int, column: int, size: int) -> bool:
        """The last resort. A name that is read again and again is always newer than any cut-off."""
        if shortfall := self._shortfall(row, column, size, sys.maxsize):
            with suppress(OutOfMemory):  # The next try meets it again, if it matters.
                self._spill_oldest(shortfall[0], sys.maxsize, row)
        return self._spill_enough(row, column, size)

    def _spill_oldest(self, scope: Scope, lack: int, row: int) -> bool:
        """Returns whether there was anything to try."""
        asked = {x: x.offers(scope) for x in self._workers.handles().values() if isinstance(x, WorkerProcess)}
        wait(asked.values(), _PATIENCE_SECONDS)
        answers = {worker: x.result() for worker, x in asked.items() if x.done() and not x.exception()}
        offers = sorted(itertools.chain(self.spiller.offers(scope), *answers.values()))
        if not offers:
            return False
        totals = list(itertools.accumulate(size for _, size in offers))
        if totals[-1] >= lack:
            spare = bisect.bisect_right(totals, totals[-1] * _LEAST_SHARE) - 1
            scope = scope._replace(until=offers[max(bisect.bisect_left(totals, lack), spare)][0])
        try:
            # They first let go of the named storage that they have mapped.
            for worker, offered in answers.items():
                if any(used_at <= scope.until for used_at, _ in offered):
                    worker.spill(scope, is_for_others=worker.row != row)
        finally:
            self.spiller.spill(scope, is_for_others=bool(asked))
        return True
