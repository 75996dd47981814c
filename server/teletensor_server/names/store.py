"""The named tensors."""

import bisect
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, NotFound, quote
from teletensor_protocol.limits import MAX_NAME_BYTES
from teletensor_protocol.v1.service_pb2 import TensorInfo
from teletensor_server.memory.values import Value, describe
from teletensor_server.memory.writes import Journal
from teletensor_server.names.tensor_file import Label
from teletensor_server.runtime.op_context import OpContext


class Edit(NamedTuple):
    """New values for the storage that a name was found bound to."""

    target: Value
    values: Value


@dataclass(slots=True)
class Binding:
    label: Label
    value: Value | None
    """Row-major, and the whole of its storage. None while the tensor is only on disk, for want of memory."""
    saved: int = 0
    """The version of the storage that is on disk."""
    in_doubt: bool = False
    """Whether a change that failed may have touched the file."""
    saving: threading.Lock = field(default_factory=threading.Lock)
    """Spares a second unasked save the work. Its holder never waits for an op."""

    @staticmethod
    def of(user: str, name: str, value: Value, shared: bool) -> "Binding":
        storage = value.storage
        storage.share()
        label = Label(user, check_name(name), storage.engine.name, shared, value.spec)
        return Binding(label, value, storage.version)


@dataclass
class UserNames:
    """One user's names."""

    bindings: dict[str, Binding] = field(default_factory=dict)
    ordered: list[str] = field(default_factory=list)
    """For paging."""
    changing: threading.Lock = field(default_factory=threading.Lock)
    """Keeps memory and disk in step, so it may be held for long. Its holder never waits for a storage's lock."""
    listing: threading.Lock = field(default_factory=threading.Lock)
    """Keeps `ordered` and `bindings` in step."""

    def put(self, binding: Binding) -> None:
        name = binding.label.name
        with self.listing:
            if name not in self.bindings:
                bisect.insort(self.ordered, name)
            self.bindings[name] = binding

    def remove(self, name: str) -> None:
        with self.listing:
            del self.bindings[name], self.ordered[bisect.bisect_left(self.ordered, name)]


def check_name(name: str) -> str:
    if not name:
        raise InvalidArgument("a name cannot be empty")
    if len(name.encode()) > MAX_NAME_BYTES:
        raise LimitExceeded(f"the name {quote(name)} is longer than the limit of {MAX_NAME_BYTES:,} bytes")
    return name


class Store:
    """Each user's names, in memory. Binding a name never changes the storage that it was bound to before."""

    durable = False

    def __init__(self) -> None:
        self._users: dict[str, UserNames] = {}

    def _names_of(self, user: str) -> UserNames:
        return self._users.get(user) or self._users.setdefault(user, UserNames())

    def bind(self, user: str, name: str, value: Value, *, shared: bool = False, if_absent: bool = False) -> Value:
        """Bind a name to fresh storage that nothing else can reach yet. Returns what it is now bound to."""
        names, binding = self._names_of(user), Binding.of(user, name, value, shared)
        if not (if_absent and name in names.bindings):
            with self._changing(user, {name: binding}, {}, if_absent=if_absent):
                if not (if_absent and name in names.bindings):
                    names.put(binding)
                    return value
        return self.find(user, name)[0]

    def change(self, user: str, values: Mapping[str, Value], edits: Mapping[str, Edit]) -> None:
        """Bind several names and overwrite several tensors, all or none. The caller holds the targets' locks."""
        bindings = {name: Binding.of(user, name, value, False) for name, value in values.items()}
        with self._changing(user, bindings, edits):
            for target, new in edits.values():
                target.write(new.read())
            for binding in bindings.values():
                self._names_of(user).put(binding)

    @contextmanager
    def _changing(
        self, user: str, bindings: Mapping[str, Binding], edits: Mapping[str, Edit], *, if_absent: bool = False
    ) -> Iterator[None]:
        """The block makes this change in memory. It is not entered if the change cannot be kept."""
        with self._names_of(user).changing:
            yield

    def find(self, user: str, name: str, owner: str = "") -> tuple[Value, Label]:
        binding = self._binding(user, name, owner)
        assert binding.value is not None
        return binding.value, binding.label

    def _binding(self, user: str, name: str, owner: str = "") -> Binding:
        """Another user's private name looks just like one that does not exist."""
        check_name(name)
        names = self._users.get(owner or user)
        binding = names.bindings.get(name) if names else None
        if owner in ("", user):
            if binding is None:
                raise self._missing(user, name)
        elif binding is None or not binding.label.shared:
            raise NotFound(f"the user {quote(owner)} shares no tensor named {quote(name)}")
        return binding

    def _missing(self, user: str, name: str) -> NotFound:
        return NotFound(f"there is no tensor named {quote(name)}")

    def handle(self, context: OpContext, name: str, owner: str = "") -> Value:
        """A handle to a named tensor's storage, read-only if it is another user's."""
        value, _ = self.find(context.user, name, owner)
        spec = value.spec._replace(readonly=owner not in ("", context.user))
        return value.handle(context.accounts[value.storage.engine], spec)

    def delete(self, user: str, name: str) -> None:
        names = self._names_of(user)
        with names.changing:
            self._forget(self._binding(user, name))
            names.remove(name)

    def _forget(self, binding: Binding) -> None:
        """Remove what is kept of a name outside memory."""

    def page(self, user: str, owner: str, prefix: str, after: str, size: int) -> tuple[list[TensorInfo], str]:
        """Up to `size` names that follow `after`, and where the next page is to start, if there is one."""
        names = self._users.get(owner or user) or UserNames()
        with names.listing:
            ordered = names.ordered
            first = max(bisect.bisect_left(ordered, prefix), bisect.bisect_right(ordered, after))
            infos: list[TensorInfo] = []
            for name in map(ordered.__getitem__, range(first, len(ordered))):
                label = names.bindings[name].label
                if not name.startswith(prefix):
                    break
                if owner in ("", user) or label.shared:
                    if len(infos) == size:
                        return infos, infos[-1].name
                    infos.append(describe(label.spec, label.device, name, label.shared))
            return infos, ""

    def bindings(self, user: str) -> list[Binding]:
        return list(self._names_of(user).bindings.values())

    def checkpoint(self, user: str) -> None:
        """Write the in-place changes to a user's tensors to disk. A store in memory has nothing to write."""

    def save(self, user: str, journal: Journal) -> None:
        """Write those of a user's tensors that are in the journal. Raises the first failure, having tried them all."""

    def close(self) -> None:
        """Write all that is not on disk yet, without waiting for any op."""
