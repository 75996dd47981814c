"""Tensors from one session to another: between the servers where they allow it, else through the client."""

import math
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from weakref import WeakKeyDictionary

from teletensor._core import host_data
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._wire import sites
from teletensor._wire.link import Link
from teletensor._wire.peers import NoRoute, Offer, Pull
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import INLINE_BYTES
from teletensor_protocol.v1.peer_pb2 import Origin

_RETRY_SECONDS = 60

_closed_until: WeakKeyDictionary[Link, dict[str, float]] = WeakKeyDictionary()
"""For each destination, by any name for a source: until when a direct move is not worth another try."""


def move(x: Tensor, device: Device) -> Tensor:
    """A small tensor is quicker through the client, in one round trip."""
    source = x.device._link
    if x.nbytes > INLINE_BYTES and may_pull(device, source.session):
        try:
            with Offer(source, [x._handle.id]) as offer:
                return Arrival(device, [Spec.new(x.shape, x.dtype)]).take(offer.origin)[0]
        except NoRoute as error:
            note_failure(device, source.session, error)
            if not error.is_meant:
                between = f"from {source.endpoint.address} to {device.session.address}"
                message = f"tensors pass through this process, since they cannot move directly {between}: {error}"
                warnings.warn(message, stacklevel=sites.stacklevel())
    return host_data.from_host(x._download(), None, device)


class Arrival:
    """Room for the tensors of an offer. Making one waits for that, so that their ticket can be a fresh one."""

    def __init__(self, device: Device, specs: Sequence[Spec]) -> None:
        self._handles = [host_data.new_handle(spec, device) for spec in specs]
        with self._or_release():
            self._pull = Pull(device._link, device.name, {x.id: x.kind.spec for x in self._handles})

    def take(self, origin: Callable[[], Origin]) -> list[Tensor]:
        with self._or_release():
            self._pull.run(origin())
        return list(map(Tensor._of, self._handles))

    @contextmanager
    def _or_release(self) -> Iterator[None]:
        """A traceback must not keep the memory."""
        try:
            yield
        except BaseException:
            self._handles.clear()
            raise


def may_pull(device: Device, source: str) -> bool:
    return _closed_until.get(device._link, {}).get(source, 0) <= time.monotonic()


def note_failure(device: Device, source: str, error: NoRoute) -> None:
    until = math.inf if error.is_meant else time.monotonic() + _RETRY_SECONDS
    _closed_until.setdefault(device._link, {})[source] = until
