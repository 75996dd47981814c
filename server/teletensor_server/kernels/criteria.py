"""Kernels for the negative log-likelihood, and for the losses that compare element with element."""

import math
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.ops import criteria as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import checked_indices, require
from teletensor_server.kernels.registry import kernel


def _picks(
    xp: Namespace, target: Array, weight: Array | None, classes: int, ignore_index: int, like: Array
) -> tuple[Array, Array, Array]:
    """Which targets count, their classes, and their weights. One that is ignored has class 0 and weight 0."""
    counted = target != ignore_index
    indices = checked_indices(xp, target * counted, classes, wrap=False)
    weights = xp.astype(counted, dtypes.widened(xp.dtype_of(like)))
    return counted, indices, weights if weight is None else xp.where(counted, weight[indices], weights)


def _per_target(first: Spec, target: Spec, weight: Spec | None) -> int:
    return 64 * target.size


@kernel(ops.NLL_LOSS, scratch=_per_target, widen=False)
def nll_loss(
    xp: Namespace, logs: Array, target: Array, weight: Array | None, *, reduction: str, ignore_index: int
) -> Any:
    counted, indices, weights = _picks(xp, target, weight, logs.shape[1], ignore_index, logs)
    picked = xp.astype(xp.take_along_axis(logs, indices[:, None], 1)[:, 0], weights.dtype)
    losses, total = xp.where(counted, -picked * weights, weights), xp.sum(weights)
    if reduction == "none":
        return losses, xp.zeros_like(total)
    return xp.sum(losses) / total if reduction == "mean" else xp.sum(losses), total


@kernel(ops.NLL_LOSS_GRADIENT, scratch=_per_target, widen=False)
def nll_loss_gradient(
    xp: Namespace, g: Array, target: Array, weight: Array | None, *, reduction: str, ignore_index: int, result: Spec
) -> Array:
    (batch, classes), places = result.shape[:2], math.prod(result.shape[2:])
    counted, indices, weights = _picks(xp, target, weight, classes, ignore_index, g)
    share = xp.astype(g, weights.dtype) / (xp.sum(weights) if reduction == "mean" else 1)
    slopes = xp.astype(xp.where(counted, -share * weights, weights), g.dtype).reshape(batch, places)
    by_logs = xp.zeros((batch, classes, places), g.dtype)
    by_logs[xp.arange(batch)[:, None], indices.reshape(batch, places), xp.arange(places)] = slopes
    return by_logs.reshape(result.shape)


def _softplus(xp: Namespace, x: Array) -> Array:
    return xp.logaddexp(x, xp.zeros((), x.dtype))


def _losses(xp: Namespace, x: Array, target: Array, positive_weight: Array | None, kind: str, width: float) -> Array:
    if kind == "bce":
        valid = (x >= 0) & (x <= 1) & ~((target < 0) | (target > 1))
        require(xp, valid, "all elements of input and target should be between 0 and 1")
        floor = xp.full((), -100, x.dtype)
        return (target - 1) * xp.maximum(xp.log1p(-x), floor) - target * xp.maximum(xp.log(x), floor)
    if kind == "bce_with_logits":
        gain = 1 if positive_weight is None else (positive_weight - 1) * target + 1
        return (1 - target) * x + gain * _softplus(xp, -x)
    if kind == "soft_margin":
        return _softplus(xp, -x * target)
    if kind == "mse":
        return xp.square(x - target)
    distance = xp.abs(x - target)
    smooth = xp.where(distance < width, 0.5 * distance * distance / width, distance - 0.5 * width)
    return smooth * width if kind == "huber" else smooth


def _slopes(xp: Namespace, x: Array, target: Array, kind: str, width: float) -> Array:
    if kind == "bce":
        return (x - target) / xp.maximum((1 - x) * x, xp.full((), 1e-12, x.dtype))
    if kind == "soft_margin":
        return -target * xp.sigmoid(-x * target)
    error = x - target
    if kind == "mse":
        return 2 * error
    smooth = xp.where(xp.abs(error) >= width, xp.sign(error), error / width)
    return smooth * width if kind == "huber" else smooth


def _per_element(x: Spec, *_: Spec | None, shape: Shape) -> int:
    return 6 * math.prod(shape) * x.dtype.itemsize


@kernel(ops.POINTWISE_LOSS, scratch=_per_element)
def pointwise_loss(
    xp: Namespace,
    x: Array,
    target: Array,
    weight: Array | None,
    positive_weight: Array | None,
    *,
    kind: str,
    reduction: str,
    width: float,
) -> Array:
    losses = _losses(xp, x, target, positive_weight, kind, width)
    losses = losses if weight is None else losses * weight
    return losses if reduction == "none" else xp.sum(losses) / (math.prod(losses.shape) if reduction == "mean" else 1)


@kernel(ops.POINTWISE_LOSS_GRADIENT, scratch=_per_element)
def pointwise_loss_gradient(
    xp: Namespace,
    x: Array,
    target: Array,
    weight: Array | None,
    g: Array,
    *,
    kind: str,
    reduction: str,
    width: float,
    shape: Shape,
) -> Array:
    share = g / math.prod(shape) if reduction == "mean" else g
    return _slopes(xp, x, target, kind, width) * (share if weight is None else share * weight)
