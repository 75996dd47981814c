"""Kernels for special functions. Their primitives have SciPy's names."""

import math

from teletensor_protocol import dtypes
from teletensor_protocol.ops import special as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import elementwise_primitive, kernel

for _op in (ops.DIGAMMA, ops.ERF, ops.ERFC, ops.ERFCINV, ops.ERFINV):
    elementwise_primitive(_op)
elementwise_primitive(ops.IGAMMA, "gammainc")
elementwise_primitive(ops.IGAMMAC, "gammaincc")
elementwise_primitive(ops.LBETA, "betaln")


@kernel(ops.LGAMMA, scratch=1.25, elementwise=True)
def lgamma(xp: Namespace, x: Array) -> Array:
    """SciPy gives -inf at -inf, against C and PyTorch."""
    return xp.where(xp.isinf(x), math.inf, xp.gammaln(x))


@kernel(ops.SPECIAL, scratch=1, elementwise=True)
def special(xp: Namespace, x: Array, *, name: str) -> Array:
    return xp.special_function(name, x)


@kernel(ops.POLYGAMMA, scratch=lambda x: 7 * 8 * x.size, elementwise=True)
def polygamma(xp: Namespace, x: Array, *, order: int) -> Array:
    """A multiple of ζ(order + 1, x), the sum over k ≥ 0 of 1 / (x + k) ** (order + 1)."""
    x = xp.astype(x, dtypes.FLOAT64)
    power = xp.full((), order + 1, dtypes.FLOAT64)
    sign = (-1) ** (order + 1)
    # The libraries add the terms with x + k < 0 one by one, which could take years. Mirrored, they are two more sums.
    negative = x < 0
    start = xp.where(negative, x - xp.floor(x), x)
    total = xp.zeta(power, start)
    if xp.may_hold(negative):
        mirrored = xp.zeta(power, 1 - xp.where(negative, start, 0)) - xp.zeta(power, 1 + xp.abs(x))
        total = xp.where(negative, total + sign * mirrored, total)
    return sign * float(math.factorial(order)) * total


@kernel(ops.LOGSUMEXP, scratch=5)
def logsumexp(xp: Namespace, x: Array, *, axis: Shape, result: Spec) -> Array:
    if 0 in x.shape:
        return xp.full(result.shape, -math.inf, x.dtype)
    peak = xp.max(x, axis=axis, keepdims=True)
    # The largest terms are counted and not computed. That keeps infinities apart, and a small rest from rounding away.
    at_peak = x == peak
    rest = xp.sum(xp.where(at_peak, 0, xp.exp(x - peak)), axis=axis, keepdims=True)
    ties = xp.sum(at_peak, axis=axis, dtype=x.dtype, keepdims=True) - 1
    return (peak + xp.log1p(rest + ties)).reshape(result.shape)
