"""Primitives that pick along one axis."""

import numpy as np

from teletensor_protocol.index import along
from teletensor_server.engines.base import Array

__all__ = ["reduce_at", "take"]

_BLOCK = 2**16
"""So many indices at a time, since NumPy holds the GIL through them."""
_UFUNCS: dict[str, np.ufunc] = {"prod": np.multiply, "max": np.maximum, "min": np.minimum}


def take(x: Array, indices: Array, axis: int) -> Array:
    """For checked int64 indices. NumPy's own is quicker, but first copies all of an `x` that is not row-major."""
    if x.flags.c_contiguous:
        return np.take(x, indices, axis)
    return x[along(axis % x.ndim, indices)]


def reduce_at(x: Array, indices: Array, values: Array, reduce: str) -> Array:
    """For vectors, and checked int64 indices that are not negative."""
    result = x.copy()
    for start in range(0, len(indices), _BLOCK):
        _UFUNCS[reduce].at(result, indices[start : start + _BLOCK], values[start : start + _BLOCK])
    return result
