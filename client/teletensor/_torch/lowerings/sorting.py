"""Ops that sort, rank and search."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._torch import dtypes, strides
from teletensor._torch.checks import positions, require
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.lowerings.indexing import with_an_axis
from teletensor._torch.private import aten
from teletensor_protocol.errors import OutOfRange
from teletensor_protocol.index import along
from teletensor_protocol.spec import normalize_axis

_Found = tuple[Tensor, Tensor]


def _at(x: Tensor, indices: Tensor, axis: int) -> _Found:
    """The elements of `x` at `indices`, and those. Either has the rank of `x`."""
    values = xp.take_along_axis(with_an_axis(x), indices, axis)
    return (values, indices) if x.ndim else (values.reshape(()), indices.reshape(()))


@lowering(aten.sort.stable)
def sort(x: Tensor, *, stable: bool | None, dim: int, descending: bool) -> _Found:
    values, indices = _at(x, xp.argsort(with_an_axis(x), dim, descending=descending), dim)
    order = strides.order_like(x)
    return strides.laid_out(values, order), strides.laid_out(indices, order)


@lowering(aten.topk.default)
def topk(x: Tensor, k: int, dim: int, largest: bool, sorted: bool) -> _Found:
    lines = with_an_axis(x)
    axis = normalize_axis(dim, lines.ndim)
    require(0 <= k <= lines.shape[axis], "selected index k out of range")
    if largest and x.ndim:
        return xp.top_k(x, k, axis)
    return _at(x, xp.argsort(lines, axis)[along(axis, slice(k if x.ndim else 1))], axis)


def _ranked(x: Tensor, dim: int) -> tuple[Tensor, Tensor, int]:
    """The sorted lines, where their elements came from, and their axis."""
    lines = with_an_axis(x)
    axis = normalize_axis(dim, lines.ndim)
    if not lines.shape[axis]:
        raise OutOfRange(f"expected reduction dim {dim} to have non-zero size")
    order = xp.argsort(lines, axis)
    return xp.take_along_axis(lines, order, axis), order, axis


def _of_rank(x: Tensor, order: Tensor, rank: Tensor, axis: int, keepdim: bool) -> _Found:
    values, indices = _at(x, xp.take_along_axis(order, rank, axis), axis)
    return (values, indices) if keepdim or not x.ndim else (xp.squeeze(values, axis), xp.squeeze(indices, axis))


@lowering(aten.kthvalue.default)
def kthvalue(x: Tensor, k: int, dim: int, keepdim: bool) -> _Found:
    _, order, axis = _ranked(x, dim)
    require(1 <= k <= order.shape[axis], f"selected number k out of range for dimension {dim}")
    return _of_rank(x, order, xp.full([1] * order.ndim, k - 1, xp.int64, device=x.device), axis, keepdim)


def _median(packet: Any, skips_nan: bool) -> None:
    """The lower of the middle two. NaN sorts last, so the first of them has the rank that counts the numbers."""

    @lowering(packet.dim)
    def of_lines(x: Tensor, dim: int, keepdim: bool) -> _Found:
        lines, order, axis = _ranked(x, dim)
        numbers = xp.count_nonzero(lines == lines, axis, keepdims=True)
        middle = xp.maximum(numbers - 1, 0) // 2
        rank = middle if skips_nan else xp.where(numbers < lines.shape[axis], numbers, middle)
        return _of_rank(x, order, rank, axis, keepdim)

    @lowering(packet.default)
    def of_all(x: Tensor) -> Tensor:
        if not x.size:
            return xp.astype(xp.full((), xp.nan, xp.float32, device=x.device), x.dtype)
        return of_lines(x.reshape(-1), 0, False)[0]


_median(aten.median, skips_nan=False)
_median(aten.nanmedian, skips_nan=True)


@lowering(aten.mode.default)
def mode(x: Tensor, dim: int, keepdim: bool) -> _Found:
    """The least of the commonest values, at its last place."""
    lines, order, axis = _ranked(x, dim)
    rows = xp.moveaxis(lines, axis, -1)
    so_far = xp.arange(rows.shape[-1], device=x.device) - search(rows, rows, right=False)
    rank = xp.moveaxis(xp.argmax(so_far, -1, keepdims=True), -1, axis)
    return _of_rank(x, order, rank, axis, keepdim)


def search(rows: Tensor, values: Tensor, *, right: bool) -> Tensor:
    """Where each value belongs in its row. All rows are bisected at once."""
    if rows.ndim == 1:
        return xp.searchsorted(rows, values, side="right" if right else "left")
    length, found = rows.shape[-1], xp.zeros_like(values, xp.int64)
    for power in reversed(range(length.bit_length())):
        further = xp.minimum(found + 2**power, length)
        last = xp.take_along_axis(rows, further - 1)
        found = xp.where(last > values if right else last >= values, found, further)
    return found


def _comparable(x: Any, y: Any) -> list[Tensor]:
    dtype, device = dtypes.result_type(x, y), (x if type(x) is Tensor else y).device
    return [convert(z, dtype) if type(z) is Tensor else xp.full((), z, dtype, device=device) for z in (x, y)]


@lowering(aten.searchsorted.Tensor, aten.searchsorted.Scalar, numbers_are_data=True)
def searchsorted(
    rows: Tensor, values: Any, *, out_int32: bool, right: bool, side: str | None = None, sorter: Tensor | None = None
) -> Tensor:
    require(side in (None, "right") or (side == "left" and not right), f"side cannot be {side} with right={right}")
    rows, values = _comparable(rows, values)
    fits = rows.ndim == 1 or (rows.ndim == values.ndim > 0 and rows.shape[:-1] == values.shape[:-1])
    require(fits, f"cannot look for values of shape {list(values.shape)} in boundaries of shape {list(rows.shape)}")
    if sorter is not None:
        require(sorter.shape == rows.shape, "the boundaries and the sorter must have the same shape")
        rows = xp.take_along_axis(rows, positions(sorter, rows.shape[-1]))
    return convert(search(rows, values, right=right or side == "right"), xp.int32 if out_int32 else xp.int64)


@lowering(aten.bucketize.Tensor, aten.bucketize.Scalar, numbers_are_data=True)
def bucketize(values: Any, boundaries: Tensor, *, out_int32: bool, right: bool) -> Tensor:
    require(boundaries.ndim == 1, "the boundaries must be a vector")
    return searchsorted(boundaries, values, out_int32=out_int32, right=right)


@lowering(aten.isin.Tensor_Tensor, aten.isin.Tensor_Scalar, aten.isin.Scalar_Tensor, numbers_are_data=True)
def isin(elements: Any, among: Any, *, assume_unique: bool, invert: bool) -> Tensor:
    elements, among = _comparable(elements, among)
    return xp.isin(elements, among, invert=invert)
