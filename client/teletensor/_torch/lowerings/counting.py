"""Ops that count elements, or find the distinct ones. Those whose shapes depend on the values wait."""

import math
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops.indexing import write_at
from teletensor._torch.checks import checked, require
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import widened
from teletensor_protocol.ops.indexing import ACCUMULATE

_Tensors = tuple[Tensor, ...]


def _wanted(values: Tensor, *optional: tuple[Tensor, bool]) -> _Tensors:
    return values, *(x if wanted else xp.zeros(0, xp.int64, device=x.device) for x, wanted in optional)


@lowering(aten._unique2.default)
def unique(x: Tensor, sorted: bool, with_inverse: bool, with_counts: bool) -> _Tensors:
    values, _, inverse, counts = xp.unique_all(x)
    return _wanted(values, (inverse, with_inverse or with_counts), (counts, with_counts))


@lowering(aten._unique.default)
def unique_without_counts(x: Tensor, sorted: bool, with_inverse: bool) -> _Tensors:
    return unique(x, sorted, with_inverse, False)[:2]


def _slices(x: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    moved = xp.moveaxis(x, dim, 0)
    require(0 not in moved.shape[1:], "there are empty dimensions that are not selected, so unique cannot be applied")
    return moved.reshape(len(moved), math.prod(moved.shape[1:]))


@lowering(aten.unique_dim.default)
def unique_dim(x: Tensor, dim: int, sorted: bool, with_inverse: bool, with_counts: bool) -> _Tensors:
    """Neighbouring columns are replaced by the rank of their pair, until one is left."""
    ranks = xp.unique_inverse(_slices(x, dim))[1]
    while ranks.shape[1] > 1:
        ranks = xp.pad(ranks, ((0, 0), (0, ranks.shape[1] % 2)))
        ranks = xp.unique_inverse(ranks[:, ::2] * x.size + ranks[:, 1::2])[1]
    _, first, inverse, counts = xp.unique_all(ranks[:, 0])
    return xp.take(x, first, dim), inverse, counts


@lowering(aten.unique_dim_consecutive.default)
def unique_dim_consecutive(x: Tensor, dim: int, with_inverse: bool = True, with_counts: bool = True) -> _Tensors:
    rows = _slices(x, dim)
    starts = xp.ones(len(rows), xp.bool, device=x.device)
    starts[1:] = xp.any(rows[1:] != rows[:-1], 1)
    (first,) = xp.nonzero(starts)
    return xp.take(x, first, dim), xp.cumulative_sum(starts) - 1, xp.diff(first, append=len(rows))


@lowering(aten.unique_consecutive.default)
def unique_consecutive(x: Tensor, with_inverse: bool, with_counts: bool, dim: int | None) -> _Tensors:
    if dim is not None and (x.ndim or dim not in (0, -1)):
        return unique_dim_consecutive(x, dim)
    values, inverse, counts = unique_dim_consecutive(x.reshape(-1), 0)
    return _wanted(values, (inverse.reshape(x.shape), with_inverse), (counts, with_counts))


@lowering(aten.bincount.default)
def bincount(x: Tensor, weights: Tensor | None, minlength: int) -> Tensor:
    if weights is None or not x.size:
        return xp.bincount(x, minlength=minlength)
    totals = xp.bincount(x, convert(weights, xp.float64), minlength)
    return convert(totals, xp.float32) if weights.dtype == xp.float32 else totals


@lowering(aten.histc.default)
def histc(x: Tensor, bins: int, least: Any, most: Any) -> Tensor:
    """Equal bounds stand for the extremes of the values."""
    require(bins > 0 and least <= most, "expected some bins, and a max that is not below min")
    values = convert(x, widened(x.dtype) if x.dtype.kind not in "biu" else xp.float64).reshape(-1)
    low, high = (xp.full((), bound, values.dtype, device=x.device) for bound in (least, most))
    if least == most and x.size:
        low, high = xp.min(values), xp.max(values)
    low, high = xp.where(low == high, low - 1, low), xp.where(low == high, high + 1, high)
    width = checked(high - low, xp.isfinite(low) & xp.isfinite(high), "the range of the histogram is not finite")
    places = xp.where((values >= low) & (values <= high), xp.minimum((values - low) * bins / width, bins - 1), bins)
    counts = xp.zeros(bins + 1, xp.int64, device=x.device)
    write_at(ACCUMULATE, counts, convert(places, xp.int64), 1)
    return xp.astype(counts[:-1], x.dtype)
