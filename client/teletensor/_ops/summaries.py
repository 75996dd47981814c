"""Reductions and scans as other frameworks offer them."""

from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._ops.gradients import RULES, gradient
from teletensor._ops.reductions import unreduce
from teletensor_protocol.ops import summaries as ops


def reduce(x: Operand, /, mode: str, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """The reduction that `mode` names, in any case: `sum`, `sum_sqr`, `product`, `min`, `max` or `mean`."""
    return apply(ops.REDUCE, x, mode=mode, axis=axis, keepdims=keepdims)


@gradient(ops.REDUCE, keeps="x result", takes_complex=True)
def _reduce_gradient(g: Tensor, out: Tensor, x: Tensor, *, mode: str, axis: Any, keepdims: bool) -> Any:
    if mode == "sum_sqr":
        return unreduce(2 * g, axis, keepdims) * x
    op = ops.MODES[mode]
    rule = RULES[op]
    assert rule is not None
    return rule.function(g, out, x, **op.canonical({"axis": axis, "keepdims": keepdims}))


def moments(x: Operand, /, axis: Axes = None, keepdims: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the population variance, accurate also when the mean dwarfs the spread."""
    mean, variance = apply_many(ops.MOMENTS, x, axis=axis, keepdims=keepdims)
    return mean, variance


@gradient(ops.MOMENTS, keeps="x result")
def _moments_gradient(gs: Any, outs: Any, x: Tensor, *, axis: Any, keepdims: bool) -> Tensor:
    by_mean, by_variance, mean = (unreduce(y, axis, keepdims) for y in (*gs, outs[0]))
    share = mean.size / (x.size or 1)
    return by_mean * share + (x - mean) * (by_variance * (2 * share))


def cumsum(x: Operand, /, axis: int | None = None, dtype: DTypeLike | None = None) -> Tensor:
    """NumPy's name for `cumulative_sum`. Without an axis it runs over the flattened elements."""
    return xp.cumulative_sum(xp.reshape(x, -1) if axis is None else x, axis=axis, dtype=dtype)
