"""What a worker's sessions share, besides its devices."""

import threading
from typing import NamedTuple

from teletensor_server.memory.windows import Windows
from teletensor_server.names.cache import Cache
from teletensor_server.names.offered import Offered
from teletensor_server.names.store import Store


class Resources(NamedTuple):
    store: Store
    cache: Cache
    files: Offered
    windows: Windows
    read_ahead: threading.Semaphore
