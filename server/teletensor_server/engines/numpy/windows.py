"""Sliding windows as matrices, for convolution and pooling.

Images (N, C, H, W) unfold to (C, taps down, taps across, N, windows down, windows across), a block at a time.
Volumes have one more axis of taps, and of windows.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import as_strided

from teletensor_protocol.ops.convolution import Window
from teletensor_server.engines.base import Array
from teletensor_server.engines.summation import runs

_BLOCK = 2**19
"""The elements to unfold at one time: enough for a large matrix product, and few enough to stay in the cache."""


def examples_per_block(channels: int, window: Window) -> int:
    return max(_BLOCK // window.unfolded_size(channels), 1)


def blocks(examples: int, channels: int, window: Window) -> Iterator[slice]:
    return runs(examples, examples_per_block(channels, window))


def _inside(padded: Array, window: Window) -> Array:
    return padded[(..., *(slice(start, start + n) for start, n in zip(window.padding, window.image, strict=True)))]


def _windows(padded: Array, window: Window) -> Array:
    example, channel, *places = padded.strides
    taps, steps = np.multiply(places, window.dilation), np.multiply(places, window.stride)
    shape = (padded.shape[1], *window.size, len(padded), *window.counts)
    return as_strided(padded, shape, (channel, *taps, example, *steps))


def unfold(x: Array, window: Window, fill: float = 0) -> Array:
    """A row-major copy of every window, with `fill` outside the image."""
    if window.padded != window.image:
        padded = np.full((*x.shape[:2], *window.padded), fill, x.dtype)
        _inside(padded, window)[...] = x
        x = padded
    return np.ascontiguousarray(_windows(x, window))


def fold(columns: Array, window: Window) -> Array:
    """The transpose of `unfold`: each place in the images gets the sum of the taps that cover it."""
    padded = np.zeros((columns.shape[1 + window.rank], len(columns), *window.padded), columns.dtype)
    windows = _windows(padded, window)
    # Windows overlap, so one addition can take one tap of every window, or every tap of one window.
    if math.prod(window.size) <= math.prod(window.counts):
        for tap in np.ndindex(window.size):
            windows[(slice(None), *tap)] += columns[(slice(None), *tap)]
    else:
        for place in np.ndindex(window.counts):
            windows[(..., *place)] += columns[(..., *place)]
    return _inside(padded, window)
