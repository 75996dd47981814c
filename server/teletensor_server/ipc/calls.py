"""Calls on another process's objects, in both directions.

Arguments and results are pickled, which is safe since both ends are the server's own. A client's bytes stay bytes.
"""

import io
import itertools
import os
import pickle
import select
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, NamedTuple, Protocol

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.chunks import CHUNK_BYTES
from teletensor_protocol.errors import Error, from_reason
from teletensor_server.errors import typed
from teletensor_server.ipc import segments

SLOT_BYTES = CHUNK_BYTES

_IDLE_LINES = 4
_SPIN_SECONDS = 250e-6
"""To wake a sleeping core takes longer than a short batch, so one thread at a time stays awake for its answer."""
_SPINNING = threading.Lock()
_ROOT = 0
_SIMPLE = frozenset((type(None), bool, int, float, str, bytes))
_PLAIN = _SIMPLE | {tuple, list, dict}


class Lent(NamedTuple):
    """An object that stays in its process, and arrives as a `Proxy`. It lives at least until that is dropped."""

    target: object


class Blank(NamedTuple):
    """Arrives as a memoryview of the line's slot, for the callee to fill."""

    size: int


class Codec(Protocol):
    """Takes objects of one class across in a way of its own."""

    @property
    def kind(self) -> type: ...

    def encode(self, found: Any, /) -> object: ...

    def decode(self, token: Any, /) -> object: ...


class Proxy:
    """Has the methods of a lent object. Passed back, it arrives as that object."""

    __slots__ = ("number", "peer")

    def __init__(self, peer: "Peer", number: int) -> None:
        self.peer, self.number = peer, number

    def __getattr__(self, method: str) -> Callable[..., Any]:
        def call(*args: object, **keywords: object) -> Any:
            with self.peer.line() as line:
                return line.call(self, method, *args, **keywords)

        return call

    def __iter__(self) -> Iterator[Any]:
        """For a lent iterator. Each item is good until the next."""
        with self.peer.line() as line:
            while (item := line.call(self, "__next__")) is not None:
                yield item

    def __del__(self) -> None:
        self.peer.dropped.append(self.number)


class Peer:
    """The process at the other end of a socket. Any number of threads may call it at once."""

    def __init__(self, control: socket.socket, why_gone: Callable[[], Error]) -> None:
        self.root = Proxy(self, _ROOT)
        """What the other process has given to `serve`."""
        self.why_gone = why_gone
        self.codec: Codec | None = None
        self.lent: dict[int, object] = {}
        self.dropped: deque[int] = deque()
        """Proxies that have gone, of which the next message in any line tells."""
        self._numbers = itertools.count(_ROOT + 1)
        self._control = control
        self._slots = segments.Arena()
        self._idle: list[Line] = []
        self._answering: set[threading.Thread] = set()

    def lend(self, target: object) -> int:
        self.lent[number := next(self._numbers)] = target
        return number

    def open_line(self) -> "Line":
        slot = self._slots.allocate(SLOT_BYTES)
        ours, theirs = socket.socketpair()
        with theirs, suppress(OSError):  # If the process has gone, the first call finds out.
            socket.send_fds(self._control, [pickle.dumps(segments.place_of(slot))], [theirs.fileno()])
        return Line(self, ours, slot)

    @contextmanager
    def line(self) -> Iterator["Line"]:
        try:
            line = self._idle.pop()
        except IndexError:
            line = self.open_line()
        try:
            yield line
        finally:
            if line.is_idle and len(self._idle) < _IDLE_LINES:
                self._idle.append(line)
            else:
                line.close()

    def serve(self, root: object) -> None:
        """Answer calls, in a thread for each line, until the other process has gone."""
        self.lent[_ROOT] = root
        with suppress(OSError):
            while (message := socket.recv_fds(self._control, 256, 1))[0]:
                for descriptor in message[1]:
                    self._start_answering(socket.socket(fileno=descriptor), pickle.loads(message[0]))

    def _start_answering(self, connection: socket.socket, slot: segments.Place) -> None:
        def answer() -> None:
            np.seterr(all="ignore")  # NumPy's warnings about a client's values would only fill the log.
            with ExitStack() as stack, suppress(OSError, EOFError, pickle.UnpicklingError):
                stack.callback(self._answering.discard, thread)
                line = Line(self, stack.enter_context(connection), segments.attach(slot))
                stack.callback(line.close)
                while True:
                    line.send(line.answer(*line.receive()))

        self._answering.add(thread := threading.Thread(target=answer, name="line", daemon=True))
        thread.start()

    def close(self) -> list[object]:
        """Once the other process has gone: wait for the calls that it had made, and take back all that was lent."""
        for thread in self._answering.copy():
            thread.join()
        self._control.close()
        while self._idle:
            self._idle.pop().close()
        segments.let_go()
        lent, self.lent, self.codec, self._slots = self.lent, {}, None, segments.Arena()
        return list(lent.values())


class Line:
    """Carries one call at a time, and one thread of the other process answers them all.

    A message may hold one memoryview, which travels in shared memory, the slot. It is good until the next message.
    """

    def __init__(self, peer: Peer, connection: socket.socket, slot: segments.Bytes) -> None:
        self.slot = slot.data
        self.is_idle = True
        self.peer = peer
        self._connection = connection
        self._is_simple = self._was_quick = False
        self._reader = open(connection.fileno(), "rb", closefd=False)  # noqa: SIM115

    def call(self, proxy: Proxy, method: str, *args: object, **keywords: object) -> Any:
        self.begin(proxy, method, *args, **keywords)
        return self.finish()

    def begin(self, proxy: Proxy, method: str, *args: object, **keywords: object) -> None:
        self.is_idle = False
        with suppress(OSError):
            self.send((proxy.number, method, keywords or None, *args))

    def finish(self) -> Any:
        deadline = time.perf_counter() + _SPIN_SECONDS
        try:
            if self._is_simple and self._was_quick:
                self._spin(deadline)
            reason, result = self.receive()
        except (OSError, EOFError, pickle.UnpicklingError):
            raise self.peer.why_gone() from None
        self.is_idle, self._was_quick = True, time.perf_counter() < deadline + _SPIN_SECONDS
        if reason:
            raise from_reason(reason, result)
        return result

    def _spin(self, deadline: float) -> None:
        if _SPINNING.acquire(blocking=False):
            try:
                (answers := select.poll()).register(self._connection, select.POLLIN)
                while not answers.poll(0) and time.perf_counter() < deadline:
                    os.sched_yield()
            finally:
                _SPINNING.release()

    def answer(self, number: int, method: str, keywords: dict[str, Any] | None, *args: object) -> tuple[str, object]:
        try:
            return "", getattr(self.peer.lent[number], method)(*args, **keywords or {})
        except StopIteration:
            return "", None
        except Exception as failure:
            error = typed(failure)
            failure.__traceback__ = None
            return error.reason, str(error)

    def send(self, message: tuple[object, ...]) -> None:
        dropped = []
        while self.peer.dropped:
            with suppress(IndexError):
                dropped.append(self.peer.dropped.popleft())
        self._is_simple = _SIMPLE.issuperset(map(type, message))  # As batches and their replies are.
        if self._is_simple:
            self._connection.sendall(pickle.dumps((dropped, message)))
        else:
            pickle.dump((dropped, None), file := io.BytesIO())
            _Pickler(file, self).dump(message)
            self._connection.sendall(file.getbuffer())

    def receive(self) -> Any:
        dropped, message = pickle.load(self._reader)
        for number in dropped:
            self.peer.lent.pop(number, None)
        return message or _Unpickler(self._reader, self).load()

    def close(self) -> None:
        self._reader.close()
        self._connection.close()


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, line: Line) -> None:
        super().__init__(file)
        self._line = line

    def persistent_id(self, found: Any) -> tuple[str, object] | None:
        if (kind := type(found)) in _PLAIN:
            return None
        line, codec = self._line, self._line.peer.codec
        if kind is memoryview:
            if len(found) > SLOT_BYTES:
                return "bytes", bytes(found)
            line.slot[: len(found)] = found
            return "slot", len(found)
        if kind is Blank:
            return "slot", found.size
        if kind is Lent:
            return "lent", line.peer.lend(found.target)
        if kind is Proxy:
            return "yours", found.number
        if isinstance(found, np.dtype):  # They are compared by identity.
            return "dtype", dtypes.to_wire(found)
        return ("coded", codec.encode(found)) if codec and isinstance(found, codec.kind) else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: io.BufferedReader, line: Line) -> None:
        super().__init__(file)
        self._line = line

    def persistent_load(self, id: tuple[str, Any]) -> object:
        peer = self._line.peer
        match id:
            case "slot", size:
                return self._line.slot[:size]
            case "bytes", data:
                return memoryview(data)
            case "lent", number:
                return Proxy(peer, number)
            case "yours", number:
                return peer.lent[number]
            case "dtype", number:
                return dtypes.from_wire(number)
        assert peer.codec is not None
        return peer.codec.decode(id[1])
