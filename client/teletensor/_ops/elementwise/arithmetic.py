"""Arithmetic, and the parts and signs of numbers."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient, piecewise_constant
from teletensor_protocol import dtypes
from teletensor_protocol.ops import elementwise as ops


def in_dtype_of(result: Tensor, operand: Any) -> Tensor:
    """For gradient rules: an operand, which may be a number, as the tensor that the op computed with."""
    if isinstance(operand, Tensor):
        return xp.astype(operand, result.dtype, copy=False)
    return xp.full((), operand, dtype=result.dtype, device=result.device)


def add(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 + x2`, element by element."""
    return apply(ops.ADD, x1, x2, out=out)


@gradient(ops.ADD, takes_complex=True)
def _add_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return g, g


def subtract(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 - x2`, element by element."""
    return apply(ops.SUBTRACT, x1, x2, out=out)


@gradient(ops.SUBTRACT, takes_complex=True)
def _subtract_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return g, lambda: -g


def multiply(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 * x2`, element by element."""
    return apply(ops.MULTIPLY, x1, x2, out=out)


@gradient(ops.MULTIPLY, keeps="others", takes_complex=True)
def _multiply_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return lambda: g * x2, lambda: g * x1


def divide(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 / x2`, element by element. Integers give float64."""
    return apply(ops.DIVIDE, x1, x2, out=out)


@gradient(ops.DIVIDE, keeps={"x1": "x2", "x2": "x2 result"}, takes_complex=True)
def _divide_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return lambda: g / x2, lambda: -g * out / x2


def floor_divide(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 // x2`, element by element, rounded down. An integer divided by zero gives 0."""
    return apply(ops.FLOOR_DIVIDE, x1, x2, out=out)


piecewise_constant(ops.FLOOR_DIVIDE)


def remainder(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 % x2`, element by element, with the sign of `x2`. An integer modulo zero gives 0."""
    return apply(ops.REMAINDER, x1, x2, out=out)


@gradient(ops.REMAINDER, keeps={"x2": "x1 x2"})
def _remainder_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return g, lambda: -g * floor_divide(x1, x2)


def pow(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 ** x2`, element by element. Integers cannot be raised to a negative integer power."""
    if type(x2) in (int, float) and x2 == 2 and isinstance(x1, Tensor) and dtypes.is_inexact(x1.dtype):
        return square(x1, out=out)
    return apply(ops.POW, x1, x2, out=out)


@gradient(ops.POW, keeps={"x1": "x1 x2", "x2": "x1 result"}, takes_complex=True)
def _pow_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    # At zero, the plain formulas would give 0 * inf where the slope is 0.
    def by_base() -> Any:
        if not isinstance(x2, Tensor):
            return g * x2 * x1 ** (x2 - 1 if x2 else 0)
        return g * x2 * x1 ** xp.where((x2 == 0) & (x1 == 0), 1, x2 - 1)

    def by_exponent() -> Tensor:
        base = in_dtype_of(out, x1)
        return g * out * xp.log(xp.where(base == 0, 1, base))

    return by_base, by_exponent


def square(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Each element times itself."""
    return apply(ops.SQUARE, x, out=out)


@gradient(ops.SQUARE, keeps="x", takes_complex=True)
def _square_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * (2 * x)


def sqrt(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The square root of each element."""
    return apply(ops.SQRT, x, out=out)


@gradient(ops.SQRT, keeps="result", takes_complex=True)
def _sqrt_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g / (2 * out)


def rsqrt(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """One over the square root of each element."""
    return apply(ops.RSQRT, x, out=out)


@gradient(ops.RSQRT, keeps="x result", takes_complex=True)
def _rsqrt_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -0.5 * g * out / x


def reciprocal(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`1 / x`, element by element. Integers give float64."""
    return apply(ops.RECIPROCAL, x, out=out)


@gradient(ops.RECIPROCAL, keeps="result", takes_complex=True)
def _reciprocal_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -g * square(out)


def hypot(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The length of the vector `(x1, x2)`, without overflow on the way."""
    return apply(ops.HYPOT, x1, x2, out=out)


@gradient(ops.HYPOT, keeps="x1 x2 result")
def _hypot_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    length = xp.where(out == 0, 1, out)
    return lambda: g * (x1 / length), lambda: g * (x2 / length)


def positive(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`+x`: a copy."""
    return apply(ops.POSITIVE, x, out=out)


@gradient(ops.POSITIVE, takes_complex=True)
def _positive_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g


def negative(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Each element with the opposite sign."""
    return apply(ops.NEGATIVE, x, out=out)


@gradient(ops.NEGATIVE, takes_complex=True)
def _negative_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -g


def abs(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The absolute value of each element; real for a complex tensor."""
    return apply(ops.ABS, x, out=out)


@gradient(ops.ABS, keeps="x", takes_complex=True)
def _abs_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g * conjugate(sign(x))


def sign(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """-1, 0 or 1 for each element, and NaN for NaN; `x / abs(x)` for a complex number other than zero."""
    return apply(ops.SIGN, x, out=out)


@gradient(ops.SIGN, keeps="x result", takes_complex=True)
def _sign_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor | None:
    return 1j * imag(g * out) / xp.where(x == 0, 1, x) if x.dtype.kind == "c" else None


def copysign(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The magnitude of `x1` with the sign of `x2`."""
    return apply(ops.COPYSIGN, x1, x2, out=out)


@gradient(ops.COPYSIGN, keeps="x1 result")
def _copysign_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return xp.where(xp.signbit(x1) == xp.signbit(out), g, -g) if isinstance(x1, Tensor) else None


def real(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The real part of each element, as a new tensor."""
    return apply(ops.REAL, x, out=out)


@gradient(ops.REAL, takes_complex=True)
def _real_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g


def imag(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The imaginary part of each element, as a new tensor; zeros for a real tensor."""
    return apply(ops.IMAG, x, out=out)


@gradient(ops.IMAG, takes_complex=True)
def _imag_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -1j * g


def conj(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """The complex conjugate of each element."""
    return apply(ops.CONJ, x, out=out)


@gradient(ops.CONJ, takes_complex=True)
def _conj_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return conj(g)


def conjugate(x: Tensor) -> Tensor:
    """For gradient rules: `conj` that spares a real tensor the copy."""
    return conj(x) if x.dtype.kind == "c" else x
