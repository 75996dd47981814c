"""Weights that users have sent, kept by their content so that they need not send them again.

Each user finds only their own. The server works the digests out itself, so an entry always has the content that its
digest stands for.
"""

import hashlib
import logging
import os
import secrets
import shutil
import threading
from abc import ABC, abstractmethod
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeAlias

from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import LimitExceeded, StorageError
from teletensor_protocol.limits import MAX_TREE_TENSORS, MIN_CACHED_BYTES
from teletensor_server.memory.accounts import HANDLE_BYTES, Account, Ledger, Reservation
from teletensor_server.names.data_folder import DataFolder

log = logging.getLogger("teletensor")

_DEFAULT_LIMIT = 32 * 2**30
_SHARE_OF_MEMORY = 1 / 4
_FREE_SHARE_OF_DISK = 1 / 20
_MAX_ENTRIES = 2**16

Key: TypeAlias = tuple[str, bytes]
"""A user, and a digest; or random bytes while the content is still coming."""


class Entry(ABC):
    """Whoever holds one can read it, even after it has been evicted."""

    def __init__(self, size: int) -> None:
        self.size = size

    @abstractmethod
    def append(self, chunk: bytes | memoryview) -> None: ...

    @abstractmethod
    def chunks(self) -> Iterable[bytes | memoryview]: ...

    @abstractmethod
    def is_usable(self, digest: bytes) -> bool: ...

    def seal(self, digest: bytes) -> None:  # noqa: B027
        """All of its content has come."""

    def evict(self) -> None:  # noqa: B027
        """It has left the cache."""


class Cache:
    """When it is full, what was used longest ago goes. `new_entry` raises if there is no room."""

    def __init__(self, limit: int, new_entry: Callable[[str, int], Entry]) -> None:
        self.size = 0
        self._limit = limit
        self._new_entry = new_entry
        self._lock = threading.RLock()
        self._entries: OrderedDict[Key, Entry] = OrderedDict()

    def find(self, user: str, digests: Sequence[bytes]) -> list[Entry | None]:
        if len(digests) > MAX_TREE_TENSORS:
            raise LimitExceeded(f"{len(digests):,} digests are more than the limit of {MAX_TREE_TENSORS:,}")
        return [self._find((_owner(user), digest)) for digest in digests]

    def _find(self, key: Key) -> Entry | None:
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return None
            self._entries.move_to_end(key)
        if entry.is_usable(key[1]):
            return entry
        self.remove(key)
        return None

    def draft(self, user: str, size: int) -> "Draft | None":
        if not MIN_CACHED_BYTES <= size <= self._limit:
            return None
        key = _owner(user), secrets.token_bytes(16)
        try:
            self.put(key, self._new_entry(key[0], size))
        except (MemoryError, OSError):
            return None
        return Draft(self, key, size)

    def put(self, key: Key, entry: Entry) -> None:
        with self._lock:
            self.remove(key)
            self._entries[key] = entry
            self.size += entry.size
            self.evict(max(self.size - self._limit, len(self._entries) - _MAX_ENTRIES))

    def get(self, key: Key) -> Entry | None:
        return self._entries.get(key)

    def seal(self, key: Key, digest: bytes) -> None:
        with self._lock:
            if (key[0], digest) in self._entries:
                self.remove(key)
            elif (entry := self._entries.get(key)) is not None:
                entry.seal(digest)
                self._entries[key[0], digest] = self._entries.pop(key)

    def remove(self, key: Key) -> None:
        with self._lock:
            if (entry := self._entries.pop(key, None)) is not None:
                self.size -= entry.size
                entry.evict()

    def evict(self, size: int) -> bool:
        with self._lock:
            before = self.size
            while self._entries and before - self.size < size:
                self.remove(next(iter(self._entries)))
            return self.size < before

    def _keys_of(self, user: str) -> list[Key]:
        owner = _owner(user)
        return [key for key in list(self._entries) if key[0] == owner]

    def clear(self, user: str) -> None:
        with self._lock:
            for key in self._keys_of(user):
                self.remove(key)

    def size_of(self, user: str) -> int:
        with self._lock:
            return sum(self._entries[key].size for key in self._keys_of(user))


def _owner(user: str) -> str:
    """It stands for the user in a file's name."""
    return hashlib.sha256(user.encode()).hexdigest()[:32]


class Draft:
    """An entry that is being filled. It can be evicted like any other, and an upload never fails for its sake."""

    def __init__(self, cache: Cache, key: Key, size: int) -> None:
        self._cache, self._key, self._missing = cache, key, size
        self._hash = hashlib.sha256()

    def add(self, chunk: bytes | memoryview) -> None:
        if (entry := self._cache.get(self._key)) is None:
            return
        self._hash.update(chunk)
        self._missing -= len(chunk)
        try:
            entry.append(chunk)
            if not self._missing:
                self._cache.seal(self._key, self._hash.digest())
        except OSError:
            self._cache.remove(self._key)


class _InMemory(Entry):
    def __init__(self, account: Account, owner: str, size: int) -> None:
        super().__init__(size)
        self._reservation = Reservation(account, size + HANDLE_BYTES)
        self._chunks: list[bytes] = []

    def append(self, chunk: bytes | memoryview) -> None:
        self._chunks.append(bytes(chunk))

    def chunks(self) -> Iterable[bytes]:
        return self._chunks

    def is_usable(self, digest: bytes) -> bool:
        """Held, it cannot give way to the tensor that it is to fill."""
        return self._reservation.account.room >= 2 * (self.size + HANDLE_BYTES)


class _OnDisk(Entry):
    """Nothing is synced. A file from an earlier run is checked when it is first wanted."""

    def __init__(self, path: Path, size: int, *, is_checked: bool) -> None:
        super().__init__(size)
        self._path = path
        self._is_checked = is_checked
        self._is_evicted = False

    @staticmethod
    def new(folder: Path, owner: str, size: int) -> "_OnDisk":
        disk = shutil.disk_usage(folder)
        if disk.free - size < disk.total * _FREE_SHARE_OF_DISK:
            raise StorageError("the disk is nearly full")
        return _OnDisk(folder / f"{owner}.{secrets.token_hex(8)}.part", size, is_checked=True)

    def append(self, chunk: bytes | memoryview) -> None:
        with open(self._path, "ab", opener=partial(os.open, mode=0o600)) as file:
            file.write(chunk)

    def seal(self, digest: bytes) -> None:
        self._path = self._path.rename(self._path.with_suffix(f".{digest.hex()}"))

    def chunks(self) -> Iterator[bytes]:
        try:
            with self._path.open("rb") as file:
                yield from iter(partial(file.read, CHUNK_BYTES), b"")
        except OSError as error:
            raise StorageError(f"cannot read the server's cache: {error.strerror}; load the weights again") from None

    def is_usable(self, digest: bytes) -> bool:
        try:
            if not self._is_checked:
                with self._path.open("rb") as file:
                    self._is_checked = hashlib.file_digest(file, "sha256").digest() == digest
            os.utime(self._path)  # So that the order of use survives a restart.
        except OSError:
            return False
        return self._is_checked

    def evict(self) -> None:
        self._is_evicted = True

    def __del__(self) -> None:
        if self._is_evicted:
            with suppress(OSError):
                self._path.unlink()


def open_cache(limit: int | None, ledger: Ledger, folder: DataFolder | None) -> Cache:
    """In the data folder if there is one, else in what the host's tensors leave of their memory."""
    if folder is not None:
        return _on_disk(_DEFAULT_LIMIT if limit is None else limit, folder)
    default = min(_DEFAULT_LIMIT, int(ledger.host.limit * _SHARE_OF_MEMORY))
    cache = Cache(default if limit is None else limit, partial(_InMemory, ledger.cache_account()))
    ledger.relieve = cache.evict
    return cache


def _on_disk(limit: int, data_folder: DataFolder) -> Cache:
    folder = data_folder.path / "cache"
    data_folder.spare = cache = Cache(limit, partial(_OnDisk.new, folder))
    try:
        folder.mkdir(0o700, exist_ok=True)
        for path in sorted(folder.glob("*.*.*"), key=os.path.getmtime):
            try:
                key = path.name.partition(".")[0], bytes.fromhex(path.suffix[1:])
            except ValueError:  # It was never finished.
                path.unlink()
            else:
                cache.put(key, _OnDisk(path, path.stat().st_size, is_checked=False))
    except OSError as error:
        log.warning("cannot use the cache in %s: %s", folder, error.strerror)
    return cache
