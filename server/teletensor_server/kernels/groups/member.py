"""A session's place in a group: it agrees with the others before data moves, and breaks the group on failure."""

import importlib.util
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from typing import Any

from teletensor_protocol import errors
from teletensor_server.engines.base import Array
from teletensor_server.kernels.groups import peers
from teletensor_server.kernels.scope import Caller, Scope

_MAX_GROUPS = 64
_RECORD_BYTES = 4096
_MAX_TEXT = 250
"""Characters in each text of a record, which JSON may write with 12 bytes each."""
_POLL_SECONDS = 0.05


def _members(context: Caller) -> dict[str, "Member"]:
    members: dict[str, Member] = context.state.setdefault("groups", {})
    return members


def open_member(scope: Scope, group: str, hosts: str, rank: int, timeout: float) -> "Member":
    addresses = peers.resolve(hosts.split(","), rank, scope.context.config.peers)
    if importlib.util.find_spec("torch") is None:
        raise errors.InvalidArgument("groups need PyTorch on the server: install teletensor with its [torch] extra")
    members = _members(scope.context)
    if len(members) >= _MAX_GROUPS:
        raise errors.LimitExceeded(f"a session can be in {_MAX_GROUPS} groups at a time; close one")
    members[group] = Member(group, addresses, rank, timeout)
    return members[group]


def find_member(context: Caller, group: str) -> "Member":
    if group not in _members(context):
        raise errors.InvalidArgument("the session is not in this group, or has left it")
    return _members(context)[group]


def leave(context: Caller, group: str, why: errors.Error) -> None:
    if member := _members(context).pop(group, None):
        member.fail(why)


def break_group(context: Caller, group: str, why: errors.Error) -> None:
    if member := _members(context).get(group):
        member.fail(why)


def _record(call: str = "", gpu: str = "", failure: errors.Error | None = None) -> bytes:
    text = errors.shorten(call if failure is None else str(failure), _MAX_TEXT)
    return json.dumps([failure and failure.reason, text, gpu]).encode().ljust(_RECORD_BYTES)


class Member:
    """Whatever may block runs in a thread of its own, so that the session can be cancelled or closed meanwhile."""

    def __init__(self, group: str, addresses: list[str], rank: int, timeout: float) -> None:
        self._broken: tuple[str, str] | None = ("CANCELLED", "it never opened")
        from teletensor_server.kernels.groups import backend  # Only now, since it imports PyTorch.

        self._backend = backend.Backend(group, addresses, rank, timeout)
        self._gpu_identity = backend.gpu_identity
        self.rank, self.size, self.port = rank, len(addresses), self._backend.port
        self._timeout = timeout
        self._thread = ThreadPoolExecutor(1, "group")
        self._between_collectives = False
        self._broken = None

    def __del__(self) -> None:
        self.fail(errors.SessionLost("its session has ended"))

    def join(self, scope: Scope, port: int) -> None:
        self._check()
        self._wait(scope, partial(self._backend.join, port), time.monotonic() + self._timeout)
        self._between_collectives = True

    def run(self, scope: Scope, call: str, collective: str, buffer: Array, root: int = 0) -> None:
        """Run a collective if all members describe their `call` alike. Gloo aborts on unequal sizes."""
        self._check()
        if not self._between_collectives:
            raise errors.InvalidArgument("the session has not joined the group yet")
        self._between_collectives, deadline = False, time.monotonic() + self._timeout
        own = _record(call, self._gpu_identity(scope.engine))
        records = [json.loads(record) for record in self._wait(scope, partial(self._backend.exchange, own), deadline)]
        for rank, (reason, text, _) in enumerate(records):
            if reason:
                raise errors.from_reason(reason, f"member {rank} has failed: {text}")
        for rank, (_, text, _) in enumerate(records):
            if text != records[0][1]:
                raise errors.InvalidArgument(f"member 0 has {records[0][1]}, but member {rank} has {text}")
        on_gpus = len({gpu for _, _, gpu in records} - {""}) == self.size
        scope.engine.synchronize()
        self._wait(
            scope, partial(self._backend.run, collective, buffer, scope.engine, on_gpus=on_gpus, root=root), deadline
        )
        self._between_collectives = True

    def _check(self) -> None:
        if self._broken is not None:
            reason, message = self._broken
            raise errors.from_reason(reason, f"the group is broken, so make a new one ({message})")

    def _wait(self, scope: Scope, job: Callable[[], Any], deadline: float) -> Any:
        future = self._thread.submit(job)
        while not wait([future], _POLL_SECONDS).done and time.monotonic() < deadline:
            if scope.context.is_asked_to_stop:  # Also within a program, since the others may never come.
                raise errors.Cancelled("cancelled while it waited for the group")
        failure = future.exception() if future.done() else None
        if future.done() and failure is None:
            return future.result()
        if time.monotonic() >= deadline:
            raise errors.Timeout(f"a member has not answered within the group's time-out of {self._timeout:g} s")
        raise errors.Unavailable(f"a member has died, or left the group: {errors.shorten(str(failure), _MAX_TEXT)}")

    def fail(self, why: errors.Error) -> None:
        """Break the group. Members that reach their next collective learn why; the rest see the line close."""
        if self._broken is None:
            self._broken = why.reason, str(why)
            self._thread.submit(
                _say_goodbye, self._backend, _record(failure=why) if self._between_collectives else None
            )
            self._thread.shutdown(wait=False)


def _say_goodbye(backend: Any, record: bytes | None) -> None:
    with suppress(RuntimeError):
        if record is not None:
            backend.exchange(record)
    backend.close()
