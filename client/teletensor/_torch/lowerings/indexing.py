"""Ops that pick elements by index or by mask."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._torch.checks import positions, require
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidType
from teletensor_protocol.spec import normalize_axis


def with_an_axis(x: Tensor) -> Tensor:
    """PyTorch lets a 0-d tensor stand for a vector of one element."""
    return x if x.ndim else x[None]


def as_index(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if i is None else i != 0 if i.dtype == xp.uint8 else i for i in indices)


def cut_to(x: Tensor, shape: tuple[int, ...], but: int | None = None) -> Tensor:
    """The corner of `x` that an index of `shape` reaches."""
    lengths = [x.shape[axis] if axis == but else length for axis, length in enumerate(shape[: x.ndim])]
    fits = len(shape) == x.ndim and all(map(int.__le__, lengths, x.shape))
    require(fits, f"an index of shape {list(shape)} does not fit in a tensor of shape {list(x.shape)}")
    return x if tuple(lengths) == x.shape else x[tuple(map(slice, lengths))]


@lowering(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return x[as_index(indices)]


@lowering(aten.masked_select.default)
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype != xp.bool:
        raise InvalidType(f"masked_select expected a mask of bools, but got {mask.dtype}")
    x, mask = xp.broadcast_arrays(x, mask)
    return x[mask]


@lowering(aten.gather.default)
def gather(x: Tensor, dim: int, index: Tensor, *, sparse_grad: bool) -> Tensor:
    x, lines = with_an_axis(x), with_an_axis(index)
    axis = normalize_axis(dim, x.ndim)
    if not index.size:
        return xp.zeros(index.shape, x.dtype, device=x.device)
    picked = xp.take_along_axis(cut_to(x, lines.shape, but=axis), positions(lines, x.shape[axis]), axis)
    return picked if index.ndim else picked[0]


@lowering(aten.index_select.default)
def index_select(x: Tensor, dim: int, index: Tensor) -> Tensor:
    require(index.ndim <= 1, "index_select takes a vector of indices")
    whole = with_an_axis(x)
    axis = normalize_axis(dim, whole.ndim)
    picked = xp.take(whole, positions(with_an_axis(index), whole.shape[axis]), axis)
    return picked if x.ndim else picked.reshape(())


@lowering(aten.take.default)
def take(x: Tensor, index: Tensor) -> Tensor:
    return xp.take(x, index)


@lowering(aten.nonzero.default)
def nonzero(x: Tensor) -> Tensor:
    found = xp.stack(xp.nonzero(with_an_axis(x)), axis=1)
    return found if x.ndim else found[:, :0]


@lowering(aten.nonzero_static.default)
def nonzero_static(x: Tensor, *, size: int, fill_value: int) -> Tensor:
    require(size >= 0, "size must not be negative")
    if not x.ndim or not x.size:
        return xp.full((size, x.ndim), fill_value, xp.int64, device=x.device)
    counts = xp.cumulative_sum(x.reshape(-1) != 0, dtype=xp.int64)
    places = xp.searchsorted(counts, xp.arange(1, size + 1, device=x.device))
    columns, rest = [], places
    for length in reversed(x.shape):
        columns.append(rest % length)
        rest = rest // length
    return xp.where(places[:, None] < x.size, xp.stack(columns[::-1], axis=1), fill_value)
