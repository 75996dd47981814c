"""Uploads of weights, which a server that has seen them before takes from the user's cache."""

import hashlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from teletensor._core import host_data
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._wire import sites, uploads
from teletensor._wire.downloads import Ticket
from teletensor_protocol import codec
from teletensor_protocol.codec import HostArray
from teletensor_protocol.limits import MAX_TREE_TENSORS, MIN_CACHED_BYTES
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import INLINE_BYTES
from teletensor_protocol.v1.session_pb2 import Command, PinRequest, Recall

_MAX_THREADS = 4


class Weight(NamedTuple):
    spec: Spec
    values: Callable[[], HostArray]
    """May be called twice, so that converted copies of all need not exist at once."""

    def digest(self) -> bytes:
        return hashlib.sha256(codec.as_bytes(np.asarray(self.values(), self.spec.dtype, order="C")).data).digest()


def upload(weights: Sequence[Weight], device: Device) -> list[Tensor]:
    """It costs one round trip, which does not wait for queued work, unless they are too small to be worth it."""
    link, site = device._link, sites.current()
    handles = [host_data.new_handle(weight.spec, device) for weight in weights]
    wanted = [at for at, weight in enumerate(weights) if weight.spec.nbytes >= MIN_CACHED_BYTES][:MAX_TREE_TENSORS]
    remember = (
        link.caches and not device.session._private and sum(weights[at].spec.nbytes for at in wanted) > INLINE_BYTES
    )
    missing = dict(enumerate(weights))
    if remember:
        ticket = Ticket(link)
        for position, found in enumerate(_pin(device, ticket, [weights[at] for at in wanted])):
            if found:
                put = uploads.describe(device.name, missing.pop(wanted[position]).spec)
                recall = Recall(put=put, pin=ticket.id, position=position)
                link.send(Command(id=handles[wanted[position]].id, site=site, recall=recall))
        del ticket
    with uploads.showing(link, sum(weight.spec.nbytes for weight in missing.values())):
        for at, weight in missing.items():
            uploads.upload(link, handles[at].id, device.name, weight.spec, weight.values(), remember=remember)
    return list(map(Tensor._of, handles))


def _pin(device: Device, ticket: Ticket, weights: Sequence[Weight]) -> Sequence[bool]:
    link, threads = device._link, ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS))
    try:
        digests = list(threads.map(Weight.digest, weights))
    finally:
        threads.shutdown(wait=False, cancel_futures=True)
    # The call keeps the ticket, so that its release cannot overtake it.
    found: Sequence[bool] = link.retry(
        lambda: link.stub.Pin(PinRequest(session=link.session, id=ticket.id, digests=digests))
    ).found
    return found
