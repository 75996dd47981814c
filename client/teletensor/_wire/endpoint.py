"""How to reach a server. gRPC's errors are translated here and nowhere else."""

import _thread
import os
import socket
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

import grpc

from teletensor._wire import refusals
from teletensor._wire.channel import Channel
from teletensor_protocol import credentials, errors
from teletensor_protocol.credentials import File
from teletensor_protocol.limits import MAX_MESSAGE_BYTES

_T = TypeVar("_T")

DEFAULT_PORT = 50051
HAS_SOCKET_FILES = hasattr(socket, "AF_UNIX")

_YES, _NO = ("1", "true", "t", "yes", "y", "on"), ("", "0", "false", "f", "no", "n", "off")

# For a status that carries no reason, because it came from gRPC itself or from a proxy.
_BY_STATUS: dict[grpc.StatusCode, type[errors.Error]] = {
    grpc.StatusCode.DEADLINE_EXCEEDED: errors.Timeout,
    grpc.StatusCode.PERMISSION_DENIED: errors.PermissionDenied,
    grpc.StatusCode.RESOURCE_EXHAUSTED: errors.LimitExceeded,
    grpc.StatusCode.UNAUTHENTICATED: errors.Unauthenticated,
}


@dataclass(frozen=True)
class Endpoint:
    address: str
    """`HOST:PORT` or `unix:PATH`."""
    silence: float = 10
    """The seconds without a sign of life after which a connection counts as dead."""
    token: str = field(default="", repr=False)
    tls: grpc.ChannelCredentials | None = field(default=None, repr=False)
    authorities: bytes = field(default=b"", repr=False)
    """The PEM certificates that `tls` trusts, unless they are the public ones."""

    @staticmethod
    def at(
        address: str,
        *,
        silence: float = 10,
        token: str | None = None,
        tls: bool = False,
        ca: File | None = None,
        cert: File | None = None,
        key: File | None = None,
    ) -> "Endpoint":
        """An address and credentials as a user gave them, or else the environment. Nothing is dialled yet."""
        if not isinstance(address, str):
            raise errors.InvalidType(f"an address is a string such as 'host:50051', not {errors.quote(address)}")
        address = address.strip()
        if not address.startswith("unix:"):
            if ":" not in address or address.endswith("]"):
                address += f":{DEFAULT_PORT}"
            host, _, port = address.rpartition(":")
            if not host or "/" in host or not (port.isascii() and port.isdecimal() and 0 < int(port) < 2**16):
                raise errors.InvalidArgument(f"{errors.quote(address)} is not HOST:PORT or unix:PATH")
        elif not HAS_SOCKET_FILES:
            raise errors.InvalidArgument(f"this system has no Unix sockets; give HOST:PORT for {errors.quote(address)}")
        ca, cert, key = _file(ca, "TELETENSOR_CA"), _file(cert, "TELETENSOR_CERT"), _file(key, "TELETENSOR_KEY")
        secure = tls or _switch("TELETENSOR_TLS") or any(file is not None for file in (ca, cert, key))
        token, authorities = _token(token), b"" if ca is None else credentials.read_authorities(ca)
        endpoint = Endpoint(address, silence, token, _tls(authorities, cert, key) if secure else None, authorities)
        if endpoint.token and not (secure or endpoint.is_local):
            warnings.warn(f"the token is sent to {address} unencrypted; use TLS or a tunnel", stacklevel=3)
        return endpoint

    def channel(self) -> grpc.Channel:
        """A connection of its own, which reconnects by itself."""
        silence = int(self.silence * 1000)
        options = {
            "grpc.max_receive_message_length": MAX_MESSAGE_BYTES,
            "grpc.max_send_message_length": MAX_MESSAGE_BYTES,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.enable_http_proxy": int(not self.is_local),
            # Transparent retries would buffer every chunk, and the SDK resumes by itself.
            "grpc.enable_retries": 0,
            "grpc.keepalive_time_ms": max(silence, 1500),
            "grpc.keepalive_timeout_ms": silence,
            "grpc.http2.ping_timeout_ms": silence,
            "grpc.http2.max_pings_without_data": 0,
            "grpc.initial_reconnect_backoff_ms": 100,
            "grpc.max_reconnect_backoff_ms": 1000,
            "grpc.min_reconnect_backoff_ms": silence,  # Despite its name, the time-out for connecting.
            # Receive a download in the thread that reads it, not in a helper thread that hands each chunk over.
            "SingleThreadedUnaryStream": 1,
        }
        if self.tls is None:
            channel = grpc.insecure_channel(self.address, list(options.items()))
        else:
            channel = grpc.secure_channel(self.address, self.tls, list(options.items()))
        return Channel(channel, self.token)

    @property
    def _host_and_port(self) -> tuple[str, int]:
        host, _, port = self.address.rpartition(":")
        return host.strip("[]"), int(port)

    @property
    def tls_name(self) -> str:
        """The name that the server's certificate must have. Empty without TLS."""
        if self.tls is None:
            return ""
        return "localhost" if self.address.startswith("unix:") else self._host_and_port[0]

    @property
    def is_local(self) -> bool:
        if self.address.startswith("unix:"):
            return True
        host = self._host_and_port[0].lower()
        return host in ("localhost", "::1") or (host.startswith("127.") and host.replace(".", "").isdecimal())

    def refuses(self) -> bool:
        """Whether the host answers that nothing listens there, as opposed to not answering."""
        try:
            if self.address.startswith("unix:"):
                with socket.socket(socket.AF_UNIX) as probe:
                    probe.connect(self.address.removeprefix("unix:"))
            else:
                # Windows tries for two seconds before it reports a refusal.
                socket.create_connection(self._host_and_port, timeout=3 if os.name == "nt" else 1).close()
        except OSError as error:
            return isinstance(error, ConnectionRefusedError | FileNotFoundError)
        return False

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Raise the typed error for any `grpc.RpcError` in the block."""
        try:
            yield
        except grpc.RpcError as error:
            raise self._translate(error) from None

    def _translate(self, error: grpc.RpcError) -> errors.Error:
        details = error.details() or ""
        metadata: Any = error.trailing_metadata() or ()
        if (reason := dict(metadata).get(errors.REASON_KEY)) is not None:
            return errors.from_reason(str(reason), details)
        if refusal := refusals.recognize(self.address, details):
            return refusal
        if error.code() is grpc.StatusCode.UNIMPLEMENTED:
            return refusals.Refused(f"the server at {self.address} does not know this call; is it an older release?")
        # This is all that a client sees of a server which expects a handshake, or a certificate.
        if "failed to connect" in details and ("Socket closed" in details or "reset by peer" in details):
            details += f"; does it need {'TLS' if self.tls is None else 'a valid client certificate'}?"
        elif "WRONG_VERSION_NUMBER" in details:
            details += "; it has no TLS, which an argument or TELETENSOR_TLS, _CA, _CERT or _KEY has asked for"
        kind = _BY_STATUS.get(error.code(), errors.Unavailable)
        return kind(f"no answer from a Teletensor server at {self.address}: {details}")


def _file(given: File | None, variable: str) -> File | None:
    """As with a token, an empty string stands for none, whatever the environment says."""
    file = os.environ.get(variable) if given is None else given
    return None if file == "" else file


def _switch(variable: str) -> bool:
    word = os.environ.get(variable, "").strip().lower()
    if word not in (*_YES, *_NO):
        raise errors.InvalidArgument(f"{variable} must be true or false, not {errors.quote(word)}")
    return word in _YES


def _token(token: str | None) -> str:
    """Unlike other messages, these must not show what arrived."""
    if token is None:
        token = os.environ.get("TELETENSOR_TOKEN", "")
    if not isinstance(token, str):
        raise errors.InvalidType(f"a token is a string, not {type(token).__name__}")
    token = token.strip()
    if token and not credentials.TOKEN.fullmatch(token):
        raise errors.InvalidArgument(credentials.TOKEN_RULE)
    return token


def _tls(authorities: bytes, cert: File | None, key: File | None) -> grpc.ChannelCredentials:
    if cert is None and key is None:
        return grpc.ssl_channel_credentials(authorities or None)
    if cert is None or key is None:
        raise errors.InvalidArgument("a client certificate needs both cert and key")
    return grpc.ssl_channel_credentials(authorities or None, *credentials.read_identity(cert, key))


class Detached(Generic[_T]):
    """A call in another thread. Ctrl-C inside gRPC's own code could leave its locks held."""

    def __init__(self, function: Callable[[], _T]) -> None:
        self._done: SimpleQueue[tuple[_T] | BaseException] = SimpleQueue()
        self._outcome: list[tuple[_T] | BaseException] = []
        _thread.start_new_thread(self._run, (function,))

    def _run(self, function: Callable[[], _T]) -> None:
        try:
            self._done.put((function(),))
        except BaseException as error:
            self._done.put(error)

    def wait(self, seconds: float) -> bool:
        if not self._outcome:
            with suppress(Empty):
                self._outcome.append(self._done.get(timeout=seconds))
        return bool(self._outcome)

    def result(self) -> _T:
        """It can be taken once."""
        while not self.wait(0.25):  # On Windows, Ctrl-C does not end a wait.
            pass
        result = self._outcome.pop()
        if isinstance(result, tuple):
            return result[0]
        try:
            raise result
        finally:
            del result  # Or the traceback would keep this frame, and its callers' tensors, in a cycle.
