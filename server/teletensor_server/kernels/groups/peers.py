"""Which hosts this server may dial."""

import socket
from collections.abc import Collection, Sequence

from teletensor_protocol.errors import InvalidArgument, PermissionDenied, quote
from teletensor_server.hosts import addresses, is_literal


def resolve(hosts: Sequence[str], rank: int, peers: Collection[str]) -> list[str]:
    """An address for each member. A name that the operator has not listed is not even looked up."""
    if not peers:
        raise PermissionDenied("this server joins no group, since it was started without --peers")
    names = {peer.lower() for peer in peers}
    allowed = {address for peer in peers for address in addresses(peer)}
    chosen = []
    for position, host in enumerate(hosts):
        known = host.lower() in names or is_literal(host) or host == socket.gethostname()
        found = addresses(host)[:1] if known else []
        # Its own address is only listened on, never dialled.
        if host.lower() not in names and not (found and (position == rank or found[0] in allowed)):
            raise PermissionDenied(f"the host {quote(host)} is not among this server's --peers")
        if not found:
            raise InvalidArgument(f"the host {quote(host)} is not known to this server")
        chosen += found
    return chosen
