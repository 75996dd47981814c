"""Kernels that count elements into bins."""

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import counting as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


@kernel(ops.BINCOUNT, scratch=lambda x, weights: 24 * x.size)
def bincount(xp: Namespace, x: Array, weights: Array | None, *, minlength: int, scope: Scope) -> Array:
    lowest, highest = (int(xp.min(x)), int(xp.max(x))) if len(x) else (0, -1)
    if lowest < 0:
        raise InvalidArgument(f"only values of 0 or more can be counted, not {lowest}")
    scope.reserve(8 * max(highest + 1, minlength))
    return xp.bincount(xp.astype(x, dtypes.INT64), weights, minlength)


def _even_edges(xp: Namespace, x: Array, bins: int, low: float | None, high: float | None) -> HostArray:
    """NumPy places them for every engine, so that all agree on which side of an edge a value lies."""
    bounds = None if low is None or high is None else (low, high)
    extremes = [float(xp.min(x)), float(xp.max(x))] if len(x) and bounds is None else []
    try:
        return np.histogram_bin_edges(np.array(extremes, xp.dtype_of(x)), bins, bounds)
    except ValueError as error:
        raise InvalidArgument(str(error)) from None


def _histogram_scratch(x: Spec, *_: Spec | None, result: Spec) -> int:
    """Flat copies of the values and weights and each one's bin; and the edges on their way to the device."""
    return 48 * (x.size + result.size)


@kernel(ops.HISTOGRAM, scratch=_histogram_scratch)
def histogram(
    xp: Namespace,
    x: Array,
    edges: Array | None,
    weights: Array | None,
    low: float | None,
    high: float | None,
    *,
    bins: int,
    density: bool,
) -> tuple[Array, Array]:
    x = x.reshape(-1)
    if edges is None:
        edges = xp.asarray(_even_edges(xp, x, bins, low, high), x.dtype)
    limits = xp.astype(edges, x.dtype)
    if not xp.all(limits[:-1] <= limits[1:]):
        raise InvalidArgument("the edges must be in rising order")
    # The first and the last slot take what lies outside, NaN too. The last bin includes its upper edge.
    slots = xp.searchsorted(limits, x, side="right")
    slots -= xp.astype(x == limits[-1], dtypes.INT64)
    counts = xp.bincount(slots, None if weights is None else weights.reshape(-1), len(edges) + 1)[1:-1]
    if density:
        counts, exact = xp.astype(counts, dtypes.FLOAT64), xp.astype(edges, dtypes.FLOAT64)
        counts = counts / (exact[1:] - exact[:-1]) / xp.sum(counts)
    return counts, edges
