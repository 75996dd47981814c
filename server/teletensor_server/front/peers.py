"""The servers that `--peers` names: which they are, and connections to them."""

import ipaddress
import socket
import threading
import time
from collections import OrderedDict
from urllib.parse import unquote

import grpc

from teletensor_protocol.credentials import read_identity
from teletensor_protocol.errors import PermissionDenied, quote
from teletensor_protocol.v1.peer_pb2 import Origin
from teletensor_server import hosts
from teletensor_server.config import Config
from teletensor_server.front.addresses import Address

_RESOLVED_SECONDS = 10
_MAX_CHANNELS = 256
_OPTIONS = (
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_retries", 0),
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    ("grpc.http2.ping_timeout_ms", 10_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.min_reconnect_backoff_ms", 5000),  # Despite its name, the time-out for connecting.
    ("SingleThreadedUnaryStream", 1),
)


class Peers:
    def __init__(self, config: Config) -> None:
        self._names = [name.lower() for name in config.peers]
        self._cert, self._key = config.tls_cert, config.tls_key
        self._resolved: dict[str, list[str]] = {}
        self._stale_at = 0.0
        self._channels: OrderedDict[tuple[str, str, bytes], grpc.Channel] = OrderedDict()
        self._lock = threading.Lock()
        self.listening: Address | None = None
        """Where this server listens, once it does and if that is on a port."""

    def _addresses(self) -> dict[str, list[str]]:
        """They are looked up again and again, since a container that restarts may get a new one."""
        if time.monotonic() > self._stale_at:
            self._resolved = {name: hosts.addresses(name) for name in self._names}
            self._stale_at = time.monotonic() + _RESOLVED_SECONDS
        return self._resolved

    def _includes(self, address: str) -> bool:
        return any(address in found for found in self._addresses().values())

    def own_addresses(self) -> list[str]:
        """Where the others may find this server, whatever its clients call it."""
        own = self.listening
        if own is None or own.port is None:
            return []
        is_own = _is_here if any(ipaddress.ip_address(x).is_unspecified for x in own.resolved) else own.resolved.count
        return [_join(name, own.port) for name, found in self._addresses().items() if found and is_own(found[0])]

    def check_caller(self, rpc: grpc.ServicerContext) -> None:
        """gRPC calls a caller `ipv4:HOST:PORT`, or the like."""
        host = unquote(rpc.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        if not self._includes(host):
            raise PermissionDenied(f"the host {quote(host)} is not among the source's --peers")

    def target(self, address: str) -> str:
        """What to dial for HOST:PORT. A name that the operator has not listed is not even looked up."""
        host, _, port = address.rpartition(":")
        host = host.strip("[]").lower()
        found = self._addresses().get(host)
        if found is None and hosts.is_literal(host):
            found = list(filter(self._includes, hosts.addresses(host)))
        if not found or not (port.isascii() and port.isdecimal() and len(port) < 6 and 0 < int(port) < 2**16):
            raise PermissionDenied(f"{quote(address)} is not among the destination's --peers")
        return _join(found[0], int(port))

    def channel(self, target: str, origin: Origin) -> grpc.Channel:
        """It trusts what the client trusts. To a peer that asks for a certificate, it shows this server's own."""
        key = target, origin.tls_name, origin.tls_authorities
        with self._lock:
            self._channels[key] = channel = self._channels.pop(key, None) or self._dial(target, origin)
            if len(self._channels) > _MAX_CHANNELS:
                self._channels.popitem(last=False)
        return channel

    def _dial(self, target: str, origin: Origin) -> grpc.Channel:
        if not origin.tls_name:
            return grpc.insecure_channel(target, _OPTIONS)
        identity = read_identity(self._cert, self._key) if self._cert and self._key else ()
        credentials = grpc.ssl_channel_credentials(origin.tls_authorities or None, *identity)
        return grpc.secure_channel(target, credentials, [*_OPTIONS, ("grpc.ssl_target_name_override", origin.tls_name)])

    def forget(self, target: str, origin: Origin) -> None:
        """Or a channel that has failed would go on dialling. It closes when its last call ends."""
        with self._lock:
            self._channels.pop((target, origin.tls_name, origin.tls_authorities), None)


def _join(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _is_here(address: str) -> bool:
    try:
        with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
            probe.bind((address, 0))
    except OSError:
        return False
    return True
