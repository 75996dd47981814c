"""A Dask worker's session: which server it is on, and what happens when it is lost."""

import logging
import os
import threading
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from distributed import Scheduler, Worker

from teletensor._core import moves, session
from teletensor._core.session import Session
from teletensor._core.tensor import Tensor
from teletensor._dask.parcels import Lost, Parked
from teletensor_protocol.errors import Error, InvalidArgument, Unavailable
from teletensor_protocol.v1.session_pb2 import Failure

log = logging.getLogger("distributed.worker")

_CLAIM = "teletensor-server"


def claim(worker: str, servers: Sequence[str], dask_scheduler: Scheduler) -> list[str]:
    """The servers, those with the fewest workers first. It runs in the scheduler, which asks for one at a time."""
    states = dask_scheduler.workers
    taken = Counter(state.extra.get(_CLAIM) for address, state in states.items() if address != worker)
    ordered = sorted(servers, key=taken.__getitem__)
    states[worker].extra[_CLAIM] = ordered[0]
    return ordered


class _FailedWrites(deque[Failure]):
    """A link raises a failed write once, in whichever thread waits next. Here each running task learns of it."""

    def __init__(self, running: dict[int, list[Failure]]) -> None:
        super().__init__(maxlen=1)
        self._running = running

    def append(self, failure: Failure) -> None:
        running = self._running.copy()
        for failures in running.values():
            failures.append(failure)
        if not running:
            super().append(failure)


class Seat:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        self.servers: Sequence[str] = ()
        self.options: dict[str, Any] = {}
        self.remote: set[Any] = set()
        """The keys whose results hold tensors."""
        self._session: Session | None = None
        self._lost: Session | None = None
        self._running: dict[int, list[Failure]] = {}
        self._connecting = threading.Lock()

    def session(self) -> Session:
        """An open one, on the first of the servers that answers."""
        with self._connecting:
            self.check()
            if self._session is None or self._session._link.ended:
                self.close()
                self._session = self._connect()
                self._session._link._failures = _FailedWrites(self._running)
                # In a client's own process, it must not take the place of the user's current session.
                session._open.insert(0, self._session)
                del session._open[session._open.index(self._session, 1)]
            return self._session

    def _connect(self) -> Session:
        if not self.servers:
            raise InvalidArgument("this Dask worker's plugin teletensor has been removed")
        failures = []
        for address in self.servers:
            try:
                return session.connect(address, **self.options)
            except (ConnectionError, TimeoutError) as error:
                log.warning("%s", error)
                failures.append(str(error))
        raise Unavailable(f"the Dask worker {self.worker.name} can reach no server: {'; '.join(failures)}")

    @contextmanager
    def working(self) -> Iterator[list[Failure]]:
        """Make the session current. It gives the writes that fail meanwhile."""
        before, failures = session.current.stack, list[Failure]()
        is_open = self._session is not None and not self._session._link.ended
        current: Any = self._session if is_open else _OnDemand(self)
        session.current.stack, self._running[id(failures)] = (current,), failures
        try:
            yield failures
        finally:
            session.current.stack = before
            del self._running[id(failures)]

    def sync(self) -> None:
        if (current := self._session) is not None and not current._link.ended:
            current.sync()

    def holds(self, key: object, value: object) -> bool:
        """Whether a result has tensors in it, or stands for one that has."""
        return key in self.remote or isinstance(value, Tensor | Parked | Lost)

    def is_on_server(self, key: object, value: object) -> bool:
        return self.holds(key, value) and not isinstance(value, Parked)

    def may_pull(self, sender: str) -> bool:
        return (current := self._session) is None or moves.may_pull(current.device(), sender)

    def check(self) -> None:
        """If the server is gone, the worker goes too where a nanny will restart it, so that Dask computes it all anew.

        It goes abruptly, since Dask counts such deaths, and gives up on a task that brings down each server.
        """
        if (current := self._session) is None or current is self._lost:
            return
        try:
            current._link._check_reachable()
        except Error as error:
            log.error("the session with %s is lost, and its chunks with it: %s", current.address, error)
            if self.worker.nanny:
                os._exit(1)
            current._link.disown(f"the session with {current.address} was lost: {error}")
            self._lost = current

    def close(self) -> None:
        current, self._session = self._session, None
        if current is not None:
            current._close(wait=False)


class _OnDemand:
    """Stands for a session that is not open, so that only tasks which use tensors need a server."""

    def __init__(self, seat: Seat) -> None:
        self._seat = seat

    def __getattr__(self, name: str) -> Any:
        return getattr(self._seat.session(), name)
