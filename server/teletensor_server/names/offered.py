"""The folder of `--files`, from which any user may load tensors. Nothing outside it can be reached."""

import json
import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path, PurePosixPath
from typing import BinaryIO

import numpy as np

from teletensor_protocol import codec, dtypes
from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import (
    Cancelled,
    Error,
    InvalidArgument,
    InvalidType,
    LimitExceeded,
    NotFound,
    StorageError,
    quote,
)
from teletensor_protocol.files import needs_conversion
from teletensor_protocol.limits import MAX_NAME_BYTES, MAX_TREE_BYTES, MAX_TREE_TENSORS
from teletensor_protocol.spec import Spec
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.transfers import Inbound
from teletensor_server.memory.values import Value
from teletensor_server.names.foreign_files import MAX_JSON_BYTES, READERS, Contents, Stored

_INDEX = ".index.json"
_MODEL = "model.safetensors"


class Offered:
    def __init__(self, folder: Path | None, data_folder: Path | None) -> None:
        self._root = folder and Path(os.path.realpath(folder))
        if self._root is None:
            return
        if os.open not in os.supports_dir_fd:
            raise StorageError("--files needs Linux or macOS; on Windows, run the server in a container")
        if not self._root.is_dir():
            raise StorageError(f"--files: there is no folder {folder}")
        if data_folder is not None:
            data = Path(os.path.realpath(data_folder))
            if data.is_relative_to(self._root) or self._root.is_relative_to(data):
                raise InvalidArgument("--files and --data-dir overlap, which would show everyone all users' tensors")

    def paths(self) -> Iterator[str]:
        """Links to folders are not followed, since what they lead to is either listed anyway or out of reach."""
        if self._root is not None:
            for folder, _, names in os.walk(self._root):
                for name in names:
                    path = Path(folder, name).relative_to(self._root).as_posix()
                    is_text = path.encode(errors="replace").decode() == path
                    if is_text and name.lower().endswith((*READERS, _INDEX)) and self._resolve(path):
                        yield path

    def _resolve(self, path: str) -> Path | None:
        """Where a plain file really is, within the folder."""
        assert self._root is not None
        if "\0" in path or path.startswith("/") or ".." in path.split("/"):
            return None
        real = Path(os.path.realpath(self._root / path))
        return real.relative_to(self._root) if real.is_relative_to(self._root) and os.path.isfile(real) else None

    def _open(self, path: str) -> BinaryIO:
        """One part at a time, so that a link which appears meanwhile leads nowhere."""
        if self._root is None or (inside := self._resolve(path)) is None:
            raise NotFound(f"the server offers no file {quote(path)}")
        descriptor = os.open(self._root, os.O_RDONLY)
        for part in inside.parts:
            try:
                inner = os.open(part, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=descriptor)
            finally:
                os.close(descriptor)
            descriptor = inner
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            os.close(descriptor)
            raise NotFound(f"the server offers no file {quote(path)}")
        return open(descriptor, "rb")

    def load(
        self, path: str, account: Account, dtype: DType | None, is_cancelled: Callable[[], bool]
    ) -> tuple[dict[str, Value], str]:
        """The tensors of a file or a sharded checkpoint by key, and their structure."""
        if self._root is None:
            raise NotFound("the server offers no files; start it with --files FOLDER")
        if len(path.encode()) > MAX_NAME_BYTES:
            raise LimitExceeded(f"the path {quote(path)} is longer than the limit of {MAX_NAME_BYTES:,} bytes")
        inner = str(PurePosixPath(path, _MODEL))
        path = next(filter(self._resolve, (path, path + _INDEX, inner, inner + _INDEX)), path)
        with ExitStack() as stack:
            contents, homes = self._sharded(path, stack) if path.endswith(_INDEX) else (self._read(path, stack), {})
            tensors, is_lone, structure = contents
            if len(tensors) > MAX_TREE_TENSORS or len(structure) + sum(map(len, tensors)) > MAX_TREE_BYTES:
                raise LimitExceeded(f"{quote(path)} has more than {MAX_TREE_TENSORS:,} tensors, or too long names")
            # All are checked, and have their memory, before any is read.
            specs = {key: _spec(path, key, x, dtype, is_lone=is_lone) for key, x in tensors.items()}
            inbounds = {key: stack.enter_context(closing(Inbound(account, spec))) for key, spec in specs.items()}
            values = {}
            for key, stored in tensors.items():
                with _reading(homes.get(key, path)):
                    inbounds[key].fill(_chunks(stored, specs[key].dtype, is_cancelled))
                values[key] = x = inbounds[key].finish()
                if stored.is_column_major:
                    values[key] = x.view(x.spec.view(x.spec.shape[::-1], x.spec.strides[::-1])).copy(account)
        if is_lone and len(values) == 1:
            return values, ""
        return values, structure or json.dumps({"dict": [[key, {"tensor": key}] for key in values]})

    def _read(self, path: str, stack: ExitStack) -> Contents:
        with _reading(path):
            file = stack.enter_context(self._open(path))
            if (read := READERS.get(PurePosixPath(path).suffix.lower())) is None:
                raise InvalidArgument(f"{quote(path)} does not end in one of {', '.join(READERS)} or {_INDEX}")
            return read(file, os.fstat(file.fileno()).st_size)

    def _sharded(self, index: str, stack: ExitStack) -> tuple[Contents, dict[str, str]]:
        """Also gives the path of each tensor's shard."""
        with _reading(index), self._open(index) as file:
            shards = json.loads(file.read(MAX_JSON_BYTES))["weight_map"]
            homes = {key: str(PurePosixPath(index).parent / shard) for key, shard in shards.items()}
        held = {home: self._read(home, stack).tensors for home in dict.fromkeys(homes.values())}
        for key, home in homes.items():
            if key not in held[home]:
                raise InvalidArgument(f"{quote(home)} lacks the tensor {quote(key)}, which {quote(index)} puts there")
        return Contents({key: held[home][key] for key, home in homes.items()}), homes


def _spec(path: str, key: str, stored: Stored, wanted: DType | None, *, is_lone: bool) -> Spec:
    what = f"{quote(path)} holds {quote(str(stored.dtype))} in {quote(key)}, which is not a tensor's dtype"
    if needs_conversion(stored.dtype):
        if wanted is None:
            raise InvalidType(f"{what}; convert it with load(path, dtype=...)")
    elif dtypes.kind(stored.dtype) not in "biufc":
        raise InvalidType(what)
    elif wanted is None or (stored.dtype.kind in "biuc" and not is_lone):
        wanted = dtypes.canonical(stored.dtype)
    return Spec.new(stored.shape[::-1] if stored.is_column_major else stored.shape, wanted)


def _chunks(stored: Stored, dtype: DType, is_cancelled: Callable[[], bool]) -> Iterator[memoryview]:
    left = Spec.new(stored.shape, dtypes.UINT8).size * stored.dtype.itemsize
    with stored.open() as stream:
        while left:
            if is_cancelled():
                raise Cancelled("cancelled while it was being loaded")
            data = stream.read(size := min(left, CHUNK_BYTES))
            if len(data) < size:
                raise ValueError("it ends early")
            left -= size
            values = np.frombuffer(data, stored.dtype)
            values = values.astype(np.float32) if stored.dtype.kind not in "biu" and values.itemsize == 1 else values
            yield codec.as_bytes(values.astype(dtype, copy=False)).data


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except Exception as error:  # Each library has errors of its own for bytes that it cannot parse.
        if isinstance(error, OSError) and error.strerror:
            raise StorageError(f"cannot read {quote(path)}: {error.strerror}") from None
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise InvalidArgument(f"{quote(path)} is damaged, or no file of tensors: {cause[:300]}") from None
