"""The order in memory of a result's axes. Ours are row-major, but PyTorch's often follow their operands'."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.spec import Shape, broadcast_shapes

CHANNELS_LAST = {torch.channels_last: (0, 2, 3, 1), torch.channels_last_3d: (0, 2, 3, 4, 1)}


def order_of(shape: Shape, strides: Shape, memory_format: torch.memory_format | None = None) -> Shape:
    """The axes from the slowest to the fastest. Without a format, an axis that says nothing keeps its place."""
    if memory_format in CHANNELS_LAST:
        if len(order := CHANNELS_LAST[memory_format]) != len(shape):
            raise InvalidArgument(f"required rank {len(order)} tensor to use {memory_format}")
        return order
    telling = [axis for axis, length in enumerate(shape) if length > 1 and strides[axis]]
    if memory_format is torch.contiguous_format or 0 in shape:
        telling = []
    ranked = iter(sorted(telling, key=lambda axis: -abs(strides[axis])))
    return tuple(next(ranked) if axis in telling else axis for axis in range(len(shape)))


def order_like(x: Tensor, memory_format: torch.memory_format | None = None) -> Shape:
    return order_of(x.shape, x._handle.kind.spec.strides, memory_format)


def strides_for(shape: Sequence[int], order: Shape) -> Shape:
    strides, step = [0] * len(shape), 1
    for axis in reversed(order):
        strides[axis], step = step, step * max(shape[axis], 1)
    return tuple(strides)


def in_order(order: Shape, function: Callable[..., Tensor], *operands: Any) -> Tensor:
    """Apply an element-wise function so that the result's axes lie in `order`, which costs only views."""
    rank = len(order)
    if order == tuple(range(rank)):
        return function(*operands)

    def turned(x: Any) -> Any:
        if type(x) is not Tensor or not x.shape:
            return x
        return xp.permute_dims(x if x.ndim == rank else xp.expand_dims(x, tuple(range(rank - x.ndim))), order)

    return xp.permute_dims(function(*map(turned, operands)), inverse(order))


def like_operands(function: Callable[..., Tensor], *operands: Any) -> Tensor:
    """Apply an element-wise function. The first operand that has the whole shape decides the order, as in PyTorch."""
    tensors = [x for x in operands if type(x) is Tensor]
    if all(x._handle.kind.spec.is_row_major for x in tensors):
        return function(*operands)
    shape = broadcast_shapes(*(x.shape for x in tensors))
    whole = [x for x in tensors if x.shape == shape]
    leader = next((x for x in whole if not x._handle.kind.spec.readonly), whole[0] if whole else None)
    return function(*operands) if leader is None else in_order(order_like(leader), function, *operands)


def laid_out(x: Tensor, order: Shape) -> Tensor:
    """`x`, or a copy whose axes lie in `order`."""
    return x if order_like(x) == order_of(x.shape, strides_for(x.shape, order)) else in_order(order, xp.copy, x)


def inverse(order: Shape) -> Shape:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def copy(x: Tensor) -> Tensor:
    """A copy that keeps the order of the axes."""
    return in_order(order_like(x), xp.copy, x)
