"""What the ops of one session, or of one single request, have in common."""

import math
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from teletensor_protocol.errors import Cancelled, Error, InvalidArgument, OutOfMemory, quote
from teletensor_server.config import Config
from teletensor_server.engines.base import Engine
from teletensor_server.errors import typed
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.checks import Checks
from teletensor_server.memory.values import Spoiled, SpoiledOperand
from teletensor_server.memory.writes import Journal
from teletensor_server.runtime.activity import Activity
from teletensor_server.runtime.nans import NanWatch
from teletensor_server.runtime.profile import Profile
from teletensor_server.runtime.turns import Turns

_T = TypeVar("_T")

_MAX_UNREAD_CHECKS = 1024


class Pending(Protocol):
    """Calls that have been put off."""

    @property
    def patience(self) -> float:
        """The seconds for which they wait for the next batch, which may hold the rest of them."""

    def allows(self, call: Any, operands: Sequence[Any]) -> bool: ...

    def run(self) -> None: ...


class OpContext:
    """Who pays for the ops, whether they are cancelled, and what they leave behind besides their results."""

    def __init__(
        self, user: str, accounts: Mapping[Engine, Account], config: Config, turns: Turns | None = None
    ) -> None:
        self.user = user
        self.config = config
        self.accounts = accounts
        self.host_account = min(accounts.values(), key=lambda account: not account.engine.on_host)
        """Pays for what is no tensor. It is on a device in the host's memory, if the server has one."""
        self.turns = turns or Turns(self.host_account, config.threads)
        self.activity = Activity()
        self.cancelled = False
        """Ops are skipped while it holds."""
        self.is_asked_to_stop = False
        """Set from another thread. It is `cancelled`, but also holds within what is to be finished."""
        self.unreported: Spoiled | None = None
        """The first failure since the last reply that no result carries, such as that of a write."""
        self.state: dict[Any, Any] = {}
        """What kernels keep from call to call, such as a random generator."""
        self.journal: Journal = set()
        self.on_failure: Callable[[Error], Error] = lambda error: error
        """Is told of each op that fails by itself, and not for a spoiled operand. It may say more of the cause."""
        self.find_holders: Callable[[Engine | None], bytes] | None = None
        """Gives the serialized `Holders` of a device that has run out of memory, or of all if it is not known which."""
        self.in_hand: list[list[Any]] = []
        """The values of running programs and loops, which have no ids, in lists that may nest."""
        self.profile: Profile | None = None
        self.nans: NanWatch | None = None
        self.is_watched = False
        """Whether it has either of those two."""
        self.chain: Pending | None = None
        """Whoever touches values other than through a call must `settle` it first."""
        self.queued: set[Engine] = set()
        """The GPUs that it has given work since the last `mark`."""
        self._marks: dict[Engine, Callable[[], None]] = {}
        self._paced_marks: list[Callable[[], None]] = []
        self._checks = Checks()
        self._latest: Spoiled | None = None
        self._cancelling = threading.Lock()
        self._markers: set[float] = set()
        self._finishing = 0
        self._passed: deque[int] = deque(maxlen=256)

    def account(self, device: str) -> Account:
        """That on the device of this name; on the default one for an empty name."""
        for engine, account in self.accounts.items():
            if device in ("", engine.name):
                return account
        raise InvalidArgument(f"this server has no device {quote(device)}; it has {', '.join(self.config.devices)}")

    def note_site(self, site: int) -> None:
        """What is allocated from now on is for this site."""
        for account in self.accounts.values():
            account.site = site

    def watch(self, profile: Profile | None, nans: NanWatch | None) -> None:
        self.profile, self.nans = profile, nans
        self.is_watched = profile is not None or nans is not None

    def cancel(self, marker: float = math.inf) -> None:
        """Skip ops until the stream reaches `marker`, unless it has already. The default is for good."""
        with self._cancelling:
            if marker not in self._passed:
                self._markers.add(marker)
                self._update()

    def end_cancel(self, marker: int) -> None:
        with self._cancelling:
            self._passed.append(marker)
            self._markers.discard(marker)
            self._update()

    def finish(self, work: Callable[[], _T]) -> _T:
        """Do something that must not stop halfway, unless the session ends."""
        with self._cancelling:
            self._finishing += 1
            self._update()
        try:
            return work()
        finally:
            with self._cancelling:
                self._finishing -= 1
                self._update()

    def _update(self) -> None:
        self.is_asked_to_stop = bool(self._markers)
        self.cancelled = math.inf in self._markers if self._finishing else self.is_asked_to_stop

    def settle(self) -> None:
        """Run the calls that have been put off."""
        chain, self.chain = self.chain, None
        if chain is not None:
            with self.activity.fusing():
                self.finish(chain.run)  # It may hold the end of a program.

    def mark(self) -> None:
        """Note where its work ends in each GPU's queue, before the user's other sessions add theirs."""
        while self.queued:
            engine = self.queued.pop()
            self._marks[engine] = engine.mark()

    def keep_pace(self) -> None:
        """Wait for the work that was marked at the last such call. A GPU still has what has been marked since."""
        earlier, self._paced_marks = self._paced_marks, list(self._marks.values())
        for wait in earlier:
            wait()

    def synchronize(self) -> None:
        """Wait for its own work."""
        self.mark()
        while self._marks:
            self._marks.popitem()[1]()

    def open_checks(self) -> Checks:
        """Those that are unread, to which more may be added."""
        if len(self._checks.unread) >= _MAX_UNREAD_CHECKS:
            self._checks.read()
        if self._checks.is_read:
            self.verify_writes()
            self._checks = Checks()
        return self._checks

    def verify_writes(self) -> None:
        """Report an op in place that should have failed, if there is one."""
        if spoiled := self._checks.failure(self._checks.of_writes):
            self.report(spoiled)
        self._checks.of_writes = 0

    def spoil(self, failure: Exception, site: int, engine: Engine | None = None) -> Spoiled:
        """A loop that keeps failing shares one record, since spoiled handles cannot be charged for."""
        if isinstance(failure, SpoiledOperand):
            return failure.spoiled
        error, latest = self.on_failure(typed(failure)), self._latest
        holders = self.find_holders(engine) if self.find_holders and isinstance(error, OutOfMemory) else b""
        if latest is None or (latest.site, latest.message, latest.holders) != (site, str(error), holders):
            self._latest = latest = Spoiled(error, site, holders)
        return latest

    def report(self, spoiled: Spoiled) -> None:
        if self.unreported is None and spoiled.reason != Cancelled.reason:
            self.unreported = spoiled
