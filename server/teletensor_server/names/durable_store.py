"""The named tensors of a server with `--data-dir`.

A change reaches the disk before it reaches memory, so one that fails leaves no trace. The slow part, writing a
draft, happens under no lock of the store's. Only renaming it does, and that lock is its user's alone.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple
from weakref import WeakValueDictionary

from teletensor_protocol.errors import Error, InvalidType, NotFound, OutOfMemory, StorageError, quote
from teletensor_server.errors import typed
from teletensor_server.memory import lazy
from teletensor_server.memory.accounts import Account, Ledger
from teletensor_server.memory.transfers import Inbound, Joined
from teletensor_server.memory.values import Storage, Value
from teletensor_server.memory.writes import Journal, locked
from teletensor_server.names.data_folder import DataFolder
from teletensor_server.names.store import Binding, Edit, Store
from teletensor_server.names.stored_tree import StoredLeaf, TreeFile
from teletensor_server.names.tensor_file import Damaged, Label, Leaf

log = logging.getLogger("teletensor")

_REST_FACTOR = 9
"""The timer rests this many times as long as it has written, so it holds ops up for a tenth of the time at most."""
_LAST_PATIENCE_SECONDS = 0.5


class _Draft(NamedTuple):
    path: Path
    file: TreeFile | None
    """If tensors may be read from it once it is installed."""


class DurableStore(Store):
    durable = True

    def __init__(self, folder: DataFolder, ledger: Ledger, save_interval: float) -> None:
        super().__init__(ledger)
        self._folder = folder
        self._tree_files: WeakValueDictionary[tuple[str, str], TreeFile] = WeakValueDictionary()
        """By user and name, those from which some tensors may yet be loaded."""
        # In order, so that each is added to the end of its user's names.
        for label in sorted(folder.labels(), key=lambda label: label.name):
            self._names_of(label.user).put(binding := Binding(label, None))
            try:
                self._load(binding)
            except (OutOfMemory, InvalidType) as error:
                log.warning("for the user %r, %s", label.user, error)
        log.info("found %d tensors in %s", sum(len(self.bindings(user)) for user in self._users), folder.path)
        if save_interval:
            threading.Thread(target=self._save_regularly, args=(save_interval,), name="saves", daemon=True).start()

    # Reading.

    def _loaded(self, user: str, name: str, owner: str) -> Binding:
        while (binding := self._binding(user, name, owner)).values is None:
            self._load(binding)
        return binding

    def _missing(self, user: str, name: str) -> NotFound:
        if self._folder.file(user, name) in self._folder.damaged:
            return NotFound(f"the file of the tensor {quote(name)} was damaged, and the server has set it aside")
        return super()._missing(user, name)

    def _load(self, binding: Binding) -> None:
        """Check a name's file, and drop the name if that is damaged. A lone tensor is loaded, unless names spill."""
        label, names = binding.label, self._names_of(binding.label.user)
        with names.changing:
            if binding.values is not None or not self._is_current(binding):
                return
            try:
                loaded = self._read(label)
            except Damaged:
                log.error("the user %r has lost the tensor %r", label.user, label.name)
                names.remove(label.name)
                return
            except (MemoryError, InvalidType) as error:
                kind = OutOfMemory if isinstance(error, MemoryError) else InvalidType
                raise kind(f"the tensor {quote(label.name)} is safe on disk, but cannot be loaded: {error}") from None
            names.put(loaded)
        for then, now in zip(label.leaves, loaded.label.leaves, strict=True):
            if then.device != now.device:
                log.warning("loaded %r of %r on %s, not %r", label.name, label.user, now.device, then.device)
                break

    def _read(self, label: Label) -> Binding:
        path = self._folder.file(label.user, label.name)
        with self._folder.reading(path) as reader:
            if _without_devices(reader.label) != _without_devices(label):
                raise Damaged("it has changed while the server ran")
            if label.structure or self._ledger.spilling:
                file = TreeFile(path, label.name)
                for _ in file.noting(reader.chunks()):
                    pass
                binding, self._tree_files[label.user, label.name] = self._stored(label, file), file
                return binding
            with closing(Inbound(self._home(label.user, label.leaves[0]), label.leaves[0].spec)) as inbound:
                inbound.fill(reader.chunks())
                return Binding.of(label.user, label.name, inbound.finish(), label.shared)

    def _stored(self, label: Label, file: TreeFile) -> Binding:
        """Its tensors stay in its file until they are used."""
        origins = zip(label.leaves, file.leaves(label), strict=True)
        values = [lazy.value(self._home(label.user, leaf), leaf.spec, origin) for leaf, origin in origins]
        leaves = [leaf._replace(device=x.storage.engine.name) for leaf, x in zip(label.leaves, values, strict=True)]
        binding = Binding.new(label._replace(leaves=tuple(leaves)), values, self._account(label.user))
        self._note_saved(binding, file, binding.versions)
        return binding

    def _note_saved(self, binding: Binding, file: TreeFile | None, versions: Sequence[int]) -> None:
        """Until they change, its tensors can be unloaded where others would be spilled."""
        if file is not None and (spilling := self._ledger.spilling):
            for value, origin, version in zip(binding.values or (), file.leaves(binding.label), versions, strict=True):
                spilling.note_home(value.storage, partial(_if_unchanged, origin, version))

    def _home(self, user: str, leaf: Leaf) -> Account:
        """The tensor's own device, or if that has gone, the first that can hold its dtype."""
        return min(
            self._ledger.accounts(user).values(),
            key=lambda account: (account.engine.name != leaf.device, leaf.spec.dtype not in account.engine.dtypes),
        )

    # Writing.

    def store_tree(self, label: Label, chunks: Iterable[bytes | memoryview]) -> Sequence[Value]:
        file, names = TreeFile(self._folder.file(label.user, label.name), label.name), self._names_of(label.user)
        binding = self._stored(label, file)
        with self._folder.draft(label, file.noting(chunks)) as path, names.changing:
            self._install(label.user, {label.name: _Draft(path, file)})
            names.put(binding)
        return binding.values or ()

    @contextmanager
    def _changing(
        self, user: str, bindings: Mapping[str, Binding], edits: Mapping[str, Edit], *, if_absent: bool = False
    ) -> Iterator[None]:
        names = self._names_of(user)
        # A name that has been bound afresh in the meantime no longer stands for the edited storage.
        edited = {
            name: binding
            for name, edit in edits.items()
            if (binding := names.bindings.get(name))
            and binding.values
            and binding.values[0].storage is edit.target.storage
        }
        with ExitStack() as stack:
            drafts = {name: self._draft(stack, b.label, _snapshot(b.values or ())) for name, b in bindings.items()}
            for name in edited.keys() - bindings.keys():
                drafts[name] = self._draft(stack, edited[name].label, _snapshot([edits[name].values]))
            with names.changing:
                wanted = {name for name in bindings if not (if_absent and name in names.bindings)}
                wanted.update(name for name, binding in edited.items() if self._is_current(binding))
                self._install(user, {name: drafts[name] for name in wanted})
                for name in wanted & bindings.keys():
                    self._note_saved(bindings[name], drafts[name].file, bindings[name].versions)
                yield
                for name, binding in edited.items():
                    binding.saved = binding.version
                    if name in wanted - bindings.keys():
                        self._note_saved(binding, drafts[name].file, binding.versions)

    def checkpoint(self, user: str) -> None:
        self._save(user, filter(_is_changed, self.bindings(user)))

    def save(self, user: str, journal: Journal) -> None:
        failures = []
        for binding in self._changed([user]):
            if any(lock.key in journal for lock in binding.locks):
                try:
                    self._save_in_place(binding, None)
                except Error as error:
                    failures.append(f"the changes to {quote(binding.label.name)} are only in memory: {error}")
                    log.error("for the user %r, %s", user, failures[-1])
        if failures:
            raise StorageError(failures[0])

    def _save_regularly(self, interval: float) -> None:
        writing = 0.0
        while True:
            time.sleep(max(interval, _REST_FACTOR * writing))
            writing = self._save_all(interval, logging.WARNING, "are not saved yet")

    def close(self) -> None:
        for binding in self._changed(self._users):
            with binding.saving:  # An op may be waiting for it, and the next save would wait for that op.
                pass
        self._save_all(_LAST_PATIENCE_SECONDS, logging.ERROR, "are lost")

    def _save_all(self, patience: float, level: int, fate: str) -> float:
        writing = 0.0
        for binding in self._changed(self._users):
            try:
                writing += self._save_in_place(binding, patience)
            except Exception as error:
                label = binding.label
                log.log(level, "the latest changes to %r of %r %s: %s", label.name, label.user, fate, typed(error))
        return writing

    def _changed(self, users: Iterable[str]) -> Iterator[Binding]:
        for user in list(users):
            yield from filter(_is_changed, self.bindings(user))

    def _save_in_place(self, binding: Binding, patience: float | None) -> float:
        """Returns the seconds that writing took. Ops that write wait, since nobody has asked to pay for a copy."""
        with ExitStack() as stack:
            for lock in binding.locks:
                stack.enter_context(lock.hold(write=False, patience=patience))
            stack.enter_context(binding.saving)
            started = time.monotonic()
            if _is_changed(binding) and self._is_current(binding):
                self._save(binding.label.user, [binding])
            return time.monotonic() - started

    def _save(self, user: str, bindings: Iterable[Binding]) -> None:
        with ExitStack() as stack:
            drafted = []
            for binding in bindings:
                with locked(binding.values or (), (), Journal()):
                    versions, snapshot = binding.versions, _snapshot(binding.values or ())
                drafted.append((binding, self._draft(stack, binding.label, snapshot), versions))
            with self._names_of(user).changing:
                # Another thread may have saved a later version since.
                drafted = [(b, draft, v) for b, draft, v in drafted if self._is_current(b) and sum(v) >= b.saved]
                self._install(user, {binding.label.name: draft for binding, draft, _ in drafted})
                for binding, draft, versions in drafted:
                    binding.saved, binding.in_doubt = sum(versions), False
                    self._note_saved(binding, draft.file, versions)

    def _draft(self, stack: ExitStack, label: Label, snapshot: Joined) -> _Draft:
        """Ops on the tensors go on meanwhile."""
        file = TreeFile(self._folder.file(label.user, label.name), label.name) if self._ledger.spilling else None
        with closing(snapshot):
            chunks = snapshot.chunks() if file is None else file.noting(snapshot.chunks())
            return _Draft(stack.enter_context(self._folder.draft(label, chunks)), file)

    def _vacate(self, user: str, name: str) -> None:
        """A name's file is about to be replaced or removed."""
        if (file := self._tree_files.pop((user, name), None)) is not None:
            file.hold()

    def _install(self, user: str, drafts: Mapping[str, _Draft]) -> None:
        bound = self._names_of(user).bindings
        for name in drafts:
            self._vacate(user, name)
        if drafts:
            with _doubting(bound[name] for name in drafts if name in bound):
                paths = {name: draft.path for name, draft in drafts.items()}
                self._folder.install(user, paths, new={name for name in drafts if name not in bound})
        self._tree_files.update({(user, name): x.file for name, x in drafts.items() if x.file is not None})

    def _forget(self, binding: Binding) -> None:
        self._vacate(binding.label.user, binding.label.name)
        with _doubting([binding]):
            self._folder.remove(binding.label.user, binding.label.name)

    def _revert(self, binding: Binding) -> None:
        names = self._names_of(binding.label.user)
        with names.changing:
            if self._is_current(binding):
                self._vacate(binding.label.user, binding.label.name)
                names.put(Binding(binding.label, None))

    def _is_current(self, binding: Binding) -> bool:
        return self._names_of(binding.label.user).bindings.get(binding.label.name) is binding


def _without_devices(label: Label) -> Label:
    """A tensor whose own device has gone is loaded on another."""
    return label._replace(leaves=tuple(leaf._replace(device="") for leaf in label.leaves))


def _if_unchanged(origin: StoredLeaf, version: int, storage: Storage) -> StoredLeaf | None:
    return origin if storage.version == version else None


def _is_changed(binding: Binding) -> bool:
    return binding.values is not None and (binding.in_doubt or binding.version != binding.saved)


def _snapshot(values: Sequence[Value]) -> Joined:
    return Joined([lazy.snapshot(value, value.storage.reservation.account) for value in values])


@contextmanager
def _doubting(bindings: Iterable[Binding]) -> Iterator[None]:
    """If the block fails, the next checkpoint writes these again."""
    try:
        yield
    except StorageError:
        for binding in bindings:
            binding.in_doubt = True
        raise
