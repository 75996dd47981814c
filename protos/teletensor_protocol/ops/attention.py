"""Scaled dot-product attention. Kernels get `scale` as a number, and `scores`: the shape of the weights."""

import math
from typing import Any

from teletensor_protocol.attributes import Bool, Float
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.keeping import StandIn
from teletensor_protocol.ops.nn_rules import check_probability, float_type
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Plan
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes, broadcasts_to


def default_scale(width: int) -> float:
    return float((width or 1) ** -0.5)


def _batch(x: Spec, query: Spec, enable_gqa: bool) -> Shape:
    """The axes of keys or values before the last two, once each head is repeated for its group of queries."""
    if not enable_gqa:
        return x.shape[:-2]
    if min(x.ndim, query.ndim) < 3 or not x.shape[-3] or query.shape[-3] % x.shape[-3]:
        raise InvalidArgument(f"with enable_gqa the heads of {x.shape}, on axis -3, must divide those of {query.shape}")
    return *x.shape[:-3], query.shape[-3]


def _weights(
    query: Spec, key: Spec, attn_mask: Spec | None, *, is_causal: bool, scale: float | None, enable_gqa: bool = False
) -> Plan:
    if min(query.ndim, key.ndim) < 2 or query.shape[-1] != key.shape[-1]:
        raise InvalidArgument(f"query and key must have shapes (..., L, E) and (..., S, E): {query.shape}, {key.shape}")
    scores = (*broadcast_shapes(query.shape[:-2], _batch(key, query, enable_gqa)), query.shape[-2], key.shape[-2])
    if attn_mask is not None:
        require_kind(attn_mask.dtype, "bf", "values in attn_mask")
        if not broadcasts_to(attn_mask.shape, scores):
            raise InvalidArgument(f"attn_mask {attn_mask.shape} does not broadcast to the weights' shape {scores}")
    dtype = float_type(query, key)
    casts = [dtype, dtype, dtype if attn_mask is not None and attn_mask.kind == "f" else None]
    return Plan.new(scores, dtype, casts, scale=default_scale(key.shape[-1]) if scale is None else scale, scores=scores)


def _attention(
    query: Spec,
    key: Spec,
    value: Spec,
    attn_mask: Spec | None,
    *,
    dropout_p: float,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
) -> Plan:
    check_probability(dropout_p, "dropout_p")
    weights = _weights(query, key, attn_mask, is_causal=is_causal, scale=scale, enable_gqa=enable_gqa)
    if value.ndim < 2 or value.shape[-2] != key.shape[-2]:
        raise InvalidArgument(f"value must have a row for each row of key {key.shape}, but has shape {value.shape}")
    batch = broadcast_shapes(weights.attrs["scores"][:-2], _batch(value, query, enable_gqa))
    dtype = float_type(query, key, value)
    casts = [dtype] * 3 + [None if weights.cast(2) is None else dtype]
    return Plan.new((*batch, query.shape[-2], value.shape[-1]), dtype, casts)._replace(attrs=weights.attrs)


def fold(xp: Any, query: Any, key: Any, value: Any, mask: Any, batch: Shape) -> tuple[Any, Any, Any, Any]:
    """Checked operands with the four axes that `_attend` takes. `xp` has NumPy's functions for them."""
    *outer, heads = batch or (1,)

    def folded(x: Any, heads: int | None = None) -> Any:
        last = (1, 1, 1, *x.shape)[-3:]
        last = (last[0] if heads is None else heads, *last[1:])
        shape = math.prod(outer), *last
        return x if x.shape == shape else xp.broadcast_to(x, (*outer, *last)).reshape(shape)

    def for_each_head(x: Any) -> Any:
        groups, *matrix = x.shape[1:]
        return xp.broadcast_to(x[:, :, None], (len(x), groups, heads // groups, *matrix)).reshape(
            len(x), heads, *matrix
        )

    query, key, value = folded(query, heads), folded(key), folded(value)
    if key.shape[1] != value.shape[1]:
        key, value = for_each_head(key), for_each_head(value)
    if mask is not None and mask.ndim > 3:
        mask = mask.reshape(mask.shape[-3:]) if math.prod(mask.shape[:-3]) == 1 else folded(mask)
    return query, key, value, mask


ATTENTION = Op(
    "scaled_dot_product_attention",
    _attention,
    "query key value attn_mask?",
    dropout_p=Float(0),
    is_causal=Bool(False),
    scale=Float(None),
    enable_gqa=Bool(False),
)

# The first half of attention, whose result a second derivative needs.
ATTENTION_WEIGHTS = StandIn(
    ATTENTION, "_attention_weights", _weights, "query key attn_mask?", is_causal=Bool(False), scale=Float(None)
)
