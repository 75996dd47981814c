"""The time that a session's calls take, while it is profiled."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from teletensor_protocol.spec import Shape, Spec
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.tensor_pb2 import IntList

_MAX_KINDS = 2**16
_MAX_EVENTS = 2**18
_MAX_SHAPES = 8


class _Kind(NamedTuple):
    op: str
    device: str
    site: int = 0
    shapes: tuple[Shape, ...] = ()


@dataclass(slots=True)
class _Total:
    position: int
    calls: int = 0
    seconds: float = 0.0


class Profile:
    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._totals: dict[_Kind, _Total] = {}
        self._events = pb.Timeline()

    def add(self, op: str, device: str, specs: Sequence[Spec | None], site: int, start: float, seconds: float) -> None:
        shapes = islice((spec.shape for spec in specs if spec and not spec.number), _MAX_SHAPES)
        kind, totals, events = _Kind(op, device, site, tuple(shapes)), self._totals, self._events
        if len(totals) >= _MAX_KINDS and kind not in totals:
            kind = _Kind(op, device)
        total = totals.get(kind) or totals.setdefault(kind, _Total(len(totals)))
        total.calls += 1
        total.seconds += seconds
        if len(events.kinds) < _MAX_EVENTS:
            events.kinds.append(total.position)
            events.starts.append(start - self._start)
            events.durations.append(seconds)

    def by_op(self) -> list[pb.OpTime]:
        times: dict[str, pb.OpTime] = {}
        for kind, total in self._totals.items():
            of_op = times.setdefault(kind.op, pb.OpTime(op=kind.op))
            of_op.calls += total.calls
            of_op.seconds += total.seconds
        return list(times.values())

    def timeline(self) -> pb.Timeline:
        timeline = pb.Timeline()
        timeline.CopyFrom(self._events)
        for (op, device, site, shapes), total in self._totals.items():
            lists = [IntList(values=shape) for shape in shapes]
            timeline.times.add(op=op, device=device, site=site, shapes=lists, calls=total.calls, seconds=total.seconds)
        return timeline
