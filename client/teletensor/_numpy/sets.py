"""Unique values and sets. All but `isin` wait, since the data decide their results' shapes."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import tensor, tensors
from teletensor._numpy.sorting import is_complex, joint_ranks, ranks
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.spec import normalize_axis

__all__ = ["intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique"]


def _order_of_slices(x: Tensor) -> Tensor:
    """The positions that sort the slices along axis 0. Each step merges pairs of columns into one of ranks."""
    if not x.size:
        return xp.arange(len(x), device=x.device)
    columns = ranks(x.reshape(len(x), -1).mT)
    while len(columns) > 1:
        paired = len(columns) // 2 * 2
        columns = xp.concat([ranks(columns[:paired:2] * len(x) + columns[1:paired:2]), columns[paired:]])
    return xp.argsort(columns[0])


def _run_starts(ordered: Tensor, equal_nan: bool) -> Tensor:
    """Marks the first of each run of equal slices."""
    differs = ordered[1:] != ordered[:-1]
    if ordered.ndim > 1:
        differs = xp.any(differs, tuple(range(1, ordered.ndim)))
    elif equal_nan and ordered.dtype.kind not in "biu":
        differs = differs & ~xp.isnan(ordered[:-1])
    return xp.concat([xp.ones(min(len(ordered), 1), xp.bool, device=ordered.device), differs])


def unique(
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    """The distinct elements, or slices along `axis`, always sorted.

    On request also where each first occurs, the indices that rebuild `ar`, and how often each occurs.
    """
    ar = tensor(ar)
    x = ar.reshape(-1) if axis is None else xp.moveaxis(ar, normalize_axis(axis, ar.ndim), 0)
    if x.ndim > 1 or return_index or return_inverse:
        order = _order_of_slices(x) if x.ndim > 1 else xp.argsort(x, stable=bool(return_index))
        ordered = x[order]
    else:
        ordered = xp.sort(x, stable=False)
    starts = _run_starts(ordered, equal_nan)
    (firsts,) = xp.nonzero(starts)
    results = [xp.ascontiguousarray(xp.moveaxis(ordered[firsts], 0, axis)) if axis else ordered[firsts]]
    if return_index:
        results.append(order[firsts])
    if return_inverse:
        inverse = xp.zeros_like(order)
        inverse[order] = xp.cumulative_sum(starts) - 1
        results.append(inverse.reshape(ar.shape) if axis is None else inverse)
    if return_counts:
        results.append(xp.diff(firsts, append=len(x)))
    return tuple(results) if len(results) > 1 else results[0]


def isin(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Tensor:
    """Whether each of `element` equals any of `test_elements`; with `invert`, none. The hints change no result."""
    if kind not in (None, "sort", "table"):
        raise InvalidArgument(f"isin: kind must be None, sort or table, not {quote(kind)}")
    if kind == "table":
        element, test_elements = tensors(element, test_elements)
        if {element.dtype.kind, test_elements.dtype.kind} - set("biu"):
            raise InvalidArgument("isin: a table holds only integers and bools")
    if is_complex(element) or is_complex(test_elements):
        element, test_elements = tensors(element, test_elements)
        labels, test_elements = joint_ranks(element, test_elements)
        element = xp.where(xp.isnan(element), -1, labels)
    return xp.isin(element, test_elements, invert=invert)


def _as_sets(ar1: Any, ar2: Any, assume_unique: bool) -> list[Tensor]:
    return [x.reshape(-1) if assume_unique else unique(x) for x in tensors(ar1, ar2)]


def intersect1d(ar1: Any, ar2: Any, assume_unique: bool = False, return_indices: bool = False) -> Any:
    """The sorted values that both hold, and on request where they first occur in each."""
    if not return_indices:
        ordered = xp.sort(xp.concat(_as_sets(ar1, ar2, assume_unique)), stable=False)
        return ordered[:-1][ordered[1:] == ordered[:-1]]
    (first, in_first), (second, in_second) = (
        (x.reshape(-1), xp.arange(x.size, device=x.device)) if assume_unique else unique(x, return_index=True)
        for x in tensors(ar1, ar2)
    )
    both = xp.concat([first, second])
    order = xp.argsort(both)
    ordered, origins = both[order], xp.concat([in_first, in_second])[order]
    (pairs,) = xp.nonzero(ordered[1:] == ordered[:-1])
    return ordered[pairs], origins[pairs], origins[pairs + 1]


def union1d(ar1: Any, ar2: Any) -> Tensor:
    """The sorted values that either holds."""
    values: Tensor = unique(xp.concat(tensors(ar1, ar2), axis=None))
    return values


def setdiff1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The values of `ar1` that `ar2` lacks: sorted, or with `assume_unique` in their order."""
    ar1, ar2 = tensors(ar1, ar2)
    values: Tensor = ar1.reshape(-1) if assume_unique else unique(ar1)
    return values[isin(values, ar2, invert=True)]


def setxor1d(ar1: Any, ar2: Any, assume_unique: bool = False) -> Tensor:
    """The sorted values that just one of the two holds."""
    ordered = xp.sort(xp.concat(_as_sets(ar1, ar2, assume_unique)), stable=False)
    starts = _run_starts(ordered, equal_nan=False)
    return ordered[starts & xp.roll(starts, -1)]
