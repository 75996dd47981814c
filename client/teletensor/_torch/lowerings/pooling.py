"""Pooling of images and volumes. PyTorch turns that of sequences into that of flat images."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.images import laid_out_like
from teletensor._torch.private import aten
from teletensor_protocol.op import Op
from teletensor_protocol.ops import convolution as ops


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
