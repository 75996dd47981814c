"""Primitives that pick along one axis, by checked int64 indices. PyTorch's own take no negative ones."""

import torch

from teletensor_protocol.spec import broadcast_shapes
from teletensor_server.engines.base import Array

__all__ = ["reduce_at", "take", "take_along_axis"]


def take(x: Array, indices: Array, axis: int) -> Array:
    axis %= x.ndim
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    if 0 in shape:
        return x.new_zeros(shape)
    return x.index_select(axis, (indices % x.shape[axis]).reshape(-1)).reshape(shape)


def take_along_axis(x: Array, indices: Array, axis: int) -> Array:
    if x.dtype in (torch.float16, torch.bfloat16):  # PyTorch would go through a result in float32.
        return take_along_axis(x.view(torch.int16), indices, axis).view(x.dtype)
    axis %= x.ndim
    shape = broadcast_shapes((*x.shape[:axis], 1, *x.shape[axis + 1 :]), indices.shape)
    if 0 in shape:
        return x.new_zeros(shape)
    return x.expand(*shape[:axis], -1, *shape[axis + 1 :]).gather(axis, (indices % x.shape[axis]).expand(shape))


def reduce_at(x: Array, indices: Array, values: Array, reduce: str) -> Array:
    return x.scatter_reduce(0, indices, values, reduce if reduce == "prod" else f"a{reduce}")
