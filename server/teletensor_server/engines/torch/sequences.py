"""PyTorch's fused kernels for attention and recurrent networks. They take nothing empty, and keep no by-products."""

from collections.abc import Sequence
from typing import Any

import torch

from teletensor_protocol.spec import broadcast_shapes
from teletensor_server.engines.base import Array

__all__ = ["fused_attention", "fused_rnn"]


def fused_attention(query: Array, key: Array, value: Array, mask: Array | None, is_causal: bool, scale: float) -> Array:
    batch = broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    if not scale > 0:  # The kernels scale the masked scores, and -inf would not stay that.
        query, scale = query * scale, 1.0
    query, key, value = (x.expand(*batch, -1, -1) for x in (query, key, value))
    mask = None if mask is None else torch.atleast_2d(mask)
    return torch.nn.functional.scaled_dot_product_attention(query, key, value, mask, is_causal=is_causal, scale=scale)


def fused_rnn(mode: str, x: Array, parameters: Sequence[Array], h0: Array, c0: Array, layers: int, both: bool) -> Any:
    state = (h0.contiguous(), c0.contiguous()) if mode == "lstm" else h0.contiguous()
    dense = [parameter.contiguous() for parameter in parameters]
    return getattr(torch, mode)(x.contiguous(), state, dense, True, layers, 0.0, False, both, False)
