"""Ops that pick, place and join elements."""

from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops.indexing import write_at
from teletensor._torch import dtypes, strides
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR


def _index(indices: list[Tensor | None]) -> tuple[Any, ...]:
    return tuple(slice(None) if i is None else i != 0 if i.dtype == xp.uint8 else i for i in indices)


@lowering(aten.index.Tensor, aten._unsafe_index.Tensor)
def index(x: Tensor, indices: list[Tensor | None]) -> Tensor:
    return x[_index(indices)]


@lowering(aten.index_put_.default, aten._index_put_impl_.default)
def index_put_(x: Tensor, indices: list[Tensor | None], values: Tensor, accumulate: bool, unsafe: bool = False) -> None:
    if accumulate:
        x[...] = write_at(INCR_SUBTENSOR, x, _index(indices), values)
    else:
        x[_index(indices)] = values


@lowering(aten.masked_select.default)
def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    x, mask = xp.broadcast_arrays(x, mask)
    return x[mask]


@lowering(aten.cat.default)
def cat(tensors: list[Tensor], dim: int) -> Tensor:
    """An empty vector joins anything. Images keep their channels last if all have them so."""
    dtype = dtypes.result_type(*tensors)
    parts = [convert(x, dtype) for x in [x for x in tensors if x.shape != (0,)] or tensors]
    joined = xp.concat(parts, axis=dim)
    if joined.ndim == 4:
        last = strides.order_like(joined, torch.channels_last)
        if all(strides.order_like(x) == last for x in parts):
            return strides.laid_out(joined, last)
    return joined
