"""The lock that makes each op on named storage atomic."""

import itertools
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from teletensor_protocol.errors import Timeout

next_key = itertools.count(1).__next__


class StorageLock(ABC):
    used_at: memoryview
    """Holds the time of the storage's last use, for all who have it."""
    key: int
    """Stands for the storage in all of the server's processes. Locks are taken in this order."""

    @abstractmethod
    def hold(self, *, write: bool, patience: float | None = None) -> AbstractContextManager[None]:
        """A thread that holds it already may read under it. Raises `Timeout` after `patience` seconds in line."""

    @property
    @abstractmethod
    def version(self) -> int:
        """Counts the writes."""

    @abstractmethod
    def note_write(self) -> None:
        """Its holder is about to write."""

    # The rest is for storage that several processes have.

    def note_reader(self) -> None:  # noqa: B027
        """Its holder goes on reading after it lets go, and must be told of the next write."""

    def entrust(self) -> None:  # noqa: B027
        """Its holder has another process write."""

    def borrowed(self) -> AbstractContextManager[None]:
        """Act for its holder, who waits."""
        return nullcontext()

    @property
    def is_torn(self) -> bool:
        """Once its writer has died: whether that was in the middle of a write."""
        return False


class ReadWriteLock(StorageLock):
    """Lets in many readers or one writer, in order of arrival, so that a busy loop starves nobody."""

    def __init__(self) -> None:
        self.key = next_key()
        self.used_at = memoryview(bytearray(8)).cast("q")
        self._version = 0
        self._changed = threading.Condition()
        self._line: deque[int] = deque()
        self._holders: set[int] = set()
        self._writing = False

    @property
    def version(self) -> int:
        return self._version

    def note_write(self) -> None:
        self._version += 1

    @contextmanager
    def hold(self, *, write: bool, patience: float | None = None) -> Iterator[None]:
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
            self._writing, self.used_at[0] = write, time.monotonic_ns()
            self._changed.notify_all()
        try:
            yield
        finally:
            with self._changed:
                self._holders.remove(thread)
                self._writing = False
                self._changed.notify_all()
