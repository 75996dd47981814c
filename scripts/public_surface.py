"""Lists all that programs may depend on, and when run adds what is new to tests/public_surface.txt."""

import inspect
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
import typer

import teletensor as tt
import teletensor.dask
from scripts.op_reference import call_text, interface, is_function
from teletensor import _cli
from teletensor_protocol.op import TABLE
from teletensor_protocol.v1 import admin_pb2, peer_pb2, service_pb2, session_pb2, tensor_pb2, window_pb2
from teletensor_server.cli import serve

SNAPSHOT = Path(__file__).parent.parent / "tests" / "public_surface.txt"
_STUBS = (admin_pb2, peer_pb2, service_pb2, session_pb2, tensor_pb2, window_pb2)


def _python(title: str, thing: Any) -> Iterator[str]:
    home = getattr(thing, "__name__" if isinstance(thing, ModuleType) else "__module__", "")
    if thing is tt.ndarray and title != "tt.Tensor":
        yield f"{title} is Tensor"
    elif str(home).startswith("numpy") and not isinstance(thing, np.dtype):
        yield title  # Its details are those of whichever NumPy is installed.
    elif isinstance(thing, ModuleType):
        for name in vars(thing):
            if not name.startswith("_") or name in thing.__all__:
                yield from _python(f"{title}.{name}", getattr(thing, name))
    elif inspect.isclass(thing) and issubclass(thing, BaseException):
        yield f"{title} is a {', '.join(base.__name__ for base in thing.__bases__)}"
    elif inspect.isclass(thing):
        is_layer = tt.nn.Module in thing.__mro__[1:]
        yield f"{title} is a Module" if is_layer else title
        bases = [base for base in thing.__mro__ if "teletensor" in base.__module__]
        members = {name for base in (bases[: bases.index(tt.nn.Module)] if is_layer else bases) for name in vars(base)}
        members.discard("__annotate_func__")  # Python's own, from 3.14 on.
        members -= {"__setattr__", "__setstate__"} if thing is not tt.nn.Module else set()
        for name in members | set(getattr(thing, "__dataclass_fields__", ())):
            member = getattr(thing, name, None)
            made_by_users = name == "__init__" and thing not in (tt.Device, tt.Session, tt.Stats, tt.Tensor)
            special = (
                name.endswith("__") and name != "__init__" and inspect.isfunction(member) and thing is not tt.Stats
            )
            if not name.startswith("_") or made_by_users or special:
                yield from _python(f"{title}.{name}", member)
    else:
        yield call_text(title, thing).strip("`") if is_function(thing) else title


def _command(title: str, command: Any) -> Iterator[str]:
    yield title
    for parameter in command.params:
        if not getattr(parameter, "hidden", False):
            yield f"{title} {'/'.join(parameter.opts)} {parameter.envvar or ''}".strip()
    for name, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{title} {name}", inner)


def _wire(file: Any) -> Iterator[str]:
    for service in file.services_by_name.values():
        for method in service.methods:
            yield f"rpc {method.full_name} {method.input_type.name} {method.output_type.name}"
    for message in file.message_types_by_name.values():
        yield from (f"field {field.full_name} = {field.number}, type {field.type}" for field in message.fields)
    for enum in file.enum_types_by_name.values():
        yield from (f"enum {enum.full_name}.{value.name} = {value.number}" for value in enum.values)


def surface() -> set[str]:
    server = typer.Typer(add_completion=False)
    server.command()(serve)
    return {
        *_python("tt", tt),
        *(f"torch.teletensor.{name}" for name in torch.teletensor.__all__),
        # The unlisted ops too, since released SDKs issue them.
        *(f"op {name}: {'; '.join(interface(op))}".replace("`", "").strip() for name, op in TABLE.items()),
        *_command("teletensor", typer.main.get_command(_cli._build())),
        *_command("teletensor-server", typer.main.get_command(server)),
        *(line for stubs in _STUBS for line in _wire(stubs.DESCRIPTOR)),
    }


def promised() -> set[str]:
    return set(SNAPSHOT.read_text(encoding="utf-8").splitlines())


if __name__ == "__main__":
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(surface() | promised())), encoding="utf-8")
