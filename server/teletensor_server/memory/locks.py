"""The lock that makes each op on named storage atomic."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class ReadWriteLock:
    """Lets in many readers or one writer, in order of arrival, so that a busy loop starves nobody."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._line: deque[int] = deque()
        self._holders: set[int] = set()
        self._writing = False

    @property
    def contested(self) -> bool:
        """Whether a reader would have to wait now."""
        return self._writing or bool(self._line)

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[None]:
        """A thread that holds it already may read under it."""
        thread = threading.get_ident()
        if thread in self._holders:
            assert not write, "it would wait for itself"
            yield
            return
        with self._changed:
            self._line.append(thread)
            while self._line[0] != thread or self._writing or (write and self._holders):
                self._changed.wait()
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
