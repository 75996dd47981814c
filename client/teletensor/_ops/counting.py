"""Functions that count elements into bins."""

from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.ops import counting as ops


def bincount(x: Operand, /, weights: Operand | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its weights. It waits."""
    return apply(ops.BINCOUNT, x, weights, minlength=minlength)


@gradient(ops.BINCOUNT, keeps="x")
def _bincount_gradient(g: Tensor, out: Tensor, x: Tensor, weights: Tensor, **_: Any) -> Any:
    return None, xp.take(g, xp.astype(x, xp.int64, copy=False))


def histogram(
    x: Operand,
    /,
    bins: Operand = 10,
    range: Sequence[Operand] | Tensor | None = None,
    density: bool | None = False,
    weights: Operand | None = None,
) -> tuple[Tensor, Tensor]:
    """The count of elements in each bin, or the sum of their weights; and the bins' edges.

    `bins` is a vector of edges, or the number of equal bins over `range`, which by default spans the values.
    The last bin includes its upper edge. With `density` the result integrates to 1.
    """
    if range is not None and not (hasattr(range, "__len__") and len(range) == 2):
        raise InvalidArgument(f"histogram: a range is two numbers, not {quote(range)}")
    listed = (isinstance(bins, Sequence) and not isinstance(bins, str)) or getattr(bins, "ndim", 0) > 0
    edges, settings = (bins, {}) if listed else (None, {"bins": bins})
    ends = () if range is None else range
    counts, edges = apply_many(
        ops.HISTOGRAM, x, edges, weights, *ends, device=None, density=density or False, **settings
    )
    return counts, edges


@gradient(ops.HISTOGRAM, keeps="x weights result")
def _histogram_gradient(
    gs: Any, outs: Any, x: Tensor, given: Any, weights: Any, low: Any, high: Any, *, bins: int, density: bool
) -> Any:
    """A value's bin is piecewise constant, so `x` matters only where its extremes place the edges."""
    (g, by_edges), (counts, edges) = gs, outs
    widths = edges[1:] - edges[:-1]
    if density:
        thinning = g * counts / widths
        by_edges = by_edges + xp.pad(thinning, (0, 1)) - xp.pad(thinning, (1, 0))

    def by_weights() -> Tensor:
        slots = xp.searchsorted(edges, x, side="right") - xp.astype(x == edges[-1], xp.int64)
        if not density:
            return xp.take(xp.pad(g, 1), slots)
        total = xp.sum(xp.where((slots > 0) & (slots < edges.size), weights, 0))
        return xp.take(xp.pad(g / widths - xp.sum(g * counts), 1), slots) / total

    if given is not None:
        return None, by_edges, by_weights
    by_high = xp.sum(by_edges * xp.arange(bins + 1, dtype=xp.float64, device=edges.device)) / bins
    by_low = xp.sum(by_edges) - by_high

    def by_extremes() -> Tensor:
        lowest, highest = (xp.astype(x == extreme(x), by_low.dtype) for extreme in (xp.min, xp.max))
        return lowest * (by_low / xp.sum(lowest)) + highest * (by_high / xp.sum(highest))

    return by_extremes if low is None and isinstance(x, Tensor) and x.size else None, None, by_weights, by_low, by_high
