"""Primitives for activations."""

import torch

from teletensor_server.engines.base import Array

__all__ = ["gelu", "gelu_gradient", "relu", "relu_gradient"]


def relu(x: Array) -> Array:
    # `torch.relu` is a built-in without `out=`, so it cannot be the primitive itself.
    return torch.relu(x)


def relu_gradient(g: Array, out: Array) -> Array:
    return torch.ops.aten.threshold_backward.default(g, out, 0)


def gelu(x: Array, approximate: bool) -> Array:
    result = torch.nn.functional.gelu(x, approximate="tanh" if approximate else "none")
    # On the host, the exact form turns +inf, and the largest floats, into NaN or inf. From 10 on it rounds to x.
    return result if approximate or x.is_cuda else torch.where(x > 10, x, result, out=result)


def gelu_gradient(g: Array, x: Array, approximate: bool) -> Array:
    g, x = torch.broadcast_tensors(g, x)
    return torch.ops.aten.gelu_backward.default(g, x, approximate="tanh" if approximate else "none")
