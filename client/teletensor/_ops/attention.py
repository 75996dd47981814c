"""Scaled dot-product attention."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, spec_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._core.tracing import is_tracked
from teletensor._ops.activations import softmax_gradient
from teletensor._ops.dropout import dropout
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import attention as ops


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
    """
    operands = query, key, value, attn_mask
    attrs = ops.ATTENTION.canonical(
        {"dropout_p": dropout_p, "is_causal": is_causal, "scale": scale, "enable_gqa": enable_gqa}
    )
    if not is_tracked(*operands):
        return apply(ops.ATTENTION, *operands, **attrs)
    return _in_steps(operands, attrs)


def _in_steps(operands: tuple[Operand | None, ...], attrs: dict[str, Any]) -> Tensor:
    """The same as a few ops, so that the tape holds the weights and the dropout's mask."""
    device = next(x.device for x in operands if isinstance(x, Tensor))
    tensors: list[Any] = [x if x is None or isinstance(x, Tensor) else xp.asarray(x, device=device) for x in operands]
    ops.ATTENTION.plan(list(map(spec_of, tensors)), attrs, device._dtypes)
    query, key, value, attn_mask = tensors
    if attrs["enable_gqa"]:
        key, value = (xp.repeat(x, query.shape[-3] // x.shape[-3], axis=-3) for x in (key, value))
    weights = apply(ops.ATTENTION_WEIGHTS, query, key, attn_mask, is_causal=attrs["is_causal"], scale=attrs["scale"])
    return xp.matmul(dropout(weights, attrs["dropout_p"]) if attrs["dropout_p"] else weights, value)


@gradient(ops.ATTENTION_WEIGHTS, keeps="query key result")
def _attention_weights_gradient(
    g: Tensor, out: Tensor, query: Tensor, key: Tensor, attn_mask: Any, *, is_causal: bool, scale: float | None
) -> Any:
    by_scores = softmax_gradient(g, out, axis=-1)
    factor = ops.default_scale(key.shape[-1]) if scale is None else scale
    return lambda: by_scores @ key * factor, lambda: xp.matmul(by_scores, query, transpose_x1=True) * factor, by_scores
