"""Interpolation, grid sampling, and padding by reflection or replication."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.lowerings.embedding import totals_at
from teletensor._torch.lowerings.images import laid_out_like
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import resampling as ops


def _interpolation(mode: str, *names: str) -> None:
    picks = mode.startswith("nearest")

    def settings(*given: Any) -> dict[str, Any]:
        align_corners, *scales = (False, *given) if picks else given
        named = {f"scale{axis}": scale for axis, scale in enumerate(scales) if scale is not None and scale > 0}
        return {"mode": mode, "align_corners": align_corners, **named}

    @lowering(*(getattr(aten, name).default for name in names))
    def upsample(x: Tensor, size: list[int], *rest: Any) -> Tensor:
        values = convert(x, xp.float32) if picks and x.dtype == xp.uint8 else x
        return laid_out_like(x, convert(apply(ops.RESAMPLE, values, size=size, **settings(*rest)), x.dtype))

    @lowering(*(getattr(aten, f"{name}_backward").default for name in names))
    def upsample_backward(g: Tensor, size: list[int], shape: list[int], *rest: Any) -> Tensor:
        return laid_out_like(g, apply(ops.RESAMPLE_GRADIENT, g, size=shape[2:], **settings(*rest)))


_interpolation("nearest", "upsample_nearest1d", "upsample_nearest2d", "upsample_nearest3d")
_interpolation("nearest_exact", "_upsample_nearest_exact1d", "_upsample_nearest_exact2d", "_upsample_nearest_exact3d")
_interpolation("linear", "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
_interpolation("cubic", "upsample_bicubic2d")
_interpolation("linear_aa", "_upsample_bilinear2d_aa")
_interpolation("cubic_aa", "_upsample_bicubic2d_aa")
_interpolation("lanczos_aa", "_upsample_lanczos2d_aa")


def _sampling(mode: int, padding: int, align_corners: bool) -> dict[str, Any]:
    return {"mode": ops.SAMPLING_MODES[mode], "padding": ops.PADDINGS[padding], "align_corners": align_corners}


@lowering(aten.grid_sampler_2d.default, aten.grid_sampler_3d.default)
def grid_sample(x: Tensor, grid: Tensor, *settings: Any) -> Tensor:
    return apply(ops.GRID_SAMPLE, x, grid, **_sampling(*settings))


@lowering(aten.grid_sampler_2d_backward.default, aten.grid_sampler_3d_backward.default)
def grid_sample_backward(g: Tensor, x: Tensor, grid: Tensor, *settings: Any) -> Any:
    by_x, by_grid = apply_many(ops.GRID_SAMPLE_GRADIENT, x, grid, g, **_sampling(*settings[:3]))
    return by_x if settings[3][0] else None, by_grid


def _padded(x: Tensor, padding: list[int], mode: str) -> Tensor:
    """The widths come for the last axis first. A negative one cuts, after the others have been added."""
    widths = [(0, 0)] * (x.ndim - len(padding) // 2) + list(zip(padding[-2::-2], padding[::-2], strict=True))
    for length, pair in list(zip(x.shape, widths, strict=True))[-len(padding) // 2 :]:
        if length + sum(pair) < 1 or (mode == "reflect" and max(pair) >= length):
            raise InvalidArgument(f"Padding size {padding} does not fit the input of shape {list(x.shape)}")
    y = xp.pad(x, [(max(before, 0), max(after, 0)) for before, after in widths], mode)
    return y if min(padding) >= 0 else y[tuple(slice(max(-a, 0), min(b, 0) or None) for a, b in widths)].copy()


def _padding(name: str, mode: str) -> None:
    @lowering(*(getattr(aten, f"{name}_pad{rank}d").default for rank in (1, 2, 3)))
    def pad(x: Tensor, padding: list[int]) -> Tensor:
        y = _padded(x, padding, mode)
        return laid_out_like(x, y) if x.ndim == 2 + len(padding) // 2 else y

    @lowering(*(getattr(aten, f"{name}_pad{rank}d_backward").default for rank in (1, 2, 3)))
    def pad_backward(g: Tensor, x: Tensor, padding: list[int]) -> Tensor:
        for back in range(len(padding) // 2):
            axis = x.ndim - 1 - back
            sources = _padded(xp.arange(x.shape[axis], device=x.device), padding[2 * back :][:2], mode)
            g = totals_at((*g.shape[:axis], *x.shape[axis:]), (*[slice(None)] * axis, sources), g)
        return g


_padding("reflection", "reflect")
_padding("replication", "edge")
