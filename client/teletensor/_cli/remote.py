"""What all commands share: the options that name a server, the connection, and how an error ends them."""

import inspect
import json
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import grpc
import typer

from teletensor._cli import output
from teletensor._wire.endpoint import DEFAULT_PORT, Endpoint
from teletensor_protocol.errors import Error, InvalidArgument, quote
from teletensor_protocol.v1.service_pb2_grpc import TensorServiceStub


@dataclass(frozen=True)
class Remote:
    """The first argument of each command. gRPC's errors are translated around the whole command."""

    options: dict[str, Any]
    """As `connect` takes them."""
    endpoint: Endpoint
    channel: grpc.Channel
    json: bool
    """Whether the output is for a script."""

    @property
    def tensors(self) -> Any:
        return TensorServiceStub(self.channel)


def _option(name: str, help: str, **more: Any) -> Any:
    variable = f"TELETENSOR_{name.upper()}"
    return typer.Option(f"--{name}", envvar=variable, help=help, rich_help_panel="Server", **more)


def connection_options(
    address: Annotated[str, _option("address", "HOST:PORT or unix:PATH.")] = f"localhost:{DEFAULT_PORT}",
    token: Annotated[str | None, _option("token", "The variable keeps it out of the list of processes.")] = None,
    tls: Annotated[bool, _option("tls", "Use TLS, as --ca and --cert also do.")] = False,
    ca: Annotated[Path | None, _option("ca", "The authorities to trust, as PEM.", metavar="FILE")] = None,
    cert: Annotated[Path | None, _option("cert", "This client's certificate.", metavar="FILE")] = None,
    key: Annotated[Path | None, _option("key", "The certificate's private key.", metavar="FILE")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON, for scripts.")] = False,
) -> None:
    """Declares the options that may stand before the command's name or after it."""


_SHARED = inspect.signature(connection_options).parameters


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """What Typer calls for `function(remote, ...)`: it takes the shared options in place of `remote`."""

    def connected(options: dict[str, Any], as_json: bool, arguments: dict[str, Any]) -> None:
        warnings.showwarning = lambda message, *_: output.complain(str(message))
        output.escape_the_unencodable()
        _check_text(arguments)
        endpoint = Endpoint.at(**options)
        with endpoint.channel() as channel, endpoint.translated():
            function(Remote(options, endpoint, channel, as_json), **arguments)

    return with_options(function, connected)


def with_options(
    declared: Callable[..., Any], act: Callable[[dict[str, Any], bool, dict[str, Any]], Any]
) -> Callable[..., Any]:
    """A command with the shared options, and the arguments of `declared` but its first.

    `act` gets the options of the connection, whether to write JSON, and those arguments.
    """

    def command(context: typer.Context, **arguments: Any) -> Any:
        shared = _merge(context, {name: arguments.pop(name) for name in _SHARED})
        as_json = shared.pop("as_json")
        try:
            return act(shared, as_json, arguments)
        except Error as error:
            if as_json:
                typer.echo(json.dumps({"error": {"reason": error.reason, "message": str(error)}}), err=True)
            else:
                output.complain(str(error))
            raise typer.Exit(1) from None

    context = inspect.signature(command).parameters["context"]
    own = list(inspect.signature(declared).parameters.values())[1:]
    parameters = [p.replace(kind=p.KEYWORD_ONLY) for p in (context, *own, *_SHARED.values())]
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    command.__doc__ = declared.__doc__
    return command


def _merge(context: typer.Context, after: dict[str, Any]) -> dict[str, Any]:
    """An option after the command's name wins over one before it, and that over the environment."""
    typed = {name for name in after if getattr(context.get_parameter_source(name), "name", "") == "COMMANDLINE"}
    return context.find_root().params | {name: after[name] for name in typed}


def _check_text(arguments: dict[str, Any]) -> None:
    """A shell can pass bytes that are no text, which a path may hold but a message cannot."""
    for argument in arguments.values():
        for word in argument if isinstance(argument, list) else [argument]:
            if isinstance(word, str) and word.encode(errors="replace").decode() != word:
                raise InvalidArgument(f"{quote(word)} is not valid Unicode")
