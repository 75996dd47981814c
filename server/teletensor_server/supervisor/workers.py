"""Each user's worker, as the front holds it. These workers live in the front's own process."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

from teletensor_server.memory.inbox import Inbox
from teletensor_server.runtime.activity import Activity
from teletensor_server.worker.session import WorkerSession
from teletensor_server.worker.worker import Survey, Worker

_T = TypeVar("_T")


class WorkerHandle:
    worker: Worker
    pid = 0
    """That of its own process, if it has one."""
    why_lost: str | None = None

    def __init__(self) -> None:
        self.claims: set[Claim] = set()
        self.idle_since = time.monotonic()
        self.last_survey = Survey({}, [])
        self._survey: Future[None] | None = None

    def open_session(self, id: str, inbox: Inbox) -> tuple[WorkerSession, Activity]:
        activity = Activity()
        return self.worker.open_session(id, inbox, activity), activity

    def rest(self) -> None:
        """The calling thread has passed on its last batch for now."""
        self.worker.rest()

    def wait_for_recovery(self) -> None:
        """After it has been lost."""

    def survey(self) -> Future[None]:
        """Bring `last_survey` up to date. A worker that cannot answer is asked only once."""

        def ask() -> None:
            self.last_survey = self.worker.survey()

        if self._survey is None or self._survey.done():
            self._survey = in_thread(ask)
        return self._survey


class Claim:
    """Keeps a worker for one session or call."""

    def __init__(self, handle: WorkerHandle, changed: threading.Condition) -> None:
        self.handle = handle
        self.on_loss: Callable[[], None] = lambda: None
        self.was_busy: Callable[[float], bool] = lambda _: True
        """Whether it is running an op, or has run one since that time."""
        self.abandoned_at: float | None = None
        self._changed = changed
        handle.claims.add(self)

    def abandon(self) -> None:
        """Nobody waits for its work any more."""
        self.abandoned_at = time.monotonic()

    def release(self) -> None:
        with self._changed:
            self.handle.claims.discard(self)
            self.handle.idle_since = time.monotonic()
            self._changed.notify_all()


class Workers:
    failures = 0
    """How many have crashed."""

    def __init__(self, new_worker: Callable[[str], Worker]) -> None:
        self._new_worker = new_worker
        self._changed = threading.Condition()
        self._handles: dict[str, WorkerHandle] = {}

    def claim(self, user: str) -> Claim:
        with self._changed:
            if user not in self._handles:
                self._handles[user] = handle = WorkerHandle()
                handle.worker = self._new_worker(user)
            return Claim(self._handles[user], self._changed)

    def handles(self) -> dict[str, WorkerHandle]:
        return self._handles.copy()

    def count_busy(self, since: float) -> int:
        """The sessions and calls that have run an op since then. One worker's that have ended count as one."""
        return sum(
            sum(claim.was_busy(since) for claim in handle.claims.copy()) + (handle.idle_since >= since)
            for handle in self.handles().values()
        )

    def end(self, user: str, why: str) -> None:
        """Stop all that a user's worker is doing. Only a process can be made to."""


def in_thread(function: Callable[[], _T]) -> Future[_T]:
    future: Future[_T] = Future()

    def run() -> None:
        try:
            future.set_result(function())
        except Exception as error:
            future.set_exception(error.with_traceback(None))

    threading.Thread(target=run, daemon=True).start()
    return future
