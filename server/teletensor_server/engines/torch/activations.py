"""Primitives for activations."""

import torch

from teletensor_server.engines.base import Array
from teletensor_server.engines.torch.storage import is_long_sum

__all__ = [
    "gelu",
    "gelu_gradient",
    "log_softmax",
    "log_softmax_gradient",
    "relu",
    "relu_gradient",
    "softmax",
    "softmax_gradient",
    "threshold_gradient",
]


def relu(x: Array) -> Array:
    # `torch.relu` is a built-in without `out=`, so it cannot be the primitive itself.
    return torch.relu(x)


def relu_gradient(g: Array, out: Array) -> Array:
    return torch.ops.aten.threshold_backward.default(g, out, 0)


def threshold_gradient(g: Array, x: Array, threshold: float) -> Array:
    # PyTorch refuses a threshold that overflows the dtype.
    bound = threshold if abs(threshold) <= torch.finfo(x.dtype).max else threshold * torch.inf
    return torch.ops.aten.threshold_backward.default(g, x, bound)


def gelu(x: Array, approximate: bool) -> Array:
    result = torch.nn.functional.gelu(x, approximate="tanh" if approximate else "none")
    # On the host, the exact form turns +inf, and the largest floats, into NaN or inf. From 10 on it rounds to x.
    return result if approximate or x.is_cuda else torch.where(x > 10, x, result, out=result)


def gelu_gradient(g: Array, x: Array, approximate: bool) -> Array:
    g, x = torch.broadcast_tensors(g, x)
    return torch.ops.aten.gelu_backward.default(g, x, approximate="tanh" if approximate else "none")


def softmax(x: Array, axis: int) -> Array:
    result = x.softmax(axis)
    # `sum` is accurate, and so shows the error of the divisor.
    return result.div_(result.sum(axis, keepdim=True)) if x.ndim and is_long_sum(x, x.shape[axis]) else result


def log_softmax(x: Array, axis: int) -> Array:
    result = x.log_softmax(axis)
    if x.ndim and is_long_sum(x, x.shape[axis]):
        result -= result.exp().sum(axis, keepdim=True).log_()
    return result


def softmax_gradient(g: Array, out: Array, axis: int) -> Array:
    return torch.ops.aten._softmax_backward_data.default(g, out, axis, g.dtype)


def log_softmax_gradient(g: Array, out: Array, axis: int) -> Array:
    return torch.ops.aten._log_softmax_backward_data.default(g, out, axis, g.dtype)
