"""Secrets that each let their bearer read one transfer of one session."""

import secrets
import threading
import time
from collections import OrderedDict
from dataclasses import dataclass
from weakref import WeakKeyDictionary, WeakValueDictionary

from teletensor_server.front.sessions import Session

LIFE_SECONDS = 60
_MAX_PER_SESSION = 1024


@dataclass
class Ticket:
    secret: str
    user: str
    session: str
    transfer: int
    expires: float = 0

    def renew(self) -> None:
        self.expires = time.monotonic() + LIFE_SECONDS


class Tickets:
    """A session's latest ones last as long as it does, unless they expire."""

    def __init__(self) -> None:
        self._by_session: WeakKeyDictionary[Session, OrderedDict[int, Ticket]] = WeakKeyDictionary()
        self._by_secret: WeakValueDictionary[str, Ticket] = WeakValueDictionary()
        self._lock = threading.Lock()

    def issue(self, session: Session, transfer: int) -> Ticket:
        with self._lock:
            issued = self._by_session.setdefault(session, OrderedDict())
            ticket = issued.pop(transfer, None)
            if ticket is None or ticket.expires < time.monotonic():
                ticket = Ticket(secrets.token_hex(32), session.user, session.id, transfer)
            ticket.renew()
            issued[transfer] = self._by_secret[ticket.secret] = ticket
            if len(issued) > _MAX_PER_SESSION:
                issued.popitem(last=False)
        return ticket

    def find(self, secret: str) -> Ticket | None:
        ticket = self._by_secret.get(secret)
        return ticket if ticket is not None and ticket.expires >= time.monotonic() else None
