"""Recorded programs: calls that are checked once, kept, and run by one instruction."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

from teletensor_protocol.errors import Cancelled, InvalidArgument, LimitExceeded
from teletensor_protocol.limits import MAX_PROGRAM_OPS
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import COMPLEX, WORD
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_server.memory.accounts import Account, Reservation
from teletensor_server.memory.values import Result, from_number
from teletensor_server.runtime.declarations import Declared
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.stretches import Step, Stretch, with_stretches

_BYTES_PER_CODE_BYTE = 16
"""What the server's own objects take."""


class Program:
    """Inputs, constants and results each have a register, which is written once."""

    def __init__(self, message: pb.Program, table: IdTable, context: OpContext, specs: Sequence[Spec | None]) -> None:
        code = message.code
        self._reservation = Reservation(context.host_account, _BYTES_PER_CODE_BYTE * (len(code) + 8 * len(specs)))
        self.site = context.host_account.site
        self._registers: list[Any] = []
        self._specs: list[Spec | None] = []
        self._places: dict[int, int] = {}
        self._numbers: list[tuple[int, Account, Spec]] = []
        self.inputs: list[Spec] = []
        for slot, spec in zip(message.inputs, specs, strict=True):
            account = context.account(slot.device)
            if spec is None or spec.dtype not in account.engine.dtypes:
                raise InvalidArgument(f"an input of a program is absent, or {account.engine.name} cannot hold it")
            self.inputs.append(spec)
            place = self._define(slot.id, spec._replace(number=False))
            if spec.number:
                self._numbers.append((place, account, spec._replace(number=False)))
        try:
            self._steps = self._decode(code, table)
        except struct.error:
            raise InvalidArgument("a program's code ends in the middle of a call") from None
        self._outputs = [self._find(id) for id in message.outputs]
        self.results: Sequence[Spec] | None = [spec for i in self._outputs if (spec := self._specs[i])]
        self.has_effects = any(step.runnable.has_effects for step in self._steps)
        self.depth = max((step.runnable.depth for step in self._steps), default=0)
        self.loops = [step.runnable for step in self._steps if step.runnable.depth]
        self._plan_frees()
        self._parts = list(with_stretches(self._steps, self._registers))
        del self._specs, self._places

    @property
    def nbytes(self) -> int:
        return self._reservation.size

    def _allot(self, constant: object, spec: Spec | None) -> int:
        self._registers.append(constant)
        self._specs.append(spec)
        return len(self._registers) - 1

    def _define(self, id: int, spec: Spec) -> int:
        if id in self._places:
            raise InvalidArgument(f"a program defines its tensor {id} twice")
        self._places[id] = self._allot(None, spec)
        return self._places[id]

    def _find(self, id: int, expected: Spec | None = None) -> int:
        if id not in self._places:
            raise InvalidArgument(f"a program uses its tensor {id} before it is defined")
        place = self._places[id]
        if expected is not None and self._specs[place] != expected:
            raise InvalidArgument(f"a program passes {self._specs[place]!r} where {expected!r} is expected")
        return place

    def _decode(self, code: bytes, table: IdTable) -> list[Step]:
        steps: list[Step] = []
        kept: set[Declared] = set()
        at = 0
        while at < len(code):
            if len(steps) == MAX_PROGRAM_OPS:
                raise LimitExceeded(f"a program has more ops than the limit of {MAX_PROGRAM_OPS:,}")
            declared = table.find(WORD.unpack_from(code, at)[0])
            if declared not in kept:
                self._reservation.grow(declared.nbytes)
                kept.add(declared)
            steps.append(self._step(declared, declared.unpack(code, at)))
            at += declared.size
        return steps

    def _step(self, declared: Declared, words: Sequence[Any]) -> Step:
        runnable = declared.runnable
        if runnable.results is None or isinstance(runnable, Program):
            raise InvalidArgument("a program cannot call a program, nor anything whose shape depends on the data")
        operands = []
        for word, spec in zip(words[declared.first_operand :], declared.specs, strict=True):
            if spec is None or spec.number:
                operands.append(self._allot(complex(*COMPLEX.unpack(word)) if type(word) is bytes else word, None))
            else:
                operands.append(self._find(word, spec))
        first = len(self._registers)
        for id, spec in zip(words[2:], runnable.results, strict=False):
            self._define(id, spec)
        return Step(runnable, words[1], operands, slice(first, len(self._registers)), [])

    def _plan_frees(self) -> None:
        live = set(self._outputs)
        for step in reversed(self._steps):
            for place in (*range(step.results.start, step.results.stop), *step.operands):
                if place not in live and self._specs[place] is not None:
                    live.add(place)
                    step.frees.append(place)

    def run(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Result]:
        """Each step fails on its own, as it would in the stream. It empties `operands`, to free them early."""
        if context.cancelled:
            return [context.spoil(Cancelled("cancelled before it ran"), site)] * len(self._outputs)
        registers = self._registers.copy()
        registers[: len(operands)] = operands
        operands.clear()
        context.in_hand.append(registers)
        try:
            return context.finish(partial(self._run, context, registers, site))
        finally:
            context.in_hand.pop()

    def _run(self, context: OpContext, registers: list[Any], site: int) -> Sequence[Result]:
        for place, account, spec in self._numbers:
            try:
                registers[place] = from_number(account, registers[place], spec)
            except Exception as error:
                registers[place] = context.spoil(error, site)
        read = registers.__getitem__
        for part in self._parts:
            if type(part) is Stretch and part.run(context, registers):
                continue
            for runnable, place_of_op, inputs, results, frees in part.steps if isinstance(part, Stretch) else (part,):
                registers[results] = runnable.run(context, [*map(read, inputs)], place_of_op)
                for place in frees:
                    registers[place] = None
        return list(map(read, self._outputs))
