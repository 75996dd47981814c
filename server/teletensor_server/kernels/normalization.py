"""Kernels for the norm layers. The engines' primitives take folded arrays that are not empty."""

import math
from typing import Any

from teletensor_protocol.ops import normalization as ops
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


def _flat(vector: Array | None) -> Array | None:
    return None if vector is None else vector.reshape(-1)


def update_running(
    xp: Namespace,
    running: tuple[Array, Array],
    mean: Array,
    var: Array,
    momentum: Array | None,
    count: int,
    unbiased: bool,
) -> None:
    """Move the running mean and variance, in place, towards those of a batch of `count` values per channel."""
    old = ops.DEFAULT_MOMENTUM if momentum is None else momentum.reshape(())
    batch = mean, var * (count / (count - 1)) if unbiased else var
    for statistic, new in zip(running, batch, strict=True):
        xp.copyto(statistic, old * statistic + (1 - old) * new.reshape(statistic.shape))


@kernel(ops.BATCH_NORM, ops.BATCH_NORM_KEEPING, scratch=2)
def batch_norm(
    xp: Namespace,
    x: Array,
    running_mean: Array | None,
    running_var: Array | None,
    weight: Array | None,
    bias: Array | None,
    momentum: Array | None,
    *,
    folded: Shape,
    training: bool,
    eps: float,
    unbiased: bool,
    keep: bool = False,
) -> Any:
    updates = training and running_mean is not None
    if running_mean is not None and running_var is not None and not training:
        y = batch_norm_inference(xp, x, running_mean, running_var, weight, bias, folded=folded, eps=eps)
        return (y, _flat(running_mean), (running_var.reshape(-1) + eps) ** -0.5) if keep else y
    if 0 in folded:
        return _of_nothing(xp, x, folded[1]) if keep else x
    y, mean, var = xp.batch_norm(x.reshape(folded), _flat(weight), _flat(bias), eps)
    if updates:
        update_running(xp, (running_mean, running_var), mean, var, momentum, folded[0] * folded[2], unbiased)
    return (y.reshape(x.shape), mean, (var + eps) ** -0.5) if keep else y.reshape(x.shape)


@kernel(ops.BATCH_NORM_INFERENCE, scratch=2)
def batch_norm_inference(
    xp: Namespace,
    x: Array,
    mean: Array,
    var: Array,
    weight: Array | None,
    bias: Array | None,
    *,
    folded: Shape,
    eps: float,
) -> Array:
    if 0 in folded:
        return x
    mean, var = (xp.astype(statistic.reshape(-1), x.dtype) for statistic in (mean, var))
    return xp.batch_norm_inference(x.reshape(folded), mean, var, _flat(weight), _flat(bias), eps).reshape(x.shape)


@kernel(ops.LAYER_NORM, ops.LAYER_NORM_KEEPING, scratch=2)
def layer_norm(
    xp: Namespace, x: Array, weight: Array | None, bias: Array | None, *, folded: Shape, eps: float, keep: bool = False
) -> Any:
    if 0 in folded:
        return _of_nothing(xp, x, folded[0]) if keep else x
    y, mean, scale = xp.layer_norm(x.reshape(folded), _flat(weight), _flat(bias), eps)
    return (y.reshape(x.shape), mean.reshape(-1), scale.reshape(-1)) if keep else y.reshape(x.shape)


@kernel(ops.ROW_NORM, scratch=2)
def row_norm(xp: Namespace, x: Array, *vectors: Array, folded: Shape, normalized_shape: Shape, eps: float) -> Any:
    y, mean, scale = layer_norm(xp, x, *vectors, folded=folded, eps=eps, keep=True)
    rows = (*x.shape[: -len(normalized_shape)], *[1] * len(normalized_shape))
    return y, mean.reshape(rows), scale.reshape(rows)


def _of_nothing(xp: Namespace, x: Array, count: int, value: float = math.nan) -> tuple[Array, Array, Array]:
    """An empty `x`, and two vectors."""
    return x, xp.full((count,), value, x.dtype), xp.full((count,), value, x.dtype)


def _gradients(xp: Namespace, primitive: Any, g: Array, x: Array, *vectors: Array | None, folded: Shape) -> Any:
    if 0 in folded:
        return _of_nothing(xp, g, folded[1], 0)
    by_x, by_weight, by_bias = primitive(g.reshape(folded), x.reshape(folded), *vectors)
    return by_x.reshape(x.shape), by_weight, by_bias


@kernel(ops.BATCH_NORM_GRADIENT, scratch=4)
def batch_norm_gradient(xp: Namespace, *operands: Array, folded: Shape) -> Any:
    return _gradients(xp, xp.batch_norm_gradient, *operands, folded=folded)


@kernel(ops.LAYER_NORM_GRADIENT, scratch=5)
def layer_norm_gradient(xp: Namespace, *operands: Array, folded: Shape) -> Any:
    return _gradients(xp, xp.layer_norm_gradient, *operands, folded=folded)


@kernel(ops.GROUP_NORM, scratch=3)
def group_norm(
    xp: Namespace, x: Array, weight: Array | None, bias: Array | None, *, folded: Shape, groups: int, eps: float
) -> Any:
    if 0 in folded:
        return x, *(xp.full((len(x), groups), math.nan, x.dtype) for _ in range(2))
    y, mean, scale = xp.group_norm(x.reshape(folded), weight, bias, groups, eps)
    return y.reshape(x.shape), mean, scale


@kernel(ops.GROUP_NORM_GRADIENT, scratch=6)
def group_norm_gradient(xp: Namespace, *operands: Array, folded: Shape) -> Any:
    return _gradients(xp, xp.group_norm_gradient, *operands, folded=folded)


@kernel(ops.RMS_NORM, scratch=2)
def rms_norm(xp: Namespace, x: Array, weight: Array | None, *, normalized_shape: Shape, eps: float) -> Any:
    scale = xp.rsqrt(xp.mean(x * x, axis=tuple(range(x.ndim - len(normalized_shape), x.ndim)), keepdims=True) + eps)
    y = x * scale
    if weight is not None:
        y *= weight
    return y, scale


@kernel(ops.RMS_NORM_GRADIENT, scratch=4)
def rms_norm_gradient(
    xp: Namespace, g: Array, x: Array, weight: Array | None, scale: Array, *, normalized_shape: Shape
) -> Any:
    unit, h, first = x * scale, g if weight is None else g * weight, x.ndim - len(normalized_shape)
    by_weight = xp.sum(g * unit, axis=tuple(range(first)))
    unit *= xp.mean(h * unit, axis=tuple(range(first, x.ndim)), keepdims=True)
    return (h - unit) * scale, by_weight
