"""Losses as PyTorch defines them, each with an op for its gradient."""

from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Choice, Float, Int
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.nn_rules import float_type, require_shape
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Spec, broadcast_shapes, broadcasts_to


def _nll_loss(logs: Spec, target: Spec, weight: Spec | None, *, reduction: str, ignore_index: int) -> Plan:
    """The loss, and the total weight of the targets. Axis 1 holds the classes."""
    require_kind(target.dtype, "iu", "class indices")
    if logs.ndim < 2:
        raise InvalidArgument(f"the scores need a batch axis and a class axis, but have shape {logs.shape}")
    require_shape(target, logs.shape[:1] + logs.shape[2:], f"the target for scores of shape {logs.shape}")
    require_shape(weight, logs.shape[1:2], "weight")
    wide = dtypes.widened(require_kind(logs.dtype, "f", "scores"))
    results = Spec.new(target.shape if reduction == "none" else (), logs.dtype), Spec.new((), logs.dtype)
    return Plan(results, (None, dtypes.INT64, wide))


def _nll_loss_gradient(g: Spec, target: Spec, weight: Spec | None, *, classes: int, **attrs: Any) -> Plan:
    logs = Spec.new((*target.shape[:1], classes, *target.shape[1:]), g.dtype)
    forward = _nll_loss(logs, target, weight, **attrs)
    require_shape(g, forward.results[0].shape, "g")
    return Plan((logs,), forward.casts)


def _pointwise_loss(x: Spec, target: Spec, *factors: Spec | None, reduction: str, width: float, **_: Any) -> Plan:
    shape, dtype = broadcast_shapes(x.shape, target.shape), float_type(x, target)
    for factor in factors:
        if factor is not None and not broadcasts_to(factor.shape, shape):
            raise InvalidArgument(f"shape {factor.shape} does not broadcast to that of the losses, {shape}")
    if not width >= 0:
        raise InvalidArgument(f"the width of the quadratic part must not be negative, but is {width}")
    return Plan.new(shape if reduction == "none" else (), dtype, dtype, shape=shape)


def _pointwise_loss_gradient(x: Spec, target: Spec, weight: Spec | None, g: Spec, **attrs: Any) -> Plan:
    forward = _pointwise_loss(x, target, weight, g, **attrs)
    return Plan((Spec.new(forward.attrs["shape"], forward.results[0].dtype),), forward.casts, forward.attrs)


def _ctc(logs: Spec, targets: Spec, input_lengths: Spec, target_lengths: Spec, *, blank: int) -> Plan:
    """Each sequence's loss, and its gradient. The targets are rows, or lie one after another."""
    if logs.ndim != 3 or not logs.size or not 0 <= blank < logs.shape[2]:
        raise InvalidArgument(f"log_probs must have a shape (T, N, C) with the blank {blank} in C, not {logs.shape}")
    batch = logs.shape[1]
    if targets.ndim != 1 and targets.shape[:-1] != (batch,):
        raise InvalidArgument(f"targets must be a vector, or have shape ({batch}, S), not {targets.shape}")
    for name, lengths in (("input_lengths", input_lengths), ("target_lengths", target_lengths)):
        require_kind(lengths.dtype, "iu", name)
        require_shape(lengths, (batch,), name)
    dtype = require_kind(logs.dtype, "f", "log_probs")
    return Plan((Spec.new((batch,), dtype), Spec.new(logs.shape, dtype)), (None, *[dtypes.INT64] * 3))


_REDUCTION = Choice("mean", "sum", "none")
_NLL: dict[str, Any] = {"reduction": _REDUCTION, "ignore_index": Int()}
_POINTWISE: dict[str, Any] = {"reduction": _REDUCTION, "width": Float(0)}
_KINDS = "mse", "smooth_l1", "huber", "bce", "soft_margin"

CTC = Op("_ctc", _ctc, "log_probs targets input_lengths target_lengths", blank=Int())
NLL_LOSS = Op("_nll_loss", _nll_loss, "logs target weight?", **_NLL)
NLL_LOSS_GRADIENT = Op("_nll_loss_gradient", _nll_loss_gradient, "g target weight?", classes=Int(), **_NLL)
POINTWISE_LOSS = Op(
    "_pointwise_loss",
    _pointwise_loss,
    "x target weight? positive_weight?",
    kind=Choice(*_KINDS, "bce_with_logits"),
    **_POINTWISE,
)
POINTWISE_LOSS_GRADIENT = Op(
    "_pointwise_loss_gradient", _pointwise_loss_gradient, "x target weight? g", kind=Choice(*_KINDS), **_POINTWISE
)
