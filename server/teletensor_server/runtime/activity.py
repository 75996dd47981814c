"""What a session is doing, in a few numbers that the front can read even while the worker cannot answer."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import teletensor_protocol.ops  # noqa: F401  Importing them fills the table.
from teletensor_protocol.op import TABLE
from teletensor_protocol.v1.session_pb2 import Command

TASK, SINCE, OPS, IS_CUT_OFF = range(4)
ACTIVITY_BYTES = 4 * 8

_FUSED = "fused ops"
_NAMES = ["", _FUSED, *(field.name for field in Command.DESCRIPTOR.oneofs_by_name["action"].fields), *TABLE]
_TASKS = {name: number for number, name in enumerate(_NAMES)}


def task(name: str) -> int:
    """The number of an op or a command."""
    return _TASKS.get(name, 0)


class Activity:
    def __init__(self, memory: memoryview | None = None) -> None:
        self.cells = (memoryview(bytearray(ACTIVITY_BYTES)) if memory is None else memory).cast("q")

    def begin(self, name: str) -> None:
        self.cells[SINCE], self.cells[TASK] = time.monotonic_ns(), task(name)

    @contextmanager
    def fusing(self) -> Iterator[None]:
        before = _NAMES[self.cells[TASK]]
        self.begin(_FUSED)
        try:
            yield
        finally:
            self.begin(before)

    def running(self) -> tuple[str, float]:
        """The name of what runs, if anything does, and its seconds so far."""
        name, since = _NAMES[self.cells[TASK]], self.cells[SINCE]
        return name, (time.monotonic_ns() - since) / 1e9 if name else 0
