"""What a session holds, by the ids that its client chose."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeVar

from teletensor_protocol import stream
from teletensor_protocol.errors import Error, InvalidArgument, LimitExceeded, OutOfMemory
from teletensor_protocol.limits import MAX_OPERANDS
from teletensor_protocol.spec import Spec
from teletensor_server.memory.accounts import Account, Reservation
from teletensor_server.memory.transfers import Transfer
from teletensor_server.memory.values import Result, Spoiled, Value, failure_of, usable
from teletensor_server.runtime.op_context import OpContext

_Transfer = TypeVar("_Transfer", bound=Transfer)

BYTES_PER_WEIGHT = 64
"""What the server's own objects take for each unit of a signature's weight."""
_HEADROOM_BYTES = 2**20
_MAX_DECLARED_WEIGHT = 3 * MAX_OPERANDS
_MAX_SPOILED_RUNS = 256
_FORGOTTEN = Spoiled(OutOfMemory("this result was not computed, among more than the server has memory to explain"), 0)


class Runnable(Protocol):
    results: Sequence[Spec] | None
    """None if their shapes are not known before it runs."""
    has_effects: bool
    """Whether it changes something in place that is not among its results, so that a failure must be reported."""
    depth: int
    """How deep its loops nest."""

    def run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        """Never raises: a failure spoils the results."""


class Refused:
    """A signature that failed its check, such as a newer SDK's op. Each call of it fails the same way."""

    results: Sequence[Spec] | None = None
    has_effects = False
    depth = 0

    def __init__(self, error: Error, results: int) -> None:
        self.spoiled, self._results = Spoiled(error, 0), results

    def run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        spoiled = context.spoil(self.spoiled.error(), site)
        if not self._results:
            context.report(spoiled)
        return [spoiled] * self._results


class Declared:
    """Something to call, and how its calls are encoded."""

    __slots__ = ("complex_numbers", "first_operand", "runnable", "size", "specs", "tensors", "unpack", "weight")

    def __init__(self, runnable: Runnable, results: int, specs: Sequence[Spec | None]) -> None:
        words = stream.call_format(results, specs)
        self.runnable = runnable
        self.specs = specs
        self.unpack = words.unpack_from
        self.size = words.size
        self.first_operand = 2 + results
        self.tensors = [i for i, spec in enumerate(specs) if spec and not spec.number]
        self.complex_numbers = stream.complex_numbers(specs)
        self.weight = stream.declared_weight(results, len(specs))


class IdTable:
    """Tensors, things to call, and transfers. Their ids come from one series."""

    def __init__(self, account: Account) -> None:
        self.values: dict[int, Result] = {}
        self.declared: dict[int, Declared] = {}
        self.transfers: dict[int, Transfer] = {}
        self.ops = 0
        """How many calls the session has made."""
        self._weight = 0
        self._reservation = Reservation(account)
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

    def find(self, id: int) -> Declared:
        """What a program or a loop refers to, which must have passed its own check."""
        if id not in self.declared:
            raise InvalidArgument(f"nothing was declared with the id {id}")
        declared = self.declared[id]
        if isinstance(declared.runnable, Refused):
            raise declared.runnable.spoiled.error()
        return declared

    def declare(self, id: int, declared: Declared) -> None:
        if self._weight + declared.weight > _MAX_DECLARED_WEIGHT:
            raise LimitExceeded("the session's table of signatures is full")
        self.release(id)
        self.declared[id] = declared
        self._weight += declared.weight

    def charge(self) -> None:
        """Charge for what is declared, as far as there is room. The rest is owed until there is.

        A client declares a signature only once, so none can be refused for want of memory. Nor can a user free
        any, so they leave some room for the results of the ops that they were declared for.
        """
        reservation, size = self._reservation, BYTES_PER_WEIGHT * self._weight
        reservation.release(keep=size)
        if (owed := size - reservation.size) and (room := reservation.account.room - _HEADROOM_BYTES) > 0:
            with suppress(OutOfMemory):  # Another session has taken the room.
                reservation.grow(min(owed, room))

    def release(self, id: int) -> None:
        self.values.pop(id, None)
        if declared := self.declared.pop(id, None):
            self._weight -= declared.weight
        if transfer := self.transfers.pop(id, None):
            transfer.close()

    def clear(self) -> None:
        for transfer in list(self.transfers.values()):
            transfer.close()
        self.values.clear()
        self.declared.clear()
        self.transfers.clear()
        self._weight = 0
        self._reservation.release()

    def tensors(self) -> list[Value]:
        """Those that are not spoiled. Any thread may ask."""
        return [value for value in list(self.values.values()) if value.spec is not None]

    def memory_bytes(self) -> int:
        """The size of the storage that the session's handles keep alive, each counted once."""
        return sum(storage.spec.nbytes for storage in {value.storage for value in self.tensors()})
