"""Primitives for activations, which NumPy lacks."""

import math

import numpy as np
from scipy.special import expit as sigmoid
from scipy.special import ndtr

from teletensor_protocol.ops.activations import GELU_CUBIC
from teletensor_server.engines.base import Array
from teletensor_server.engines.numpy.reductions import sum
from teletensor_server.engines.scratch import allocates, copies

__all__ = [
    "gelu",
    "gelu_gradient",
    "log_softmax",
    "log_softmax_gradient",
    "relu",
    "relu_gradient",
    "sigmoid",
    "softmax",
    "softmax_gradient",
    "threshold_gradient",
]

_ROOT = math.sqrt(2 / math.pi)
_BITS = {4: np.dtype(np.int32), 8: np.dtype(np.int64)}


def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@allocates(copies(plus=1))
def relu_gradient(g: Array, out: Array) -> Array:
    # `where` mispredicts every other branch, and multiplying the floats would turn an infinite `g` into NaN.
    return (g.view(_BITS[g.itemsize]) * (out != 0)).view(g.dtype)


def threshold_gradient(g: Array, x: Array, threshold: float) -> Array:
    return relu_gradient(g, ~(x <= threshold))


def _tanh_of_cubic(x: Array) -> Array:
    return np.tanh(x * (_ROOT + _ROOT * GELU_CUBIC * (x * x)))


def gelu(x: Array, approximate: bool) -> Array:
    return x * (0.5 + 0.5 * _tanh_of_cubic(x) if approximate else ndtr(x))


def gelu_gradient(g: Array, x: Array, approximate: bool) -> Array:
    if not approximate:
        return g * (ndtr(x) + x * np.exp(-0.5 * x * x) * (_ROOT / 2))
    tanh = _tanh_of_cubic(x)
    return 0.5 * g * (1 + tanh + x * (1 - tanh * tanh) * (_ROOT + 3 * _ROOT * GELU_CUBIC * (x * x)))


def _below_peak(x: Array, axis: int) -> Array:
    return np.asarray(x - np.maximum.reduce(x, axis, keepdims=True, initial=-np.inf))


def softmax(x: Array, axis: int) -> Array:
    result = _below_peak(x, axis)
    np.exp(result, out=result)
    result /= sum(result, axis, keepdims=True)
    return result


def log_softmax(x: Array, axis: int) -> Array:
    result = _below_peak(x, axis)
    result -= np.log(sum(np.exp(result), axis, keepdims=True))
    return result


def softmax_gradient(g: Array, out: Array, axis: int) -> Array:
    return out * (g - sum(np.asarray(g * out), axis, keepdims=True))


def log_softmax_gradient(g: Array, out: Array, axis: int) -> Array:
    return g - np.exp(out) * sum(g, axis, keepdims=True)
