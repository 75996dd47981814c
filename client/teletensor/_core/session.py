"""Sessions: opening one, the one that is current, and the names that outlive it."""

from __future__ import annotations

import atexit
import os
import sys
import threading
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from numbers import Real
from types import TracebackType
from typing import Any, Self

from teletensor._core import signatures, tracing
from teletensor._core.handle import Device, Handle, Storage
from teletensor._core.host_data import from_host
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._wire import forks, private_server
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
from teletensor_protocol.v1.service_pb2 import ListTensorsRequest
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
        request = pb.CancelRequest(session=link.session, marker=marker)
        link.retry(lambda _: link.stub.Cancel(request, timeout=link.endpoint.silence))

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

    def publish(self, name: str, x: Any, *, shared: bool = False) -> Tensor:
        """Bind `name` to a copy of `x` that outlives the session, and return a handle to that copy.

        Handles to what the name was bound to before keep the older storage. With `shared`, other users may read it.
        """
        named = self._publish(name, x, shared=shared, if_absent=False)
        tracing.follow("publish", _no_gradient, [x], [named])
        return named

    def _publish(self, name: str, x: Any, *, shared: bool, if_absent: bool) -> Tensor:
        tracing.refuse_while_recording("publish", "return the tensor and publish it then")
        name = _text(name)
        if not isinstance(x, Tensor):
            x = from_host(x, None, self._default)
        source = (x if x.device.session is self else x.to_device(self._default))._handle
        source.kind.check_usable()
        publish = pb.Publish(name=name, source=source.id, shared=shared, if_absent=if_absent)
        return self._named(pb.Command(publish=publish), readonly=False)

    def lookup(self, name: str, *, owner: str | None = None) -> Tensor:
        """A handle to the storage that `name` is bound to; read-only if it is one that `owner` has shared."""
        lookup = pb.Lookup(name=_text(name), owner=_text(owner or ""))
        return self._named(pb.Command(lookup=lookup), readonly=lookup.owner not in ("", self._link.server.user))

    def _named(self, command: pb.Command, *, readonly: bool) -> Tensor:
        handle = Handle.new(self._default._kind(Spec.new((), dtypes.BOOL)), Storage(0, named=True))
        command.id = handle.id
        self._holds_names = True
        (info,) = self._link.ask(command).tensors
        spec = Spec.new(info.shape, dtypes.from_wire(info.data_type))._replace(readonly=readonly)
        handle.kind = self._devices[info.device]._kind(spec)
        return Tensor._of(handle)

    def names(self, *, owner: str | None = None) -> list[str]:
        """This user's names in order, or those that `owner` has shared."""
        self.sync()
        link, names = self._link, list[str]()
        request = ListTensorsRequest(owner=_text(owner or ""))
        while True:
            page = link.retry(lambda _: TensorServiceStub(link.channel).ListTensors(request))
            names += (info.name for info in page.tensors)
            if not page.next_page_token:
                return names
            request.page_token = page.next_page_token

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


def _text(name: str) -> str:
    if not isinstance(name, str):
        raise InvalidType(f"a name is a string, not {quote(name)}")
    try:
        return name.encode().decode()
    except UnicodeError:
        raise InvalidArgument(f"the name {quote(name)} is not valid Unicode") from None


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
