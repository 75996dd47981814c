"""Primitives for convolution, as products of matrices, and for pooling, whose images come with one channel."""

import functools
import math

import numpy as np

from teletensor_protocol.dtypes import DType
from teletensor_protocol.ops.convolution import Window
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array
from teletensor_server.engines.numpy.reductions import sum
from teletensor_server.engines.numpy.windows import blocks, examples_per_block, fold, unfold
from teletensor_server.engines.scratch import allocates

__all__ = [
    "avg_pool",
    "avg_pool_gradient",
    "conv",
    "conv_input_gradient",
    "conv_weight_gradient",
    "max_pool",
    "max_pool_gradient",
    "max_pool_with_indices",
]


def _filters(weight: Array, groups: int) -> Array:
    """A matrix for each group, with a row for each filter."""
    return weight.reshape(groups, len(weight) // groups, -1)


def _responses(y: Array, groups: int) -> Array:
    """A matrix for each group, with a row for each filter and a column for each window."""
    return y.swapaxes(0, 1).reshape(groups, y.shape[1] // groups, -1)


def _patches(x: Array, window: Window, groups: int) -> Array:
    """A matrix for each group, with a column for each window."""
    return unfold(x, window).reshape(groups, -1, len(x) * math.prod(window.counts))


def _unfolding(images: Shape, weight: Shape, window: Window, dtype: DType) -> int:
    examples = min(math.prod(images[: -window.rank - 1]), examples_per_block(images[-window.rank - 1], window))
    each = window.unfolded_size(images[-window.rank - 1]) + 2 * weight[0] * math.prod(window.counts)
    return (examples * each + 2 * math.prod(weight)) * dtype.itemsize


@allocates(_unfolding)
def conv(x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    y, filters = np.empty((len(x), len(weight), *window.counts), x.dtype), _filters(weight, groups)
    for block in blocks(len(x), x.shape[1], window):
        responses = (filters @ _patches(x[block], window, groups)).reshape(len(weight), -1, *window.counts)
        if bias is not None:
            responses += bias.reshape(-1, 1, *[1] * window.rank)
        y[block] = responses.swapaxes(0, 1)
    return y


@allocates(_unfolding)
def conv_input_gradient(g: Array, weight: Array, window: Window, groups: int) -> Array:
    channels, filters = weight.shape[1] * groups, _filters(weight, groups)
    result = np.empty((len(g), channels, *window.image), g.dtype)
    for block in blocks(len(g), channels, window):
        patches = filters.mT @ _responses(g[block], groups)
        result[block] = fold(patches.reshape(channels, *window.size, -1, *window.counts), window)
        del patches  # Or they would live beside the next block's.
    return result


@allocates(_unfolding)
def conv_weight_gradient(g: Array, x: Array, window: Window, groups: int) -> Array:
    result = np.zeros((g.shape[1], x.shape[1] // groups, *window.size), g.dtype)
    filters = _filters(result, groups)
    for block in blocks(len(x), x.shape[1], window):
        filters += _responses(g[block], groups) @ _patches(x[block], window, groups).mT
    return result


def _taps(x: Array, window: Window, fill: float) -> Array:
    """The pooled shape, with a new first axis for the taps of each window."""
    return unfold(x, window, fill).reshape(-1, len(x), 1, *window.counts)


def max_pool(x: Array, window: Window) -> Array:
    peaks = np.empty((len(x), 1, *window.counts), x.dtype)
    for block in blocks(len(x), 1, window):
        _taps(x[block], window, -np.inf).max(axis=0, out=peaks[block])
    return peaks


def _pooling(planes: int, window: Window) -> int:
    return 16 * min(planes, examples_per_block(1, window)) * (window.unfolded_size(1) + 4 * math.prod(window.counts))


@allocates(_pooling)
def max_pool_with_indices(x: Array, window: Window) -> tuple[Array, Array]:
    peaks = np.empty((len(x), 1, *window.counts), x.dtype)
    indices = np.empty(peaks.shape, np.int64)
    places = _taps(np.arange(math.prod(window.image)).reshape(1, 1, *window.image), window, -1)
    # The first peak is the one whose distance from the end of the plane is largest; the padding has none.
    end = math.prod(window.image)
    distances = np.where(places < 0, 0, end - places).astype(np.min_scalar_type(end))
    for block in blocks(len(x), 1, window):
        taps = _taps(x[block], window, -np.inf)
        found = (taps == taps.max(axis=0, out=peaks[block])) | (taps != taps)
        indices[block] = end - (found * distances).max(axis=0)
    return peaks, indices


def max_pool_gradient(g: Array, indices: Array, window: Window) -> Array:
    result = np.zeros((len(g), 1, *window.image), g.dtype)
    for block in blocks(len(g), 1, window):
        part = result[block].reshape(-1)
        starts = np.arange(0, len(part), math.prod(window.image))
        np.add.at(part, (indices[block] + starts.reshape(-1, 1, *[1] * window.rank)).reshape(-1), g[block].reshape(-1))
    return result


def _divisors(window: Window, count_include_pad: bool, divisor_override: int | None) -> Array:
    if divisor_override is not None:
        return divisor_override

    def covered(axis: int) -> Array:
        starts = np.arange(window.count(axis)) * window.stride[axis] - window.padding[axis]
        margin = window.padding[axis] * count_include_pad
        return np.minimum(starts + window.size[axis], window.image[axis] + margin) - np.maximum(starts, -margin)

    return functools.reduce(np.multiply.outer, map(covered, range(window.rank)))


def avg_pool(x: Array, window: Window, count_include_pad: bool, divisor_override: int | None) -> Array:
    sums = np.empty((len(x), 1, *window.counts), x.dtype)
    for block in blocks(len(x), 1, window):
        sums[block] = sum(_taps(x[block], window, 0), 0)
    sums /= np.asarray(_divisors(window, count_include_pad, divisor_override), x.dtype)
    return sums


def avg_pool_gradient(g: Array, window: Window, count_include_pad: bool, divisor_override: int | None) -> Array:
    result = np.empty((len(g), 1, *window.image), g.dtype)
    divisors = np.asarray(_divisors(window, count_include_pad, divisor_override), g.dtype)
    for block in blocks(len(g), 1, window):
        shares = g[block, 0] / divisors
        result[block] = fold(np.broadcast_to(shares, (1, *window.size, *shares.shape)), window)
    return result
