"""Ops that join, repeat, pad and turn tensors."""

from collections.abc import Sequence
from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops.indexing import write_at
from teletensor._torch import dtypes, strides
from teletensor._torch.checks import checked, require
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol.index import along
from teletensor_protocol.op import Op
from teletensor_protocol.ops.indexing import SET_SUBTENSOR, SETITEM
from teletensor_protocol.spec import normalize_axes, normalize_axis


@lowering(aten.cat.default)
def cat(tensors: list[Tensor], dim: int) -> Tensor:
    """An empty vector joins anything. Images keep their channels last if all have them so."""
    dtype = dtypes.result_type(*tensors)
    parts = [convert(x, dtype) for x in [x for x in tensors if x.shape != (0,)] or tensors]
    joined = xp.concat(parts, axis=dim)
    if joined.ndim == 4:
        last = strides.order_like(joined, torch.channels_last)
        if all(strides.order_like(x) == last for x in parts):
            return strides.laid_out(joined, last)
    return joined


@lowering(aten.stack.default)
def stack(tensors: list[Tensor], dim: int) -> Tensor:
    dtype = dtypes.result_type(*tensors)
    return xp.stack([convert(x, dtype) for x in tensors], axis=dim)


@lowering(aten.flip.default)
def flip(x: Tensor, dims: list[int]) -> Tensor:
    axes = normalize_axes(tuple(dims), x.ndim or 1)
    return strides.in_order(strides.order_like(x), xp.copy, xp.flip(x, axes)) if x.ndim else x


@lowering(aten.roll.default)
def roll(x: Tensor, shifts: list[int], dims: list[int]) -> Tensor:
    require(len(shifts) == (len(dims) or 1), "shifts and dimensions must align")
    return xp.roll(x, tuple(shifts), tuple(dims) or None) if x.size > 1 else x


@lowering(aten.repeat.default)
def repeat(x: Tensor, repeats: list[int]) -> Tensor:
    require(len(repeats) >= x.ndim, "there cannot be fewer repeats than the tensor has dimensions")
    return xp.tile(x, tuple(repeats))


@lowering(aten.repeat_interleave.Tensor)
def repeat_interleave(repeats: Tensor, *, output_size: int | None) -> Tensor:
    """Each index as often as `repeats` says. With the total given, it need not wait."""
    require(repeats.ndim == 1 and repeats.dtype.kind == "i", "repeats must be a vector of integers")
    ends = xp.cumulative_sum(checked(repeats, repeats >= 0, "repeats can not be negative"))
    total = xp.sum(ends[-1:])
    counting = xp.arange(int(total) if output_size is None else output_size, device=repeats.device)
    counting = checked(counting, total == counting.size, "output_size is not the sum of the repeats")
    return convert(xp.searchsorted(ends, counting, side="right"), repeats.dtype)


@lowering(aten.constant_pad_nd.default, numbers_are_data=True)
def constant_pad_nd(x: Tensor, pad: list[int], value: Any) -> Tensor:
    """The pairs start from the last axis, and a negative width cuts."""
    require(len(pad) % 2 == 0 and len(pad) <= 2 * x.ndim, f"cannot pad {x.ndim} dimensions by {pad}")
    widths = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    shape, kept, place = [], [], []
    for length, (before, after) in zip(x.shape, widths, strict=True):
        count = length + min(before, 0) + min(after, 0)
        require(count >= 0, f"padding by {pad} cuts more than there is of shape {list(x.shape)}")
        shape.append(length + before + after)
        kept.append(slice(max(-before, 0), max(-before, 0) + count))
        place.append(slice(max(before, 0), max(before, 0) + count))
    order = strides.order_like(x)
    if order not in strides.CHANNELS_LAST.values():
        order = tuple(range(x.ndim))
    filled = _filled(tuple(shape[axis] for axis in order), value, x)
    part = xp.permute_dims(x[tuple(kept)], order)
    padded = write_at(SET_SUBTENSOR, filled, tuple(place[axis] for axis in order), part)
    return xp.permute_dims(padded, strides.inverse(order))


def _filled(shape: Sequence[int], value: Any, like: Tensor) -> Tensor:
    """For an op that edits a copy. A write in place would wait for a GPU's checks of what it writes."""
    return xp.broadcast_to(xp.full((), value, like.dtype, device=like.device), tuple(shape))


def _replaced(op: Op, x: Tensor, dim: int, item: int | slice, part: Tensor) -> Tensor:
    index = along(normalize_axis(dim, x.ndim), item)
    require(x[index].shape == part.shape, f"expected a part of shape {x[index].shape}, but got {part.shape}")
    edited = write_at(op, x, index, part)
    return x if op is SETITEM else edited


@lowering(aten.slice_scatter.default)
def slice_scatter(x: Tensor, part: Tensor, dim: int, start: int | None, end: int | None, step: int) -> Tensor:
    require(step > 0, "slice step must be positive")
    return _replaced(SETITEM, strides.copy(x), dim, slice(start, end, step), part)


@lowering(aten.select_scatter.default)
def select_scatter(x: Tensor, part: Tensor, dim: int, index: int) -> Tensor:
    return _replaced(SETITEM, strides.copy(x), dim, index, part)


@lowering(aten.slice_backward.default)
def slice_backward(g: Tensor, shape: list[int], dim: int, start: int, end: int, step: int) -> Tensor:
    return _replaced(SET_SUBTENSOR, _filled(shape, 0, g), dim, slice(start, end, step), g)


@lowering(aten.select_backward.default)
def select_backward(g: Tensor, shape: list[int], dim: int, index: int) -> Tensor:
    return _replaced(SET_SUBTENSOR, _filled(shape, 0, g), dim, index, g)
