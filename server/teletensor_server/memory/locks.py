"""The locks that make each op on named storage atomic."""

import threading
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager


class Guard:
    """Lets in many readers or one writer, in order of arrival, so that a busy loop starves nobody."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._line: deque[object] = deque()
        self._readers = 0
        self._writing = False

    @property
    def contested(self) -> bool:
        """Whether a reader would have to wait now."""
        return self._writing or bool(self._line)

    @contextmanager
    def hold(self, *, write: bool) -> Iterator[None]:
        ticket = object()
        with self._changed:
            self._line.append(ticket)
            while self._line[0] is not ticket or self._writing or (write and self._readers):
                self._changed.wait()
            self._line.popleft()
            self._writing = write
            self._readers += not write
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._writing = False
                self._readers -= not write
                self._changed.notify_all()


@contextmanager
def hold_all(guards: Mapping[Guard, bool]) -> Iterator[None]:
    """Hold each guard, for writing where it maps to true. One global order rules out deadlock."""
    with ExitStack() as stack:
        for guard in sorted(guards, key=id):
            stack.enter_context(guard.hold(write=guards[guard]))
        yield
