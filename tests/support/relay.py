"""A loopback relay that stands in for a bad network: it delays, cuts, stalls and swallows traffic."""

import math
import socket
import struct
import threading
import time
from contextlib import suppress
from queue import Queue

UP, DOWN = "up", "down"
"""Towards the server, and towards the client."""

_READ_BYTES = 2**18
_READS_ON_THE_WAY = 256
_BUFFER_SECONDS = 0.02


class Relay:
    """`with Relay(server.address) as relay:` gives a `relay.address` to connect to in the server's place.

    `delay` is the seconds that each byte takes one way, and `rate` the bytes a second that all connections share in
    each direction. With `idle`, a connection is cut after so many seconds without traffic. `edit` changes what the
    server sends. A fault holds for the connections that are open when it is called; `carried` counts bytes.
    """

    def __init__(self, target, *, delay=0.0, rate=None, idle=None, edit=bytes):
        host, _, port = target.rpartition(":")
        self.target = (host, int(port))
        self.delay = delay
        self.rate = rate
        self.idle = idle
        self.edit = edit
        self._free_at = {UP: 0.0, DOWN: 0.0}
        self.carried = {UP: 0, DOWN: 0}
        self.accepted = self.cuts = 0
        self._connections = []
        self._black_hole = False
        self._tripwire = None
        self._lock = threading.RLock()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self, *, tell_server=True):
        """Reset the connections. Unless it is told, the server goes on believing in them."""
        with self._lock:
            connections = [connection for connection in self._connections if not connection.was_cut]
            self.cuts += bool(connections)
            for connection in connections:
                connection.cut(tell_server=tell_server)

    def swallow(self, *directions):
        """Lose what is sent in these directions. With none given, lose everything, on new connections too."""
        with self._lock:
            self._black_hole = not directions
            for connection in self._connections:
                connection.swallowed.update(directions or (UP, DOWN))

    def heal(self):
        """Let new connections through again. Those that have lost bytes stay dead."""
        self._black_hole = False

    def after(self, count, direction, fault):
        """Call `fault(connection)` once, when `count` more bytes have passed in `direction`."""
        self._tripwire = (self.carried[direction] + count, direction, fault)

    @property
    def armed(self):
        """Whether the fault given to `after` is yet to happen."""
        return self._tripwire is not None

    def resume(self):
        """End the stall of every connection."""
        for connection in self._connections:
            connection.flowing.set()

    def _accept(self):
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:  # The relay has been closed.
                return
            self._join(client)

    def _join(self, client):
        try:
            server = socket.create_connection(self.target)
        except OSError:
            client.close()
            return
        with self._lock:
            self.accepted += 1
            connection = Connection(self, client, server, {UP, DOWN} if self._black_hole else set())
            self._connections = [*(other for other in self._connections if not other.closed), connection]

    def _transmit(self, direction, size):
        """Wait until so many bytes are next on the line, and give the time at which they have left."""
        now = time.monotonic()
        if self.rate is None:
            return now
        with self._lock:
            self._free_at[direction] = left = max(self._free_at[direction], now) + size / self.rate
        time.sleep(max(left - now - _BUFFER_SECONDS, 0))
        return left

    def _count(self, connection, direction, size):
        with self._lock:
            self.carried[direction] += size
            if self._tripwire is not None:
                limit, watched, fault = self._tripwire
                if self.carried[watched] >= limit:
                    fault(connection)
                    self._tripwire = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)  # Closing alone would not wake `accept`.
        self._listener.close()
        for connection in self._connections:
            connection.cut()


class Connection:
    """One client's connection. Each direction has a thread that reads and one that writes when the delay is over."""

    def __init__(self, relay, client, server, swallowed):
        self.swallowed = swallowed
        self.was_cut = self.closed = False
        self.flowing = threading.Event()
        self.flowing.set()
        self._relay = relay
        self._client, self._server = client, server
        self._active = time.monotonic()
        for end in (client, server):  # Before any thread starts, since one may close both at once.
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for direction, source, sink in ((UP, client, server), (DOWN, server, client)):
            on_the_way = Queue(_READS_ON_THE_WAY)
            threading.Thread(target=self._read, args=(direction, source, on_the_way), daemon=True).start()
            threading.Thread(target=self._write, args=(direction, sink, on_the_way), daemon=True).start()
        if relay.idle is not None:
            threading.Thread(target=self._cut_when_idle, daemon=True).start()

    def stall(self):
        """Hold all traffic, and lose none, until `Relay.resume`."""
        self.flowing.clear()

    def cut(self, *, tell_server=True):
        self.was_cut, self.closed = True, tell_server
        self.swallowed.update((UP, DOWN))
        self.flowing.set()
        for end in (self._client, self._server) if tell_server else (self._client,):
            with suppress(OSError):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _read(self, direction, source, on_the_way):
        with suppress(OSError):
            while self.flowing.wait() and (data := source.recv(_READ_BYTES)):
                self._active = self._relay._transmit(direction, len(data))
                on_the_way.put((self._active + self._relay.delay, data if direction is UP else self._relay.edit(data)))
        on_the_way.put((-math.inf, None))

    def _write(self, direction, sink, on_the_way):
        for due, data in iter(on_the_way.get, (-math.inf, None)):
            if (early := due - time.monotonic()) > 0:
                time.sleep(early)
            self.flowing.wait()
            if direction not in self.swallowed:
                with suppress(OSError):
                    sink.sendall(data)
                    self._relay._count(self, direction, len(data))
        if direction not in self.swallowed:  # A network that loses bytes also loses the news of a hang-up.
            self.cut()

    def _cut_when_idle(self):
        while not self.was_cut and (left := self._active + self._relay.idle - time.monotonic()) > 0:
            time.sleep(left)
        if not self.was_cut:
            self._relay.cuts += 1
            self.cut()
