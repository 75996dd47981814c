"""What a session holds, by the ids that its client chose."""

import math
import threading
from collections import deque
from contextlib import suppress
from typing import Any, TypeVar

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, OutOfMemory
from teletensor_protocol.v1.session_pb2 import Signature
from teletensor_server.memory.accounts import Reservation
from teletensor_server.memory.transfers import Transfer
from teletensor_server.memory.values import Result, Spoiled, Value, failure_of, usable
from teletensor_server.runtime.declarations import Declared, Refused, check_signature
from teletensor_server.runtime.op_context import OpContext

_Transfer = TypeVar("_Transfer", bound=Transfer)

_MAX_DECLARED_BYTES = 192 * 2**20
_SERIALIZED_ENTRY_BYTES = 160
_HEADROOM_BYTES = 2**20
_RECENT_CALLS = 16
"""A batch full of new shapes would otherwise pile up checked signatures for the garbage collector to go through."""
_MAX_SPOILED_RUNS = 256
_FORGOTTEN = Spoiled(OutOfMemory("this result was not computed, among more than the server has memory to explain"), 0)


class IdTable:
    """Tensors, things to call, and transfers. Their ids come from one series."""

    def __init__(self, context: OpContext) -> None:
        self.values: dict[int, Result] = {}
        self.declared: dict[int, Declared] = {}
        self.transfers: dict[int, Transfer] = {}
        self.bundles: dict[int, list[Any]] = {}
        """Tensors that have no ids yet, and pinned entries of the cache."""
        self._transfer_added = threading.Condition()
        self.ops = 0
        """How many calls the session has made."""
        self._context = context
        self._serialized: dict[int, bytes] = {}
        """Signatures used only when they were new, as many are. Checked, each takes ten times as much."""
        self._new: deque[tuple[int, int]] = deque()
        """The signatures that this batch has declared and that are still checked, each with `ops` at that time."""
        self._declared_bytes = 0
        self._reservation = Reservation(context.host_account)
        self._spoiled_runs: deque[tuple[int, int, Spoiled]] = deque(maxlen=_MAX_SPOILED_RUNS)
        """The first and the last id of handles that share a failure, and have no entry of their own."""

    def value(self, id: int) -> Value:
        return usable(self.values.get(id) or self.missing(id, 0))

    def missing(self, id: int, site: int) -> Spoiled:
        """What an id stands for that is not among `values`."""
        runs = self._spoiled_runs
        for first, last, spoiled in reversed(runs):
            if first <= id <= last:
                return spoiled
        if len(runs) == runs.maxlen:
            return _FORGOTTEN
        return Spoiled(InvalidArgument(f"the session has no tensor {id}"), site)

    def pack_spoiled(self) -> None:
        """Spoiled handles cannot be charged for, so when there are many, each run of them becomes one record."""
        runs = self._spoiled_runs
        for id in sorted(id for id, value in self.values.items() if value.spec is None):
            spoiled = failure_of(self.values.pop(id))
            first = runs.pop()[0] if runs and runs[-1][2] is spoiled and runs[-1][1] < id else id
            runs.append((first, id, spoiled))

    def transfer(self, id: int, kind: type[_Transfer]) -> _Transfer:
        transfer = self.transfers.get(id)
        if not isinstance(transfer, kind):
            raise InvalidArgument(f"the session has no transfer {id} in that direction")
        return transfer

    def add_transfer(self, id: int, transfer: Transfer) -> None:
        self.release(id)
        with self._transfer_added:
            self.transfers[id] = transfer
            self._transfer_added.notify_all()

    def await_transfer(self, id: int, seconds: float) -> bool:
        with self._transfer_added:
            return self._transfer_added.wait_for(lambda: id in self.transfers, seconds)

    def bundle(self, id: int) -> list[Any]:
        if id not in self.bundles:
            raise InvalidArgument(f"the session has no bundle {id}")
        return self.bundles[id]

    def recheck(self, id: int) -> Declared:
        """What an id stands for that is not among `declared`."""
        if id not in self._serialized:
            raise InvalidArgument(f"the signature {id} was not declared")
        self.declare(id, check_signature(Signature.FromString(self._serialized[id]), self._context))
        return self.declared[id]

    def find(self, id: int) -> Declared:
        """What a program or a loop refers to, which must have passed its own check."""
        declared = self.declared.get(id) or self.recheck(id)
        if isinstance(declared.runnable, Refused):
            raise declared.runnable.spoiled.error()
        return declared

    def declare(self, id: int, declared: Declared, serialized: bytes | None = None) -> None:
        size = declared.nbytes + (0 if serialized is None else len(serialized) + _SERIALIZED_ENTRY_BYTES)
        if self._declared_bytes + size > _MAX_DECLARED_BYTES:
            raise LimitExceeded("the session's table of signatures is full")
        self.release(id)
        self.declared[id] = declared
        self._declared_bytes += size
        if serialized is not None:
            self._serialized[id] = serialized
            self._new.append((id, self.ops))
            self._shelve(before=self.ops - _RECENT_CALLS)

    def _shelve(self, before: float) -> None:
        """Keep only the bytes of the new signatures that were declared before this many calls had been made."""
        while self._new and self._new[0][1] < before:
            id, _ = self._new.popleft()
            if id in self._serialized and id in self.declared:
                self._declared_bytes -= self.declared.pop(id).nbytes

    def end_batch(self) -> None:
        """Charge for what is declared, as far as there is room. The rest is owed until there is.

        A client declares a signature only once, so none can be refused for want of memory. Nor can a user free
        any, so they leave some room for the results of the ops that they were declared for.
        """
        if not self._new and self._declared_bytes == self._reservation.size:
            return
        self._shelve(before=math.inf)
        self._reservation.release(keep=self._declared_bytes)
        if owed := self._declared_bytes - self._reservation.size:
            with suppress(OutOfMemory):  # Another session has taken the room.
                self._reservation.grow(max(min(owed, self._context.host_account.room - _HEADROOM_BYTES), 0))

    def release(self, id: int) -> None:
        self.values.pop(id, None)
        self.bundles.pop(id, None)
        if declared := self.declared.pop(id, None):
            self._declared_bytes -= declared.nbytes
        if (serialized := self._serialized.pop(id, None)) is not None:
            self._declared_bytes -= len(serialized) + _SERIALIZED_ENTRY_BYTES
        if transfer := self.transfers.pop(id, None):
            transfer.close()

    def clear(self) -> None:
        for id in (*self.values, *self.declared, *self._serialized, *self.transfers, *self.bundles):
            self.release(id)
        self._reservation.release()

    def tensors(self) -> list[Value]:
        """Those that are not spoiled. Any thread may ask."""
        return [value for value in list(self.values.values()) if value.spec is not None]

    def memory_bytes(self) -> int:
        """The size of the storage that the session's handles keep alive, each counted once."""
        return sum(storage.held_bytes for storage in {value.storage for value in self.tensors()})
