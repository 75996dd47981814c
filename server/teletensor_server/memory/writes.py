"""The write protocol: an `Access` applied while its operands are `locked`. `Value.write` is its simplest case."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from operator import attrgetter, call
from typing import Any, TypeAlias

from teletensor_server.engines.base import Array
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.values import Value

Loader: TypeAlias = Callable[[Any], Array]
Journal: TypeAlias = set[int]
"""The named storage that someone has written to, by its locks' keys."""


@contextmanager
def locked(read: Iterable[Value], written: Iterable[Value], journal: Journal) -> Iterator[None]:
    """Hold the locks of all named storage among these. One global order rules out deadlock."""
    locks = {x.storage.lock: False for x in read} | {x.storage.lock: True for x in written}
    with ExitStack() as stack:
        for lock in sorted(filter(None, locks), key=attrgetter("key")):
            stack.enter_context(lock.hold(write=locks[lock]))
            if locks[lock]:
                journal.add(lock.key)
        yield


@dataclass(slots=True)
class Access:
    """How a function gets its operands' arrays, and which of them it changes, by position."""

    loaders: Sequence[Loader]
    targets: Sequence[int]
    sources: Sequence[int] = ()
    """The other tensors. One that shares storage with a target is copied first."""
    pointwise: bool = False
    """Each element is read before it is written, so a source that is the target's very view needs no copy."""

    def apply(self, function: Callable[..., Any], operands: list[Any], account: Account) -> tuple[Any, list[Array]]:
        """What the function returns, and the arrays that it got. `account` pays for copies."""
        for position in self.targets:
            target = operands[position]
            for source in self.sources:
                if operands[source].storage is target.storage:
                    x = operands[source]
                    if not (self.pointwise and (x.offset, x.spec) == (target.offset, target.spec)):
                        operands[source] = x.copy(account)
        arrays = [*map(call, self.loaders, operands)]
        for position in self.targets:
            operands[position].storage.will_change()
        returned = function(*arrays)
        for position in self.targets:
            if self.loaders[position] is not Value.read:
                # Any other loader may have converted or gathered, so that the function has changed a copy.
                operands[position].write(arrays[position])
        return returned, arrays
