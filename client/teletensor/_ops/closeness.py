"""Functions that ask whether two tensors are equal, or nearly so. The answer is a tensor, so asking does not wait."""

from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor_protocol.ops import closeness as ops


def isclose(
    x1: Operand,
    x2: Operand,
    /,
    rtol: float = 1e-5,
    atol: float = 1e-8,
    equal_nan: bool = False,
    *,
    out: Tensor | None = None,
) -> Tensor:
    """Whether `abs(x1 - x2) <= atol + rtol * abs(x2)`, for each element. An infinity is close only to itself."""
    return apply(ops.ISCLOSE, x1, x2, rtol=rtol, atol=atol, equal_nan=equal_nan, out=out)


def allclose(x1: Operand, x2: Operand, /, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere, as a 0-d bool tensor."""
    return apply(ops.ALLCLOSE, x1, x2, rtol=rtol, atol=atol, equal_nan=equal_nan)


def array_equal(x1: Operand, x2: Operand, /, equal_nan: bool = False) -> Tensor:
    """Whether the shapes and all the elements are equal, as a 0-d bool tensor."""
    return apply(ops.ARRAY_EQUAL, x1, x2, equal_nan=equal_nan)
