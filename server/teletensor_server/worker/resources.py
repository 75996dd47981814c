"""What a user's worker is given. In a process of its own, these stand for the front's."""

from collections.abc import Callable
from typing import NamedTuple

from teletensor_server.memory.accounts import Reservation
from teletensor_server.names.cache import Cache
from teletensor_server.names.offered import Offered
from teletensor_server.names.store import Store


class Resources(NamedTuple):
    store: Store
    cache: Cache
    files: Offered
    reserve_window: Callable[[], tuple[Reservation, int]]
    note_shortages: Callable[[int, str], None]
    """Takes how many ops were refused memory, and the latest one's message."""
