"""The command `exec`: one op on named tensors, numbers and small arrays."""

import json
from typing import Annotated, Any

import typer

from teletensor._cli.remote import Remote
from teletensor._cli.tensors import show_values
from teletensor._core.host_data import host_array
from teletensor_protocol import codec
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.limits import MAX_MESSAGE_BYTES
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.tensor_pb2 import Scalar


def execute(
    remote: Remote,
    op: Annotated[str, typer.Argument(help="A name that the command ops lists.")],
    inputs: Annotated[
        list[str] | None, typer.Argument(help="Each is a name, or JSON: a number, an array, or null for absent.")
    ] = None,
    attr: Annotated[
        list[str] | None, typer.Option("--attr", "-a", help="An attribute, such as axis=0.", metavar="NAME=VALUE")
    ] = None,
    output: Annotated[
        list[str] | None, typer.Option("--output", "-o", help="A name for each result.", metavar="NAME")
    ] = None,
    out: Annotated[str, typer.Option(help="Write the result into this tensor, in place.", metavar="NAME")] = "",
    device: Annotated[str, typer.Option(help="By default that of the named inputs.")] = "",
) -> None:
    """Run one op. Results that get no name are printed."""
    request = pb.ExecuteRequest(
        op=op,
        inputs=[_input(word) for word in inputs or ()],
        attrs=_attributes(remote, op, attr or []),
        outputs=output,
        out=out,
        device=device,
        raw=True,
        max_reply_bytes=MAX_MESSAGE_BYTES,
    )
    show_values(remote, [_result(result) for result in remote.tensors.Execute(request).outputs])


def _value(word: str) -> Any:
    """A word that is not JSON stands for itself."""
    try:
        return json.loads(word)
    except (ValueError, RecursionError):
        return word


def _scalar(value: Any, word: str) -> Scalar:
    try:
        if not isinstance(value, dict):
            return codec.encode_scalar(tuple(value) if isinstance(value, list) else value)
    except (TypeError, ValueError):
        pass
    raise InvalidArgument(f"{quote(word)} is not a number or a list of integers that fit 64 bits, nor text")


def _input(word: str) -> pb.Input:
    match value := _value(word):
        case None:
            return pb.Input()
        case str() if word.startswith("-"):
            raise typer.BadParameter(f"there is no option {quote(word)}; a name like it needs JSON's double quotes")
        case str():
            return pb.Input(name=_scalar(value, word).string_value)
        case list():
            return pb.Input(tensor=codec.encode_tensor(host_array(value), raw=True))
        case _:
            return pb.Input(scalar=_scalar(value, word))


def _attributes(remote: Remote, op: str, settings: list[str]) -> dict[str, Scalar]:
    listed = remote.tensors.ListOps(pb.ListOpsRequest()).ops if settings else ()
    # The index `0` is text, though it reads as a number.
    textual = {a.name for info in listed if info.name == op for a in info.attributes if a.type == "string"}
    attributes = {}
    for setting in settings:
        name, equals, word = setting.partition("=")
        if not equals:
            raise typer.BadParameter(f"{quote(setting)} is not NAME=VALUE", param_hint="--attr")
        attributes[name] = _scalar(word if name in textual else _value(word), word)
    return attributes


def _result(result: pb.Output) -> tuple[pb.TensorInfo, HostArray | None]:
    if result.HasField("info"):
        return result.info, None
    array = codec.decode_tensor(result.tensor)
    return pb.TensorInfo(shape=array.shape, data_type=result.tensor.data_type), array
