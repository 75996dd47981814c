"""The commands for named tensors: `ls`, `put`, `get` and `rm`."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from teletensor._cli import output
from teletensor._cli.remote import Remote
from teletensor._interop import formats
from teletensor._wire.transfer import DOWNLOAD, UPLOAD
from teletensor_protocol import chunks, codec, dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Cancelled, InvalidArgument, LimitExceeded, NotFound, Unavailable, quote
from teletensor_protocol.limits import MAX_MESSAGE_BYTES, format_size
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.admin_pb2 import RemoveTensorRequest
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub

Count = Callable[[int], None]


def ls(
    remote: Remote,
    prefix: Annotated[str, typer.Argument(help="Only names that start with this.")] = "",
    owner: Annotated[str, typer.Option(help="What this user has shared; for an admin, all.", metavar="USER")] = "",
) -> None:
    """List named tensors."""
    _show(remote, list(_listing(remote, prefix, owner, unshared=True)))


def put(
    remote: Remote,
    name: Annotated[str, typer.Argument(help="The name to bind. A file's named tensors become NAME/KEY.")],
    file: Annotated[Path, typer.Argument(help="A .npy, .npz, .safetensors or .pb file.")],
    device: Annotated[str, typer.Option(help="By default the server's first.")] = "",
    shared: Annotated[bool, typer.Option("--shared", help="Let other users read it.")] = False,
) -> None:
    """Upload a file."""
    contents = formats.read(file)
    arrays = {f"{name}/{key}": x for key, x in contents.items()} if isinstance(contents, dict) else {name: contents}
    with output.progress(name, sum(array.nbytes for array in arrays.values())) as count:
        stored = [
            _upload(remote, pb.UploadHeader(name=full_name, device=device, shared=shared), array, count)
            for full_name, array in arrays.items()
        ]
    _show(remote, stored)


def get(
    remote: Remote,
    name: Annotated[str, typer.Argument(help="A tensor's name; if none has it, all those named NAME/KEY.")],
    file: Annotated[
        Path | None, typer.Argument(help="A .npy, .npz, .safetensors or .pb file. Without it the values are printed.")
    ] = None,
    owner: Annotated[str, typer.Option(help="Read what this user has shared.", metavar="USER")] = "",
) -> None:
    """Download to a file, or print."""
    found = _find(remote, name, owner)
    total = sum(info.size_bytes for info in found)
    if file is None:
        if total > MAX_MESSAGE_BYTES:
            raise LimitExceeded(f"{quote(name)} holds {format_size(total)}, which is too much to print; name a file")
        show_values(remote, [(info, _download(remote, info, owner, lambda _: None)) for info in found])
        return
    with output.progress(name, total) as count:
        sources = {
            info.name.removeprefix(f"{name}/"): formats.Source(
                dtypes.from_wire(info.data_type), info.size_bytes, partial(_download, remote, info, owner, count)
            )
            for info in found
        }
        formats.write(file, sources[name] if found[0].name == name else sources)
    _show(remote, found)


def rm(
    remote: Remote,
    names: Annotated[list[str], typer.Argument(help="The names to remove.")],
    owner: Annotated[str | None, typer.Option(help="For an admin: whose they are.", metavar="USER")] = None,
) -> None:
    """Remove names. Those that exist are removed even if another does not."""
    if owner == "":  # Most likely a script's variable that was never set.
        raise InvalidArgument("--owner is empty; leave it out to remove your own names")
    missing = []
    for name in dict.fromkeys(names):
        try:
            with remote.endpoint.translated():
                if owner is None:
                    remote.tensors.DeleteTensor(pb.DeleteTensorRequest(name=name))
                else:
                    AdminServiceStub(remote.channel).RemoveTensor(RemoveTensorRequest(owner=owner, name=name))
        except NotFound:
            missing.append(name)
    if missing:
        whose = "there is" if owner is None else f"the user {quote(owner)} has"
        raise NotFound(f"{whose} no tensor named {' or '.join(map(quote, missing))}")
    if remote.json:
        output.print_json(list(dict.fromkeys(names)))


def show_values(remote: Remote, results: Sequence[tuple[pb.TensorInfo, HostArray | None]]) -> None:
    """Print tensors, with their values where those are given. For people, long arrays lose their middle."""
    if remote.json:
        output.print_json([_record(info) | ({} if x is None else {"values": x.tolist()}) for info, x in results])
        return
    for info, array in results:
        if array is not None and info.name and len(results) > 1:
            typer.echo(f"{output.escape(info.name)}:")
        if array is not None:
            typer.echo(str(array))
    if stored := [info for info, array in results if array is None]:
        _show(remote, stored)


def _show(remote: Remote, infos: Sequence[pb.TensorInfo]) -> None:
    records = [_record(info) for info in infos]
    if remote.json:
        output.print_json(records)
        return
    rows = [
        (r["name"], r["dtype"], r["shape"], format_size(r["size_bytes"]), r["device"], "yes" if r["shared"] else "no")
        for r in records
    ]
    output.print_table(["NAME", "DTYPE", "SHAPE", "SIZE", "DEVICE", "SHARED"], rows, right=["SIZE"])


def _record(info: pb.TensorInfo) -> dict[str, Any]:
    """A result that has no name is nowhere on the server."""
    layout = {"dtype": dtypes.from_wire(info.data_type).name, "shape": tuple(info.shape)}
    if not info.name:
        return layout
    return {"name": info.name, **layout, "size_bytes": info.size_bytes, "device": info.device, "shared": info.shared}


def _listing(remote: Remote, prefix: str, owner: str, *, unshared: bool = False) -> Iterator[pb.TensorInfo]:
    request = pb.ListTensorsRequest(prefix=prefix, owner=owner, unshared=unshared)
    while True:
        page = remote.tensors.ListTensors(request)
        yield from page.tensors
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def _find(remote: Remote, name: str, owner: str) -> list[pb.TensorInfo]:
    first = next(_listing(remote, name, owner), None)  # A name sorts before all that start with it.
    found = [first] if first is not None and first.name == name else list(_listing(remote, f"{name}/", owner))
    if not found:
        whose = f"the user {quote(owner)} shares" if owner else "there is"
        raise NotFound(f"{whose} no tensor named {quote(name)}")
    return found


def _upload(remote: Remote, header: pb.UploadHeader, array: HostArray, count: Count) -> pb.TensorInfo:
    dtype = dtypes.canonical(array.dtype)
    header.shape[:], header.data_type = array.shape, dtypes.to_wire(dtype)
    # Row-major and little-endian a chunk at a time, so that a mapped file is never held whole.
    blocks: Any = np.nditer(
        array,
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[dtype],
        order="C",
        buffersize=chunks.CHUNK_BYTES // dtype.itemsize,
    )

    def messages() -> Iterator[bytes]:
        yield pb.UploadRequest(header=header).SerializeToString()
        for block in blocks:
            yield chunks.frame(codec.as_bytes(block).data)
            count(block.nbytes)

    method: Any = remote.channel.stream_unary(UPLOAD)
    return pb.UploadResponse.FromString(method(messages())).info


def _download(remote: Remote, info: pb.TensorInfo, owner: str, count: Count) -> HostArray:
    method: Any = remote.channel.unary_stream(DOWNLOAD)
    messages = method(pb.DownloadRequest(name=info.name, owner=owner).SerializeToString())
    header = pb.DownloadResponse.FromString(next(messages)).header
    if (header.shape, header.data_type) != (info.shape, info.data_type):
        raise Cancelled(f"{quote(info.name)} has just been bound to another tensor; try again")
    array = np.empty(tuple(header.shape), dtypes.from_wire(header.data_type))
    target, received = codec.as_bytes(array), 0
    for chunk in map(chunks.unframe, messages):
        target[received : received + len(chunk)] = chunk
        received += len(chunk)
        count(len(chunk))
    if received < len(target):
        raise Unavailable("the download ended early")
    return array
