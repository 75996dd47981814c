"""Reading many tensors at the price of one: `fetch`, `fetch_async`, and one after another for a file."""

import functools
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent import futures
from contextlib import closing, contextmanager
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from teletensor._core import host_data, trees
from teletensor._core.tensor import Tensor
from teletensor._wire import progress
from teletensor._wire.downloads import Allocate, Reading
from teletensor._wire.endpoint import Detached
from teletensor._wire.link import Link
from teletensor_protocol.codec import HostArray
from teletensor_protocol.limits import MAX_TREE_TENSORS

_GROUP_BYTES = 128 * 2**20
_UNDELIVERED_BYTES = 256 * 2**20
"""The server keeps the values of each fetch until they have arrived."""


def fetch(tree: Any, /) -> Any:
    """The same dicts, lists, tuples and dataclasses with a NumPy array for each tensor, in one round trip.

    That includes PyTorch's tensors on the teletensor device. All else stays as it is.
    """
    return _Fetch(tree).result()


def fetch_async(tree: Any, /) -> futures.Future[Any]:
    """`fetch` without the wait: a future of the values that the tensors have now.

    A session's futures finish in order, in a thread of their own, which also runs their callbacks.
    """
    started = _Fetch(tree)
    if started.readings:
        link = started.readings[0].link
        return (_couriers.get(link) or _couriers.setdefault(link, _Courier())).deliver(link, started)
    future: futures.Future[Any] = futures.Future()
    future.set_result(started.result())
    return future


def finish_fetches(link: Link) -> None:
    if courier := _couriers.get(link):
        courier.wait(link, 0)


class _Fetch:
    def __init__(self, tree: Any) -> None:
        self._leaves, self._structure = trees.flatten(tree)
        by_link: dict[Link, dict[int, Tensor]] = {}
        for position, x in enumerate(map(host_data.as_tensor, self._leaves)):
            if x is not None:
                host_data.warn_if_tracked(x)
                by_link.setdefault(x.device._link, {})[position] = x
                self._leaves[position] = None
        self._positions = [position for tensors in by_link.values() for position in tensors]
        self.readings = [reading for tensors in by_link.values() for reading in _start([*tensors.values()])]

    def result(self, *, in_background: bool = False) -> Any:
        readings, self.readings = self.readings, []
        try:
            arrays = [x for reading in readings for x in reading.result(in_background=in_background)]
        finally:
            readings.clear()  # A traceback must not keep the server's snapshots.
        for position, array in zip(self._positions, arrays, strict=True):
            self._leaves[position] = array
        return self._structure.unflatten(self._leaves)


def _start(tensors: Sequence[Tensor], group_bytes: float = float("inf")) -> list[Reading]:
    """The fewest readings that keep the order, and to the size unless one tensor is larger."""
    groups: list[list[Tensor]] = []
    size = 0
    for x in tensors:
        host_data.check_readable(x)
        size += x.nbytes
        last = groups[-1] if groups else []
        if (
            not last
            or size > group_bytes
            or len(last) == MAX_TREE_TENSORS
            or last[0].device._link is not x.device._link
        ):
            groups.append(last := [])
            size = x.nbytes
        last.append(x)
    return [
        Reading(group[0].device._link, [x._handle.id for x in group], [x._handle.kind.spec for x in group])
        for group in groups
    ]


class _Courier:
    """Finishes one session's asynchronous fetches."""

    def __init__(self) -> None:
        self._threads: set[int] = set()
        self._executor = futures.ThreadPoolExecutor(1, "teletensor-fetch", _enrol, (self._threads,))
        self._pending: dict[futures.Future[Any], int] = {}
        """With the size of each that is too large for the stream."""

    def deliver(self, link: Link, started: _Fetch) -> futures.Future[Any]:
        if size := sum(reading.held_bytes for reading in started.readings):
            self.wait(link, _UNDELIVERED_BYTES)
        future = self._executor.submit(started.result, in_background=True)
        if size:
            self._pending[future] = size
            future.add_done_callback(self._pending.pop)
        return future

    def wait(self, link: Link, allowed_bytes: int) -> None:
        """Until no more than so many bytes are on their way, or with 0, no fetch at all."""
        if threading.get_ident() not in self._threads and (not allowed_bytes or self._bytes() > allowed_bytes):
            try:
                last = self._executor.submit(int)
            except RuntimeError:  # Python is exiting, and has waited for them all.
                return
            link.wait(lambda seconds: bool(futures.wait([last], seconds).done) or 0 < self._bytes() <= allowed_bytes)

    def _bytes(self) -> int:
        return sum(self._pending.values())


def _enrol(threads: set[int]) -> None:
    threads.add(threading.get_ident())


_couriers: WeakKeyDictionary[Link, _Courier] = WeakKeyDictionary()


@contextmanager
def in_turn(tensors: Sequence[Tensor], allocate: Allocate = np.empty) -> Iterator[Iterator[HostArray]]:
    """The values that the tensors have when the first is asked for. Few are in this process's memory at a time."""
    links = {x.device._link for x in tensors}
    total = sum(x.nbytes for x in tensors)
    with (
        progress.showing("receiving", total, lambda: sum(link.bytes_received for link in links)),
        closing(_arrays(tensors, allocate)) as arrays,
    ):
        yield arrays


def _arrays(tensors: Sequence[Tensor], allocate: Allocate) -> Generator[HostArray]:
    readings = _start(tensors, _GROUP_BYTES)[::-1]
    try:
        arrays = readings.pop().result(allocate) if readings else []
        while readings:
            link = readings[-1].link
            following = Detached(functools.partial(readings.pop().result, allocate, in_background=True))
            yield from _drained(arrays)
            link.wait(following.wait)
            arrays = following.result()
        yield from _drained(arrays)
    finally:
        readings.clear()


def _drained(arrays: list[HostArray]) -> Iterator[HostArray]:
    arrays.reverse()
    while arrays:
        yield arrays.pop()
