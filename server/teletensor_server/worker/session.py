"""The worker's side of a session: all that the front may ask of it."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future

import numpy as np

from teletensor_protocol.errors import InvalidArgument, SessionLost
from teletensor_protocol.v1.admin_pb2 import SessionInfo
from teletensor_protocol.v1.service_pb2 import DownloadResponse, TensorInfo, Transfer
from teletensor_protocol.v1.session_pb2 import PinRequest, RunRequest, RunResponse
from teletensor_protocol.v1.window_pb2 import CopyPiecesRequest, OpenWindowResponse
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import HANDLE_BYTES
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.transfers import Inbound, Outbound
from teletensor_server.memory.windows import WINDOW_BYTES, SessionWindow
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker.commands import Commands
from teletensor_server.worker.interpreter import interpret
from teletensor_server.worker.resources import Resources


class WorkerSession:
    """Any thread may call any method, and only `run` waits for a running batch."""

    def __init__(self, context: OpContext, table: IdTable, resources: Resources) -> None:
        self._context = context
        self._store = resources.store
        self._cache = resources.cache
        self.inbox = Inbox(resources.read_ahead)
        self._window = SessionWindow(resources.windows, context.host_account)
        self._table = table
        self._commands = Commands(resources, context, table, self.inbox, self._window)
        self._max_handles = sum(pool.limit for pool in {x.device for x in context.accounts.values()}) / HANDLE_BYTES
        """More than this cannot all have been charged for."""
        self._busy = threading.Lock()
        self._idle: threading.Timer | None = None
        self._closed = False
        self._saved: Future[None] | None = None

    @property
    def ops(self) -> int:
        return self._table.ops

    def describe(self) -> SessionInfo:
        table = self._table
        return SessionInfo(tensors=len(table.values), memory_bytes=table.memory_bytes(), ops=table.ops)

    def run(self, batch: RunRequest) -> RunResponse:
        """Raises `SessionLost` with the reason if the session cannot go on."""
        try:
            with self._busy:
                return self._run(batch)
        finally:
            self._free_if_closed()

    def _run(self, batch: RunRequest) -> RunResponse:
        table, started = self._table, time.perf_counter()
        if self._idle is not None:
            self._idle.cancel()
        reply = interpret(batch.number, batch.code, self._context, table, self._commands)
        table.end_batch()
        self._context.mark()
        if batch.paced:
            self._context.keep_pace()
        self._idle = (
            None if self._context.chain is None else threading.Timer(self._context.chain.patience, self._settle)
        )
        if self._idle is not None:
            self._idle.start()
        if len(table.values) > 2 * self._max_handles:
            table.pack_spoiled()
            if len(table.values) > self._max_handles:
                raise SessionLost("its handles alone outgrew the server's memory limit")
        reply.seconds = time.perf_counter() - started
        return reply

    def _settle(self) -> None:
        with self._busy, np.errstate(all="ignore"):
            if self._idle is threading.current_thread():
                self._idle = None
                self._context.settle()
        self._free_if_closed()

    def cancel(self, marker: int) -> None:
        self._context.cancel(marker)

    def close(self) -> None:
        """Stop the session's work. Now, or once the running op returns, its memory is freed and saving begins."""
        self._closed = True
        self._context.cancel()
        self.inbox.close()
        self._window.close(for_good=True)
        self._free_if_closed()

    def _free_if_closed(self) -> None:
        if self._closed and self._busy.acquire(blocking=False):
            self._table.clear()
            self._context.state.clear()
            if self._saved is None and self._store.durable and self._context.journal:
                self._saved = Future()
                threading.Thread(target=self._save, args=(self._saved,), name="save", daemon=True).start()
            self._busy.release()

    def _save(self, saved: Future[None]) -> None:
        try:
            self._store.save(self._context.user, self._context.journal)
        except Exception as error:
            saved.set_exception(typed(error))
        else:
            saved.set_result(None)

    def wait_until_saved(self) -> None:
        """After `close`. It does not wait for a session that is still running an op."""
        if self._saved is not None:
            self._saved.result()

    def upload(self, transfer: Transfer, chunks: Iterable[memoryview]) -> None:
        self._table.transfer(transfer.id, Inbound).fill(chunks, transfer.offset)

    def download(self, transfer: Transfer, is_active: Callable[[], bool]) -> Iterator[DownloadResponse | bytes]:
        if transfer.early:
            self._table.await_transfer(transfer.id, lambda: is_active() and not self._closed)
        return self._table.transfer(transfer.id, Outbound).messages(TensorInfo(), transfer.offset)  # type: ignore[type-abstract]

    def pin(self, request: PinRequest) -> list[bool]:
        entries = self._cache.find(self._context.user, request.digests)
        if any(entries):
            self._table.bundles[request.id] = entries
            self._free_if_closed()
        return [entry is not None for entry in entries]

    def open_window(self, challenge: bytes) -> OpenWindowResponse:
        if (descriptor := self._window.open(challenge)) is None:
            return OpenWindowResponse()
        return OpenWindowResponse(size_bytes=WINDOW_BYTES, process=os.getpid(), descriptor=descriptor)

    def close_window(self) -> None:
        self._window.close()

    def copy_piece(self, piece: CopyPiecesRequest) -> None:
        window = self._window.get(piece.challenge)
        if (transfer := self._table.transfers.get(piece.transfer.id)) is None:
            raise InvalidArgument(f"the session has no transfer {piece.transfer.id}")
        window.copy(transfer, piece.transfer.offset, piece.place, piece.size_bytes)
