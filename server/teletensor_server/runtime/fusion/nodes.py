"""A call that has been put off, and the value that stands for its result until it runs."""

import weakref
from dataclasses import dataclass
from typing import Any

from teletensor_server.memory.values import Result, Spoiled, Value
from teletensor_server.runtime.call import Call


class Deferred(Value):
    """It has its spec, but no storage of its own while it has a `node`."""

    __slots__ = ("node", "site", "spoiled")
    node: "Node | None"
    site: int
    spoiled: Spoiled

    def become(self, result: Result) -> None:
        self.node = None
        if isinstance(result, Spoiled):
            self.spec, self.spoiled = None, result  # type: ignore[assignment]
        else:
            self.storage, self.spec = result.storage, result.spec
            self.storage.site = self.site


class Input(Value):
    """A tensor that a node reads or writes. It keeps the storage alive, but not the client's handle."""

    __slots__ = ("_original",)

    def __init__(self, value: Value) -> None:
        super().__init__(value.storage, value.offset, value.spec)
        self._original = weakref.ref(value)

    @property
    def is_dead(self) -> bool:
        """Whether nothing outside the chain can reach its storage any more."""
        return self._original() is None and self.storage.views is None and self.storage.lock is None


@dataclass(slots=True, eq=False)
class Node:
    call: Call
    operands: list[Any]
    """Earlier nodes, inputs, numbers and None. The tensor for `out` comes last."""
    site: int
    value: weakref.ref[Deferred] | None = None
    result: Result | None = None

    @property
    def held(self) -> Deferred | None:
        """The value that is to get this node's result, if anyone still holds it."""
        return None if self.value is None else self.value()

    @property
    def target(self) -> Input | None:
        """The tensor from outside the chain that it writes to."""
        last = self.operands[-1]
        return last if self.call.out is not None and type(last) is Input else None

    @property
    def sources(self) -> list[Any]:
        """The operands that it reads."""
        return self.operands[: len(self.call.loaders)]
