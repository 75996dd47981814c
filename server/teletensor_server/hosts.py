"""Names of hosts, for groups and for moves between servers."""

import ipaddress
import socket


def addresses(host: str) -> list[str]:
    """IPv4 first, so that all servers choose alike."""
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [str(entry[4][0]) for entry in sorted(found, key=lambda entry: entry[0])]


def is_literal(host: str) -> bool:
    """Whether it can be resolved without asking anyone."""
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return True
