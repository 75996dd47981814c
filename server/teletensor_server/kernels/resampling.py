"""Kernels that resize, one axis after another. Each result is a weighted sum of a few taps, found on the host."""

import math
from typing import Any

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.ops import resampling as ops
from teletensor_protocol.ops.resampling import FILTER_RADII, Resizing
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


def cubic_near(distance: Array, a: float = -0.75) -> Array:
    """Keys' cubic filter up to a distance of 1."""
    return ((a + 2) * distance - (a + 3)) * distance * distance + 1


def cubic_far(distance: Array, a: float = -0.75) -> Array:
    """The same from 1 to 2."""
    return (((distance - 5) * distance + 8) * distance - 4) * a


def _filtered(mode: str, distance: Array) -> Array:
    if mode == "lanczos_aa":
        return np.sinc(distance) * np.sinc(distance / 3)
    if mode == "cubic_aa":
        return np.where(distance < 1, cubic_near(distance, -0.5), cubic_far(distance, -0.5))
    return 1 - distance


def _taps(resizing: Resizing, axis: int, dtype: DType) -> tuple[Array, Array]:
    """Places and weights, with a row for each result. An unused tap has the place one past the end.

    Positions are rounded in the operand's precision, and axes that keep their length are skipped, where PyTorch does.
    """
    mode, before, after = resizing.mode, resizing.before[axis], resizing.after[axis]
    results, taps, step = np.arange(after)[:, None], np.arange(resizing.taps(axis)), dtype.type(resizing.step(axis))
    centres = (results.astype(dtype) + 0.5) * step
    if before == after and mode not in ("cubic", "nearest_exact"):
        return results, np.ones((after, 1))
    if mode == "area":
        places, ends = results * before // after + taps, -(-(results + 1) * before // after)
        return np.where(places < ends, places, before), (places < ends) / (ends - places[:, :1])
    if mode.startswith("nearest"):
        starts = results // 2 if after == 2 * before else results.astype(dtype) * step
        places = (centres if mode == "nearest_exact" else starts).astype(np.float32).astype(np.int64)
        return np.minimum(places, before - 1), np.ones((after, 1))
    if mode in FILTER_RADII:
        reach = FILTER_RADII[mode] * max(step, 1)
        places = np.maximum((centres - reach + 0.5).astype(np.int64), 0) + taps
        distances = np.abs(places - centres + 0.5) / max(step, 1)
        used = (places < np.minimum((centres + reach + 0.5).astype(np.int64), before)) & (
            distances < FILTER_RADII[mode]
        )
        weights = _filtered(mode, distances) * used
        totals = weights.sum(1, keepdims=True)
        return np.where(used, places, before), weights / np.where(totals == 0, 1, totals)
    positions = results.astype(dtype) * step if resizing.align_corners else centres - 0.5
    below = np.minimum(np.floor(positions if mode == "cubic" else np.maximum(positions, 0)), before - 1)
    t = np.clip(positions - below, 0, 1)
    weights = [1 - t, t] if mode == "linear" else [cubic_far(t + 1), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t)]
    return np.clip(below.astype(np.int64) + taps - (mode == "cubic"), 0, before - 1), np.hstack(weights)


def _on_device(xp: Namespace, resizing: Resizing, axis: int, like: Array) -> tuple[Array, Array]:
    """The weights are shaped to multiply taps whose axes come first."""
    places, weights = _taps(resizing, axis, xp.dtype_of(like))
    weights = weights.reshape(*weights.shape, *[1] * (like.ndim - 1))
    return xp.asarray(places, dtypes.INT64), xp.asarray(weights, like.dtype)


def _scratch(x: Spec, *, resizing: Resizing) -> int:
    largest, lengths, tables = 0, list(resizing.before), 0
    for axis, after in enumerate(resizing.after):
        taps = after * resizing.taps(axis)
        largest = max(largest, math.prod(lengths) // lengths[axis] * (2 * taps + 3 * lengths[axis] + 3 + after))
        lengths[axis], tables = after, tables + 96 * taps
    return math.prod(x.shape[:2]) * largest * x.dtype.itemsize + tables


@kernel(ops.RESAMPLE, scratch=_scratch)
def resample(xp: Namespace, x: Array, *, resizing: Resizing) -> Array:
    for axis in range(x.ndim - 2):
        (places, weights), x = _on_device(xp, resizing, axis, x), xp.moveaxis(x, 2 + axis, 0)
        taps = xp.concat([x, xp.zeros_like(x[:1])])[places]
        taps *= weights
        x = xp.moveaxis(xp.sum(taps, axis=1), 0, 2 + axis)
    return x


@kernel(ops.RESAMPLE_GRADIENT, scratch=_scratch)
def resample_gradient(xp: Namespace, g: Array, *, resizing: Resizing) -> Array:
    for axis in reversed(range(g.ndim - 2)):
        (places, weights), g = _on_device(xp, resizing, axis, g), xp.moveaxis(g, 2 + axis, 0)
        totals = xp.zeros((resizing.before[axis] + 1, *g.shape[1:]), g.dtype)
        xp.add_at(totals, (places,), g[:, None] * weights)
        g = xp.moveaxis(totals[:-1], 0, 2 + axis)
    return g


def _is_native(x: Spec, *, resizing: Resizing) -> bool:
    """PyTorch's kernels trust the scales to keep them inside the image."""
    return resizing.is_consistent


def _native_scratch(x: Spec, *, resizing: Resizing) -> int:
    """Its tables, a copy of the operand, and an image that is resized along some of its axes."""
    tables = sum(64 * after * resizing.taps(axis) for axis, after in enumerate(resizing.after))
    return tables + 2 * math.prod((*x.shape[:2], *map(max, resizing.before, resizing.after))) * x.dtype.itemsize


@kernel(ops.RESAMPLE, library="torch", when=_is_native, scratch=_native_scratch)
def native_resample(xp: Namespace, x: Array, *, resizing: Resizing) -> Array:
    return xp.resample(x, resizing)


@kernel(ops.RESAMPLE_GRADIENT, library="torch", when=_is_native, scratch=_native_scratch)
def native_resample_gradient(xp: Namespace, g: Array, *, resizing: Resizing) -> Array:
    return xp.resample_gradient(g, resizing)


def _windows_scratch(x: Spec, *, resizing: Resizing) -> int:
    taps = math.prod(resizing.after) * math.prod(map(resizing.taps, range(x.ndim - 2)))
    return x.nbytes + taps * (96 + 2 * math.prod(x.shape[:2]) * x.dtype.itemsize)


@kernel(ops.ADAPTIVE_MAX_POOL, scratch=_windows_scratch)
def adaptive_max_pool(xp: Namespace, x: Array, *, resizing: Resizing, result: Spec) -> Any:
    windows = np.zeros((1, 1), np.int64)
    for axis, length in enumerate(resizing.before):
        places = _taps(resizing, axis, dtypes.FLOAT64)[0]
        places = np.where(places < length, places, places[:, :1])
        windows = (windows[:, None, :, None] * length + places[:, None]).reshape(len(windows) * len(places), -1)
    planes, table = x.reshape(-1, math.prod(resizing.before)), xp.asarray(windows, dtypes.INT64)
    indices = table[xp.arange(len(table)), xp.argmax(planes[:, table], axis=-1)]
    return xp.take_along_axis(planes, indices, 1).reshape(result.shape), indices.reshape(result.shape)


@kernel(ops.ADAPTIVE_MAX_POOL, library="torch", scratch=3)
def native_adaptive_max_pool(xp: Namespace, x: Array, *, resizing: Resizing) -> Any:
    return xp.adaptive_max_pool(x, resizing.after)
