"""Activations and softmax, with their backward ops."""

from collections.abc import Callable
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._ops import activations, random
from teletensor._ops.activations import sigmoid
from teletensor._torch import strides
from teletensor._torch.dtypes import result_type
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import Overload, aten
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops import activations as ops


def _floats(x: Tensor) -> Tensor:
    if dtypes.kind(x.dtype) != "f":
        raise InvalidType(f"this activation is not implemented for {x.dtype}")
    return x


def formula(*overloads: Overload) -> Callable[[Callable[..., Tensor]], Callable[..., Tensor]]:
    """Lower an element-wise op of several steps, between which half precision is not rounded."""

    def register(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
        @lowering(*overloads)
        def lower(*arguments: Any) -> Tensor:
            dtype = result_type(*(x for x in arguments if type(x) is Tensor))
            if not dtypes.is_inexact(dtype):
                raise InvalidType(f"{function.__name__} is not implemented for {dtype}")

            def widened(*arguments: Any) -> Tensor:
                wide = (convert(x, dtypes.widened(dtype)) if type(x) is Tensor else x for x in arguments)
                return convert(function(*wide), dtype)

            return strides.like_operands(widened, *arguments)

        return function

    return register


@lowering(aten._softmax.default)
def softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return activations.softmax(convert(x, xp.float32) if half_to_float else _floats(x), dim)


@lowering(aten._log_softmax.default)
def log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    return activations.log_softmax(convert(x, xp.float32) if half_to_float else _floats(x), dim)


@lowering(aten._softmax_backward_data.default)
def softmax_backward(g: Tensor, out: Tensor, dim: int, dtype: DType) -> Tensor:
    return convert(apply(ops.SOFTMAX_GRADIENT, g, out, axis=dim), dtype)


@lowering(aten._log_softmax_backward_data.default)
def log_softmax_backward(g: Tensor, out: Tensor, dim: int, dtype: DType) -> Tensor:
    return convert(apply(ops.LOG_SOFTMAX_GRADIENT, g, out, axis=dim), dtype)


def _is_tanh(approximate: str) -> bool:
    if approximate not in ("none", "tanh"):
        raise InvalidArgument("approximate argument must be either none or tanh.")
    return approximate == "tanh"


@lowering(aten.gelu.default)
def gelu(x: Tensor, *, approximate: str) -> Tensor:
    return strides.like_operands(activations.gelu, _floats(x), _is_tanh(approximate))


@lowering(aten.gelu_backward.default)
def gelu_backward(g: Tensor, x: Tensor, *, approximate: str) -> Tensor:
    return strides.like_operands(lambda g, x: apply(ops.GELU_GRADIENT, g, x, approximate=_is_tanh(approximate)), g, x)


@lowering(aten.silu.default)
def silu(x: Tensor) -> Tensor:
    return strides.like_operands(activations.swish, _floats(x))


@lowering(aten.threshold_backward.default)
def threshold_backward(g: Tensor, x: Tensor, threshold: float) -> Tensor:
    return strides.like_operands(lambda x, g: apply(ops.THRESHOLD_GRADIENT, g, x, threshold=threshold), x, g)


@formula(aten.silu_backward.default)
def silu_backward(g: Tensor, x: Tensor) -> Tensor:
    gate = sigmoid(x)
    return g * gate * (1 + x * (1 - gate))


def _conjugate(x: Tensor) -> Tensor:
    return xp.conj(x) if x.dtype.kind == "c" else x


@formula(aten.sigmoid_backward.default)
def sigmoid_backward(g: Tensor, out: Tensor) -> Tensor:
    return g * _conjugate((1 - out) * out)


@formula(aten.tanh_backward.default)
def tanh_backward(g: Tensor, out: Tensor) -> Tensor:
    return g * _conjugate(1 - out * out)


@formula(aten.leaky_relu.default)
def leaky_relu(x: Tensor, slope: float) -> Tensor:
    return xp.where(x > 0, x, x * slope)


@formula(aten.leaky_relu_backward.default)
def leaky_relu_backward(g: Tensor, x: Tensor, slope: float, is_result: bool) -> Tensor:
    if is_result and slope < 0:
        raise InvalidArgument("an in-place leaky_relu with a negative slope has no gradient; use the out-of-place one")
    return xp.where(x > 0, g, g * slope)


@formula(aten.elu.default)
def elu(x: Tensor, alpha: float, scale: float, input_scale: float) -> Tensor:
    return xp.where(x > 0, x * scale, xp.expm1(x * input_scale) * (alpha * scale))


@formula(aten.elu_backward.default)
def elu_backward(g: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor) -> Tensor:
    if is_result and alpha < 0:
        raise InvalidArgument("an in-place elu with a negative slope has no gradient; use the out-of-place one")
    below = x + alpha * scale if is_result else xp.exp(x * input_scale) * (alpha * scale)
    return g * xp.where(x <= 0, below * input_scale, scale)


@formula(aten.softplus.default)
def softplus(x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    return xp.where(scaled > threshold, x, xp.log1p(xp.exp(scaled)) / beta)


@formula(aten.softplus_backward.default)
def softplus_backward(g: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    return xp.where(scaled > threshold, g, g * sigmoid(scaled))


@formula(aten.hardsigmoid.default)
def hardsigmoid(x: Tensor) -> Tensor:
    return xp.clip(x + 3, 0, 6) / 6


@formula(aten.hardsigmoid_backward.default)
def hardsigmoid_backward(g: Tensor, x: Tensor) -> Tensor:
    return xp.where(xp.abs(x) < 3, g / 6, 0)


@formula(aten.hardswish.default)
def hardswish(x: Tensor) -> Tensor:
    return x * xp.clip(x + 3, 0, 6) / 6


@formula(aten.hardswish_backward.default)
def hardswish_backward(g: Tensor, x: Tensor) -> Tensor:
    return xp.where(x <= -3, 0, xp.where(x < 3, g * (x / 3 + 0.5), g))


@formula(aten.hardtanh_backward.default)
def hardtanh_backward(g: Tensor, x: Tensor, low: float, high: float) -> Tensor:
    return xp.where((x <= low) | (x >= high), 0, g)


@formula(aten.hardshrink_backward.default, aten.softshrink_backward.default)
def shrink_backward(g: Tensor, x: Tensor, width: float) -> Tensor:
    return xp.where(xp.abs(x) <= width, 0, g)


@lowering(aten.rrelu_with_noise.default)
def rrelu(x: Tensor, noise: Tensor, low: float, high: float, training: bool, generator: None) -> Tensor:
    if low > high:
        raise InvalidArgument(f"Lower bound should be less than or equal to the upper bound, not {low} and {high}")
    if not training:
        return leaky_relu(_floats(x), (low + high) / 2)
    noise[...] = xp.where(x <= 0, low + (high - low) * random.uniform(0, 1, x.shape, device=x.device), 1)
    return x * noise


@lowering(aten.rrelu_with_noise_.default)
def rrelu_(x: Tensor, *rest: Any) -> None:
    x[...] = rrelu(x, *rest)
