"""Losses and accuracy."""

from typing import Any, NoReturn

import teletensor._ops as xp
from teletensor._core.dispatch import apply, shape_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._core.tracing import is_tracked
from teletensor._ops.activations import log_softmax, one_hot, softmax
from teletensor._ops.gradients import gradient, piecewise_constant
from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Int
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops import losses as ops


def cross_entropy(
    logits: Operand, target: Operand, *, reduction: str = "mean", ignore_index: int | None = None
) -> Tensor:
    """The cross entropy between `target` and the softmax of `logits`, whose last axis holds the classes.

    `target` holds a class index for each row, or weights in the shape of `logits`. `reduction` is `"mean"` or
    `"sum"` over the rows, or `"none"`. A row whose index is `ignore_index` has the loss 0, and is left out of the mean.
    """
    if ignore_index is None:
        return apply(ops.CROSS_ENTROPY, logits, target, reduction=reduction)
    reduction = ops.CROSS_ENTROPY.canonical({"reduction": reduction})["reduction"]
    target = xp.asarray(target, device=logits.device if type(logits) is Tensor and type(target) is not Tensor else None)
    if target.dtype.kind not in "iu" or target.shape == shape_of(logits):
        raise InvalidType("cross_entropy: ignore_index needs a target of class indices")
    counted = target != Int().canonical("cross_entropy: ignore_index", ignore_index)
    losses = xp.where(counted, apply(ops.CROSS_ENTROPY, logits, xp.where(counted, target, 0), reduction="none"), 0)
    if reduction == "none":
        return losses
    total = losses.sum(dtype=dtypes.widened(losses.dtype))
    return (total if reduction == "sum" else total / counted.sum(dtype=total.dtype)).astype(losses.dtype, copy=False)


def _as_weights(target: Any, scores: Tensor) -> Tensor:
    weights = xp.asarray(target, device=scores.device)
    if weights.shape == scores.shape:
        return weights if dtypes.is_inexact(weights.dtype) else weights.astype(scores.dtype)
    return one_hot(weights.reshape(scores.shape[:-1]), scores.shape[-1], scores.dtype)


@gradient(ops.CROSS_ENTROPY_KEEPING, keeps="logits target")
def _cross_entropy_gradient(
    g: Tensor, out: Tensor, logits: Tensor, target: Any, *, kept: tuple[Tensor], reduction: str
) -> Any:
    g = g[..., None] if reduction == "none" else g
    share = logits.shape[-1] / (logits.size or 1) if reduction == "mean" else 1

    def by_logits() -> Tensor:
        if not is_tracked(logits, target):
            return g * kept[0]
        weights = _as_weights(target, logits)
        return g * share * (softmax(logits) * weights.sum(-1, keepdims=True) - weights)

    return by_logits, lambda: g * -share * log_softmax(logits)


def cross_entropy_fwd(p: Operand, target: Operand) -> Tensor:
    """The cross entropy of each row of probabilities, (B, D) or (D,), floored at the smallest normal float32.

    `target` holds indices, or weights in the shape of `p`, which are normalised per row.
    """
    return apply(ops.CROSS_ENTROPY_FWD, p, target)


@gradient(ops.CROSS_ENTROPY_FWD, keeps="p target result")
def _cross_entropy_fwd_gradient(g: Tensor, out: Tensor, p: Tensor, target: Any) -> Any:
    p = xp.astype(p, dtypes.widened(out.dtype), copy=False)
    weights, floored = _as_weights(target, p), xp.maximum(p, ops.SMALLEST_PROBABILITY)
    scaled = -g[..., None] / weights.sum(-1, keepdims=True)
    return (
        lambda: xp.where(p < floored, 0, scaled * weights / floored),
        lambda: scaled * (xp.log(floored) + out[..., None]),
    )


def softmax_cross_entropy_bwd(p: Operand, target: Operand) -> Tensor:
    """`p - target`: the gradient of `cross_entropy_fwd` for the logits whose softmax is `p`, not divided by B."""
    return apply(ops.SOFTMAX_CROSS_ENTROPY_BWD, p, target)


@gradient(ops.SOFTMAX_CROSS_ENTROPY_BWD, keeps={"target": "target"})
def _softmax_cross_entropy_bwd_gradient(g: Tensor, out: Tensor, p: Tensor, target: Any) -> Any:
    def by_weights() -> Any:
        total = target.sum(-1, keepdims=True)
        return ((g * target).sum(-1, keepdims=True) / total - g) / total

    return g, by_weights


def ctc_loss(
    logits: Operand,
    labels: Operand,
    *,
    padding_mask: int = -1,
    input_lengths: Operand | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The connectionist temporal classification loss of unnormalised `logits` (T, N, C), where class 0 is blank.

    Each row of `labels` (N, L) ends at its first `padding_mask`. `input_lengths` (N,) says how many steps of each
    sequence count. `reduction` is `"mean"` or `"sum"` over N, or `"none"`. A target that no alignment can give has
    the loss +inf and a gradient of zero. There is no second derivative.
    """
    return apply(ops.CTC_LOSS, logits, labels, input_lengths, padding_mask=padding_mask, reduction=reduction)


@gradient(ops.CTC_LOSS_KEEPING, keeps="logits")
def _ctc_loss_gradient(g: Tensor, out: Tensor, logits: Tensor, *_: Any, kept: tuple[Tensor], **attrs: Any) -> Any:
    return apply(ops.CTC_LOSS_GRADIENT, g[..., None], kept[0], logits)


@gradient(ops.CTC_LOSS_GRADIENT)
def _ctc_loss_second_gradient(*_: Any) -> NoReturn:
    raise InvalidArgument("ctc_loss has no second derivative; pass its gradient through stop_gradient")


def accuracy(
    logits: Operand, labels: Operand, *, axis: int = -1, top_k: int = 1, ignore_index: int | None = None
) -> Tensor:
    """The share of labels that are among the `top_k` classes along `axis`, as a 0-d float32.

    Labels equal to `ignore_index` are not counted; if none is counted, the result is NaN. As in `argmax`, ties go
    to the lower class and NaN beats every number.
    """
    return apply(ops.ACCURACY, logits, labels, axis=axis, top_k=top_k, ignore_index=ignore_index)


piecewise_constant(ops.ACCURACY)
