"""The encoding of a session's instructions, which `RunRequest.code` in session.proto specifies."""

import struct
from collections.abc import Sequence
from functools import lru_cache

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.spec import Spec, check_shape
from teletensor_protocol.v1.session_pb2 import Command, Layout

ENCODING = 2
"""The latest. A server speaks all from 1 on."""
INLINE_BYTES = 2**18
"""Tensors up to this size ride in the stream."""

WORD = struct.Struct("<q")
COMMAND_HEAD = struct.Struct("<qQ")
COMPLEX = struct.Struct("<dd")

_SHORT_LAYOUT_BYTES = 128
_SHORT_CALL_CODES = 32
_shared_struct = lru_cache(maxsize=1024)(struct.Struct)
_NUMBER_CODES = {"b": "q", "i": "q", "u": "Q", "f": "d", "c": f"{COMPLEX.size}s"}


def call_format(results: int, operands: Sequence[Spec | None]) -> struct.Struct:
    """The words of a call: its id, its site, the results' ids and the operands."""
    codes = "".join([_NUMBER_CODES[spec.kind] if spec and spec.number else "q" for spec in operands])
    words = f"<qQ{results}q{codes}"
    return _shared_struct(words) if len(codes) <= _SHORT_CALL_CODES else struct.Struct(words)


def complex_numbers(operands: Sequence[Spec | None]) -> list[int]:
    """The positions of the operands that a call carries as `COMPLEX` bytes."""
    return [i for i, spec in enumerate(operands) if spec and spec.number and spec.kind == "c"]


def encode_command(command: Command) -> bytes:
    body = command.SerializeToString()
    return COMMAND_HEAD.pack(0, len(body)) + body


def encode_layout(spec: Spec | None) -> Layout:
    if spec is None:
        return Layout(absent=True)
    return Layout(
        shape=spec.shape,
        stride=spec.strides,
        data_type=dtypes.to_wire(spec.dtype),
        readonly=spec.readonly,
        weak=spec.weak,
        number=spec.number,
    )


def decode_layout(layout: Layout) -> Spec | None:
    """The spec that a client claims. Each call checks its tensors against the claim."""
    code = layout.SerializeToString()
    return _decode_short_layout(code) if len(code) <= _SHORT_LAYOUT_BYTES else _decode_layout(layout)


@lru_cache(maxsize=1024)
def _decode_short_layout(code: bytes) -> Spec | None:
    return _decode_layout(Layout.FromString(code))


def _decode_layout(layout: Layout) -> Spec | None:
    if layout.absent:
        return None
    shape = check_shape(layout.shape[:])
    if len(layout.stride) != len(shape) or (shape and (layout.number or layout.weak)):
        raise InvalidArgument(f"a declared layout of shape {shape} is malformed")
    dtype = dtypes.from_wire(layout.data_type)
    return Spec(shape, dtype, tuple(layout.stride[:]), layout.readonly, layout.weak, layout.number)


def declared_weight(results: int, operands: int) -> int:
    """What a signature takes of the bounded table, in units of about one operand."""
    return 64 + results + operands
