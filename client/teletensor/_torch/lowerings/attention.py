"""Attention, as one op forwards and one backwards, through the pair that PyTorch keeps for other devices."""

import math
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._torch import private, strides
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.private import aten
from teletensor_protocol.ops import blockwise_attention as ops
from teletensor_protocol.ops.attention import default_scale
from teletensor_protocol.ops.random import DRAW_SEED

_whole = aten._scaled_dot_product_fused_attention_overrideable.default


def _with_four_axes(t: torch.Tensor, batch: tuple[int, ...]) -> torch.Tensor:
    """All axes before the heads become one."""
    last = (1, 1, 1, *t.shape)[-3:]
    return t.expand(*batch, *last).reshape(math.prod(batch), *last)


@recipe(aten.scaled_dot_product_attention.default)
@recipe(aten.scaled_dot_product_attention.default, key=private.AUTOGRAD_KEY)
def scaled_dot_product_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attn_mask: torch.Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    """Under `sdpa_kernel(SDPBackend.MATH)` it is split up, which is how PyTorch offers a second derivative."""
    operands, cuda = (query, key, value), torch.backends.cuda
    heads = [(1, 1, 1, *t.shape)[-3] for t in operands]
    shared = heads[1] == heads[2] != 0 and (heads[1] in (1, heads[0]) or enable_gqa)
    if not (
        shared and min(t.ndim for t in operands) > 1 and (cuda.flash_sdp_enabled() or cuda.mem_efficient_sdp_enabled())
    ):
        return private.composite(aten.scaled_dot_product_attention.default)(
            *operands, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
        )
    if query.ndim == key.ndim == value.ndim == 4 and len(query) == len(key) == len(value):
        return _whole(*operands, attn_mask, dropout_p, is_causal, scale=scale)[0]
    batch = torch.broadcast_shapes(*(t.shape[:-3] for t in operands))
    mask = attn_mask if attn_mask is None or attn_mask.ndim < 4 else _with_four_axes(attn_mask, batch)
    out = _whole(*(_with_four_axes(t, batch) for t in operands), mask, dropout_p, is_causal, scale=scale)[0]
    return out.reshape((*batch, *out.shape[1:])[-max(t.ndim for t in operands) :]).contiguous()


def _settings(query: Tensor, dropout_p: float, is_causal: bool, scale: float | None) -> dict[str, Any]:
    scale = default_scale(query.shape[-1]) if scale is None else scale
    return {"dropout_p": dropout_p, "is_causal": is_causal, "scale": scale}


@lowering(_whole)
def attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    dropout_p: float,
    is_causal: bool,
    debug: bool,
    *,
    scale: float | None,
) -> Any:
    seed = apply(DRAW_SEED, device=query.device) if dropout_p else None
    by_position = strides.order_like(query) == (0, 2, 1, 3) and not dropout_p and key.shape == value.shape
    settings = _settings(query, dropout_p, is_causal, scale)
    out, totals = apply_many(ops.ATTEND, query, key, value, mask, seed, by_position=by_position, **settings)
    out = xp.swapaxes(out, 1, 2) if by_position else out
    return out, xp.swapaxes(totals, 1, 2), None, None, query.shape[2], key.shape[2], seed, None, None


@lowering(aten._scaled_dot_product_fused_attention_overrideable_backward.default)
def attend_backward(g: Tensor, query: Tensor, key: Tensor, value: Tensor, *rest: Any, scale: float | None) -> Any:
    mask, wanted, out, totals, *_, dropout_p, is_causal, seed, _ = rest
    operands = query, key, value, mask, seed if dropout_p else None, out, totals, g
    found = apply_many(
        ops.ATTEND_GRADIENT, *operands, of_mask=wanted[3], **_settings(query, dropout_p, is_causal, scale)
    )
    return *(xp.swapaxes(x, 1, 2) for x in found[:3]), found[3] if wanted[3] else None


# In evaluation PyTorch's transformer layers take a fast path, whose ops are these.


@recipe(aten._nested_tensor_from_mask_left_aligned.default)
def suits_nested_tensors(t: torch.Tensor, mask: torch.Tensor) -> bool:
    return False


@recipe(aten._native_multi_head_attention.default)
def multi_head_attention(
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    width: int,
    heads: int,
    weight: torch.Tensor,
    bias: torch.Tensor,
    out_weight: torch.Tensor,
    out_bias: torch.Tensor,
    mask: torch.Tensor | None = None,
    need_weights: bool = True,
    average: bool = True,
    mask_type: int | None = None,
) -> Any:
    """A mask is not zero where a key is hidden. One of type 1 has a row for each example."""
    parts = zip((query, key, value), weight.chunk(3), bias.chunk(3), strict=True)
    query, key, value = (F.linear(*part).unflatten(-1, (heads, -1)).transpose(1, 2) for part in parts)
    seen, weights = None if mask is None else (mask[:, None, None] if mask_type == 1 else mask) == 0, None
    if need_weights:
        scores = query @ key.mT * default_scale(width // heads)
        weights = (scores if seen is None else scores.where(seen, -math.inf)).softmax(-1)
        out, weights = weights @ value, weights.mean(1) if average else weights
    else:
        out = F.scaled_dot_product_attention(query, key, value, seen)
    return F.linear(out.transpose(1, 2).flatten(2), out_weight, out_bias), weights


@recipe(aten._transformer_encoder_layer_fwd.default)
def encoder_layer(x: torch.Tensor, width: int, heads: int, *rest: Any) -> Any:
    projections, (use_gelu, norm_first, eps), norms, linears = rest[:4], rest[4:7], rest[7:11], rest[11:15]
    mask, mask_type = (*rest[15:], None, None)[:2]

    def attend(x: torch.Tensor) -> Any:
        return aten._native_multi_head_attention(x, x, x, width, heads, *projections, mask, False, True, mask_type)[0]

    def feed_forward(x: torch.Tensor) -> Any:
        return F.linear((F.gelu if use_gelu else F.relu)(F.linear(x, *linears[:2])), *linears[2:])

    for block, (weight, bias) in ((attend, norms[:2]), (feed_forward, norms[2:])):
        norm = partial(F.layer_norm, normalized_shape=(width,), weight=weight, bias=bias, eps=eps)
        x = x + block(norm(x)) if norm_first else norm(x + block(x))
    return x
