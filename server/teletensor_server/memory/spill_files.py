"""Spilled values on disk. The files have no names, so they are private, and end with their process however it ends."""

import os
import sys
import tempfile
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import numpy as np

from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import OutOfMemory, StorageError
from teletensor_server.ipc import libc
from teletensor_server.memory.accounts import Account, Reservation
from teletensor_server.memory.lazy import Stored
from teletensor_server.memory.transfers import Outbound, Use

_T = TypeVar("_T")

_FILE_BYTES = 2**30
_BLOCK_BYTES = 4096
_PUNCH_HOLE = 3


def check_folder(folder: Path) -> None:
    """Create it if need be."""
    if not hasattr(os, "preadv"):
        raise StorageError("--spill-dir needs Linux or macOS; on Windows, run the server in a container")
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        _File(folder)
    except OSError as error:
        raise StorageError(f"cannot spill to {folder}: {error.strerror}") from None


class _File:
    def __init__(self, folder: Path) -> None:
        self.end = 0
        self.descriptor = -1
        with tempfile.TemporaryFile(dir=folder) as file:
            self.descriptor = os.dup(file.fileno())

    def __del__(self) -> None:
        with suppress(OSError):
            os.close(self.descriptor)


class Extent(Stored, Outbound):
    """Some bytes of a file. Linux takes their space back when it is dropped; macOS, when all of the file's are."""

    is_spilled = True

    def __init__(self, file: _File, start: int, nbytes: int, reservation: Reservation) -> None:
        super().__init__()
        self.nbytes = nbytes
        self._file, self._start, self._reservation = file, start, reservation

    def write(self, chunks: Iterable[memoryview]) -> None:
        at = self._start
        for chunk in chunks:
            while chunk:
                written = os.pwrite(self._file.descriptor, chunk, at)
                chunk, at = chunk[written:], at + written

    def open(self, account: Account) -> Outbound:
        return self

    def copy_piece(self, offset: int, piece: memoryview) -> None:
        if offset + len(piece) > self.nbytes:
            super().copy_piece(offset, piece)  # Which refuses.
        while piece:
            try:
                read = os.preadv(self._file.descriptor, [piece[:_FILE_BYTES]], self._start + offset)
            except OSError as error:
                raise StorageError(f"cannot read a spilled tensor: {error.strerror}") from None
            if not read:
                raise StorageError("cannot read a spilled tensor: its file has been cut short")
            piece, offset = piece[read:], offset + read

    def with_block(self, start: int, size: int, use: Use[_T]) -> _T:
        block = np.empty(min(size, CHUNK_BYTES, self.nbytes - start), np.uint8)
        self.copy_piece(start, block.data)
        return use(block)

    def close(self) -> None:
        pass

    def __del__(self) -> None:
        if sys.platform == "linux":
            with suppress(OSError):  # Some file systems cannot.
                libc.call("fallocate", self._file.descriptor, _PUNCH_HOLE, self._start, self._reservation.size)


class SpillFiles:
    """One process's. It never uses a place in a file twice."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._lock = threading.Lock()
        self._file: _File | None = None

    def write(self, account: Account, nbytes: int, chunks: Iterable[memoryview]) -> Extent:
        reservation = Reservation(account, -(-nbytes // _BLOCK_BYTES) * _BLOCK_BYTES)
        try:
            with self._lock:
                if self._file is None or self._file.end >= _FILE_BYTES:
                    self._file = _File(self._folder)
                extent = Extent(self._file, self._file.end, nbytes, reservation)
                self._file.end += reservation.size
            extent.write(chunks)
        except OSError as error:
            raise OutOfMemory(f"the server cannot write to its spill folder: {error.strerror}") from None
        return extent
