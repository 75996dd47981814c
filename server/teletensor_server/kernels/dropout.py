"""Kernels for dropout."""

from typing import Any

from teletensor_protocol.ops import dropout as ops
from teletensor_protocol.ops.nn_rules import check_probability
from teletensor_protocol.spec import Shape
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.random import uniform_like
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


def draw_factors(xp: Namespace, scope: Scope, shape: Shape, like: Array, ratio: float, scaled: bool = True) -> Array:
    """0 with the chance `ratio`, and else 1 / (1 - ratio), or 1 unless `scaled`."""
    factors = xp.astype(uniform_like(xp, scope, shape, xp.dtype_of(like)) >= ratio, like.dtype)
    if scaled and ratio < 1:
        factors *= 1 / (1 - ratio)
    return factors


@kernel(ops.DROPOUT, ops.DROPOUT_KEEPING, ops.DROP_PATH, ops.DROP_PATH_KEEPING, scratch=2.5)
def drop(
    xp: Namespace,
    x: Array,
    ratio: float | None,
    *,
    draws: Shape,
    default: float,
    training: bool,
    scope: Scope,
    scale_by_keep: bool = True,
    keep: bool = False,
) -> Any:
    ratio = check_probability(default if ratio is None else float(ratio), "ratio")
    if not training:
        return (x, xp.ones((), x.dtype)) if keep else x
    factors = draw_factors(xp, scope, draws, x, ratio, scale_by_keep)
    y = xp.relu_gradient(x * factors, factors)  # The quickest `where`: a dropped infinity is 0, and not NaN.
    return (y, factors) if keep else y
