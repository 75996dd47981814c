"""Ops that reduce axes."""

import math
from collections.abc import Callable
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops import norms, special
from teletensor._torch.dtypes import as_float
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.index import along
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


def _scan(x: Tensor, dim: int, combine: Callable[..., list[Tensor]], *parts: Tensor) -> list[Tensor]:
    """Running results of an associative function of earlier and later parts, by steps that double in length."""
    axis = normalize_axis(dim, x.ndim or 1)
    running = [part.copy() for part in parts]
    for power in range(max(x.shape[axis] - 1, 0).bit_length() if x.ndim else 0):
        earlier, later = along(axis, slice(-(2**power))), along(axis, slice(2**power, None))
        results = combine(*(part[earlier] for part in running), *(part[later] for part in running))
        for part, result in zip(running, results, strict=True):
            part[later] = result
    return running


def _running_extreme(op: Any, beats: Callable[..., Tensor]) -> None:
    def combine(best: Tensor, where: Tensor, value: Tensor, position: Tensor) -> list[Tensor]:
        wins = beats(value, best) | xp.isnan(value)
        return [xp.where(wins, value, best), xp.where(wins, position, where)]

    @lowering(op)
    def running(x: Tensor, dim: int) -> tuple[Tensor, ...]:
        trailing = x.shape[normalize_axis(dim, x.ndim or 1) :]
        counting = xp.arange(math.prod(trailing[:1]), device=x.device).reshape(trailing[:1] + (1,) * len(trailing[1:]))
        return tuple(_scan(x, dim, combine, x, xp.broadcast_to(counting, x.shape)))


_running_extreme(aten.cummax.default, xp.greater_equal)
_running_extreme(aten.cummin.default, xp.less_equal)


@lowering(aten._logcumsumexp.default)
def logcumsumexp(x: Tensor, dim: int) -> Any:
    if x.dtype.kind == "c":
        return NotImplemented
    return convert(_scan(x, dim, lambda a, b: [xp.logaddexp(a, b)], _wide(x))[0], x.dtype)


@lowering(aten.logsumexp.default)
def logsumexp(x: Tensor, dims: list[int], keepdim: bool) -> Any:
    if x.dtype.kind == "c":
        return NotImplemented
    return special.logsumexp(convert(x, as_float(x.dtype)), axes_of(x, dims), keepdim)


def _wide(x: Tensor) -> Tensor:
    """For an op that PyTorch does not define for integers."""
    if not dtypes.is_inexact(x.dtype):
        raise InvalidType(f"expected a floating point or complex tensor, not one of {x.dtype}")
    return convert(x, dtypes.widened(x.dtype))


def _spread(function: Callable[..., Tensor], alone: Any, with_mean: Any) -> None:
    @lowering(alone.correction)
    def spread(x: Tensor, dims: Any, *, correction: float | None, keepdim: bool) -> Tensor:
        correction = 1 if correction is None else correction
        result = function(_wide(x), axes_of(x, dims), correction=correction, keepdims=keepdim)
        return convert(result, dtypes.to_real(x.dtype))

    @lowering(with_mean.correction)
    def both(x: Tensor, dims: Any, *, correction: float | None, keepdim: bool) -> tuple[Tensor, Tensor]:
        return spread(x, dims, correction=correction, keepdim=keepdim), mean(x, dims, keepdim, dtype=None)


_spread(xp.var, aten.var, aten.var_mean)
_spread(xp.std, aten.std, aten.std_mean)


@lowering(aten.linalg_vector_norm.default)
def vector_norm(x: Tensor, order: float, dims: Any, keepdim: bool, *, dtype: DType | None) -> Tensor:
    x = convert(x, dtype or x.dtype)
    norm = norms.vector_norm(_wide(x), axis=axes_of(x, dims), keepdims=keepdim, ord=order)
    return convert(norm, dtypes.to_real(x.dtype))


@lowering(aten.norm.ScalarOpt_dim, aten.norm.ScalarOpt_dim_dtype)
def norm(x: Tensor, order: float | None, dims: Any, keepdim: bool, *, dtype: DType | None = None) -> Tensor:
    return vector_norm(x, 2 if order is None else order, dims, keepdim, dtype=dtype)


@lowering(aten.nansum.default)
def nansum(x: Tensor, dims: Any, keepdim: bool, *, dtype: DType | None) -> Tensor:
    return sum(xp.where(xp.isnan(x), False, x), dims, keepdim, dtype=dtype)


@lowering(aten.count_nonzero.dim_IntList)
def count_nonzero(x: Tensor, dims: list[int]) -> Tensor:
    return xp.count_nonzero(x, axes_of(x, dims))


@lowering(aten.aminmax.default)
def aminmax(x: Tensor, *, dim: int | None, keepdim: bool) -> tuple[Tensor, Tensor]:
    return xp.min(x, axes_of(x, dim), keepdims=keepdim), xp.max(x, axes_of(x, dim), keepdims=keepdim)
