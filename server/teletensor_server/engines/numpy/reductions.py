"""Primitives that reduce axes. On small arrays NumPy's functions of these names spend most of their time in Python."""

from typing import Any

import numpy as np

from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates

__all__ = ["argmax", "argmin", "max", "min", "sum"]


def sum(x: Array, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Array:
    return np.add.reduce(x, axis, dtype, keepdims=keepdims)


def max(x: Array, axis: Any = None, keepdims: Any = False) -> Array:
    return np.maximum.reduce(x, axis, keepdims=keepdims)


def min(x: Array, axis: Any = None, keepdims: Any = False) -> Array:
    return np.minimum.reduce(x, axis, keepdims=keepdims)


def _gathered_copy(x: Spec, axis: int | None) -> int:
    """NumPy searches along the last axis of a row-major array, and copies to get one."""
    return 0 if x.is_row_major and axis in (None, -1, x.ndim - 1) and x.kind != "b" else 2 * x.nbytes


argmax, argmin = map(allocates(_gathered_copy), (np.argmax, np.argmin))
