"""Transfers whose tensor is in another process."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from teletensor_server.ipc.calls import SLOT_BYTES, Blank, Proxy
from teletensor_server.memory.transfers import Outbound, Use

_T = TypeVar("_T")


class RemoteOutbound(Outbound):
    def __init__(self, proxy: Proxy, nbytes: int) -> None:
        self._proxy = proxy
        self.nbytes = nbytes

    def with_block(self, start: int, size: int, use: Use[_T]) -> _T:
        size = min(SLOT_BYTES, self.nbytes - start)
        with self._proxy.peer.line() as line:
            line.call(self._proxy, "copy_piece", start, Blank(size))
            return use(np.asarray(line.slot[:size]))

    def chunks(self, start: int = 0, pack: Callable[[memoryview], bytes] = bytes) -> Iterator[bytes]:
        """The other process copies the next chunk while this one is being sent."""
        with self._proxy.peer.line() as line:
            packed = None
            for offset in range(start, self.nbytes, SLOT_BYTES):
                size = min(SLOT_BYTES, self.nbytes - offset)
                line.begin(self._proxy, "copy_piece", offset, Blank(size))
                if packed is not None:
                    yield packed
                line.finish()
                packed = pack(line.slot[:size])
        if packed is not None:
            yield packed

    def close(self) -> None:
        """The tensor's own process closes it."""
