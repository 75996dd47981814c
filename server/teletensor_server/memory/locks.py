"""The lock that makes each op on named storage atomic."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from teletensor_protocol.errors import Timeout


class ReadWriteLock:
    """Lets in many readers or one writer, in order of arrival, so that a busy loop starves nobody."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._line: deque[int] = deque()
        self._holders: set[int] = set()
        self._writing = False

    @contextmanager
    def hold(self, *, write: bool, patience: float | None = None) -> Iterator[None]:
        """A thread that holds it already may read under it. Raises `Timeout` after `patience` seconds in line."""
        thread = threading.get_ident()
        if thread in self._holders:
            assert not write, "it would wait for itself"
            yield
            return
        with self._changed:
            self._line.append(thread)
            if not self._changed.wait_for(
                lambda: self._line[0] == thread and not self._writing and not (write and self._holders), patience
            ):
                self._line.remove(thread)
                self._changed.notify_all()
                raise Timeout("an op is still writing to it")
            self._holders.add(self._line.popleft())
            self._writing = write
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._holders.remove(thread)
                self._writing = False
                self._changed.notify_all()
