"""Kernels for convolution and pooling, which each engine does in its own way."""

import math
from typing import Any

from teletensor_protocol.ops import convolution as ops
from teletensor_protocol.ops.convolution import Window
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by, packed
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.registry import kernel


def _batch(x: Array, window: Window) -> Array:
    return x if x.ndim == 2 + window.rank else x[None]


def _arranged(xp: Namespace, y: Array, like: Array, channels_last: bool) -> Array:
    """Without the batch's axis if `like` has none."""
    return xp.moveaxis(y, 1, -1) if channels_last else y if y.ndim == like.ndim else y[0]


def _forward_scratch(
    x: Spec,
    weight: Spec,
    bias: Spec | None,
    *,
    window: Window,
    result: Spec,
    xp: Namespace,
    channels_last: bool = False,
) -> int:
    return allocated_by(xp.conv, x.shape, weight.shape, window, x.dtype) + result.nbytes * channels_last


def _input_scratch(
    g: Spec, weight: Spec, *, window: Window, shape: Shape, result: Spec, xp: Namespace, channels_last: bool = False
) -> int:
    return allocated_by(xp.conv_input_gradient, shape, weight.shape, window, g.dtype) + result.nbytes * channels_last


def _weight_scratch(g: Spec, x: Spec, *, window: Window, shape: Shape, xp: Namespace) -> int:
    return allocated_by(xp.conv_weight_gradient, x.shape, shape, window, g.dtype)


@kernel(ops.CONV2D, ops.CONV, scratch=_forward_scratch, takes_halves=True, calls_blas=True)
def conv(
    xp: Namespace,
    x: Array,
    weight: Array,
    bias: Array | None,
    *,
    window: Window,
    groups: int,
    channels_last: bool = False,
) -> Array:
    return _arranged(xp, xp.conv(_batch(x, window), weight, bias, window, groups), x, channels_last)


@kernel(ops.CONV2D_INPUT_GRADIENT, ops.CONV_INPUT_GRADIENT, scratch=_input_scratch, takes_halves=True, calls_blas=True)
def conv_input_gradient(
    xp: Namespace, g: Array, weight: Array, *, window: Window, groups: int, channels_last: bool = False
) -> Array:
    return _arranged(xp, xp.conv_input_gradient(_batch(g, window), weight, window, groups), g, channels_last)


@kernel(
    ops.CONV2D_WEIGHT_GRADIENT, ops.CONV_WEIGHT_GRADIENT, scratch=_weight_scratch, takes_halves=True, calls_blas=True
)
def conv_weight_gradient(
    xp: Namespace, g: Array, x: Array, *, window: Window, groups: int, channels_last: bool = False
) -> Array:
    by_weight = xp.conv_weight_gradient(_batch(g, window), _batch(x, window), window, groups)
    return _arranged(xp, by_weight, by_weight, channels_last)


def _pooling_scratch(x: Spec, *rest: Spec, window: Window, xp: Namespace) -> int:
    """The operands as planes, and the space of the hungriest kind of pooling."""
    return packed(x, *rest) + allocated_by(xp.max_pool_with_indices, math.prod(x.shape[: -window.rank]), window)


def _planes(x: Array, window: Window) -> Array:
    return x.reshape(-1, 1, *x.shape[-window.rank :])


@kernel(ops.MAX_POOL2D, ops.MAX_POOL2D_KEEPING, ops.MAX_POOL3D, scratch=_pooling_scratch)
def max_pool(xp: Namespace, x: Array, *, window: Window, return_indices: bool, result: Spec, keep: bool = False) -> Any:
    if not (return_indices or keep):
        return xp.max_pool(_planes(x, window), window).reshape(result.shape)
    peaks, indices = (array.reshape(result.shape) for array in xp.max_pool_with_indices(_planes(x, window), window))
    return peaks, *[indices] * (return_indices + keep)


@kernel(ops.MAX_POOL2D_GRADIENT, ops.MAX_POOL3D_GRADIENT, scratch=_pooling_scratch)
def max_pool_gradient(xp: Namespace, g: Array, indices: Array, *, window: Window, shape: Shape) -> Array:
    indices = checked_indices(xp, indices, math.prod(window.image), wrap=False)
    return xp.max_pool_gradient(_planes(g, window), _planes(indices, window), window).reshape(shape)


@kernel(ops.AVG_POOL2D, ops.AVG_POOL3D, scratch=_pooling_scratch)
def avg_pool(
    xp: Namespace, x: Array, *, window: Window, count_include_pad: bool, divisor_override: int | None, result: Spec
) -> Array:
    return xp.avg_pool(_planes(x, window), window, count_include_pad, divisor_override).reshape(result.shape)


@kernel(ops.AVG_POOL2D_GRADIENT, ops.AVG_POOL3D_GRADIENT, scratch=_pooling_scratch)
def avg_pool_gradient(
    xp: Namespace, g: Array, *, window: Window, count_include_pad: bool, divisor_override: int | None, shape: Shape
) -> Array:
    return xp.avg_pool_gradient(_planes(g, window), window, count_include_pad, divisor_override).reshape(shape)
