"""AdminService. admin.proto specifies each method."""

import logging
import time
from collections.abc import Collection

from teletensor_protocol.errors import NotFound, PermissionDenied, quote
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Session, Sessions
from teletensor_server.supervisor.supervisor import Supervisor

log = logging.getLogger("teletensor")

_FREEING_SECONDS = 1


class AdminService:
    def __init__(self, admins: Collection[str], supervisor: Supervisor, sessions: Sessions) -> None:
        self._admins = admins
        self._supervisor = supervisor
        self._sessions = sessions
        self._started = time.monotonic()

    def _surveyed(self, caller: Caller) -> list[Session]:
        """The sessions that the caller may see."""
        sessions = [session for session in self._sessions.all() if caller.user in (session.user, *self._admins)]
        self._supervisor.survey({session.user for session in sessions})
        return sessions

    def ListSessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        return pb.ListSessionsResponse(sessions=map(_describe, self._surveyed(caller)))

    def CloseSession(self, request: pb.CloseSessionRequest, caller: Caller) -> pb.CloseSessionResponse:
        session = next((session for session in self._sessions.all() if session.id == request.id), None)
        if session is None:
            raise NotFound(f"there is no session {quote(request.id)}")
        if session.user != caller.user and caller.user not in self._admins:
            raise PermissionDenied("the session belongs to another user, and only an admin may close it")
        self._sessions.close(session, f"the user {quote(caller.user)} closed it")
        session.work.wait_until_freed(_FREEING_SECONDS)
        return pb.CloseSessionResponse()

    def EndWorker(self, request: pb.EndWorkerRequest, caller: Caller) -> pb.EndWorkerResponse:
        user = request.user or caller.user
        if caller.user not in (user, *self._admins):
            raise PermissionDenied("only an admin may end another user's work")
        sessions = [session for session in self._sessions.all() if session.user == user]
        why = f"the user {quote(caller.user)} ended all work of {quote(user)}"
        for session in sessions:
            self._sessions.close(session, why)
        self._supervisor.end_worker(user, why)
        return pb.EndWorkerResponse(sessions=[session.id for session in sessions])

    def RemoveTensor(self, request: pb.RemoveTensorRequest, caller: Caller) -> pb.RemoveTensorResponse:
        owner = request.owner or caller.user
        if caller.user not in (owner, *self._admins):
            raise PermissionDenied("only an admin may remove another user's tensors")
        self._supervisor.delete(owner, request.name)
        log.info("the user %r removed the tensor %r of %r", caller.user, request.name, owner)
        return pb.RemoveTensorResponse()

    def ClearCache(self, request: pb.ClearCacheRequest, caller: Caller) -> pb.ClearCacheResponse:
        self._supervisor.clear_cache(caller.user)
        return pb.ClearCacheResponse()

    def GetUsage(self, request: pb.GetUsageRequest, caller: Caller) -> pb.GetUsageResponse:
        sessions, ops = self._surveyed(caller), self._sessions.ops()
        users = self._supervisor.usage(None if caller.user in self._admins else caller.user)
        for usage in users:
            usage.sessions, usage.ops = sum(session.user == usage.user for session in sessions), ops[usage.user]
        return pb.GetUsageResponse(
            server=self._supervisor.describe(caller.user),
            uptime_seconds=time.monotonic() - self._started,
            users=users,
            largest=self._supervisor.largest([usage.user for usage in users], {session.id for session in sessions}),
        )


def _describe(session: Session) -> pb.SessionInfo:
    info, now = session.work.describe(), time.monotonic()
    info.id, info.user, info.busy = session.id, session.user, session.busy
    info.client_host, info.client_process = session.client.host, session.client.process
    info.age_seconds, info.lease_left_seconds = now - session.opened, max(session.expires - now, 0)
    return info
