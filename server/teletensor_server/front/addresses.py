"""The addresses that the server listens on."""

import errno
import ipaddress
import socket
from dataclasses import dataclass

from teletensor_protocol.errors import InvalidArgument, Unavailable, quote


@dataclass(frozen=True)
class Address:
    host: str
    """As it was written, with any brackets. `unix:PATH` for a socket file."""
    port: int | None
    resolved: tuple[str, ...]

    @staticmethod
    def parse(text: str, flag: str) -> "Address":
        if text.startswith("unix:"):
            if not hasattr(socket, "AF_UNIX"):
                raise InvalidArgument(f"this system has no Unix sockets; give {flag} HOST:PORT")
            return Address(text, None, ())
        host, _, port = text.rpartition(":")
        if not host or not (port.isascii() and port.isdecimal() and len(port) < 6 and int(port) < 2**16):
            raise InvalidArgument(f"{flag} takes HOST:PORT, not {quote(text)}")
        try:
            found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            raise InvalidArgument(f"the host {quote(host)} of {flag} is not known") from None
        return Address(host, int(port), tuple(str(entry[4][0]) for entry in found))

    def __str__(self) -> str:
        return self.host if self.port is None else f"{self.host}:{self.port}"

    @property
    def is_local(self) -> bool:
        return all(ipaddress.ip_address(address).is_loopback for address in self.resolved)

    def check_free(self) -> None:
        """gRPC would take over another server's socket file, and make do with one of a host's two addresses."""
        if self._socket_file_answers() if self.port is None else any(map(self._port_is_taken, self.resolved)):
            raise Unavailable(f"cannot listen on {self}: it is in use")

    def _socket_file_answers(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            try:
                probe.connect(self.host.removeprefix("unix:"))
            except OSError:
                return False
        return True

    def _port_is_taken(self, address: str) -> bool:
        try:
            with socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET) as probe:
                probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
                probe.bind((address, self.port))
        except OSError as error:
            return error.errno == errno.EADDRINUSE
        return False
