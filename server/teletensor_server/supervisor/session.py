"""The front's side of a session's work, wherever its worker is."""

import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait

from teletensor_protocol.errors import Cancelled, SessionLost
from teletensor_protocol.v1.admin_pb2 import SessionInfo
from teletensor_protocol.v1.service_pb2 import DownloadResponse, TensorInfo, Transfer
from teletensor_server.memory.inbox import Inbox
from teletensor_server.names.store import Store
from teletensor_server.runtime.activity import IS_CUT_OFF, OPS, SINCE, TASK
from teletensor_server.supervisor.workers import Claim, in_thread

_POLL_SECONDS = 0.25


class SessionWork:
    """Any thread may call any method. Those of `worker` raise `SessionLost` if its process has ended."""

    def __init__(self, id: str, user: str, claim: Claim, inbox: Inbox, store: Store) -> None:
        self.inbox = inbox
        self.worker, self._activity = claim.handle.open_session(id, inbox)
        self.rest = claim.handle.rest
        self._id, self._user = id, user
        self._claim = claim
        self._store = store
        self._closing = threading.Lock()
        self._was_running: Future[bool] = Future()
        self._saved: Future[None] | None = None
        cells = self._activity.cells
        claim.was_busy = lambda since: bool(cells[TASK]) or cells[SINCE] >= since * 1e9
        claim.on_loss = inbox.close

    @property
    def why_lost(self) -> str | None:
        return self._claim.handle.why_lost

    @property
    def is_connected(self) -> bool:
        return not self._activity.cells[IS_CUT_OFF]

    @property
    def ops(self) -> int:
        """Up to the end of its last batch."""
        return self._activity.cells[OPS]

    def note_connection(self, *, is_connected: bool) -> None:
        self._activity.cells[IS_CUT_OFF] = not is_connected

    def describe(self) -> SessionInfo:
        """As of its worker's last survey."""
        info = SessionInfo(connected=self.is_connected)
        info.MergeFrom(self._claim.handle.last_survey.sessions.get(self._id, SessionInfo()))
        info.ops = max(info.ops, self.ops)
        info.running, info.running_seconds = self._activity.running()
        return info

    def upload(self, transfer: Transfer, chunks: Iterable[memoryview]) -> None:
        offset = transfer.offset
        self.worker.fill(transfer.id, 0, memoryview(b""))  # A transfer that does not exist is refused at once.
        for chunk in chunks:
            self.worker.fill(transfer.id, offset, chunk)
            offset += len(chunk)

    def download(self, transfer: Transfer, is_active: Callable[[], bool]) -> Iterator[DownloadResponse | bytes]:
        while (values := self.worker.outbound(transfer.id, _POLL_SECONDS if transfer.early else 0)) is None:
            if self._saved is not None or not is_active():
                raise Cancelled("the call or the session has ended")
        return values.messages(TensorInfo(), transfer.offset)

    def close(self) -> None:
        """Stop its work. Once no op is running, its memory is freed and saving begins. This waits for nothing."""
        with self._closing:
            if self._saved is None:
                self._claim.abandon()
                self._saved = in_thread(self._wind_up)
        self.inbox.close()

    def _wind_up(self) -> None:
        is_running = False
        try:
            try:
                if is_running := self.worker.close():
                    self._was_running.set_result(True)
            finally:
                journal = self.worker.free()
        except SessionLost:
            self._claim.handle.wait_for_recovery()
            journal = self._store.keys(self._user)
        finally:
            self._claim.release()
            if not is_running:
                self._was_running.set_result(False)
        if journal:
            self._store.save(self._user, journal)

    def wait_until_freed(self, patience: float) -> None:
        """After `close`. Neither this nor `wait_until_saved` waits for an op that is still running."""
        wait([self._was_running], patience)

    def wait_until_saved(self) -> None:
        if self._saved is not None and not self._was_running.result():
            self._saved.result()
