"""Work that the server cannot do, and that the client does on a downloaded copy. It is never a secret."""

import os
import warnings

from teletensor._core.session import Session
from teletensor._wire import sites
from teletensor_protocol.errors import InvalidArgument, quote

_warned: set[str] = set()


def are_forbidden() -> bool:
    policy = os.environ.get("TELETENSOR_FALLBACK") or "warn"
    if policy not in ("warn", "raise"):
        raise InvalidArgument(f"TELETENSOR_FALLBACK must be warn or raise, not {quote(policy)}")
    return policy == "raise"


def count(session: Session, name: str, *, warn: bool = True) -> None:
    """Call this before the download. It raises if `TELETENSOR_FALLBACK` says so."""
    if are_forbidden():
        raise InvalidArgument(f"{name} cannot run on the server, and TELETENSOR_FALLBACK=raise forbids a download")
    session._fallbacks[name] += 1
    if warn and name not in _warned:
        _warned.add(name)
        message = f"{name} cannot run on the server, so its operands are downloaded and it runs on this machine's CPU"
        warnings.warn(message, stacklevel=sites.stacklevel())
