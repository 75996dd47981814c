"""Decides what is spilled: of all processes' storage, what was used longest ago."""

import itertools
import math
import time
from concurrent.futures import wait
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
        started = time.monotonic()
        may_wait = started - self._waited_in_vain.get(row, -math.inf) > _NO_WAIT_SECONDS
        while not self._spill_enough(row, column, size):
            if not may_wait or self._workers.count_busy() < 2:
                return self._spill_enough(row, column, size)
            if time.monotonic() - started > _WAIT_SECONDS:
                self._waited_in_vain[row] = time.monotonic()
                return False
            time.sleep(_RETRY_SECONDS)
        return True

    def _spill_enough(self, row: int, column: int, size: int) -> bool:
        started, failure = time.monotonic_ns(), None
        while size > min(rooms := self._ledger.rooms(row, column)):
            if size > rooms[1]:
                scope, lack = Scope(list(range(len(self._ledger.devices))), row, started), size - rooms[1]
            else:
                scope, lack = Scope(self._ledger.columns_of(column), None, started), size - rooms[0]
            try:
                if not self._spill_oldest(scope, lack, row):
                    break
            except OutOfMemory as error:
                failure = str(error)
        else:
            return True
        if failure:
            raise OutOfMemory(failure)
        return False

    def _spill_oldest(self, scope: Scope, lack: int, row: int) -> bool:
        """Returns whether there was anything to try."""
        asked = {x: x.offers(scope) for x in self._workers.handles().values() if isinstance(x, WorkerProcess)}
        wait(asked.values(), _PATIENCE_SECONDS)
        answers = {worker: x.result() for worker, x in asked.items() if x.done() and not x.exception()}
        offers = sorted(itertools.chain(self.spiller.offers(scope), *answers.values()))
        if not offers:
            return False
        totals = list(itertools.accumulate(size for _, size in offers))
        needed = next((at for at, total in enumerate(totals) if total >= lack), len(offers) - 1)
        spare = sum(total <= totals[-1] * _LEAST_SHARE for total in totals) - 1
        scope = scope._replace(until=offers[max(needed, spare)][0])
        try:
            # They first let go of the named storage that they have mapped.
            for worker, offered in answers.items():
                if any(used_at <= scope.until for used_at, _ in offered):
                    worker.spill(scope, is_for_others=worker.row != row)
        finally:
            self.spiller.spill(scope, is_for_others=bool(asked))
        return True
