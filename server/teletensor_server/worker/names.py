"""A user's ops' way to named tensors."""

import json
from collections.abc import Mapping, Sequence
from contextlib import closing

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidArgument, LimitExceeded
from teletensor_protocol.limits import MAX_TREE_BYTES, MAX_TREE_TENSORS, format_size
from teletensor_protocol.spec import Spec
from teletensor_server.memory import lazy
from teletensor_server.memory.transfers import Joined
from teletensor_server.memory.values import Value
from teletensor_server.memory.writes import Journal, locked
from teletensor_server.names.store import Edit, Store, check_name
from teletensor_server.names.tensor_file import LONE_KEY, Label, Leaf
from teletensor_server.runtime.op_context import OpContext


class Names:
    def __init__(self, store: Store, context: OpContext) -> None:
        self.store = store
        self._context = context
        self._user = context.user

    def handle(self, name: str, owner: str, *, in_session: bool) -> Value:
        """A handle to a named tensor's storage. Another user's is read-only, and so is a tree's outside a session."""
        found = self.store.find(self._user, name, owner)
        return self._handle(found.one(name), owner not in ("", self._user) or (found.is_in_tree and not in_session))

    def handles(self, name: str, owner: str) -> tuple[dict[str, Value], str]:
        """Handles by key to all that a name stands for, and the structure if that is a tree."""
        found, readonly = self.store.find(self._user, name, owner), owner not in ("", self._user)
        return {key: self._handle(value, readonly) for key, value in found.values.items()}, found.structure

    def _handle(self, value: Value, readonly: bool) -> Value:
        return value.handle(self._context.accounts[value.storage.engine], value.spec._replace(readonly=readonly))

    def copies(self, sources: Sequence[Value]) -> list[Value]:
        """They can be given a name."""
        copies = self.store.allocate(self._user, [_leaf(LONE_KEY, x) for x in sources])
        for source, copy in zip(sources, copies, strict=True):
            with locked((), [copy], Journal()):
                source.copy_to(copy)
        return copies

    def put(self, name: str, device: str, array: HostArray, *, shared: bool) -> Value:
        engine, spec = self._context.account(device).engine, Spec.new(array.shape, dtypes.canonical(array.dtype))
        (value,) = self.store.allocate(self._user, [Leaf(LONE_KEY, engine.name, spec)])
        with locked((), [value], Journal()):
            engine.upload(value.read(), array)
        return self.store.bind(self._user, name, value, shared=shared)

    def publish(self, name: str, source: Value, *, shared: bool, if_absent: bool) -> Value:
        """Bind a name to a copy, and return what it is now bound to."""
        return self.store.bind(self._user, name, *self.copies([source]), shared=shared, if_absent=if_absent)

    def publish_tree(self, name: str, structure: str, sources: Mapping[str, Value], *, shared: bool) -> Sequence[Value]:
        """Bind a name to copies of these tensors, and return the copies."""
        if len(sources) > MAX_TREE_TENSORS or len(json.dumps([structure, *sources])) > MAX_TREE_BYTES:
            limits = f"{MAX_TREE_TENSORS:,} tensors, and {format_size(MAX_TREE_BYTES)} of keys and other values"
            raise LimitExceeded(f"a tree may have {limits}")
        if "__metadata__" in sources:
            raise InvalidArgument("a tensor of a tree cannot have the key '__metadata__'")
        label = Label(self._user, check_name(name), shared, tuple(map(_leaf, sources, sources.values())), structure)
        if not self.store.durable:
            self.store.bind_tree(label, copies := self.copies(list(sources.values())))
            return copies
        accounts = self._context.accounts
        with closing(Joined([lazy.snapshot(x, accounts[x.storage.engine]) for x in sources.values()])) as values:
            return self.store.store_tree(label, values.chunks())

    def change(self, values: Mapping[str, Value], edits: Mapping[str, Edit]) -> None:
        """As the store does, with fresh tensors that are given up."""
        adopted = {name: self.store.adopt(self._user, value) for name, value in values.items()}
        for target, _ in edits.values():
            assert target.storage.lock is not None
            target.storage.lock.entrust()
        self.store.change(self._user, adopted, edits)


def _leaf(key: str, x: Value) -> Leaf:
    return Leaf(key, x.storage.engine.name, Spec.new(x.spec.shape, x.spec.dtype))
