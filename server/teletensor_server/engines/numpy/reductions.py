"""Primitives that reduce axes. On small arrays NumPy's functions of these names spend most of their time in Python."""

import builtins
import math
from typing import Any

import numpy as np

from teletensor_protocol.dtypes import DType
from teletensor_protocol.index import along
from teletensor_protocol.ops.rules import reduced_axes
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates
from teletensor_server.engines.summation import DOUBLE, RUN, runs

__all__ = ["argmax", "argmin", "max", "mean", "min", "prod", "sum"]

_SHORT_ROW = 64


def _axes(x: Array, axis: Any) -> Shape:
    return reduced_axes((axis,) if isinstance(axis, int) else axis, x.ndim)


def _in_sequence(x: Array, axes: Shape) -> int:
    """How many terms NumPy adds one after another. It adds in pairs only along the axes that lie densest in memory."""
    step = builtins.min((stride for stride, length in zip(x.strides, x.shape, strict=True) if length > 1), key=abs)
    lengths, paired = {x.strides[axis]: x.shape[axis] for axis in axes if x.shape[axis] > 1}, 1
    while step and step * paired in lengths:
        paired *= lengths[step * paired]
    return math.prod(x.shape[axis] for axis in axes) // paired


def _sum_in_runs(x: Array, axis: int, keepdims: Any) -> Array:
    """For wide rows, which take several times longer to convert than to add."""
    parts = (np.add.reduce(x[along(axis, run)], axis, keepdims=keepdims) for run in runs(x.shape[axis], RUN // 4))
    total = next(parts).astype(DOUBLE[x.dtype])
    for part in parts:
        total += part
    return total.astype(x.dtype)


def _reduce(ufunc: np.ufunc, x: Array, axis: Any, dtype: Any, keepdims: Any) -> Array:
    if x.size > RUN and (single := x.dtype if dtype is None else dtype) in DOUBLE:
        axes = _axes(x, axis)
        # It never multiplies in pairs, and converts another dtype one buffer after another.
        in_pairs = ufunc is np.add and x.dtype == single
        if (_in_sequence(x, axes) if in_pairs else math.prod(x.shape[axis] for axis in axes)) > RUN:
            if in_pairs and len(axes) == 1 and x.size >= 16 * x.shape[axes[0]]:
                return _sum_in_runs(x, axes[0], keepdims)
            return ufunc.reduce(x, axis, DOUBLE[single], keepdims=keepdims).astype(single)
    return ufunc.reduce(x, axis, dtype, keepdims=keepdims)


def _double_totals(x: Spec, axis: Shape, dtype: DType) -> int:
    terms = math.prod(x.shape[position] for position in axis)
    return 2 * x.size // terms * DOUBLE[dtype].itemsize if terms > RUN and dtype in DOUBLE else 0


@allocates(_double_totals)
def sum(x: Array, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Array:
    if x.size > RUN and x.ndim > 1 and x.shape[-1] <= _SHORT_ROW and x.dtype.char in "fd" and dtype in (None, x.dtype):
        axes = _axes(x, axis)
        if len(axes) == 1 and x.shape[axes[0]] <= RUN and x.flags.c_contiguous:
            # `reduce` starts its inner loop anew for each short row, which takes several times longer than the sum.
            total = np.einsum(x, range(x.ndim), [kept for kept in range(x.ndim) if kept not in axes])
            return np.expand_dims(total, axes) if keepdims else total
    return _reduce(np.add, x, axis, dtype, keepdims)


@allocates(_double_totals)
def prod(x: Array, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Array:
    return _reduce(np.multiply, x, axis, dtype, keepdims)


@allocates(_double_totals)
def mean(x: Array, axis: Any = None, dtype: Any = None, keepdims: Any = False) -> Array:
    """For an inexact dtype."""
    total = sum(x, axis, dtype, keepdims)
    total /= x.size // (total.size or 1)
    return total


def max(x: Array, axis: Any = None, keepdims: Any = False) -> Array:
    return np.maximum.reduce(x, axis, keepdims=keepdims)


def min(x: Array, axis: Any = None, keepdims: Any = False) -> Array:
    return np.minimum.reduce(x, axis, keepdims=keepdims)


def _gathered_copy(x: Spec, axis: int | None) -> int:
    """NumPy searches along the last axis of a row-major array, and copies to get one."""
    return 0 if x.is_row_major and axis in (None, -1, x.ndim - 1) and x.kind != "b" else 2 * x.nbytes


argmax, argmin = map(allocates(_gathered_copy), (np.argmax, np.argmin))
