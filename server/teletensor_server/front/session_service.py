"""SessionService. session.proto specifies each method."""

from collections.abc import Iterator

from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.stream import ENCODING
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Sessions
from teletensor_server.worker.worker import Worker


class SessionService:
    def __init__(self, worker: Worker, sessions: Sessions) -> None:
        self._worker = worker
        self._sessions = sessions

    def Open(self, request: pb.OpenRequest, caller: Caller) -> pb.OpenResponse:
        server = self._worker.describe(caller.user)
        if request.encoding != ENCODING:
            raise InvalidArgument(
                f"the SDK speaks encoding {request.encoding}, but this server, release {server.version}, "
                f"speaks {ENCODING}; upgrade the server"
            )
        return pb.OpenResponse(session=self._sessions.open(caller.user, request.lease_seconds).id, server=server)

    def Run(self, batches: Iterator[pb.RunRequest], caller: Caller) -> Iterator[pb.RunResponse]:
        session, hang_up = None, caller.rpc.cancel
        try:
            for batch in batches:
                if session is None:
                    session = self._sessions.find(batch.session, caller.user)
                    session.renew()
                    session.attach(hang_up)
                yield session.run(batch, hang_up) if batch.number else pb.RunResponse()
        finally:
            self._worker.rest()

    def Renew(self, request: pb.RenewRequest, caller: Caller) -> pb.RenewResponse:
        self._sessions.find(request.session, caller.user).renew()
        return pb.RenewResponse()

    def Cancel(self, request: pb.CancelRequest, caller: Caller) -> pb.CancelResponse:
        self._sessions.find(request.session, caller.user).worker.cancel(request.marker)
        return pb.CancelResponse()

    def Close(self, request: pb.CloseRequest, caller: Caller) -> pb.CloseResponse:
        session = self._sessions.find(request.session, caller.user)
        self._sessions.close(session, "its client closed it")
        session.worker.wait_until_saved()
        return pb.CloseResponse()
