"""Sessions whose client has died on this host, as after a notebook's hard restart, and that still hold memory."""

import hashlib
import os
import platform
from contextlib import suppress
from functools import cache

import grpc
import psutil

from teletensor_protocol.neighbours import neighbourhood
from teletensor_protocol.v1.admin_pb2 import CloseSessionRequest, ListSessionsRequest
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub
from teletensor_protocol.v1.session_pb2 import ClientProcess


@cache
def _host() -> str:
    """Equal for processes that see the same process ids. The time of boot tells apart laptops of the same name."""
    facts = neighbourhood() or f"{platform.node()} {round(psutil.boot_time())}"
    return hashlib.sha256(facts.encode()).hexdigest()[:32]


def this_process() -> ClientProcess:
    return ClientProcess(host=_host(), process=os.getpid())


def close_all(channel: grpc.Channel, timeout: float) -> bool:
    """Returns whether there were any. It is only a favour, so it never fails."""
    admin, closed = AdminServiceStub(channel), False
    with suppress(grpc.RpcError):
        for session in admin.ListSessions(ListSessionsRequest(), timeout=timeout).sessions:
            if session.client_host == _host() and not session.connected and _has_died(session.client_process):
                admin.CloseSession(CloseSessionRequest(id=session.id), timeout=timeout)
                closed = True
    return closed


def _has_died(pid: int) -> bool:
    try:
        return bool(psutil.Process(pid).status() == psutil.STATUS_ZOMBIE)
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)
