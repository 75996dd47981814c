"""A session's stream to its server. It numbers the batches, and resends them after a cut connection."""

import itertools
import math
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

import grpc

from teletensor._wire import orphans, sites
from teletensor._wire import progress as bars
from teletensor._wire.endpoint import Detached, Endpoint
from teletensor._wire.feed import Feed
from teletensor._wire.outbox import BATCH_BYTES, BATCH_ITEMS, Batch, Outbox, Request
from teletensor._wire.pace import Cost, Pace
from teletensor._wire.refusals import Refusal, Refused
from teletensor._wire.window import Window
from teletensor_protocol import chunks, errors
from teletensor_protocol.limits import DEFAULT_LEASE_SECONDS, MAX_MESSAGE_BYTES
from teletensor_protocol.neighbours import neighbourhood
from teletensor_protocol.stream import ENCODING, encode_command
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.service_pb2 import GetServerInfoRequest
from teletensor_protocol.v1.service_pb2_grpc import TensorServiceStub
from teletensor_protocol.v1.session_pb2_grpc import SessionServiceStub

_T = TypeVar("_T")

_WINDOW = 64
"""Batches that may be on their way or running."""
_POLL_SECONDS = 0.25
_GOODBYE_SECONDS = 120
_MAX_SPANS = 2**18
_PASSING = (errors.Unavailable, errors.Timeout, errors.Cancelled)
_RUN = "/teletensor.v1.SessionService/Run"
_RENEW = "/teletensor.v1.SessionService/Renew"

next_id = itertools.count(1).__next__
"""One series for everything in this process, so a later id is always a later object."""


class Waits:
    def __init__(self) -> None:
        self.by_site: defaultdict[int, list[float]] = defaultdict(lambda: [0, 0.0])
        """The round trips, and the seconds of waiting."""
        self.spans: list[tuple[str, int, float, float]] = []
        """The thread, the site, the start and the seconds of each of the first waits."""

    def add(self, site: int, start: float, seconds: float) -> None:
        self.by_site[site][1] += seconds
        if len(self.spans) < _MAX_SPANS:
            self.spans.append((threading.current_thread().name, site, start, seconds))


class Link:
    def __init__(self, endpoint: Endpoint, lease: float, *, or_less: bool = False) -> None:
        """With `or_less` it makes do with the server's longest lease."""
        self.endpoint = endpoint
        self.outbox = Outbox()
        self.room = BATCH_ITEMS
        """With more than this in the queue a caller must `stall`. Negative once the session has ended."""
        self.ended: str | None = None
        self.pace = Pace()
        self.mishaps = 0
        """Counts the failures that the server has told of, and cancels."""
        self.round_trips = self.bytes_sent = self.bytes_received = self.bytes_delivered = 0
        self.waits: Waits | None = None
        """While the session is profiled."""
        self.channel = endpoint.channel()
        self.bulk_channel = endpoint.channel()
        """For transfers, so that the stream never waits behind their chunks."""
        self.stub = SessionServiceStub(self.channel)
        self._lease = lease
        self._failures: deque[pb.Failure] = deque(maxlen=1)
        self._unanswered: dict[int, Batch] = {}
        self._numbered = self._answered = 0
        self._attempt = 0
        self._cutting = threading.Lock()
        self._progress = threading.Condition()
        self._stopped = threading.Event()
        self._refusal: Refusal | None = None
        self._unsaved: errors.Error | None = None
        try:
            opened: pb.OpenResponse = Detached(lambda: self._open(or_less)).result()
        except BaseException:
            self._close_channels()
            raise
        self.session, self.server = opened.session, opened.server
        self.caches: bool = opened.caches
        shared = neighbourhood() if opened.neighbour else ""
        self.window = Window(self.bulk_channel, self.session, shared, self.outbox, endpoint.silence)
        self._feed = Feed(self.bulk_channel, self.session, self._persist)
        self._heard = time.monotonic()
        self._goodbye: SimpleQueue[tuple[bool, bool]] = SimpleQueue()
        self._workers = [threading.Thread(target=job, daemon=True) for job in (self._stay_connected, self._renew)]
        self._workers.append(self._feed.thread)
        # Started now, since a session is often closed at exit, when Python may refuse to start a thread.
        self._closer = threading.Thread(target=self._hang_up, daemon=True)
        for thread in (*self._workers, self._closer):
            thread.start()

    def _open(self, or_less: bool) -> pb.OpenResponse:
        timeout = max(2 * self.endpoint.silence, 10)
        with self.endpoint.translated():
            # The server refuses any other lease that is too long, but cannot tell whether this one was asked for.
            if self._lease == DEFAULT_LEASE_SECONDS:
                server = TensorServiceStub(self.channel).GetServerInfo(GetServerInfoRequest(), timeout=timeout)
                longest = min(self._lease, server.limits.max_lease_seconds)
                if longest < self._lease and not or_less:
                    raise errors.LimitExceeded(
                        f"a lease of {self._lease:g} s is longer than the limit of {longest:g} s"
                    )
                self._lease = longest
        request = pb.OpenRequest(
            encoding=ENCODING, lease_seconds=self._lease, neighbourhood=neighbourhood(), client=orphans.this_process()
        )
        while True:
            try:
                with self.endpoint.translated():
                    opened: pb.OpenResponse = self.stub.Open(request, timeout=timeout)
            except errors.LimitExceeded:
                if orphans.close_all(self.channel, timeout):
                    continue
                raise
            if opened.has_cut_off_siblings:
                orphans.close_all(self.channel, timeout)
            return opened

    # What the user's threads call.

    def check(self) -> None:
        if self.ended:
            raise errors.SessionLost(self.ended)

    def stall(self, room: int = BATCH_ITEMS) -> None:
        """Wait until the queue is short again, which slows a client that outruns its server."""
        self.check()
        if self.outbox.queue.qsize() > room:
            self.hold(lambda: self.outbox.queue.qsize() <= room)

    def spend(self, cost: Cost) -> None:
        """Announce a costly call, once the server is no longer too far behind."""
        if not self.pace.has_room():
            self.hold(self.pace.has_room)
        self.outbox.put(self.pace.spend(cost))

    def hold(self, condition: Callable[[], bool], patience: float = math.inf) -> bool:
        """Wait until batches that leave or are answered make `condition` true, and return whether they have."""
        deadline = time.monotonic() + patience

        def holds(seconds: float) -> bool:
            changed = self.outbox.next_change()
            if not condition():
                changed.wait(max(min(seconds, deadline - time.monotonic()), 0))
            return condition() or time.monotonic() >= deadline

        if not condition():
            self.wait(holds)
        return condition()

    def send(self, command: pb.Command) -> None:
        code = encode_command(command)
        self.stall(min(BATCH_ITEMS, 4 * BATCH_BYTES // len(code)))
        self.outbox.put(code)

    def ask(self, command: pb.Command, *, counted: bool = True) -> pb.Answer:
        """Send a command, and wait until it and all before it have run. A write that has failed raises here."""
        request = self.request(command)
        if counted:
            self.count_round_trip()
        return self.answer(request)

    def request(self, command: pb.Command) -> Request:
        self.check()
        outbox = self.outbox
        command.request = number = next_id()
        outbox.requests[number] = request = Request(number, encode_command(command))
        outbox.put(request)
        outbox.hurry()
        return request

    def answer(self, request: Request, *, in_background: bool = False) -> pb.Answer:
        """Nobody may be listening in the background, so a failed write raises there and at the next wait too."""
        self.wait(request.wait, in_background=in_background)
        if request.answer is None:
            raise errors.SessionLost(self.ended)
        if not in_background:
            self.raise_failure()
        elif request.failed_write is not None:
            raise sites.to_error(request.failed_write)
        if request.answer.HasField("failure"):
            raise sites.to_error(request.answer.failure)
        return request.answer

    def raise_failure(self) -> None:
        """Raise, once, the first failure of a write or an upload that is known by now."""
        if self._failures:
            try:
                failure = self._failures.popleft()
            except IndexError:  # Another thread has just taken it.
                return
            raise sites.to_error(failure)

    def count_round_trip(self) -> None:
        self.round_trips += 1
        if self.waits is not None:
            self.waits.by_site[sites.current()][0] += 1

    def wait(self, is_done: Callable[[float], bool], *, in_background: bool = False) -> None:
        """Every wait for the server comes through here. `is_done` waits for up to so many seconds."""
        started, waits = time.perf_counter(), None if in_background else self.waits
        try:
            if not is_done(_POLL_SECONDS):
                sending = 0 if in_background else self.outbox.bytes_in_flight
                with bars.showing("sending", sending, lambda: self.bytes_delivered):
                    while not is_done(_POLL_SECONDS):
                        self._check_reachable()
                        bars.draw()
            bars.draw()
        finally:
            if waits is not None:
                waits.add(sites.current(), started, time.perf_counter() - started)

    def retry(
        self, call: Callable[[], _T], *, progress: Callable[[], int] = int, counted: bool = True, quiet: bool = False
    ) -> _T:
        """Make a gRPC call that is safe to repeat, in another thread, and wait. `quiet` is for the background."""
        self.check()
        if counted:
            self.count_round_trip()
        abandoned = False
        try:
            attempts = Detached(lambda: self._persist(call, progress, lambda: abandoned))
            self.wait(attempts.wait, in_background=quiet)
            return attempts.result()
        finally:
            abandoned = True

    def _persist(self, call: Callable[[], _T], progress: Callable[[], int], abandoned: Callable[[], bool] = bool) -> _T:
        """Repeat a call as often as it breaks, until a lease has passed without progress. A refusal gets less time."""
        reached, stuck_since, refusal = -1, math.inf, None
        while True:
            self._check_reachable()
            try:
                with self.endpoint.translated():
                    return call()
            except _PASSING as error:
                if progress() > reached:
                    reached, stuck_since, refusal = progress(), time.monotonic(), None
                elif refusal := Refusal.after(refusal, error):
                    refusal.check()
                if abandoned() or time.monotonic() - stuck_since > self._lease:
                    self.check()
                    raise
            except ValueError:
                self.check()  # gRPC's way to say that the channel has been closed.
                raise
            time.sleep(0.1 if refusal else 0.02)

    def _check_reachable(self) -> None:
        self.check()
        if refusal := self._refusal:
            refusal.check()

    def close(self, *, tell_server: bool, until_saved: bool = False) -> None:
        """End the session at once. If the server cannot be told, it frees the tensors after the lease.

        `until_saved` waits for the server to write the session's changes to disk, and raises unless it has.
        """
        tell_server = tell_server and not self.ended
        self.disown("the session has been closed")
        self._goodbye.put((tell_server, until_saved))
        self._closer.join(None if until_saved else self.endpoint.silence)  # A slower goodbye goes on by itself.
        if until_saved and self._unsaved:
            raise self._unsaved

    def _close_channels(self) -> None:
        self.channel.close()
        self.bulk_channel.close()

    def disown(self, why: str) -> None:
        """Refuse all further use. It takes no lock, and so is safe in the child of a fork."""
        self.ended = self.ended or why
        self.room = -1

    # What the link's own threads run.

    def _end(self, why: str) -> None:
        self.disown(why)
        self.window.close()
        self._feed.close()
        self._stopped.set()
        self._retire_stream()
        for number in list(self.outbox.requests):
            if request := self.outbox.requests.pop(number, None):
                request.set()

    def _hang_up(self) -> None:
        tell_server, until_saved = self._goodbye.get()
        self._end("the session has been closed")
        if tell_server:
            self._say_goodbye(until_saved)
        self._close_channels()
        for thread in self._workers:
            thread.join(2)

    def _say_goodbye(self, until_saved: bool) -> None:
        """A busy server is worth waiting for, and so is a connection that was cut just now; a dead server is not."""
        deadline = time.monotonic() + min(self._lease, _GOODBYE_SECONDS)
        while (left := deadline - time.monotonic()) > 0:
            self._unsaved = None
            try:
                # If the session is gone, an earlier try has got through, or the server has ended it and saved.
                with suppress(errors.SessionLost), self.endpoint.translated():
                    self.stub.Close(pb.CloseRequest(session=self.session), timeout=None if until_saved else left)
                return
            except errors.Error as error:
                self._unsaved = error
                if type(error) is not errors.Unavailable or self.endpoint.refuses():
                    return
            time.sleep(0.1)

    def _stay_connected(self) -> None:
        pause, stuck = 0.0, False
        # As the deserializer, `_receive` runs in the thread that has read the reply, which saves waking another.
        run: Any = self.channel.stream_stream(_RUN, pb.RunRequest.SerializeToString, self._receive)
        while not self._stopped.wait(pause):
            pause = min(2 * pause + 0.01, 0.5)
            answered, refusal = self._answered, None
            try:
                with self.endpoint.translated():
                    if stuck:
                        self._try_size()
                    for _ in run(self._batches(self._attempt, stuck)):
                        pause = 0.0
            except _PASSING as error:
                refusal = Refusal.after(self._refusal, error)
            except Exception as error:
                lost = isinstance(error, errors.SessionLost)
                self._end(str(error) if lost else f"the session cannot go on: {error}")
            self._retire_stream()
            stuck = refusal is not None and answered == self._answered and answered + 1 in self._unanswered
            if time.monotonic() - self._heard > self._lease and pause > 0.1:
                self._end(f"the server at {self.endpoint.address} has not answered within the session's lease")
            elif not refusal and pause > 0.1 and not self.ended:
                refusal = self._probe()
            self._refusal = refusal

    def _probe(self) -> Refusal | None:
        """Try a new connection, since an older gRPC keeps reporting the first of a channel's failures to connect."""
        try:
            if self.endpoint.refuses():
                raise Refused(f"nothing listens at {self.endpoint.address} any more; has the server died?")
            if self.endpoint.tls:
                with self.endpoint.translated(), self.endpoint.channel() as channel:
                    TensorServiceStub(channel).GetServerInfo(GetServerInfoRequest(), timeout=1)
        except errors.Error as error:
            return Refusal.after(self._refusal, error)
        return None

    def _try_size(self) -> None:
        """Make a plain call as large as the next batch, padded with a field that the server skips.

        A proxy cuts a stream off alike for its size and for a long silence, but says why it refuses a plain call.
        """
        code = self._unanswered[self._answered + 1].code
        padding = bytes(min(len(code) + 64, MAX_MESSAGE_BYTES - 64))  # With room for the stream's other fields.
        request = pb.RenewRequest(session=self.session).SerializeToString() + chunks.frame(memoryview(padding))
        method: Any = self.channel.unary_unary(_RENEW)
        method(request)

    def _retire_stream(self) -> None:
        """Wake the generator of the stream that has ended, wherever it waits, so that it returns."""
        with self._progress:
            self._attempt += 1
            self._progress.notify_all()
        self.outbox.put(None)

    def _batches(self, attempt: int, stuck: bool) -> Iterator[pb.RunRequest]:
        """If it is `stuck`, the first batch goes alone, so that a proxy's limit cannot cut its answer off again."""
        yield pb.RunRequest(session=self.session)
        number = first = self._answered
        while True:
            number += 1
            window = 1 if stuck and number == first + 2 else _WINDOW
            if self._is_too_far(number, window):
                with self._progress:
                    while self._is_too_far(number, window) and attempt == self._attempt:
                        self._progress.wait()
            with self._cutting:
                while number > self._numbered and attempt == self._attempt:
                    self._cut()
                batch = self._unanswered.get(number)
            if attempt != self._attempt or batch is None:
                return
            self.bytes_sent += len(batch.code)
            yield pb.RunRequest(number=number, acknowledged=self._answered, code=batch.code, paced=bool(batch.expenses))

    def _is_too_far(self, number: int, window: int) -> bool:
        ahead = number - self._answered
        if ahead <= min(window, 2):
            return False
        items = sum(batch.items for batch in self._unanswered.copy().values())
        return ahead > window or (number > self._numbered and self.pace.small_seconds(items) > self.pace.limit)

    def _cut(self) -> None:
        batch = self.outbox.next_batch(self._unanswered)
        if batch.code or batch.expenses:
            self._numbered += 1
            self._unanswered[self._numbered] = batch
        if batch.pieces:
            self._feed.add((piece.number, piece.chunk) for piece in batch.pieces if piece.chunk is not None)

    def _receive(self, message: bytes) -> pb.RunResponse:
        reply = pb.RunResponse.FromString(message)
        self._heard, self._refusal = time.monotonic(), None
        if reply.number:
            self.bytes_received += len(message)
            self._settle(reply)
        return reply

    def _settle(self, reply: pb.RunResponse) -> None:
        if reply.HasField("failure") and not self._failures:
            self._failures.append(reply.failure)
        self.mishaps += reply.HasField("failure") or any(answer.HasField("failure") for answer in reply.answers)
        batch, outbox = self._unanswered.pop(reply.number), self.outbox
        self.pace.learn(batch.expenses, batch.items, reply.seconds)
        if batch.pieces:
            self._feed.drop(max(piece.number for piece in batch.pieces))
            self.bytes_delivered += outbox.delivered(batch.pieces, reply.seconds)
        with self._progress:
            self._answered = reply.number
            self._progress.notify_all()
        outbox.wake()
        if request := outbox.requests.pop(batch.request, None):
            # There is no answer if the server abandoned the batch before its end.
            request.answer = reply.answers[0] if reply.answers else pb.Answer(failure=reply.failure)
            request.failed_write = next(iter(self._failures.copy()), None) if self._failures else None
            request.set()

    def _renew(self) -> None:
        interval = min(self._lease / 4, 30)
        while not self._stopped.wait(interval):
            # The stream finds out what a failure means. ValueError is for a channel that has been closed.
            with suppress(grpc.RpcError, ValueError):
                self.stub.Renew(pb.RenewRequest(session=self.session), timeout=max(interval, 1))
                self._heard = time.monotonic()
