"""Spreads, running totals and differences."""

from functools import partial
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._ops.elementwise.arithmetic import conjugate
from teletensor._ops.gradients import gradient
from teletensor._ops.manipulation import concat, flip, moveaxis, reshape
from teletensor._ops.reductions import mean, unreduce
from teletensor_protocol.index import along
from teletensor_protocol.ops import statistics as ops


def var(x: Operand, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The variance: the squared distances from the mean, summed and divided by their count less `correction`."""
    return apply(ops.VAR, x, axis=axis, correction=correction, keepdims=keepdims)


@gradient(ops.VAR, keeps="x", takes_complex=True)
def _var_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, correction: float, keepdims: bool) -> Tensor:
    deviations = x - mean(x, axis, keepdims=True)
    scale = unreduce(g, axis, keepdims) * (2 / ops.degrees_of_freedom(x.shape, axis, correction))
    return scale * conjugate(deviations)


def std(x: Operand, /, axis: Axes = None, *, correction: float = 0.0, keepdims: bool = False) -> Tensor:
    """The standard deviation: the square root of `var`. Where it is zero, so is its gradient."""
    return apply(ops.STD, x, axis=axis, correction=correction, keepdims=keepdims)


@gradient(ops.STD, keeps="x result", takes_complex=True)
def _std_gradient(g: Tensor, out: Tensor, x: Tensor, **attrs: Any) -> Tensor:
    return _var_gradient(g / xp.where(out == 0, xp.inf, 2 * out), out, x, **attrs)


def cumulative_sum(
    x: Operand, /, axis: int | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """Running sums along `axis`, which a vector may leave out. With `include_initial` they start with a zero."""
    return apply(ops.CUMULATIVE_SUM, x, axis=axis, dtype=dtype, include_initial=include_initial)


@gradient(ops.CUMULATIVE_SUM, takes_complex=True)
def _cumulative_sum_gradient(
    g: Tensor, out: Tensor, x: Tensor, *, axis: int | None, include_initial: bool, **_: Any
) -> Tensor:
    axis = (axis or 0) % g.ndim
    if include_initial:
        g = g[along(axis, slice(1, None))]
    return flip(cumulative_sum(flip(g, axis), axis), axis)


def cumulative_prod(
    x: Operand, /, axis: int | None = None, *, dtype: DTypeLike | None = None, include_initial: bool = False
) -> Tensor:
    """Running products along `axis`, which a vector may leave out. With `include_initial` they start with a one."""
    return apply(ops.CUMULATIVE_PROD, x, axis=axis, dtype=dtype, include_initial=include_initial)


@gradient(ops.CUMULATIVE_PROD, keeps="x", takes_complex=True)
def _cumulative_prod_gradient(
    g: Tensor, out: Tensor, x: Tensor, *, axis: int | None, include_initial: bool, **_: Any
) -> Tensor:
    """Without the usual division by `x`, so that it holds at zeros too."""
    axis = axis or 0
    factors = xp.astype(moveaxis(x, axis, 0) if x.shape else reshape(x, 1), g.dtype, copy=False)
    later = _weighted_tails(moveaxis(g, axis, 0)[int(include_initial) :], factors[1:])
    return moveaxis(cumulative_prod(factors, 0, include_initial=True)[:-1] * later, 0, axis)


def _weighted_tails(terms: Tensor, weights: Tensor) -> Tensor:
    """Solve `tails[i] = terms[i] + weights[i] * tails[i + 1]`, with a reach that doubles at each step."""
    reach = 1
    while reach < len(terms):
        terms = concat([terms[:-reach] + weights * terms[reach:], terms[-reach:]])
        weights = weights[:-reach] * weights[reach:]
        reach *= 2
    return terms


def diff(
    x: Operand, /, n: int = 1, axis: int = -1, *, prepend: Operand | None = None, append: Operand | None = None
) -> Tensor:
    """The differences of neighbours along `axis`, taken `n` times, after joining `prepend` and `append` to `x`."""
    return apply(ops.DIFF, x, prepend, append, axis=axis, n=n)


@gradient(ops.DIFF, takes_complex=True)
def _diff_gradient(g: Tensor, out: Tensor, x: Tensor, prepend: Any, append: Any, *, axis: int, n: int) -> Any:
    if not g.size:
        return None
    axis %= g.ndim
    margin = xp.zeros((*g.shape[:axis], n, *g.shape[axis + 1 :]), g.dtype, device=g.device)
    joined = diff(-g if n % 2 else g, n, axis, prepend=margin, append=margin)
    start = 0 if prepend is None else prepend.shape[axis] if getattr(prepend, "ndim", 0) else 1
    stop = start + x.shape[axis]
    parts = slice(start, stop), slice(start), slice(stop, None)
    return [partial(joined.__getitem__, along(axis, part)) for part in parts]
