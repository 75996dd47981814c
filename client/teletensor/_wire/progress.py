"""A line on standard error that shows a long transfer, in a terminal or a notebook. The waiting thread draws it."""

import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from teletensor_protocol.limits import format_size

_PATIENCE_SECONDS = 1.0
_FRAME_SECONDS = 0.2
_CELLS = 20


class _Bar:
    def __init__(self, verb: str, total: int, moved: Callable[[], int]) -> None:
        self._verb, self._total, self._moved = verb, total, moved
        self._before, self._started = moved(), time.monotonic()
        self._due = self._started + _PATIENCE_SECONDS
        self._width = 0

    def draw(self) -> None:
        now, done = time.monotonic(), self._moved() - self._before
        if now < self._due or not _is_watched():
            return
        self._due = now + _FRAME_SECONDS
        if done >= self._total:
            self.erase()
            return
        cells = "#" * (_CELLS * done // self._total)
        amount = f"{format_size(done)} of {format_size(self._total)}, {format_size(done / (now - self._started))}/s"
        self._write(f"teletensor: {self._verb} [{cells:<{_CELLS}}] {amount}")

    def erase(self) -> None:
        if self._width:
            self._write("")

    def _write(self, line: str) -> None:
        """Notebooks know the carriage return, but not a terminal's code for clearing a line."""
        print(f"\r{line:<{self._width}}", end="" if line else "\r", file=sys.stderr, flush=True)
        self._width = len(line)


def _is_watched() -> bool:
    in_notebook = type(sys.stderr).__module__.startswith("ipykernel.")
    return not os.environ.get("TELETENSOR_NO_PROGRESS") and (in_notebook or bool(sys.stderr and sys.stderr.isatty()))


class _Thread(threading.local):
    bar: _Bar | None = None


_thread = _Thread()


@contextmanager
def showing(verb: str, total: int, moved: Callable[[], int]) -> Iterator[None]:
    """Waits in the block show how far `moved` has risen towards `total`, unless it is part of a larger transfer."""
    if _thread.bar is not None or not total:
        yield
        return
    bar = _Bar(verb, total, moved)
    try:
        _thread.bar = bar
        yield
    finally:
        _thread.bar = None
        bar.erase()


def draw() -> None:
    if _thread.bar is not None:
        _thread.bar.draw()
