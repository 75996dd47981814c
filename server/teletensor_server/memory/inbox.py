"""Chunks of a session's uploads that have come before the commands that take them."""

import threading
from collections.abc import Callable

from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import Cancelled, LimitExceeded, Unavailable, from_reason
from teletensor_protocol.v1.session_pb2 import Failure

_READ_AHEAD_BYTES = 64 * 2**20
_POLL_SECONDS = 0.05


class Inbox:
    """It always has room for one chunk. Each further one takes a place from an allowance that all sessions share.

    No limit is charged, so an upload that is early cannot make an op before it fail.
    """

    def __init__(self, allowance: threading.Semaphore) -> None:
        self._allowance = allowance
        self._changed = threading.Condition()
        self._chunks: dict[int, memoryview] = {}
        self._last = 0
        """No chunk up to this one is still to come."""
        self._why_not: tuple[str, str] = (Cancelled.reason, "the upload has been given up")
        self._is_awaited = self._closed = False

    def forfeit(self, last: int, failure: Failure) -> None:
        with self._changed:
            if not self._is_awaited:
                raise Unavailable("no upload is held up yet")
            self._why_not, self._last = (failure.reason, failure.message), max(self._last, last)
            self._changed.notify_all()

    def put(self, number: int, chunk: memoryview, is_wanted: Callable[[], bool]) -> None:
        if len(chunk) > CHUNK_BYTES:
            raise LimitExceeded(f"a chunk of {len(chunk):,} bytes is more than the limit of {CHUNK_BYTES:,}")
        with self._changed:
            while number > self._last:
                if self._closed or not is_wanted():
                    raise Cancelled("the call or the session has ended")
                if not self._chunks or self._allowance.acquire(blocking=False):
                    self._chunks[number], self._last = chunk, number
                    self._changed.notify_all()
                else:
                    self._changed.wait(_POLL_SECONDS)

    def take(self, number: int) -> memoryview:
        """Wait for a chunk."""
        with self._changed:
            self._drop(number - 1)
            self._is_awaited = True
            self._changed.wait_for(lambda: self._last >= number or self._closed)
            self._is_awaited = False
            chunk = self._chunks.get(number)
            self._drop(number)
        if chunk is None:
            raise from_reason(*self._why_not)
        return chunk

    def pass_on(self, number: int, use: Callable[[memoryview], None]) -> None:
        use(self.take(number))

    def discard(self, number: int) -> None:
        """Nothing needs the chunks up to this one, whether they have come or not."""
        with self._changed:
            self._drop(number)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._drop(self._last)

    def _drop(self, last: int) -> None:
        self._last = max(self._last, last)
        while self._chunks and (first := next(iter(self._chunks))) <= last:
            del self._chunks[first]
            if self._chunks:
                self._allowance.release()
        self._changed.notify_all()


def allowance(host_limit: int) -> threading.Semaphore:
    return threading.Semaphore(min(_READ_AHEAD_BYTES, host_limit // 16) // CHUNK_BYTES)
