"""How a shape is cut into blocks, and how threads share them."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from teletensor_protocol.spec import Shape

BLOCK = 2**16
"""Elements. Smaller blocks spend their time in Python, and larger ones fall out of the cache."""
STRIPS = 32
_BUFFER = 1024
"""NumPy copies strided rows into a buffer if several fit there, which for long ones doubles an op's time."""


class Blocks:
    """Runs of blocks form strips, which are the threads' units of work.

    Both depend on the shape alone, so a sum is the same however many threads there are.
    """

    def __init__(self, shape: Shape, size: int = BLOCK) -> None:
        self.shape = shape
        self.axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= size)
        """A block has one index of each axis before this, some of this one, and all of each later one."""
        length = shape[self.axis]
        self._cuts = math.ceil(length / (size // math.prod(shape[self.axis + 1 :])))
        self._rows = math.ceil(length / self._cuts)
        self._count = math.prod(shape[: self.axis]) * self._cuts
        self.strips = min(self._count, STRIPS)

    def of_strip(self, strip: int) -> Iterator[tuple[tuple[slice, ...], Shape]]:
        """Each block's index and shape."""
        shape, axis = self.shape, self.axis
        for block in range(strip * self._count // self.strips, (strip + 1) * self._count // self.strips):
            outer, cut = divmod(block, self._cuts)
            start = cut * self._rows
            index = [slice(start, start + self._rows)]
            for length in reversed(shape[:axis]):
                outer, place = divmod(outer, length)
                index.insert(0, slice(place, place + 1))
            yield tuple(index), (*[1] * axis, min(self._rows, shape[axis] - start), *shape[axis + 1 :])


@cache
def _pool(workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(workers, "compute")


def share(work: Callable[[Iterator[int]], None], count: int, threads: int) -> None:
    """Call `work` here and in idle threads, all drawing from one `range(count)`.

    A thread that is busy with another session's op is not waited for.
    """
    numbers, job = iter(range(count)), [work]

    def run() -> None:
        with np.errstate(all="ignore"):
            np.setbufsize(_BUFFER)  # It lasts as long as the `errstate`.
            job[0](numbers)

    others = [_pool(threads - 1).submit(run) for _ in range(min(threads, count) - 1)]
    try:
        run()
    finally:
        for other in others:
            if not other.cancel():
                other.result()
        job.clear()  # A cancelled job stays in the pool's queue, and must not keep the arrays alive.
