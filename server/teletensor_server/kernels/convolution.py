"""Kernels for convolution and pooling, which each engine does in its own way."""

import math
from typing import Any

from teletensor_protocol.ops import convolution as ops
from teletensor_protocol.ops.convolution import Window
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by, packed
from teletensor_server.kernels.indexing import checked_indices
from teletensor_server.kernels.registry import kernel


def _batch(x: Array) -> Array:
    return x if x.ndim == 4 else x[None]


def _forward_scratch(x: Spec, weight: Spec, bias: Spec | None, *, window: Window, xp: Namespace) -> int:
    return allocated_by(xp.conv2d, x.shape, weight.shape, window, x.dtype)


def _input_scratch(g: Spec, weight: Spec, *, window: Window, result: Spec, xp: Namespace) -> int:
    return allocated_by(xp.conv2d_input_gradient, result.shape, weight.shape, window, g.dtype)


def _weight_scratch(g: Spec, x: Spec, *, window: Window, result: Spec, xp: Namespace) -> int:
    return allocated_by(xp.conv2d_weight_gradient, x.shape, result.shape, window, g.dtype)


@kernel(ops.CONV2D, scratch=_forward_scratch)
def conv2d(
    xp: Namespace, x: Array, weight: Array, bias: Array | None, *, window: Window, groups: int, result: Spec
) -> Array:
    return xp.conv2d(_batch(x), weight, bias, window, groups).reshape(result.shape)


@kernel(ops.CONV2D_INPUT_GRADIENT, scratch=_input_scratch)
def conv2d_input_gradient(
    xp: Namespace, g: Array, weight: Array, *, window: Window, groups: int, shape: Shape
) -> Array:
    return xp.conv2d_input_gradient(_batch(g), weight, window, groups).reshape(shape)


@kernel(ops.CONV2D_WEIGHT_GRADIENT, scratch=_weight_scratch)
def conv2d_weight_gradient(xp: Namespace, g: Array, x: Array, *, window: Window, groups: int) -> Array:
    return xp.conv2d_weight_gradient(_batch(g), _batch(x), window, groups)


def _pooling_scratch(x: Spec, *rest: Spec, window: Window, xp: Namespace) -> int:
    """The operands as planes, and the space of the hungriest kind of pooling."""
    return packed(x, *rest) + allocated_by(xp.max_pool2d_with_indices, math.prod(x.shape[:-2]), window)


def _planes(x: Array) -> Array:
    return x.reshape(-1, 1, *x.shape[-2:])


@kernel(ops.MAX_POOL2D, ops.MAX_POOL2D_KEEPING, scratch=_pooling_scratch)
def max_pool2d(
    xp: Namespace, x: Array, *, window: Window, return_indices: bool, result: Spec, keep: bool = False
) -> Any:
    if not (return_indices or keep):
        return xp.max_pool2d(_planes(x), window).reshape(result.shape)
    peaks, indices = (array.reshape(result.shape) for array in xp.max_pool2d_with_indices(_planes(x), window))
    return peaks, *[indices] * (return_indices + keep)


@kernel(ops.MAX_POOL2D_GRADIENT, scratch=_pooling_scratch)
def max_pool2d_gradient(xp: Namespace, g: Array, indices: Array, *, window: Window, shape: Shape) -> Array:
    indices = checked_indices(xp, indices, math.prod(window.image), wrap=False)
    return xp.max_pool2d_gradient(_planes(g), _planes(indices), window).reshape(shape)


@kernel(ops.AVG_POOL2D, scratch=_pooling_scratch)
def avg_pool2d(
    xp: Namespace, x: Array, *, window: Window, count_include_pad: bool, divisor_override: int | None, result: Spec
) -> Array:
    return xp.avg_pool2d(_planes(x), window, count_include_pad, divisor_override).reshape(result.shape)


@kernel(ops.AVG_POOL2D_GRADIENT, scratch=_pooling_scratch)
def avg_pool2d_gradient(
    xp: Namespace, g: Array, *, window: Window, count_include_pad: bool, divisor_override: int | None, shape: Shape
) -> Array:
    return xp.avg_pool2d_gradient(_planes(g), window, count_include_pad, divisor_override).reshape(shape)
