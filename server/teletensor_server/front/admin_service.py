"""AdminService. admin.proto specifies each method."""

import logging
import time
from collections.abc import Collection

from teletensor_protocol.errors import NotFound, PermissionDenied, quote
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Session, Sessions
from teletensor_server.worker.worker import Worker

log = logging.getLogger("teletensor")


class AdminService:
    def __init__(self, admins: Collection[str], worker: Worker, sessions: Sessions) -> None:
        self._admins = admins
        self._worker = worker
        self._sessions = sessions
        self._started = time.monotonic()

    def _visible(self, caller: Caller) -> list[Session]:
        return [session for session in self._sessions.all() if caller.user in (session.user, *self._admins)]

    def ListSessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        return pb.ListSessionsResponse(sessions=map(_describe, self._visible(caller)))

    def CloseSession(self, request: pb.CloseSessionRequest, caller: Caller) -> pb.CloseSessionResponse:
        session = next((session for session in self._sessions.all() if session.id == request.id), None)
        if session is None:
            raise NotFound(f"there is no session {quote(request.id)}")
        if session.user != caller.user and caller.user not in self._admins:
            raise PermissionDenied("the session belongs to another user, and only an admin may close it")
        self._sessions.close(session, f"the user {quote(caller.user)} closed it")
        return pb.CloseSessionResponse()

    def RemoveTensor(self, request: pb.RemoveTensorRequest, caller: Caller) -> pb.RemoveTensorResponse:
        owner = request.owner or caller.user
        if caller.user not in (owner, *self._admins):
            raise PermissionDenied("only an admin may remove another user's tensors")
        self._worker.delete(owner, request.name)
        log.info("the user %r removed the tensor %r of %r", caller.user, request.name, owner)
        return pb.RemoveTensorResponse()

    def ClearCache(self, request: pb.ClearCacheRequest, caller: Caller) -> pb.ClearCacheResponse:
        self._worker.clear_cache(caller.user)
        return pb.ClearCacheResponse()

    def GetUsage(self, request: pb.GetUsageRequest, caller: Caller) -> pb.GetUsageResponse:
        sessions, ops = self._visible(caller), self._sessions.ops()
        users = self._worker.usage(None if caller.user in self._admins else caller.user)
        for usage in users:
            usage.sessions, usage.ops = sum(session.user == usage.user for session in sessions), ops[usage.user]
        return pb.GetUsageResponse(
            server=self._worker.describe(caller.user),
            uptime_seconds=time.monotonic() - self._started,
            users=users,
            largest=self._worker.largest([usage.user for usage in users], [(s.user, s.id) for s in sessions]),
        )


def _describe(session: Session) -> pb.SessionInfo:
    info, now = session.worker.describe(), time.monotonic()
    info.id, info.user, info.busy = session.id, session.user, session.busy
    info.age_seconds, info.lease_left_seconds = now - session.opened, max(session.expires - now, 0)
    return info
