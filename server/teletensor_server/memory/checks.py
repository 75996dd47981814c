"""Checks of values that a GPU has been given, and whose outcome the host has not read yet.

A result that depends on such a check is computed regardless, from values that do no harm. Its storage says which
checks those are, and they are read before it leaves the device or is written to a tensor that would outlive them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from teletensor_protocol.errors import Error
from teletensor_protocol.op import Op
from teletensor_server.engines.base import Array, Engine
from teletensor_server.memory.values import Spoiled, SpoiledOperand


class Check(NamedTuple):
    judge: Callable[..., None]
    """Gets the evidence as integers, and raises if it is bad."""
    evidence: Sequence[Array]
    """0-d arrays of integers or bools."""


class Checks:
    """Those that a session has made since it last read any. A mask has a bit for each, and one wait reads them all."""

    def __init__(self) -> None:
        self.unread: list[tuple[Check, Engine, Op, int]] = []
        self.is_read = False
        self.of_writes = 0
        """The mask of those that an op in place depended on, whose failure no result may carry to the client."""
        self._failures: dict[int, Spoiled] = {}

    def add(self, check: Check, engine: Engine, op: Op, site: int) -> int:
        """Returns its mask."""
        self.unread.append((check, engine, op, site))
        return 1 << len(self.unread) - 1

    def read(self) -> None:
        for engine in {engine for _, engine, _, _ in self.unread}:
            own = [(1 << position, *entry) for position, entry in enumerate(self.unread) if entry[1] is engine]
            numbers = iter(engine.xp.as_integers(*(x for _, check, *_ in own for x in check.evidence)))
            for bit, check, _, op, site in own:
                try:
                    check.judge(*[next(numbers) for _ in check.evidence])
                except Error as error:
                    self._failures[bit] = Spoiled(op.blame(error), site)
        self.unread, self.is_read = [], True

    def failure(self, mask: int) -> Spoiled | None:
        """The earliest among these checks."""
        if mask and not self.is_read:
            self.read()
        return self._failures.get(min((bit for bit in self._failures if bit & mask), default=0))


class Unchecked(NamedTuple):
    """Some of the checks."""

    checks: Checks
    mask: int

    def verify(self) -> None:
        if spoiled := self.checks.failure(self.mask):
            raise SpoiledOperand(spoiled)
