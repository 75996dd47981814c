"""Sessions, which outlive their connections, and their leases."""

import logging
import secrets
import threading
import time
from collections import Counter, deque
from collections.abc import Callable

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, PermissionDenied, SessionLost, Unavailable
from teletensor_protocol.limits import DEFAULT_LEASE_SECONDS
from teletensor_protocol.v1.session_pb2 import RunRequest, RunResponse
from teletensor_server.complaints import Complaints
from teletensor_server.config import Config
from teletensor_server.worker.worker import Worker

log = logging.getLogger("teletensor")

_MAX_KEPT_REPLIES = 128
_TICK = 0.1
_SHORTEST_CUT_LEASE = 60
"""An SDK that takes its lease for the default one renews it every 30 s."""


class Session:
    """Runs each batch exactly once, whatever becomes of its streams."""

    def __init__(self, worker: Worker, user: str, lease: float) -> None:
        self.id = secrets.token_hex(8)
        self.user = user
        self.lease = lease
        self.opened = time.monotonic()
        self.expires = self.opened + lease
        self.worker = worker.open_session(user, self.id)
        self.ended: str | None = None
        """Why the session ended, once it has."""
        self._running = threading.Lock()
        self._attaching = threading.Lock()
        self._hang_up: Callable[[], object] | None = None
        self._replies: deque[RunResponse] = deque()
        self._done = 0

    @property
    def busy(self) -> bool:
        """Whether a batch is running."""
        return self._running.locked()

    def renew(self) -> None:
        self.expires = time.monotonic() + self.lease

    def attach(self, hang_up: Callable[[], object] | None) -> None:
        """Make a stream the session's one, by the function that cuts it, and cut the one before."""
        with self._attaching:
            previous, self._hang_up = self._hang_up, hang_up
        if previous is not None:
            previous()

    def run(self, batch: RunRequest, stream: Callable[[], object]) -> RunResponse:
        """Run a batch unless it has run before, and return its reply either way."""
        # Or each reconnection during a long op would leave a thread waiting here.
        while not self._running.acquire(timeout=_TICK):
            self._check_current(stream)
        try:
            self._check_current(stream)
            self.renew()
            reply = self._run_once(batch)
        except SessionLost as error:
            self.end(str(error))
        finally:
            self._running.release()
        self._check_open()
        return reply

    def _check_current(self, stream: Callable[[], object]) -> None:
        self._check_open()
        if stream is not self._hang_up:
            raise Unavailable("a newer stream has taken over the session")

    def _run_once(self, batch: RunRequest) -> RunResponse:
        replies = self._replies
        while replies and replies[0].number <= batch.acknowledged:
            replies.popleft()
        if replies and replies[0].number <= batch.number <= self._done:
            return replies[batch.number - replies[0].number]
        if batch.number != self._done + 1:
            raise InvalidArgument(f"expected batch {self._done + 1}, but batch {batch.number} came")
        if len(replies) >= _MAX_KEPT_REPLIES:
            raise LimitExceeded(f"{_MAX_KEPT_REPLIES} replies are waiting to be acknowledged")
        replies.append(self.worker.run(batch))
        self._done += 1
        return replies[-1]

    def _check_open(self) -> None:
        if self.ended:
            raise SessionLost(f"the session has ended: {self.ended}")

    def end(self, why: str) -> None:
        self.ended = self.ended or why
        self.worker.close()
        self.attach(None)


class Sessions:
    """The open sessions."""

    def __init__(self, config: Config, worker: Worker) -> None:
        self._config = config
        self._worker = worker
        self._lock = threading.Lock()
        self._open: dict[str, Session] = {}
        self._past_ops: Counter[str] = Counter()
        self._full = Complaints()
        threading.Thread(target=self._expire, name="leases", daemon=True).start()

    def open(self, user: str, lease: float) -> Session:
        if not lease > 0:
            raise InvalidArgument(f"a lease must be a positive number of seconds, not {lease}")
        longest = self._config.max_lease
        if lease == DEFAULT_LEASE_SECONDS and longest >= _SHORTEST_CUT_LEASE:
            lease = min(lease, longest)
        if lease > longest:
            raise LimitExceeded(
                f"a lease of {lease:g} s is longer than the limit of {longest:g} s; pass lease={longest:g} to connect"
            )
        with self._lock:
            if len(self._open) >= self._config.max_sessions:
                full = f"all {self._config.max_sessions} sessions are taken (see --max-sessions)"
                self._full.add("refused the user %r a session: %s", user, full)
                raise LimitExceeded(full)
            session = Session(self._worker, user, lease)
            self._open[session.id] = session
        log.info("session %s opened by %r", session.id, user)
        return session

    def find(self, id: str, user: str) -> Session:
        session = self._open.get(id)
        if session is None or session.ended:
            raise SessionLost("the session has ended: its lease ran out, it was closed, or the server restarted")
        if session.user != user:
            raise PermissionDenied("the session belongs to another user")
        return session

    def all(self) -> list[Session]:
        with self._lock:
            return list(self._open.values())

    def count_ops(self, user: str, count: int) -> None:
        with self._lock:
            self._past_ops[user] += count

    def ops(self) -> Counter[str]:
        """The ops that each user has run, in sessions or by `Execute`, since the server started."""
        with self._lock:
            ops = self._past_ops.copy()
            for session in self._open.values():
                ops[session.user] += session.worker.ops
            return ops

    def close(self, session: Session, why: str) -> None:
        with self._lock:
            was_open = self._open.pop(session.id, None)
            if was_open:
                self._past_ops[session.user] += session.worker.ops
        session.end(why)
        if was_open:
            log.info("session %s of %r ended: %s", session.id, session.user, session.ended)

    def _expire(self) -> None:
        while True:
            before = time.monotonic()
            time.sleep(_TICK)
            self._expire_after_pause(time.monotonic() - before - _TICK)

    def _expire_after_pause(self, pause: float) -> None:
        for session in self.all():
            # While the server itself was held up it could not hear from anyone.
            session.expires += pause if pause > _TICK else 0
            if session.ended or session.expires < time.monotonic():
                self.close(session, "its lease ran out")
