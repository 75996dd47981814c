"""Batch norm and layer norm."""

import functools
from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many, shape_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._core.tracing import is_tracked
from teletensor._ops.gradients import gradient
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops import normalization as ops
from teletensor_protocol.spec import Shape


def batch_norm(
    x: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    training: bool = False,
    momentum: Operand = ops.DEFAULT_MOMENTUM,
    eps: float = 1e-5,
    axis: int = 1,
    unbiased: bool = True,
) -> Tensor:
    """Normalise each channel along `axis`, then scale it by `weight` and shift it by `bias`.

    Training uses the batch's mean and population variance, and updates the running statistics in place:
    `running = momentum * running + (1 - momentum) * batch`, with the variance corrected by m / (m - 1) if
    `unbiased`. So `momentum` weighs the old value, unlike PyTorch's. Otherwise the running statistics are used, or
    the batch's if both are None. The four vectors may have any shape with an element for each channel.
    """
    if not training and running_mean is not None and running_var is not None:
        return apply(ops.BATCH_NORM_INFERENCE, x, running_mean, running_var, weight, bias, eps=eps, axis=axis)
    operands = x, running_mean, running_var, weight, bias, momentum
    return apply(ops.BATCH_NORM, *operands, training=training, eps=eps, axis=axis, unbiased=unbiased)


def batch_norm2d(
    x: Operand,
    running_mean: Operand | None,
    running_var: Operand | None,
    weight: Operand | None = None,
    bias: Operand | None = None,
    *,
    training: bool = False,
    momentum: Operand = ops.DEFAULT_MOMENTUM,
    eps: float = 1e-5,
    axis: int = 1,
    unbiased: bool = True,
) -> Tensor:
    """`batch_norm` for a batch of images, which refuses any rank but 4."""
    shape = shape_of(x)
    if len(shape) != 4:
        raise InvalidArgument(f"batch_norm2d: x must have rank 4, but has shape {shape}")
    settings: dict[str, Any] = {"training": training, "eps": eps, "axis": axis, "unbiased": unbiased}
    return batch_norm(x, running_mean, running_var, weight, bias, momentum=momentum, **settings)


def _channels(x: Tensor, axis: int) -> tuple[Shape, Shape]:
    """The shape in which a vector broadcasts along `axis` of `x`, and the other axes."""
    others = tuple(other for other in range(x.ndim) if other != axis % x.ndim)
    return tuple(1 if other in others else length for other, length in enumerate(x.shape)), others


def _shaped(vector: Any, shape: Shape) -> Any:
    """A number, or None, fits any shape as it is."""
    return vector.reshape(shape) if isinstance(vector, Tensor) and vector.shape != shape else vector


def _fused_gradients(op: Op, g: Tensor, x: Tensor, weight: Any, bias: Any, kept: Sequence[Tensor], axis: int) -> Any:
    flat = None if weight is None else _shaped(tensor := xp.asarray(weight, device=g.device), (tensor.size,))
    by_x, by_weight, by_bias = apply_many(op, g, x, flat, *kept, axis=axis)
    return by_x, lambda: _shaped(by_weight, weight.shape), lambda: _shaped(by_bias, bias.shape)


def _composed_gradients(g: Tensor, x: Tensor, weight: Any, axes: Shape, eps: float) -> tuple[Tensor, Tensor]:
    """The gradient of `x`, and that of the broadcast weight, in ops that can be differentiated again."""
    x = xp.astype(x, dtypes.widened(g.dtype), copy=False)
    centred = x - x.mean(axes, keepdims=True)
    scale = ((centred * centred).mean(axes, keepdims=True) + eps) ** -0.5
    unit, h = centred * scale, g if weight is None else g * weight
    return scale * (h - h.mean(axes, keepdims=True) - unit * (h * unit).mean(axes, keepdims=True)), g * unit


@gradient(ops.BATCH_NORM_KEEPING, keeps="x weight")
def _batch_norm_gradient(
    g: Tensor, out: Tensor, x: Tensor, *operands: Any, kept: Sequence[Tensor], eps: float, axis: int, **_: Any
) -> Any:
    weight, bias = operands[2:4]
    if not is_tracked(g, x, weight):
        by_x, by_weight, by_bias = _fused_gradients(ops.BATCH_NORM_GRADIENT, g, x, weight, bias, kept, axis)
        return by_x, None, None, by_weight, by_bias
    shape, others = _channels(x, axis)
    by_x, spread = _composed_gradients(g, x, _shaped(weight, shape), others, eps)
    return by_x, None, None, lambda: spread.sum(others).reshape(weight.shape), lambda: g.sum(others).reshape(bias.shape)


@gradient(ops.BATCH_NORM_INFERENCE, keeps="x mean var weight")
def _batch_norm_inference_gradient(
    g: Tensor, out: Tensor, x: Tensor, mean: Any, var: Any, weight: Any, bias: Any, *, eps: float, axis: int
) -> Any:
    shape, others = _channels(x, axis)
    scale = (_shaped(var, shape) + eps) ** -0.5
    gain = scale if weight is None else scale * _shaped(weight, shape)
    total = functools.cache(lambda: g.sum(others, keepdims=True))
    moment = functools.cache(lambda: (g * (x - _shaped(mean, shape))).sum(others, keepdims=True) * scale)
    return (
        lambda: g * gain,
        lambda: (total() * -gain).reshape(mean.shape),
        lambda: (moment() * (-0.5 * gain * scale)).reshape(var.shape),
        lambda: moment().reshape(weight.shape),
        lambda: total().reshape(bias.shape),
    )


def layer_norm(
    x: Operand,
    /,
    normalized_shape: int | Sequence[int],
    weight: Operand | None = None,
    bias: Operand | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise over the last axes, whose shape is `normalized_shape`; then scale by `weight` and shift by `bias`."""
    return apply(ops.LAYER_NORM, x, weight, bias, normalized_shape=normalized_shape, eps=eps)


@gradient(ops.LAYER_NORM_KEEPING, keeps="x weight")
def _layer_norm_gradient(
    g: Tensor, _: Tensor, x: Tensor, weight: Any, bias: Any, *, kept: Any, normalized_shape: Shape, eps: float
) -> Any:
    first = x.ndim - len(normalized_shape)
    if not is_tracked(g, x, weight):
        return _fused_gradients(ops.LAYER_NORM_GRADIENT, g, x, weight, bias, kept, first)
    return *_composed_gradients(g, x, weight, tuple(range(first, x.ndim)), eps), g
