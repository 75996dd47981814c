"""Ops that reduce axes."""

from collections.abc import Callable
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.spec import normalize_axis


def axes_of(x: Tensor, dims: int | list[int] | None) -> tuple[int, ...] | None:
    """An empty list means all axes, and a 0-d tensor counts as having one."""
    axes = [normalize_axis(dim, x.ndim or 1) for dim in ([dims] if isinstance(dims, int) else dims or ())]
    return tuple(axes) if axes and x.ndim else None


def total_dtype(x: Tensor, dtype: DType | None) -> DType:
    return dtype or (x.dtype if dtypes.is_inexact(x.dtype) else xp.int64)


@lowering(aten.sum.default, aten.sum.dim_IntList)
def sum(x: Tensor, dims: Any = None, keepdim: bool = False, *, dtype: DType | None) -> Tensor:
    return xp.sum(x, axes_of(x, dims), dtype=total_dtype(x, dtype), keepdims=keepdim)


@lowering(aten.prod.default, aten.prod.dim_int)
def prod(x: Tensor, dims: Any = None, keepdim: bool = False, *, dtype: DType | None) -> Tensor:
    return xp.prod(x, axes_of(x, dims), dtype=total_dtype(x, dtype), keepdims=keepdim)


@lowering(aten.mean.default, aten.mean.dim)
def mean(x: Tensor, dims: Any = None, keepdim: bool = False, *, dtype: DType | None) -> Tensor:
    if not dtypes.is_inexact(dtype or x.dtype):
        raise InvalidType(f"mean needs a floating point or complex dtype, not {dtype or x.dtype}")
    return xp.mean(xp.asarray(x, dtype), axes_of(x, dims), keepdims=keepdim)


def _extreme(value: Callable[..., Tensor], position: Callable[..., Tensor], name: str) -> None:
    @lowering(getattr(aten, name).default, getattr(aten, f"a{name}").default)
    def values(x: Tensor, dims: Any = None, keepdim: bool = False) -> Tensor:
        return value(x, axes_of(x, dims), keepdims=keepdim)

    @lowering(getattr(aten, f"arg{name}").default)
    def positions(x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
        axes = axes_of(x, dim)
        return position(x, axes and axes[0], keepdims=keepdim)

    @lowering(getattr(aten, name).dim)
    def both(x: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, Tensor]:
        return values(x, dim, keepdim), positions(x, dim, keepdim)


def _truth(function: Callable[..., Tensor], packet: Any) -> None:
    @lowering(packet.default, packet.dim, packet.dims)
    def truth(x: Tensor, dims: Any = None, keepdim: bool = False) -> Tensor:
        found = function(x, () if dims == [] else axes_of(x, dims), keepdims=keepdim)
        return xp.astype(found, xp.uint8) if x.dtype == xp.uint8 else found


_extreme(xp.max, xp.argmax, "max")
_extreme(xp.min, xp.argmin, "min")
_truth(xp.any, aten.any)
_truth(xp.all, aten.all)


@lowering(aten.cumsum.default)
def cumsum(x: Tensor, dim: int, *, dtype: DType | None) -> Tensor:
    totals = xp.cumulative_sum(x, normalize_axis(dim, x.ndim or 1), dtype=total_dtype(x, dtype))
    return totals if x.ndim else totals.reshape(())


@lowering(aten.cumprod.default)
def cumprod(x: Tensor, dim: int, *, dtype: DType | None) -> Tensor:
    totals = xp.cumulative_prod(x, normalize_axis(dim, x.ndim or 1), dtype=total_dtype(x, dtype))
    return totals if x.ndim else totals.reshape(())
