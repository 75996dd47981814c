"""Kernels that sort, and those that build on sorting: searches and sets."""

from teletensor_protocol import dtypes
from teletensor_protocol.ops import sorting as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


@kernel(ops.SORT, scratch=lambda x, *, xp: 2 * x.nbytes + allocated_by(xp.sort, x))
def sort(xp: Namespace, x: Array, *, axis: int, descending: bool, stable: bool, result: Spec) -> Array:
    x = x.reshape(result.shape)
    # Stability is several times slower, and shows only among zeros, whose signs may differ.
    stable = stable and (result.kind == "c" or (result.kind == "f" and xp.may_hold(x == 0)))
    if descending:
        return xp.flip(xp.sort(xp.flip(x, axis), axis=axis, stable=stable), axis)
    return xp.sort(x, axis=axis, stable=stable)


@kernel(ops.ARGSORT, scratch=lambda x, *, xp: 2 * x.nbytes + 16 * x.size + allocated_by(xp.sort, x))
def argsort(xp: Namespace, x: Array, *, axis: int, descending: bool, stable: bool, result: Spec) -> Array:
    x = x.reshape(result.shape)
    if descending:
        # Reversing twice leaves equal elements in their order.
        return x.shape[axis] - 1 - xp.flip(xp.argsort(xp.flip(x, axis), axis=axis, stable=stable), axis)
    return xp.argsort(x, axis=axis, stable=stable)


def _searching_space(x1: Spec, x2: Spec, sorter: Spec | None, *, xp: Namespace) -> int:
    return allocated_by(xp.searchsorted, x1, x2) + (x1.nbytes + 8 * x1.size if sorter else 0)


@kernel(ops.SEARCHSORTED, scratch=_searching_space)
def searchsorted(xp: Namespace, x1: Array, x2: Array, sorter: Array | None, *, side: str) -> Array:
    if sorter is not None:
        x1 = x1[checked_indices(xp, sorter, len(x1), wrap=False)]
    return xp.searchsorted(x1, x2, side=side)


@kernel(ops.ISIN, scratch=lambda x1, x2: 32 * x1.size + 64 * x2.size)
def isin(xp: Namespace, x1: Array, x2: Array, *, invert: bool, result: Spec) -> Array:
    if 0 in x2.shape:
        return xp.full(result.shape, invert, dtypes.BOOL)
    members = xp.sort(x2.reshape(-1))
    # Leaving the last member out of the search keeps every position in range.
    nearest = members[xp.searchsorted(members[:-1], x1.reshape(-1))].reshape(x1.shape)
    return nearest != x1 if invert else nearest == x1


@kernel(ops.NONZERO, scratch=lambda x, *, xp: x.size + allocated_by(xp.count_nonzero, x))
def nonzero(xp: Namespace, x: Array, *, scope: Scope) -> tuple[Array, ...]:
    # Both libraries fill one matrix of positions, whose columns are then copied out.
    scope.reserve(2 * 8 * x.ndim * int(xp.count_nonzero(x)))
    return tuple(xp.nonzero(x))


def _run_starts(xp: Namespace, ordered: Array) -> Array:
    """Marks the first of each run of equal elements. Every NaN is a run of its own, as the standard asks."""
    starts = xp.ones(ordered.shape, dtypes.BOOL)
    starts[1:] = ordered[1:] != ordered[:-1]
    return starts


def _grouping_space(x: Spec, *, fields: tuple[str, ...], xp: Namespace) -> int:
    """Enough for the results too, should all elements differ."""
    return allocated_by(xp.sort, x) + 3 * x.nbytes + x.size * (1 + 40 * len(fields))


@kernel(ops.UNIQUE_VALUES, ops.UNIQUE_COUNTS, ops.UNIQUE_INVERSE, ops.UNIQUE_ALL, scratch=_grouping_space)
def unique(xp: Namespace, x: Array, *, fields: tuple[str, ...]) -> tuple[Array, ...]:
    flat = x.reshape(-1)
    order = xp.argsort(flat, stable="indices" in fields) if "inverse_indices" in fields else None
    ordered = xp.sort(flat) if order is None else flat[order]
    starts = _run_starts(xp, ordered)
    found = {}
    if order is not None:
        inverse = xp.zeros(flat.shape, dtypes.INT64)
        inverse[order] = xp.cumsum(starts, dtype=dtypes.INT64) - 1
        found["inverse_indices"] = inverse.reshape(x.shape)
        if "indices" in fields:
            found["indices"] = order[starts]
    if "counts" in fields:
        bounds = xp.concat([*xp.nonzero(starts), xp.full((1,), len(flat), dtypes.INT64)])
        found["counts"] = bounds[1:] - bounds[:-1]
    return ordered[starts], *(found[field] for field in fields)
