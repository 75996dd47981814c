"""Functions that move a number to a nearby one, or hold it within bounds."""

from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient, piecewise_constant
from teletensor_protocol.ops import elementwise as ops


def ceil(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded up."""
    return apply(ops.CEIL, x, out=out)


def floor(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded down."""
    return apply(ops.FLOOR, x, out=out)


def round(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded to the nearest whole number, and halves to the even one."""
    return apply(ops.ROUND, x, out=out)


def trunc(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Each element rounded toward zero."""
    return apply(ops.TRUNC, x, out=out)


piecewise_constant(ops.CEIL, ops.FLOOR, ops.ROUND, ops.TRUNC)


def nextafter(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The next number after `x1` that its dtype can hold, in the direction of `x2`."""
    return apply(ops.NEXTAFTER, x1, x2, out=out)


@gradient(ops.NEXTAFTER)
def _nextafter_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return g


def maximum(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The larger of each pair of elements. NaN spreads."""
    return apply(ops.MAXIMUM, x1, x2, out=out)


@gradient(ops.MAXIMUM, keeps="x1 x2")
def _maximum_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return _share_ties(g, x1 > x2, x1 == x2)


def minimum(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The smaller of each pair of elements. NaN spreads."""
    return apply(ops.MINIMUM, x1, x2, out=out)


@gradient(ops.MINIMUM, keeps="x1 x2")
def _minimum_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return _share_ties(g, x1 < x2, x1 == x2)


def _share_ties(g: Tensor, first_wins: Tensor, tie: Tensor) -> Any:
    first = xp.where(tie, g / 2, xp.where(first_wins, g, 0))
    return first, lambda: g - first


def clip(x: Operand, /, min: Operand | None = None, max: Operand | None = None, *, out: Tensor | None = None) -> Tensor:
    """Each element held between `min` and `max`. NaN spreads, and `max` wins where the bounds cross."""
    if isinstance(x, Tensor) and x.dtype.kind in "iu":
        # As in NumPy, a bound that no element can pass need not fit the dtype.
        limits = np.iinfo(x.dtype)
        min = None if type(min) is int and min < limits.min else min
        max = None if type(max) is int and max > limits.max else max
    return apply(ops.CLIP, x, min, max, out=out)


@gradient(ops.CLIP, keeps="x min result")
def _clip_gradient(g: Tensor, out: Tensor, x: Any, min: Any, max: Any) -> Any:
    free = out == x

    def by_min() -> Tensor:
        return xp.where(~free & (out == min), g, 0)

    def by_max() -> Tensor:
        return xp.where(free if min is None else free | (out == min), 0, g)

    return lambda: xp.where(free, g, 0), by_min, by_max
