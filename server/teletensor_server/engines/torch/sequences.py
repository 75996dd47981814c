"""PyTorch's fused kernels for attention, recurrent networks and CTC. They take nothing empty."""

from collections.abc import Sequence
from typing import Any

import torch

from teletensor_protocol.spec import broadcast_shapes
from teletensor_server.engines.base import Array

__all__ = [
    "flash_attention",
    "flash_attention_gradient",
    "fused_attention",
    "fused_ctc",
    "fused_rnn",
    "has_flash_attention",
]

_aten = torch.ops.aten


def fused_attention(query: Array, key: Array, value: Array, mask: Array | None, is_causal: bool, scale: float) -> Array:
    batch = broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    if not scale > 0:  # The kernels scale the masked scores, and -inf would not stay that.
        query, scale = query * scale, 1.0
    query, key, value = (x.expand(*batch, -1, -1) for x in (query, key, value))
    mask = None if mask is None else torch.atleast_2d(mask)
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, scale=scale)


def has_flash_attention(query: Array, key: Array, value: Array, scale: float) -> bool:
    """The kernel scales the masked scores, and with a scale of 0 or less -inf would not stay that."""
    return bool(query.is_cpu and query.numel() and key.numel() and key.shape == value.shape and scale > 0)


def _in_rows(*arrays: Array) -> list[Array]:
    """The flash kernels do not look at the last stride, and hand the one before to BLAS."""
    return [x if x.stride(-1) == 1 and x.stride(-2) >= x.shape[-1] else x.new_empty(x.shape).copy_(x) for x in arrays]


def _added(mask: Array | None, query: Array, key: Array) -> Array | None:
    """A mask as the flash kernels take it."""
    if mask is None:
        return None
    if mask.dtype == torch.bool:
        mask = torch.where(mask, query.new_zeros(()), -torch.inf)
    mask = mask.to(query.dtype if mask.dtype == query.dtype else torch.promote_types(query.dtype, torch.float32))
    mask = mask[(None,) * (4 - mask.ndim)].expand(-1, -1, -1, key.shape[2])
    return (mask if mask.stride(-1) == 1 else mask.contiguous()).expand(-1, -1, query.shape[2], -1)


def flash_attention(query: Array, key: Array, value: Array, mask: Array | None, is_causal: bool, scale: float) -> Any:
    """The result, and each row's log-sum-exp."""
    return _aten._scaled_dot_product_flash_attention_for_cpu.default(
        *_in_rows(query, key, value), 0.0, is_causal, attn_mask=_added(mask, query, key), scale=scale
    )


def flash_attention_gradient(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None,
    out: Array,
    totals: Array,
    g: Array,
    is_causal: bool,
    scale: float,
) -> Any:
    return _aten._scaled_dot_product_flash_attention_for_cpu_backward.default(
        *_in_rows(g, query, key, value, out), totals, 0.0, is_causal, attn_mask=_added(mask, query, key), scale=scale
    )


def fused_rnn(mode: str, x: Array, parameters: Sequence[Array], h0: Array, c0: Array, layers: int, both: bool) -> Any:
    state = (h0.contiguous(), c0.contiguous()) if mode == "lstm" else h0.contiguous()
    dense = [parameter.contiguous() for parameter in parameters]
    return getattr(torch, mode)(x.contiguous(), state, dense, True, layers, 0.0, False, both, False)


def fused_ctc(logs: Array, labels: Array, lengths: Array, counts: Array, blank: int) -> tuple[Array, Array]:
    """Each sequence's loss and its gradient, which is zero for an impossible target."""
    operands = (
        logs.contiguous(),
        torch.nn.functional.pad(labels, (0, 1), value=blank),
        lengths.tolist(),
        counts.tolist(),
    )
    losses, alphas = _aten._ctc_loss.default(*operands, blank)
    return losses, _aten._ctc_loss_backward.default(torch.ones_like(losses), *operands, losses, alphas, blank, True)
