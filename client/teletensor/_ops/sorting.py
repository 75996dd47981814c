"""Sorting, searching and sets. Functions whose results' shapes depend on the data wait for them."""

from typing import Any, Literal, NamedTuple

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import sorting as ops


class UniqueAllResult(NamedTuple):
    values: Tensor
    indices: Tensor
    inverse_indices: Tensor
    counts: Tensor


class UniqueCountsResult(NamedTuple):
    values: Tensor
    counts: Tensor


class UniqueInverseResult(NamedTuple):
    values: Tensor
    inverse_indices: Tensor


def sort(x: Operand, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """A copy sorted along `axis`; with None, of the flattened elements. NaN counts as the largest."""
    return apply(ops.SORT, x, axis=axis, descending=descending, stable=stable)


@gradient(ops.SORT, keeps="x", takes_complex=True)
def _sort_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: int | None, descending: bool, **_: Any) -> Tensor:
    ranks = argsort(argsort(x, axis, descending=descending), axis, stable=False)
    return xp.take_along_axis(g, ranks, axis=axis or 0).reshape(x.shape)


def argsort(x: Operand, /, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Tensor:
    """The positions that sort `x` along `axis`. With `stable`, equal elements keep their order."""
    return apply(ops.ARGSORT, x, axis=axis, descending=descending, stable=stable)


def searchsorted(
    x1: Operand, x2: Operand, /, side: Literal["left", "right"] = "left", *, sorter: Operand | None = None
) -> Tensor:
    """Where each element of `x2` belongs in the sorted vector `x1`, or in `x1[sorter]`; ties go to `side`."""
    return apply(ops.SEARCHSORTED, x1, x2, sorter, side=side)


def nonzero(x: Operand, /) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements other than zero, in row-major order. Waits."""
    return apply_many(ops.NONZERO, x)


def isin(x1: Operand, x2: Operand, /, *, invert: bool = False) -> Tensor:
    """Whether each element of `x1` equals any of `x2`; with `invert`, none."""
    return apply(ops.ISIN, x1, x2, invert=invert)


def unique_values(x: Operand) -> Tensor:
    """The distinct elements, sorted. Each NaN is distinct. Waits."""
    return apply(ops.UNIQUE_VALUES, x)


def unique_counts(x: Operand) -> UniqueCountsResult:
    """`unique_values`, and how often each occurs."""
    return UniqueCountsResult(*apply_many(ops.UNIQUE_COUNTS, x))


def unique_inverse(x: Operand) -> UniqueInverseResult:
    """`unique_values`, and the indices into them that rebuild `x`."""
    return UniqueInverseResult(*apply_many(ops.UNIQUE_INVERSE, x))


def unique_all(x: Operand) -> UniqueAllResult:
    """`unique_values`, where each first occurs in the flattened `x`, the indices that rebuild `x`, and counts."""
    return UniqueAllResult(*apply_many(ops.UNIQUE_ALL, x))
