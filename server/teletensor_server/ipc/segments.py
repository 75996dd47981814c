"""Memory that the server's processes share.

It comes in System V's segments. They need no descriptors, and no room in `/dev/shm`, of which containers have little.
"""

import mmap
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeAlias
from weakref import WeakValueDictionary, finalize

import numpy as np
from numpy.typing import NDArray

from teletensor_protocol.errors import OutOfMemory
from teletensor_server.ipc import libc

Bytes: TypeAlias = NDArray[np.uint8]

_SEGMENT_BYTES = 2**30
_HUGE_PAGE_BYTES = 2**21
_ALIGNMENT = 64
_IPC_PRIVATE, _IPC_RMID, _IPC_CREAT = 0, 0, 0o1000
_SHM_NORESERVE = _SHM_RDONLY = 0o10000
_SHM_REMAP = 0o40000
_PROT_NONE = 0
_MADV_REMOVE, _MADV_COLLAPSE = 9, 25


class Place(NamedTuple):
    """Where another process finds some bytes, for as long as this one has them."""

    segment: int
    segment_size: int
    offset: int
    size: int


class _Segment:
    """Only the pages that have been touched take memory."""

    def __init__(self, id: int, size: int, *, writable: bool) -> None:
        self.id, self.size = id, size
        # Huge pages need an aligned address, which Linux does not pick by itself.
        room = size + _HUGE_PAGE_BYTES
        start = libc.call("mmap", None, room, _PROT_NONE, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
        finalize(self, libc.call, "munmap", start, room).atexit = False
        flags = _SHM_REMAP | (0 if writable else _SHM_RDONLY)
        self.address = libc.call("shmat", id, _round_up(start, _HUGE_PAGE_BYTES), flags)

    @staticmethod
    def new(size: int) -> "_Segment":
        id = libc.call("shmget", _IPC_PRIVATE, size, _IPC_CREAT | _SHM_NORESERVE | 0o600)
        try:
            return _Segment(id, size, writable=True)
        finally:
            # It ends with the last process that has it, however that ends. Until then Linux lets others attach it.
            libc.call("shmctl", id, _IPC_RMID, None)


class _Pages:
    """Their memory goes back to the system when they are dropped, whoever has mapped them."""

    __slots__ = ("offset", "segment", "size")

    def __init__(self, segment: _Segment, offset: int, size: int) -> None:
        self.segment, self.offset, self.size = segment, offset, size

    def __del__(self, call: Callable[..., int] = libc.call) -> None:
        call("madvise", self.segment.address + self.offset, self.size, _MADV_REMOVE, is_quick=self.size < 2**20)


class _Base:
    """The base of an array of shared bytes."""

    __slots__ = ("__weakref__", "_address", "_keeps", "_writable", "place")

    def __init__(self, segment: _Segment, offset: int, size: int, keeps: object, *, writable: bool) -> None:
        self.place = Place(segment.id, segment.size, offset, size)
        self._address, self._keeps, self._writable = segment.address + offset, (segment, keeps), writable

    @property
    def __array_interface__(self) -> dict[str, object]:
        return {
            "version": 3,
            "typestr": "|u1",
            "shape": (self.place.size,),
            "data": (self._address, not self._writable),
        }


_allocated: WeakValueDictionary[int, _Base] = WeakValueDictionary()
"""By address."""
_attached: WeakValueDictionary[tuple[int, bool], _Segment] = WeakValueDictionary()
_latest: deque[_Segment] = deque(maxlen=8)
"""Or each small call would attach its names' segments anew. Pages that have been given back take no memory."""


class Arena:
    """It never uses a place twice, so it needs no lists of free ones, and its bytes start as zeros."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._segment: _Segment | None = None
        self._end = 0
        self._page: _Pages | None = None
        """Small blocks share this one, up to `_filled` so far."""
        self._filled = 0

    def allocate(self, size: int) -> Bytes:
        with self._lock:
            if size >= mmap.PAGESIZE:
                pages, start = self._take(size), 0
            else:
                if self._page is None or self._filled + size >= mmap.PAGESIZE:
                    self._page, self._filled = self._take(mmap.PAGESIZE), 0
                pages, start = self._page, self._filled
                self._filled += _round_up(max(size, 1), _ALIGNMENT)
        base = _Base(pages.segment, pages.offset + start, size, pages, writable=True)
        _allocated[pages.segment.address + pages.offset + start] = base
        return np.asarray(base)

    def _take(self, size: int) -> _Pages:
        size = _round_up(size, mmap.PAGESIZE)
        if size >= _HUGE_PAGE_BYTES:
            self._end = _round_up(self._end, _HUGE_PAGE_BYTES)
        if self._segment is None or self._end + size > _SEGMENT_BYTES:
            try:
                self._segment, self._end = _Segment.new(max(size, _SEGMENT_BYTES)), 0
            except OSError as error:
                raise OutOfMemory(f"the system has no shared memory to give: {error.strerror}") from None
        self._end += size
        return _Pages(self._segment, self._end - size, size)


def place_of(array: NDArray[np.generic]) -> Place:
    """For an array that starts where one of an arena's does."""
    return _allocated[array.__array_interface__["data"][0]].place


def attach(place: Place, *, writable: bool = True, keeps: object = None) -> Bytes:
    """Another process's bytes. `keeps` lives as long as they do."""
    if (segment := _attached.get((place.segment, writable))) is None:
        segment = _attached[place.segment, writable] = _Segment(place.segment, place.segment_size, writable=writable)
        _latest.append(segment)
    return np.asarray(_Base(segment, place.offset, place.size, keeps, writable=writable))


def let_go() -> None:
    """Of the segments that nothing here uses. Those of a process that has died still have their pages."""
    _latest.clear()


def populate(block: Bytes) -> Bytes:
    """Give a new block huge pages where Linux can, in which it fills six times as fast."""
    if size := len(block) // _HUGE_PAGE_BYTES * _HUGE_PAGE_BYTES:
        block[:size:_HUGE_PAGE_BYTES] = 0
        with suppress(OSError):
            libc.call("madvise", block.__array_interface__["data"][0], size, _MADV_COLLAPSE)
    return block


def move(source: Bytes, target: Bytes) -> None:
    """Copy private bytes that nothing will read again to a new block, and give their pages back on the way."""
    address, step = source.__array_interface__["data"][0], 2**24
    for start in range(0, len(source), step):
        populate(target[start : start + step])[:] = part = source[start : start + step]
        first = _round_up(address + start, mmap.PAGESIZE)
        if len(source) > step and (size := (address + start + len(part) - first) // mmap.PAGESIZE * mmap.PAGESIZE) > 0:
            with suppress(OSError):  # Locked pages stay.
                libc.call("madvise", first, size, mmap.MADV_DONTNEED)


def _round_up(size: int, unit: int) -> int:
    return -(-size // unit) * unit
