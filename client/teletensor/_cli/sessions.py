"""The command `sessions`."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer
from google.protobuf.message import Message
from rich.table import Table

from teletensor._cli import output
from teletensor._cli.remote import Remote
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub


def sessions(
    remote: Remote,
    kill: Annotated[str | None, typer.Option(metavar="ID", help="End this session and free its tensors.")] = None,
    kill_user: Annotated[
        str | None, typer.Option(metavar="USER", help="End all of this user's sessions, and stop their ops at once.")
    ] = None,
) -> None:
    """List your open sessions, or as an admin everyone's."""
    admin = AdminServiceStub(remote.channel)
    if kill_user is not None:
        if kill is not None:
            raise typer.BadParameter("give --kill or --kill-user, not both")
        ended = admin.EndWorker(pb.EndWorkerRequest(user=kill_user)).sessions
        if remote.json:
            output.print_json({"closed": list(ended)})
        return
    if kill is not None:
        admin.CloseSession(pb.CloseSessionRequest(id=kill))
        if remote.json:
            output.print_json({"closed": kill})
        return
    found = admin.ListSessions(pb.ListSessionsRequest()).sessions
    if remote.json:
        output.print_json(list(map(fields, found)))
    else:
        output.console().print(session_table(found))


def session_table(found: Iterable[pb.SessionInfo]) -> Table:
    numbers = ["AGE", "LEASE", "TENSORS", "MEMORY", "OPS"]
    rows = [
        (
            session.id,
            session.user,
            _state(session),
            format_duration(session.age_seconds),
            format_duration(session.lease_left_seconds),
            f"{session.tensors:,}",
            format_size(session.memory_bytes),
            f"{session.ops:,}",
        )
        for session in found
    ]
    return output.table(["SESSION", "USER", "STATE", *numbers], rows, right=numbers)


def _state(session: pb.SessionInfo) -> str:
    if session.running:
        return f"{session.running} {format_duration(session.running_seconds)}"
    if session.busy:
        return "busy"
    return "cut off" if session.HasField("connected") and not session.connected else "idle"


def fields(message: Message) -> dict[str, Any]:
    """Unlike protobuf's own JSON, this keeps zeros, and 64-bit integers as numbers."""
    return {field.name: getattr(message, field.name) for field in message.DESCRIPTOR.fields}


def format_duration(seconds: float) -> str:
    """The largest unit that gives at least 2, as in `90s` and `3h`."""
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * length:
            return f"{seconds // length:.0f}{unit}"
    return f"{seconds:.0f}s"
