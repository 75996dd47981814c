"""Runs a session's batches, one instruction after another."""

import struct
import threading

import numpy as np
from google.protobuf.message import DecodeError

from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.stream import COMMAND_HEAD, COMPLEX, WORD
from teletensor_protocol.v1.session_pb2 import Answer, Command, RunResponse
from teletensor_server.runtime.context import Context
from teletensor_server.runtime.id_table import Workspace
from teletensor_server.worker.commands import Commands
from teletensor_server.worker.resources import Resources

_CHAIN_WAIT_SECONDS = 0.01
"""How long a chain of fused ops waits for the next batch, which may hold the rest of it."""


class Executor:
    def __init__(self, resources: Resources, context: Context, workspace: Workspace) -> None:
        self._context = context
        self._workspace = workspace
        self._commands = Commands(resources, context, workspace)
        self._busy = threading.Lock()
        self._idle: threading.Timer | None = None
        context.fuses = True

    def run(self, number: int, code: bytes) -> RunResponse:
        with self._busy:
            if self._idle is not None:
                self._idle.cancel()
            reply = self._answer(number, code)
            self._idle = None if self._context.chain is None else threading.Timer(_CHAIN_WAIT_SECONDS, self._settle)
            if self._idle is not None:
                self._idle.start()
            return reply

    def _settle(self) -> None:
        with self._busy, np.errstate(all="ignore"):
            if self._idle is threading.current_thread():
                self._context.settle()

    def _answer(self, number: int, code: bytes) -> RunResponse:
        """A malformed batch is abandoned where it stops making sense. The session lives on."""
        context = self._context
        answers: list[Answer] = []
        try:
            self._run(code, answers)
        except (struct.error, DecodeError):
            context.report(context.spoil(InvalidArgument(f"batch {number} holds a malformed instruction"), 0))
        except InvalidArgument as error:
            context.report(context.spoil(InvalidArgument(f"batch {number} is malformed: {error}"), 0))
        unreported, context.unreported = context.unreported, None
        return RunResponse(number=number, answers=answers, failure=unreported.failure() if unreported else None)

    def _run(self, code: bytes, answers: list[Answer]) -> None:
        context, workspace = self._context, self._workspace
        values, table, word = workspace.values, workspace.declared, WORD.unpack_from
        missing, at, end = workspace.missing, 0, len(code)
        while at < end:
            (head,) = word(code, at)
            if head < 0:
                at += 8
                if values.pop(-head, None) is None:
                    workspace.release(-head)
            elif head:
                if (declared := table.get(head)) is None:
                    raise InvalidArgument(f"the signature {head} was not declared")
                words = declared.unpack(code, at)
                at += declared.size
                first = declared.first_operand
                operands = [*words[first:]]
                for position in declared.tensors:
                    operands[position] = values.get(operands[position]) or missing(operands[position], words[1])
                for position in declared.complex_numbers:
                    operands[position] = complex(*COMPLEX.unpack(operands[position]))
                # No name may keep a result or an operand alive past its release.
                if first == 3:
                    (values[words[2]],) = declared.runnable.run(context, operands, words[1])
                else:
                    values.update(zip(words[2:], declared.runnable.run(context, operands, words[1]), strict=False))
                del operands
                workspace.ops += 1
            else:
                _, length = COMMAND_HEAD.unpack_from(code, at)
                at += COMMAND_HEAD.size + length
                if at > end:
                    raise InvalidArgument("a command runs past its end")
                if answer := self._commands.run(Command.FromString(code[at - length : at])):
                    answers.append(answer)
                    if at < end:
                        raise InvalidArgument("a command that asks for an answer must end its batch")
