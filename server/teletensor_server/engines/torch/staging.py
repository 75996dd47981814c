"""Copies between the host and a GPU. They go through pinned memory, without which each would wait and be slower."""

import threading
from collections import deque
from typing import Any

import torch

from teletensor_server.engines.base import Array

_PIECE_BYTES = 4 * 2**20
_LEAST_BYTES = 4096
_MAX_PINNED_BYTES = 128 * 2**20
"""For uploads that the GPU has not got to yet; and for any one download. PyTorch keeps what it has pinned."""


class Staging:
    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._lock = threading.Lock()
        self._queued: deque[tuple[Any, int]] = deque()
        """The event after each copy, and the pinned bytes that it holds until then."""
        self._pinned = 0

    def upload(self, target: Array, source: Array) -> None:
        """Queue a copy into a row-major array of the same shape and dtype. `source` may change at once."""
        target, source, step = target.view(-1), source.reshape(-1), _PIECE_BYTES // source.itemsize
        for start in range(0, len(source), step):
            piece = source[start : start + step]
            size = max(1 << (piece.nbytes - 1).bit_length(), _LEAST_BYTES)
            with self._lock:
                self._make_room(size)
                # PyTorch does not hand the buffer out again before the copy is done.
                pinned = torch.empty(piece.shape, dtype=piece.dtype, pin_memory=True).copy_(piece)
                target[start : start + step].copy_(pinned, non_blocking=True)
                self._queued.append((torch.cuda.current_stream(self._device).record_event(), size))
                self._pinned += size

    def _make_room(self, size: int) -> None:
        while self._queued and (self._pinned + size > _MAX_PINNED_BYTES or self._queued[0][0].query()):
            event, held = self._queued.popleft()
            self._pinned -= held
            event.synchronize()


def download(array: Array) -> Array:
    pinned = array.nbytes <= _MAX_PINNED_BYTES
    return torch.empty(array.shape, dtype=array.dtype, pin_memory=pinned).copy_(array)
