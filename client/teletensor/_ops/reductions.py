"""Functions that reduce axes. `axis=None` reduces all of them, and `axis=()` none."""

import math
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import reductions as ops
from teletensor_protocol.ops.rules import reduced_axes


def unreduce(y: Tensor, axis: tuple[int, ...] | None, keepdims: bool) -> Tensor:
    """The result of a reduction, or its gradient, in a shape that broadcasts against the operand."""
    return y if keepdims or not axis or not y.shape else xp.expand_dims(y, axis)


def sum(x: Operand, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """The sum of the elements. Integers and bools add up in 64 bits unless `dtype` says otherwise."""
    return apply(ops.SUM, x, axis=axis, dtype=dtype, keepdims=keepdims)


@gradient(ops.SUM, takes_complex=True)
def _sum_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, keepdims: bool, **_: Any) -> Tensor:
    return unreduce(g, axis, keepdims)


def prod(x: Operand, /, axis: Axes = None, *, dtype: DTypeLike | None = None, keepdims: bool = False) -> Tensor:
    """The product of the elements. Integers and bools multiply in 64 bits unless `dtype` says otherwise."""
    return apply(ops.PROD, x, axis=axis, dtype=dtype, keepdims=keepdims)


@gradient(ops.PROD, keeps="x", takes_complex=True)
def _prod_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, keepdims: bool, **_: Any) -> Tensor:
    """The product of the factors before each, times that of those after it: `out / x` would fail at zeros."""

    def before(factors: Tensor) -> Tensor:
        return xp.cumulative_prod(factors, 0, dtype=g.dtype, include_initial=True)[:-1]

    axes = reduced_axes(axis, x.ndim)
    front = tuple(range(len(axes)))
    moved = xp.moveaxis(x, axes, front)
    factors = moved.reshape(math.prod(moved.shape[: len(axes)]), out.size)
    others = before(factors) * before(factors[::-1])[::-1]
    return unreduce(g, axis, keepdims) * xp.moveaxis(others.reshape(moved.shape), front, axes)


def mean(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The arithmetic mean; float64 for integers, and NaN of no elements."""
    return apply(ops.MEAN, x, axis=axis, keepdims=keepdims)


@gradient(ops.MEAN, takes_complex=True)
def _mean_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, keepdims: bool) -> Tensor:
    return unreduce(g * (out.size / (x.size or 1)), axis, keepdims)


def max(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The largest element. NaN spreads."""
    return apply(ops.MAX, x, axis=axis, keepdims=keepdims)


def min(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """The smallest element. NaN spreads."""
    return apply(ops.MIN, x, axis=axis, keepdims=keepdims)


@gradient(ops.MAX, ops.MIN, keeps="x result")
def _extreme_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, keepdims: bool) -> Tensor:
    winners = xp.astype(x == unreduce(out, axis, keepdims), g.dtype)
    return winners * (unreduce(g, axis, keepdims) / sum(winners, axis, keepdims=True))


def argmax(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first largest element, or of the first NaN."""
    return apply(ops.ARGMAX, x, axis=axis, keepdims=keepdims)


def argmin(x: Operand, /, axis: int | None = None, *, keepdims: bool = False) -> Tensor:
    """The position of the first smallest element, or of the first NaN."""
    return apply(ops.ARGMIN, x, axis=axis, keepdims=keepdims)


def any(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether any element is other than zero."""
    return apply(ops.ANY, x, axis=axis, keepdims=keepdims)


def all(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """Whether every element is other than zero."""
    return apply(ops.ALL, x, axis=axis, keepdims=keepdims)


def count_nonzero(x: Operand, /, axis: Axes = None, *, keepdims: bool = False) -> Tensor:
    """How many elements are other than zero."""
    return apply(ops.COUNT_NONZERO, x, axis=axis, keepdims=keepdims)
