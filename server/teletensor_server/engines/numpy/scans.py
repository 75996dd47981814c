"""Running totals that stay accurate, and let other threads run."""

from typing import Any

import numpy as np

from teletensor_protocol.index import along
from teletensor_server.engines.base import Array
from teletensor_server.engines.summation import DOUBLE, RUN, runs

__all__ = ["cumprod", "cumsum"]

_FEW_LINES = 500
"""NumPy keeps the GIL while it scans up to this many lines, however long, unless they are one plain vector."""
_BRIEF_ELEMENTS = 2**20


def _scan_in_double(ufunc: np.ufunc, x: Array, axis: int) -> Array:
    """A block at a time, each going on from the totals of the last."""
    totals: Array = np.empty(x.shape, x.dtype)
    so_far = None
    for run in runs(x.shape[axis], max(2**14 * x.shape[axis] // x.size, 128)):
        block = x[along(axis, run)].astype(DOUBLE[x.dtype])
        if so_far is not None:
            ufunc(first := block[along(axis, slice(1))], so_far, out=first)
        totals[along(axis, run)] = ufunc.accumulate(block, axis, out=block)
        so_far = block[along(axis, slice(-1, None))].copy()
    return totals


def _scan(ufunc: np.ufunc, x: Array, axis: int | None, dtype: Any) -> Array:
    if axis is None:
        x, axis = x.reshape(-1), 0
    if x.size and x.shape[axis] > RUN and x.dtype in DOUBLE and (dtype is None or dtype == x.dtype):
        return _scan_in_double(ufunc, x, axis % x.ndim)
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
