"""The worker's side of a session: all that the front may ask of it."""

import os
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future

import numpy as np

from teletensor_protocol.errors import InvalidArgument, NotFound, SessionLost
from teletensor_protocol.v1.admin_pb2 import SessionInfo
from teletensor_protocol.v1.service_pb2 import DownloadResponse, Transfer
from teletensor_protocol.v1.session_pb2 import RunResponse
from teletensor_protocol.v1.window_pb2 import CopyPiecesRequest, OpenWindowResponse
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import HANDLE_BYTES
from teletensor_server.memory.transfers import Inbound, Snapshot
from teletensor_server.memory.windows import WINDOW_BYTES, Window, Windows
from teletensor_server.names.store import Store
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker.commands import Commands
from teletensor_server.worker.interpreter import interpret

_CHAIN_WAIT_SECONDS = 0.01
"""How long a chain of fused ops waits for the next batch, which may hold the rest of it."""


class WorkerSession:
    """Any thread may call any method, and only `run` waits for a running batch."""

    def __init__(self, context: OpContext, table: IdTable, store: Store, windows: Windows) -> None:
        self._context = context
        self._store = store
        self._table = table
        self._commands = Commands(store, context, table)
        self._max_handles = sum(pool.limit for pool in {x.device for x in context.accounts.values()}) / HANDLE_BYTES
        """More than this cannot all have been charged for."""
        self._windows = windows
        self._window: Window | None = None
        self._replacing = threading.Lock()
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

    def run(self, number: int, code: bytes) -> RunResponse:
        """Raises `SessionLost` with the reason if the session cannot go on."""
        try:
            with self._busy:
                return self._run(number, code)
        finally:
            self._free_if_closed()

    def _run(self, number: int, code: bytes) -> RunResponse:
        table = self._table
        if self._idle is not None:
            self._idle.cancel()
        reply = interpret(number, code, self._context, table, self._commands)
        table.end_batch()
        self._context.mark()
        self._idle = None if self._context.chain is None else threading.Timer(_CHAIN_WAIT_SECONDS, self._settle)
        if self._idle is not None:
            self._idle.start()
        if len(table.values) > 2 * self._max_handles:
            table.pack_spoiled()
            if len(table.values) > self._max_handles:
                raise SessionLost("its handles alone outgrew the server's memory limit")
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
        self.close_window()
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

    def download(self, transfer: Transfer) -> Iterator[DownloadResponse | bytes]:
        return self._table.transfer(transfer.id, Snapshot).messages(transfer.offset)

    def open_window(self, challenge: bytes) -> OpenWindowResponse:
        with self._replacing:
            if self._window is not None or self._closed:
                return OpenWindowResponse()
            self._window = window = self._windows.open(self._context.host_account, challenge)
        return OpenWindowResponse(size_bytes=WINDOW_BYTES, process=os.getpid(), descriptor=window.descriptor)

    def close_window(self) -> None:
        with self._replacing:
            window, self._window = self._window, None
        if window is not None:
            window.close()

    def copy_piece(self, piece: CopyPiecesRequest) -> None:
        window = self._window
        if window is None or window.challenge != piece.challenge:
            raise NotFound("the session has no such window")
        if (transfer := self._table.transfers.get(piece.transfer.id)) is None:
            raise InvalidArgument(f"the session has no transfer {piece.transfer.id}")
        window.copy(transfer, piece.transfer.offset, piece.place, piece.size_bytes)
