"""Sessions, which outlive their connections, and their leases."""

import logging
import secrets
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, PermissionDenied, SessionLost, Unavailable
from teletensor_protocol.limits import DEFAULT_LEASE_SECONDS
from teletensor_protocol.v1.session_pb2 import ClientProcess, RunRequest
from teletensor_server.complaints import Complaints
from teletensor_server.config import Config
from teletensor_server.supervisor.session import SessionWork
from teletensor_server.supervisor.supervisor import Supervisor

log = logging.getLogger("teletensor")

_MAX_KEPT_REPLIES = 128
_MAX_KEPT_ENDS = 4096
_TICK = 0.1
_SHORTEST_CUT_LEASE = 60
"""An SDK that takes its lease for the default one renews it every 30 s."""


class Session:
    """Runs each batch exactly once, whatever becomes of its streams."""

    def __init__(self, id: str, user: str, lease: float, client: ClientProcess, work: SessionWork) -> None:
        self.id = id
        self.client = client
        self.user = user
        self.lease = lease
        self.opened = time.monotonic()
        self.expires = self.opened + lease
        self.work = work
        self.ended: str | None = None
        """Why the session ended, once it has."""
        self._running = threading.Lock()
        self._attaching = threading.Lock()
        self._hang_up: Callable[[], object] | None = None
        self._replies: deque[bytes] = deque()
        """Those up to batch `_done`."""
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
            self.work.note_connection(is_connected=hang_up is not None)
        if previous is not None:
            previous()

    def detach(self, stream: Callable[[], object]) -> None:
        """A stream has ended. This is its thread."""
        with self._attaching:
            if stream is self._hang_up:
                self._hang_up = None
                self.work.note_connection(is_connected=False)
        self.work.rest()

    def run(self, batch: RunRequest, stream: Callable[[], object]) -> bytes:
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

    def _run_once(self, batch: RunRequest) -> bytes:
        replies = self._replies
        while replies and self._done - len(replies) < batch.acknowledged:
            replies.popleft()
        if self._done - len(replies) < batch.number <= self._done:
            return replies[batch.number - self._done - 1]
        if batch.number != self._done + 1:
            raise InvalidArgument(f"expected batch {self._done + 1}, but batch {batch.number} came")
        if len(replies) >= _MAX_KEPT_REPLIES:
            raise LimitExceeded(f"{_MAX_KEPT_REPLIES} replies are waiting to be acknowledged")
        replies.append(self.work.worker.run(batch.number, batch.code, batch.paced))
        self._done += 1
        return replies[-1]

    def _check_open(self) -> None:
        if self.ended:
            raise SessionLost(f"the session has ended: {self.ended}")

    def end(self, why: str) -> None:
        self.ended = self.ended or why
        self.work.close()
        self.attach(None)


class Sessions:
    """The open sessions."""

    def __init__(self, config: Config, supervisor: Supervisor) -> None:
        self._config = config
        self._supervisor = supervisor
        self._lock = threading.Lock()
        self._open: dict[str, Session] = {}
        self._opening: Counter[str] = Counter()
        """By user, the sessions that wait for their worker."""
        self._ended: OrderedDict[tuple[str, str], str] = OrderedDict()
        """By id and user, why the latest have ended."""
        self._past_ops: Counter[str] = Counter()
        self._full = Complaints()
        threading.Thread(target=self._expire, name="leases", daemon=True).start()

    def open(self, user: str, lease: float, client: ClientProcess) -> Session:
        if not lease > 0:
            raise InvalidArgument(f"a lease must be a positive number of seconds, not {lease}")
        longest = self._config.max_lease
        if lease == DEFAULT_LEASE_SECONDS and longest >= _SHORTEST_CUT_LEASE:
            lease = min(lease, longest)
        if lease > longest:
            raise LimitExceeded(
                f"a lease of {lease:g} s is longer than the limit of {longest:g} s; pass lease={longest:g} to connect"
            )
        id = secrets.token_hex(8)
        with self._slot(user):
            work = self._supervisor.open_session(user, id)
            with self._lock:
                self._open[id] = session = Session(id, user, lease, client, work)
        log.info("session %s opened by %r", id, user)
        return session

    @contextmanager
    def _slot(self, user: str) -> Iterator[None]:
        most, users_most = self._config.max_sessions, self._config.user_max_sessions
        with self._lock:
            full, users = None, [x.user for x in self._open.values() if not (x.ended or x.work.why_lost)]
            if len(users) + self._opening.total() >= most:
                full = f"all {most} sessions are taken (see --max-sessions)"
            elif users_most and users.count(user) + self._opening[user] >= users_most:
                full = f"all {users_most} sessions that one user may have are taken (see --user-max-sessions)"
            if full:
                self._full.add("refused the user %r a session: %s", user, full)
                raise LimitExceeded(full)
            self._opening[user] += 1
        try:
            yield
        finally:
            with self._lock:
                self._opening[user] -= 1

    def has_cut_off_siblings(self, session: Session) -> bool:
        """Whether its user has other sessions from the same host that have lost their client."""
        alike = (x for x in self.all() if (x.user, x.client.host) == (session.user, session.client.host))
        return any(not x.work.is_connected for x in alike)

    def find(self, id: str, user: str) -> Session:
        session = self._open.get(id)
        if session is None or session.ended:
            why = session.ended if session and session.user == user else self._ended.get((id, user))
            unknown = "its lease ran out, it was closed, or the server restarted"
            raise SessionLost(f"the session has ended: {why or unknown}")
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
                ops[session.user] += session.work.ops
            return ops

    def close(self, session: Session, why: str) -> None:
        with self._lock:
            if was_open := session.id in self._open:
                self._ended[session.id, session.user] = session.ended or why
                if len(self._ended) > _MAX_KEPT_ENDS:
                    self._ended.popitem(last=False)
                del self._open[session.id]
                self._past_ops[session.user] += session.work.ops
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
            if why := session.ended or session.work.why_lost:
                self.close(session, why)
            elif session.expires < time.monotonic():
                self.close(session, "its lease ran out")
