"""Finds the first call that makes a NaN from none.

What a user takes for one op may be several calls of one site, of which one makes a NaN and the next masks it, as in
`where(x == 0, 1, sin(x) / x)`. So a NaN is followed from call to call, and is reported if the site leaves it unused.
"""

import cmath
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from teletensor_protocol import dtypes
from teletensor_protocol.errors import NotANumber
from teletensor_protocol.op import Op
from teletensor_server.memory.values import Spoiled, Storage, Value

_BLOCK = 2**20
_MAX_UNUSED = 1024
"""No function has as many at once on their way to being masked."""
_MAX_SHOWN = 4


@dataclass(eq=False)
class _Suspect:
    """The NaNs in one storage."""

    number: int
    """Counts the calls that have made any from none, so the lowest is the first."""
    cause: Spoiled


class NanWatch:
    def __init__(self, report: Callable[[Spoiled], None]) -> None:
        self.blocks = 0
        """How many of the client's blocks are open."""
        self._report = report
        self._site = self._made = 0
        self._suspects: WeakKeyDictionary[Storage, _Suspect] = WeakKeyDictionary()
        self._unused: set[_Suspect] = set()

    def watch(
        self, op: Op, site: int, sources: list[Any], targets: list[Value], run: Callable[[], Sequence[Value]]
    ) -> Sequence[Value]:
        """Run a call, and give its results."""
        if site != self._site or len(self._unused) > _MAX_UNUSED:
            self.judge()
            self._site = site
        # The operands are searched only if there is a NaN to explain, unless the call is about to change them.
        given = list(filter(_has_nan, sources)) if targets else []
        results = run()
        bad = [x.storage for x in (*results, *targets) if _has_nan(x)]
        if bad and not targets:
            given = list(filter(_has_nan, sources))
        suspect = self._explain(op, site, sources, given) if bad else None
        self._unused.difference_update(self._suspects.get(x.storage) for x in sources if isinstance(x, Value))
        for storage in (x.storage for x in targets):
            if earlier := self._suspects.pop(storage, None):
                self._unused.discard(earlier)
                if _has_nan(Value(storage, 0, storage.spec)):
                    self._suspect(storage, earlier)
        for storage in bad:
            if suspect and storage not in self._suspects:
                self._suspect(storage, suspect)
        return results

    def _explain(self, op: Op, site: int, sources: list[Any], given: list[Any]) -> _Suspect | None:
        """None if the NaNs have come from the user, or have been reported."""
        if given:
            suspects = [self._suspects.get(x.storage) for x in given if isinstance(x, Value)]
            return min(filter(None, suspects), key=lambda suspect: suspect.number, default=None)
        shown = [str(x.spec if isinstance(x, Value) else x) for x in sources[:_MAX_SHOWN]]
        operands = ", ".join([*shown, "..."] if len(sources) > _MAX_SHOWN else shown)
        self._made += 1
        error = NotANumber(f"made a NaN from operands that had none: {operands}" if sources else "made a NaN")
        return _Suspect(self._made, Spoiled(op.blame(error), site))

    def _suspect(self, storage: Storage, like: _Suspect) -> None:
        self._suspects[storage] = suspect = _Suspect(like.number, like.cause)
        self._unused.add(suspect)

    def judge(self, *, at_end: bool = False) -> None:
        """The calls of one site are over. At the end of a block, any NaN that is still held counts too."""
        if guilty := [*self._unused, *(self._suspects.values() if at_end else ())]:
            self._report(min(guilty, key=lambda suspect: suspect.number).cause)
            self._unused.clear()
            self._suspects.clear()


def _has_nan(x: Any) -> bool:
    if not isinstance(x, Value):
        return cmath.isnan(x)
    if not dtypes.is_inexact(x.spec.dtype) or not x.spec.size:
        return False
    xp = x.storage.engine.xp
    found = (xp.any(xp.isnan(x.view(spec, offset).read())) for offset, spec in x.spec.blocks(_BLOCK))
    return any(xp.as_integers(*found))
