"""A process for each user who needs one."""

import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from teletensor_protocol.errors import OutOfMemory, Unavailable
from teletensor_server.config import Config
from teletensor_server.engines.base import Engine
from teletensor_server.ipc import segments
from teletensor_server.ipc.fork_server import ForkServer
from teletensor_server.ipc.lock_file import LockFile
from teletensor_server.memory import shared
from teletensor_server.memory.accounts import Ledger, Pool
from teletensor_server.supervisor.worker_process import Front, WorkerProcess
from teletensor_server.supervisor.workers import Claim, WorkerHandle, Workers
from teletensor_server.worker import process
from teletensor_server.worker.resources import Resources

log = logging.getLogger("teletensor")

_TICK_SECONDS = 0.05
_GRACE_SECONDS = 2
"""For an op that nobody waits for. It may be writing to a named tensor, which would be torn."""


class Processes(Workers):
    def __init__(self, config: Config, engines: Sequence[Callable[[], Engine]], host: Engine | None) -> None:
        """It forks, so the process must have no threads yet, and must not have used a GPU."""
        import resource  # Windows has no such module.

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self._config = config
        self._locks = LockFile()
        self._fork_server = ForkServer(partial(process.main, process.Inheritance(config, engines, host, self._locks)))
        self._sharing = shared.Sharing(self._locks, self._tell)
        self._changed = threading.Condition()
        self._processes: dict[str, WorkerProcess] = {}

    def open_ledger(self, pools: Mapping[Engine, Pool]) -> Ledger:
        arena = segments.Arena()
        try:
            memory = arena.allocate(Ledger.size(len(pools)))
        except OutOfMemory as error:
            raise Unavailable(f"{error}; allow System V shared memory, or pass --single-process") from None
        exclusion = partial(self._locks.hold, process.LEDGER_LOCK)
        new_heap = partial(shared.SharedHeap, self._sharing, arena)
        ledger = Ledger(pools, self._config, memory.data, exclusion, new_heap)
        self._front = Front(self._fork_server, ledger, segments.place_of(memory), arena, self._tell, self._forget)
        return ledger

    def start(self, resources: Callable[[str], Resources], on_fatal_error: Callable[[str], None]) -> None:
        def watch_fork_server() -> None:
            self._fork_server.wait()
            on_fatal_error("the process that starts workers has died")

        self._resources = resources
        threading.Thread(target=watch_fork_server, name="forks", daemon=True).start()
        threading.Thread(target=self._look_after_all, name="workers", daemon=True).start()

    def claim(self, user: str) -> Claim:
        with self._changed:
            # A new session would keep an op going that is about to be stopped.
            self._changed.wait_for(lambda: user not in self._processes or _is_open(self._processes[user]))
            if user not in self._processes:
                try:
                    self._processes[user] = WorkerProcess(user, self._front, self._resources(user))
                except OSError as error:
                    raise Unavailable(f"the server cannot start a worker: {error.strerror}") from None
                log.info("worker %d started for %r", self._processes[user].pid, user)
            claim = Claim(worker := self._processes[user], self._changed)
        if (failure := worker.started.exception()) is not None:
            claim.release()
            raise Unavailable(f"the server cannot start a worker: {failure}")
        return claim

    def handles(self) -> dict[str, WorkerHandle]:
        return {user: x for user, x in self._processes.copy().items() if x.started.done() and not x.why_ending}

    def end(self, user: str, why: str) -> None:
        if (worker := self._processes.get(user)) is not None:
            worker.end(why)
            worker.wait_for_recovery()

    def _forget(self, worker: WorkerProcess) -> None:
        with self._changed:
            del self._processes[worker.user]
            self.failures += worker.has_failed
            self._changed.notify_all()

    def _tell(self, key: int, seats: list[int]) -> None:
        owner = self._sharing.storages[key].reservation.account.row
        if shared.FRONT_SEAT in seats:
            self._sharing.detach(key)
        for worker in list(self._processes.values()):
            if shared.seat(worker.row, is_owner=worker.row == owner) in seats:
                worker.detach(key)

    def _look_after_all(self) -> None:
        while True:
            time.sleep(_TICK_SECONDS)
            with self._changed:
                workers = self._processes.values()
                busy = [worker.row for worker in workers if any(claim.was_busy(math.inf) for claim in worker.claims)]
                self._front.ledger.note_workers(len(workers), busy)
                for worker in workers:
                    self._look_after(worker, time.monotonic())

    def _look_after(self, worker: WorkerProcess, now: float) -> None:
        if worker.why_ending:
            return
        if not worker.claims:
            if now - worker.idle_since > self._config.worker_idle:
                worker.end("it was idle")
        elif all(now - (claim.abandoned_at or now) > _GRACE_SECONDS for claim in worker.claims):
            worker.end("it went on with an op that nobody waited for")


def _is_open(worker: WorkerProcess) -> bool:
    return not worker.why_ending and not (worker.claims and all(claim.abandoned_at for claim in worker.claims))
