"""Primitives for the norm layers, on PyTorch's own kernels, not all of which follow a vector's strides."""

from typing import Any

import torch

from teletensor_server.engines.base import Array
from teletensor_server.engines.torch import reductions
from teletensor_server.engines.torch.storage import is_long_sum

__all__ = [
    "batch_norm",
    "batch_norm_gradient",
    "batch_norm_inference",
    "group_norm",
    "group_norm_gradient",
    "layer_norm",
    "layer_norm_gradient",
]

_aten = torch.ops.aten
_ALL = [True, True, True]


def _dense(*arrays: Array | None) -> list[Any]:
    return [None if array is None else array.contiguous() for array in arrays]


def batch_norm(x: Array, weight: Array | None, bias: Array | None, eps: float) -> tuple[Array, Array, Array]:
    if is_long_sum(x, max(x.shape[::2])):
        mean = reductions.mean(x, (0, 2))
        var = reductions.mean((x - mean[:, None]).square_(), (0, 2))
        return batch_norm_inference(x, mean, var, weight, bias, eps), mean, var
    # PyTorch returns 1 / sqrt(variance + eps), which loses a small variance. A running one with no memory keeps it.
    forgotten, unbiased = x.new_zeros((2, x.shape[1]))
    x, weight, bias = _dense(x, weight, bias)
    y, mean, _ = torch.native_batch_norm(x, weight, bias, forgotten, unbiased, True, 1.0, eps)
    count = x.shape[0] * x.shape[2]
    return y, mean, unbiased * ((count - 1) / count) if count > 1 else mean - mean


def batch_norm_inference(
    x: Array, mean: Array, var: Array, weight: Array | None, bias: Array | None, eps: float
) -> Array:
    x, weight, bias, mean, var = _dense(x, weight, bias, mean, var)
    return torch.native_batch_norm(x, weight, bias, mean, var, False, 0.0, eps)[0]


def batch_norm_gradient(g: Array, x: Array, weight: Array | None, mean: Array, scale: Array) -> Any:
    g, x, weight, mean, scale = _dense(g, x, torch.ones_like(mean) if weight is None else weight, mean, scale)
    if is_long_sum(x, max(x.shape[::2])):
        unit, count = (x - mean[:, None]).mul_(scale[:, None]), x.shape[0] * x.shape[2]
        by_weight, by_bias = reductions.sum(g * unit, (0, 2)), reductions.sum(g, (0, 2))
        explained = unit.mul_(by_weight[:, None]).add_(by_bias[:, None]).div_(count)
        return (g - explained).mul_((scale * weight)[:, None]), by_weight, by_bias
    return _aten.native_batch_norm_backward.default(g, x, weight, None, None, mean, scale, True, 0.0, _ALL)


def layer_norm(x: Array, weight: Array | None, bias: Array | None, eps: float) -> Any:
    return torch.native_layer_norm(x, x.shape[1:], weight, bias, eps)


def layer_norm_gradient(g: Array, x: Array, weight: Array | None, mean: Array, scale: Array) -> Any:
    g, x, weight, mean, scale = _dense(g, x, x.new_ones(x.shape[1]) if weight is None else weight, mean, scale)
    # The bias is not read, but its gradient is made like it.
    found = _aten.native_layer_norm_backward.default(g, x, x.shape[1:], mean, scale, weight, weight, _ALL)
    if is_long_sum(x, len(x)):
        return found[0], (x - mean[:, None]).mul_(scale[:, None]).mul_(g).sum(0), g.sum(0)
    return found


def group_norm(x: Array, weight: Array | None, bias: Array | None, groups: int, eps: float) -> Any:
    x, weight, bias = _dense(x, weight, bias)
    return _aten.native_group_norm.default(x, weight, bias, *x.shape, groups, eps)


def group_norm_gradient(g: Array, x: Array, weight: Array | None, mean: Array, scale: Array) -> Any:
    g, x, weight, mean, scale = _dense(g, x, x.new_ones(x.shape[1]) if weight is None else weight, mean, scale)
    return _aten.native_group_norm_backward.default(g, x, mean, scale, weight, *x.shape, mean.shape[1], _ALL)
