"""Signatures: all of a call but its data. Each is checked and declared once, then kept in a bounded cache."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import zip_longest
from typing import Any

import numpy as np

from teletensor._core import costs
from teletensor._core.handle import Device, Kind
from teletensor._wire.link import Link, next_id
from teletensor._wire.pace import Cost
from teletensor_protocol import codec, stream
from teletensor_protocol.errors import Error, Overflow
from teletensor_protocol.op import Op
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import session_pb2 as pb

_MAX_WEIGHT = 2**18


class Routine:
    """Something that the server has been told of, and that one instruction calls.

    The server forgets it when it is collected, which cannot happen while a thread is still using it.
    """

    waits = False
    """Whether the caller waits for each call, to learn of a failure or of the results' shapes."""

    def __init__(
        self,
        link: Link,
        declaration: pb.Command,
        operands: Sequence[Spec | None],
        kinds: Sequence[Kind],
        writes: Sequence[int],
        cost: Cost | None,
        viewed: Sequence[int] = (),
    ) -> None:
        self.link = link
        self.cost = cost
        """None if it is small."""
        self.results = tuple(zip_longest(kinds, viewed[: len(kinds)]))
        """The kind of each, and the position of the operand whose storage it shares, or None."""
        self.writes = tuple(writes)
        """The positions of the operands that it changes."""
        self.id = declaration.id = next_id()
        words = stream.call_format(len(kinds), operands)
        self.format, self.pack = words.format, words.pack
        link.outbox.own(self, self.id)
        link.send(declaration)


class Signature(Routine):
    def __init__(
        self, op: Op, specs: Sequence[Spec | None], attrs: Mapping[str, Any], device: Device, out: Spec | None
    ) -> None:
        self.op = op
        self.attrs = attrs
        self.plan = plan = op.plan(specs, attrs, device._supported, out)
        self.ranges = _ranges(plan, specs)
        kinds = [device._kind(spec) for spec in plan.results] if out is None else []
        writes = op.changed(specs, attrs, out)
        viewed = [0] if plan.donates else [view.operand for view in plan.views]
        self.waits = plan.dynamic or op.waits
        self.weight = stream.declared_weight(len(kinds), len(specs))
        command = pb.Command()
        command.declare.MergeFromString(_encoded(op, specs, attrs, device, out, len(kinds)))
        cost = costs.of_call(op, specs, plan, device)
        super().__init__(device._link, command, specs if out is None else [*specs, out], kinds, writes, cost, viewed)

    def check_numbers(self, words: Sequence[Any]) -> None:
        """Refuse on the calling line an integer that the server would refuse later."""
        try:
            for position, low, high, refuse in self.ranges:
                if not low <= words[position] <= high:
                    refuse(words[position])
        except Error as error:
            raise self.op.blame(error) from None


def _encoded(
    op: Op, specs: Sequence[Spec | None], attrs: Mapping[str, Any], device: Device, out: Spec | None, results: int
) -> bytes:
    """A `pb.Signature` in parts, most of which it shares with others. Protobuf reads joined messages as one."""
    parts = [_encoded_head(op.name, device.name, results), *map(_encoded_operand, specs)]
    for name, value in attrs.items():
        # Zeros may be equal and yet differ in sign.
        encode = _encoded_attribute.__wrapped__ if type(value) is float else _encoded_attribute
        parts.append(encode(name, value))
    if out is not None:
        parts.append(pb.Signature(out=stream.encode_layout(out)).SerializeToString())
    return b"".join(parts)


@lru_cache(maxsize=1024)
def _encoded_head(op: str, device: str, results: int) -> bytes:
    return pb.Signature(op=op, device=device, results=results).SerializeToString()


@lru_cache(maxsize=1024)
def _encoded_operand(spec: Spec | None) -> bytes:
    return pb.Signature(operands=[stream.encode_layout(spec)]).SerializeToString()


@lru_cache(maxsize=1024, typed=True)
def _encoded_attribute(name: str, value: object) -> bytes:
    return pb.Signature(attrs={name: codec.encode_scalar(value)}).SerializeToString()


def _overflow(dtype: object, number: int) -> None:
    raise Overflow(f"the number {number} does not fit {dtype}")


def _ranges(plan: Plan, specs: Sequence[Spec | None]) -> Sequence[tuple[int, int, int, Callable[[int], object]]]:
    numbers = {i: spec for i, spec in enumerate(specs) if spec and spec.number and spec.kind in "iu"}
    if not numbers:
        return ()
    views = [*plan.views, plan.narrow] if plan.narrow else plan.views
    terms = [term for view in views for term in view.terms if term.operand in numbers]
    ranges: list[tuple[int, int, int, Callable[[int], object]]] = [
        (term.operand, term.low, term.high, term.offset) for term in terms
    ]
    for position, spec in numbers.items():
        cast = plan.cast(position)
        if spec.weak and isinstance(cast, np.dtype) and cast.kind in "iu" and cast != spec.dtype:
            ranges.append((position, np.iinfo(cast).min, np.iinfo(cast).max, partial(_overflow, cast)))
    return ranges


class _Cache(dict[Hashable, Signature]):
    """Starts afresh when it is full, which costs a busy signature one more declaration."""

    weight = 0

    def add(self, key: Hashable, signature: Signature) -> None:
        if self.weight + signature.weight > _MAX_WEIGHT:
            self.clear()
            self.weight = 0
        self[key] = signature
        self.weight += signature.weight


cache = _Cache()
