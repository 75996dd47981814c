"""Guards: the quick check, before each run of a program, that the Python state it was recorded in still holds."""

import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from operator import call
from typing import Any, NamedTuple

from teletensor._core import trees
from teletensor._core.tensor import Tensor

ATOMS = (type(None), bool, int, float, complex, str, bytes)


class Slot(NamedTuple):
    """A variable, an attribute or an item; or, without `write`, a digest such as a list's length."""

    name: str
    """That of the nearest variable or attribute on the way to it."""
    read: Callable[[], Any]
    write: Callable[[Any], None] | None
    value: Any

    def now(self) -> Any:
        try:
            return self.read()
        except (IndexError, ReferenceError):
            return _GONE

    @property
    def goes_by_value(self) -> bool:
        return self.write is None or type(self.value) in ATOMS

    @property
    def has_changed(self) -> bool:
        now = self.now()
        return now is not self.value and not (
            self.goes_by_value and type(now) is type(self.value) and now == self.value
        )


_GONE = object()


def tensors_in(tree: Any) -> list[Tensor]:
    return [x for x in trees.flatten(tree)[0] if type(x) is Tensor]


def _has_escaped(tree: Any) -> bool:
    """Whether it holds a tensor that has slipped out of a recording, and so has no values."""
    return any(x._handle.kind.unusable for x in tensors_in(tree))


def _is_tally(slot: Slot) -> bool:
    """Whether it has changed as a count or a log does."""
    before, now = slot.value, slot.now()
    if slot.write is not None:
        return isinstance(before, int | float) and isinstance(now, int | float)
    if isinstance(before, tuple | frozenset):
        return len(now) > len(before)
    return isinstance(before, int) and now > before


class Guards:
    """They keep no object alive that can be held weakly. When one of those dies, they call `expire`."""

    def __init__(
        self, slots: Iterable[Slot], new: Iterable[Slot], loads: Counter[str], roots: Sequence[object], expire: Any
    ) -> None:
        """The `slots` have the values from before the function ran, and the `new` ones those after it."""
        self.unsettled: str | None = None
        """The name of something that the function both reads and changes, so that its next run would differ."""
        kept: list[Slot] = []
        for slot, is_new in (*((slot, False) for slot in slots), *((slot, True) for slot in new)):
            changed = slot.has_changed
            if slot.write is not None and (is_new or changed) and _has_escaped(slot.now()):
                # A result that the function has stored. Whoever puts real values there would find them stale later.
                kept.append(Slot(slot.name, partial(_holds_escaped, slot.read), None, True))
                if loads[slot.name] and (is_new or not _has_escaped(slot.value)):
                    self.unsettled = slot.name
            elif not changed:
                kept.append(slot)
            elif loads[slot.name] > _is_tally(slot):
                self.unsettled = slot.name
        by_value = [slot for slot in kept if slot.goes_by_value]
        by_identity = [slot for slot in kept if not slot.goes_by_value]
        self._names = [slot.name for slot in (*by_value, *by_identity)]
        self._value_reads, self._identity_reads = ([slot.read for slot in group] for group in (by_value, by_identity))
        self._values = [slot.value for slot in by_value]
        self._types = list(map(type, self._values))
        self._ids = [id(slot.value) for slot in by_identity]
        self._references = [_hold(x, expire) for x in (*(slot.value for slot in by_identity), *roots)]

    def hold(self) -> bool:
        try:
            values = list(map(call, self._value_reads))
            # The types come first, since a number may have been replaced by an array.
            same = list(map(type, values)) == self._types and values == self._values
            return same and list(map(id, map(call, self._identity_reads))) == self._ids
        except (IndexError, ReferenceError):
            return False

    def hold_replaced_container(self) -> bool:
        """Whether they keep alive a list, say, that the program has since replaced."""
        held = zip(self._names[len(self._values) :], self._identity_reads, self._references, strict=False)
        return any(type(x) is not weakref.ref and Slot(name, read, None, x).now() is not x for name, read, x in held)


def _holds_escaped(read: Callable[[], Any]) -> bool:
    return _has_escaped(read())


def _hold(x: object, expire: Callable[[Any], object]) -> object:
    """Either way, no other object can take over its address unnoticed."""
    try:
        return weakref.ref(x, expire)
    except TypeError:
        return x
