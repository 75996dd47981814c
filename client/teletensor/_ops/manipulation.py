"""Functions that rearrange elements. They return views wherever NumPy's do."""

import itertools
import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.host_data import host_array
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.creation import ShapeLike, asarray
from teletensor._ops.gradients import gradient
from teletensor._ops.indexing import write_at
from teletensor_protocol import dtypes, spec
from teletensor_protocol.attributes import Int, Ints
from teletensor_protocol.errors import Error, InvalidArgument
from teletensor_protocol.index import along
from teletensor_protocol.ops import manipulation as ops
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR
from teletensor_protocol.ops.rules import require_kind


def reshape(x: Operand, /, shape: ShapeLike, *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape, in which one length may be -1. A view where that is possible."""
    return apply(ops.RESHAPE, asarray(x), shape=shape, copy=copy)


def expand_dims(x: Operand, /, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of length 1, which stand at `axis` in the result."""
    return apply(ops.EXPAND_DIMS, asarray(x), axis=axis)


def squeeze(x: Operand, /, axis: ShapeLike | None = None) -> Tensor:
    """A view without the given axes of length 1, by default all of them."""
    return apply(ops.SQUEEZE, asarray(x), axis=axis)


@gradient(ops.RESHAPE, ops.EXPAND_DIMS, ops.SQUEEZE, takes_complex=True)
def _reshape_gradient(g: Tensor, out: Tensor, x: Tensor, **_: Any) -> Tensor:
    return reshape(g, x.shape)


def permute_dims(x: Operand, /, axes: Sequence[int]) -> Tensor:
    """A view with the axes in the given order."""
    return apply(ops.PERMUTE_DIMS, asarray(x), axes=axes)


@gradient(ops.PERMUTE_DIMS, takes_complex=True)
def _permute_dims_gradient(g: Tensor, out: Tensor, x: Tensor, *, axes: tuple[int, ...]) -> Tensor:
    return permute_dims(g, sorted(range(x.ndim), key=lambda position: axes[position] % x.ndim))


def moveaxis(x: Operand, source: ShapeLike, destination: ShapeLike, /) -> Tensor:
    """A view with the axes at `source` moved to `destination`, and the others in their order."""
    return apply(ops.MOVEAXIS, asarray(x), source=source, destination=destination)


@gradient(ops.MOVEAXIS, takes_complex=True)
def _moveaxis_gradient(g: Tensor, out: Tensor, x: Tensor, *, source: ShapeLike, destination: ShapeLike) -> Tensor:
    return moveaxis(g, destination, source)


def flip(x: Operand, /, axis: ShapeLike | None = None) -> Tensor:
    """A view with the order of elements reversed along the given axes, by default all of them."""
    return apply(ops.FLIP, asarray(x), axis=axis)


@gradient(ops.FLIP, takes_complex=True)
def _flip_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: ShapeLike | None) -> Tensor:
    return flip(g, axis)


def matrix_transpose(x: Operand, /) -> Tensor:
    """A view with the last two axes swapped."""
    x = asarray(x)
    if x.ndim < 2:
        raise InvalidArgument(f"matrix_transpose: expected matrices, not shape {x.shape}")
    return permute_dims(x, (*range(x.ndim - 2), -1, -2))


def broadcast_to(x: Operand, /, shape: ShapeLike) -> Tensor:
    """A read-only view that repeats `x` to fill `shape`."""
    return apply(ops.BROADCAST_TO, asarray(x), shape=shape)


def broadcast_arrays(*arrays: Operand) -> tuple[Tensor, ...]:
    """Views of the tensors in their common shape. Those that had to be repeated are read-only."""
    device = next((x.device for x in arrays if isinstance(x, Tensor)), None)
    tensors = [asarray(x, device=None if isinstance(x, Tensor) else device) for x in arrays]
    return apply_many(ops.BROADCAST_ARRAYS, *tensors) if arrays else ()


@gradient(ops.BROADCAST_TO, ops.BROADCAST_ARRAYS, takes_complex=True)
def _broadcast_gradient(g: Any, out: Any, *arrays: Tensor, **_: Any) -> Any:
    return g


def broadcast_shapes(*shapes: ShapeLike) -> tuple[int, ...]:
    """The shape that tensors of these shapes broadcast to."""
    return spec.broadcast_shapes(*(spec.check_shape(Ints().canonical("a shape", shape)) for shape in shapes))


def concat(arrays: Sequence[Operand], /, axis: int | None = 0) -> Tensor:
    """Join tensors along an existing axis; with None, their flattened elements."""
    return apply(ops.CONCAT, *arrays, axis=axis)


@gradient(ops.CONCAT, takes_complex=True)
def _concat_gradient(g: Tensor, out: Tensor, *arrays: Any, axis: int | None) -> Any:
    def part(x: Tensor, start: int, stop: int) -> Tensor:
        if axis is None:
            return reshape(g[start:stop], x.shape)
        return g[along(axis % g.ndim, slice(start, stop))]

    shapes = [getattr(x, "shape", ()) for x in arrays]
    lengths = [math.prod(shape) if axis is None else shape[axis] for shape in shapes]
    bounds = itertools.pairwise(itertools.accumulate(lengths, initial=0))
    return [partial(part, x, *pair) for x, pair in zip(arrays, bounds, strict=True)]


def stack(arrays: Sequence[Operand], /, axis: int = 0) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return apply(ops.STACK, *arrays, axis=axis)


@gradient(ops.STACK, takes_complex=True)
def _stack_gradient(g: Tensor, out: Tensor, *arrays: Any, axis: int) -> Any:
    return [partial(g.__getitem__, (*along(axis % g.ndim, position), ...)) for position in range(len(arrays))]


def unstack(x: Operand, /, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each slice along `axis`."""
    return apply_many(ops.UNSTACK, asarray(x), axis=axis)


@gradient(ops.UNSTACK, takes_complex=True)
def _unstack_gradient(g: Any, out: Any, x: Tensor, *, axis: int) -> Tensor:
    return stack(g if isinstance(g, tuple) else [g], axis)


def roll(x: Operand, /, shift: ShapeLike, axis: ShapeLike | None = None) -> Tensor:
    """Move elements `shift` places along `axis`, or in row-major order. Those that fall off come in at the start."""
    return apply(ops.ROLL, x, shift=shift, axis=axis)


@gradient(ops.ROLL, takes_complex=True)
def _roll_gradient(g: Tensor, out: Tensor, x: Tensor, *, shift: tuple[int, ...], axis: ShapeLike | None) -> Tensor:
    return roll(g, [-places for places in shift], axis)


def tile(x: Operand, repetitions: ShapeLike, /) -> Tensor:
    """Copies of the whole of `x` side by side, `repetitions` of them along each of the last axes."""
    return apply(ops.TILE, x, repetitions=repetitions)


def _summed_over(g: Tensor, axis: int, lengths: tuple[int, int], which: int) -> Tensor:
    """Split an axis in two, and sum over one of them. The other axes are merged meanwhile, as the rank is limited."""
    before, after = g.shape[:axis], g.shape[axis + 1 :]
    totals = xp.sum(reshape(g, (math.prod(before), *lengths, math.prod(after))), 1 + which)
    return reshape(totals, (*before, lengths[1 - which], *after))


@gradient(ops.TILE, takes_complex=True)
def _tile_gradient(g: Tensor, out: Tensor, x: Tensor, *, repetitions: tuple[int, ...]) -> Tensor:
    for axis, (count, length) in enumerate(ops.tiling(x.shape, repetitions)):
        if count != 1:
            g = _summed_over(g, axis, (count, length), 0)
    return reshape(g, x.shape)


def repeat(x: Operand, repeats: Operand, /, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each element, several times in a row.

    `repeats` is one count, or one for each slice. If it is a tensor, this waits for the result's shape.
    """
    if isinstance(repeats, Tensor):
        return apply(ops.REPEAT, x, repeats, axis=axis)
    x = asarray(x)
    try:
        counts = host_array(repeats)
        layout, position = ops.repeat_layout(x.shape, Int(None).canonical("axis", axis))
        if counts.size:
            require_kind(dtypes.canonical(counts.dtype), "biu", "repeats")
        total = counts.sum(dtype=float) * (layout[position] if counts.size == 1 else 1)
        size = ops.repeated_length(int(counts.min(initial=0)), total)
    except Error as error:
        raise ops.REPEAT.blame(error) from None
    return apply(ops.REPEAT, x, counts.astype(np.int64) if counts.ndim else counts.item(), axis=axis, size=size)


@gradient(ops.REPEAT, keeps="repeats", takes_complex=True)
def _repeat_gradient(g: Tensor, out: Tensor, x: Tensor, repeats: Any, *, axis: int | None, **_: Any) -> Tensor:
    layout, axis = ops.repeat_layout(x.shape, axis)
    slices, length = layout[axis], g.shape[axis]
    if getattr(repeats, "size", 1) == 1:
        return reshape(_summed_over(g, axis, (slices, length // (slices or 1)), 1), x.shape)
    sources = apply(ops.REPEAT, xp.arange(slices, device=g.device), repeats, size=length)
    totals = write_at(INCR_SUBTENSOR, xp.zeros(layout, g.dtype, device=g.device), along(axis, sources), g)
    return reshape(totals, x.shape)
