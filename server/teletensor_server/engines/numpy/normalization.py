"""Primitives for batch norm and group norm, on (before, channels, after), and for layer norm, on rows."""

from teletensor_server.engines.base import Array
from teletensor_server.engines.numpy import reductions

__all__ = [
    "batch_norm",
    "batch_norm_gradient",
    "batch_norm_inference",
    "group_norm",
    "group_norm_gradient",
    "layer_norm",
    "layer_norm_gradient",
]


def _channel_mean(x: Array) -> Array:
    return reductions.mean(x, (0, 2))


def _row_mean(x: Array) -> Array:
    return reductions.mean(x, 1, keepdims=True)


def _finish(centred: Array, var: Array, weight: Array | None, bias: Array | None, eps: float) -> Array:
    scale = (var + eps) ** -0.5
    centred *= (scale if weight is None else scale * weight)[:, None]
    if bias is not None:
        centred += bias[:, None]
    return centred


def batch_norm(x: Array, weight: Array | None, bias: Array | None, eps: float) -> tuple[Array, Array, Array]:
    """The result, and the batch's mean and population variance."""
    mean = _channel_mean(x)
    centred = x - mean[:, None]
    var = _channel_mean(centred * centred)
    return _finish(centred, var, weight, bias, eps), mean, var


def batch_norm_inference(
    x: Array, mean: Array, var: Array, weight: Array | None, bias: Array | None, eps: float
) -> Array:
    return _finish(x - mean[:, None], var, weight, bias, eps)


def batch_norm_gradient(g: Array, x: Array, weight: Array | None, mean: Array, scale: Array) -> tuple[Array, ...]:
    by_x, count = x - mean[:, None], x.shape[0] * x.shape[2]
    shift, slope = _channel_mean(g), _channel_mean(g * by_x) * scale
    by_x *= (-slope * scale)[:, None]
    by_x += g
    by_x -= shift[:, None]
    by_x *= (scale if weight is None else scale * weight)[:, None]
    return by_x, slope * count, shift * count


def layer_norm(x: Array, weight: Array | None, bias: Array | None, eps: float) -> tuple[Array, Array, Array]:
    """The result, and each row's mean and scale."""
    mean = _row_mean(x)
    y = x - mean
    scale = (_row_mean(y * y) + eps) ** -0.5
    y *= scale
    if weight is not None:
        y *= weight
    if bias is not None:
        y += bias
    return y, mean, scale


def layer_norm_gradient(g: Array, x: Array, weight: Array | None, mean: Array, scale: Array) -> tuple[Array, ...]:
    unit = (x - mean[:, None]) * scale[:, None]
    by_weight, by_bias = reductions.sum(g * unit, 0), reductions.sum(g, 0)
    h = g if weight is None else g * weight
    by_x = h - _row_mean(h)
    by_x -= unit * _row_mean(h * unit)
    by_x *= scale[:, None]
    return by_x, by_weight, by_bias


def group_norm(x: Array, weight: Array | None, bias: Array | None, groups: int, eps: float) -> tuple[Array, ...]:
    y, mean, scale = layer_norm(x.reshape(len(x) * groups, -1), None, None, eps)
    y = y.reshape(x.shape)
    if weight is not None:
        y *= weight[:, None]
    if bias is not None:
        y += bias[:, None]
    return y, mean.reshape(-1, groups), scale.reshape(-1, groups)


def group_norm_gradient(g: Array, x: Array, weight: Array | None, mean: Array, scale: Array) -> tuple[Array, ...]:
    rows, h = x.reshape(mean.size, -1), g if weight is None else g * weight[:, None]
    by_x = layer_norm_gradient(h.reshape(rows.shape), rows, None, mean.ravel(), scale.ravel())[0]
    unit = ((rows - mean.reshape(-1, 1)) * scale.reshape(-1, 1)).reshape(x.shape)
    return by_x, reductions.sum(g * unit, (0, 2)), reductions.sum(g, (0, 2))
