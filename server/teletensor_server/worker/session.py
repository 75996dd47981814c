"""The worker's side of a session: all that the front may ask of it."""

import os
import threading
import time
from collections.abc import Callable, Mapping

import numpy as np

from teletensor_protocol.errors import InvalidArgument, NotFound, SessionLost
from teletensor_protocol.v1.admin_pb2 import SessionInfo
from teletensor_protocol.v1.session_pb2 import Holder
from teletensor_protocol.v1.window_pb2 import OpenWindowResponse
from teletensor_server.engines.base import Engine
from teletensor_server.memory.accounts import HANDLE_BYTES, Account
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.transfers import Inbound, Outbound
from teletensor_server.memory.values import Value
from teletensor_server.memory.windows import SessionWindow
from teletensor_server.memory.writes import Journal
from teletensor_server.runtime.activity import IS_CUT_OFF, OPS, SINCE, TASK
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker.commands import Commands
from teletensor_server.worker.interpreter import interpret
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.shortages import LargestHolders, Shortages

_SHORT_JOURNAL = 1024


class WorkerSession:
    """Any thread may call any method, and only `run` and `free` wait for a running batch."""

    def __init__(
        self, context: OpContext, resources: Resources, inbox: Inbox, outside: Callable[[OpContext], list[Holder]]
    ) -> None:
        """`outside` gives what holds memory besides a session."""
        self._context = context
        self._resources = resources
        self._window = SessionWindow(resources.reserve_window)
        self._table = table = IdTable(context)
        self._commands = Commands(resources, context, table, inbox, self._window)
        self._max_handles = sum(pool.limit for pool in {x.device for x in context.accounts.values()}) / HANDLE_BYTES
        """More than this cannot all have been charged for."""
        self._max_journal = _SHORT_JOURNAL
        context.on_failure = self._shortages = Shortages(context.on_failure, resources.note_shortages)
        context.find_holders = LargestHolders(context, table, outside)
        self._busy = threading.Lock()
        self._idle: threading.Timer | None = None
        self._closed = False
        self._stranded_bytes: int | None = None

    def describe(self) -> SessionInfo:
        table = self._table
        return SessionInfo(tensors=len(table.values), memory_bytes=table.memory_bytes(), ops=table.ops)

    def tensors(self) -> list[Value]:
        return self._table.tensors()

    @property
    def accounts(self) -> Mapping[Engine, Account]:
        return self._context.accounts

    @property
    def window_bytes(self) -> int:
        try:
            return self._window.get().size
        except NotFound:
            return 0

    def stranded_bytes(self) -> int:
        """What it holds, if its client is not connected."""
        if self._closed or not self._context.activity.cells[IS_CUT_OFF]:
            return 0
        if self._stranded_bytes is None:
            self._stranded_bytes = self._table.memory_bytes()
        return self._stranded_bytes

    def run(self, number: int, code: bytes, paced: bool) -> bytes:
        """Gives a serialized `RunResponse`. Raises `SessionLost` with the reason if the session cannot go on."""
        with self._busy:
            if self._closed:
                raise SessionLost("it was closed")
            try:
                return self._run(number, code, paced)
            finally:
                activity, self._stranded_bytes = self._context.activity.cells, None
                activity[SINCE], activity[TASK], activity[OPS] = time.monotonic_ns(), 0, self._table.ops

    def _run(self, number: int, code: bytes, paced: bool) -> bytes:
        table, context, started = self._table, self._context, time.perf_counter()
        if self._idle is not None:
            self._idle.cancel()
        reply = interpret(number, code, context, table, self._commands)
        table.end_batch()
        context.mark()
        if paced:
            context.keep_pace()
        self._idle = None if context.chain is None else threading.Timer(context.chain.patience, self._settle)
        if self._idle is not None:
            self._idle.start()
        self._shortages.report()
        if len(context.journal) > self._max_journal:
            context.journal &= self._resources.store.keys(context.user)
            self._max_journal = 2 * len(context.journal) + _SHORT_JOURNAL
        if len(table.values) > 2 * self._max_handles:
            table.pack_spoiled()
            if len(table.values) > self._max_handles:
                raise SessionLost("its handles alone outgrew the server's memory limit")
        reply.seconds = time.perf_counter() - started
        return reply.SerializeToString()

    def _settle(self) -> None:
        with self._busy, np.errstate(all="ignore"):
            if self._idle is threading.current_thread():
                self._idle = None
                self._context.settle()
                self._shortages.report()

    def cancel(self, marker: int) -> None:
        self._context.cancel(marker)

    def close(self) -> bool:
        """Stop the session's work at the next op, and return whether one is running."""
        self._closed = True
        self._context.cancel()
        self._window.close(for_good=True)
        return self._busy.locked()

    def free(self) -> Journal:
        """After `close`: let go of its memory, and say what named storage it has written to."""
        with self._busy:
            if self._idle is not None:
                self._idle.cancel()
            self._idle = self._context.chain = self._context.find_holders = None
            self._table.clear()
            self._context.state.clear()
        return self._context.journal

    def fill(self, id: int, offset: int, chunk: memoryview) -> None:
        self._table.transfer(id, Inbound).copy_piece(offset, chunk)

    def outbound(self, id: int, patience: float = 0) -> Outbound | None:
        """With `patience` it waits so many seconds for the transfer to begin, and gives None if it has not."""
        if patience and not self._table.await_transfer(id, patience):
            return None
        return self._table.transfer(id, Outbound)  # type: ignore[type-abstract]

    def pin(self, id: int, digests: list[bytes]) -> list[bool]:
        entries = self._resources.cache.find(self._context.user, digests)
        if any(entries):
            self._table.bundles[id] = entries
            if self._closed:
                self._table.bundles.pop(id, None)
        return [entry is not None for entry in entries]

    def open_window(self, challenge: bytes) -> OpenWindowResponse:
        if (window := self._window.open(challenge)) is None:
            return OpenWindowResponse()
        return OpenWindowResponse(size_bytes=window.size, process=os.getpid(), descriptor=window.descriptor)

    def close_window(self) -> None:
        self._window.close()

    def copy_piece(self, challenge: bytes, id: int, offset: int, place: int, size: int) -> None:
        window = self._window.get(challenge)
        if (transfer := self._table.transfers.get(id)) is None:
            raise InvalidArgument(f"the session has no transfer {id}")
        window.copy(transfer, offset, place, size)
