"""Pooling of images and volumes. PyTorch turns that of sequences into that of flat images."""

import math
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.embedding import totals_at
from teletensor._torch.lowerings.images import laid_out_like
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops import convolution as ops
from teletensor_protocol.ops import resampling


def _named(names: str, kernel_size: list[int], stride: list[int], *rest: Any) -> dict[str, Any]:
    return {"kernel_size": kernel_size, "stride": stride or None, **dict(zip(names.split(), rest, strict=True))}


def _maximum(name: str, forward: Op, backward: Op) -> None:
    names = "padding dilation ceil_mode"

    @lowering(getattr(aten, name).default)
    def pool(x: Tensor, *settings: Any) -> tuple[Tensor, Tensor]:
        peaks, indices = apply_many(forward, x, return_indices=True, **_named(names, *settings))
        return laid_out_like(x, xp.asarray(peaks, x.dtype)), laid_out_like(x, indices)

    @lowering(getattr(aten, f"{name}_backward").default)
    def pool_backward(g: Tensor, x: Tensor, *settings: Any) -> Tensor:
        return laid_out_like(x, apply(backward, g, settings[-1], shape=x.shape, **_named(names, *settings[:-1])))


def _average(name: str, forward: Op, backward: Op) -> None:
    names = "padding ceil_mode count_include_pad divisor_override"

    @lowering(getattr(aten, name).default)
    def pool(x: Tensor, *settings: Any) -> Tensor:
        return laid_out_like(x, xp.asarray(apply(forward, x, **_named(names, *settings)), x.dtype))

    @lowering(getattr(aten, f"{name}_backward").default)
    def pool_backward(g: Tensor, x: Tensor, *settings: Any) -> Tensor:
        return laid_out_like(x, apply(backward, g, shape=x.shape, **_named(names, *settings)))


_maximum("max_pool2d_with_indices", ops.MAX_POOL2D, ops.MAX_POOL2D_GRADIENT)
_maximum("max_pool3d_with_indices", ops.MAX_POOL3D, ops.MAX_POOL3D_GRADIENT)
_average("avg_pool2d", ops.AVG_POOL2D, ops.AVG_POOL2D_GRADIENT)
_average("avg_pool3d", ops.AVG_POOL3D, ops.AVG_POOL3D_GRADIENT)


def _adaptively(op: Op, x: Tensor, size: Any, **settings: Any) -> Any:
    """One example is a batch of one."""
    if x.ndim == len(size) + 1:
        return tuple(y[0] for y in _adaptively(op, x[None], size, **settings))
    return tuple(laid_out_like(x, y) for y in apply_many(op, x, size=size, **settings))


@lowering(aten._adaptive_avg_pool2d.default, aten._adaptive_avg_pool3d.default)
def adaptive_avg_pool(x: Tensor, size: list[int]) -> Any:
    if 0 in size:
        return xp.zeros((*x.shape[: -len(size)], *size), x.dtype, device=x.device)
    return _adaptively(resampling.RESAMPLE, x, size, mode="area")[0]


@lowering(aten.adaptive_max_pool2d.default, aten.adaptive_max_pool3d.default)
def adaptive_max_pool(x: Tensor, size: list[int]) -> Any:
    return _adaptively(resampling.ADAPTIVE_MAX_POOL, x, size)


def _in_planes(indices: Tensor, rank: int, places: int) -> tuple[Tensor, Tensor]:
    """An index into a matrix with a row for each plane. A negative place is as wrong as one that is too large."""
    rows = indices.reshape((math.prod(indices.shape[:-rank]), math.prod(indices.shape[-rank:])))
    return xp.arange(len(rows), device=rows.device)[:, None], xp.where(rows < 0, rows - places, rows)


def _first_places(samples: Tensor, room: int, count: int) -> Tensor:
    """Where the windows of fractional pooling start along an axis: pseudo-randomly from 0 to `room`."""
    samples, step = samples[..., None], room / max(count - 1, 1)
    offsets = xp.arange(count, dtype=samples.dtype, device=samples.device) + samples
    starts = xp.astype(offsets * step, xp.int64) - xp.astype(samples * step, xp.int64)
    starts[..., -1] = room
    return starts


def _of_rank(rank: int) -> None:
    @lowering(getattr(aten, f"_adaptive_avg_pool{rank}d_backward").default)
    def adaptive_avg_pool_backward(g: Tensor, x: Tensor) -> Any:
        return _adaptively(resampling.RESAMPLE_GRADIENT, g, x.shape[-rank:], mode="area")[0]

    @lowering(*(getattr(aten, f"{kind}_max_pool{rank}d_backward").default for kind in ("adaptive", "fractional")))
    def max_pool_backward(g: Tensor, x: Tensor, *rest: Any) -> Tensor:
        index = _in_planes(rest[-1], rank, places := math.prod(x.shape[-rank:]))
        return laid_out_like(x, totals_at((len(index[0]), places), index, g.reshape(index[1].shape)).reshape(x.shape))

    @lowering(getattr(aten, f"max_unpool{rank}d").default)
    def max_unpool(x: Tensor, indices: Tensor, size: list[int], *_: Any) -> Tensor:
        if indices.shape != x.shape or len(size) != rank or x.ndim - rank not in (1, 2):
            raise InvalidArgument(f"cannot unpool shape {x.shape} by indices of shape {indices.shape} to size {size}")
        index = _in_planes(indices, rank, math.prod(size))
        planes = xp.zeros((len(index[0]), math.prod(size)), x.dtype, device=x.device)
        planes[index] = x.reshape(index[1].shape)
        return laid_out_like(x, planes.reshape((*x.shape[:-rank], *size)))

    @lowering(getattr(aten, f"fractional_max_pool{rank}d").default)
    def fractional_max_pool(x: Tensor, kernel_size: list[int], size: list[int], samples: Tensor) -> Any:
        """The samples of images are for the width first, but those of volumes for the depth."""
        planes = x.reshape((math.prod(x.shape[:-rank]), math.prod(x.shape[-rank:])))
        samples = (samples[0, : len(x)] if x.ndim == rank + 1 else samples[: len(x)]).reshape((len(planes), rank))
        windows: Any = xp.zeros((len(planes), 1, 1), xp.int64, device=x.device)
        for axis, (length, taps, count) in enumerate(zip(x.shape[-rank:], kernel_size, size, strict=True)):
            if count + taps - 1 > length:
                raise InvalidArgument(f"pools of {kernel_size} are too large for {size} of them in shape {x.shape}")
            starts = _first_places(samples[:, axis if rank == 3 else 1 - axis], length - taps, count)
            places = starts[:, None, :, None, None] + xp.arange(taps, device=x.device)
            shape = len(planes), windows.shape[1] * count, windows.shape[2] * taps
            windows = (windows[:, :, None, :, None] * length + places).reshape(shape)
        best = xp.argmax(xp.take_along_axis(planes[:, None], windows, axis=2), axis=2, keepdims=True)
        indices, result = xp.take_along_axis(windows, best, axis=2)[..., 0], (*x.shape[:-rank], *size)
        return xp.take_along_axis(planes, indices, axis=1).reshape(result), indices.reshape(result)


_of_rank(2)
_of_rank(3)
