"""What a kernel may know of the call that it runs for."""

from collections.abc import Sequence
from typing import Any, Protocol

from teletensor_protocol.errors import Cancelled
from teletensor_server.config import Config
from teletensor_server.memory.accounts import Reservation


class Caller(Protocol):
    """A session, or a single request."""

    config: Config
    cancelled: bool
    is_asked_to_stop: bool
    state: dict[Any, Any]


class Scope:
    """What one run of a kernel may ask of the server."""

    def __init__(self, context: Caller, reservation: Reservation, operands: Sequence[Any]) -> None:
        self.context = context
        self.operands = operands
        self.engine = reservation.account.engine
        self.memos: dict[int, object] = {}
        """What the kernel leaves with the storage of its results, by their positions."""
        self._reservation = reservation

    def reserve(self, size: int) -> None:
        """Charge for memory whose size depends on the data, before allocating it, until the kernel ends."""
        self._reservation.grow(size)

    def hold(self, size: int) -> Reservation:
        """Take some of the kernel's scratch space for a memo, which outlasts it."""
        return self._reservation.split(size)

    def check_cancelled(self) -> None:
        """For a kernel that loops for long."""
        if self.context.cancelled:
            raise Cancelled("cancelled while it ran")
