"""The norm layers. PyTorch turns instance norm into batch norm.

Half-precision operands may have float32 weights. Their saved statistics are float32 in any case, as on CUDA.
"""

from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.lowerings.images import is_channels_last, laid_out_like
from teletensor._torch.private import aten
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops import normalization as ops

_Vector = Tensor | None


def _check_dtypes(x: Tensor, *vectors: _Vector) -> None:
    given = [vector.dtype for vector in vectors if vector is not None]
    if dtypes.kind(x.dtype) != "f" or not set(given) <= {x.dtype, dtypes.widened(x.dtype)}:
        raise InvalidType(
            f"expected floats, and parameters of their dtype, not {', '.join(map(str, [x.dtype, *given]))}"
        )


def _gradients(found: Sequence[Tensor], wanted: Sequence[bool], x: Tensor, *vectors: _Vector) -> tuple[Any, ...]:
    """Those that are wanted, each in the dtype of its operand."""
    kinds = [x.dtype, *((x if vector is None else vector).dtype for vector in vectors)]
    return tuple(convert(g, dtype) if want else None for g, dtype, want in zip(found, kinds, wanted, strict=True))


@lowering(aten.native_layer_norm.default)
def layer_norm(x: Tensor, shape: list[int], weight: _Vector, bias: _Vector, eps: float) -> Any:
    _check_dtypes(x, weight, bias)
    y, mean, scale = apply_many(ops.ROW_NORM, x, weight, bias, normalized_shape=shape, eps=eps)
    return convert(y, x.dtype), mean, scale


@lowering(aten.native_layer_norm_backward.default)
def layer_norm_backward(
    g: Tensor, x: Tensor, shape: list[int], mean: Tensor, scale: Tensor, weight: _Vector, bias: _Vector, wanted: Any
) -> Any:
    flat = [v if v is None or v.ndim == 1 else xp.ravel(v) for v in (weight, mean, scale)]
    by_x, *vectors = apply_many(ops.LAYER_NORM_GRADIENT, g, x, *flat, axis=x.ndim - len(shape))
    return _gradients([by_x, *(v.reshape(shape) if len(shape) > 1 else v for v in vectors)], wanted, x, weight, bias)


@lowering(aten._fused_rms_norm.default)
def rms_norm(x: Tensor, shape: list[int], weight: _Vector, eps: float | None) -> Any:
    eps = xp.finfo(dtypes.widened(x.dtype)).eps if eps is None else eps
    y, scale = apply_many(ops.RMS_NORM, x, weight, normalized_shape=shape, eps=eps)
    return laid_out_like(x, convert(y, x.dtype)), scale


@lowering(aten._fused_rms_norm_backward.default)
def rms_norm_backward(g: Tensor, x: Tensor, shape: list[int], scale: Tensor, weight: _Vector, wanted: Any) -> Any:
    return _gradients(apply_many(ops.RMS_NORM_GRADIENT, g, x, weight, scale, normalized_shape=shape), wanted, x, weight)


@lowering(aten.native_group_norm.default)
def group_norm(x: Tensor, weight: _Vector, bias: _Vector, *settings: Any) -> Any:
    _check_dtypes(x, weight, bias)
    y, mean, scale = apply_many(ops.GROUP_NORM, x, weight, bias, groups=settings[3], eps=settings[4])
    return laid_out_like(x, convert(y, x.dtype)), mean, scale


@lowering(aten.native_group_norm_backward.default)
def group_norm_backward(g: Tensor, x: Tensor, mean: Tensor, scale: Tensor, weight: _Vector, *settings: Any) -> Any:
    by_x, *vectors = apply_many(ops.GROUP_NORM_GRADIENT, g, x, weight, mean, scale, groups=settings[3])
    return _gradients([laid_out_like(x, by_x), *vectors], settings[4], x, weight, weight)


def _moved(x: Tensor, source: int, destination: int) -> Tensor:
    return x if source == destination else xp.moveaxis(x, source, destination)


@lowering(aten.native_batch_norm.default, aten._native_batch_norm_legit.default)
def batch_norm(
    x: Tensor, weight: _Vector, bias: _Vector, mean: _Vector, var: _Vector, training: bool, momentum: float, eps: float
) -> Any:
    _check_dtypes(x, weight, bias, mean, var)
    axis = -1 if is_channels_last(x) else 1
    operands = _moved(x, 1, axis), mean, var, weight, bias
    if training:
        y, *saved = apply_many(ops.BATCH_NORM_KEEPING, *operands, 1 - momentum, training=True, eps=eps, axis=axis)
    elif mean is None or var is None:
        raise InvalidArgument("running_mean and running_var must be defined in evaluation mode")
    else:
        y = apply(ops.BATCH_NORM_INFERENCE, *operands, eps=eps, axis=axis)
        saved = [xp.zeros(0, dtypes.widened(x.dtype), device=x.device) for _ in range(2)]
    return _moved(convert(y, x.dtype), axis, 1), *saved


@lowering(aten._native_batch_norm_legit.no_stats)
def batch_norm_without_statistics(x: Tensor, weight: _Vector, bias: _Vector, *settings: Any) -> Any:
    return batch_norm(x, weight, bias, None, None, *settings)


@lowering(aten._batch_norm_with_update.default)
def batch_norm_with_update(x: Tensor, weight: _Vector, bias: _Vector, mean: Tensor, var: Tensor, *settings: Any) -> Any:
    return *batch_norm(x, weight, bias, mean, var, True, *settings), xp.zeros(0, xp.uint8, device=x.device)


@lowering(aten.native_batch_norm_backward.default, aten.batch_norm_backward.default)
def batch_norm_backward(g: Tensor, x: Tensor, weight: _Vector, *rest: Any) -> Any:
    running_mean, running_var, mean, scale, training, eps, wanted = rest[:7]
    axis = -1 if is_channels_last(x) else 1
    g, turned = _moved(g, 1, axis), _moved(x, 1, axis)
    if not training:
        mean, scale = running_mean, xp.rsqrt(convert(running_var, dtypes.widened(x.dtype)) + eps)
    by_x, vectors = g, [g, g]
    if training or any(wanted[1:]):
        by_x, *vectors = apply_many(ops.BATCH_NORM_GRADIENT, g, turned, weight, mean, scale, axis=axis)
    if not training and wanted[0]:
        gain = scale if weight is None else scale * weight
        by_x = g * (gain if axis == -1 else gain.reshape((len(gain), *[1] * (x.ndim - 2))))
    return _gradients([_moved(by_x, axis, 1), *vectors], wanted, x, weight, weight)


def _all_but(axis: int, x: Tensor) -> tuple[int, ...]:
    return tuple(other for other in range(x.ndim) if other != axis)


@lowering(aten._weight_norm_interface.default)
def weight_norm(direction: Tensor, gain: Tensor, axis: int) -> Any:
    wide = convert(direction, dtypes.widened(direction.dtype))
    norms = xp.sqrt(xp.sum(wide * wide, _all_but(axis, wide), keepdims=True))
    return convert(wide * (gain.reshape(norms.shape) / norms), direction.dtype), norms.reshape(gain.shape)


@lowering(aten._weight_norm_interface_backward.default)
def weight_norm_backward(g: Tensor, direction: Tensor, gain: Tensor, norms: Tensor, axis: int) -> Any:
    norms = norms.reshape([length if other == axis else 1 for other, length in enumerate(g.shape)])
    unit = direction / norms
    by_gain = xp.sum(g * unit, _all_but(axis, g), keepdims=True)
    by_direction = (g - unit * by_gain) * (gain.reshape(norms.shape) / norms)
    return convert(by_direction, direction.dtype), convert(by_gain, gain.dtype).reshape(gain.shape)
