"""The tensors of a name, read from its file in the data folder when they are needed."""

import os
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar
from weakref import finalize

import numpy as np

from teletensor_protocol.errors import StorageError, quote
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.lazy import Stored
from teletensor_server.memory.transfers import Outbound, Use
from teletensor_server.names.tensor_file import Label

_T = TypeVar("_T")

_BLOCK_BYTES = 2**16
_BLOCKS_AT_ONCE = 16


class TreeFile:
    """The values in a file. It notes a CRC for each block, since the file's own checksum covers only the whole."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        self._name = name
        self._size = 0
        self._sums: list[int] = []
        self._lock = threading.Lock()
        self._descriptor: int | None = None

    def noting(self, chunks: Iterable[bytes | memoryview]) -> Iterator[bytes | memoryview]:
        """Pass on all the values, as they are written or checked."""
        for chunk in chunks:
            rest = memoryview(chunk)
            while rest:
                filled = self._size % _BLOCK_BYTES
                part, rest = rest[: _BLOCK_BYTES - filled], rest[_BLOCK_BYTES - filled :]
                self._sums.append(zlib.crc32(part, self._sums.pop() if filled else 0))
                self._size += len(part)
            yield chunk

    def leaves(self, label: Label) -> Iterator["StoredLeaf"]:
        start = 0
        for leaf in label.leaves:
            yield StoredLeaf(self, start, leaf.spec.nbytes)
            start += leaf.spec.nbytes

    def hold(self) -> None:
        """Keep the file open, since its path is about to lead to another."""
        with self._lock, suppress(OSError):  # A later read then raises.
            if self._descriptor is None:
                self._descriptor = os.open(self._path, os.O_RDONLY)
                finalize(self, os.close, self._descriptor)

    def read(self, start: int, end: int) -> memoryview:
        """Some of the values' bytes from `start` on, up to `end` at most."""
        first = start // _BLOCK_BYTES
        blocks = range(first, min(first + _BLOCKS_AT_ONCE, -(-end // _BLOCK_BYTES)))
        try:
            with self._lock, ExitStack() as stack:
                descriptor = self._descriptor or stack.enter_context(self._path.open("rb", 0)).fileno()
                at = os.fstat(descriptor).st_size - self._size + first * _BLOCK_BYTES
                data = memoryview(os.pread(descriptor, len(blocks) * _BLOCK_BYTES, at))
        except OSError as error:
            raise StorageError(f"cannot read the file of {quote(self._name)}: {error.strerror}") from None
        if any(zlib.crc32(data[(i - first) * _BLOCK_BYTES :][:_BLOCK_BYTES]) != self._sums[i] for i in blocks):
            raise StorageError(f"the file of {quote(self._name)} has been damaged while the server ran")
        return data[start - first * _BLOCK_BYTES :][: end - start]


class StoredLeaf(Stored, Outbound):
    def __init__(self, file: TreeFile, start: int, nbytes: int) -> None:
        super().__init__()
        self._file, self._start, self.nbytes = file, start, nbytes

    def open(self, account: Account) -> Outbound:
        return self

    def with_block(self, start: int, size: int, use: Use[_T]) -> _T:
        return use(np.asarray(self._file.read(self._start + start, self._start + self.nbytes)))

    def close(self) -> None:
        pass
