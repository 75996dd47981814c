"""`profile`: where the time of a block of code goes."""

import os
import time
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teletensor._core.session import Session, current_session
from teletensor._core.tables import table
from teletensor._transforms import chrome_trace
from teletensor._transforms.chrome_trace import CLIENT, SERVER, Span
from teletensor._wire import sites
from teletensor._wire.link import Waits, next_id
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.limits import format_size
from teletensor_protocol.spec import Shape
from teletensor_protocol.v1.session_pb2 import Command, Timeline
from teletensor_protocol.v1.tensor_pb2 import IntList

_SHOWN = 20


class OpTime(NamedTuple):
    """How often an op ran, and the server's time in all of those runs."""

    calls: int
    seconds: float


class ShapeTime(NamedTuple):
    """The runs of one op from one line, on tensors of the same shapes."""

    line: str
    op: str
    shapes: tuple[Shape, ...]
    calls: int
    seconds: float


class LineWait(NamedTuple):
    """A line's round trips, and its time in them and in being held back while the server caught up."""

    waits: int
    seconds: float


@dataclass(kw_only=True)
class Profile:
    """Filled in at the end of the block. Printing it gives a table."""

    ops: dict[str, OpTime] = field(default_factory=dict)
    """By op name, slowest first, those inside programs and loops included. Fused ops share their time evenly."""
    seconds: float = 0.0
    """The block's time on the client's clock, until all of its work had run."""
    waits: int = 0
    """Round trips to the server."""
    bytes_sent: int = 0
    bytes_received: int = 0
    lines: dict[str, LineWait] = field(default_factory=dict)
    """The lines that waited, by file and number, longest first."""

    by_line: dict[str, OpTime] = field(default_factory=dict)
    """The server's time by the line that issued the ops, slowest first."""
    by_shape: list[ShapeTime] = field(default_factory=list)
    """The same, for each op of a line and each set of shapes."""
    _spans: list[Span] = field(default_factory=list, repr=False)

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(vars(Profile()) | attributes)  # Release 0.1.0 had fewer.

    def __str__(self) -> str:
        times = [">calls", ">total ms", ">µs a call"]
        lines = table(["<op", *times], [(name, *_cells(*time)) for name, time in self.ops.items()])
        if self.by_shape:
            rows = [(*_cells(x.calls, x.seconds), x.op, _text(x.shapes), x.line) for x in self.by_shape[:_SHOWN]]
            if rest := self.by_shape[_SHOWN:]:
                total = _cells(sum(x.calls for x in rest), sum(x.seconds for x in rest))
                rows.append((*total, "", "", f"{len(rest):,} more in .by_shape"))
            lines += ["", *table([*times, "<op", "<shapes", "<line"], rows)]
        if self.lines:
            waited = [(f"{waits:,}", f"{seconds * 1e3:.2f}", at) for at, (waits, seconds) in self.lines.items()]
            lines += ["", *table([">waits", ">total ms", "<line"], waited)]
        lines.append(
            f"{sum(op.seconds for op in self.ops.values()) * 1e3:.1f} ms in ops, {self.seconds * 1e3:.1f} ms in all; "
            f"{self.waits:,} waits; {format_size(self.bytes_sent)} sent, {format_size(self.bytes_received)} received"
        )
        return "\n".join(lines)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the server's ops and the client's waits on one timeline, for Perfetto or chrome://tracing."""
        calls, traced = sum(op.calls for op in self.ops.values()), sum(span.process == SERVER for span in self._spans)
        if traced < calls:
            why = "a trace has no room for more" if traced else "the server is too old to time them one by one"
            warnings.warn(f"the trace has {traced:,} of the {calls:,} ops: {why}", stacklevel=sites.stacklevel())
        chrome_trace.write(path, self._spans)


def _cells(calls: int, seconds: float) -> tuple[str, str, str]:
    return f"{calls:,}", f"{seconds * 1e3:.2f}", f"{seconds / calls * 1e6:.1f}"


def _text(shapes: Iterable[Shape]) -> str:
    return " ".join(map(str, shapes))


@contextmanager
def profile(session: Session | None = None) -> Iterator[Profile]:
    """Measure the block: the server's time by op, line and shape, the lines that wait, and the bytes each way.

    It covers all threads of `session`, by default the current one, and waits at its start and at its end. On a
    GPU each op is waited for, which slows the block.
    """
    session = session or current_session()
    if session._link.waits is not None:
        raise InvalidArgument("this session is being profiled already")
    link, result, waited = session._link, Profile(), Waits()
    link.ask(Command(describe=IntList()), counted=False)
    asked = time.perf_counter()
    link.ask(Command(profile=True), counted=False)
    start, waits, sent, received = time.perf_counter(), link.round_trips, link.bytes_sent, link.bytes_received
    try:
        link.waits = waited
        yield result
    except BaseException:
        if not link.ended:
            link.send(Command(profile=False))
        raise
    finally:
        link.waits = None
    answer = link.ask(Command(id=next_id(), profile=False), counted=False)
    result.ops = {op.op: OpTime(op.calls, op.seconds) for op in sorted(answer.times, key=lambda op: -op.seconds)}
    result.seconds, result.waits = time.perf_counter() - start, link.round_trips - waits
    result.bytes_sent = link.bytes_sent - sent
    result.bytes_received = link.bytes_received - received - answer.timeline.ByteSize()
    by_site = waited.by_site.copy().items()
    result.lines = {at: LineWait(*total) for at, total in _totals((sites.place(site), *x) for site, x in by_site)}
    # The server's clock has started about halfway through the round trip that asked for it.
    _add_timeline(result, answer.timeline, (start - asked) / 2)
    for thread, site, began, seconds in waited.spans.copy():
        result._spans.append(Span(CLIENT, thread, "wait", began - asked, seconds, {"line": sites.place(site)}))


def _add_timeline(result: Profile, timeline: Timeline, offset: float) -> None:
    times = list(timeline.times)
    keys = [(sites.place(x.site) if x.site else "", x.op, tuple(tuple(s.values) for s in x.shapes)) for x in times]
    totals = _totals((key, x.calls, x.seconds) for key, x in zip(keys, times, strict=True))
    result.by_shape = [ShapeTime._make(key + total) for key, total in totals]
    result.by_line = {
        at: OpTime(*total) for at, total in _totals((x.line, x.calls, x.seconds) for x in result.by_shape)
    }
    kinds = [
        (x.device, op, {"line": line, "shapes": _text(shapes)})
        for x, (line, op, shapes) in zip(times, keys, strict=True)
    ]
    for kind, start, seconds in zip(timeline.kinds, timeline.starts, timeline.durations, strict=True):
        device, op, details = kinds[kind]
        result._spans.append(Span(SERVER, device, op, offset + start, seconds, details))


def _totals(rows: Iterable[tuple[Any, ...]]) -> list[tuple[Any, tuple[int, float]]]:
    """The sums of the counts and the seconds that follow each key, slowest first."""
    totals: dict[Any, tuple[int, float]] = {}
    for key, count, seconds in rows:
        before = totals.get(key, (0, 0.0))
        totals[key] = before[0] + count, before[1] + seconds
    return sorted(totals.items(), key=lambda item: -item[1][1])
