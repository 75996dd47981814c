"""Attention that never holds all its weights: the gradient recomputes them from each row's log-sum-exp.

Operands are (batch, heads, positions, features), and groups of query heads may share a head of keys and values. Dropout
draws from a generator of its own that starts at `seed`, so that the gradient can draw the same again. The log-sum-exps
and the gradients come with positions before heads, as the libraries make them, and so does the result if `by_position`.
"""

from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, Float
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.op import Op
from teletensor_protocol.ops.nn_rules import check_probability, require_shape
from teletensor_protocol.ops.rules import require_kind
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Shape, Spec, broadcasts_to


def _by_position(shape: Shape) -> Shape:
    return shape[0], shape[2], shape[1], *shape[3:]


def _attend(
    query: Spec, key: Spec, value: Spec, mask: Spec | None, seed: Spec | None, *, by_position: bool, **attrs: Any
) -> Plan:
    shapes = f"{query.shape}, {key.shape} and {value.shape}"
    if not query.ndim == key.ndim == value.ndim == 4 or key.shape[:3] != value.shape[:3]:
        raise InvalidArgument(f"expected shapes (N, H, L, E), (N, G, S, E) and (N, G, S, V), not {shapes}")
    batch, heads, length, width = query.shape
    if (batch, width) != (key.shape[0], key.shape[3]) or not key.shape[1] or heads % key.shape[1]:
        raise InvalidArgument(f"the batches and widths of query and key must agree, and G must divide H: {shapes}")
    if not require_kind(query.dtype, "f") == key.dtype == value.dtype:
        raise InvalidType(f"query, key and value must have one dtype, not {query.dtype}, {key.dtype}, {value.dtype}")
    scores = batch, heads, length, key.shape[2]
    if mask is not None:
        require_kind(mask.dtype, "bf", "values in the mask")
        if not broadcasts_to(mask.shape, scores):
            raise InvalidArgument(f"the mask {mask.shape} does not broadcast to the weights' shape {scores}")
    drops = check_probability(attrs["dropout_p"], "dropout_p") > 0
    if drops if seed is None else seed.shape or seed.kind != "i":
        raise InvalidArgument("the seed must be one integer, and dropout needs one")
    shape, wide = (batch, heads, length, value.shape[3]), dtypes.widened(query.dtype)
    results = (
        Spec.new(_by_position(shape) if by_position else shape, query.dtype),
        Spec.new(_by_position(shape[:3]), wide),
    )
    return Plan(results, (None, None, None, None, Pass.AS_NUMBER))


def _attend_gradient(
    query: Spec, key: Spec, value: Spec, mask: Spec | None, seed: Spec | None, *rest: Spec, of_mask: bool, **attrs: Any
) -> Plan:
    forward = _attend(query, key, value, mask, seed, by_position=False, **attrs)
    (out, totals, g), (result, sums) = rest, forward.results
    require_shape(out, result.shape, "out")
    require_shape(totals, result.shape[:3], "totals")
    require_shape(g, result.shape, "g")
    results = [Spec.new(_by_position(x.shape), x.dtype) for x in (query, key, value)]
    if of_mask:
        if mask is None or mask.kind != "f":
            raise InvalidType("only a mask of floats has a gradient")
        results.append(Spec.new(mask.shape, mask.dtype))
    return Plan(tuple(results), (None, None, None, None, Pass.AS_NUMBER, result.dtype, sums.dtype, result.dtype))


_SETTINGS: dict[str, Any] = {"scale": Float(), "is_causal": Bool(False), "dropout_p": Float(0)}

ATTEND = Op("_attend", _attend, "query key value mask? seed?", by_position=Bool(False), **_SETTINGS)
ATTEND_GRADIENT = Op(
    "_attend_gradient", _attend_gradient, "query key value mask? seed? out totals g", of_mask=Bool(False), **_SETTINGS
)
