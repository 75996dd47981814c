"""Kernels for attention in blocks of queries, whose memory grows with the length and not with its square."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from teletensor_protocol import dtypes
from teletensor_protocol.ops import blockwise_attention as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.summation import runs
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope

_BLOCK = 2**21
"""The weights to hold at one time."""
_FEWEST_ROWS = 16
"""Fewer would starve the matrix products."""


def _rows(query: Shape, key: Shape) -> int:
    return max(_BLOCK // max(query[0] * query[1] * key[2], 1), _FEWEST_ROWS)


def scratch(query: Spec, key: Spec, value: Spec, mask: Spec | None, *_: Spec | None) -> int:
    batch, heads, length, width = query.shape
    weights = batch * heads * min(_rows(query.shape, key.shape), length) * key.shape[2]
    operands = batch * heads * (length + key.shape[2]) * (width + value.shape[3] + 1)
    masks = 0 if mask is None else max(mask.size, math.prod(mask.shape[:-1]) * key.shape[2])
    return (6 * weights + 4 * operands + 3 * masks) * dtypes.widened(query.dtype).itemsize


def _wide(xp: Namespace, x: Array) -> Array:
    return xp.astype(x, dtypes.widened(xp.dtype_of(x)))


def _grouped(x: Array, key: Array) -> Array:
    """The rows of all the heads that share one of `key` become one matrix, so that no key is copied."""
    return x.reshape(len(x), key.shape[1], x.shape[1] // key.shape[1] * x.shape[2], x.shape[3])


def _times(xp: Namespace, x: Array, shared: Array) -> Array:
    return xp.matmul(_grouped(x, shared), shared).reshape(*x.shape[:3], shared.shape[3])


def _with_four_axes(mask: Array) -> Array:
    return mask.reshape((1,) * (4 - mask.ndim) + tuple(mask.shape))


class _Attention(NamedTuple):
    query: Array
    key: Array
    value: Array
    mask: Array | None
    seed: int | None
    scale: float
    is_causal: bool
    dropout_p: float

    def blocks(self, xp: Namespace, scope: Scope) -> Iterator[tuple[slice, Array, Array | None]]:
        """Some rows, their masked scores, and the dropout's factors for those."""
        query, key, mask = self.query, self.key, None if self.mask is None else _with_four_axes(self.mask)
        never = xp.full((), -math.inf, query.dtype)
        draws = xp.default_rng((self.seed or 0) % 2**64, scope.engine.name) if self.dropout_p else None
        for rows in runs(
            query.shape[2] if 0 not in (*query.shape[:2], key.shape[2]) else 0, _rows(query.shape, key.shape)
        ):
            scope.check_cancelled()
            scores, factors = _times(xp, query[:, :, rows] * self.scale, xp.swapaxes(key, 2, 3)), None
            if mask is not None:
                part = mask if mask.shape[2] == 1 else mask[:, :, rows]
                is_bool = xp.dtype_of(mask) == dtypes.BOOL
                scores = xp.where(part, scores, never) if is_bool else scores + xp.astype(part, query.dtype)
            if self.is_causal:
                scores = xp.where(xp.arange(query.shape[2])[rows, None] >= xp.arange(key.shape[2]), scores, never)
            if draws is not None:
                factors = xp.astype(draws.random(tuple(scores.shape), dtypes.FLOAT32) >= self.dropout_p, query.dtype)
                factors *= 1 / (1 - self.dropout_p) if self.dropout_p < 1 else 0
            yield rows, scores, factors

    def widened(self, xp: Namespace) -> "_Attention":
        return self._replace(query=_wide(xp, self.query), key=_wide(xp, self.key), value=_wide(xp, self.value))


def _forward(xp: Namespace, scope: Scope, call: _Attention) -> tuple[Array, Array]:
    shape, dtype = tuple(call.query.shape[:3]), call.query.dtype
    out, totals = xp.zeros((*shape, call.value.shape[3]), dtype), xp.zeros(shape, dtype)
    for rows, scores, factors in call.blocks(xp, scope):
        # A row that is masked throughout has the weights 0, and the log-sum-exp 0.
        peaks = xp.max(scores, axis=-1, keepdims=True)
        masked = peaks == -math.inf
        peaks = xp.where(masked, xp.zeros_like(peaks), peaks)
        scores -= peaks
        weights = xp.exp(scores)
        sums = xp.sum(weights, axis=-1, keepdims=True) + masked
        out[:, :, rows] = _times(xp, weights if factors is None else weights * factors, call.value) / sums
        totals[:, :, rows] = (peaks + xp.log(sums))[..., 0]
    return out, totals


@kernel(ops.ATTEND, scratch=scratch, widen=False, calls_blas=True)
def attend(
    xp: Namespace, *operands: Any, scale: float, is_causal: bool, dropout_p: float, by_position: bool, scope: Scope
) -> Any:
    call = _Attention._make((*operands, scale, is_causal, dropout_p))
    out, totals = xp.fused_attention(*call) or _forward(xp, scope, call.widened(xp))
    return xp.swapaxes(out, 1, 2) if by_position else out, xp.swapaxes(totals, 1, 2)


def _backward(xp: Namespace, scope: Scope, call: _Attention, out: Array, g: Array, mask: Array | None) -> list[Array]:
    """The softmax is taken anew: beside a mask of -1e38, a log-sum-exp has lost the logarithm of the sum."""
    query, key, value = call[:3]
    by_query, by_key, by_value = (xp.zeros(tuple(x.shape), query.dtype) for x in (query, key, value))
    by_mask = None if mask is None else xp.zeros(tuple(_with_four_axes(mask).shape), query.dtype)
    for rows, scores, factors in call.blocks(xp, scope):
        masked = xp.max(scores, axis=-1, keepdims=True) == -math.inf
        weights, part = xp.where(masked, xp.zeros((), query.dtype), xp.softmax(scores, -1)), g[:, :, rows]
        by_scores = _times(xp, part, xp.swapaxes(value, 2, 3))
        if factors is not None:
            by_scores *= factors
            factors *= weights
        by_value += xp.matmul(
            xp.swapaxes(_grouped(weights if factors is None else factors, key), 2, 3), _grouped(part, key)
        )
        by_scores -= xp.sum(part * out[:, :, rows], axis=-1, keepdims=True)
        by_scores *= weights
        by_query[:, :, rows] = _times(xp, by_scores, key) * call.scale
        by_key += xp.matmul(xp.swapaxes(_grouped(by_scores, key), 2, 3), _grouped(query[:, :, rows] * call.scale, key))
        if by_mask is not None:
            spread = tuple(axis for axis, length in enumerate(by_mask.shape) if length == 1)
            by_mask[:, :, slice(None) if 2 in spread else rows] += xp.sum(by_scores, axis=spread, keepdims=True)
    return [by_query, by_key, by_value, *([] if mask is None or by_mask is None else [by_mask.reshape(mask.shape)])]


@kernel(ops.ATTEND_GRADIENT, scratch=scratch, widen=False, calls_blas=True)
def attend_gradient(
    xp: Namespace, *operands: Any, scale: float, is_causal: bool, dropout_p: float, of_mask: bool, scope: Scope
) -> Any:
    call, (out, totals, g) = _Attention._make((*operands[:5], scale, is_causal, dropout_p)), operands[5:]
    if of_mask and dropout_p and not scope.engine.on_host:
        # Only the kernel that made the draws can repeat them, and it makes a gradient for each score.
        scope.reserve(2 * math.prod((*call.query.shape[:3], call.key.shape[2])) * call.query.itemsize)
    found = xp.fused_attention_gradient(*call, out, totals, g, of_mask) or _backward(
        xp, scope, call.widened(xp), _wide(xp, out), _wide(xp, g), call.mask if of_mask else None
    )
    return *(xp.swapaxes(x, 1, 2) for x in found[:3]), *found[3:]
