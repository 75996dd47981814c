"""The named tensors."""

import bisect
import json
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, NotFound, quote
from teletensor_protocol.limits import MAX_NAME_BYTES, MAX_TREE_BYTES, MAX_TREE_TENSORS, format_size
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.service_pb2 import ListTensorsRequest, TensorInfo, TreeInfo
from teletensor_server.memory.accounts import Account, Reservation
from teletensor_server.memory.values import Value, describe
from teletensor_server.memory.writes import Journal
from teletensor_server.names.tensor_file import LONE_KEY, Label, Leaf
from teletensor_server.runtime.op_context import OpContext


class Edit(NamedTuple):
    """New values for the storage that a name was found bound to."""

    target: Value
    values: Value


@dataclass
class Binding:
    label: Label
    values: Sequence[Value] | None
    """Each is row-major, and the whole of its storage. None while they are only on disk, for want of memory."""
    saved: int = 0
    """The `version` that is on disk."""
    in_doubt: bool = False
    """Whether a change that failed may have touched the file."""
    saving: threading.Lock = field(default_factory=threading.Lock)
    """Spares a second unasked save the work. Its holder never waits for an op."""
    reservation: Reservation | None = None
    """For a tree's label."""

    @staticmethod
    def of(user: str, name: str, value: Value, shared: bool) -> "Binding":
        leaf = Leaf(LONE_KEY, value.storage.engine.name, value.spec)
        return Binding.new(Label(user, check_name(name), shared, (leaf,)), [value])

    @staticmethod
    def new(label: Label, values: Sequence[Value], account: Account | None = None) -> "Binding":
        for value in values:
            value.storage.share()
        binding = Binding(label, values)
        binding.saved = binding.version
        if account is not None:
            binding.reservation = Reservation(account, len(label.structure) + sum(len(x.key) for x in label.leaves))
        return binding

    @property
    def version(self) -> int:
        return sum(value.storage.version for value in self.values or ())

    @cached_property
    def positions(self) -> dict[str, int]:
        """Those of a tree's leaves, by key."""
        return {leaf.key: position for position, leaf in enumerate(self.label.leaves)} if self.label.structure else {}

    def describe(self) -> TensorInfo:
        _, name, shared, leaves, structure = self.label
        if not structure:
            return describe(leaves[0].spec, leaves[0].device, name, shared)
        size, devices = sum(leaf.spec.nbytes for leaf in leaves), ",".join(dict.fromkeys(x.device for x in leaves))
        return TensorInfo(name=name, device=devices, size_bytes=size, shared=shared, tree=TreeInfo(tensors=len(leaves)))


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

    def following(self, after: str, prefix: str) -> Iterator[Binding]:
        while True:
            with self.listing:
                at = max(bisect.bisect_left(self.ordered, prefix), bisect.bisect_right(self.ordered, after))
                if at == len(self.ordered) or not (after := self.ordered[at]).startswith(prefix):
                    return
                binding = self.bindings[after]
            yield binding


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

    def bind_tree(
        self, context: OpContext, name: str, structure: str, sources: Mapping[str, Value], *, shared: bool
    ) -> Sequence[Value]:
        """Bind a name to copies of these tensors, and return the copies."""
        if len(sources) > MAX_TREE_TENSORS or len(json.dumps([structure, *sources])) > MAX_TREE_BYTES:
            limits = f"{MAX_TREE_TENSORS:,} tensors, and {format_size(MAX_TREE_BYTES)} of keys and other values"
            raise LimitExceeded(f"a tree may have {limits}")
        if "__metadata__" in sources:
            raise InvalidArgument("a tensor of a tree cannot have the key '__metadata__'")
        leaves = [Leaf(key, x.storage.engine.name, Spec.new(x.spec.shape, x.spec.dtype)) for key, x in sources.items()]
        label = Label(context.user, check_name(name), shared, tuple(leaves), structure)
        return self._bind_copies(context, label, list(sources.values()))

    def _bind_copies(self, context: OpContext, label: Label, sources: Sequence[Value]) -> Sequence[Value]:
        copies = [x.copy(context.accounts[x.storage.engine]) for x in sources]
        binding, names = Binding.new(label, copies, context.host_account), self._names_of(label.user)
        with names.changing:
            names.put(binding)
        return copies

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
        """A lone tensor, or one of a tree's as NAME/KEY."""
        binding, position = self._locate(user, name, owner)
        if position is None:
            how = f"read one of them as {quote(f'{name}/KEY')}, or all with an SDK that knows trees"
            raise InvalidArgument(f"{quote(name)} is a tree of {len(binding.label.leaves):,} tensors; {how}")
        assert binding.values is not None
        return binding.values[position], binding.label

    def _locate(self, user: str, name: str, owner: str) -> tuple[Binding, int | None]:
        """A binding that is loaded, and the position in it of the one tensor that is meant, unless a tree is."""
        try:
            binding = self._loaded(user, name, owner)
        except NotFound:
            bindings = self._users.get(owner or user, UserNames()).bindings
            for cut in (at for at, letter in enumerate(name) if letter == "/"):
                tree, key = bindings.get(name[:cut]), name[cut + 1 :]
                if tree and key in tree.positions and (owner in ("", user) or tree.label.shared):
                    tree = self._loaded(user, name[:cut], owner)
                    if key in tree.positions:
                        return tree, tree.positions[key]
            raise
        return binding, None if binding.label.structure else 0

    def _loaded(self, user: str, name: str, owner: str) -> Binding:
        return self._binding(user, name, owner)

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

    def handle(self, context: OpContext, name: str, owner: str, *, in_session: bool) -> Value:
        """A handle to a named tensor's storage. Another user's is read-only, and so is a tree's outside a session."""
        value, label = self.find(context.user, name, owner)
        return _handle(context, value, label.user != context.user or (bool(label.structure) and not in_session))

    def handles(self, context: OpContext, name: str, owner: str) -> tuple[dict[str, Value], str]:
        """Handles by key to all that a name stands for, and the structure if that is a tree."""
        (binding, position), readonly = self._locate(context.user, name, owner), owner not in ("", context.user)
        assert binding.values is not None
        if position is not None:
            return {name: _handle(context, binding.values[position], readonly)}, ""
        handles = {key: _handle(context, binding.values[at], readonly) for key, at in binding.positions.items()}
        return handles, binding.label.structure

    def delete(self, user: str, name: str) -> None:
        names = self._names_of(user)
        with names.changing:
            self._forget(self._binding(user, name))
            names.remove(name)

    def _forget(self, binding: Binding) -> None:
        """Remove what is kept of a name outside memory."""

    def listing(self, user: str, request: ListTensorsRequest) -> Iterator[TensorInfo]:
        """All that the request asks for from its page on."""
        prefix, after = request.prefix, request.page_token
        if request.tree:
            label = self._binding(user, request.tree, request.owner).label
            for name, leaf in sorted(zip(label.leaf_names(), label.leaves, strict=True)):
                if name > after and name.startswith(prefix):
                    yield describe(leaf.spec, leaf.device, name, label.shared)
            return
        for binding in self._users.get(request.owner or user, UserNames()).following(after, prefix):
            if request.owner in ("", user) or binding.label.shared:
                yield binding.describe()

    def bindings(self, user: str) -> list[Binding]:
        return list(self._names_of(user).bindings.values())

    def checkpoint(self, user: str) -> None:
        """Write the in-place changes to a user's tensors to disk. A store in memory has nothing to write."""

    def save(self, user: str, journal: Journal) -> None:
        """Write those of a user's tensors that are in the journal. Raises the first failure, having tried them all."""

    def close(self) -> None:
        """Write all that is not on disk yet, without waiting for any op."""


def _handle(context: OpContext, value: Value, readonly: bool) -> Value:
    return value.handle(context.accounts[value.storage.engine], value.spec._replace(readonly=readonly))
