"""Primitives for dtypes, copies and scattered writes."""

import math
from typing import Any

import numpy as np

from teletensor_protocol.dtypes import DType
from teletensor_server.engines.base import Array

__all__ = ["add_at", "astype", "copy", "copyto", "dtype_of", "fill_where", "set_at"]

_BLOCK = 2**14


def dtype_of(x: Array) -> DType:
    """The NumPy dtype of an array of this engine."""
    dtype: DType = x.dtype
    return dtype


def astype(x: Array, dtype: Any) -> Array:
    """`x` itself if it has that dtype already."""
    return np.asarray(x, dtype)


def copy(x: Array) -> Array:
    return np.array(x, order="C")


def copyto(destination: Array, source: Array) -> None:
    """Broadcasts, and converts between any dtypes."""
    destination[...] = source


def fill_where(x: Array, mask: Array, value: Array) -> None:
    """`x[mask] = value` for a mask of the same shape and a 0-d value."""
    x[mask] = value


def set_at(x: Array, indices: tuple[Array, ...], values: Array) -> None:
    """`x[indices] = values` for checked int64 arrays. Of repeated indices the last one wins."""
    # NumPy writes in the order that the indices and values lie in memory, so "last" needs them row-major.
    x[tuple(np.asarray(index, order="C") for index in indices)] = np.asarray(values, order="C")


def add_at(x: Array, indices: tuple[Array, ...], values: Array) -> None:
    """`x[indices] += values` for checked int64 arrays. A repeated index counts every time."""
    width = math.prod(x.shape[1:])
    if len(indices) > 1 or not 0 < width <= _BLOCK or (x.ndim > 1 and not x.flags.c_contiguous):
        np.add.at(x, indices, values)
        return
    # NumPy's loop for flat operands is several times quicker than its general one, but holds the GIL.
    rows, columns, step = indices[0].reshape(-1, 1), np.arange(width), _BLOCK // width
    values = np.broadcast_to(values, (*indices[0].shape, *x.shape[1:])).reshape(-1, width)
    for start in range(0, len(rows), step):
        block = slice(start, start + step)
        np.add.at(x.reshape(-1), (rows[block] * width + columns).reshape(-1), values[block].reshape(-1))
