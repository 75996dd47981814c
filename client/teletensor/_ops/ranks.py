"""Functions that pick elements by their rank."""

import math
from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor._ops.indexing import write_at
from teletensor._ops.selection import index_along_axis
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import ranks as ops
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR
from teletensor_protocol.spec import Shape, normalize_axes


def median(x: Operand, /, axis: int | Sequence[int] | None = None, *, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the middle two. NaN spreads, and the median of nothing is NaN."""
    return apply(ops.MEDIAN, x, axis=axis, keepdims=keepdims)


@gradient(ops.MEDIAN, keeps="x")
def _median_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Shape | None, **_: Any) -> Any:
    return _quantile_gradient(g, out, x, 0.5, axis=axis, method="linear")[:1] if x.size else None


def quantile(
    x: Operand,
    /,
    q: Operand,
    axis: int | Sequence[int] | None = None,
    *,
    method: str = "linear",
    keepdims: bool = False,
) -> Tensor:
    """The values below which the shares `q` of the elements lie. The axes of `q` come first, and NaN spreads.

    `method` says what lies between two elements: `linear`, `midpoint`, `lower`, `higher` or `nearest`.
    """
    if isinstance(q, int | float) and not 0 <= q <= 1:
        raise InvalidArgument("quantile: q must be from 0 to 1")
    return apply(ops.QUANTILE, x, q, axis=axis, method=method, keepdims=keepdims)


@gradient(ops.QUANTILE, keeps="x q")
def _quantile_gradient(g: Tensor, out: Tensor, x: Any, q: Any, *, axis: Shape | None, method: str, **_: Any) -> Any:
    x, q = xp.asarray(x, device=g.device), xp.asarray(q, xp.float64, device=g.device)
    axes = normalize_axes(axis, x.ndim)
    order = [*(position for position in range(x.ndim) if position not in axes), *axes]
    moved, length = xp.permute_dims(x, order), math.prod(x.shape[position] for position in axes)
    rows = moved.reshape(x.size // length, length)
    g = g.reshape(q.size, len(rows)).T
    places = q.reshape(-1) * (length - 1)

    # Each result is `below + share * (above - below)`, for two elements of its row.
    if method in ops.INTERPOLATING:
        lower = xp.floor(places)
        share = places - lower if method == "linear" else xp.ceil(places - lower) / 2
    else:
        lower = {"lower": xp.floor, "higher": xp.ceil, "nearest": xp.round}[method](places)
        share = xp.zeros_like(places)
    ranked, ranks = xp.argsort(rows), xp.astype(lower, xp.int64)
    below, above = xp.take(ranked, ranks, 1), xp.take(ranked, xp.minimum(ranks + 1, length - 1), 1)

    def by_x() -> Tensor:
        index = index_along_axis(xp.concat([below, above], 1), rows, 1)
        spread = write_at(INCR_SUBTENSOR, xp.zeros_like(rows), index, xp.concat([g * (1 - share), g * share], 1))
        return xp.permute_dims(spread.reshape(moved.shape), sorted(range(x.ndim), key=order.__getitem__))

    def by_q() -> Tensor:
        values = xp.astype(rows, g.dtype, copy=False)
        gaps = xp.take_along_axis(values, above) - xp.take_along_axis(values, below)
        return (xp.sum(g * gaps, axis=0) * (length - 1)).reshape(q.shape)

    return by_x, by_q if method == "linear" else None


def top_k(x: Operand, /, k: int, axis: int = -1) -> tuple[Tensor, Tensor]:
    """The `k` largest elements along `axis`, largest first, and their indices.

    Of equal elements the earlier comes first. NaN counts as the largest of all.
    """
    values, indices = apply_many(ops.TOP_K, x, k=k, axis=axis)
    return values, indices


@gradient(ops.TOP_K, keeps="result")
def _top_k_gradient(gs: Any, outs: Any, x: Tensor, *, axis: int, **_: Any) -> Tensor:
    return write_at(INCR_SUBTENSOR, xp.zeros_like(x), index_along_axis(outs[1], x, axis), gs[0])
