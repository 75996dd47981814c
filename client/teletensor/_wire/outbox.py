"""The queue of instructions that a session has yet to send, and the batches that it cuts them into.

The user's threads, and finalizers, only ever call `SimpleQueue.put`: one step that Ctrl-C cannot tear and that
takes no lock of ours. All else happens in the link's own threads.
"""

import _thread
import weakref
from collections import deque
from collections.abc import Sized
from contextlib import suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any

from teletensor._wire.pace import BATCH_SECONDS, Expense
from teletensor_protocol.stream import WORD, encode_command
from teletensor_protocol.v1.session_pb2 import Answer, Command, Failure, Fill

BATCH_ITEMS = 2048
BATCH_BYTES = 2**20
_BATCH_PIECE_BYTES, _MOST_BATCH_CHUNK_BYTES = 2 * 2**20, 8 * 2**20
_BATCH_CHUNK_SECONDS = 0.02
"""A fast link gets fewer batches. On a slow one their answers are the news of an upload's progress."""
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

    __slots__ = ("answer", "code", "failed_write", "number")

    def __init__(self, number: int, code: bytes) -> None:
        super().__init__()
        self.number = number
        self.code = code
        self.answer: Answer | None = None
        self.failed_write: Failure | None = None
        """One that had not been raised when the answer came."""


@dataclass(slots=True, eq=False)
class Piece:
    """The next bytes of an upload: a framed chunk, or else a place in the window."""

    id: int
    site: int
    size: int
    chunk: bytes | None = None
    place: int | None = None
    number: int = 0
    """A chunk's, once it is in a batch."""


@dataclass(slots=True)
class Batch:
    code: bytes = b""
    items: int = 0
    request: int = 0
    """The number of the request that ends it, or zero."""
    pieces: list[Piece] = field(default_factory=list)
    expenses: list[Expense] = field(default_factory=list)


class Release(weakref.ref[Any]):
    """A plain reference hashes as its owner does, by address. In a loop that is the same one again and again."""

    __slots__ = ()
    __hash__ = object.__hash__


class Outbox:
    def __init__(self) -> None:
        self.queue: SimpleQueue[bytes | Request | Piece | Expense | weakref.ref[Any] | None] = SimpleQueue()
        """Besides instructions and their costs, it holds the references of owners that have died, and None to wake."""
        self.put = self.queue.put
        self.owners: dict[weakref.ref[Any], int] = {}
        self.requests: dict[int, Request] = {}
        """Those that have no answer yet."""
        self.pieces: dict[Piece, int] = {}
        """Likewise, with their sizes."""
        self._chunks = 0
        self._batch_chunk_bytes: float = _BATCH_PIECE_BYTES
        self._stalled: deque[Signal] = deque()
        self._hurry: SimpleQueue[None] = SimpleQueue()

    def own(self, owner: object, id: int) -> None:
        """Release `id` on the server once `owner` is collected, after all that was queued before."""
        self.owners[Release(owner, self.put)] = id

    def hurry(self) -> None:
        self._hurry.put(None)

    def put_piece(self, piece: Piece) -> None:
        self.pieces[piece] = piece.size
        self.put(piece)
        self.hurry()

    def delivered(self, pieces: list[Piece], seconds: float) -> int:
        """The server has taken these in so long. Returns their bytes."""
        size = sum(map(self.pieces.pop, pieces))
        if size >= _BATCH_PIECE_BYTES and seconds:
            at_that_rate = size * _BATCH_CHUNK_SECONDS / seconds
            self._batch_chunk_bytes = min(max(at_that_rate, _BATCH_PIECE_BYTES), _MOST_BATCH_CHUNK_BYTES)
        return size

    @property
    def bytes_in_flight(self) -> int:
        return sum(self.pieces.values())

    def next_change(self) -> Signal:
        """Is set once a batch has been cut or answered."""
        self._stalled.append(changed := Signal())
        self.hurry()
        return changed

    def wake(self) -> None:
        while self._stalled:
            with suppress(IndexError):  # Another thread has taken the last.
                self._stalled.popleft().set()

    def next_batch(self, unanswered: Sized) -> Batch:
        """Wait for instructions, and take a batch of them, which may be empty. One thread at a time."""
        queue, owners, release = self.queue, self.owners, WORD.pack
        item = queue.get()
        while not self._hurry.empty():
            self._hurry.get()
        if not (self.requests or self._stalled or self.pieces or item is None):
            with suppress(Empty):
                self._hurry.get(timeout=_BUSY_LINGER_SECONDS if unanswered else _LINGER_SECONDS)
        batch, parts, left = Batch(), [], min(queue.qsize(), BATCH_ITEMS)
        size = 0.0  # Pieces and costs fill a batch too, each by its share of its own limit.
        while True:
            if type(item) is bytes:
                parts.append(item)
                size += len(item)
            elif type(item) is Request:
                # A batch is answered as a whole, so later ops would hold this answer up.
                parts.append(item.code)
                batch.request = item.number
                break
            elif type(item) is Expense:
                batch.expenses.append(item)
                size += BATCH_BYTES * item.cost.seconds / BATCH_SECONDS
            elif type(item) is Piece:
                parts.append(self._fill(item))
                batch.pieces.append(item)
                size += BATCH_BYTES * item.size / (self._batch_chunk_bytes if item.chunk else _BATCH_PIECE_BYTES)
            elif id := owners.pop(item, 0):  # type: ignore[arg-type]
                parts.append(release(-id))
            if not left or (size >= BATCH_BYTES and type(item) is not Expense):
                break
            item, left = queue.get(), left - 1
        self.wake()
        batch.code, batch.items = b"".join(parts), len(parts)
        return batch

    def _fill(self, piece: Piece) -> bytes:
        if piece.chunk is not None:
            self._chunks = piece.number = self._chunks + 1
        fill = Fill(chunk=piece.number, place=piece.place, size_bytes=piece.size)
        return encode_command(Command(id=piece.id, site=piece.site, fill=fill))
