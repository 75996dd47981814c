"""`profile`: where the time of a block of code goes."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from teletensor._core.session import Session, current_session
from teletensor._wire import sites
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1.session_pb2 import Command


class OpTime(NamedTuple):
    """How often an op ran, and the server's time in all of those runs."""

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

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update({"lines": {}} | attributes)  # Release 0.1.0 had none.

    def __str__(self) -> str:
        width = max(map(len, ["op", *self.ops]))
        lines = [f"{'op':<{width}}  {'calls':>9}  {'total ms':>10}  {'µs a call':>10}"]
        for name, (calls, seconds) in self.ops.items():
            lines.append(f"{name:<{width}}  {calls:>9,}  {seconds * 1e3:>10.2f}  {seconds / calls * 1e6:>10.1f}")
        if self.lines:
            lines.append(f"{'waits':>9}  {'total ms':>10}  line")
            lines += [f"{waits:>9,}  {seconds * 1e3:>10.2f}  {at}" for at, (waits, seconds) in self.lines.items()]
        lines.append(
            f"{sum(op.seconds for op in self.ops.values()) * 1e3:.1f} ms in ops, {self.seconds * 1e3:.1f} ms in all; "
            f"{self.waits:,} waits; {format_size(self.bytes_sent)} sent, {format_size(self.bytes_received)} received"
        )
        return "\n".join(lines)


@contextmanager
def profile(session: Session | None = None) -> Iterator[Profile]:
    """Measure the block: the server's time for each op, the lines that wait, and the bytes each way.

    It covers all threads of `session`, by default the current one, and waits at its start and at its end. On a
    GPU each op is waited for, which slows the block.
    """
    session = session or current_session()
    if session._link.waits is not None:
        raise InvalidArgument("this session is being profiled already")
    link, result = session._link, Profile()
    link.ask(Command(profile=True), counted=False)
    start, waits, sent, received = time.perf_counter(), link.round_trips, link.bytes_sent, link.bytes_received
    by_site: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0.0])
    try:
        link.waits = by_site
        yield result
    except BaseException:
        if not link.ended:
            link.send(Command(profile=False))
        raise
    finally:
        link.waits = None
    times = sorted(link.ask(Command(profile=False), counted=False).times, key=lambda op: -op.seconds)
    result.ops = {op.op: OpTime(op.calls, op.seconds) for op in times}
    result.seconds, result.waits = time.perf_counter() - start, link.round_trips - waits
    result.bytes_sent, result.bytes_received = link.bytes_sent - sent, link.bytes_received - received
    result.lines = _by_line(by_site.copy())


def _by_line(by_site: dict[int, list[float]]) -> dict[str, LineWait]:
    lines: dict[str, LineWait] = {}
    for site, (waits, seconds) in by_site.items():
        before = lines.get(place := sites.place(site), LineWait(0, 0.0))
        lines[place] = LineWait(before.waits + int(waits), before.seconds + seconds)
    return dict(sorted(lines.items(), key=lambda item: -item[1].seconds))
