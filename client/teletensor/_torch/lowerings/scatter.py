"""Ops that write at indices. Each edits `out`, or else a copy."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._ops.indexing import write_at
from teletensor._torch import strides
from teletensor._torch.checks import checked, positions, require, same_dtype
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.lowerings.indexing import as_index, cut_to, with_an_axis
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import is_inexact
from teletensor_protocol.ops.indexing import ACCUMULATE
from teletensor_protocol.ops.selection import REDUCE_AT
from teletensor_protocol.spec import normalize_axis

_Index = tuple[Any, ...]
_REDUCTIONS = {"add": "sum", "multiply": "prod", "amax": "max", "amin": "min"} | {x: x for x in ("sum", "prod", "mean")}


def _edited(x: Tensor, out: Tensor | None) -> Tensor:
    return strides.copy(x) if out is None else out


def reduce_into(x: Tensor, index: _Index, values: Tensor, reduce: str | None, include_self: bool = True) -> None:
    """Combine each place of `x[index]` with all the values that go there. Without a reduction the last one stays."""
    if reduce is None:
        x[index] = values
        return
    require(reduce in _REDUCTIONS, f"reduce must be sum, prod, mean, amax or amin, not {reduce}")
    reduce = _REDUCTIONS[reduce]
    if not include_self:
        # Any one of the values is as good a start for an extreme as an infinity, which integers lack.
        x[index] = values if reduce in ("max", "min") else reduce == "prod"
    if reduce in ("sum", "mean"):
        write_at(ACCUMULATE, x, index, values)
    else:
        places = xp.arange(x.size, device=x.device).reshape(x.shape)[index]
        flat = (part.reshape(-1) for part in (x, places, xp.broadcast_to(values, places.shape)))
        x[...] = apply(REDUCE_AT, *flat, reduce=reduce).reshape(x.shape)
    if reduce == "mean":
        counts = xp.full(x.shape, include_self, xp.int64, device=x.device)
        write_at(ACCUMULATE, counts, index, 1)
        counts = xp.maximum(counts, 1)
        x[...] = x / counts if is_inexact(x.dtype) else x // counts


@lowering(aten.index_put.default, aten._unsafe_index_put.default)
def index_put(x: Tensor, indices: list[Any], values: Tensor, accumulate: bool, *, out: Tensor | None = None) -> Tensor:
    same_dtype(x, values)
    reduce_into(out := _edited(x, out), as_index(indices), values, "sum" if accumulate else None)
    return out


@lowering(aten._index_put_impl_.default)
def index_put_impl_(x: Tensor, indices: list[Any], values: Tensor, accumulate: bool, unsafe: bool) -> None:
    index_put(x, indices, values, accumulate, out=x)


@lowering(
    *(aten.scatter.src, aten.scatter.value, aten.scatter.reduce, aten.scatter.value_reduce), numbers_are_data=True
)
def scatter(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    *,
    reduce: str | None = None,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    target, index = with_an_axis(out := _edited(x, out)), with_an_axis(index)
    axis = normalize_axis(dim, target.ndim)
    if not index.size:
        return out
    if type(source) is Tensor:
        same_dtype(x, source)
        values = cut_to(with_an_axis(source), index.shape)
    else:
        values = xp.full((), source, x.dtype, device=x.device)
    target = cut_to(target, index.shape, but=axis)
    lines = [
        positions(index, length)
        if other == axis
        else xp.arange(length, device=x.device).reshape(-1, *[1] * (index.ndim - 1 - other))
        for other, length in enumerate(target.shape)
    ]
    reduce_into(target, tuple(lines), values, reduce, include_self)
    return out


@lowering(aten.scatter_add.default)
def scatter_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, out: Tensor | None = None) -> Tensor:
    return scatter(x, dim, index, source, reduce="sum", out=out)


@lowering(aten.scatter_reduce.two)
def scatter_reduce(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool, out: Tensor | None = None
) -> Tensor:
    return scatter(x, dim, index, source, reduce=reduce, include_self=include_self, out=out)


@lowering(aten.index_reduce.default, aten.index_copy.default)
def index_reduce(
    x: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str | None = None,
    *,
    include_self: bool = True,
    out: Tensor | None = None,
) -> Tensor:
    same_dtype(x, source)
    target, source = with_an_axis(out := _edited(x, out)), with_an_axis(source)
    axis = normalize_axis(dim, target.ndim)
    shape = (*target.shape[:axis], index.size, *target.shape[axis + 1 :])
    require(index.ndim <= 1, "expected a vector of indices")
    require(source.shape == shape, f"expected a source of shape {list(shape)}, but got {list(source.shape)}")
    slices = (*[slice(None)] * axis, positions(with_an_axis(index), target.shape[axis]))
    reduce_into(target, slices, source, reduce, include_self)
    return out


@lowering(aten.index_add.default, numbers_are_data=True)
def index_add(x: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any, out: Tensor | None = None) -> Tensor:
    scaled = source if alpha == 1 else source * xp.full((), alpha, source.dtype, device=x.device)
    return index_reduce(x, dim, index, scaled, "sum", out=out)


@lowering(aten.index_fill.int_Scalar, aten.index_fill.int_Tensor, numbers_are_data=True)
def index_fill(x: Tensor, dim: int, index: Tensor, value: Any, *, out: Tensor | None = None) -> Tensor:
    require(index.ndim <= 1 and index.dtype == xp.int64, "expected a vector of int64 indices")
    require(type(value) is not Tensor or not value.shape, "index_fill only supports a 0-dimensional value tensor")
    target = with_an_axis(out := _edited(x, out))
    target[(*[slice(None)] * normalize_axis(dim, target.ndim), with_an_axis(index))] = value
    return out


@lowering(aten.put.default)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool) -> Tensor:
    same_dtype(x, source)
    require(index.size == source.size, "expected as many indices as values")
    flat = x.copy().reshape(-1)
    reduce_into(flat, (index.reshape(-1),), source.reshape(-1), "sum" if accumulate else None)
    return strides.laid_out(flat.reshape(x.shape), strides.order_like(x))


@lowering(aten.masked_scatter.default)
def masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    same_dtype(x, source)
    require(mask.dtype == xp.bool, f"masked_scatter only supports boolean masks, but got {mask.dtype}")
    x, mask = xp.broadcast_arrays(x, mask)
    counts = xp.cumulative_sum(convert(mask, xp.int64).reshape(-1))
    counts = checked(counts, counts[-1:] <= source.size, "the source has fewer elements than the mask has ones")
    values = xp.concat([xp.zeros(1, x.dtype, device=x.device), source.reshape(-1)])
    return xp.where(mask, xp.take(values, counts).reshape(x.shape), x)
