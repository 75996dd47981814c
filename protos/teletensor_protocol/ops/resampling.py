"""Resizing of batches (N, C, ...) with one to three axes of places, and sampling them at a grid of points."""

import math
from typing import Any, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Choice, Float, Ints
from teletensor_protocol.errors import InvalidArgument, InvalidType, LimitExceeded
from teletensor_protocol.op import Op
from teletensor_protocol.ops.convolution import MAX_EXTENT
from teletensor_protocol.ops.nn_rules import require_shape
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec

FILTER_RADII = {"linear_aa": 1, "cubic_aa": 2, "lanczos_aa": 3}
"""The modes that widen their filter when they shrink an image, against aliasing."""
SAMPLING_MODES = "linear", "nearest", "cubic"
PADDINGS = "zeros", "border", "reflection"
"""Both in the order in which PyTorch numbers them."""


class Resizing(NamedTuple):
    """What kernels get as the setting `resizing`. The mode `area` is adaptive pooling."""

    mode: str
    before: Shape
    after: Shape
    align_corners: bool
    scales: tuple[float | None, ...]
    """The factors from which the sizes were worked out, and rounded down."""

    @property
    def is_consistent(self) -> bool:
        """Whether the scales do give the sizes."""
        return all(
            s is None or math.floor(n * s) == m for n, m, s in zip(self.before, self.after, self.scales, strict=True)
        )

    def step(self, axis: int) -> float:
        """How far apart the results lie, in places of the operand."""
        before, after, scale = self.before[axis], self.after[axis], self.scales[axis]
        if self.align_corners:
            return (before - 1) / (after - 1) if after > 1 else 0
        return before / after if scale is None else 1 / scale

    def taps(self, axis: int) -> int:
        """The most places along an axis that one result reads."""
        if self.mode in FILTER_RADII:
            return min(2 * math.ceil(FILTER_RADII[self.mode] * max(self.step(axis), 1)) + 1, self.before[axis])
        return {"area": self.before[axis] // self.after[axis] + 2, "linear": 2, "cubic": 4}.get(self.mode, 1)


def _check_places(*shapes: Shape) -> None:
    if len(set(map(len, shapes))) > 1 or not 1 <= len(shapes[0]) <= 3 or min(map(min, shapes)) < 1:
        raise InvalidArgument(f"expected the same one to three axes of places, and none empty, not {shapes}")
    if max(map(math.prod, shapes)) > MAX_EXTENT:
        raise LimitExceeded(f"{shapes} has more places than the limit of {MAX_EXTENT:,}")


def _resizing(before: Shape, after: Shape, *, mode: str, align_corners: bool, **scales: float | None) -> Resizing:
    _check_places(before, after)
    if (mode == "cubic" or mode in FILTER_RADII) and len(before) != 2:
        raise InvalidArgument(f"the mode {mode} is only for images")
    if any(scale is not None and not 1 / MAX_EXTENT <= scale <= MAX_EXTENT for scale in scales.values()):
        raise InvalidArgument(f"the scales must be positive and fit 32 bits, but are {list(scales.values())}")
    aligns = align_corners and not mode.startswith(("nearest", "area"))
    return Resizing(mode, before, after, aligns, tuple(scales.values())[: len(before)])


def _resample(x: Spec, *, size: Shape, **attrs: Any) -> Plan:
    return Plan.new((*x.shape[:2], *size), require_kind(x.dtype, "f"), resizing=_resizing(x.shape[2:], size, **attrs))


def _resample_gradient(g: Spec, *, size: Shape, **attrs: Any) -> Plan:
    return Plan.new((*g.shape[:2], *size), require_kind(g.dtype, "f"), resizing=_resizing(size, g.shape[2:], **attrs))


def _adaptive_max_pool(x: Spec, *, size: Shape) -> Plan:
    """The peaks, and their places in each flattened plane."""
    _check_places(x.shape[2:], size)
    peaks = Spec.new((*x.shape[:2], *size), require_kind(x.dtype, "f"))
    resizing = Resizing("area", x.shape[2:], size, False, (None,) * len(size))
    return Plan((peaks, peaks._replace(dtype=dtypes.INT64)), attrs={"resizing": resizing})


def _grid_sample(x: Spec, grid: Spec, *, mode: str, **_: Any) -> Plan:
    """The grid's last axis holds coordinates from -1 to 1, that of the last axis of `x` first."""
    if x.ndim not in (4, 5) or grid.ndim != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], x.ndim - 2):
        raise InvalidArgument(f"expected images or volumes, and a grid of points for each, not {x.shape}, {grid.shape}")
    _check_places(x.shape[2:])
    if mode == "cubic" and x.ndim != 4:
        raise InvalidArgument("the mode cubic is only for images")
    if require_kind(x.dtype, "f") != grid.dtype:
        raise InvalidType(f"x and grid must have one dtype, not {x.dtype} and {grid.dtype}")
    return Plan.new((*x.shape[:2], *grid.shape[1:-1]), x.dtype)


def _grid_sample_gradient(x: Spec, grid: Spec, g: Spec, **attrs: Any) -> Plan:
    require_shape(g, _grid_sample(x, grid, **attrs).results[0].shape, "g")
    return Plan((Spec.new(x.shape, x.dtype), Spec.new(grid.shape, x.dtype)), x.dtype)


_RESIZING: dict[str, Any] = {
    "size": Ints(),
    "mode": Choice("nearest", "nearest_exact", "linear", "cubic", "area", *FILTER_RADII),
    "align_corners": Bool(False),
    **{f"scale{axis}": Float(None) for axis in range(3)},
}
_SAMPLING: dict[str, Any] = {
    "mode": Choice(*SAMPLING_MODES),
    "padding": Choice(*PADDINGS),
    "align_corners": Bool(False),
}

ADAPTIVE_MAX_POOL = Op("_adaptive_max_pool", _adaptive_max_pool, size=Ints())
GRID_SAMPLE = Op("_grid_sample", _grid_sample, "x grid", **_SAMPLING)
GRID_SAMPLE_GRADIENT = Op("_grid_sample_gradient", _grid_sample_gradient, "x grid g", **_SAMPLING)
RESAMPLE = Op("_resample", _resample, **_RESIZING)
RESAMPLE_GRADIENT = Op("_resample_gradient", _resample_gradient, "g", **_RESIZING)
