"""Medians, quantiles and percentiles. `overwrite_input` allows what none of them needs: the input never changes."""

import math
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy.common import deliver, device_of, tensor
from teletensor._numpy.statistics import aligned_weights
from teletensor._numpy.ufunc_operands import axes_of, weak_or_tensors
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.ops.checks import CHECKED
from teletensor_protocol.ops.rules import reduced_shape, require_kind
from teletensor_protocol.spec import Shape

__all__ = ["median", "nanmedian", "nanpercentile", "nanquantile", "percentile", "quantile"]

_NATIVE = ("linear", "midpoint", "lower", "higher", "nearest")
_PICKING: dict[str, Any] = {
    "lower": lambda n, q: xp.floor((n - 1) * q),
    "higher": lambda n, q: xp.ceil((n - 1) * q),
    "nearest": lambda n, q: xp.round((n - 1) * q),
    "inverted_cdf": lambda n, q: xp.ceil(n * q - 1),
    "closest_observation": lambda n, q: xp.round(n * q) - 1,
}
"""The rank, from zero, of the quantile `q` of `n` elements."""
_BETWEEN: dict[str, Any] = {
    "linear": lambda n, q: (n - 1) * q,
    "midpoint": lambda n, q: (xp.floor((n - 1) * q) + xp.ceil((n - 1) * q)) / 2,
    "averaged_inverted_cdf": lambda n, q: (xp.ceil(n * q - 1) + xp.floor(n * q)) / 2,
    "interpolated_inverted_cdf": lambda n, q: n * q - 1,
    "hazen": lambda n, q: n * q - 0.5,
    "weibull": lambda n, q: n * q + q - 1,
    "median_unbiased": lambda n, q: n * q + (1 + q) / 3 - 1,
    "normal_unbiased": lambda n, q: n * q + q / 4 - 0.625,
}
"""The same for the methods whose rank may lie between two elements."""


def _as_rows(x: Tensor, axes: Shape) -> Tensor:
    """A matrix with a row for each element of the reduction over `axes`."""
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    return xp.permute_dims(x, (*kept, *axes)).reshape(
        [math.prod(x.shape[axis] for axis in part) for part in (kept, axes)]
    )


def _at(rows: Tensor, ranks: Tensor, count: Tensor) -> Tensor:
    return xp.take_along_axis(rows, xp.astype(xp.maximum(xp.minimum(ranks, count - 1), 0), xp.int64))


def _weighted_ranks(weights: Tensor, shares: Tensor, count: Tensor) -> Tensor:
    """For each row and share, the first rank at which the weights so far are more than zero and reach that share."""
    totals = xp.cumulative_sum(weights, 1, dtype=xp.float64)
    valid = xp.all(weights >= 0) & xp.all(xp.isfinite(totals[:, -1:]) & ((totals[:, -1:] > 0) | (count == 0)))
    reached = tensor(totals / totals[:, -1:], shares.dtype if dtypes.is_inexact(shares.dtype) else None)
    ranks = xp.zeros((len(weights), shares.size), xp.int64, device=weights.device)
    for bit in reversed(range(weights.shape[1].bit_length())):
        seen = _at(reached, ranks + (2**bit - 1), count)
        ranks = xp.where((seen < shares) | (seen == 0), ranks + 2**bit, ranks)
    return apply(CHECKED, ranks, valid, message="weights must be finite, not negative, and not all zero")


def _of_rows(rows: Tensor, q: Any, method: str, weights: Tensor | None, skip_nan: bool) -> Tensor:
    """A column for each element of `q`."""
    given = tensor(q, beside=rows).reshape(1, -1)
    shares = tensor(given, xp.float64)
    count = xp.count_nonzero(rows == rows, 1, keepdims=True)
    if type(q) is Tensor:
        count = apply(CHECKED, count, (shares >= 0) & (shares <= 1), message="q must be from 0 to 1")
    if weights is not None:
        order, weights = xp.argsort(rows), xp.where(rows == rows, weights, 0) if skip_nan else weights
        counted = count if skip_nan else xp.full_like(count, rows.shape[1])
        ranks = _weighted_ranks(xp.take_along_axis(weights, order), given, counted)
        values = _at(xp.take_along_axis(rows, order), ranks, count)
    elif method in _PICKING or (method == "linear" and not dtypes.is_inexact(given.dtype)):
        values = _at(xp.sort(rows), _PICKING.get(method, _BETWEEN["linear"])(count, shares), count)
    else:
        dtype = xp.result_type(rows, q) if dtypes.is_inexact(rows.dtype) else dtypes.FLOAT64
        ordered, ranks = xp.sort(tensor(rows, dtype)), _BETWEEN[method](count, shares)
        lower = xp.floor(ranks)
        below, above, share = _at(ordered, lower, count), _at(ordered, lower + 1, count), tensor(ranks - lower, dtype)
        # Stepping from the nearer neighbour keeps the result between the two, in spite of rounding.
        values = xp.where(share < 0.5, below + (above - below) * share, above - (above - below) * (1 - share))
    return values if skip_nan or not dtypes.is_inexact(rows.dtype) else xp.where(count < rows.shape[1], xp.nan, values)


def _quantile(a: Operand, q: Any, axis: Axes, method: str, keepdims: bool, weights: Any, skip_nan: bool) -> Tensor:
    if method not in _PICKING and method not in _BETWEEN:
        raise InvalidArgument(f"method must be one of {', '.join([*_BETWEEN, *_PICKING])}, not {quote(method)}")
    if weights is not None and method != "inverted_cdf":
        raise InvalidArgument(f"only the method inverted_cdf takes weights, not {method}")
    if device_of(q) is None and not np.all((np.asarray(q) >= 0) & (np.asarray(q) <= 1)):
        raise InvalidArgument("quantile: q must be from 0 to 1, or a percentile from 0 to 100")
    if method in _NATIVE and not skip_nan:
        return xp.quantile(a, q, axis, method=method, keepdims=keepdims)
    x, q = weak_or_tensors(tensor(a, beside=[q, weights]), q)
    require_kind(x.dtype, "biuf")
    if skip_nan and not x.size:
        return xp.mean(x, axis, keepdims=keepdims)
    axes = axes_of(axis, x)
    rows = _as_rows(x, axes)
    if not rows.shape[1]:
        raise InvalidArgument(f"there is nothing to choose from along an empty axis of shape {x.shape}")
    if weights is not None:
        weights = _as_rows(xp.broadcast_to(aligned_weights(weights, x, axis), x.shape), axes)
    values = _of_rows(rows, q, method, weights, skip_nan)
    return xp.ascontiguousarray(values.T).reshape((*getattr(q, "shape", ()), *reduced_shape(x.shape, axes, keepdims)))


def _share(percent: Any) -> Any:
    if type(percent) in (int, float):
        return percent / 100
    return np.asarray(percent) / 100 if device_of(percent) is None else tensor(percent) / 100


def _written(result: Tensor, out: Tensor | None) -> Tensor:
    """A single number fills an `out` of any shape."""
    if type(out) is Tensor and not result.ndim:
        result = xp.broadcast_to(result, out.shape)
    return deliver(result, out, casting="unsafe")


def median(
    a: Operand, axis: Axes = None, out: Tensor | None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    """The middle element, or the mean of the middle two. NaN spreads, and the median of nothing is NaN."""
    return deliver(xp.median(a, axis, keepdims=keepdims), out, casting="unsafe")


def nanmedian(
    a: Operand, axis: Axes = None, out: Tensor | None = None, overwrite_input: bool = False, keepdims: bool = False
) -> Tensor:
    """The median of the elements other than NaN."""
    x = tensor(a, beside=out)
    if not x.size or dtypes.kind(x.dtype) != "f":
        return median(x, axis, out, keepdims=keepdims)
    axes = axes_of(axis, x)
    rows = xp.sort(_as_rows(x, axes))
    count = xp.count_nonzero(rows == rows, 1, keepdims=True)
    middle = _at(rows, xp.concat([(count - 1) // 2, count // 2], 1), count)
    values = xp.where(count[:, 0] % 2, middle[:, 0], xp.mean(middle, 1))
    return deliver(values.reshape(reduced_shape(x.shape, axes, keepdims)), out, casting="unsafe")


def quantile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """The values below which the shares `q` of the elements lie. The axes of `q` come first, and NaN spreads.

    `method` is any of NumPy's thirteen, of which `inverted_cdf` takes `weights`.
    """
    return _written(_quantile(a, q, axis, method, keepdims, weights, skip_nan=False), out)


def percentile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """`quantile`, with `q` from 0 to 100."""
    return _written(_quantile(a, _share(q), axis, method, keepdims, weights, skip_nan=False), out)


def nanquantile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """The quantiles of the elements other than NaN."""
    return deliver(_quantile(a, q, axis, method, keepdims, weights, skip_nan=True), out, casting="unsafe")


def nanpercentile(
    a: Operand,
    q: Operand,
    axis: Axes = None,
    out: Tensor | None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: Operand | None = None,
) -> Tensor:
    """The percentiles of the elements other than NaN."""
    return deliver(_quantile(a, _share(q), axis, method, keepdims, weights, skip_nan=True), out, casting="unsafe")
