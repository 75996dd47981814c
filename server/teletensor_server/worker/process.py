"""A worker in a process of its own."""

import faulthandler
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

from teletensor_protocol.errors import Unavailable
from teletensor_server.config import Config
from teletensor_server.engines.base import Engine
from teletensor_server.ipc import segments
from teletensor_server.ipc.calls import Lent, Peer, Proxy
from teletensor_server.ipc.lock_file import LockFile
from teletensor_server.memory import malloc
from teletensor_server.memory.accounts import Ledger, Pool
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.shared import Sharing
from teletensor_server.memory.spilling import Spiller
from teletensor_server.names.offered import Offered
from teletensor_server.names.store import Store
from teletensor_server.runtime.activity import Activity
from teletensor_server.worker import gpu_watch
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.session import WorkerSession
from teletensor_server.worker.stubs import Mirrors, RemoteInbox, RemoteStore
from teletensor_server.worker.worker import Worker

LEDGER_LOCK = 0
_FLUSH_SECONDS = 0.1


class Inheritance(NamedTuple):
    """What the front has made before the fork."""

    config: Config
    engines: Sequence[Callable[[], Engine]]
    host: Engine | None
    """For what GPUs spill, if the server spills."""
    locks: LockFile


class Assignment(NamedTuple):
    user: str
    row: int
    pools: list[Pool]
    """Each device's."""
    ledger: segments.Place
    store: Any
    cache: Any


def main(inheritance: Inheritance, control: socket.socket) -> None:
    faulthandler.enable()
    with suppress(OSError):  # If the machine runs out of memory, Linux is to end a worker and spare the front.
        Path("/proc/self/oom_score_adj").write_text("1000")
    front = Peer(control, lambda: Unavailable("the server is stopping"))
    front.serve(_Door(inheritance, front))


class _Door:
    """All that the front calls first."""

    def __init__(self, inheritance: Inheritance, front: Peer) -> None:
        self._inheritance = inheritance
        self._front = front
        self._sharing = Sharing(inheritance.locks, front.root.tell)
        self.detach = self._sharing.detach

    def start(self, assignment: Assignment) -> Lent:
        (config, openers, host, locks), user, desk = self._inheritance, assignment.user, self._front.root
        pools = dict(zip([open_engine() for open_engine in openers], assignment.pools, strict=True))
        for engine, pool in pools.items():
            engine.bound(pool.limit)
        exclusion = partial(locks.hold, LEDGER_LOCK)
        self._ledger = ledger = Ledger(pools, config, segments.attach(assignment.ledger).data, exclusion)
        if config.spill_dir and host:
            ledger.spilling = spiller = Spiller(ledger, config.spill_dir, host, desk.make_room)
            self.offers, self.spill = spiller.offers, spiller.spill
        ledger.join(user, assignment.row)
        ledger.relieve = self._relieve
        self._front.codec = Mirrors(ledger, user, self._sharing)
        malloc.trim_in_background(ledger)
        gpu_watch.watch(ledger, desk.give_up)
        threading.Thread(target=self._flush_regularly, name="loans", daemon=True).start()
        store = cast(Store, RemoteStore(assignment.store, durable=config.data_dir is not None))
        files = Offered(config.files, config.data_dir)
        resources = Resources(store, assignment.cache, files, desk.reserve_window, desk.note_shortages)
        self._worker = Worker(user, config, ledger, resources)
        return Lent(self._worker)

    def _relieve(self, size: int) -> bool:
        """Any message gives back the named storage that is no longer held here."""
        has_dropped = bool(self._front.dropped)
        if not has_dropped and not (size > 0 and self._ledger.cached):
            return False
        return self._front.root.relieve(0 if has_dropped else size) or has_dropped

    def _flush_regularly(self) -> None:
        with suppress(Unavailable):
            while True:
                time.sleep(_FLUSH_SECONDS)
                self._relieve(0)

    def open_session(self, id: str, inbox: Proxy, activity: segments.Place, keeps: Proxy) -> Lent:
        cells = segments.attach(activity, keeps=keeps).data
        return Lent(self._worker.open_session(id, cast(Inbox, RemoteInbox(inbox)), Activity(cells)))

    def outbound(self, session: WorkerSession, id: int, patience: float) -> tuple[Lent, int] | None:
        found = session.outbound(id, patience)
        return None if found is None else (Lent(found), found.nbytes)
