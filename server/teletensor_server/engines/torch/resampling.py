"""PyTorch's own kernels for resizing and grid sampling."""

from typing import Any

import torch

from teletensor_protocol.ops.resampling import PADDINGS, SAMPLING_MODES, Resizing
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array

__all__ = ["adaptive_max_pool", "grid_sample", "grid_sample_gradient", "resample", "resample_gradient"]

_aten = torch.ops.aten
_RESIZERS = {
    "nearest": ("upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d"),
    "nearest_exact": ("_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d"),
    "linear": ("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"),
    "cubic": ("", "upsample_bicubic2d"),
    "linear_aa": ("", "_upsample_bilinear2d_aa"),
    "cubic_aa": ("", "_upsample_bicubic2d_aa"),
    "lanczos_aa": ("", "_upsample_lanczos2d_aa"),
}


def _resize(x: Array, resizing: Resizing, suffix: str, *shape: Shape) -> Array:
    op = getattr(_aten, _RESIZERS[resizing.mode][x.ndim - 3] + suffix).default
    aligning = () if resizing.mode.startswith("nearest") else (resizing.align_corners,)
    return op(x, resizing.after, *shape, *aligning, *resizing.scales)


def resample(x: Array, resizing: Resizing) -> Array:
    if resizing.mode != "area":
        return _resize(x, resizing, "")
    return getattr(_aten, f"adaptive_avg_pool{x.ndim - 2}d").default(x, resizing.after)


def resample_gradient(g: Array, resizing: Resizing) -> Array:
    shape = (*g.shape[:2], *resizing.before)
    if resizing.mode != "area":
        return _resize(g, resizing, "_backward", shape)
    # A sequence alone is taken for one image of one row.
    op = _aten._adaptive_avg_pool3d_backward if g.ndim == 5 else _aten._adaptive_avg_pool2d_backward
    return op.default(g.contiguous(), g.new_empty(shape))


def adaptive_max_pool(x: Array, size: Shape) -> Any:
    return getattr(_aten, f"adaptive_max_pool{x.ndim - 2}d").default(x, size)


def grid_sample(x: Array, grid: Array, mode: str, padding: str, align_corners: bool) -> Array:
    op = _aten.grid_sampler_2d if x.ndim == 4 else _aten.grid_sampler_3d
    return op.default(x, grid, SAMPLING_MODES.index(mode), PADDINGS.index(padding), align_corners)


def grid_sample_gradient(x: Array, grid: Array, g: Array, mode: str, padding: str, align_corners: bool) -> Any:
    if padding != "zeros":
        # The kernel takes it that padding has brought each point inside, and writes there. NaN would stay outside.
        grid = grid.nan_to_num(-1.0).clamp_(-(2.0**31), 2.0**31)
    op = _aten.grid_sampler_2d_backward if x.ndim == 4 else _aten.grid_sampler_3d_backward
    return op.default(g, x, grid, SAMPLING_MODES.index(mode), PADDINGS.index(padding), align_corners, [True, True])
