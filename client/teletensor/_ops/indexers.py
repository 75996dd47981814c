"""Helpers that give an index another meaning, or return a changed copy. Each stands for one of the indexing ops."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.indexing import getitem, index_item, slice_steps, write_at
from teletensor_protocol import dtypes
from teletensor_protocol.errors import OutOfRange, quote
from teletensor_protocol.op import Op
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR, SET_SUBTENSOR

_Meaning: TypeAlias = Callable[[Tensor, Any], Any]
"""Turns an index into the one that picks the same elements of the tensor by NumPy's rules."""


class Indexer:
    """What a helper returns. Index it to get the result."""

    __iter__ = None

    def __init__(self, x: Operand, meaning: _Meaning, op: Op | None = None, value: Operand = 0) -> None:
        self._x = x if isinstance(x, Tensor) else xp.asarray(x, device=value.device if type(value) is Tensor else None)
        self._meaning = meaning
        self._op = op
        self._value = value

    def __getitem__(self, index: Any) -> Tensor:
        x, index = self._x, self._meaning(self._x, index)
        if self._op is not None:
            return write_at(self._op, x, index, self._value)
        picked = getitem(x, index)
        return xp.copy(picked) if picked._handle.storage is x._handle.storage else picked


def set_subtensor(x: Operand, value: Operand) -> Indexer:
    """`set_subtensor(x, value)[index]` is a copy of `x` with `value` at `index`."""
    return Indexer(x, _paired, SET_SUBTENSOR, value)


def incr_subtensor(x: Operand, value: Operand) -> Indexer:
    """`incr_subtensor(x, value)[index]` is a copy of `x` with `value` added at `index`."""
    return Indexer(x, _paired, INCR_SUBTENSOR, value)


def advanced_indexing(x: Operand) -> Indexer:
    """`advanced_indexing(x)[rows, columns]` is a copy of the elements at the pairs of indices, as in NumPy."""
    return Indexer(x, _paired)


def set_advanced_indexing(x: Operand, value: Operand) -> Indexer:
    """A copy of `x` with `value` where `advanced_indexing` reads. Of repeated indices the last one wins."""
    return Indexer(x, _paired, SET_SUBTENSOR, value)


def incr_advanced_indexing(x: Operand, value: Operand) -> Indexer:
    """A copy of `x` with `value` added where `advanced_indexing` reads. A repeated index counts every time."""
    return Indexer(x, _paired, INCR_SUBTENSOR, value)


def mesh_indexing(x: Operand) -> Indexer:
    """`mesh_indexing(x)[rows, columns]` is a copy in which each axis picks on its own, as with `numpy.ix_`.

    An axis takes a slice, a list or an integer, which is a list of one, so the rank is kept.
    """
    return Indexer(x, _mesh)


def set_mesh_indexing(x: Operand, value: Operand) -> Indexer:
    """A copy of `x` with `value` where `mesh_indexing` reads. Of repeated indices the last one wins."""
    return Indexer(x, _mesh, SET_SUBTENSOR, value)


def incr_mesh_indexing(x: Operand, value: Operand) -> Indexer:
    """A copy of `x` with `value` added where `mesh_indexing` reads. A repeated index counts every time."""
    return Indexer(x, _mesh, INCR_SUBTENSOR, value)


def batched_mesh_indexing(x: Operand) -> Indexer:
    """`mesh_indexing` with lists of its own for each item of a batch.

    Axis 0 takes a slice, which picks n items. Each other axis takes a slice, or an (n, m) matrix whose row b
    serves the b-th of those items.
    """
    return Indexer(x, _batched_mesh)


def batched_set_mesh_indexing(x: Operand, value: Operand) -> Indexer:
    """A copy of `x` with `value` where `batched_mesh_indexing` reads. Of repeated indices the last one wins."""
    return Indexer(x, _batched_mesh, SET_SUBTENSOR, value)


def batched_incr_mesh_indexing(x: Operand, value: Operand) -> Indexer:
    """A copy of `x` with `value` added where `batched_mesh_indexing` reads. A repeated index counts every time."""
    return Indexer(x, _batched_mesh, INCR_SUBTENSOR, value)


def _paired(x: Tensor, index: Any) -> Any:
    return index


def _mesh(x: Tensor, index: Any) -> tuple[Any, ...]:
    items = _one_for_each_axis(x, index)
    listed = [axis for axis, item in enumerate(items) if type(item) is not slice]
    # Arrays that stand side by side keep their place, so only the slices between them must become arrays too.
    for axis in range(listed[0], listed[-1] + 1) if listed else ():
        picks = _picks(x, axis, items[axis])
        if picks.ndim > 1:
            raise OutOfRange(f"axis {axis} of a mesh takes a slice, an integer or a list, not shape {picks.shape}")
        items[axis] = picks.reshape(picks.size, *[1] * (listed[-1] - axis))
    return tuple(items)


def _batched_mesh(x: Tensor, index: Any) -> tuple[Any, ...]:
    items = _one_for_each_axis(x, index)
    if not items or type(items[0]) is not slice:
        raise OutOfRange(f"axis 0 of a batched mesh takes a slice, but the index of shape {x.shape} is {quote(index)}")
    count = len(slice_steps(items[0], x.shape[0]))
    last = max((axis for axis, item in enumerate(items) if type(item) is not slice), default=-1)
    for axis, item in enumerate(items[: last + 1]):
        picks, shape = _picks(x, axis, item), [1] * (last + 1)
        if type(item) is not slice:
            if picks.ndim != 2 or picks.shape[0] != count:
                raise OutOfRange(f"axis {axis} takes a slice or a matrix of {count} rows, not shape {picks.shape}")
            shape[0] = count
        shape[axis] = picks.shape[-1]
        items[axis] = picks.reshape(shape)
    return tuple(items)


def _one_for_each_axis(x: Tensor, index: Any) -> list[Any]:
    items = [index_item(x, item) for item in (index if isinstance(index, tuple) else (index,))]
    gaps = [place for place, item in enumerate(items) if item is ...]
    spare = x.ndim - len(items) + len(gaps)
    if len(gaps) > 1 or spare < 0 or any(item is None for item in items):
        raise OutOfRange(f"a mesh takes at most one entry for each axis of shape {x.shape}, and none that is None")
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[slice(None)] * spare, *items[gap + 1 :]]


def _picks(x: Tensor, axis: int, item: Any) -> Any:
    """The positions that an entry stands for, as a tensor or a host array."""
    if type(item) is slice:
        steps = slice_steps(item, x.shape[axis])
        steps = steps if len(steps) > 1 else range(steps.start, steps.start + len(steps))
        return xp.arange(steps.start, steps.stop, steps.step, device=x.device)
    picks = item if isinstance(item, Tensor) else np.asarray(item)
    if picks.dtype != dtypes.BOOL:
        return picks
    if picks.shape != (x.shape[axis],):
        raise OutOfRange(f"a mask of shape {picks.shape} does not fit an axis of length {x.shape[axis]}")
    return xp.arange(picks.size, device=x.device)[picks]
