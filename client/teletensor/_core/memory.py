"""What `Session.memory` gives."""

from dataclasses import dataclass
from typing import NamedTuple

from teletensor._core.tables import table
from teletensor._wire import sites
from teletensor_protocol import holders
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1 import session_pb2 as pb

_KINDS = {
    pb.HOLDER_KIND_TENSORS: "tensors",
    pb.HOLDER_KIND_PROGRAMS: "programs",
    pb.HOLDER_KIND_NAMED_TENSORS: "named",
}
_SHOWN = 20


class Holder(NamedTuple):
    """The tensors, or the programs, that one line has made on one device and that are still held."""

    line: str
    """A file and a number, or a notebook's cell. Empty for named tensors and for overhead."""
    kind: str
    """`tensors`, `programs`, `named` or `overhead`."""
    device: str
    number: int
    """How many. Views count with the tensor whose storage they share."""
    memory_bytes: int
    spilled_bytes: int
    """The part of `memory_bytes` that the server has moved off the device."""
    description: str


class Peak(NamedTuple):
    """The most that the session has taken of a device at once, and the line that was running."""

    memory_bytes: int
    line: str


@dataclass(frozen=True, kw_only=True, repr=False)
class Memory:
    """What a session holds on its server. Printing it gives a table."""

    holders: list[Holder]
    """Largest first."""
    peaks: dict[str, Peak]
    """By device. Scratch space counts, but named tensors are the user's and not the session's."""

    @property
    def memory_bytes(self) -> int:
        return sum(holder.memory_bytes for holder in self.holders)

    @property
    def peak_bytes(self) -> int:
        """The devices' peaks together."""
        return sum(peak.memory_bytes for peak in self.peaks.values())

    def __repr__(self) -> str:
        rows = [(format_size(x.memory_bytes), x.device, x.description, x.line) for x in self.holders[:_SHOWN]]
        if rest := self.holders[_SHOWN:]:
            rows.append((format_size(sum(x.memory_bytes for x in rest)), "", f"{len(rest):,} more in .holders", ""))
        lines = [*table([">size", "<device", "<what", "<line"], rows), f"{format_size(self.memory_bytes)} in all"]
        for device, (size, line) in self.peaks.items():
            lines.append(f"peak on {device}: {format_size(size)}{line and f', at {line}'}")
        return "\n".join(lines)


def from_answer(answer: pb.Answer) -> Memory:
    found = [
        Holder(line, _KINDS.get(x.kind, "overhead"), x.device, x.count, x.size_bytes, x.spilled_bytes, holders.what(x))
        for line, x in holders.by_line(answer.holders, sites.place)
    ]
    peaks = {x.device: Peak(x.size_bytes, sites.place(x.site) if x.site else "") for x in answer.peaks}
    return Memory(holders=found, peaks=peaks)
