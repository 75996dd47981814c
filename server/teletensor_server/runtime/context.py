"""What ops may know of the session, or the single request, that they run for."""

from __future__ import annotations

import logging
import math
import threading
from collections import deque
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from teletensor_protocol.errors import Cancelled, Error, InternalError, LinAlgError, OutOfMemory, shorten
from teletensor_server.config import Config
from teletensor_server.engines.base import Engine
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.values import Spoiled

if TYPE_CHECKING:
    from teletensor_server.runtime.fusion.chain import Chain

log = logging.getLogger("teletensor")


class Profile:
    """The calls of each op, and the seconds in them."""

    def __init__(self) -> None:
        self.times: dict[str, tuple[int, float]] = {}

    def add(self, op: str, seconds: float) -> None:
        calls, total = self.times.get(op, (0, 0.0))
        self.times[op] = calls + 1, total + seconds


class Context:
    def __init__(self, user: str, accounts: Mapping[Engine, Account], config: Config) -> None:
        self.user = user
        self.config = config
        self.accounts = accounts
        self.cancelled = False
        """Set from another thread. Ops are skipped while it holds."""
        self.unreported: Spoiled | None = None
        """The first failure since the last reply that no result carries, such as that of a write."""
        self.state: dict[Any, Any] = {}
        """What kernels keep from call to call, such as a random generator."""
        self.profile: Profile | None = None
        self.fuses = False
        """Whether calls may be put off. Whoever sets it must `settle` before touching any values."""
        self.chain: Chain | None = None
        self._latest: Spoiled | None = None
        self._cancelling = threading.Lock()
        self._markers: set[float] = set()
        self._passed: deque[int] = deque(maxlen=256)

    def cancel(self, marker: float = math.inf) -> None:
        """Skip ops until the stream reaches `marker`, unless it has already. The default is for good."""
        with self._cancelling:
            if marker not in self._passed:
                self._markers.add(marker)
                self.cancelled = True

    def end_cancel(self, marker: int) -> None:
        with self._cancelling:
            self._passed.append(marker)
            self._markers.discard(marker)
            self.cancelled = bool(self._markers)

    def settle(self) -> None:
        """Run the calls that have been put off."""
        chain, self.chain = self.chain, None
        if chain is not None:
            chain.run()

    def spoil(self, error: Error, site: int) -> Spoiled:
        """A loop that keeps failing shares one record, since spoiled handles cannot be charged for."""
        latest = self._latest
        if latest is None or (latest.site, latest.message) != (site, str(error)):
            self._latest = latest = Spoiled(error, site)
        return latest

    def report(self, spoiled: Spoiled) -> None:
        if self.unreported is None and spoiled.reason != Cancelled.reason:
            self.unreported = spoiled


def typed(error: Exception, engine: Engine | None = None) -> Error:
    """The error that a client is to see. Anything unforeseen is the server's own fault, and is logged."""
    if isinstance(error, Error):
        return error
    if isinstance(error, MemoryError):
        return OutOfMemory("the machine has run out of memory")
    if isinstance(error, np.linalg.LinAlgError):
        return LinAlgError(str(error))
    if explained := engine and engine.explain(error):
        return explained
    log.error("unexpected failure", exc_info=error)
    return InternalError(f"unexpected {type(error).__name__} in the server: {shorten(str(error), 500)}")
