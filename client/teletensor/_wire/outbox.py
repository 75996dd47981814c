"""The queue of instructions that a session has yet to send, and the batches that it cuts them into.

The user's threads, and finalizers, only ever call `SimpleQueue.put`: one step that Ctrl-C cannot tear and that
takes no lock of ours. All else happens in the link's own threads.
"""

import _thread
import weakref
from collections import deque
from collections.abc import Sized
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from teletensor_protocol.stream import WORD
from teletensor_protocol.v1.session_pb2 import Answer

BATCH_ITEMS = 2048
BATCH_BYTES = 2**20
_LINGER_SECONDS = 0.001
_BUSY_LINGER_SECONDS = 0.005
"""While an earlier batch is on its way or running. Each costs both sides as much as fifty small ops."""


class Signal:
    """Something that one thread waits for, once. Unlike `threading.Event` it is safe from Ctrl-C."""

    __slots__ = ("_lock",)

    def __init__(self) -> None:
        self._lock = _thread.allocate_lock()
        self._lock.acquire()

    def set(self) -> None:
        self._lock.release()

    def wait(self, seconds: float) -> bool:
        return self._lock.acquire(timeout=seconds)


class Request(Signal):
    """A command whose answer a thread waits for."""

    __slots__ = ("answer", "code", "number")

    def __init__(self, number: int, code: bytes) -> None:
        super().__init__()
        self.number = number
        self.code = code
        self.answer: Answer | None = None


class Release(weakref.ref[Any]):
    """A plain reference hashes as its owner does, by address. In a loop that is the same one again and again."""

    __slots__ = ()
    __hash__ = object.__hash__


class Outbox:
    def __init__(self) -> None:
        self.queue: SimpleQueue[bytes | Request | weakref.ref[Any] | None] = SimpleQueue()
        """Holds encoded instructions, requests, the references of owners that have died, and None to wake."""
        self.put = self.queue.put
        self.owners: dict[weakref.ref[Any], int] = {}
        self.requests: dict[int, Request] = {}
        """Those that have no answer yet."""
        self._stalled: deque[Signal] = deque()
        self._hurry: SimpleQueue[None] = SimpleQueue()

    def own(self, owner: object, id: int) -> None:
        """Release `id` on the server once `owner` is collected, after all that was queued before."""
        self.owners[Release(owner, self.put)] = id

    def hurry(self) -> None:
        self._hurry.put(None)

    def wait_for_batch(self, seconds: float) -> None:
        taken = Signal()
        self._stalled.append(taken)
        self.hurry()
        taken.wait(seconds)

    def next_batch(self, unanswered: Sized) -> tuple[bytes, int]:
        """Wait for instructions, and take a batch of them, which may be empty. One thread at a time.

        Also gives the number of the request that ends the batch, or zero.
        """
        queue, owners, release = self.queue, self.owners, WORD.pack
        item = queue.get()
        while not self._hurry.empty():
            self._hurry.get()
        if not (self.requests or self._stalled or item is None):
            with suppress(Empty):
                self._hurry.get(timeout=_BUSY_LINGER_SECONDS if unanswered else _LINGER_SECONDS)
        parts, size, left = [], 0, min(queue.qsize(), BATCH_ITEMS)
        while True:
            if type(item) is bytes:
                parts.append(item)
                size += len(item)
            elif type(item) is Request:
                # A batch is answered as a whole, so later ops would hold this answer up.
                parts.append(item.code)
                break
            elif id := owners.pop(item, 0):  # type: ignore[arg-type]
                parts.append(release(-id))
            if not left or size >= BATCH_BYTES:
                break
            item, left = queue.get(), left - 1
        while self._stalled:
            self._stalled.popleft().set()
        return b"".join(parts), item.number if type(item) is Request else 0
