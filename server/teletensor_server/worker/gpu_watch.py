"""Looks after the GPUs between requests."""

import itertools
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from teletensor_server.memory.accounts import Ledger

_TICK_SECONDS = 0.25
_IDLE_TICKS = 12


def watch(ledger: Ledger, on_fatal_error: Callable[[str], None]) -> None:
    """Give back cached memory that is idle or that others need. Tell of an error that needs a new process."""

    gpus = {engine: pool for engine, pool in ledger.devices.items() if not engine.on_host}

    def run() -> None:
        for tick in itertools.count():
            time.sleep(_TICK_SECONDS)
            for gpu, pool in gpus.items():
                if error := gpu.fatal_error():
                    on_fatal_error(f"{gpu.name} has failed: {error}")
                    return
                with suppress(RuntimeError):  # The next tick finds it.
                    gpu.trim(ledger.fair_share(pool))
                    if not tick % _IDLE_TICKS:
                        gpu.trim_if_idle()

    if gpus:
        threading.Thread(target=run, name="gpus", daemon=True).start()
