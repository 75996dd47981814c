"""Kernels that pick elements by their rank."""

import math

from teletensor_protocol import dtypes
from teletensor_protocol.ops import ranks as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.checks import require
from teletensor_server.kernels.registry import kernel


def _sorted_rows(xp: Namespace, x: Array, axes: Shape) -> Array:
    """A matrix with a sorted row for each element of the reduction over `axes`."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [math.prod(x.shape[axis] for axis in group) for group in (kept, axes)]
    return xp.sort(xp.permute_dims(x, (*kept, *axes)).reshape(shape), axis=-1)


def _spread_nan(xp: Namespace, values: Array, rows: Array) -> Array:
    last = rows[:, -1:]
    return xp.where(last != last, last, values)


def _sorting_scratch(x: Spec, q: Spec | None = None, *, result: Spec, xp: Namespace) -> int:
    """The rows before and after sorting; then the interpolation."""
    return 2 * x.nbytes + allocated_by(xp.sort, x) + 8 * x.dtype.itemsize * result.size + (64 * q.size if q else 0)


@kernel(ops.MEDIAN, scratch=_sorting_scratch)
def median(xp: Namespace, x: Array, *, axis: Shape, result: Spec) -> Array:
    if 0 in x.shape:
        return xp.full(result.shape, math.nan, x.dtype)
    rows = _sorted_rows(xp, x, axis)
    half, odd = divmod(rows.shape[1], 2)
    middle = xp.mean(rows[:, half + odd - 1 : half + 1], axis=1, keepdims=True)
    return _spread_nan(xp, middle, rows).reshape(result.shape)


@kernel(ops.QUANTILE, scratch=_sorting_scratch)
def quantile(xp: Namespace, x: Array, q: Array, *, axis: Shape, method: str, result: Spec) -> Array:
    if not require(xp, valid := (q >= 0) & (q <= 1), "q must be from 0 to 1"):
        q = xp.where(valid, q, 0)
    rows = _sorted_rows(xp, x, axis)
    last = rows.shape[1] - 1
    places = q.reshape(-1) * last

    def at(ranks: Array) -> Array:
        return xp.take(rows, xp.astype(ranks, dtypes.INT64), 1)

    if method in ops.INTERPOLATING:
        lower = xp.floor(places)
        share = xp.astype(places - lower if method == "linear" else xp.ceil(places - lower) / 2, x.dtype)
        below, above = at(lower), at(xp.where(lower < last, lower + 1, lower))
        # Stepping from the nearer neighbour keeps the result between the two, in spite of rounding.
        values = xp.where(share < 0.5, below + (above - below) * share, above - (above - below) * (1 - share))
    else:
        values = at({"lower": xp.floor, "higher": xp.ceil, "nearest": xp.round}[method](places))
    return xp.swapaxes(_spread_nan(xp, values, rows), 0, 1).reshape(result.shape)


def _top_k_scratch(x: Spec, *, result: Spec) -> int:
    """A partitioned copy, or else masks and running counts; then the sorting of those chosen."""
    return 28 * x.size + 64 * result.size


@kernel(ops.TOP_K, scratch=_top_k_scratch)
def top_k(xp: Namespace, x: Array, *, k: int, axis: int, result: Spec) -> tuple[Array, Array]:
    """Neither library's own selection says which of equal elements it takes, so only its threshold is used."""
    if not result.size:
        return xp.zeros(result.shape, x.dtype), xp.zeros(result.shape, dtypes.INT64)
    x = xp.swapaxes(x, axis, -1)
    threshold = xp.kth_largest(x, k)
    is_nan, at_nan = x != x, threshold != threshold
    above = (x > threshold) | (is_nan & ~at_nan)
    tied = (x == threshold) | (is_nan & at_nan)
    # The ties are counted through all the rows at once, since along an axis of a matrix NumPy holds the GIL.
    ties = xp.cumsum(xp.astype(tied, dtypes.INT64).reshape(-1), axis=0).reshape(x.shape)
    earlier = ties[..., -1:] - xp.sum(tied, axis=-1, keepdims=True)
    chosen = above | (tied & (ties <= earlier + k - xp.sum(above, axis=-1, keepdims=True)))
    # A stable sort of them from last to first, read backwards, leaves equal ones in their own order.
    indices = xp.flip((xp.first_true(chosen.reshape(-1), result.size) % x.shape[-1]).reshape(*x.shape[:-1], k), -1)
    order = xp.flip(xp.argsort(xp.take_along_axis(x, indices, -1), axis=-1, stable=True), -1)
    indices = xp.take_along_axis(indices, order, -1)
    return xp.swapaxes(xp.take_along_axis(x, indices, -1), axis, -1), xp.swapaxes(indices, axis, -1)
