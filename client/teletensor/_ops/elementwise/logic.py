"""Comparisons, tests, and operations on truth values and bits."""

from typing import Any

from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import elementwise as ops


def equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 == x2`, element by element."""
    return apply(ops.EQUAL, x1, x2, out=out)


def not_equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 != x2`, element by element."""
    return apply(ops.NOT_EQUAL, x1, x2, out=out)


def less(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 < x2`, element by element."""
    return apply(ops.LESS, x1, x2, out=out)


def less_equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 <= x2`, element by element."""
    return apply(ops.LESS_EQUAL, x1, x2, out=out)


def greater(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 > x2`, element by element."""
    return apply(ops.GREATER, x1, x2, out=out)


def greater_equal(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 >= x2`, element by element."""
    return apply(ops.GREATER_EQUAL, x1, x2, out=out)


def where(condition: Operand, x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1` where `condition` is true, and `x2` elsewhere."""
    return apply(ops.WHERE, condition, x1, x2, out=out)


@gradient(ops.WHERE, keeps="condition", takes_complex=True)
def _where_gradient(g: Tensor, out: Tensor, condition: Any, x1: Any, x2: Any) -> Any:
    return None, lambda: where(condition, g, 0), lambda: where(condition, 0, g)


def isfinite(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""
    return apply(ops.ISFINITE, x, out=out)


def isinf(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is infinite, or has an infinite part."""
    return apply(ops.ISINF, x, out=out)


def isnan(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is NaN, or has a part that is."""
    return apply(ops.ISNAN, x, out=out)


def signbit(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether each element's sign bit is set, as that of -0.0 is."""
    return apply(ops.SIGNBIT, x, out=out)


def logical_not(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether each element is false, or zero."""
    return apply(ops.LOGICAL_NOT, x, out=out)


def logical_and(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether both elements are true, or not zero."""
    return apply(ops.LOGICAL_AND, x1, x2, out=out)


def logical_or(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether either element is true, or not zero."""
    return apply(ops.LOGICAL_OR, x1, x2, out=out)


def logical_xor(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """Whether just one of the two elements is true, or not zero."""
    return apply(ops.LOGICAL_XOR, x1, x2, out=out)


def bitwise_invert(x: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`~x`, element by element."""
    return apply(ops.BITWISE_INVERT, x, out=out)


def bitwise_and(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 & x2`, element by element."""
    return apply(ops.BITWISE_AND, x1, x2, out=out)


def bitwise_or(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 | x2`, element by element."""
    return apply(ops.BITWISE_OR, x1, x2, out=out)


def bitwise_xor(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 ^ x2`, element by element."""
    return apply(ops.BITWISE_XOR, x1, x2, out=out)


def bitwise_left_shift(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 << x2`, element by element. A count that is negative or past the width shifts every bit out."""
    return apply(ops.BITWISE_LEFT_SHIFT, x1, x2, out=out)


def bitwise_right_shift(x1: Operand, x2: Operand, /, *, out: Tensor | None = None) -> Tensor:
    """`x1 >> x2`, which keeps the sign. A count that is negative or past the width shifts every bit out."""
    return apply(ops.BITWISE_RIGHT_SHIFT, x1, x2, out=out)
