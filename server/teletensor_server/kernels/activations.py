"""Kernels for activations and encodings."""

from teletensor_protocol.ops import activations as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.registry import elementwise_primitive, kernel

elementwise_primitive(ops.RELU, takes_halves=True)
elementwise_primitive(ops.RELU_GRADIENT, "relu_gradient", takes_halves=True)
elementwise_primitive(ops.SIGMOID, takes_halves=True)


@kernel(ops.SWISH, scratch=1, elementwise=True)
def swish(xp: Namespace, x: Array) -> Array:
    return x * xp.sigmoid(x)


@kernel(ops.GELU, scratch=2, takes_halves=True, elementwise=True)
def gelu(xp: Namespace, x: Array, *, approximate: bool) -> Array:
    return xp.gelu(x, approximate)


@kernel(ops.GELU_GRADIENT, scratch=5, takes_halves=True, elementwise=True)
def gelu_gradient(xp: Namespace, g: Array, x: Array, *, approximate: bool) -> Array:
    return xp.gelu_gradient(g, x, approximate)


@kernel(ops.THRESHOLD_GRADIENT, scratch=1, elementwise=True)
def threshold_gradient(xp: Namespace, g: Array, x: Array, *, threshold: float) -> Array:
    return xp.threshold_gradient(g, x, threshold)


@kernel(ops.SOFTMAX, scratch=1)
def softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return xp.softmax(x, axis)


@kernel(ops.LOG_SOFTMAX, scratch=2)
def log_softmax(xp: Namespace, x: Array, *, axis: int) -> Array:
    return xp.log_softmax(x, axis)


@kernel(ops.SOFTMAX_GRADIENT, scratch=2)
def softmax_gradient(xp: Namespace, g: Array, out: Array, *, axis: int) -> Array:
    return xp.softmax_gradient(g, out, axis)


@kernel(ops.LOG_SOFTMAX_GRADIENT, scratch=2)
def log_softmax_gradient(xp: Namespace, g: Array, out: Array, *, axis: int) -> Array:
    return xp.log_softmax_gradient(g, out, axis)


@kernel(ops.BIAS_ADD, scratch=0)
def bias_add(xp: Namespace, x: Array, bias: Array, *, axis: int) -> Array:
    return x + bias.reshape(bias.shape[0], *[1] * (x.ndim - axis - 1))


@kernel(ops.ONE_HOT, scratch=lambda x, *, result: 8 * (x.size + result.shape[-1]) + result.size)
def one_hot(xp: Namespace, x: Array, *, num_classes: int) -> Array:
    return checked_indices(xp, x, num_classes, wrap=False)[..., None] == xp.arange(num_classes)


@kernel(ops.EMBEDDING, scratch=lambda indices, weight: 16 * indices.size, widen=False)
def embedding(xp: Namespace, indices: Array, weight: Array, *, result: Spec) -> Array:
    return weight[checked_indices(xp, indices, weight.shape[0], wrap=False).reshape(-1)].reshape(result.shape)
