"""The reductions that can take their operand a block at a time."""

import math
from typing import Any

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.op import Op
from teletensor_protocol.ops import reductions as ops
from teletensor_protocol.ops.rules import reduced_shape
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array
from teletensor_server.engines.numpy import reductions
from teletensor_server.runtime.fusion.blocks import Blocks

_COMBINE: dict[Op, np.ufunc] = {
    ops.ALL: np.logical_and,
    ops.ANY: np.logical_or,
    ops.MAX: np.maximum,
    ops.MEAN: np.add,
    ops.MIN: np.minimum,
    ops.SUM: np.add,
}
_MAX_SHARED_RESULT = 2**12
"""Elements of a result that many blocks add to, and that each strip therefore has a copy of."""


def _spans_blocks(blocks: Blocks, axes: Shape) -> bool:
    return any(axis <= blocks.axis and blocks.shape[axis] > 1 for axis in axes)


def pays(op: Op, shape: Shape, axes: Shape) -> bool:
    if op not in _COMBINE or not axes:
        return False
    return not _spans_blocks(Blocks(shape), axes) or math.prod(reduced_shape(shape, axes, True)) <= _MAX_SHARED_RESULT


class Reduction:
    def __init__(self, op: Op, blocks: Blocks, axes: Shape, result: Array) -> None:
        self._combine = _COMBINE[op]
        self._axes = axes
        self._count = math.prod(blocks.shape[axis] for axis in axes) if op is ops.MEAN else None
        self._result = result.reshape(reduced_shape(blocks.shape, axes, True))
        self._dtype = dtype = dtypes.widened(result.dtype)
        self._totals = None
        if _spans_blocks(blocks, axes):
            wide = dtypes.promote([dtype, dtypes.FLOAT64]) if dtypes.is_inexact(dtype) else dtype
            self._totals = np.full((blocks.strips, *self._result.shape), self._neutral(wide), wide)

    def _neutral(self, dtype: dtypes.DType) -> Any:
        if self._combine.identity is not None:
            return self._combine.identity
        if dtype.kind in "iu":
            lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
            return lowest if self._combine is np.maximum else highest
        if dtype.kind == "b":
            return self._combine is np.minimum
        return -np.inf if self._combine is np.maximum else np.inf

    def take(self, block: Array, index: tuple[slice, ...], strip: int) -> None:
        reduce = reductions.sum if self._combine is np.add else self._combine.reduce
        part = reduce(block, self._axes, self._dtype, keepdims=True)
        place = tuple(slice(None) if axis in self._axes else cut for axis, cut in enumerate(index))
        if self._totals is None:
            self._write(place, part)
        else:
            total = self._totals[strip][place]
            self._combine(total, part, out=total)

    def finish(self) -> None:
        if self._totals is not None:
            self._write((), self._combine.reduce(self._totals, 0, self._totals.dtype))

    def _write(self, place: tuple[slice, ...], total: Array) -> None:
        self._result[place] = total if self._count is None else total / self._count
