"""Histograms. They wait only if the data decide the number of bins."""

import builtins
import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import shape_of
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import complex_of, tensor, tensors
from teletensor._numpy.sorting import is_complex
from teletensor._ops.indexing import write_at
from teletensor._wire import sites
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

_ESTIMATORS = ("auto", "doane", "fd", "rice", "scott", "sqrt", "stone", "sturges")


def bincount(x: Any, /, weights: Any = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2, ... occurs in a vector of integers, or the sum of its weights. It waits."""
    if isinstance(x, list | tuple) and not x:
        x = tensor(x, xp.int64, beside=weights)
    return xp.bincount(x, weights, minlength)


def _extremes(x: Tensor) -> Tensor:
    """As few elements as give the same edges as `x`."""
    return xp.stack([xp.min(x), xp.max(x)]) if x.size else x.reshape(0)


def _stone_count(x: Tensor, range: Any) -> int:
    """The number of bins with the least squared error under cross-validation."""
    counts = np.arange(1, max(100, math.isqrt(x.size)) + 1)
    shares = (xp.histogram(x, count, range)[0] / x.size for count in counts.tolist())
    squares = xp.stack([share @ share for share in shares]).numpy()
    best = int(np.argmin((2 - (x.size + 1) * squares) * counts)) + 1
    if best == counts[-1]:
        warnings.warn("the best number of bins may exceed those tried", RuntimeWarning, stacklevel=sites.stacklevel())
    return best


def _bin_width(name: str, x: Tensor, spread: Any, range: Any) -> Any:
    """The statistics stay NumPy scalars of the data's dtype, since their rounding can decide the number of bins."""
    n = x.size
    match name:
        case "sqrt":
            return spread / np.sqrt(n)
        case "sturges":
            return spread / (np.log2(n) + 1)
        case "rice":
            return spread / (2 * n ** (1 / 3))
        case "scott":
            return (24 * math.sqrt(math.pi) / n) ** (1 / 3) * xp.std(x).numpy()[()]
        case "fd":
            lower, upper = xp.quantile(x, [0.25, 0.75]).numpy()
            return 2 * (upper - lower) * n ** (-1 / 3)
        case "stone":
            return spread / _stone_count(x, range)
        case "doane":
            if n < 3:
                return 0
            skew = xp.mean(((x - xp.mean(x)) / xp.std(x)) ** 3).numpy()[()]
            error = np.sqrt(6 * (n - 2) / ((n + 1) * (n + 3)))
            return spread / (1 + np.log2(n) + np.log2(1 + abs(skew) / error))
    fd, sqrt, sturges = (_bin_width(rule, x, spread, range) for rule in ("fd", "sqrt", "sturges"))
    return min(max(fd, sqrt / 2), sturges)


def _estimated_count(name: str, x: Tensor, range: Any, weights: Any) -> int:
    if name not in _ESTIMATORS:
        raise InvalidArgument(f"bins must be a number, edges, or one of {', '.join(_ESTIMATORS)}; not {quote(name)}")
    if weights is not None:
        raise InvalidType("the number of bins cannot be estimated for weighted data")
    whole = x.dtype.kind in "biu"
    x = xp.astype(x, xp.float64) if whole else x
    low, high = xp.histogram(_extremes(x), 1, range)[1].numpy()
    if range is not None:
        low, high = map(float, range)
        low, high = (low - 0.5, high + 0.5) if low == high else (low, high)
        x = x[(x >= low) & (x <= high)]
    if not x.size:
        return 1
    least, most = _extremes(x).numpy()
    width = 0 if least == most else _bin_width(name, x, most - least, range)
    return math.ceil(np.subtract(high, low) / (max(width, 1) if whole else width)) if width else 1


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Tensor, Tensor]:
    """The count of elements in each bin, or the sum of their weights; and the bins' edges.

    `bins` is a vector of edges, a number of equal bins over `range`, or the name of one of NumPy's estimators of
    that number. The last bin includes its upper edge. With `density` the result integrates to 1.
    """
    if isinstance(bins, str):
        a = tensor(a)
        bins = _estimated_count(bins, a, range, weights)
    if not is_complex(weights):
        return xp.histogram(a, bins, range, density, weights)
    a, weights = tensors(a, weights)
    real, edges = xp.histogram(a, bins, range, weights=xp.real(weights))
    sums = complex_of(real, xp.histogram(a, edges, weights=xp.imag(weights))[0])
    return sums / xp.astype(xp.diff(edges), xp.float64) / xp.sum(sums) if density else sums, edges


def histogram_bin_edges(a: Any, bins: Any = 10, range: Any = None, weights: Any = None) -> Tensor:
    """The edges that `histogram` would use."""
    a = tensor(a, beside=(bins, weights))
    if weights is not None and shape_of(weights) != a.shape:
        raise InvalidArgument(f"the weights have shape {shape_of(weights)}, but a has shape {a.shape}")
    if isinstance(bins, str):
        bins = _estimated_count(bins, a, range, weights)
    return xp.histogram(_extremes(a), bins, range)[1]


def _is_listed(bins: Any) -> bool:
    return isinstance(bins, Sequence) or getattr(bins, "ndim", 0) > 0


def _coordinates(sample: Any, beside: Any) -> Tensor:
    """A row for each dimension. A matrix lists points, whereas a sequence lists the coordinates."""
    x = tensor(sample, beside=beside)
    if x.ndim > 2:
        raise InvalidArgument(f"expected a matrix of points, not shape {x.shape}")
    return x.reshape(1, x.size) if x.ndim < 2 else x.mT if hasattr(sample, "shape") else x


def _edges_along(x: Tensor, bins: Any, range: Any) -> Tensor:
    if _is_listed(bins):
        return xp.histogram(x[:0], bins)[1]
    if isinstance(bins, int | float) and bins < 1:
        raise InvalidArgument(f"each dimension needs at least one bin, not {bins}")
    ends = _extremes(x) if range is None else x[:0]
    return xp.histogram(ends if ends.size else xp.astype(ends, xp.float64), bins, range)[1]


def histogramdd(
    sample: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Tensor, list[Tensor]]:
    """The float64 histogram of points in several dimensions, and the edges along each."""
    coordinates = _coordinates(sample, (bins, weights))
    rank, size = coordinates.shape
    bins = bins if _is_listed(bins) else [bins] * rank
    range = [None] * rank if range is None else range
    if not rank or len(bins) != rank or len(range) != rank:
        raise InvalidArgument(f"bins and range need an entry for each of the {rank} dimensions")
    weights = 1.0 if weights is None else tensor(weights, beside=coordinates)
    if type(weights) is Tensor and weights.shape != (size,):
        raise InvalidArgument(f"the weights have shape {weights.shape}, but there are {size} points")

    edges = list(map(_edges_along, coordinates, bins, range))
    # The first and the last slot along each axis take what lies outside.
    slots = tuple(
        xp.searchsorted(limits, x, "right") - xp.astype(x == limits[-1], xp.int64)
        for x, limits in zip(coordinates, edges, strict=True)
    )
    counts = xp.zeros([limits.size + 1 for limits in edges], device=coordinates.device)
    counts = xp.copy(write_at(INCR_SUBTENSOR, counts, slots, weights)[(slice(1, -1),) * rank])
    if density:
        total = xp.sum(counts)
        for axis in builtins.range(rank):
            counts = counts / xp.diff(edges[axis])[(..., *[None] * (rank - 1 - axis))]
        counts = counts / total
    return counts, edges


def histogram2d(
    x: Any, y: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None
) -> tuple[Tensor, Tensor, Tensor]:
    """The float64 histogram of points in a plane, with `x` along axis 0, and the edges along both axes."""
    if _is_listed(bins) and len(bins) > 2:
        bins = [bins, bins]
    points = xp.stack([tensor(part, beside=(x, y, bins, weights)) for part in (x, y)], axis=-1)
    counts, (x_edges, y_edges) = histogramdd(points, bins, range, density, weights)
    return counts, x_edges, y_edges
