"""Decodes a batch, and runs one instruction after another."""

import struct
from time import monotonic_ns

from google.protobuf.message import DecodeError

from teletensor_protocol.errors import InvalidArgument, LimitExceeded
from teletensor_protocol.stream import COMMAND_HEAD, COMPLEX, WORD
from teletensor_protocol.v1.session_pb2 import Answer, Command, RunResponse
from teletensor_server.runtime.activity import SINCE, TASK
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker.commands import Commands


def interpret(number: int, code: bytes, context: OpContext, table: IdTable, commands: Commands) -> RunResponse:
    """A malformed batch is abandoned where it stops making sense. The session lives on."""
    answers: list[Answer] = []
    try:
        _run(code, context, table, commands, answers)
    except (struct.error, DecodeError):
        context.report(context.spoil(InvalidArgument(f"batch {number} holds a malformed instruction"), 0))
    except (InvalidArgument, LimitExceeded) as error:
        context.report(context.spoil(InvalidArgument(f"batch {number} is malformed: {error}"), 0))
    unreported, context.unreported = context.unreported, None
    return RunResponse(number=number, answers=answers, failure=unreported.failure() if unreported else None)


def _run(code: bytes, context: OpContext, table: IdTable, commands: Commands, answers: list[Answer]) -> None:
    values, declarations, word = table.values, table.declared, WORD.unpack_from
    missing, at, end, activity = table.missing, 0, len(code), context.activity.cells
    while at < end:
        (head,) = word(code, at)
        if head < 0:
            at += 8
            if values.pop(-head, None) is None:
                table.release(-head)
        elif head:
            declared = declarations.get(head) or table.recheck(head)
            activity[SINCE], activity[TASK] = monotonic_ns(), declared.task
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
            table.ops += 1
        else:
            _, length = COMMAND_HEAD.unpack_from(code, at)
            at += COMMAND_HEAD.size + length
            if at > end:
                raise InvalidArgument("a command runs past its end")
            if answer := commands.run(Command.FromString(code[at - length : at])):
                answers.append(answer)
                if at < end:
                    raise InvalidArgument("a command that asks for an answer must end its batch")
