"""AdminService. admin.proto specifies each method."""

import heapq
import time
from collections import Counter
from collections.abc import Collection

from teletensor_protocol.errors import NotFound, PermissionDenied, quote
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Session, Sessions
from teletensor_server.memory.values import Storage, Value
from teletensor_server.worker.resources import Resources

_LARGEST = 10


class AdminService:
    def __init__(self, resources: Resources, sessions: Sessions) -> None:
        self._resources = resources
        self._sessions = sessions

    def _is_admin(self, caller: Caller) -> bool:
        return caller.user in self._resources.config.admins

    def _visible(self, caller: Caller) -> list[Session]:
        return [session for session in self._sessions.all() if self._is_admin(caller) or session.user == caller.user]

    def ListSessions(self, request: pb.ListSessionsRequest, caller: Caller) -> pb.ListSessionsResponse:
        return pb.ListSessionsResponse(sessions=map(_describe, self._visible(caller)))

    def CloseSession(self, request: pb.CloseSessionRequest, caller: Caller) -> pb.CloseSessionResponse:
        session = next((session for session in self._sessions.all() if session.id == request.id), None)
        if session is None:
            raise NotFound(f"there is no session {quote(request.id)}")
        if session.user != caller.user and not self._is_admin(caller):
            raise PermissionDenied("the session belongs to another user, and only an admin may close it")
        self._sessions.close(session, f"the user {quote(caller.user)} closed it")
        return pb.CloseSessionResponse()

    def GetUsage(self, request: pb.GetUsageRequest, caller: Caller) -> pb.GetUsageResponse:
        resources, sessions = self._resources, self._visible(caller)
        users = sorted(resources.ledger.users.copy()) if self._is_admin(caller) else [caller.user]
        open_sessions, names = Counter(session.user for session in sessions), resources.store.counts()
        ops = self._sessions.ops() + resources.executes()
        usage = [
            pb.UserUsage(
                user=user,
                memory_bytes={engine.name: account.used for engine, account in resources.ledger.accounts(user).items()},
                sessions=open_sessions[user],
                names=names.get(user, 0),
                ops=ops[user],
            )
            for user in users
        ]
        return pb.GetUsageResponse(
            server=resources.describe(caller.user),
            uptime_seconds=time.monotonic() - resources.started,
            users=usage,
            largest=self._largest(users, sessions),
        )

    def _largest(self, users: Collection[str], sessions: Collection[Session]) -> list[pb.HeldTensor]:
        """Each storage once: under its name if it has one, else as the largest handle that a session has to it."""
        held: dict[Storage, tuple[Value, str, str, str]] = {}
        for session in sessions:
            for value in list(session.workspace.values.values()):
                if isinstance(value, Value):
                    seen = held.get(value.storage)
                    if seen is None or value.spec.size > seen[0].spec.size:
                        held[value.storage] = value, session.user, session.id, ""
        for user in users:
            for binding in self._resources.store.bindings(user):
                if binding.value is not None:
                    held[binding.value.storage] = binding.value, user, "", binding.label.name
        largest = []
        for storage in heapq.nlargest(_LARGEST, held, key=lambda storage: storage.buffer.nbytes):
            value, user, holder, name = held[storage]
            size = storage.buffer.nbytes
            largest.append(pb.HeldTensor(user=user, session=holder, info=value.describe(name), memory_bytes=size))
        return largest


def _describe(session: Session) -> pb.SessionInfo:
    now, workspace = time.monotonic(), session.workspace
    return pb.SessionInfo(
        id=session.id,
        user=session.user,
        age_seconds=now - session.opened,
        lease_left_seconds=max(session.expires - now, 0),
        busy=session.busy,
        tensors=len(workspace.values),
        memory_bytes=workspace.memory_bytes(),
        ops=workspace.ops,
    )
