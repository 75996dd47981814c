"""Running totals that stay accurate, and let other threads run."""

import math
from typing import Any

import numpy as np

from teletensor_protocol.index import along
from teletensor_server.engines.base import Array
from teletensor_server.engines.summation import DOUBLE, RUN, runs

__all__ = ["cumprod", "cumsum"]

_FEW_LINES = 500
"""NumPy keeps the GIL while it scans up to this many lines, however long, unless they are one plain vector."""
_BRIEF_ELEMENTS = 2**20
_WIDE_ROW = 200


def _has_wide_rows(x: Array, axis: int) -> bool:
    return bool(x.size and x.dtype.kind == "f" and x.flags.c_contiguous and math.prod(x.shape[axis:][1:]) >= _WIDE_ROW)


def _scan_by_rows(ufunc: np.ufunc, x: Array, axis: int, totals: Array) -> Array:
    """NumPy goes down one column after another, which takes several times as long for the same values."""
    sources, targets = np.moveaxis(x, axis, 0), np.moveaxis(totals, axis, 0)
    targets[0] = so_far = sources[0]
    for source, target in zip(sources[1:], targets[1:], strict=True):
        so_far = ufunc(so_far, source, target)
    return totals


def _scan_in_double(ufunc: np.ufunc, x: Array, axis: int) -> Array:
    """A block at a time, each going on from the totals of the last."""
    totals: Array = np.empty(x.shape, x.dtype)
    so_far = None
    for run in runs(x.shape[axis], max(2**14 * x.shape[axis] // x.size, 128)):
        block = x[along(axis, run)].astype(DOUBLE[x.dtype])
        if so_far is not None:
            ufunc(first := block[along(axis, slice(1))], so_far, out=first)
        if _has_wide_rows(block, axis):
            _scan_by_rows(ufunc, block, axis, block)
        else:
            ufunc.accumulate(block, axis, out=block)
        totals[along(axis, run)] = block
        so_far = block[along(axis, slice(-1, None))].copy()
    return totals


def _scan(ufunc: np.ufunc, x: Array, axis: int | None, dtype: Any) -> Array:
    if axis is None:
        x, axis = x.reshape(-1), 0
    if x.size and x.shape[axis] > RUN and x.dtype in DOUBLE and (dtype is None or dtype == x.dtype):
        return _scan_in_double(ufunc, x, axis % x.ndim)
    if _has_wide_rows(x, axis) and (dtype is None or dtype == x.dtype):
        return _scan_by_rows(ufunc, x, axis, np.empty_like(x))
    if x.size <= _BRIEF_ELEMENTS or x.size // x.shape[axis] > _FEW_LINES:
        return ufunc.accumulate(x, axis, dtype)
    x = np.asarray(x, ufunc.reduce(np.ones(1, x.dtype)).dtype if dtype is None else dtype)
    totals = np.empty(x.shape, x.dtype)
    sources, targets = np.moveaxis(x, axis, -1), np.moveaxis(totals, axis, -1)
    for line in np.ndindex(sources.shape[:-1]):
        ufunc.accumulate(sources[line], 0, x.dtype, out=targets[line])
    return totals


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    return _scan(np.add, x, axis, dtype)


def cumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    return _scan(np.multiply, x, axis, dtype)
