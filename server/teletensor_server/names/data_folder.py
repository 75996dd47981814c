"""The data folder: a file for each name, which is only ever replaced whole."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from teletensor_protocol.errors import Error, StorageError
from teletensor_server.memory.accounts import Spare
from teletensor_server.names import tensor_file
from teletensor_server.names.tensor_file import Damaged, Label, Reader

log = logging.getLogger("teletensor")

_SLACK_BYTES = 64 * 2**20


class DataFolder:
    def __init__(self, path: Path) -> None:
        """Create the folder if need be, and lock it until the process ends."""
        try:
            import fcntl
        except ImportError:
            raise StorageError("--data-dir needs Linux or macOS; on Windows, run the server in a container") from None
        self.path = path
        self.damaged: set[Path] = set()
        """The files that have been set aside since the start."""
        self.spare: Spare | None = None
        """What else is on the disk, and gives way to a draft."""
        self._tensors = path / "tensors"
        with _failing(f"cannot use the data folder {path}"):
            missing = [folder for folder in (self._tensors, *self._tensors.parents) if not folder.exists()]
            for folder in reversed(missing):
                folder.mkdir(0o700, exist_ok=True)
                _sync(folder.parent)
            self._lock = os.open(path / "lock", os.O_RDWR | os.O_CREAT, 0o600)
            try:
                fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StorageError(f"another server is using the data folder {path}") from None
            for unfinished in self._tensors.glob("*.tmp"):
                unfinished.unlink()

    def file(self, user: str, name: str) -> Path:
        """A digest, so that no name can leave the folder, be too long, or clash where case is ignored."""
        key = json.dumps([user, name], separators=(",", ":"))
        return self._tensors / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"

    def labels(self) -> Iterator[Label]:
        """What the folder holds, by the headers alone."""
        with _failing(f"cannot list {self._tensors}"):
            files = sorted(file for file in self._tensors.iterdir() if file.suffix == ".safetensors")
        for file in files:
            with suppress(Damaged), self.reading(file) as reader:
                yield reader.label

    @contextmanager
    def reading(self, file: Path) -> Iterator[Reader]:
        """A file that proves `Damaged` is set aside."""
        with _failing(f"cannot read {file}"):
            try:
                with file.open("rb") as stream:
                    reader = Reader(stream)
                    if self.file(reader.label.user, reader.label.name) != file:
                        raise Damaged("its header does not belong to its file name")
                    yield reader
            except Damaged as damage:
                self._set_aside(file, damage)
                raise

    def _set_aside(self, file: Path, damage: Damaged) -> None:
        place = self.path / "damaged" / f"{file.stem}.{time.time_ns()}{file.suffix}"
        place.parent.mkdir(0o700, exist_ok=True)
        file.rename(place)
        self.damaged.add(file)
        log.error("set a damaged file aside as %r: %s", str(place), damage)

    @contextmanager
    def draft(self, label: Label, chunks: Iterable[bytes | memoryview]) -> Iterator[Path]:
        """A whole file, safely on disk, which is removed at the end unless `install` has taken it."""
        with _writing():
            if self.spare is not None:
                size = sum(leaf.spec.nbytes for leaf in label.leaves) + _SLACK_BYTES
                self.spare.evict(size - shutil.disk_usage(self._tensors).free)
            descriptor, path = tempfile.mkstemp(".tmp", dir=self._tensors)
        try:
            with _writing(), open(descriptor, "wb") as stream:
                tensor_file.write(stream, label, chunks)
                stream.flush()
                os.fsync(descriptor)
            yield Path(path)
        finally:
            with suppress(OSError):
                os.unlink(path)

    def install(self, user: str, drafts: Mapping[str, Path], new: Collection[str]) -> None:
        """Make the drafts their names' files. After a failure the `new` names have none; others have either."""
        with _writing():
            try:
                # A full disk can refuse a new entry in the folder, so those go first.
                for name in sorted(drafts, key=lambda name: name not in new):
                    os.replace(drafts[name], self.file(user, name))
                _sync(self._tensors)
            except OSError:
                for name in new:
                    self.file(user, name).unlink(missing_ok=True)
                raise
        self.damaged.difference_update(self.file(user, name) for name in new)

    def remove(self, user: str, name: str) -> None:
        with _writing():
            self.file(user, name).unlink(missing_ok=True)
            _sync(self._tensors)


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _failing(what: str) -> Iterator[None]:
    try:
        yield
    except Error:
        raise
    except OSError as error:
        raise StorageError(f"{what}: {error.strerror}") from None


@contextmanager
def _writing() -> Iterator[None]:
    try:
        with _failing("the server could not write to its data folder"):
            yield
    except StorageError as error:
        log.error("%s", error)
        raise
