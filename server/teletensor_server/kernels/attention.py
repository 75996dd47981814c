"""Kernels for scaled dot-product attention."""

import math

from teletensor_protocol import dtypes
from teletensor_protocol.ops import attention as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.dropout import draw_factors
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


def _scratch(query: Spec, key: Spec, *_: Spec | None, scores: Shape, result: Spec) -> int:
    """A few copies of the weights, and one of each operand as broadcast."""
    batch, (queries, keys) = math.prod(result.shape[:-2]), scores[-2:]
    operands = (queries + keys) * key.shape[-1] + keys * result.shape[-1]
    return batch * (4 * queries * keys + 2 * operands) * query.dtype.itemsize


@kernel(ops.ATTENTION_WEIGHTS, scratch=_scratch)
def attention_weights(
    xp: Namespace, query: Array, key: Array, attn_mask: Array | None, *, is_causal: bool, scale: float
) -> Array:
    scores = xp.matmul(query * scale, xp.swapaxes(key, -1, -2))
    if 0 in scores.shape:
        return scores
    never = xp.full((), -math.inf, scores.dtype)
    if attn_mask is not None:
        scores = xp.where(attn_mask, scores, never) if xp.dtype_of(attn_mask) == dtypes.BOOL else scores + attn_mask
    if is_causal:
        scores = xp.where(xp.arange(scores.shape[-2])[:, None] >= xp.arange(scores.shape[-1]), scores, never)
    # Not `softmax`, which gives NaN for a row that is masked throughout.
    peaks = xp.max(scores, axis=-1, keepdims=True)
    masked = peaks == never
    scores -= xp.where(masked, xp.zeros_like(never), peaks)
    weights = xp.exp(scores)
    weights /= xp.sum(weights, axis=-1, keepdims=True) + masked
    return weights


def _for_each_query_head(xp: Namespace, x: Array, query: Array) -> Array:
    heads, shared = query.shape[-3], x.shape[-3]
    return x if shared in (1, heads) else x[..., xp.arange(heads) * shared // max(heads, 1), :, :]


@kernel(ops.ATTENTION, scratch=_scratch)
def attention(
    xp: Namespace,
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Array | None,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float,
    enable_gqa: bool,
    scores: Shape,
    scope: Scope,
) -> Array:
    if enable_gqa:
        key, value = _for_each_query_head(xp, key, query), _for_each_query_head(xp, value, query)
    weights = attention_weights(xp, query, key, attn_mask, is_causal=is_causal, scale=scale)
    if dropout_p:
        weights *= draw_factors(xp, scope, scores, weights, dropout_p)
    return xp.matmul(weights, value)


def _fusible(query: Spec, key: Spec, value: Spec, mask: Spec | None, *, dropout_p: float, is_causal: bool) -> bool:
    """PyTorch's fused kernels do not draw from the session's generator, nor take two masks."""
    return not (dropout_p or (is_causal and mask) or 0 in (query.size, key.size, value.size))


# For most shapes PyTorch makes all the weights too.
@kernel(ops.ATTENTION, library="torch", when=_fusible, scratch=_scratch)
def fused_attention(xp: Namespace, *operands: Array, is_causal: bool, scale: float, enable_gqa: bool) -> Array:
    query, key, value, mask = operands
    if enable_gqa:
        key, value = _for_each_query_head(xp, key, query), _for_each_query_head(xp, value, query)
    if math.isfinite((query.sum() + key.sum()) * scale) and not xp.is_long_sum(key, key.shape[-2]):
        return xp.fused_attention(query, key, value, mask, is_causal, scale)
    # PyTorch mistakes a row of NaN for a masked one, and gives zeros; and it loses digits over very many keys.
    return xp.matmul(attention_weights(xp, query, key, mask, is_causal=is_causal, scale=scale), value)
