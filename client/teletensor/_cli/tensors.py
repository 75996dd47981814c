"""The commands for named tensors: `ls`, `put`, `get`, `rm` and `cache`."""

from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import typer

from teletensor._cli import output
from teletensor._cli.remote import Remote
from teletensor._core import structures
from teletensor._core.reading import fetch
from teletensor._core.session import connect
from teletensor._interop import files, formats
from teletensor._wire.downloads import DOWNLOAD
from teletensor_protocol import chunks, codec, dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Cancelled, InvalidArgument, LimitExceeded, NotFound, Unavailable, quote
from teletensor_protocol.limits import MAX_MESSAGE_BYTES, format_size
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.admin_pb2 import ClearCacheRequest, GetUsageRequest, RemoveTensorRequest
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub

_UPLOAD = "/teletensor.v1.TensorService/Upload"

_CALLS_AT_ONCE = 64
_BYTES_AT_ONCE = 128 * 2**20

_T = TypeVar("_T")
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
    tree: Annotated[bool, typer.Option("--tree", help="Bind named tensors as one tree, not each by itself.")] = False,
) -> None:
    """Upload a file."""
    contents, structure = formats.read(file)
    if tree or structure:
        with connect(**remote.options, device=device or None) as session:
            session.publish(name, structures.unflatten(contents, structure) if structure else contents, shared=shared)  # type: ignore[arg-type]
        _show(remote, _find(remote, name, ""))
        return
    arrays = {f"{name}/{key}": x for key, x in contents.items()} if isinstance(contents, dict) else {name: contents}
    with output.progress(name, sum(array.nbytes for array in arrays.values())) as count:
        headers = [pb.UploadHeader(name=full_name, device=device, shared=shared) for full_name in arrays]
        calls = [
            (x.nbytes, partial(_upload, remote, header, x, count))
            for header, x in zip(headers, arrays.values(), strict=True)
        ]
        stored = list(_overlapped(calls))
    _show(remote, stored)


def get(
    remote: Remote,
    name: Annotated[
        str, typer.Argument(help="The name of a tensor or a tree; if none has it, all those named NAME/KEY.")
    ],
    file: Annotated[
        Path | None, typer.Argument(help="A .npy, .npz, .safetensors or .pb file. Without it the values are printed.")
    ] = None,
    owner: Annotated[str, typer.Option(help="Read what this user has shared.", metavar="USER")] = "",
) -> None:
    """Download to a file, or print."""
    found = _find(remote, name, owner)
    total = sum(info.size_bytes for info in found)
    if file is None and total > MAX_MESSAGE_BYTES:
        raise LimitExceeded(f"{quote(name)} holds {format_size(total)}, which is too much to print; name a file")
    if found[0].name == name and found[0].HasField("tree"):
        _get_tree(remote, found[0], file, owner)
        return
    if any(info.HasField("tree") for info in found):
        raise InvalidArgument(f"some of the names under {quote(name)} are trees; get each by itself")
    with output.progress(name, total) as count:
        calls = [(info.size_bytes, partial(_download, remote, info, owner, count)) for info in found]
        with closing(_overlapped(calls)) as arrays:
            if file is None:
                results = list(zip(found, arrays, strict=True))
            else:
                sources = {
                    info.name.removeprefix(f"{name}/"): formats.Source(
                        dtypes.from_wire(info.data_type), info.size_bytes, arrays.__next__
                    )
                    for info in found
                }
                formats.write(file, sources[name] if found[0].name == name else sources)
    show_values(remote, results if file is None else [(info, None) for info in found])


def _get_tree(remote: Remote, info: pb.TensorInfo, file: Path | None, owner: str) -> None:
    """Through a session, which sees one binding of the name however long it takes."""
    with connect(**remote.options) as session:
        leaves, structure = session._lookup(info.name, owner)
        if file is not None:
            files.write(file, leaves, structure)
            _show(remote, [info])
            return
        results = []
        for key, array in fetch(leaves).items():
            leaf = pb.TensorInfo(name=f"{info.name}/{key}", shape=array.shape, data_type=dtypes.to_wire(array.dtype))
            leaf.device, leaf.size_bytes, leaf.shared = leaves[key].device.name, array.nbytes, info.shared
            results.append((leaf, array))
    show_values(remote, results)


def _overlapped(calls: Iterable[tuple[int, Callable[[], _T]]]) -> Generator[_T]:
    """The results in order of calls that move so many bytes. Many run at once, so that few round trips add up."""
    running: deque[tuple[int, Future[_T]]] = deque()
    threads = ThreadPoolExecutor(_CALLS_AT_ONCE)
    try:
        for size, call in calls:
            while running and (len(running) == _CALLS_AT_ONCE or size + sum(x for x, _ in running) > _BYTES_AT_ONCE):
                yield running.popleft()[1].result()
            running.append((size, threads.submit(call)))
        while running:
            yield running.popleft()[1].result()
    finally:
        threads.shutdown(wait=False)  # Closing the channel ends any that are left.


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


def cache(remote: Remote, clear: Annotated[bool, typer.Option("--clear", help="Empty it first.")] = False) -> None:
    """Show how much of your weights the server has cached."""
    admin = AdminServiceStub(remote.channel)
    if clear:
        admin.ClearCache(ClearCacheRequest())
    usage = admin.GetUsage(GetUsageRequest())
    size = sum(user.cached_bytes for user in usage.users if user.user == usage.server.user)
    if remote.json:
        output.print_json({"cached_bytes": size})
    else:
        typer.echo(format_size(size))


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
    rows = []
    for r in records:
        layout = ("tree", f"{r['tensors']:,} tensors") if "tensors" in r else (r["dtype"], r["shape"])
        rows.append((r["name"], *layout, format_size(r["size_bytes"]), r["device"], "yes" if r["shared"] else "no"))
    output.print_table(["NAME", "DTYPE", "SHAPE", "SIZE", "DEVICE", "SHARED"], rows, right=["SIZE"])


def _record(info: pb.TensorInfo) -> dict[str, Any]:
    """A result that has no name is nowhere on the server."""
    layout: dict[str, Any] = {"dtype": dtypes.from_wire(info.data_type).name, "shape": tuple(info.shape)}
    if info.HasField("tree"):
        layout = {"tensors": info.tree.tensors}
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
    if not (found := found or _leaf(remote, name, owner)):
        whose = f"the user {quote(owner)} shares" if owner else "there is"
        raise NotFound(f"{whose} no tensor named {quote(name)}")
    return found


def _leaf(remote: Remote, name: str, owner: str) -> list[pb.TensorInfo]:
    """One tensor of a tree is not listed, but can be read."""
    messages = remote.tensors.Download(pb.DownloadRequest(name=name, owner=owner))
    try:
        with remote.endpoint.translated():
            return [next(messages).header]
    except NotFound:
        return []
    finally:
        messages.cancel()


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

    method: Any = remote.channel.stream_unary(_UPLOAD)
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
