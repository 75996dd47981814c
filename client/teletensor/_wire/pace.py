"""How far a client is ahead of its server, in seconds of the server's work.

A call's work is guessed from its sizes. Each answer says how long a batch took, which corrects the rates of its ops.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

_AHEAD_SECONDS = 1.5
BATCH_SECONDS = _AHEAD_SECONDS / 8
"""A batch is answered as a whole, so a longer one would hold the news of its calls up."""
SMALL_CALL_SECONDS = 5e-6

_LEAST_CALLS = 2
"""One that runs and one that follows, however long they take."""
_MOST_SPEED_UP = 8
"""At one answer. A server puts some work off, so one quick batch proves little."""
_TELLING_ITEMS = 64


@dataclass(slots=True, eq=False)
class Rate:
    """The seconds that a server takes for a guessed second of some op."""

    factor: float
    least: float
    most: float = float("inf")


class Cost(NamedTuple):
    rate: Rate
    work: float

    @property
    def seconds(self) -> float:
        return self.rate.factor * self.work


class Expense:
    """Follows a costly call through the queue."""

    __slots__ = ("cost",)

    def __init__(self, cost: Cost) -> None:
        self.cost = cost


class Pace:
    def __init__(self) -> None:
        self.limit = _AHEAD_SECONDS
        self.rates: dict[object, Rate] = {}
        self._small = Rate(1, least=0.1, most=200)
        self._ahead: set[Expense] = set()
        self._seconds = 0.0
        """Threads add to it without a lock. Each answer works it out afresh."""

    def has_room(self) -> bool:
        return self._seconds < self.limit or len(self._ahead) < _LEAST_CALLS

    def spend(self, cost: Cost) -> Expense:
        self._seconds += cost.seconds
        self._ahead.add(expense := Expense(cost))
        return expense

    def small_seconds(self, items: int) -> float:
        """For instructions that are too small to have a cost each."""
        return self._small.factor * SMALL_CALL_SECONDS * items

    def learn(self, expenses: Sequence[Expense], items: int, seconds: float) -> None:
        """A batch has been answered. The error of its estimate is laid on each of its rates by that one's share."""
        if not expenses and items < _TELLING_ITEMS:
            return
        shares = {self._small: self.small_seconds(items)}
        for expense in expenses:
            shares[expense.cost.rate] = shares.get(expense.cost.rate, 0) + expense.cost.seconds
        ratio, largest = max(seconds / sum(shares.values()), 1 / _MOST_SPEED_UP), max(shares.values())
        for rate, share in shares.items():
            rate.factor = min(max(rate.factor * ratio ** (share / largest), rate.least), rate.most)
        self._ahead.difference_update(expenses)
        self._seconds = sum(expense.cost.seconds for expense in self._ahead.copy())
