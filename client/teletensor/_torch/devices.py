"""Which device of which session each index of the PyTorch device stands for.

A session's devices get the lowest free indexes at its first use, its default one first, and keep them until it ends.
"""

import itertools
import threading
from collections.abc import Callable

import torch

from teletensor._core import session
from teletensor._core.handle import Device
from teletensor._core.tensor import DeviceLike
from teletensor._torch.private import NAME
from teletensor_protocol.errors import InvalidArgument, LimitExceeded

_MAX_INDEX = 126
"""PyTorch keeps an index in a signed byte."""

_by_index: dict[int, Device] = {}
_numbering = threading.RLock()
on_first_use: list[Callable[[session.Session], None]] = []


def device(device: DeviceLike = None) -> torch.device:
    """The `torch.device` for a device of any session. A name, or None, means one of the current session."""
    wanted = session.resolve_device(device)
    with _numbering:
        if wanted not in _by_index.values():
            wanted._link.check()
            _number(wanted.session)
        return torch.device(NAME, next(index for index, known in _by_index.items() if known is wanted))


def _number(owner: session.Session) -> None:
    free = (index for index in itertools.count() if index not in _by_index or _by_index[index]._link.ended)
    found = dict(zip(free, dict.fromkeys([owner.device(), *owner.devices()]), strict=False))
    if max(found) > _MAX_INDEX:
        raise LimitExceeded(f"PyTorch can tell only {_MAX_INDEX + 1} devices apart; close some sessions")
    _by_index.update(found)
    for hook in on_first_use:
        hook(owner)


def ours(place: torch.device) -> Device:
    """The inverse of `device`. Without an index it is the current session's default."""
    known = _by_index.get(place.index)
    if known is not None and not known._link.ended:
        return known
    default = device()
    known = _by_index.get(default.index if place.index is None else place.index)
    if known is None or known._link.ended:
        raise InvalidArgument(f"there is no device {place}; the open sessions have {', '.join(map(str, in_use()))}")
    return known


def in_use() -> dict[torch.device, Device]:
    """It opens no session."""
    return {torch.device(NAME, index): known for index, known in sorted(_by_index.items()) if not known._link.ended}
