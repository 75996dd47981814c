"""Keeps a user with many sessions from taking more of the cores than a user with one.

The system shares the cores among threads. Small ops hold the GIL, so a worker runs one at a time anyway. Large ones
take turns while other users are busy too. Each keeps all its threads, on whose number its rounding may depend.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, TypeVar

from teletensor_protocol.errors import Timeout
from teletensor_protocol.spec import Spec
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.locks import ReadWriteLock
from teletensor_server.memory.spilling import note_use

_T = TypeVar("_T")

_LARGE_ELEMENTS = 2**15
_RECHECK_SECONDS = 1


def is_large(*specs: Spec | None) -> bool:
    return sum(spec.size for spec in specs if spec) > _LARGE_ELEMENTS


class Turns:
    """One user's."""

    def __init__(self, account: Account) -> None:
        self._are_others_busy = partial(account.ledger.are_others_busy, account.row)
        self._lock = ReadWriteLock()

    def take(self) -> AbstractContextManager[None]:
        return self._wait() if self._are_others_busy() else nullcontext()

    @contextmanager
    def _wait(self) -> Iterator[None]:
        with ExitStack() as stack:
            while self._are_others_busy():
                with suppress(Timeout):
                    stack.enter_context(self._lock.hold(write=True, patience=_RECHECK_SECONDS))
                    break
            yield


def in_turn(execute: Callable[..., _T], call: object, context: Any, account: Account, operands: list[Any]) -> _T:
    """How a large call runs. Its operands become the last to be spilled."""
    note_use(operands)
    with context.turns.take():
        return execute(call, context, account, operands)
