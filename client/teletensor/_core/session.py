"""Sessions: opening one, the one that is current, and the names that outlive it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from pathlib import PurePath
from types import TracebackType
from typing import Any, Self

from numpy.typing import DTypeLike

from teletensor._core import bundles, host_data, memory, reading, signatures, structures, tracing
from teletensor._core.handle import Device, Handle, Storage
from teletensor._core.memory import Memory
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._wire import forks, private_server, sites
from teletensor._wire.endpoint import Endpoint
from teletensor._wire.link import Link, next_id
from teletensor._wire.private_server import PrivateServer
from teletensor_protocol import dtypes
from teletensor_protocol.credentials import File
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, quote
from teletensor_protocol.limits import DEFAULT_LEASE_SECONDS
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import encode_command
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.service_pb2 import ListFilesRequest, ListTensorsRequest
from teletensor_protocol.v1.service_pb2_grpc import TensorServiceStub
from teletensor_protocol.v1.tensor_pb2 import IntList


@dataclass(frozen=True, kw_only=True)
class Stats:
    """What a session has done so far, and what it holds on the server."""

    ops: int
    """Ops issued. A call of a recorded program or a loop is one."""
    round_trips: int
    """Waits for the server, not counting those of `stats` itself."""
    bytes_sent: int
    bytes_received: int
    tensors: int
    """Handles, views included."""
    memory_bytes: int
    """The storage that they keep alive, each counted once."""
    fallbacks: dict[str, int] = field(default_factory=dict, hash=False)
    """How often each op that the server cannot run has run on the client instead, by its name."""

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update({"fallbacks": {}} | attributes)  # Release 0.1.0 had none.


class Session:
    """A client's tensors on one server. Open it with `connect`; as a context manager it closes at the end."""

    def __init__(self, link: Link, device: str | None, private: PrivateServer | None) -> None:
        self._link = link
        self._private = private
        self._devices = {info.name: Device(self, link, info) for info in link.server.devices}
        self._default = next(iter(self._devices.values()))
        self._default = self.device(device)
        self._holds_names = False
        self._fallbacks: Counter[str] = Counter()
        self._variables: dict[str, Any] = {}

    @property
    def address(self) -> str:
        """Where the server listens."""
        return self._link.endpoint.address

    def device(self, name: str | None = None) -> Device:
        """The server's device of that name, or this session's default one."""
        if name is None:
            return self._default
        if not isinstance(name, str) or name not in self._devices:
            raise InvalidArgument(f"the server has no device {quote(name)}; it has {', '.join(self._devices)}")
        return self._devices[name]

    def devices(self) -> list[Device]:
        """All of the server's devices."""
        return list(self._devices.values())

    def sync(self) -> None:
        """Wait for all queued work, and raise the error of an in-place op that has failed."""
        self._link.ask(pb.Command(describe=IntList()))

    def cancel(self) -> None:
        """Stop queued work and running loops at the next op.

        Results that were not computed raise when they are read, and skipped writes never happen.
        """
        link, marker = self._link, next_id()
        link.check()
        link.outbox.put(encode_command(pb.Command(id=marker, end_cancel=pb.Nothing())))
        link.mishaps += 1
        request = pb.CancelRequest(session=link.session, marker=marker)
        link.retry(lambda: link.stub.Cancel(request, timeout=link.endpoint.silence))

    def stats(self) -> Stats:
        """Wait for all queued work, and count."""
        link = self._link
        answer = link.ask(pb.Command(stats=pb.Nothing()), counted=False)
        return Stats(
            ops=answer.ops,
            round_trips=link.round_trips,
            bytes_sent=link.bytes_sent,
            bytes_received=link.bytes_received,
            tensors=answer.count,
            memory_bytes=answer.memory_bytes,
            fallbacks=dict(self._fallbacks),
        )

    def memory(self, *, reset_peak: bool = False) -> Memory:
        """Wait for all queued work, and list what the session holds by the line that made it. It prints as a table.

        With `reset_peak`, the peak that the next call gives is that since this one.
        """
        return memory.from_answer(self._link.ask(pb.Command(memory=reset_peak), counted=False))

    def publish(self, name: str, x: Any, *, shared: bool = False) -> Any:
        """Bind `name` to a copy of `x` that outlives the session, and return a handle to that copy.

        `x` is a tensor, or a tree of them: dicts, lists and tuples, which may also hold numbers, strings and None, and
        anything with a `state_dict`. A tree is bound whole or not at all, and comes back as a tree of handles.

        Handles to what the name was bound to before keep the older storage. With `shared`, other users may read it.
        """
        if not structures.is_tree(x):
            named = self._publish(name, x, shared=shared, if_absent=False)
            tracing.follow("publish", _no_gradient, [x], [named])
            return named
        tracing.refuse_while_recording("publish", "return the tensors and publish them then")
        name, (leaves, structure) = _text(name), structures.flatten(x)
        sources = list(map(self._here, leaves.values()))
        ids = [source._handle.id for source in sources]
        tree = pb.PublishTree(name=name, shared=shared, structure=structure, keys=leaves, sources=ids)
        self._holds_names = True
        copies = bundles.ask(self._link, self._devices, pb.Command(publish_tree=tree), named=True).leaves
        tracing.follow("publish", _no_gradient, sources, list(copies.values()))
        return structures.unflatten(copies, structure)

    def _here(self, x: Any) -> Tensor:
        if (tensor := host_data.as_tensor(x)) is None:
            return host_data.from_host(x, None, self._default)
        tensor._handle.kind.check_usable()
        return tensor if tensor.device.session is self else tensor.to_device(self._default)

    def _publish(self, name: str, x: Any, *, shared: bool, if_absent: bool) -> Tensor:
        tracing.refuse_while_recording("publish", "return the tensor and publish it then")
        name, source = _text(name), self._here(x)
        publish = pb.Publish(name=name, source=source._handle.id, shared=shared, if_absent=if_absent)
        handle = Handle.new(source._handle.kind, Storage(0, named=True))
        self._holds_names = True
        (info,) = self._link.ask(pb.Command(id=handle.id, publish=publish)).tensors
        handle.kind = self._devices[info.device]._kind(Spec.new(info.shape, dtypes.from_wire(info.data_type)))
        return Tensor._of(handle)

    def lookup(self, name: str, *, owner: str | None = None) -> Any:
        """A handle to the storage that `name` is bound to, or a tree of them; read-only if `owner` has shared it."""
        return bundles.unpacked(self._lookup(name, owner))

    def _lookup(self, name: str, owner: str | None) -> structures.Flat:
        lookup = pb.Lookup(name=_text(name), owner=_text(owner or ""))
        readonly, self._holds_names = lookup.owner not in ("", self._link.server.user), True
        return bundles.ask(self._link, self._devices, pb.Command(lookup_tree=lookup), named=True, readonly=readonly)

    def names(self, *, owner: str | None = None) -> list[str]:
        """This user's names in order, or those that `owner` has shared."""
        self.sync()
        pages = self._pages("ListTensors", ListTensorsRequest(owner=_text(owner or "")))
        return [info.name for page in pages for info in page.tensors]

    def files(self) -> list[str]:
        """The paths, in order, of the tensor files that the server offers with `--files`."""
        return [path for page in self._pages("ListFiles", ListFilesRequest()) for path in page.paths]

    def _pages(self, method: str, request: Any) -> Iterator[Any]:
        call = getattr(TensorServiceStub(self._link.channel), method)
        while True:
            yield (page := self._link.retry(lambda: call(request)))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def load(self, path: str | os.PathLike[str], device: DeviceLike = None, *, dtype: DTypeLike | None = None) -> Any:
        """As `teletensor.load`, for one of the server's own `files`, whose bytes never cross the network.

        A sharded checkpoint comes as one dict. Name its index, its folder, or the file that it stands for.
        """
        tracing.refuse_while_recording("loading a server's file", "call it outside the function")
        place = resolve_device(device, self)
        if place.session is not self:
            raise InvalidArgument(f"{place!r} belongs to another session")
        text = (
            path.as_posix()
            if isinstance(path, PurePath)
            else os.fspath(path)
            if isinstance(path, os.PathLike)
            else path
        )
        data_type = None if dtype is None else dtypes.to_wire(dtypes.canonical(dtype))
        load = pb.Load(path=_text(text, "path"), device=place.name, data_type=data_type)
        command = pb.Command(load=load, site=sites.current())
        return bundles.unpacked(bundles.ask(self._link, self._devices, command, named=False))

    def delete(self, name: str) -> None:
        """Remove a name. Handles to its tensor keep working."""
        tracing.refuse_while_recording("delete", "call it outside the function")
        self._link.ask(pb.Command(delete=_text(name)))

    def checkpoint(self) -> None:
        """Wait for queued work, and for this user's named tensors to be on the server's disk as they are now.

        Only changes made in place need it. On a server without `--data-dir` it just waits.
        """
        tracing.refuse_while_recording("checkpoint", "call it outside the function")
        self._link.ask(pb.Command(checkpoint=pb.Nothing()))

    def close(self) -> None:
        """Wait for queued work, and for its changes to named tensors to be saved, then free the session's tensors.

        Raises if an in-place op has failed, or the server cannot write to its disk.
        """
        self._close(wait=True)

    def _close(self, *, wait: bool) -> None:
        if self not in _open:
            return
        until_saved = wait and self._must_finish
        try:
            if wait and not self._link.ended:
                reading.finish_fetches(self._link)
                self.sync()
        except (ConnectionError, KeyboardInterrupt):
            until_saved = False
            raise
        finally:
            with suppress(ValueError):  # Another thread may be closing it too.
                _open.remove(self)
            signatures.cache.clear()
            self._link.close(tell_server=self._private is None, until_saved=until_saved)
            if self._private is not None:
                self._private.stop()

    def __enter__(self) -> Self:
        current.stack += (self,)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: TracebackType | None) -> None:
        current.stack = tuple(session for session in current.stack if session is not self)
        if kind is None:
            self.close()
        else:
            with suppress(Error):
                self._close(wait=self._must_finish and issubclass(kind, Exception))

    @property
    def _must_finish(self) -> bool:
        """Whether queued work may change something that outlives the session."""
        return self._holds_names and self._private is None

    def __repr__(self) -> str:
        return f"Session({self.address!r}{', ended' if self._link.ended else ''})"


def _no_gradient(*_: object) -> list[None]:
    raise InvalidArgument("publish has no gradient; go on with the tensor that was given to it")


def _text(name: str, what: str = "name") -> str:
    if not isinstance(name, str):
        raise InvalidType(f"a {what} is a string, not {quote(name)}")
    try:
        return name.encode().decode()
    except UnicodeError:
        raise InvalidArgument(f"the {what} {quote(name)} is not valid Unicode") from None


class _Current(threading.local):
    stack: tuple[Session, ...] = ()


current = _Current()
_open: list[Session] = []
on_connect: list[Callable[[], None]] = []
_connecting = threading.Lock()


class _Default(int):
    """A number that can be told from an equal one which the caller gave."""


_DEFAULT_LEASE = _Default(DEFAULT_LEASE_SECONDS)


def connect(
    address: str | None = None,
    *,
    device: str | None = None,
    token: str | None = None,
    tls: bool = False,
    ca: File | None = None,
    cert: File | None = None,
    key: File | None = None,
    lease: float = _DEFAULT_LEASE,
) -> Session:
    """Open a new session.

    With no `address` that means `TELETENSOR_ADDRESS` if it is set, else a private server process that ends with
    the session. `device` is where new tensors go, by default the server's first. The session outlives a lost
    connection by `lease` seconds. The default gives way to a server that allows less.

    `token` says who you are. `tls` encrypts the connection, trusting the public authorities, or those in the PEM
    file `ca`. `cert` and `key` are the PEM files of a client certificate. Any of these files implies `tls`. Each of
    the five that is left out comes from its variable, such as `TELETENSOR_CA`; pass `""` to do without a token or a
    file. A private server needs no credentials, and they are ignored for it.
    """
    if not isinstance(lease, Real) or not lease > 0:
        raise InvalidArgument(f"a lease must be a positive number of seconds, not {quote(lease)}")
    forks.claim_grpc()
    if address is None:
        address = os.environ.get("TELETENSOR_ADDRESS") or None
    private = link = None
    try:
        if address is None:
            private = PrivateServer(device)
            endpoint, lease = private.endpoint, private_server.LEASE
        else:
            silence = min(max(lease / 4, 1), 10)
            endpoint = Endpoint.at(address, silence=silence, token=token, tls=tls, ca=ca, cert=cert, key=key)
        link = Link(endpoint, float(lease), or_less=lease is _DEFAULT_LEASE)
        session = Session(link, device, private)
    except BaseException:
        if link is not None:
            link.close(tell_server=True)
        if private is not None:
            private.stop()
        raise
    _open.append(session)
    for hook in on_connect.copy():
        hook()
    return session


def current_session() -> Session:
    """The innermost `with` of this thread, else the latest open session, else a new one."""
    for session in reversed(current.stack or _open):
        return session
    with _connecting:
        return _open[-1] if _open else connect()


def resolve_device(device: DeviceLike, session: Session | None = None) -> Device:
    """A name means that device of `session`, which is by default the current one."""
    return device if isinstance(device, Device) else (session or current_session()).device(device)


@atexit.register
def _close_all() -> None:
    for session in _open[::-1]:
        try:
            session._close(wait=session._must_finish)
        except Error as error:
            print(f"teletensor: while closing the session with {session.address}: {error}", file=sys.stderr)


def _disown_all() -> None:
    for session in _open:
        session._link.disown(forks.REFUSAL)
        if session._private is not None:
            session._private.let_go()
    # Collecting them would make gRPC touch connections that the parent is still using.
    _inherited.extend(_open)
    _open.clear()
    current.stack = ()


_inherited: list[Session] = []
forks.in_each_child(_disown_all)
