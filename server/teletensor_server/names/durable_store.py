"""The named tensors of a server with `--data-dir`.

A change reaches the disk before it reaches memory, so one that fails leaves no trace. The slow part, writing a
draft, happens under no lock of the store's. Only renaming it does, and that lock is its user's alone.
"""

import logging
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from teletensor_protocol.errors import Error, InvalidType, NotFound, OutOfMemory, StorageError, quote
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import Account, Ledger
from teletensor_server.memory.transfers import Inbound, Snapshot
from teletensor_server.memory.values import Value
from teletensor_server.memory.writes import Journal
from teletensor_server.names.data_folder import DataFolder
from teletensor_server.names.store import Binding, Edit, Store
from teletensor_server.names.tensor_file import Damaged, Label

log = logging.getLogger("teletensor")

_REST_FACTOR = 9
"""The timer rests this many times as long as it has written, so it holds ops up for a tenth of the time at most."""
_LAST_PATIENCE_SECONDS = 0.5


class DurableStore(Store):
    durable = True

    def __init__(self, folder: DataFolder, ledger: Ledger, save_interval: float) -> None:
        super().__init__()
        self._folder = folder
        self._ledger = ledger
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

    def find(self, user: str, name: str, owner: str = "") -> tuple[Value, Label]:
        while (binding := self._binding(user, name, owner)).value is None:
            self._load(binding)
        return binding.value, binding.label

    def _missing(self, user: str, name: str) -> NotFound:
        if self._folder.file(user, name) in self._folder.damaged:
            return NotFound(f"the file of the tensor {quote(name)} was damaged, and the server has set it aside")
        return super()._missing(user, name)

    def _load(self, binding: Binding) -> None:
        """Bring a tensor into memory, or drop its name if its file is damaged."""
        label, names = binding.label, self._names_of(binding.label.user)
        with names.changing:
            if binding.value is not None or not self._is_current(binding):
                return
            try:
                value = self._read(label)
            except Damaged:
                log.error("the user %r has lost the tensor %r", label.user, label.name)
                names.remove(label.name)
                return
            except (MemoryError, InvalidType) as error:
                kind = OutOfMemory if isinstance(error, MemoryError) else InvalidType
                raise kind(f"the tensor {quote(label.name)} is safe on disk, but cannot be loaded: {error}") from None
            loaded = Binding.of(label.user, label.name, value, label.shared)
            names.put(loaded)
        if loaded.label.device != label.device:
            log.warning("loaded %r of %r on %s, not %r", label.name, label.user, loaded.label.device, label.device)

    def _read(self, label: Label) -> Value:
        file = self._folder.file(label.user, label.name)
        with self._folder.reading(file) as reader, closing(Inbound(self._home(label), label.spec)) as inbound:
            if reader.label != label:
                raise Damaged("it has changed while the server ran")
            inbound.fill(reader.chunks())
            return inbound.finish()

    def _home(self, label: Label) -> Account:
        """The tensor's own device, or if that has gone, the first that can hold its dtype."""
        return min(
            self._ledger.accounts(label.user).values(),
            key=lambda account: (account.engine.name != label.device, label.spec.dtype not in account.engine.dtypes),
        )

    # Writing.

    @contextmanager
    def _changing(
        self, user: str, bindings: Mapping[str, Binding], edits: Mapping[str, Edit], *, if_absent: bool = False
    ) -> Iterator[None]:
        names = self._names_of(user)
        # A name that has been bound afresh in the meantime no longer stands for the edited storage.
        edited = {
            name: binding
            for name, edit in edits.items()
            if (binding := names.bindings.get(name)) and binding.value and binding.value.storage is edit.target.storage
        }
        with ExitStack() as stack:
            drafts = {name: self._draft(stack, b.label, b.value)[0] for name, b in bindings.items() if b.value}
            for name in edited.keys() - bindings.keys():
                drafts[name], _ = self._draft(stack, edited[name].label, edits[name].values)
            with names.changing:
                wanted = {name for name in bindings if not (if_absent and name in names.bindings)}
                wanted.update(name for name, binding in edited.items() if self._is_current(binding))
                self._install(user, {name: drafts[name] for name in wanted})
                yield
                for name, binding in edited.items():
                    binding.saved = edits[name].target.storage.version

    def checkpoint(self, user: str) -> None:
        self._save(user, filter(_is_changed, self.bindings(user)))

    def save(self, user: str, journal: Journal) -> None:
        failures = []
        for binding in self._changed([user]):
            if binding.value and binding.value.storage.lock in journal:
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
        assert binding.value and binding.value.storage.lock
        with binding.value.storage.lock.hold(write=False, patience=patience), binding.saving:
            started = time.monotonic()
            if _is_changed(binding) and self._is_current(binding):
                self._save(binding.label.user, [binding])
            return time.monotonic() - started

    def _save(self, user: str, bindings: Iterable[Binding]) -> None:
        with ExitStack() as stack:
            drafted = [(b, *self._draft(stack, b.label, b.value)) for b in bindings if b.value]
            with self._names_of(user).changing:
                # Another thread may have saved a later version since.
                drafted = [(b, draft, v) for b, draft, v in drafted if self._is_current(b) and v >= b.saved]
                self._install(user, {binding.label.name: draft for binding, draft, _ in drafted})
                for binding, _, version in drafted:
                    binding.saved, binding.in_doubt = version, False

    def _draft(self, stack: ExitStack, label: Label, value: Value) -> tuple[Path, int]:
        """A file of the tensor as it is now, and the version of its storage. Ops on it go on meanwhile."""
        with closing(Snapshot(value, value.storage.reservation.account)) as snapshot:
            return stack.enter_context(self._folder.draft(label, snapshot.chunks())), snapshot.version

    def _install(self, user: str, drafts: Mapping[str, Path]) -> None:
        bound = self._names_of(user).bindings
        if drafts:
            with _doubting(bound[name] for name in drafts if name in bound):
                self._folder.install(user, drafts, new={name for name in drafts if name not in bound})

    def _forget(self, binding: Binding) -> None:
        with _doubting([binding]):
            self._folder.remove(binding.label.user, binding.label.name)

    def _is_current(self, binding: Binding) -> bool:
        return self._names_of(binding.label.user).bindings.get(binding.label.name) is binding


def _is_changed(binding: Binding) -> bool:
    return binding.value is not None and (binding.in_doubt or binding.value.storage.version != binding.saved)


@contextmanager
def _doubting(bindings: Iterable[Binding]) -> Iterator[None]:
    """If the block fails, the next checkpoint writes these again."""
    try:
        yield
    except StorageError:
        for binding in bindings:
            binding.in_doubt = True
        raise
