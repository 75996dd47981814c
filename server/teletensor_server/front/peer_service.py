"""PeerService. peer.proto specifies each method."""

import itertools
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from typing import Any

import grpc

from teletensor_protocol import chunks
from teletensor_protocol.errors import (
    REASON_KEY,
    Error,
    InvalidArgument,
    PermissionDenied,
    Unauthenticated,
    Unavailable,
    shorten,
)
from teletensor_protocol.v1 import peer_pb2 as pb
from teletensor_protocol.v1.service_pb2 import Transfer
from teletensor_protocol.v1.session_pb2 import Failure
from teletensor_server.front.peers import Peers
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Sessions
from teletensor_server.front.tickets import Ticket, Tickets

_REDEEM = "/teletensor.v1.PeerService/Redeem"
_TICKET_KEY = "teletensor-ticket"
_TICKET = re.compile(r"[!-~]{1,256}")
_TLS_NAME = re.compile(r"[!-~]{0,255}")
_MAX_ADDRESSES = 16
_MAX_AUTHORITIES_BYTES = 2**20
_REPORT_BYTES = 8 * chunks.CHUNK_BYTES


class _Obstacle(Exception):
    """A failure on the source's side, which must not pass for one of the caller's own session."""

    def __init__(self, kind: type[Error], message: str) -> None:
        self.failure = Failure(reason=kind.reason, message=shorten(message, 600))


class PeerService:
    def __init__(self, sessions: Sessions, peers: Peers) -> None:
        self._sessions = sessions
        self._peers = peers
        self._tickets = Tickets()

    def Offer(self, request: pb.OfferRequest, caller: Caller) -> pb.OfferResponse:
        session = self._sessions.find(request.session, caller.user)
        session.work.download(Transfer(id=request.id), caller.rpc.is_active)  # It raises if there is no such transfer.
        ticket = self._tickets.issue(session, request.id)
        return pb.OfferResponse(ticket=ticket.secret, addresses=self._peers.own_addresses()[: _MAX_ADDRESSES - 1])

    def bearer(self, rpc: grpc.ServicerContext) -> str:
        """The user in whose name a peer calls `Redeem`."""
        self._peers.check_caller(rpc)
        return self._shown(rpc).user

    def _shown(self, rpc: grpc.ServicerContext) -> Ticket:
        metadata: Any = rpc.invocation_metadata()
        if (ticket := self._tickets.find(dict(metadata).get(_TICKET_KEY, ""))) is None:
            raise Unauthenticated("the ticket has expired, or is another server's")
        return ticket

    def Redeem(self, request: pb.RedeemRequest, caller: Caller) -> Iterator[bytes]:
        return self._framed(self._shown(caller.rpc), request.offset, caller)

    def _framed(self, ticket: Ticket, offset: int, caller: Caller) -> Iterator[bytes]:
        work = self._sessions.find(ticket.session, ticket.user).work
        for message in work.download(Transfer(id=ticket.transfer, offset=offset), caller.rpc.is_active):
            if isinstance(message, bytes):  # All but the header.
                ticket.renew()
                yield message

    def Pull(self, request: pb.PullRequest, caller: Caller) -> Iterator[pb.PullResponse]:
        work, origin = self._sessions.find(request.transfer.session, caller.user).work, request.origin
        if not _TICKET.fullmatch(origin.ticket) or not _TLS_NAME.fullmatch(origin.tls_name):
            raise InvalidArgument("a ticket and a TLS name are short, printable ASCII")
        if len(origin.addresses) > _MAX_ADDRESSES or len(origin.tls_authorities) > _MAX_AUTHORITIES_BYTES:
            raise InvalidArgument(f"an origin has at most {_MAX_ADDRESSES} addresses, and 1 MiB of authorities")
        received = request.transfer.offset
        starts = itertools.accumulate((share.size_bytes for share in request.shares), initial=0)
        try:
            with closing(self._chunks(origin, received, caller)) as arriving:
                reader = _Reader(arriving)
                for share, start in zip(request.shares, starts, strict=False):
                    while (size := min(start + share.size_bytes - received, _REPORT_BYTES)) > 0:
                        work.upload(Transfer(id=share.id, offset=received - start), reader.take(size))
                        received += size
                        if size == _REPORT_BYTES:
                            yield pb.PullResponse(received=received)
                reader.finish()
        except _Obstacle as obstacle:
            yield pb.PullResponse(received=received, obstacle=obstacle.failure)
        else:
            yield pb.PullResponse(received=received)

    def _chunks(self, origin: pb.Origin, offset: int, caller: Caller) -> Generator[memoryview]:
        try:
            if (ticket := self._tickets.find(origin.ticket)) is not None:
                yield from map(chunks.unframe, self._framed(ticket, offset, caller))
            else:
                yield from self._from_peer(origin, offset, caller)
        except Error as error:
            raise _Obstacle(Unavailable, str(error)) from None

    def _from_peer(self, origin: pb.Origin, offset: int, caller: Caller) -> Iterator[memoryview]:
        """From the first address that answers. If none does, one that could be dialled has the most to say."""
        refusals: list[_Obstacle] = []
        failures: list[_Obstacle] = []
        targets: dict[str, str] = {}
        for address in origin.addresses:
            try:
                targets.setdefault(self._peers.target(address), address)
            except PermissionDenied as error:
                refusals.append(_Obstacle(PermissionDenied, str(error)))
        for target, address in targets.items():
            method: Any = self._peers.channel(target, origin).unary_stream(_REDEEM)
            call = method(pb.RedeemRequest(offset=offset).SerializeToString(), metadata=[(_TICKET_KEY, origin.ticket)])
            caller.rpc.add_callback(call.cancel)
            has_begun = False
            try:
                for message in call:
                    has_begun = True
                    yield chunks.unframe(message)
                return
            except grpc.RpcError as error:
                self._peers.forget(target, origin)
                metadata: Any = error.trailing_metadata() or ()
                is_refusal = dict(metadata).get(REASON_KEY) == PermissionDenied.reason
                obstacle = _Obstacle(PermissionDenied if is_refusal else Unavailable, f"{address}: {error.details()}")
                if has_begun:
                    raise obstacle from None
                failures.append(obstacle)
            finally:
                call.cancel()
        raise [*failures, *refusals, _Obstacle(PermissionDenied, "the source has no address on the network")][0]


class _Reader:
    """Cuts chunks where transfers end."""

    def __init__(self, arriving: Iterable[memoryview]) -> None:
        self._arriving = filter(None, arriving)
        self._rest = memoryview(b"")

    def take(self, size: int) -> Iterator[memoryview]:
        while size:
            if not (chunk := self._rest or next(self._arriving, memoryview(b""))):
                raise _Obstacle(Unavailable, "the source sent too few bytes")
            part, self._rest = chunk[:size], chunk[size:]
            size -= len(part)
            yield part

    def finish(self) -> None:
        if self._rest or next(self._arriving, None) is not None:
            raise InvalidArgument("the ticket has more bytes than the transfers take")
