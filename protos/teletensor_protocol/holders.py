"""What holds memory, in words."""

from collections.abc import Callable, Iterable

from teletensor_protocol import dtypes
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1 import session_pb2 as pb

_NAMED_IN_ERRORS = 3
_COUNTED = {
    pb.HOLDER_KIND_TENSORS: "tensor",
    pb.HOLDER_KIND_PROGRAMS: "program",
    pb.HOLDER_KIND_NAMED_TENSORS: "named tensor",
}
_UNCOUNTED = {
    pb.HOLDER_KIND_OVERHEAD: "handles, signatures and transfers",
    pb.HOLDER_KIND_NAMES: "your named tensors",
    pb.HOLDER_KIND_OTHER_USERS: "other users' tensors",
}


def by_line(holders: Iterable[pb.Holder], place: Callable[[int], str]) -> list[tuple[str, pb.Holder]]:
    """Largest first, with those of one line added up. The line is empty for what has no site."""
    merged: dict[tuple[object, ...], tuple[str, pb.Holder]] = {}
    for holder in holders:
        line = place(holder.site) if holder.site else ""
        blank = pb.Holder(kind=holder.kind, device=holder.device, session=holder.session)
        _, total = merged.setdefault((line, holder.kind, holder.device, holder.session), (line, blank))
        total.count += holder.count
        total.size_bytes += holder.size_bytes
        total.spilled_bytes += holder.spilled_bytes
        if holder.largest.size_bytes >= total.largest.size_bytes:
            total.largest.CopyFrom(holder.largest)
    return sorted(merged.values(), key=lambda entry: -entry[1].size_bytes)


def what(holder: pb.Holder) -> str:
    """As in `3 tensors, up to float32 (64, 10)`."""
    if holder.kind == pb.HOLDER_KIND_OTHER_SESSION:
        return f"your other session {holder.session}"
    if holder.kind not in _COUNTED:
        return _UNCOUNTED.get(holder.kind, "something that this release does not know")
    text = f"{holder.count:,} {_COUNTED[holder.kind]}{'s' * (holder.count != 1)}"
    if holder.kind != pb.HOLDER_KIND_PROGRAMS:
        largest = f"{dtypes.from_wire(holder.largest.data_type)} {tuple(holder.largest.shape)}"
        text += f", {largest}" if holder.count == 1 else f", up to {largest}"
    return f"{text}, {format_size(holder.spilled_bytes)} spilled" if holder.spilled_bytes else text


def note(holders: pb.Holders, place: Callable[[int], str] = str) -> str:
    """What an error's message says of the largest."""
    named = [
        f"{format_size(holder.size_bytes)} on {holder.device} in {what(holder)}{line and f', from {line}'}"
        for line, holder in by_line(holders.largest, place)[:_NAMED_IN_ERRORS]
    ]
    return f" [largest holders{', at an earlier failure' * holders.earlier}: {'; '.join(named)}]" if named else ""
