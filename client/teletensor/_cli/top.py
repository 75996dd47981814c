"""The command `top`."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any

from rich.console import Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from teletensor._cli import output
from teletensor._cli.remote import Remote
from teletensor._cli.sessions import fields, format_duration, session_table
from teletensor_protocol import dtypes
from teletensor_protocol.errors import Timeout, Unavailable
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub

_INTERVAL_SECONDS = 1
_TIMEOUT_SECONDS = 10
_BAR_CELLS = 24


@dataclass(frozen=True)
class _Sample:
    usage: pb.GetUsageResponse
    sessions: list[pb.SessionInfo]
    rates: dict[str, float]
    """Each user's ops a second since the sample before."""


def top(remote: Remote) -> None:
    """Watch memory, sessions, the largest tensors and op rates; q quits. A pipe, or --json, gets one reading."""
    sample = _take(remote, None)
    if remote.json or not (sys.stdin.isatty() and sys.stdout.isatty()):
        time.sleep(_INTERVAL_SECONDS)
        sample = _take(remote, sample)
        if remote.json:
            output.print_json(_json(sample))
        else:
            output.console().print(_screen(remote, sample, "", sys.maxsize))
    else:
        with suppress(KeyboardInterrupt):
            _watch(remote, sample)


def _watch(remote: Remote, sample: _Sample) -> None:
    console, trouble, quit = output.console(), "", SimpleQueue[bool]()
    with _keys_without_enter(), Live(console=console, screen=True, auto_refresh=False) as live:
        threading.Thread(target=_wait_for_q, args=(quit,), daemon=True).start()
        while True:
            live.update(_screen(remote, sample, trouble, console.height), refresh=True)
            with suppress(Empty):
                quit.get(timeout=_INTERVAL_SECONDS)
                return
            try:
                with remote.endpoint.translated():
                    sample, trouble = _take(remote, sample), ""
            except (Unavailable, Timeout):
                trouble = "NO ANSWER"


def _wait_for_q(quit: SimpleQueue[bool]) -> None:
    """A closed terminal gives no bytes, or an error."""
    with suppress(OSError):
        while os.read(sys.stdin.fileno(), 1) not in (b"q", b"Q", b""):
            pass
    quit.put(True)


@contextmanager
def _keys_without_enter() -> Iterator[None]:
    """Windows has no such mode, and there q takes an Enter."""
    try:
        import termios
        import tty
    except ImportError:
        yield
        return
    terminal = sys.stdin.fileno()
    settings = termios.tcgetattr(terminal)
    try:
        tty.setcbreak(terminal)
        yield
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, settings)


def _take(remote: Remote, before: _Sample | None) -> _Sample:
    admin = AdminServiceStub(remote.channel)
    usage = admin.GetUsage(pb.GetUsageRequest(), timeout=_TIMEOUT_SECONDS)
    sessions = admin.ListSessions(pb.ListSessionsRequest(), timeout=_TIMEOUT_SECONDS).sessions
    rates = {}
    # After a restart the server's counts begin again.
    if before and (seconds := usage.uptime_seconds - before.usage.uptime_seconds) > 0:
        earlier = {user.user: user.ops for user in before.usage.users}
        rates = {user.user: max(user.ops - earlier.get(user.user, 0), 0) / seconds for user in usage.users}
    return _Sample(usage, sorted(sessions, key=lambda session: -session.memory_bytes), rates)


def _screen(remote: Remote, sample: _Sample, trouble: str, height: int) -> RenderableType:
    """The three lists share the lines that the devices leave, and each keeps its largest."""
    usage, server = sample.usage, sample.usage.server
    lengths = [len(usage.users), len(sample.sessions), len(usage.largest)]
    devices = _devices(usage)
    room = height - devices.row_count - 9
    shown = next((n for n in range(max(lengths), 0, -1) if sum(min(n, length) for length in lengths) <= room), 1)
    title = (
        f"{remote.endpoint.address} as {server.user}, up {format_duration(usage.uptime_seconds)}, "
        f"sessions: {len(sample.sessions)} of {server.limits.max_sessions}  "
    )
    heading = Text.assemble((output.escape(title), "bold"), (trouble, "bold red"), no_wrap=True)
    tables = [devices, _users(sample, shown), session_table(sample.sessions[:shown]), _largest(usage, shown)]
    return Group(heading, *(part for table in tables for part in ("", table)))


def _devices(usage: pb.GetUsageResponse) -> Table:
    rows = []
    for device in usage.server.devices:
        used, limit = device.memory_used_bytes, device.memory_limit_bytes
        share = used / max(limit, 1)
        bar = ("█" * round(share * _BAR_CELLS)).ljust(_BAR_CELLS, "░")
        rows.append((device.name, format_size(used), format_size(limit), f"{bar} {share:4.0%}"))
    if usage.server.HasField("spilled"):
        spilled, limits = usage.server.spilled, usage.server.limits
        most = format_size(limits.spill_limit_bytes) if limits.HasField("spill_limit_bytes") else ""
        if any(device.name.startswith("cuda") for device in usage.server.devices):
            rows.append(("spilled to host", format_size(spilled.host_bytes), "", ""))
        rows.append(("spilled to disk", format_size(spilled.disk_bytes), most, ""))
    return output.table(["DEVICE", "USED", "LIMIT", ""], rows, right=["USED", "LIMIT"])


def _users(sample: _Sample, shown: int) -> Table:
    devices = [device.name for device in sample.usage.server.devices]
    spills = sample.usage.server.HasField("spilled")
    numbers = [*devices, *["SPILLED"] * spills, "SESSIONS", "NAMES", "OPS/S"]
    rows = [
        (
            user.user,
            *(format_size(user.memory_bytes[device]) for device in devices),
            *[format_size(user.spilled.host_bytes + user.spilled.disk_bytes)] * spills,
            user.sessions,
            f"{user.names:,}",
            f"{sample.rates[user.user]:,.0f}" if sample.rates else "",
        )
        for user in sorted(sample.usage.users, key=lambda user: -sum(user.memory_bytes.values()))[:shown]
    ]
    return output.table(["USER", *numbers], rows, right=numbers)


def _largest(usage: pb.GetUsageResponse, shown: int) -> Table:
    rows = [
        (
            _clip(held.info.name) or f"(in {held.session})",
            held.user,
            held.info.device,
            _clip(f"{dtypes.from_wire(held.info.data_type)}{list(held.info.shape)}"),
            format_size(held.memory_bytes),
        )
        for held in usage.largest[:shown]
    ]
    return output.table(["TENSOR", "USER", "DEVICE", "TYPE", "MEMORY"], rows, right=["MEMORY"])


def _clip(text: str, width: int = 28) -> str:
    text = output.escape(text)
    return text if len(text) <= width else f"{text[: width - 1]}…"


def _json(sample: _Sample) -> dict[str, Any]:
    usage = sample.usage
    devices = [
        {"name": d.name, "memory_used_bytes": d.memory_used_bytes, "memory_limit_bytes": d.memory_limit_bytes}
        for d in usage.server.devices
    ]
    users = [
        fields(user)
        | {"memory_bytes": dict(user.memory_bytes), "spilled": fields(user.spilled)}
        | {"ops_per_second": sample.rates.get(user.user, 0)}
        for user in usage.users
    ]
    largest = [
        {
            "name": held.info.name or None,
            "session": held.session or None,
            "user": held.user,
            "device": held.info.device,
            "dtype": dtypes.from_wire(held.info.data_type).name,
            "shape": list(held.info.shape),
            "memory_bytes": held.memory_bytes,
        }
        for held in usage.largest
    ]
    sessions, spilled = list(map(fields, sample.sessions)), fields(usage.server.spilled)
    return {"devices": devices, "spilled": spilled, "users": users, "sessions": sessions, "largest": largest}
