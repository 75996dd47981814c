"""One worker's process, from its start to what the front does after its end."""

import logging
import os
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

from teletensor_protocol.errors import SessionLost
from teletensor_server.ipc import segments
from teletensor_server.ipc.calls import Lent, Peer, Proxy
from teletensor_server.ipc.fork_server import ForkServer
from teletensor_server.memory.accounts import Ledger, Pool
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.remote import RemoteOutbound
from teletensor_server.memory.spilling import Scope, Spiller
from teletensor_server.memory.transfers import Outbound
from teletensor_server.runtime.activity import ACTIVITY_BYTES, Activity
from teletensor_server.supervisor.loans import LentCache, Loan, Loans
from teletensor_server.supervisor.workers import WorkerHandle, in_thread
from teletensor_server.worker.process import Assignment
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.session import WorkerSession

log = logging.getLogger("teletensor")

_REAP_SECONDS = 0.002
_SILENCE_SECONDS = 4


class Front(NamedTuple):
    """What all workers' processes need of it."""

    fork_server: ForkServer
    ledger: Ledger
    ledger_place: segments.Place
    arena: segments.Arena
    tell: Callable[[int, list[int]], None]
    on_end: Callable[["WorkerProcess"], None]


class WorkerProcess(WorkerHandle):
    def __init__(self, user: str, front: Front, resources: Resources) -> None:
        super().__init__()
        self.user = user
        self.row = front.ledger.row(user)
        self.why_ending: str | None = None
        self.has_failed = False
        self._front = front
        self._resources = resources
        self._reaping = threading.Lock()
        self._reaped = threading.Event()
        self._recovered = threading.Event()
        self._unanswered: dict[Future[Any], float] = {}
        self.pid, control = front.fork_server.start()
        self._peer = Peer(control, self._loss)
        self._peer.codec = Loans(self.row)
        threading.Thread(target=self._watch, name="worker", daemon=True).start()
        self.started = in_thread(self._start)

    def _start(self) -> None:
        ledger, resources = self._front.ledger, self._resources
        copies = {pool: Pool(pool.label, pool.limit) for pool in ledger.devices.values()}
        pools = [copies[pool] for pool in ledger.devices.values()]
        lent = Lent(resources.store), Lent(LentCache(resources.cache))
        try:
            self.worker = self._peer.root.start(Assignment(self.user, self.row, pools, self._front.ledger_place, *lent))
        except Exception as error:
            self.end(f"it could not start: {error}", has_failed=True)
            raise

    def open_session(self, id: str, inbox: Inbox) -> tuple[WorkerSession, Activity]:
        cells = self._front.arena.allocate(ACTIVITY_BYTES)
        session = self._peer.root.open_session(id, Lent(inbox), segments.place_of(cells), Lent(cells))
        return cast(WorkerSession, _RemoteSession(session)), Activity(cells.data)

    def rest(self) -> None:
        """Each session has a thread to itself there, which ends with it."""

    def detach(self, key: int) -> None:
        with suppress(SessionLost):
            self._peer.root.detach(key)

    def offers(self, scope: Scope) -> Future[list[tuple[int, int]]]:
        """What it could spill. A worker that has left an earlier question unanswered for long is not asked."""
        if any(asked < time.monotonic() - _SILENCE_SECONDS for asked in self._unanswered.copy().values()):
            return in_thread(list)
        self._unanswered[future := in_thread(partial(self._peer.root.offers, scope))] = time.monotonic()
        future.add_done_callback(self._unanswered.pop)
        return future

    def spill(self, scope: Scope, *, is_for_others: bool) -> None:
        with suppress(SessionLost):
            self._peer.root.spill(scope, is_for_others=is_for_others)

    # Its end.

    def end(self, why: str, *, has_failed: bool = False) -> None:
        if self.why_ending is None:
            self.why_ending, self.has_failed = why, has_failed
        self._kill()

    def _kill(self) -> None:
        with self._reaping, suppress(ProcessLookupError):
            if not self._reaped.is_set():
                os.kill(self.pid, signal.SIGKILL)

    def _loss(self) -> SessionLost:
        self._kill()  # It may only have lost one line, for want of descriptors.
        self._reaped.wait()
        return SessionLost(self.why_lost)

    def wait_for_recovery(self) -> None:
        self._recovered.wait()

    def _watch(self) -> None:
        self._peer.serve(_Desk(self, self._front, self._resources))
        self._kill()
        try:
            self._reap()
            self._recover()
        finally:
            self._recovered.set()
            self._front.on_end(self)

    def _reap(self) -> None:
        while not self._reaped.is_set():
            with self._reaping:
                try:
                    code = self._front.fork_server.reap(self.pid)
                except OSError:  # It has died with its parent.
                    code = -signal.SIGKILL
                if code is not None:
                    if self.why_ending is None:
                        self.why_ending, self.has_failed = _cause(code), True
                    self.why_lost = f"its worker has ended, since {self.why_ending}"
                    self._reaped.set()
                    break
            time.sleep(_REAP_SECONDS)
        level = logging.ERROR if self.has_failed else logging.INFO
        log.log(level, "worker %d of %r ended, since %s", self.pid, self.user, self.why_ending)

    def _recover(self) -> None:
        self._front.ledger.write_off(self.user)
        for claim in self.claims.copy():
            claim.on_loss()
        for lent in self._peer.close():
            if isinstance(lent, Loan):
                lent.write_off()
        self._resources.store.recover(self.user)


def _cause(code: int) -> str:
    if code == -signal.SIGKILL:
        return "it was killed with SIGKILL, as Linux does when the machine runs out of memory"
    if code >= 0:
        return f"it exited with {code}"
    return f"it crashed with {next((known.name for known in signal.Signals if known == -code), f'signal {-code}')}"


class _Desk:
    """What a worker may ask of the front, besides what it is lent."""

    def __init__(self, process: WorkerProcess, front: Front, resources: Resources) -> None:
        self._process = process
        self._reserve_window = resources.reserve_window
        self.note_shortages = resources.note_shortages
        self.relieve = front.ledger.relieve
        self.tell = front.tell
        if isinstance(spiller := front.ledger.spilling, Spiller):
            self.make_room = spiller.ask

    def reserve_window(self) -> tuple[Lent, int]:
        reservation, size = self._reserve_window()
        return Lent(reservation), size

    def give_up(self, why: str) -> None:
        self._process.end(why, has_failed=True)


class _RemoteSession:
    """It has the methods of `WorkerSession`. Its batches have a line of their own, and so one thread runs them all."""

    def __init__(self, session: Proxy) -> None:
        self._session = session
        self._line = session.peer.open_line()
        self._using_line = threading.Lock()
        self._is_freed = False

    def __getattr__(self, method: str) -> Any:
        return getattr(self._session, method)

    def run(self, number: int, code: bytes, paced: bool) -> Any:
        with self._using_line:
            if self._is_freed:
                raise SessionLost("it was closed")
            return self._line.call(self._session, "run", number, code, paced)

    def outbound(self, id: int, patience: float = 0) -> Outbound | None:
        found = self._session.peer.root.outbound(self._session, id, patience)
        return None if found is None else RemoteOutbound(*found)

    def free(self) -> Any:
        try:
            return self._session.free()
        finally:
            with self._using_line:
                self._is_freed = True
                self._line.close()
