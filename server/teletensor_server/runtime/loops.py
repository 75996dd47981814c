"""Loops that run wholly on the server. session.proto lays out their operands and results."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.errors import Cancelled, InvalidArgument, LimitExceeded
from teletensor_protocol.limits import MAX_LOOP_DEPTH
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_server.memory.accounts import HANDLE_BYTES, Account
from teletensor_server.memory.values import Result, SpoiledOperand, Value, allocate, from_number, usable
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.operands import as_number
from teletensor_server.runtime.programs import Program

_FALSE_BELOW = 1e-6
_HISTORY = Spec.new((), dtypes.INT64)


class History(Value):
    """What each pass of a loop has kept for its gradient. To all else it is a tensor that holds a zero."""

    __slots__ = ("passes",)
    passes: list[list[Value]]


class Repeated(ABC):
    def __init__(self, message: pb.Loop | pb.Replay, table: IdTable, specs: Sequence[Spec | None]) -> None:
        body = table.find(message.body).runnable
        if not isinstance(body, Program) or any(spec.number for spec in body.inputs):
            raise InvalidArgument("a loop's body must be a program whose inputs are tensors")
        if not specs or not all(spec and not spec.number for spec in specs):
            raise InvalidArgument("a loop's operands must be tensors")
        if body.depth >= MAX_LOOP_DEPTH:
            raise LimitExceeded(f"loops are nested deeper than the limit of {MAX_LOOP_DEPTH}")
        self.body = body
        self.depth = body.depth + 1
        self.has_effects = body.has_effects
        self.results: Sequence[Spec] | None = body.inputs[: message.states]
        self._specs = specs
        self._states, self._stacks = message.states, message.stacks
        self._result_count = message.states

    def _require(self, fits: bool) -> None:
        if not fits:
            raise InvalidArgument("a loop's operands and states do not fit its body")

    def run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        """The first failure ends the loop, which might otherwise never end, and spoils all of its results."""
        context.settle()
        context.note_site(site)
        context.in_hand.append([])
        earlier = None
        try:
            context.verify_writes()
            earlier, context.unreported = context.unreported, None
            values = [usable(operand) for operand in operands]
            self._require([value.spec for value in values] == self._specs)
            operands.clear()
            context.in_hand[-1].append(values)
            return self._loop(context, values, site)
        except Exception as error:
            spoiled = context.spoil(error, site)
        finally:
            context.in_hand.pop()
            context.unreported = earlier or context.unreported
        if self.has_effects or not self._result_count:
            context.report(spoiled)
        return [spoiled] * self._result_count

    @abstractmethod
    def _loop(self, context: OpContext, operands: list[Value], site: int) -> list[Value]: ...

    def _pass(self, context: OpContext, inputs: list[Value], site: int) -> list[Value]:
        if context.is_asked_to_stop:
            raise Cancelled("the loop was cancelled")
        results = self.body.run(context, inputs, site)
        context.settle()
        context.verify_writes()
        outputs = list(map(usable, results))
        if context.unreported is not None:
            raise SpoiledOperand(context.unreported)
        return outputs


def _take(values: list[Value], count: int) -> list[Value]:
    """Remove and return the first values, so that the list does not keep them alive."""
    taken, values[:count] = values[:count], []
    return taken


def _holds(condition: Value) -> bool:
    if condition.storage.lock is None:  # An empty `with` would take 3% of a short pass.
        return abs(as_number(condition)) > _FALSE_BELOW
    with condition.storage.reading():
        return abs(as_number(condition)) > _FALSE_BELOW


class Loop(Repeated):
    def __init__(self, message: pb.Loop, table: IdTable, specs: Sequence[Spec | None]) -> None:
        super().__init__(message, table, specs)
        outputs, states = self.body.results or (), self.body.inputs[: message.states]
        self._result_count += message.stacks + message.keeps
        self._require(list(specs[1:]) == self.body.inputs and len(states) == message.states)
        self._require(len(outputs) >= 1 + message.states + message.stacks and outputs[1 : 1 + len(states)] == states)
        self._require(all(spec and spec.size == 1 for spec in (specs[0], outputs[0])))
        self._rows = outputs[1 + message.states :][: message.stacks]
        self._keeps = message.keeps
        self._max_steps = message.max_steps if message.HasField("max_steps") else None
        self.results = None if message.stacks else [*states, *[_HISTORY] * message.keeps]

    def _loop(self, context: OpContext, operands: list[Value], site: int) -> list[Value]:
        (condition,) = _take(operands, 1)
        account = context.accounts[condition.storage.engine]
        states = _take(operands, self._states)
        stacks: list[list[Value]] = [[] for _ in self._rows]
        kept: list[list[Value]] = []
        context.in_hand[-1] += stacks, kept
        bookkeeping = from_number(account, 0, _HISTORY).storage
        steps = 0
        while _holds(condition):
            if steps == self._max_steps:
                raise LimitExceeded(
                    f"the loop needs more than its max_steps of {steps:,} passes; raise that, or mend its condition"
                )
            steps += 1
            outputs = self._pass(context, [*_take(states, self._states), *operands], site)
            condition, *states = _take(outputs, 1 + self._states)
            for stack in stacks:
                stack += _take(outputs, 1)
            if self._keeps:
                kept.append(outputs)
            if self._keeps or stacks:
                # A pass may keep nothing but old values, and must still run into the limit.
                bookkeeping.reservation.grow(HANDLE_BYTES)
            del outputs
        context.note_site(site)
        results = [*states, *(_stack(context, *pair, account) for pair in zip(stacks, self._rows, strict=True))]
        if self._keeps:
            history = History(bookkeeping, 0, _HISTORY)
            history.passes = kept
            results.append(history)
        return results


def _stack(context: OpContext, rows: list[Value], row: Spec, account: Account) -> Value:
    account = context.accounts[rows[0].storage.engine] if rows else account
    row = Spec.new(row.shape, row.dtype)
    stack = allocate(account, Spec.new((len(rows), *row.shape), row.dtype))
    for position, value in enumerate(rows):
        if value.storage.engine is not account.engine:
            raise InvalidArgument("the rows of a loop's output are on different devices")
        stack.view(row, position * row.size).write(value.read())
    rows.clear()
    return stack


class Replay(Repeated):
    def __init__(self, message: pb.Replay, table: IdTable, specs: Sequence[Spec | None]) -> None:
        super().__init__(message, table, specs)
        states = self.body.inputs[: message.states]
        self._require(list(specs[1 : 1 + message.states]) == states == self.body.results)
        self._require(len(states) == message.states and len(specs) > message.states + message.stacks)

    def _loop(self, context: OpContext, operands: list[Value], site: int) -> list[Value]:
        (history,) = _take(operands, 1)
        states, stacks = _take(operands, self._states), _take(operands, self._stacks)
        if not isinstance(history, History):
            raise InvalidArgument("a replay needs the history of a loop")
        context.in_hand[-1] += history, stacks
        self._require(all(stack.spec.shape[:1] == (len(history.passes),) for stack in stacks))
        for position, kept in reversed(list(enumerate(history.passes))):
            rows = [_row(context, stack, position) for stack in stacks]
            inputs = [*_take(states, self._states), *rows, *kept, *operands]
            self._require([value.spec for value in inputs] == self.body.inputs)
            states = self._pass(context, inputs, site)
        return states


def _row(context: OpContext, stack: Value, position: int) -> Value:
    spec = stack.spec
    account = context.accounts[stack.storage.engine]
    return stack.handle(account, spec.view(spec.shape[1:], spec.strides[1:]), position * spec.strides[0])
