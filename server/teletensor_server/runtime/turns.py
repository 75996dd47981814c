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
from teletensor_server.engines import host
from teletensor_server.kernels.registry import Kernel
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.locks import ReadWriteLock
from teletensor_server.memory.spilling import note_use
from teletensor_server.runtime.cores import Cores

_T = TypeVar("_T")

_LARGE_ELEMENTS = 2**15
_LARGE_FOR_BLAS = 2**13
_RECHECK_SECONDS = 1


def is_large(kernel: Kernel, *specs: Spec | None) -> bool:
    return sum(spec.size for spec in specs if spec) > (_LARGE_FOR_BLAS if kernel.calls_blas else _LARGE_ELEMENTS)


class Turns:
    """One user's."""

    def __init__(self, account: Account, threads: int) -> None:
        self._are_others_busy = partial(account.ledger.are_others_busy, account.row)
        self._lock = ReadWriteLock()
        self._cores = Cores(account.ledger.core_cells, max(host.usable_cpus() // threads, 1)) if threads > 1 else None

    def take(self, spins: bool = False) -> AbstractContextManager[None]:
        """An op that `spins` also waits for other users' ops that do."""
        return self._wait(spins) if self._are_others_busy() else nullcontext()

    @contextmanager
    def _wait(self, spins: bool) -> Iterator[None]:
        with ExitStack() as stack:
            while self._are_others_busy():
                with suppress(Timeout):
                    stack.enter_context(self._lock.hold(write=True, patience=_RECHECK_SECONDS))
                    break
            if spins and self._cores:
                stack.enter_context(self._cores.hold())
            yield


def in_turn(
    execute: Callable[..., _T], spins: bool, call: object, context: Any, account: Account, operands: list[Any]
) -> _T:
    """How a large call runs. Its operands become the last to be spilled."""
    note_use(operands)
    with context.turns.take(spins):
        return execute(call, context, account, operands)
