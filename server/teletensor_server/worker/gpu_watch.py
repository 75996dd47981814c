"""Looks after the GPUs between requests."""

import itertools
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from teletensor_server.engines.base import Engine

_TICK_SECONDS = 0.25
_IDLE_TICKS = 12


def watch(gpus: Sequence[Engine], on_fatal_error: Callable[[str], None]) -> None:
    """Give back the memory that an idle GPU has cached, and tell of an error that only a new process recovers from."""

    def run() -> None:
        for tick in itertools.count():
            time.sleep(_TICK_SECONDS)
            for gpu in gpus:
                if error := gpu.fatal_error():
                    on_fatal_error(f"{gpu.name} has failed: {error}")
                    return
                if not tick % _IDLE_TICKS:
                    with suppress(RuntimeError):  # The next tick finds it.
                        gpu.trim_if_idle()

    if gpus:
        threading.Thread(target=run, name="gpus", daemon=True).start()
