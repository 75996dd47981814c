"""The chunks of a session's uploads, on a stream of their own so that they travel while earlier ops run."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any, TypeAlias

import grpc

from teletensor_protocol import errors
from teletensor_protocol.chunks import CHUNK_BYTES, unframe
from teletensor_protocol.v1.session_pb2 import Failure, FeedHeader, FeedRequest, FeedResponse, ForfeitRequest
from teletensor_protocol.v1.session_pb2_grpc import SessionServiceStub

_FEED = "/teletensor.v1.SessionService/Feed"
_IDLE_SECONDS = 2
"""Then the call ends, before a proxy can take offence."""

Persist: TypeAlias = Callable[[Callable[[], object], Callable[[], int]], object]
"""Makes a call again and again, until it succeeds or has made no progress for too long."""


class Feed:
    """It keeps each chunk until it hears that the server has it, and after a cut sends the others again."""

    def __init__(self, channel: grpc.Channel, session: str, persist: Persist) -> None:
        self._call: Any = channel.stream_stream(_FEED, response_deserializer=FeedResponse.FromString)
        self._stub = SessionServiceStub(channel)
        self._session = session
        self._persist = persist
        self._changed = threading.Condition()
        self._chunks: dict[int, bytes] = {}
        self._taken = self._added = self._attempt = 0
        self._allowed = CHUNK_BYTES
        """The bytes that the server has room for, from the start of this attempt."""
        self._closed = False
        self.thread = threading.Thread(target=self._run, daemon=True)

    def add(self, chunks: Iterable[tuple[int, bytes]]) -> None:
        with self._changed:
            for number, chunk in chunks:
                self._chunks[number], self._added = chunk, number
            self._changed.notify_all()

    def drop(self, last: int) -> None:
        """The server needs no chunk up to this one again."""
        with self._changed:
            while self._taken < last:
                self._taken += 1
                self._chunks.pop(self._taken, None)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _run(self) -> None:
        while self._wait_for(lambda: self._chunks, None):
            try:
                self._persist(self._send, lambda: self._taken)
            except errors.Error as error:
                self._forfeit(error)
        self._chunks.clear()

    def _wait_for(self, condition: Callable[[], object], seconds: float | None) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._closed or condition(), seconds)) and not self._closed

    def _send(self) -> None:
        try:
            for response in self._call(self._messages(self._attempt)):
                with self._changed:
                    self._allowed = response.allowed_bytes
                    self.drop(min(response.last, self._added))
                    self._changed.notify_all()
        finally:
            with self._changed:
                self._attempt, self._allowed = self._attempt + 1, CHUNK_BYTES
                self._changed.notify_all()

    def _messages(self, attempt: int) -> Iterator[bytes]:
        sent, sent_bytes, started = 0, 0, False
        # The call goes on while the server has chunks that it has yet to take, or the next call would repeat them.
        while attempt == self._attempt and not self._closed:
            if not self._wait_for(lambda: attempt != self._attempt or self._added > sent, _IDLE_SECONDS):  # noqa: B023
                if not self._chunks:
                    return
                continue
            with self._changed:
                number = max(sent, self._taken) + 1
                chunk = self._chunks.get(number)
            if number > sent + 1 or not started:
                yield self._header(number)
            sent, started = number - (chunk is None), True
            if chunk is not None:
                sent_bytes += len(unframe(chunk))
                self._wait_for(lambda: attempt != self._attempt or sent_bytes <= self._allowed, None)  # noqa: B023
                yield chunk

    def _header(self, number: int) -> bytes:
        return FeedRequest(header=FeedHeader(session=self._session, next=number)).SerializeToString()

    def _forfeit(self, error: errors.Error) -> None:
        """If a small call gets through where chunks do not, their uploads fail, and the session can go on."""
        last, failure = self._added, Failure(reason=error.reason, message=str(error))
        with suppress(grpc.RpcError, ValueError):
            self._stub.Forfeit(ForfeitRequest(session=self._session, last=last, failure=failure))
            self.drop(last)
            return
        time.sleep(0.1)
