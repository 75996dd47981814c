"""Kernels that sample images and volumes at a grid of points."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.ops import resampling as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.resampling import cubic_far, cubic_near


class _Tap(NamedTuple):
    """One of the places along an axis that each point reads."""

    place: Array
    inside: Array
    weight: Array
    slope: Array
    """That of the weight, by the grid's coordinate."""


class _Sampling(NamedTuple):
    mode: str
    padding: str
    align_corners: bool

    def padded(self, xp: Namespace, position: Array, length: int) -> tuple[Array, Array]:
        """A position outside the image as one inside, and the slope of that."""
        slope = xp.ones_like(position)
        if self.padding == "reflection":
            low, span = (0, length - 1) if self.align_corners else (-0.5, length)
            distance = xp.abs(position - low) % (2 * span or 1)
            slope = xp.where((position < low) == (distance < span), -slope, slope)
            position = span - xp.abs(distance - span) + low
        if self.padding != "zeros":
            slope = slope * ((position > 0) & (position < length - 1))
            position = xp.minimum(xp.where(position > 0, position, 0), xp.full((), length - 1, position.dtype))
        return position, slope

    def taps(self, xp: Namespace, coordinate: Array, length: int) -> Iterator[_Tap]:
        gain = (length - self.align_corners) / 2
        position, slope = (coordinate + 1) * gain - (0 if self.align_corners else 0.5), xp.ones_like(coordinate)
        if self.mode != "cubic":
            position, slope = self.padded(xp, position, length)
        below = xp.floor(position)
        t = position - below
        if self.mode == "nearest":
            parts = [(xp.round(position), xp.ones_like(t), 0)]
        elif self.mode == "linear":
            parts = [(below, 1 - t, -1), (below + 1, t, 1)]
        else:
            weights = cubic_far(t + 1), cubic_near(t), cubic_near(1 - t), cubic_far(2 - t)
            slopes = _far_slope(t + 1), _near_slope(t), -_near_slope(1 - t), -_far_slope(2 - t)
            parts = [(self.padded(xp, below + (i - 1), length)[0], weights[i], slopes[i]) for i in range(4)]
        for place, weight, rise in parts:
            inside = (place >= 0) & (place < length)
            yield _Tap(xp.astype(xp.where(inside, place, 0), dtypes.INT64), inside, weight, slope * gain * rise)

    def corners(self, xp: Namespace, x: Array, grid: Array) -> Iterator[tuple[Any, Array, tuple[_Tap, ...]]]:
        """An index into `x` with its channels last, whether that lies inside, and its tap for each axis."""
        examples = xp.arange(len(x)).reshape(len(x), *[1] * (x.ndim - 2))
        axes = [list(self.taps(xp, grid[..., -1 - axis], length)) for axis, length in enumerate(x.shape[2:])]
        for taps in itertools.product(*axes):
            inside = taps[0].inside & taps[1].inside & taps[-1].inside
            yield (examples, *(tap.place for tap in taps)), inside[..., None], taps


def _near_slope(distance: Array) -> Array:
    return (3.75 * distance - 4.5) * distance


def _far_slope(distance: Array) -> Array:
    return -0.75 * ((3 * distance - 10) * distance + 8)


def _scratch(x: Spec, grid: Spec, *_: Spec) -> int:
    points = math.prod(grid.shape[:-1])
    return 2 * x.nbytes + points * (400 + 5 * x.shape[1] * x.dtype.itemsize)


@kernel(ops.GRID_SAMPLE, scratch=_scratch)
def grid_sample(xp: Namespace, x: Array, grid: Array, *, mode: str, padding: str, align_corners: bool) -> Array:
    pixels, total = xp.moveaxis(x, 1, -1), xp.zeros((*grid.shape[:-1], x.shape[1]), x.dtype)
    for index, inside, taps in _Sampling(mode, padding, align_corners).corners(xp, x, grid):
        total += xp.where(inside, pixels[index], 0) * math.prod(tap.weight[..., None] for tap in taps)
    return xp.moveaxis(total, -1, 1)


@kernel(ops.GRID_SAMPLE_GRADIENT, scratch=_scratch)
def grid_sample_gradient(
    xp: Namespace, x: Array, grid: Array, g: Array, *, mode: str, padding: str, align_corners: bool
) -> Any:
    pixels, g = xp.moveaxis(x, 1, -1), xp.moveaxis(g, 1, -1)
    by_pixels, by_grid = xp.zeros(tuple(pixels.shape), x.dtype), xp.zeros(tuple(grid.shape), x.dtype)
    for index, inside, taps in _Sampling(mode, padding, align_corners).corners(xp, x, grid):
        xp.add_at(by_pixels, index, xp.where(inside, g * math.prod(tap.weight[..., None] for tap in taps), 0))
        pull = xp.sum(xp.where(inside, pixels[index], 0) * g, axis=-1)
        for axis, tap in enumerate(taps):
            by_grid[..., -1 - axis] += pull * math.prod(other.slope if other is tap else other.weight for other in taps)
    return xp.moveaxis(by_pixels, -1, 1), by_grid


def _has_elements(x: Spec, grid: Spec, *_: Spec) -> bool:
    return bool(x.size and grid.size)


@kernel(ops.GRID_SAMPLE, library="torch", when=_has_elements, scratch=3)
def native_grid_sample(xp: Namespace, x: Array, grid: Array, *, mode: str, padding: str, align_corners: bool) -> Array:
    return xp.grid_sample(x, grid, mode, padding, align_corners)


@kernel(ops.GRID_SAMPLE_GRADIENT, library="torch", when=_has_elements, scratch=3)
def native_grid_sample_gradient(xp: Namespace, *operands: Array, mode: str, padding: str, align_corners: bool) -> Any:
    return xp.grid_sample_gradient(*operands, mode, padding, align_corners)
