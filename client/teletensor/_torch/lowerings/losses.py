"""Losses. PyTorch turns cross entropy into `log_softmax` and the negative log-likelihood."""

from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._ops.activations import one_hot
from teletensor._torch import private, strides
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops import criteria as ops

_REDUCTIONS = "none", "mean", "sum"


@lowering(aten.nll_loss_forward.default, aten.nll_loss2d_forward.default)
def nll_loss(logs: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int) -> Any:
    if target.dtype not in (xp.int64, xp.uint8):
        raise InvalidType(f"expected target dtype to be Long or Byte, but got {target.dtype}")
    if logs.ndim == 1:
        loss, total = nll_loss(logs[None], target.reshape(1), weight, reduction or 2, ignore_index)
        return loss, total
    return apply_many(ops.NLL_LOSS, logs, target, weight, reduction=_REDUCTIONS[reduction], ignore_index=ignore_index)


@lowering(aten.nll_loss_backward.default, aten.nll_loss2d_backward.default)
def nll_loss_backward(
    g: Tensor, logs: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignore_index: int, total: Tensor
) -> Tensor:
    if logs.ndim == 1:
        return nll_loss_backward(g, logs[None], target.reshape(1), weight, reduction or 2, ignore_index, total)[0]
    settings: dict[str, Any] = {"reduction": _REDUCTIONS[reduction], "ignore_index": ignore_index}
    return apply(ops.NLL_LOSS_GRADIENT, g, target, weight, classes=logs.shape[1], **settings)


def _like(x: Tensor, result: Tensor) -> Tensor:
    return strides.laid_out(result, strides.order_like(x)) if result.shape == x.shape else result


def _pointwise(kind: str) -> None:
    @lowering(getattr(aten, f"{kind}_loss").default)
    def loss(x: Tensor, target: Tensor, reduction: int, width: float = 0) -> Tensor:
        if kind == "huber" and width <= 0:
            raise InvalidArgument("huber_loss does not support non-positive values for delta.")
        return _like(x, apply(ops.POINTWISE_LOSS, x, target, kind=kind, reduction=_REDUCTIONS[reduction], width=width))

    @lowering(getattr(aten, f"{kind}_loss_backward").default)
    def loss_backward(g: Tensor, x: Tensor, target: Tensor, reduction: int, width: float = 0) -> Tensor:
        settings: dict[str, Any] = {"kind": kind, "reduction": _REDUCTIONS[reduction], "width": width}
        return convert(apply(ops.POINTWISE_LOSS_GRADIENT, x, target, None, g, **settings), x.dtype)


for _kind in ("mse", "smooth_l1", "huber", "soft_margin"):
    _pointwise(_kind)


@lowering(aten.binary_cross_entropy.default)
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int) -> Tensor:
    return _like(x, apply(ops.POINTWISE_LOSS, x, target, weight, kind="bce", reduction=_REDUCTIONS[reduction]))


@lowering(aten.binary_cross_entropy_backward.default)
def binary_cross_entropy_backward(
    g: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int
) -> Tensor:
    return apply(ops.POINTWISE_LOSS_GRADIENT, x, target, weight, g, kind="bce", reduction=_REDUCTIONS[reduction])


@lowering(aten.binary_cross_entropy_with_logits.default)
def binary_cross_entropy_with_logits(x: Tensor, target: Tensor, weight: Any, positive: Any, reduction: int) -> Tensor:
    settings: dict[str, Any] = {"kind": "bce_with_logits", "reduction": _REDUCTIONS[reduction]}
    return _like(x, convert(apply(ops.POINTWISE_LOSS, x, target, weight, positive, **settings), target.dtype))


def _per_row(g: Tensor, x: Tensor, reduction: int) -> Tensor:
    """The gradient of each term of a margin loss."""
    return g.reshape((g.size, 1)) / (x.size if reduction == 1 else (x.shape or (1,))[-1])


@lowering(aten.multi_margin_loss_backward.default)
def multi_margin_loss_backward(
    g: Tensor, x: Tensor, target: Tensor, p: float, margin: float, weight: Tensor | None, reduction: int
) -> Tensor:
    rows, target = x.reshape((target.size, (x.shape or (1,))[-1])), target.reshape((target.size, 1))
    own = one_hot(target[:, 0], rows.shape[1], xp.bool)
    excess = margin - xp.take_along_axis(rows, target, axis=1) + rows
    slopes = xp.where((excess > 0) & ~own, 2 * excess if p == 2 else xp.ones_like(excess), 0)
    slopes = slopes if weight is None else slopes * weight[target]
    return (xp.where(own, -slopes.sum(1, keepdims=True), slopes) * _per_row(g, x, reduction)).reshape(x.shape)


def _margins(x: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """How often each class is listed before the first -1 (N, C, 1), and by how much each unlisted one is too close."""
    if x.ndim > 2 or (x.shape or (1,)) != (target.shape or (1,)):
        raise InvalidArgument(
            f"expected scores (N, C) or (C,) and a target of that shape, not {x.shape}, {target.shape}"
        )
    shape = (1, 1, *x.shape)[-2:]
    rows, target = x.reshape(shape), target.reshape(shape)
    listed = xp.cumulative_sum(target < 0, axis=1) == 0
    times = (one_hot(target + 1, shape[1] + 1, x.dtype)[..., 1:] * listed[:, :, None]).sum(1)
    return times[:, :, None], xp.where(times[:, None] == 0, xp.maximum(1 - rows[:, :, None] + rows[:, None], 0), 0)


@lowering(aten.multilabel_margin_loss_forward.default)
def multilabel_margin_loss(x: Tensor, target: Tensor, reduction: int) -> Any:
    times, excess = _margins(x, target)
    losses = (times * excess).sum((1, 2)) / times.shape[1]
    loss = losses.mean() if reduction == 1 else losses.sum() if reduction or x.ndim < 2 else losses
    return loss, xp.sign(times).reshape(target.shape)


@lowering(aten.multilabel_margin_loss_backward.default)
def multilabel_margin_loss_backward(g: Tensor, x: Tensor, target: Tensor, reduction: int, is_target: Tensor) -> Any:
    times, excess = _margins(x, target)
    counts = times * (excess > 0)
    return ((counts.sum(1) - counts.sum(2)) * _per_row(g, x, reduction)).reshape(x.shape)


@recipe(aten.ctc_loss.IntList, aten.ctc_loss.Tensor)
@recipe(aten.ctc_loss.IntList, aten.ctc_loss.Tensor, key=private.AUTOGRAD_KEY)
def ctc_loss(
    logs: torch.Tensor,
    targets: torch.Tensor,
    lengths: Any,
    counts: Any,
    blank: int = 0,
    reduction: int = 1,
    zero_infinity: bool = False,
) -> Any:
    """PyTorch would read the lengths, and so wait."""
    lengths, counts = (torch.as_tensor(n).to(logs.device).reshape(-1) for n in (lengths, counts))
    batch = logs if logs.ndim == 3 else logs.unsqueeze(1)
    losses = aten._ctc_loss.Tensor(batch, targets.to(logs.device), lengths, counts, blank, zero_infinity)[0]
    if zero_infinity:
        losses = losses.masked_fill(losses == torch.inf, 0)
    if reduction:
        return (losses / counts.clamp_min(1)).mean() if reduction == 1 else losses.sum()
    return losses if logs.ndim == 3 else losses.squeeze(0)


@lowering(aten._ctc_loss.Tensor)
def ctc(logs: Tensor, targets: Tensor, lengths: Tensor, counts: Tensor, blank: int, zero_infinity: bool) -> Any:
    """The second result, which only the backward op reads, is the gradient itself."""
    return apply_many(ops.CTC, logs, targets, lengths, counts, blank=blank)


@lowering(aten._ctc_loss_backward.Tensor)
def ctc_backward(g: Tensor, logs: Tensor, targets: Tensor, lengths: Tensor, *rest: Any) -> Any:
    _, losses, slope, _, zero_infinity = rest
    if zero_infinity:
        return slope * g[:, None]
    undefined = (xp.arange(len(logs), device=g.device)[:, None] < lengths) & (losses == xp.inf)
    return slope * xp.where(undefined, xp.nan, g)[:, :, None]
