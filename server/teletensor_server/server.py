"""Puts the server together, starts it and stops it."""

import logging
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import cast

import grpc
import numpy as np
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2
from prometheus_client import CollectorRegistry

from teletensor_protocol.errors import Unavailable
from teletensor_protocol.limits import MAX_MESSAGE_BYTES, format_size
from teletensor_protocol.neighbours import neighbourhood
from teletensor_protocol.v1 import admin_pb2, peer_pb2, service_pb2, session_pb2, window_pb2
from teletensor_server.config import Config
from teletensor_server.front import metrics
from teletensor_server.front.addresses import Address
from teletensor_server.front.admin_service import AdminService
from teletensor_server.front.authentication import Access
from teletensor_server.front.peer_service import PeerService
from teletensor_server.front.peers import Peers
from teletensor_server.front.rpc import Binder
from teletensor_server.front.session_service import SessionService
from teletensor_server.front.sessions import Sessions
from teletensor_server.front.tensor_service import TensorService
from teletensor_server.front.threads import Threads
from teletensor_server.front.window_service import WindowService
from teletensor_server.supervisor.supervisor import Supervisor

log = logging.getLogger("teletensor")

_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    # Each connection keeps a buffer for its next read, which would otherwise stay as large as its largest burst.
    ("grpc.experimental.tcp_max_read_buffer_size", 2**16),
    # Otherwise a second server on the same port would start, and take half of the connections.
    ("grpc.so_reuseport", 0),
    # Clients may ping through a long op or a long pause. The server pings too, to drop dead peers' calls.
    ("grpc.http2.min_ping_interval_without_data_ms", 1000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 30_000),
    ("grpc.http2.ping_timeout_ms", 30_000),
)
# Together well within the ten seconds that Docker allows, which leaves time to write to disk.
_GRACE_SECONDS = 3
_HANG_UP_SECONDS = 0.5


def _quiet_arithmetic() -> None:
    """NumPy's warnings about a client's values would only fill the server's log. This holds per thread."""
    np.seterr(all="ignore")


class Server:
    def __init__(self, config: Config, on_fatal_error: Callable[[str], None] = log.error) -> None:
        warnings.simplefilter("ignore", RuntimeWarning)
        # What is quick to check comes first, since loading the data folder may take long.
        listen = Address.parse(config.listen, "--listen")
        metrics_listen = config.metrics_listen and Address.parse(config.metrics_listen, "--metrics-listen")
        listen.check_free()
        self.supervisor = Supervisor(config)
        self._access = Access(config, listen)
        self.supervisor.start(on_fatal_error)
        self.sessions = Sessions(config, self.supervisor)

        # Each open stream keeps a thread, and there must always be more for health. They start as needed.
        threads = Threads(16 * config.max_sessions + 256, _quiet_arithmetic)
        self._grpc = grpc.server(cast(ThreadPoolExecutor, threads), options=_OPTIONS)
        self._health = health.HealthServicer()
        self._peers = Peers(config)
        registry = CollectorRegistry()
        self._add_services(config, Binder(self._grpc, self._access, metrics.CallMetrics(registry)))
        self.address = self._listen(listen)
        if metrics_listen:
            metrics.serve(metrics_listen, registry, self.supervisor, self.sessions)
        self._admins = config.admins
        self._warn_of_absentees()
        self._access.watch(self._expel)
        self._grpc.start()
        devices = ", ".join(
            f"{d.name} ({format_size(d.memory_limit_bytes)})" for d in self.supervisor.describe().devices
        )
        log.info("serving %s with %d threads on %s; %s", devices, config.threads, self.address, self._access)

    def _add_services(self, config: Config, binder: Binder) -> None:
        tensors = TensorService(config.admins, self.supervisor, self.sessions)
        neighbours = neighbourhood() if config.shared_memory else ""
        moves = PeerService(self.sessions, self._peers)
        names = [
            binder.add(service_pb2, tensors, unparsed=tensors.UNPARSED, on_failure=self.supervisor.note_failure),
            binder.add(session_pb2, SessionService(self.supervisor, self.sessions, neighbours), unparsed=["Feed"]),
            binder.add(window_pb2, WindowService(self.sessions, neighbours)),
            binder.add(peer_pb2, moves, identify={"Redeem": moves.bearer}),
            binder.add(admin_pb2, AdminService(config.admins, self.supervisor, self.sessions)),
        ]
        mirror = reflection.ReflectionServicer([*names, reflection.SERVICE_NAME, health.SERVICE_NAME])
        binder.add(reflection_pb2, mirror)
        # Health alone needs no user.
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._grpc)
        for name in names:
            self._health.set(name, health_pb2.HealthCheckResponse.SERVING)

    def _listen(self, address: Address) -> str:
        tls, text = self._access.tls, str(address)
        try:
            port = self._grpc.add_secure_port(text, tls.credentials) if tls else self._grpc.add_insecure_port(text)
        except RuntimeError:
            raise Unavailable(f"cannot listen on {text}: it is in use, or not this machine's") from None
        if address.port is not None:
            self._peers.listening = address = replace(address, port=port)
        return str(address)

    def _warn_of_absentees(self) -> None:
        self._access.warn_of_absentees(self._admins, [usage.user for usage in self.supervisor.usage() if usage.names])

    def reload(self) -> None:
        self._access.reload()
        self._warn_of_absentees()

    def _expel(self, user: str) -> None:
        for session in self.sessions.all():
            if session.user == user:
                self.sessions.close(session, "its user's token was revoked")

    def stop(self) -> None:
        """It keeps listening to the last, so that health checks learn why it takes no calls."""
        self._health.enter_graceful_shutdown()
        self._access.close()
        for session in self.sessions.all():
            self.sessions.close(session, "the server stopped")
        self._access.drain(_GRACE_SECONDS)
        self.supervisor.stop()
        self._grpc.stop(_HANG_UP_SECONDS).wait(2 * _HANG_UP_SECONDS)
