"""Primitives for convolution and pooling, on PyTorch's own forward and backward kernels."""

import math
from typing import Any

import torch

from teletensor_protocol.dtypes import FLOAT64, HALVES, DType
from teletensor_protocol.ops.convolution import Window
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates
from teletensor_server.engines.summation import LONG_RUN, runs
from teletensor_server.engines.torch.storage import EMULATED, is_long_sum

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

_aten = torch.ops.aten


def _stand_in(g: Array, channels: int, window: Window) -> Array:
    """Backward kernels take the shape and layout of the images from a tensor that they do not read."""
    return g.new_empty((len(g), channels, *window.image))


def _suited(window: Window, *arrays: Array | None) -> list[Any]:
    """oneDNN has no float64, so that dtype leads to PyTorch's own kernels, whose time follows the work.

    Those would also get half precision on a processor without it, and be slow, and add up in it.
    """

    def suited(x: Array) -> Array:
        if x.is_cpu and window.leaps:
            return x.double()
        return x.float() if x.is_cpu and x.dtype in EMULATED else x

    return [None if x is None else suited(x) for x in arrays]


def _reordering(images: Shape, weight: Shape, window: Window, dtype: DType) -> int:
    """In float64, and for some volumes, all examples are unfolded at once. Else oneDNN pads them to 16 channels."""
    examples, channels, filters = math.prod(images[: -window.rank - 1]), images[-window.rank - 1], weight[0]
    inputs, outputs = examples * math.prod(window.image), examples * math.prod(window.counts)
    unfolded = window.unfolded_size(channels)
    if dtype == FLOAT64 or window.leaps or window.rank == 3:
        return 8 * (examples * unfolded + 3 * outputs * filters + 2 * (inputs * channels + math.prod(weight)))
    reordered = inputs * (2 * channels + -channels % 16) + outputs * (2 * filters + -filters % 16)
    widened = (inputs * channels + outputs * filters + math.prod(weight)) * (dtype in HALVES)
    return (reordered + widened + unfolded + 7 * math.prod(weight)) * max(dtype.itemsize, 4)


@allocates(_reordering)
def conv(x: Array, weight: Array, bias: Array | None, window: Window, groups: int) -> Array:
    x, weight, bias = _suited(window, x, weight, None if bias is None else bias.contiguous())
    return torch.convolution(
        x, weight, bias, window.stride, window.padding, window.dilation, False, (0,) * window.rank, groups
    )


def _backward(g: Array, x: Array, weight: Array, window: Window, groups: int, wanted: int) -> Array:
    g, x, weight = _suited(window, g, x, weight)
    sliding = window.stride, window.padding, window.dilation
    mask = [position == wanted for position in range(3)]
    return _aten.convolution_backward.default(g, x, weight, None, *sliding, False, (0,) * window.rank, groups, mask)[
        wanted
    ]


@allocates(_reordering)
def conv_input_gradient(g: Array, weight: Array, window: Window, groups: int) -> Array:
    return _backward(g, _stand_in(g, weight.shape[1] * groups, window), weight, window, groups, wanted=0)


@allocates(_reordering)
def conv_weight_gradient(g: Array, x: Array, window: Window, groups: int) -> Array:
    g, x = _suited(window, g, x)
    like, places = g.new_empty((g.shape[1], x.shape[1] // groups, *window.size)), math.prod(window.counts)
    if not is_long_sum(g, len(g) * places):
        return _backward(g, x, like, window, groups, wanted=1)
    total = torch.zeros_like(like, dtype=torch.float64)
    for run in runs(len(g), max(LONG_RUN // places, 1)):
        total += _backward(g[run], x[run], like, window, groups, wanted=1)
    return total


def _maximising(window: Window) -> tuple[Any, ...]:
    return window.size, window.stride, window.padding, window.dilation, window.ceil_mode


def max_pool(x: Array, window: Window) -> Array:
    return (torch.max_pool2d if window.rank == 2 else torch.max_pool3d)(x, *_maximising(window))


def _pooling(planes: int, window: Window) -> int:
    """It walks through the padding without storing it. Charging for one padded plane keeps that walk finite."""
    return 8 * (planes * (math.prod(window.image) + math.prod(window.counts)) + math.prod(window.padded))


@allocates(_pooling)
def max_pool_with_indices(x: Array, window: Window) -> Any:
    op = _aten.max_pool2d_with_indices if window.rank == 2 else _aten.max_pool3d_with_indices
    return op.default(x, *_maximising(window))


def max_pool_gradient(g: Array, indices: Array, window: Window) -> Array:
    images = _stand_in(g, 1, window)
    op = _aten.max_pool2d_with_indices_backward if window.rank == 2 else _aten.max_pool3d_with_indices_backward
    return op.default(g, images, *_maximising(window), indices.contiguous())


def _averaging(window: Window) -> tuple[Any, ...]:
    return window.size, window.stride, window.padding, window.ceil_mode


def avg_pool(x: Array, window: Window, count_include_pad: bool, divisor_override: int | None) -> Array:
    x = x.double() if is_long_sum(x, math.prod(window.size)) else x
    op = _aten.avg_pool2d if window.rank == 2 else _aten.avg_pool3d
    return op.default(x, *_averaging(window), count_include_pad, divisor_override)


def avg_pool_gradient(g: Array, window: Window, count_include_pad: bool, divisor_override: int | None) -> Array:
    images = _stand_in(g, 1, window)
    op = _aten.avg_pool2d_backward if window.rank == 2 else _aten.avg_pool3d_backward
    return op.default(g, images, *_averaging(window), count_include_pad, divisor_override)
