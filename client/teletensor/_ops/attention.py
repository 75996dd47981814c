"""Scaled dot-product attention."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many, spec_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._core.tracing import is_tracked, without_gradients
from teletensor._ops.activations import softmax_gradient
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import attention as ops
from teletensor_protocol.ops.blockwise_attention import ATTEND, ATTEND_GRADIENT
from teletensor_protocol.ops.random import DRAW_SEED
from teletensor_protocol.spec import Spec


def scaled_dot_product_attention(
    query: Operand,
    key: Operand,
    value: Operand,
    attn_mask: Operand | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """`softmax(query @ key.mT * scale) @ value`, for shapes (..., L, E), (..., S, E) and (..., S, V).

    A bool `attn_mask` is true where a query may attend to a key; a float one is added to the scores. `is_causal`
    lets query i attend only to keys 0 to i. A query that may attend to nothing gives zeros. `scale` defaults to
    1 / √E. `dropout_p` drops weights. With `enable_gqa`, groups of query heads, on axis -3, share a key and value head.
    Memory grows in proportion to the lengths, for the gradient too; only a second derivative holds all the weights.
    """
    operands = query, key, value, attn_mask
    attrs = ops.ATTENTION.canonical(
        {"dropout_p": dropout_p, "is_causal": is_causal, "scale": scale, "enable_gqa": enable_gqa}
    )
    if not is_tracked(*operands):
        return apply(ops.ATTENTION, *operands, **attrs)
    device = next(x.device for x in operands if isinstance(x, Tensor))
    tensors: list[Any] = [x if x is None or isinstance(x, Tensor) else xp.asarray(x, device=device) for x in operands]
    plan = ops.ATTENTION.plan(list(map(spec_of, tensors)), attrs, device._dtypes)
    (result,) = plan.results
    if not result.size:
        return _empty(tensors, result)
    query, key, value, mask = (
        x if x is None or plan.cast(i) is None or x.dtype == result.dtype else xp.astype(x, result.dtype)
        for i, x in enumerate(tensors)
    )
    folded = ops.fold(xp, query, key, value, mask, result.shape[:-2])
    seed = apply(DRAW_SEED, device=device) if attrs["dropout_p"] else None
    settings = {"scale": plan.attrs["scale"], "is_causal": attrs["is_causal"], "dropout_p": attrs["dropout_p"]}
    return apply_many(ATTEND, *folded, seed, **settings)[0].reshape(result.shape)


def _empty(operands: Sequence[Tensor | None], result: Spec) -> Tensor:
    """It depends on the operands all the same."""
    return xp.broadcast_to(xp.astype(sum(xp.sum(x) for x in operands if x is not None), result.dtype), result.shape)


@gradient(ATTEND, keeps="query key value mask seed result")
def _attend_gradient(
    gs: Sequence[Tensor], results: Sequence[Tensor], *operands: Any, by_position: bool, **attrs: Any
) -> Any:
    (g, _), (out, totals) = gs, results
    if is_tracked(g, *operands):
        return _gradient_in_steps(g, *operands, **attrs)

    @cache
    def found(of_mask: bool) -> Sequence[Tensor]:
        return apply_many(ATTEND_GRADIENT, *operands, out, xp.swapaxes(totals, 1, 2), g, of_mask=of_mask, **attrs)

    return *(lambda i=i: xp.swapaxes(found(False)[i], 1, 2) for i in range(3)), lambda: found(True)[3]


def _gradient_in_steps(
    g: Tensor, query: Tensor, key: Tensor, value: Tensor, mask: Any, seed: Any, *, dropout_p: float, **attrs: Any
) -> Any:
    """By ops that have gradients themselves, and so with all the weights at once."""
    (batch, groups, keys, width), heads = value.shape, query.shape[1]
    factors: Any = 1
    if dropout_p and keys:
        # With columns of the identity for values, attention shows which weights it has dropped.
        with without_gradients():
            columns = (xp.eye(keys, width, -first, g.dtype, device=g.device) for first in range(0, keys, width))
            operands = ((query, key, xp.broadcast_to(part, value.shape), mask, seed) for part in columns)
            shown = xp.concat([apply_many(ATTEND, *each, dropout_p=dropout_p, **attrs)[0] for each in operands], -1)
            factors = xp.astype(shown[..., :keys] != 0, g.dtype) / (1 - dropout_p or 1)
    key, value = (xp.repeat(x, heads // groups, axis=1) for x in (key, value))
    weights = apply(ops.ATTENTION_WEIGHTS, query, key, mask, **attrs)
    by_weights = xp.matmul(g, value, transpose_x2=True) * factors
    by_query, by_key, by_mask = _attention_weights_gradient(by_weights, weights, query, key, mask, **attrs)

    def shared(by_head: Tensor) -> Tensor:
        return xp.sum(by_head.reshape(batch, groups, heads // groups, *by_head.shape[2:]), axis=2)

    by_value = partial(xp.matmul, weights * factors, g, transpose_x1=True)
    return by_query, lambda: shared(by_key()), lambda: shared(by_value()), by_mask


@gradient(ops.ATTENTION_WEIGHTS, keeps="query key result")
def _attention_weights_gradient(
    g: Tensor, out: Tensor, query: Tensor, key: Tensor, attn_mask: Any, *, is_causal: bool, scale: float | None
) -> Any:
    by_scores = softmax_gradient(g, out, axis=-1)
    factor = ops.default_scale(key.shape[-1]) if scale is None else scale
    return lambda: by_scores @ key * factor, lambda: xp.matmul(by_scores, query, transpose_x1=True) * factor, by_scores
