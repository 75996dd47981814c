"""The norm layers. Kernels get the setting `folded`: the shape to see `x` in, with the weights on axis 1."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Float, Int, Ints
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.op import Op
from teletensor_protocol.ops.keeping import Keeping, StandIn
from teletensor_protocol.ops.nn_rules import float_type, require_one_number, require_shape
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec, normalize_axis

DEFAULT_MOMENTUM = 0.9


def _check_eps(eps: float) -> None:
    if not eps >= 0:
        raise InvalidArgument(f"eps must not be negative, but is {eps}")


def _around(x: Spec, axis: int) -> Shape:
    axis = normalize_axis(axis, x.ndim)
    return math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])


def plan_batch_norm(
    x: Spec,
    running_mean: Spec | None,
    running_var: Spec | None,
    weight: Spec | None,
    bias: Spec | None,
    momentum: Spec | None,
    *,
    eps: float,
    axis: int,
    **_: Any,
) -> Plan:
    """All of batch norm's rule but the size of the batch, of which `x` may be only a part."""
    if x.ndim < 2:
        raise InvalidArgument(f"x needs a batch axis and a channel axis, but has shape {x.shape}")
    folded = _around(x, axis)
    if (running_mean is None) != (running_var is None):
        raise InvalidArgument("running_mean and running_var must both be given, or both be None")
    vectors = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    for name, vector in vectors.items():
        if vector is not None and vector.size != folded[1]:
            raise InvalidArgument(
                f"{name} needs {folded[1]} elements for axis {axis} of shape {x.shape}, but has shape {vector.shape}"
            )
        if vector is not None and name.startswith("running"):
            require_kind(vector.dtype, "f", f"values in {name}")
    require_one_number(momentum, "momentum")
    _check_eps(eps)
    dtype = float_type(x, weight, bias)
    wide = dtypes.promote([dtypes.widened(dtype), *([] if running_mean is None else [running_mean.dtype])])
    return Plan.new(x.shape, dtype, [dtype, None, None, dtype, dtype, wide], folded=folded)


def check_batch_size(count: int, unbiased: bool) -> None:
    """Refuse to update the running statistics from `count` values per channel, if that would make them NaN."""
    if count < 1 + unbiased:
        raise InvalidArgument(f"training needs at least {1 + unbiased} values for each channel, but there are {count}")


def _batch_norm(x: Spec, running_mean: Spec | None, *rest: Any, training: bool, unbiased: bool, **attrs: Any) -> Plan:
    plan = plan_batch_norm(x, running_mean, *rest, **attrs)
    if training and running_mean is not None:
        before, _, after = plan.attrs["folded"]
        check_batch_size(before * after, unbiased)
    return plan


def _batch_norm_inference(x: Spec, *vectors: Any, eps: float, axis: int) -> Plan:
    mean, var, weight, bias = vectors
    return plan_batch_norm(x, mean, var, weight, bias, None, eps=eps, axis=axis)


def _layer_norm(x: Spec, weight: Spec | None, bias: Spec | None, *, normalized_shape: Shape, eps: float) -> Plan:
    plan = _over_rows(x, weight, bias, normalized_shape)
    _check_eps(eps)
    return plan


def _over_rows(x: Spec, weight: Spec | None, bias: Spec | None, normalized_shape: Shape) -> Plan:
    rank = len(normalized_shape)
    if not rank or x.shape[-rank:] != normalized_shape:
        raise InvalidArgument(f"normalized_shape {quote(normalized_shape)} must be the last axes of {x.shape}")
    require_shape(weight, normalized_shape, "weight")
    require_shape(bias, normalized_shape, "bias")
    dtype = float_type(x, weight, bias)
    return Plan.new(x.shape, dtype, dtype, folded=(math.prod(x.shape[:-rank]), math.prod(normalized_shape)))


def _per_channel(plan: Plan, *_: Spec | None) -> Spec:
    return Spec.new(plan.attrs["folded"][1:2], dtypes.widened(plan.results[0].dtype))


def _per_row(plan: Plan, *_: Spec | None) -> Spec:
    return Spec.new(plan.attrs["folded"][:1], dtypes.widened(plan.results[0].dtype))


def _gradients(g: Spec, x: Spec, weight: Spec | None, mean: Spec, scale: Spec, folded: Shape, count: int) -> Plan:
    """Those of `x`, the weight and the bias, the last two flat."""
    require_shape(g, x.shape, "g")
    require_shape(weight, folded[1:2], "weight")
    require_shape(mean, (count,), "mean")
    require_shape(scale, (count,), "scale")
    dtype = require_kind(g.dtype, "f")
    wide, vector = dtypes.widened(dtype), Spec.new(folded[1:2], dtypes.widened(dtype))
    return Plan((Spec.new(x.shape, dtype), vector, vector), (dtype, dtype, dtype, wide, wide), {"folded": folded})


def _batch_norm_gradient(g: Spec, x: Spec, weight: Spec | None, mean: Spec, scale: Spec, *, axis: int) -> Plan:
    folded = _around(x, axis)
    return _gradients(g, x, weight, mean, scale, folded, folded[1])


def _layer_norm_gradient(g: Spec, x: Spec, weight: Spec | None, mean: Spec, scale: Spec, *, axis: int) -> Plan:
    rows, length, rest = _around(x, axis)
    return _gradients(g, x, weight, mean, scale, (rows, length * rest), rows)


def _group_norm(x: Spec, weight: Spec | None, bias: Spec | None, *, groups: int, eps: float) -> Plan:
    """The result, and the mean and scale of each group of each example."""
    if x.ndim < 2 or groups < 1 or x.shape[1] % groups:
        raise InvalidArgument(f"groups must divide the channels on axis 1 of {x.shape}, but is {groups}")
    require_shape(weight, x.shape[1:2], "weight")
    require_shape(bias, x.shape[1:2], "bias")
    dtype = float_type(x, weight, bias)
    statistic = Spec.new((x.shape[0], groups), dtypes.widened(dtype))
    return Plan((Spec.new(x.shape, dtype), statistic, statistic), dtype, {"folded": _around(x, 1)})


def _group_norm_gradient(g: Spec, x: Spec, weight: Spec | None, mean: Spec, scale: Spec, *, groups: int) -> Plan:
    forward = _group_norm(x, weight, None, groups=groups, eps=0)
    require_shape(g, x.shape, "g")
    require_shape(mean, forward.results[1].shape, "mean")
    require_shape(scale, mean.shape, "scale")
    vector = Spec.new(x.shape[1:2], forward.results[1].dtype)
    return Plan((forward.results[0], vector, vector), vector.dtype, forward.attrs)


def _row_norm(x: Spec, weight: Spec | None, bias: Spec | None, *, normalized_shape: Shape, eps: float) -> Plan:
    """Layer norm as PyTorch has it: with any `eps`, and with each row's mean and scale, which broadcast to `x`."""
    plan, rank = _over_rows(x, weight, bias, normalized_shape), len(normalized_shape)
    statistic = Spec.new((*x.shape[:-rank], *[1] * rank), dtypes.widened(plan.results[0].dtype))
    return plan._replace(results=(*plan.results, statistic, statistic))


def _rms_norm(x: Spec, weight: Spec | None, *, normalized_shape: Shape, eps: float) -> Plan:
    """The result, and the scale of each row."""
    plan = _row_norm(x, weight, None, normalized_shape=normalized_shape, eps=eps)
    return plan._replace(results=plan.results[:2])


def _rms_norm_gradient(g: Spec, x: Spec, weight: Spec | None, scale: Spec, *, normalized_shape: Shape) -> Plan:
    y, kept = _rms_norm(x, weight, normalized_shape=normalized_shape, eps=0).results
    require_shape(g, x.shape, "g")
    require_shape(scale, kept.shape, "scale")
    return Plan((y, Spec.new(normalized_shape, kept.dtype)), kept.dtype)


class _WritingInTraining(Op):
    def changed(self, specs: Sequence[Spec | None], attrs: Mapping[str, Any], out: Spec | None = None) -> list[int]:
        return [i for i in super().changed(specs, attrs, out) if attrs["training"] or i not in self.writes]


BATCH_NORM = _WritingInTraining(
    "batch_norm",
    _batch_norm,
    "x running_mean!? running_var!? weight? bias? momentum?",
    training=Bool(False),
    eps=Float(1e-5),
    axis=Int(1),
    unbiased=Bool(True),
)
LAYER_NORM = Op("layer_norm", _layer_norm, "x weight? bias?", normalized_shape=Ints(), eps=Float(1e-5))

# Outside training the running statistics have a gradient too, and no by-products are needed.
BATCH_NORM_INFERENCE = StandIn(
    BATCH_NORM, "_batch_norm_inference", _batch_norm_inference, "x mean var weight? bias?", eps=Float(1e-5), axis=Int(1)
)

# The by-products are the mean, and the scale 1 / sqrt(variance + eps).
BATCH_NORM_KEEPING = Keeping(BATCH_NORM, _per_channel, _per_channel)
LAYER_NORM_KEEPING = Keeping(LAYER_NORM, _per_row, _per_row)
BATCH_NORM_GRADIENT = Op("_batch_norm_gradient", _batch_norm_gradient, "g x weight? mean scale", axis=Int())
LAYER_NORM_GRADIENT = Op("_layer_norm_gradient", _layer_norm_gradient, "g x weight? mean scale", axis=Int())

GROUP_NORM = Op("_group_norm", _group_norm, "x weight? bias?", groups=Int(), eps=Float())
GROUP_NORM_GRADIENT = Op("_group_norm_gradient", _group_norm_gradient, "g x weight? mean scale", groups=Int())
ROW_NORM = Op("_row_norm", _row_norm, "x weight? bias?", normalized_shape=Ints(), eps=Float())
RMS_NORM = Op("_rms_norm", _rms_norm, "x weight?", normalized_shape=Ints(), eps=Float())
RMS_NORM_GRADIENT = Op("_rms_norm_gradient", _rms_norm_gradient, "g x weight? scale", normalized_shape=Ints())
