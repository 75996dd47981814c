"""Margins around a tensor. The modes that the op lacks go axis by axis, so corners are made of earlier margins."""

from collections.abc import Callable
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import NeedsHost, tensor
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.spec import normalize_axis

__all__ = ["pad"]

_STATISTICS: dict[str, Callable[..., Tensor]] = {
    "maximum": xp.max,
    "mean": xp.mean,
    "median": xp.median,
    "minimum": xp.min,
}
_OPTIONS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(("edge", "empty", "wrap"), ""),
    **dict.fromkeys(("reflect", "symmetric"), "reflect_type"),
    **dict.fromkeys(_STATISTICS, "stat_length"),
}
"""The one keyword that each mode takes."""


def pad(array: Operand, pad_width: Any, mode: str | Callable[..., Any] = "constant", **kwargs: Any) -> Tensor:
    """A copy with margins. `pad_width` is one width, a pair (before, after), a pair for each axis, or a dict by axis.

    The modes are `constant` (with `constant_values`), `edge`, `empty`, `linear_ramp` (`end_values`), `maximum`, `mean`,
    `median` and `minimum` (`stat_length`), `reflect` and `symmetric` (`reflect_type`), and `wrap`; or a function.
    """
    x = tensor(array, beside=list(kwargs.values()))
    if isinstance(pad_width, dict):
        by_axis = {normalize_axis(axis, x.ndim): np.broadcast_to(width, 2) for axis, width in pad_width.items()}
        pad_width = [by_axis.get(axis, (0, 0)) for axis in range(x.ndim)] or 0
    if callable(mode):
        return _by_function(xp.pad(x, pad_width), _pairs(pad_width, x, "pad_width"), mode, kwargs)
    if not isinstance(mode, str) or mode not in _OPTIONS:
        raise InvalidArgument(f"pad: mode must be one of {', '.join(_OPTIONS)}, not {quote(mode)}")
    option = kwargs.pop(_OPTIONS[mode], None)
    if unused := [name for name, value in kwargs.items() if value is not None or name != "constant_values"]:
        raise InvalidArgument(f"pad: mode {mode} takes no {unused[0]}")
    if mode in ("constant", "empty"):
        return xp.pad(x, pad_width, constant_values=option)
    if _OPTIONS[mode] == "reflect_type" and option not in (None, "even", "odd"):
        raise InvalidArgument(f"pad: reflect_type must be even or odd, not {quote(option)}")
    if mode in ("edge", "wrap", "reflect", "symmetric") and option != "odd":
        return xp.pad(x, pad_width, mode)
    widths = _pairs(pad_width, x, "pad_width")
    if not x.size or not x.ndim or not all(type(width) is int and width >= 0 for pair in widths for width in pair):
        return xp.pad(x, pad_width, "edge")  # There is nothing to compute, or it raises.
    for axis, pair in enumerate(widths):
        lines = xp.moveaxis(x, axis, 0)
        if mode == "linear_ramp":
            ends = xp.broadcast_to(tensor(0 if option is None else option, beside=x), (x.ndim, 2))[axis]
            parts = [_ramp(ends[0], lines[:1], pair[0]), lines, _ramp(ends[1], lines[-1:], pair[1])[::-1]]
        elif mode in _STATISTICS:
            parts = _with_statistics(lines, pair, mode, _pairs(option, x, "stat_length")[axis])
        else:
            parts = [_odd_reflection(lines, *pair, skip=int(mode == "reflect"))]
        x = xp.concat([xp.moveaxis(part, 0, axis) for part in parts], axis)
    return x


def _pairs(given: Any, x: Tensor, name: str) -> list[list[Any]]:
    try:
        pairs: list[list[Any]] = np.broadcast_to(np.asarray(given), (x.ndim, 2)).tolist()
    except ValueError:
        raise InvalidArgument(f"pad: {name} {quote(given)} does not fit shape {x.shape}") from None
    return pairs


def _by_function(padded: Tensor, widths: list[list[int]], function: Callable[..., Any], options: Any) -> Tensor:
    for axis, pair in enumerate(widths):
        lines = xp.moveaxis(padded, axis, -1)
        for index in np.ndindex(lines.shape[:-1]):
            function(lines[(*index, ...)], tuple(pair), axis, options)
    return padded


def _ramp(end: Tensor, edge: Tensor, width: int) -> Tensor:
    exact = xp.result_type(end, edge, xp.float64)
    counts = xp.arange(width, dtype=xp.float64, device=edge.device).reshape(width, *[1] * (edge.ndim - 1))
    rise, gaps = xp.astype(edge, exact) - end, max(width, 1)
    if dtypes.is_inexact(edge.dtype):
        return xp.astype(counts * (rise / gaps) + end, edge.dtype)
    # NumPy divides first if any ramp is flat, which decides to which side of a whole number a value falls.
    values = xp.where(xp.any(rise == 0), counts / gaps * rise, counts * (rise / gaps)) + end
    return xp.astype(values if edge.dtype == xp.bool else xp.floor(values), edge.dtype)


def _with_statistics(lines: Tensor, widths: list[int], mode: str, lengths: list[Any]) -> list[Tensor]:
    if lines.dtype.kind == "c" and mode != "mean":
        raise NeedsHost(f"pad: complex numbers have no {mode}")
    before, after = (len(lines) if length is None else min(round(length), len(lines)) for length in lengths)
    if min(before, after) < 0:
        raise InvalidArgument(f"pad: stat_length must not be negative, but is {lengths}")

    def statistic(part: Tensor) -> Tensor:
        value = _STATISTICS[mode](part, axis=0, keepdims=True)
        return xp.astype(xp.round(value) if lines.dtype.kind in "iu" else value, lines.dtype, copy=False)

    first = statistic(lines[:before])
    last = first if before == after == len(lines) else statistic(lines[len(lines) - after :])
    first, last = (xp.broadcast_to(x, (n, *lines.shape[1:])) for x, n in zip((first, last), widths, strict=True))
    return [first, lines, last]


def _odd_reflection(lines: Tensor, before: int, after: int, *, skip: int) -> Tensor:
    """`skip` is 1 if the edge is not repeated. Each round mirrors as many whole periods as there are by then."""
    if len(lines) == 1:
        return xp.broadcast_to(lines, (before + 1 + after, *lines.shape[1:]))

    def mirrored(inwards: Tensor, count: int) -> Tensor:
        return xp.astype(2 * inwards[:1] - inwards[skip : skip + count], lines.dtype, copy=False)

    period = len(lines) - skip
    while before or after:
        room = (len(lines) - skip) // period * period
        left, right = min(before, room), min(after, room)
        lines = xp.concat([mirrored(lines, left)[::-1], lines, mirrored(lines[::-1], right)])
        before, after = before - left, after - right
    return lines
