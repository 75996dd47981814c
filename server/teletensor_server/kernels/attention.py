"""Kernels for scaled dot-product attention."""

import math

from teletensor_protocol import dtypes
from teletensor_protocol.ops import attention as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels import blockwise_attention
from teletensor_server.kernels.random import next_seed
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


def _weights_scratch(query: Spec, key: Spec, mask: Spec | None, *, result: Spec) -> int:
    """A few copies of the weights, and one of each operand as broadcast."""
    operands = math.prod(result.shape[:-2]) * sum(result.shape[-2:]) * key.shape[-1]
    return (4 * result.size + 2 * operands) * query.dtype.itemsize


@kernel(ops.ATTENTION_WEIGHTS, scratch=_weights_scratch, calls_blas=True)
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


def _scratch(query: Spec, key: Spec, value: Spec, mask: Spec | None, *, result: Spec) -> int:
    """The operands with four axes, for which they may be copied, and the space for attention over those."""
    *outer, heads = result.shape[:-2] or (1,)
    folded = [Spec.new((math.prod(outer), heads, *x.shape[-2:]), x.dtype) for x in (query, key, value)]
    is_folded = query.ndim == key.ndim == value.ndim == 4 and key.shape[1] == value.shape[1]
    copies = 0 if is_folded else sum(x.nbytes for x in folded)
    if mask and len(outer) > 1 and math.prod(mask.shape[:-3]) > 1:
        mask = Spec.new((math.prod(outer), *mask.shape[-3:]), mask.dtype)
        copies += mask.nbytes
    return copies + blockwise_attention.scratch(*folded, mask)


@kernel(ops.ATTENTION, scratch=_scratch, widen=False, calls_blas=True)
def attention(
    xp: Namespace, *operands: Array, dropout_p: float, is_causal: bool, scale: float, result: Spec, scope: Scope
) -> Array:
    if not result.size:
        return xp.zeros(result.shape, result.dtype)
    query, key, value, mask = operands
    folded = *ops.fold(xp, query, key, value, mask, result.shape[:-2]), next_seed(xp, scope) if dropout_p else None
    out, _ = blockwise_attention.attend(
        xp, *folded, scale=scale, is_causal=is_causal, dropout_p=dropout_p, by_position=False, scope=scope
    )
    return out.reshape(result.shape)
