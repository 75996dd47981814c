"""Kernels for the cross entropies and accuracy."""

import math
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.ops import losses as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.registry import kernel


def reduced(losses: Array, reduction: str, slope: Array | None) -> Any:
    """The loss from a vector of losses. With their slope, also that of the loss, for which it is scaled in place."""
    loss = losses if reduction == "none" else losses.sum()
    if reduction == "mean":
        loss = loss / len(losses)
        if slope is not None:
            slope /= len(losses)
    return loss if slope is None else (loss, slope)


def _places(xp: Namespace, target: Array, classes: int) -> Array:
    """Where each row's class lies in the flattened scores."""
    indices = checked_indices(xp, target.reshape(-1), classes, wrap=False)
    return indices + xp.arange(0, len(indices) * classes, classes)


def _per_row(scores: Spec, target: Spec, *, result: Spec) -> int:
    return 3 * scores.size * dtypes.widened(result.dtype).itemsize + 40 * math.prod(scores.shape[:-1])


@kernel(ops.CROSS_ENTROPY, ops.CROSS_ENTROPY_KEEPING, scratch=_per_row)
def cross_entropy(
    xp: Namespace, logits: Array, target: Array, *, reduction: str, indexed: bool, keep: bool = False
) -> Any:
    logs, slope = xp.log_softmax(logits, -1).reshape(-1), None
    if indexed:
        places = _places(xp, target, logits.shape[-1])
        losses = -logs[places]
        if keep:
            slope = xp.exp(logs)
            slope[places] -= 1
    else:
        logs = logs.reshape(logits.shape)
        # A class of no weight may be masked with -inf.
        losses = -xp.sum(target * xp.where((target == 0) & (logs == -math.inf), target, logs), axis=-1).reshape(-1)
        if keep:
            slope = xp.exp(logs) * xp.sum(target, axis=-1, keepdims=True) - target
    slope = None if slope is None else slope.reshape(logits.shape)
    return reduced(losses.reshape(logits.shape[:-1]) if reduction == "none" else losses, reduction, slope)


@kernel(ops.CROSS_ENTROPY_FWD, scratch=_per_row)
def cross_entropy_fwd(xp: Namespace, p: Array, target: Array, *, indexed: bool) -> Array:
    floor = xp.full((), ops.SMALLEST_PROBABILITY, p.dtype)
    if indexed:
        return -xp.log(xp.maximum(p.reshape(-1)[_places(xp, target, p.shape[-1])], floor)).reshape(p.shape[:-1])
    return -xp.sum(target / xp.sum(target, axis=-1, keepdims=True) * xp.log(xp.maximum(p, floor)), axis=-1)


@kernel(ops.SOFTMAX_CROSS_ENTROPY_BWD, scratch=_per_row)
def softmax_cross_entropy_bwd(xp: Namespace, p: Array, target: Array, *, indexed: bool) -> Array:
    if not indexed:
        return p - target / xp.sum(target, axis=-1, keepdims=True)
    result = xp.copy(p)
    result.reshape(-1)[_places(xp, target, p.shape[-1])] -= 1
    return result


@kernel(ops.ACCURACY, scratch=lambda logits, labels: logits.nbytes + 24 * logits.size + 48 * labels.size)
def accuracy(
    xp: Namespace, logits: Array, labels: Array, *, axis: int, rows: int, top_k: int, ignore_index: int | None
) -> Array:
    classes = logits.shape[axis]
    scores, labels = xp.moveaxis(logits, axis, -1).reshape(rows, classes), labels.reshape(rows)
    counted = xp.ones((rows,), dtypes.BOOL) if ignore_index is None else xp.not_equal(labels, ignore_index)
    labels = checked_indices(xp, labels * counted, classes, wrap=False)
    own = scores[xp.arange(rows), labels][:, None]
    is_nan, own_is_nan = scores != scores, own != own
    higher, tied = (scores > own) | (is_nan & ~own_is_nan), (scores == own) | (is_nan & own_is_nan)
    ahead = xp.sum(higher | (tied & (xp.arange(classes) < labels[:, None])), axis=1)
    return xp.sum((ahead < top_k) & counted) / xp.sum(counted)
