"""Chunks of a session's uploads that have come before the commands that take them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import Cancelled, LimitExceeded, Unavailable, from_reason
from teletensor_protocol.v1.session_pb2 import Failure

_READ_AHEAD_BYTES = 128 * 2**20
_MAX_CHUNKS = 1024
_POLL_SECONDS = 0.05


class ReadAhead:
    """The memory for all sessions' early chunks. Each may claim half of what the others leave, and one chunk always.

    No limit is charged, so an upload that is early cannot make an op before it fail.
    """

    def __init__(self, host_limit: int) -> None:
        self._size = min(_READ_AHEAD_BYTES, host_limit // 8)
        self._lock = threading.Lock()
        self._claims: dict[Inbox, int] = {}

    def extend(self, inbox: "Inbox", claim: int, least: int) -> int:
        """Add to an inbox's claim all that it may have, unless that is less than `least`. Returns what was added."""
        with self._lock:
            self._claims[inbox] = 0
            more = max((self._size - sum(self._claims.values())) // 2, CHUNK_BYTES) - claim
            more = more if more >= least else 0
            self._claims[inbox] = claim + more
            return more

    def note(self, inbox: "Inbox", claim: int) -> None:
        with self._lock:
            self._claims[inbox] = claim
            if not claim:
                del self._claims[inbox]


@dataclass(slots=True)
class Feed:
    """A call that brings chunks. Its client sends no more bytes than it is allowed, or they would pile up in gRPC."""

    is_active: Callable[[], bool]
    allowed: int = 0
    brought: int = 0


class Inbox:
    """It claims room for the chunks that it holds, and for those that its feed may still bring."""

    def __init__(self, read_ahead: ReadAhead) -> None:
        self._read_ahead = read_ahead
        self._feed: Feed | None = None
        self._held = 0
        self._changed = threading.Condition()
        self._chunks: dict[int, memoryview] = {}
        self.last = 0
        """No chunk up to this one is still to come."""
        self._why_not: tuple[str, str] = (Cancelled.reason, "the upload has been given up")
        self._is_awaited = self._closed = False

    def forfeit(self, last: int, failure: Failure) -> None:
        with self._changed:
            if not self._is_awaited:
                raise Unavailable("no upload is held up yet")
            self._why_not, self.last = (failure.reason, failure.message), max(self.last, last)
            self._changed.notify_all()

    @contextmanager
    def feeding(self, is_active: Callable[[], bool]) -> Iterator[Feed]:
        """An older feed is fenced off, since its client may have gone without a word."""
        with self._changed:
            self._feed = feed = Feed(is_active)
            self._changed.notify_all()
        try:
            yield feed
        finally:
            with self._changed:
                if self._feed is feed:
                    self._feed = None
                    self._note_claim()

    def wait_for_room(self, feed: Feed) -> None:
        """Until the feed is allowed a whole chunk more, at least."""
        with self._changed:
            while True:
                self._check(feed)
                left = feed.allowed - feed.brought
                # Room is given in large steps, since each takes a message.
                least = CHUNK_BYTES - left if left < CHUNK_BYTES else left // 2
                feed.allowed += self._read_ahead.extend(self, self._held + left, least)
                if feed.allowed - feed.brought >= CHUNK_BYTES and len(self._chunks) < _MAX_CHUNKS:
                    return
                self._changed.wait(_POLL_SECONDS)

    def put(self, feed: Feed, number: int, chunk: memoryview) -> None:
        """After `wait_for_room`."""
        if len(chunk) > CHUNK_BYTES:
            raise LimitExceeded(f"a chunk of {len(chunk):,} bytes is more than the limit of {CHUNK_BYTES:,}")
        with self._changed:
            self._check(feed)
            feed.brought += len(chunk)
            if number > self.last:
                self._chunks[number], self.last = chunk, number
                self._held += len(chunk)
                self._changed.notify_all()

    def _check(self, feed: Feed) -> None:
        if self._closed or not feed.is_active():
            raise Cancelled("the call or the session has ended")
        if feed is not self._feed:
            raise Unavailable("a newer call has taken over the session's uploads")

    def _note_claim(self) -> None:
        promised = 0 if self._feed is None or self._closed else self._feed.allowed - self._feed.brought
        self._read_ahead.note(self, self._held + promised)

    def take(self, number: int) -> memoryview:
        """Wait for a chunk."""
        with self._changed:
            self._drop(number - 1)
            self._is_awaited = True
            self._changed.wait_for(lambda: self.last >= number or self._closed)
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
            self._drop(self.last)

    def _drop(self, last: int) -> None:
        self.last = max(self.last, last)
        while self._chunks and (first := next(iter(self._chunks))) <= last:
            self._held -= len(self._chunks.pop(first))
        self._note_claim()
        self._changed.notify_all()
