"""Who holds the memory that an op was refused, and who hears of it."""

import time
from collections.abc import Callable, Collection

from teletensor_protocol.errors import Error, OutOfMemory
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_server.engines.base import Engine
from teletensor_server.runtime import holdings
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext

_MAX_HOLDERS = 32
"""More than an error names, since only the client knows which sites are on one line."""
_SHARE_OF_TIME = 0.1
_BURST_SECONDS = 2.0
"""Surveys take no more than that share of a session's time, of which so many seconds can be saved up."""


class Shortages:
    """A lack of memory is the operator's business too, who hears of it once for each batch."""

    def __init__(self, explain: Callable[[Error], Error], note: Callable[[int, str], None]) -> None:
        self._explain, self._note = explain, note
        self._count, self._latest = 0, ""

    def __call__(self, error: Error) -> Error:
        if isinstance(error, OutOfMemory):
            self._count, self._latest = self._count + 1, str(error)
        return self._explain(error)

    def report(self) -> None:
        if self._count:
            count, self._count = self._count, 0
            self._note(count, self._latest)


class LargestHolders:
    """A session's `find_holders`. A survey takes time for each handle, so a run of failures shares one."""

    def __init__(self, context: OpContext, table: IdTable, outside: Callable[[OpContext], list[pb.Holder]]) -> None:
        self._context, self._table, self._outside = context, table, outside
        self._paid_until = 0.0
        self._found: dict[Engine | None, tuple[list[int], bytes, bytes]] = {}
        """What the session held then, the holders, and the same marked as earlier."""

    def __call__(self, engine: Engine | None) -> bytes:
        started, held = time.monotonic(), [account.held for account in self._context.accounts.values()]
        if started >= self._paid_until or engine not in self._found:
            holders = pb.Holders(largest=self._survey(_at_stake(self._context, engine)))
            fresh, holders.earlier = holders.SerializeToString(), True
            self._found[engine] = held, fresh, holders.SerializeToString()
            cost = (time.monotonic() - started) / _SHARE_OF_TIME
            self._paid_until = max(self._paid_until, started - _BURST_SECONDS) + cost
        held_then, fresh, earlier = self._found[engine]
        return fresh if held == held_then else earlier

    def _survey(self, devices: Collection[str]) -> list[pb.Holder]:
        # Named storage is among all of the user's names.
        own = [x for x in holdings.survey(self._context, self._table) if x.kind != pb.HOLDER_KIND_NAMED_TENSORS]
        holders = [x for x in (*own, *self._outside(self._context)) if x.device in devices and x.size_bytes]
        return sorted(holders, key=lambda holder: -holder.size_bytes)[:_MAX_HOLDERS]


def _at_stake(context: OpContext, engine: Engine | None) -> list[str]:
    """The devices whose memory would help this one: those of its pool, or all if the user's limit is nearer."""
    account = None if engine is None else context.accounts[engine]
    if account is None or account.room < account.ledger.free(account.device):
        return [engine.name for engine in context.accounts]
    return [other.engine.name for other in context.accounts.values() if other.device is account.device]
