"""Transfers through memory that a server on this host shares. Whatever goes wrong, chunks can take over."""

import mmap
import os
import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import SimpleQueue

import grpc
import numpy as np
from numpy.typing import NDArray

from teletensor._wire.endpoint import Detached
from teletensor._wire.outbox import Outbox
from teletensor_protocol.neighbours import CHALLENGE_BYTES, window_name
from teletensor_protocol.v1 import window_pb2 as pb
from teletensor_protocol.v1.service_pb2 import Transfer
from teletensor_protocol.v1.window_pb2_grpc import WindowServiceStub

_SLOTS = 2
"""One side fills a slot while the other empties the next."""
_PIECES, _LEAST_PIECE_BYTES = 8, 4 * 2**20
"""Each piece takes a message, but with few of them the two sides would seldom copy at the same time."""
_FROM_BYTES = 2**20
"""Below this a window saves nothing, and a session that never needs one is not charged for it."""


class Window:
    """A session's window, which is opened when it is first needed. It serves one thread at a time."""

    def __init__(self, channel: grpc.Channel, session: str, neighbourhood: str, outbox: Outbox, timeout: float) -> None:
        self.is_stuck = False
        """Whether the last wait for a slot was in vain."""
        self._slot_bytes = 0
        self._stub = WindowServiceStub(channel)
        self._session = session
        self._outbox = outbox
        self._timeout = timeout
        self._neighbourhood = neighbourhood
        """Empty once it is known that there will be no window."""
        self._taken = threading.Lock()
        self._challenge = b""
        self._memory: NDArray[np.uint8] | None = None

    @property
    def is_possible(self) -> bool:
        return bool(self._neighbourhood)

    @contextmanager
    def borrowed(self, size: int) -> Iterator[NDArray[np.uint8] | None]:
        """Its memory, for a transfer of this size, if it is to be had."""
        if size < _FROM_BYTES or not self._neighbourhood or not self._taken.acquire(blocking=False):
            yield None
            return
        try:
            if self._memory is None:
                self._challenge = challenge = secrets.token_bytes(CHALLENGE_BYTES)
                self._memory = Detached(lambda: self._open(challenge)).result()
                self._slot_bytes = 0 if self._memory is None else len(self._memory) // _SLOTS
            yield self._memory
        except KeyboardInterrupt:
            if self._memory is None:
                self.close()  # The call may yet replace any window that is opened after it.
            raise
        finally:
            self._taken.release()

    def piece_bytes(self, size: int) -> int:
        """For a transfer of this size. It is a multiple of any element's."""
        return min(max(size // _PIECES // 2**20 * 2**20, _LEAST_PIECE_BYTES), self._slot_bytes)

    def free_places(self) -> set[int]:
        """The slots that no upload is using."""
        taken = {piece.place for piece in self._outbox.pieces.copy()}
        return {place for number in range(_SLOTS) if (place := number * self._slot_bytes) not in taken}

    def download(self, id: int, size: int, take: Callable[[memoryview], None], abandoned: Callable[[], bool]) -> None:
        """Hand `take` the bytes of the transfer `id` in order, as far as that works."""
        with self.borrowed(size) as memory, suppress(grpc.RpcError):
            if memory is not None and len(self.free_places()) == _SLOTS:
                self._memory = None  # After a failure the server may yet copy a piece, so only success puts it back.
                self._copy(memory, id, size, take, abandoned)
                self._memory = memory

    def close(self) -> None:
        self._neighbourhood, self._memory = "", None

    def _open(self, challenge: bytes) -> NDArray[np.uint8] | None:
        request = pb.OpenWindowRequest(session=self._session, neighbourhood=self._neighbourhood, challenge=challenge)
        try:
            offer = self._stub.OpenWindow(request, timeout=self._timeout)
            memory = map_offer(offer, challenge) if offer.size_bytes else None
            if memory is None:
                request.neighbourhood = self._neighbourhood = ""
                if offer.size_bytes:
                    self._stub.OpenWindow(request, timeout=self._timeout)  # Gives back the one that is of no use.
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.RESOURCE_EXHAUSTED:
                self.close()  # As after Ctrl-C.
            return None
        return memory

    def _copy(
        self,
        memory: NDArray[np.uint8],
        id: int,
        size: int,
        take: Callable[[memoryview], None],
        abandoned: Callable[[], bool],
    ) -> None:
        free: SimpleQueue[int | None] = SimpleQueue()
        busy: SimpleQueue[pb.CopyPiecesRequest] = SimpleQueue()

        def pieces() -> Iterator[pb.CopyPiecesRequest]:
            step = self.piece_bytes(size)
            for offset, place in zip(range(0, size, step), iter(free.get, None), strict=False):
                if abandoned():
                    return
                piece = pb.CopyPiecesRequest(
                    transfer=Transfer(session=self._session, id=id, offset=offset),
                    challenge=self._challenge,
                    place=place,
                    size_bytes=min(step, size - offset),
                )
                busy.put(piece)
                yield piece

        for place in self.free_places():
            free.put(place)
        try:
            for _ in self._stub.CopyPieces(pieces()):
                piece = busy.get()
                take(memory[piece.place : piece.place + piece.size_bytes].data)
                free.put(piece.place)
        finally:
            free.put(None)


def map_offer(offer: pb.OpenWindowResponse, challenge: bytes) -> NDArray[np.uint8] | None:
    """Map the file that a server points to, unless it is anything but the window made for this challenge."""
    path = f"/proc/{offer.process}/fd/{offer.descriptor}"
    try:
        # Checked before it is opened: a server elsewhere must not be able to make this process touch a local file.
        if os.readlink(path) != f"/memfd:{window_name(challenge)} (deleted)":
            return None
        with open(path, "r+b", buffering=0) as file:
            if os.fstat(file.fileno()).st_uid == os.geteuid():
                return np.frombuffer(mmap.mmap(file.fileno(), offer.size_bytes), np.uint8)
    except (OSError, ValueError):
        pass
    return None
