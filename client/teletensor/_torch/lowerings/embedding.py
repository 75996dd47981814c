"""Embeddings, and bags of them."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._ops import activations
from teletensor._ops.indexing import write_at
from teletensor._ops.norms import vector_norm
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import widened
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.indexing import ADD_AT
from teletensor_protocol.spec import Shape

_MEAN, _MAX = 1, 2


def totals_at(shape: Shape, index: Any, values: Tensor) -> Tensor:
    """Zeros, with the values added at their places."""
    totals = xp.zeros(shape, widened(values.dtype), device=values.device)
    return convert(write_at(ADD_AT, totals, index, values), values.dtype)


@lowering(aten.embedding.default)
def embedding(weight: Tensor, indices: Tensor, *_: Any) -> Tensor:
    return activations.embedding(indices, weight)


@lowering(aten.embedding_dense_backward.default)
def embedding_backward(g: Tensor, indices: Tensor, rows: int, padding_idx: int, scale_by_frequency: bool) -> Tensor:
    if scale_by_frequency:
        g = g / totals_at((rows,), indices, xp.ones_like(indices, g.dtype))[indices][..., None]
    by_weight = totals_at((rows, g.shape[-1]), indices, g)
    if 0 <= padding_idx < rows:
        by_weight[padding_idx] = 0
    return by_weight


@lowering(aten.embedding_renorm_.default)
def embedding_renorm_(weight: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> None:
    rows = weight[xp.ravel(indices)]
    norms = vector_norm(rows, axis=1, keepdims=True, ord=norm_type)
    weight[xp.ravel(indices)] = xp.where(norms > max_norm, rows * (max_norm / (norms + 1e-7)), rows)


def _bags(indices: Tensor, offsets: Tensor) -> Tensor:
    """The bag of each index."""
    return (
        xp.searchsorted(offsets, xp.arange(len(indices), dtype=offsets.dtype, device=offsets.device), side="right") - 1
    )


def _peaks(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """For each bag and column the row that is largest, or -1. Rows are written in rising order, and the last stays."""
    order = xp.flip(xp.argsort(rows, axis=0, descending=True, stable=True), 0)
    places = xp.full((count, rows.shape[1]), -1, xp.int64, device=rows.device)
    places[bags[order], xp.arange(rows.shape[1], device=rows.device)] = order
    return places


@lowering(aten._embedding_bag.default, aten._embedding_bag_forward_only.default)
def embedding_bag(weight: Tensor, indices: Tensor, offsets: Tensor, *settings: Any) -> Any:
    """Padding goes into a further bag, which is dropped."""
    _, mode, _, factors, has_last_offset, padding_idx = settings
    count, rows = len(offsets) - has_last_offset, activations.embedding(indices, weight)
    bags = _bags(indices, offsets[:count])
    kept = xp.where(indices == padding_idx, count, bags)
    sizes = totals_at((count + 1,), kept, xp.ones_like(indices))[:count]
    if mode == _MAX:
        places = _peaks(rows, kept, count + 1)[:count]
        largest = xp.take_along_axis(xp.pad(rows, [(0, 1), (0, 0)]), places, axis=0)
        return largest, convert(bags, indices.dtype), sizes, xp.pad(indices, [(0, 1)])[places]
    totals = totals_at((count + 1, weight.shape[1]), kept, rows if factors is None else rows * factors[:, None])[:count]
    if mode == _MEAN:
        totals = totals / convert(xp.maximum(sizes, 1), totals.dtype)[:, None]
    return totals.copy(), convert(bags, indices.dtype), sizes, sizes


@lowering(aten._embedding_bag_backward.default)
def embedding_bag_backward(g: Tensor, indices: Tensor, offsets: Tensor, bags: Tensor, sizes: Tensor, *rest: Any) -> Any:
    peaks, rows, scale_by_frequency, mode, sparse, factors, padding_idx = rest
    if sparse:
        raise InvalidArgument("the teletensor device has no sparse tensors; pass sparse=False")
    if mode == _MAX:
        columns = xp.arange(g.shape[1], device=g.device)
        return totals_at((rows, g.shape[1]), (peaks, columns), xp.where(sizes[:, None] > 0, g, 0))
    shares = (g / convert(xp.maximum(sizes, 1), g.dtype)[:, None] if mode == _MEAN else g)[bags]
    shares = shares if factors is None else shares * factors[:, None]
    return embedding_backward(shares, indices, rows, padding_idx, scale_by_frequency)


@lowering(aten._embedding_bag_per_sample_weights_backward.default)
def embedding_bag_factors_backward(
    g: Tensor, weight: Tensor, indices: Tensor, offsets: Tensor, bags: Tensor, mode: int, padding_idx: int
) -> Tensor:
    return xp.where(indices == padding_idx, 0, xp.vecdot(g[bags], weight[indices]))
