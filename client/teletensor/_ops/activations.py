"""Activations and encodings for neural networks."""

import math
from typing import Any

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import Sparse, gradient
from teletensor_protocol import dtypes
from teletensor_protocol.ops import activations as ops


def relu(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x` where it is positive, else 0. NaN spreads."""
    return apply(ops.RELU, x, out=out)


@gradient(ops.RELU, keeps="result")
def _relu_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return apply(ops.RELU_GRADIENT, g, out)


@gradient(ops.RELU_GRADIENT, keeps="out")
def _relu_second_gradient(gg: Tensor, _: Tensor, g: Tensor, out: Tensor) -> Any:
    return lambda: apply(ops.RELU_GRADIENT, gg, out), None


def sigmoid(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The logistic function 1 / (1 + exp(-x)), without overflow."""
    return apply(ops.SIGMOID, x, out=out)


@gradient(ops.SIGMOID, keeps="result")
def _sigmoid_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * out * (1 - out)


def swish(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """x · sigmoid(x), also known as SiLU."""
    return apply(ops.SWISH, x, out=out)


@gradient(ops.SWISH, keeps="x result")
def _swish_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    gate = sigmoid(x)
    return g * (gate + out * (1 - gate))


def gelu(x: Operand, /, approximate: bool = False, *, out: Tensor | None = None) -> Tensor:
    """x · Φ(x), where Φ is the normal distribution function; or with `approximate`, GPT-2's form with tanh."""
    return apply(ops.GELU, x, approximate=approximate, out=out)


@gradient(ops.GELU, keeps="x")
def _gelu_gradient(g: Tensor, out: Tensor, x: Tensor, *, approximate: bool) -> Tensor:
    return apply(ops.GELU_GRADIENT, g, x, approximate=approximate)


@gradient(ops.GELU_GRADIENT, keeps="g x")
def _gelu_second_gradient(gg: Tensor, _: Tensor, g: Tensor, x: Tensor, *, approximate: bool) -> Any:
    def curvature() -> Tensor:
        square = x * x
        if not approximate:
            return xp.exp(square * -0.5) * (2 - square) / math.sqrt(2 * math.pi)
        root = math.sqrt(2 / math.pi)
        cubic = root * ops.GELU_CUBIC
        tanh, slope = xp.tanh(x * (root + cubic * square)), root + 3 * cubic * square
        return (1 - tanh * tanh) * (slope + 3 * cubic * square - x * tanh * slope * slope)

    return lambda: apply(ops.GELU_GRADIENT, gg, x, approximate=approximate), lambda: gg * g * curvature()


def softmax(x: Operand, /, axis: int = -1) -> Tensor:
    """Turn the scores along `axis` into probabilities, without overflow."""
    return apply(ops.SOFTMAX, x, axis=axis)


@gradient(ops.SOFTMAX, keeps="result")
def softmax_gradient(g: Tensor, out: Tensor, *_: Tensor, axis: int) -> Tensor:
    return out * (g - (g * out).sum(axis, keepdims=True))


def log_softmax(x: Operand, /, axis: int = -1) -> Tensor:
    """The logarithm of `softmax`, accurate also where the probability would round to 0."""
    return apply(ops.LOG_SOFTMAX, x, axis=axis)


@gradient(ops.LOG_SOFTMAX, keeps="result")
def _log_softmax_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: int) -> Tensor:
    return g - xp.exp(out) * g.sum(axis, keepdims=True)


def bias_add(x: Operand, bias: Operand, data_format: str = "NCHW", *, out: Tensor | None = None) -> Tensor:
    """Add the vector `bias` along axis 1, or along the last axis for `"NHWC"`."""
    return apply(ops.BIAS_ADD, x, bias, data_format=data_format, out=out)


@gradient(ops.BIAS_ADD, takes_complex=True)
def _bias_add_gradient(g: Tensor, out: Tensor, x: Tensor, bias: Tensor, *, data_format: str) -> Any:
    return g, lambda: g.sum((0, *range(2, g.ndim))) if data_format == "NCHW" else g


def one_hot(x: Operand, /, num_classes: int, dtype: DTypeLike = dtypes.INT32) -> Tensor:
    """A new last axis with a 1 at each index. An index outside [0, num_classes) is an error."""
    return apply(ops.ONE_HOT, x, num_classes=num_classes, dtype=dtype)


def embedding(indices: Operand, weight: Operand, padding_idx: int | None = None) -> Tensor:
    """The row of `weight` for each index, none of which may be negative. Row `padding_idx` gets no gradient."""
    return apply(ops.EMBEDDING, indices, weight, padding_idx=padding_idx)


@gradient(ops.EMBEDDING, keeps="indices", takes_complex=True)
def _embedding_gradient(g: Tensor, out: Tensor, indices: Any, weight: Tensor, *, padding_idx: int | None) -> Any:
    if padding_idx is not None:
        padding = xp.equal(xp.asarray(indices, device=g.device), padding_idx % weight.shape[0])
        g = xp.where(padding[..., None], 0, g)
    return None, Sparse(g, "$2", [indices])
