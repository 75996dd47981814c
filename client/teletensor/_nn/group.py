"""`Group`: joining servers, and running one function on all of them."""

import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Self, TypeVar

import numpy as np

import teletensor._ops as xp
from teletensor._core import session, tracing
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.host_data import host_array
from teletensor._core.session import Session
from teletensor._core.tensor import Tensor
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, quote, shorten
from teletensor_protocol.ops import distributed as ops
from teletensor_protocol.spec import normalize_axis

_T = TypeVar("_T")


class _Running(threading.local):
    member: "tuple[Group, int] | None" = None


_running = _Running()


def current_member() -> "tuple[Group, int] | None":
    """The group whose `map` runs in this thread, and the member's rank. A recording holds for these alone."""
    tracing.depend_on(_running, "member")
    return _running.member


class Group:
    """Sessions whose servers exchange tensors directly, never through the client.

    `addresses` are the hosts by which the servers reach each other, by default those of the sessions' addresses;
    each server's `--peers` must allow them. A member waits `timeout` seconds for the others. After a failure the
    group is broken, the sessions and their tensors are not, and a new group can be made of them.
    """

    def __init__(
        self, sessions: Sequence[Session], *, addresses: Sequence[str] | None = None, timeout: float = 300
    ) -> None:
        self._sessions = list(sessions)
        if not all(isinstance(session, Session) for session in self._sessions):
            raise InvalidType(f"a group is made of sessions, not {quote(self._sessions)}")
        if not self._sessions or len(set(self._sessions)) < len(self._sessions):
            raise InvalidArgument("a group is made of one or more different sessions")
        hosts = [_host(session.address) for session in self._sessions] if addresses is None else list(addresses)
        if len(hosts) != len(self._sessions) or not all(isinstance(host, str) and "," not in host for host in hosts):
            raise InvalidArgument(f"addresses must be a host for each of {len(self._sessions)} sessions")
        self._name = secrets.token_hex(16)
        self._ended: str | None = None
        self._threads = ThreadPoolExecutor(len(self._sessions), "member")
        settings: dict[str, Any] = {"group": self._name, "hosts": ",".join(hosts), "timeout": timeout}

        def open(rank: int) -> int:
            return int(apply(ops.OPEN, rank=rank, **settings))

        def join(session: Session) -> None:
            apply_many(ops.JOIN, group=self._name, port=port)
            session.sync()

        # In two steps, so that nobody waits for a member that has refused.
        port = self.map(open, range(len(self)))[0]
        self.map(join, self._sessions)

    def __len__(self) -> int:
        return len(self._sessions)

    def map(self, fn: Callable[..., _T], *lists: Iterable[Any]) -> list[_T]:
        """Call `fn` for all members side by side, each with its session current and its item of each list.

        Collectives inside it are queued like any op. If a call raises, the group breaks and `map` raises that.
        """
        if self._ended is not None:
            raise InvalidArgument(f"the group cannot be used, since {self._ended}; make a new one")
        if _running.member is not None or tracing.thread.stack:
            raise InvalidArgument("map cannot run inside map, grad or jit; call those inside the mapped function")
        items = [list(items) for items in lists]
        if any(len(column) != len(self) for column in items):
            raise InvalidArgument(f"each list needs an item for each of the {len(self)} members")
        failures: list[BaseException] = []

        def run(rank: int) -> _T:
            _running.member, session.current.stack = (self, rank), (self._sessions[rank],)
            try:
                return fn(*(column[rank] for column in items))
            except BaseException as error:
                failures.append(error)
                error.add_note(f"in member {rank} of the group")
                self._leave(rank, f"it raised {type(error).__name__}: {shorten(str(error), 200)}")
                raise
            finally:
                _running.member, session.current.stack = None, ()

        calls = [self._threads.submit(run, rank) for rank in range(len(self))]
        try:
            wait(calls)
        except BaseException:
            self._end("its map was interrupted")
            raise
        if failures:
            self._end(f"its map raised {type(failures[0]).__name__}")
            raise failures[0]
        return [call.result() for call in calls]

    def scatter(self, array: Any, axis: int = 0) -> list[Tensor]:
        """Upload a host array as one shard for each member. Earlier shards are one longer if it does not divide."""
        whole = host_array(array)
        return self.map(xp.asarray, np.array_split(whole, len(self), normalize_axis(axis, whole.ndim)))

    def gather(self, tensors: Sequence[Tensor], axis: int = 0) -> HostArray:
        """Download one tensor from each member, and join them into a host array."""
        shards = [np.atleast_1d(shard) for shard in self.map(lambda x: xp.asarray(x).numpy(), tensors)]
        axis = normalize_axis(axis, shards[0].ndim)
        try:
            return np.concatenate(shards, axis)
        except ValueError:
            raise InvalidArgument(f"shapes {[x.shape for x in shards]} differ outside axis {axis}") from None

    def close(self) -> None:
        """Leave the group once the members' queued work has run. The sessions stay open."""
        self._end("it has been closed")

    def _leave(self, rank: int, why: str) -> None:
        with suppress(Error), tracing.using():
            apply_many(ops.LEAVE, group=self._name, why=why, device=self._sessions[rank].device())

    def _end(self, why: str) -> None:
        if self._ended is None:
            self._ended = why
            self._threads.shutdown(wait=False)
            for rank in range(len(self)):
                self._leave(rank, f"it has left the group, since {why}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _host(address: str) -> str:
    return "127.0.0.1" if address.startswith("unix:") else address.rpartition(":")[0].strip("[]")
