"""Exponentials, logarithms, and circular and hyperbolic functions. Angles are in radians."""

import math
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops import activations
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import elementwise as ops


def exp(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """e to the power of each element."""
    return apply(ops.EXP, x, out=out)


@gradient(ops.EXP, keeps="result", takes_complex=True)
def _exp_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * out


def expm1(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`exp(x) - 1`, accurate near zero."""
    return apply(ops.EXPM1, x, out=out)


@gradient(ops.EXPM1, keeps="x", takes_complex=True)
def _expm1_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * exp(x)


def log(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The natural logarithm of each element."""
    return apply(ops.LOG, x, out=out)


@gradient(ops.LOG, keeps="x", takes_complex=True)
def _log_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / x


def log1p(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`log(1 + x)`, accurate near zero."""
    return apply(ops.LOG1P, x, out=out)


@gradient(ops.LOG1P, keeps="x", takes_complex=True)
def _log1p_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / (1 + x)


def log2(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The base-2 logarithm of each element."""
    return apply(ops.LOG2, x, out=out)


@gradient(ops.LOG2, keeps="x", takes_complex=True)
def _log2_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / (x * math.log(2))


def log10(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The base-10 logarithm of each element."""
    return apply(ops.LOG10, x, out=out)


@gradient(ops.LOG10, keeps="x", takes_complex=True)
def _log10_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / (x * math.log(10))


def logaddexp(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow."""
    return apply(ops.LOGADDEXP, x1, x2, out=out)


@gradient(ops.LOGADDEXP, keeps="x1 x2 result")
def _logaddexp_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    # Equal infinities share the gradient, as any other tie does.
    lead = xp.where((x1 == x2) & xp.isinf(out), 0, x1 - x2)
    return lambda: g * activations.sigmoid(lead), lambda: g * activations.sigmoid(-lead)


def sin(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The sine of each element."""
    return apply(ops.SIN, x, out=out)


@gradient(ops.SIN, keeps="x", takes_complex=True)
def _sin_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * cos(x)


def cos(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The cosine of each element."""
    return apply(ops.COS, x, out=out)


@gradient(ops.COS, keeps="x", takes_complex=True)
def _cos_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -g * sin(x)


def tan(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The tangent of each element."""
    return apply(ops.TAN, x, out=out)


@gradient(ops.TAN, keeps="result", takes_complex=True)
def _tan_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * (1 + out * out)


def asin(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse sine of each element."""
    return apply(ops.ASIN, x, out=out)


@gradient(ops.ASIN, keeps="x", takes_complex=True)
def _asin_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * xp.rsqrt((1 - x) * (1 + x))


def acos(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse cosine of each element."""
    return apply(ops.ACOS, x, out=out)


@gradient(ops.ACOS, keeps="x", takes_complex=True)
def _acos_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -g * xp.rsqrt((1 - x) * (1 + x))


def atan(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse tangent of each element."""
    return apply(ops.ATAN, x, out=out)


@gradient(ops.ATAN, keeps="x", takes_complex=True)
def _atan_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / (1 + x * x)


def atan2(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The angle, from -π to π, of the point whose height is `x1` and whose abscissa is `x2`."""
    return apply(ops.ATAN2, x1, x2, out=out)


@gradient(ops.ATAN2, keeps="x1 x2")
def _atan2_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    length = xp.hypot(x1, x2)
    length = xp.where(length == 0, 1, length)
    scaled = g / length
    return lambda: scaled * (x2 / length), lambda: -scaled * (x1 / length)


def sinh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic sine of each element."""
    return apply(ops.SINH, x, out=out)


@gradient(ops.SINH, keeps="x", takes_complex=True)
def _sinh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * cosh(x)


def cosh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic cosine of each element."""
    return apply(ops.COSH, x, out=out)


@gradient(ops.COSH, keeps="x", takes_complex=True)
def _cosh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * sinh(x)


def tanh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The hyperbolic tangent of each element."""
    return apply(ops.TANH, x, out=out)


@gradient(ops.TANH, keeps="result", takes_complex=True)
def _tanh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * (1 - out * out)


def asinh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic sine of each element."""
    return apply(ops.ASINH, x, out=out)


@gradient(ops.ASINH, keeps="result", takes_complex=True)
def _asinh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / cosh(out)


def acosh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic cosine of each element."""
    return apply(ops.ACOSH, x, out=out)


@gradient(ops.ACOSH, keeps="result", takes_complex=True)
def _acosh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / sinh(out)


def atanh(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The inverse hyperbolic tangent of each element."""
    return apply(ops.ATANH, x, out=out)


@gradient(ops.ATANH, keeps="x", takes_complex=True)
def _atanh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / ((1 - x) * (1 + x))
