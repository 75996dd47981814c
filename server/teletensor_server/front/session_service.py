"""SessionService. session.proto specifies each method."""

from collections.abc import Iterator

from teletensor_protocol import chunks
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.stream import ENCODING
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_server.errors import parse
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Sessions
from teletensor_server.supervisor.supervisor import Supervisor

_MAX_HOST_CHARACTERS = 64


class SessionService:
    def __init__(self, supervisor: Supervisor, sessions: Sessions, neighbourhood: str) -> None:
        self._neighbourhood = neighbourhood
        self._supervisor = supervisor
        self._sessions = sessions

    def Open(self, request: pb.OpenRequest, caller: Caller) -> pb.OpenResponse:
        server = self._supervisor.describe(caller.user)
        if not 1 <= request.encoding <= ENCODING:
            raise InvalidArgument(
                f"the SDK speaks encoding {request.encoding}, but this server, release {server.version}, "
                f"speaks up to {ENCODING}; upgrade the server"
            )
        if len(request.client.host) > _MAX_HOST_CHARACTERS:
            raise InvalidArgument(f"a client's host is a digest of at most {_MAX_HOST_CHARACTERS} characters")
        session = self._sessions.open(caller.user, request.lease_seconds, request.client)
        neighbour = bool(self._neighbourhood) and request.neighbourhood == self._neighbourhood
        return pb.OpenResponse(
            session=session.id,
            server=server,
            neighbour=neighbour,
            caches=self._supervisor.caches and not neighbour,
            has_cut_off_siblings=self._sessions.has_cut_off_siblings(session),
        )

    def Run(self, batches: Iterator[pb.RunRequest], caller: Caller) -> Iterator[bytes]:
        session, hang_up = None, caller.rpc.cancel
        try:
            for batch in batches:
                if session is None:
                    session = self._sessions.find(batch.session, caller.user)
                    session.renew()
                    session.attach(hang_up)
                reply = session.run(batch, hang_up) if batch.number else b""
                del batch  # Or each idle session would keep one.
                yield reply
        finally:
            if session is not None:
                session.detach(hang_up)

    def Feed(self, messages: Iterator[bytes], caller: Caller) -> Iterator[pb.FeedResponse]:
        header = parse(pb.FeedRequest, next(messages, b"")).header
        inbox, number = self._sessions.find(header.session, caller.user).work.inbox, header.next
        told = chunks.CHUNK_BYTES
        with inbox.feeding(caller.rpc.is_active) as feed:
            while True:
                inbox.wait_for_room(feed)
                # Not before a chunk has come: a proxy can say why it refuses one only until the first response.
                if feed.brought and feed.allowed > told:
                    yield pb.FeedResponse(allowed_bytes=(told := feed.allowed), last=inbox.last)
                if (message := next(messages, None)) is None:
                    return
                if message.startswith(chunks.HEADER_TAG):
                    number = parse(pb.FeedRequest, message).header.next
                else:
                    inbox.put(feed, number, chunks.unframe(message))
                    number += 1
                del message  # Or each idle session would keep a chunk.

    def Forfeit(self, request: pb.ForfeitRequest, caller: Caller) -> pb.ForfeitResponse:
        self._sessions.find(request.session, caller.user).work.inbox.forfeit(request.last, request.failure)
        return pb.ForfeitResponse()

    def Pin(self, request: pb.PinRequest, caller: Caller) -> pb.PinResponse:
        session = self._sessions.find(request.session, caller.user)
        return pb.PinResponse(found=session.work.worker.pin(request.id, list(request.digests)))

    def Renew(self, request: pb.RenewRequest, caller: Caller) -> pb.RenewResponse:
        self._sessions.find(request.session, caller.user).renew()
        return pb.RenewResponse()

    def Cancel(self, request: pb.CancelRequest, caller: Caller) -> pb.CancelResponse:
        self._sessions.find(request.session, caller.user).work.worker.cancel(request.marker)
        return pb.CancelResponse()

    def Close(self, request: pb.CloseRequest, caller: Caller) -> pb.CloseResponse:
        session = self._sessions.find(request.session, caller.user)
        self._sessions.close(session, "its client closed it")
        session.work.wait_until_saved()
        return pb.CloseResponse()
