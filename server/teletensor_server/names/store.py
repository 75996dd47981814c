"""The named tensors."""

import bisect
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from teletensor_protocol.errors import InvalidArgument, LimitExceeded, NotFound, quote
from teletensor_protocol.limits import MAX_NAME_BYTES
from teletensor_protocol.v1.service_pb2 import ListTensorsRequest, TensorInfo, TreeInfo
from teletensor_server.memory.accounts import HANDLE_BYTES, Account, Ledger, Reservation
from teletensor_server.memory.locks import StorageLock
from teletensor_server.memory.values import Storage, Value, allocate, describe
from teletensor_server.memory.writes import Journal
from teletensor_server.names.tensor_file import LONE_KEY, Label, Leaf

log = logging.getLogger("teletensor")


class Found(NamedTuple):
    """What a name stands for."""

    values: dict[str, Value]
    """A tree's by key, or else one by the name."""
    structure: str
    """Empty unless it is a whole tree."""
    is_in_tree: bool
    shared: bool

    def one(self, name: str) -> Value:
        """A lone tensor, or one of a tree's as NAME/KEY."""
        if self.structure:
            how = f"read one of them as {quote(f'{name}/KEY')}, or all with an SDK that knows trees"
            raise InvalidArgument(f"{quote(name)} is a tree of {len(self.values):,} tensors; {how}")
        return self.values[name]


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
    def versions(self) -> list[int]:
        return [value.storage.version for value in self.values or ()]

    @property
    def version(self) -> int:
        return sum(self.versions)

    @property
    def locks(self) -> list[StorageLock]:
        """In the order in which they are taken."""
        return sorted(filter(None, (value.storage.lock for value in self.values or ())), key=lambda lock: lock.key)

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

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._users: dict[str, UserNames] = {}

    def _names_of(self, user: str) -> UserNames:
        return self._users.get(user) or self._users.setdefault(user, UserNames())

    def _account(self, user: str, device: str = "") -> Account:
        """By default, the one for what is no tensor."""
        accounts = self._ledger.accounts(user).values()
        return min(accounts, key=lambda account: (account.engine.name != device, not account.engine.on_host))

    def allocate(self, user: str, leaves: Sequence[Leaf]) -> list[Value]:
        """Tensors that can be given a name, once they have been filled under their locks."""
        values = [allocate(self._account(user, leaf.device), leaf.spec) for leaf in leaves]
        for value in values:
            value.storage.share()
        return values

    def take_over(self, user: str, leaf: Leaf) -> Value:
        """The same, for the values of a tensor that has been charged for, and that is given up at once."""
        account = self._account(user, leaf.device)
        buffer = account.heap.allocate(account.engine, leaf.spec, is_lazy=True)
        storage = Storage(Reservation(account), leaf.spec, buffer)
        storage.reservation.take_over(leaf.spec.nbytes + HANDLE_BYTES)
        storage.share()
        if storage.reservation.size > account.spill_from:
            storage.track()
        return Value(storage, 0, leaf.spec)

    def adopt(self, user: str, value: Value) -> Value:
        """A fresh tensor as one that can be given a name. The original cannot be used afterwards."""
        return value

    def bind(self, user: str, name: str, value: Value, *, shared: bool = False, if_absent: bool = False) -> Value:
        """Bind a name to fresh storage that nothing else can reach yet. Returns what it is now bound to."""
        names, binding = self._names_of(user), Binding.of(user, name, value, shared)
        if not (if_absent and name in names.bindings):
            with self._changing(user, {name: binding}, {}, if_absent=if_absent):
                if not (if_absent and name in names.bindings):
                    names.put(binding)
                    return value
        return self.find(user, name).one(name)

    def bind_tree(self, label: Label, values: Sequence[Value]) -> None:
        binding, names = Binding.new(label, values, self._account(label.user)), self._names_of(label.user)
        with names.changing:
            names.put(binding)

    def store_tree(self, label: Label, chunks: Iterable[bytes | memoryview]) -> Sequence[Value]:
        """A durable store's way to bind a tree, which takes no memory."""
        raise NotImplementedError

    def change(self, user: str, values: Mapping[str, Value], edits: Mapping[str, Edit]) -> None:
        """Bind several names and overwrite several tensors, all or none. The caller holds the targets' locks."""
        bindings = {name: Binding.of(user, name, value, False) for name, value in values.items()}
        _loaded = [value.storage.buffer for edit in edits.values() for value in edit]  # So that no write can fail.
        with self._changing(user, bindings, edits), ExitStack() as stack:
            for target, new in edits.values():
                assert target.storage.lock is not None
                stack.enter_context(target.storage.lock.borrowed())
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

    def find(self, user: str, name: str, owner: str = "") -> Found:
        binding, position = self._locate(user, name, owner)
        label, values = binding.label, binding.values or ()
        if position is None:
            return Found(
                {key: values[at] for key, at in binding.positions.items()}, label.structure, True, label.shared
            )
        return Found({name: values[position]}, "", bool(label.structure), label.shared)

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

    def keys(self, user: str) -> set[int]:
        """Those of the storage that a user's names are bound to."""
        return {lock.key for binding in self.bindings(user) for lock in binding.locks}

    def recover(self, user: str) -> None:
        """The user's worker has ended, and there is no other yet."""
        for binding in self.bindings(user):
            if any(lock.is_torn for lock in binding.locks):
                fate = "goes back to its saved value" if self.durable else "cannot be read until it is published again"
                log.warning("the tensor %r of %r was being written, and %s", binding.label.name, user, fate)
                self._revert(binding)

    def _revert(self, binding: Binding) -> None:
        """Go back to what is kept of a name outside memory."""

    def checkpoint(self, user: str) -> None:
        """Write the in-place changes to a user's tensors to disk. A store in memory has nothing to write."""

    def save(self, user: str, journal: Journal) -> None:
        """Write those of a user's tensors that are in the journal. Raises the first failure, having tried them all."""

    def close(self) -> None:
        """Write all that is not on disk yet, without waiting for any op."""
