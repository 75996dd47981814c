"""Special functions of real numbers, with SciPy's values. Integers give float64."""

import math
from typing import Any, NoReturn

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._ops.elementwise.arithmetic import in_dtype_of
from teletensor._ops.gradients import gradient
from teletensor._ops.reductions import unreduce
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import special as ops

_ERF_SLOPE = 2 / math.sqrt(math.pi)
"""That of erf at zero."""


def logsumexp(x: Operand, /, axis: Axes = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow; -inf of no elements."""
    return apply(ops.LOGSUMEXP, x, axis=axis, keepdims=keepdims)


@gradient(ops.LOGSUMEXP, keeps="x result")
def _logsumexp_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, keepdims: bool) -> Tensor:
    # The result has been rounded, so the weights of large elements need not add up to 1 until they are made to.
    total = unreduce(out, axis, keepdims)
    weights = xp.exp(xp.where(xp.isinf(x) & (x == total), 0, x - total))
    return weights * (unreduce(g, axis, keepdims) / xp.sum(weights, axis=axis, keepdims=True))


def lgamma(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """ln|Γ(x)|, which is +inf at zero, at the negative integers and at both infinities."""
    return apply(ops.LGAMMA, x, out=out)


@gradient(ops.LGAMMA, keeps="x")
def _lgamma_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * digamma(x)


def digamma(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The derivative of `lgamma`, which is NaN at the negative integers."""
    return apply(ops.DIGAMMA, x, out=out)


@gradient(ops.DIGAMMA, ops.POLYGAMMA, keeps="x")
def _polygamma_gradient(g: Tensor, out: Tensor, x: Tensor, *, order: int = 0) -> Tensor:
    return g * apply(ops.POLYGAMMA, x, order=order + 1)


def igamma(a: Operand, x: Operand, *, out: Tensor | None = None) -> Tensor:
    """The regularised lower incomplete gamma function; NaN for a negative argument. It has a gradient in `x` only."""
    return apply(ops.IGAMMA, a, x, out=out)


@gradient(ops.IGAMMA, keeps="a x")
def _igamma_gradient(g: Tensor, out: Tensor, a: Any, x: Any) -> Any:
    return lambda: _refuse_gradient("igamma"), lambda: g * _gamma_density(in_dtype_of(out, a), x)


def igammac(a: Operand, x: Operand, *, out: Tensor | None = None) -> Tensor:
    """`1 - igamma(a, x)`, accurate where that is small. It has a gradient in `x` only."""
    return apply(ops.IGAMMAC, a, x, out=out)


@gradient(ops.IGAMMAC, keeps="a x")
def _igammac_gradient(g: Tensor, out: Tensor, a: Any, x: Any) -> Any:
    return lambda: _refuse_gradient("igammac"), lambda: -g * _gamma_density(in_dtype_of(out, a), x)


def _refuse_gradient(name: str) -> NoReturn:
    raise InvalidArgument(f"{name} has a gradient in x, but none in a; pass a through stop_gradient")


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    # The terms nearly cancel for a large `a`, which would leave few of a narrower float's digits.
    a, x = xp.astype(a, xp.float64, copy=False), xp.astype(x, xp.float64, copy=False)
    base = xp.where(xp.isinf(x) | ((x == 0) & (a == 1)), 1, x)
    return xp.exp((a - 1) * xp.log(base) - x - lgamma(a))


def lbeta(x: Operand, y: Operand, *, out: Tensor | None = None) -> Tensor:
    """ln|B(x, y)|, accurate for large arguments, which a sum of three `lgamma` calls is not."""
    return apply(ops.LBETA, x, y, out=out)


@gradient(ops.LBETA, keeps="x y")
def _lbeta_gradient(g: Tensor, out: Tensor, x: Any, y: Any) -> Any:
    x, y = (xp.astype(in_dtype_of(out, operand), xp.float64, copy=False) for operand in (x, y))
    common = digamma(x + y)
    return lambda: g * (digamma(x) - common), lambda: g * (digamma(y) - common)


def erf(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The error function."""
    return apply(ops.ERF, x, out=out)


@gradient(ops.ERF, keeps="x")
def _erf_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * _ERF_SLOPE * xp.exp(-x * x)


def erfc(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`1 - erf(x)`, accurate where that is small."""
    return apply(ops.ERFC, x, out=out)


@gradient(ops.ERFC, keeps="x")
def _erfc_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * -_ERF_SLOPE * xp.exp(-x * x)


def erfinv(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `erf`; NaN outside [-1, 1]."""
    return apply(ops.ERFINV, x, out=out)


@gradient(ops.ERFINV, keeps="result")
def _erfinv_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / _ERF_SLOPE * xp.exp(out * out)


def erfcinv(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse of `erfc`; NaN outside [0, 2]."""
    return apply(ops.ERFCINV, x, out=out)


@gradient(ops.ERFCINV, keeps="result")
def _erfcinv_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / -_ERF_SLOPE * xp.exp(out * out)
