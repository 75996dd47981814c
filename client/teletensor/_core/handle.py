"""What the client knows of a tensor on the server."""

from __future__ import annotations

from typing import TYPE_CHECKING

from teletensor._wire.link import Link, next_id
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.service_pb2 import DeviceInfo

if TYPE_CHECKING:
    from teletensor._core.session import Session

_MAX_KINDS = 8192


class Device:
    """One device of one session's server. Get it from `session.device(name)` or `x.device`."""

    def __init__(self, session: Session, link: Link, info: DeviceInfo) -> None:
        self._session = session
        self._link = link
        self._name = info.name
        self._dtypes = tuple(dtype for dtype in dtypes.ALL if dtypes.to_wire(dtype) in info.data_types)
        self._supported = frozenset(self._dtypes)
        self._kinds: dict[Spec, Kind] = {}

    @property
    def session(self) -> Session:
        """The session that this device belongs to."""
        return self._session

    @property
    def name(self) -> str:
        """`cpu`, `torch-cpu` or `cuda:N`."""
        return self._name

    def __str__(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"Device({self._name!r} at {self._session.address})"

    def __deepcopy__(self, memo: object) -> Device:
        return self

    def _kind(self, spec: Spec) -> Kind:
        kind = self._kinds.get(spec)
        if kind is None:
            if len(self._kinds) >= _MAX_KINDS:
                self._kinds.clear()
            kind = self._kinds[spec] = Kind(self, spec)
        return kind


class Kind:
    """A spec on a device. Equal ones are nearly always one object, so caches go by identity, which is quick."""

    __slots__ = ("device", "spec", "unusable")

    def __init__(self, device: Device, spec: Spec, unusable: str | None = None) -> None:
        self.device = device
        self.spec = spec
        self.unusable = unusable
        """Why a tensor of this kind has a shape and a dtype but no values."""

    def check_usable(self) -> None:
        if self.unusable is not None:
            raise InvalidArgument(self.unusable)


class Storage:
    """What the views of one buffer have in common."""

    __slots__ = ("first_id", "named", "parameters", "version")

    def __init__(self, first_id: int, *, named: bool = False) -> None:
        self.first_id = first_id
        self.named = named
        """Other sessions can write to it, which `version` does not count."""
        self.version = 0
        self.parameters: tuple[int, ...] = ()


class Handle:
    """The claim on one id. The server releases the id when the handle is collected."""

    __slots__ = ("__weakref__", "_storage", "id", "kind", "views")
    views: dict[object, tuple[Handle | None, int]]
    """Unset until `_ops/slices.py` keeps some."""

    def __init__(self, id: int, kind: Kind, storage: Storage | None = None) -> None:
        self.id = id
        self.kind = kind
        self._storage = storage

    @staticmethod
    def new(kind: Kind, storage: Storage | None = None) -> Handle:
        """A fresh id. Its release is arranged before it is used, so that Ctrl-C can leak nothing."""
        handle = Handle(next_id(), kind, storage)
        kind.device._link.outbox.own(handle, handle.id)
        return handle

    @property
    def storage(self) -> Storage:
        """Made on demand: most tensors are never viewed or written."""
        if self._storage is None:
            self._storage = Storage(self.id)
        return self._storage

    @property
    def is_parameter(self) -> bool:
        """A module's parameter or a variable: code finds it by name, so a gradient must count every use of it."""
        return self.id in self.storage.parameters

    def mark_parameter(self) -> None:
        if not self.is_parameter:
            self.storage.parameters += (self.id,)
