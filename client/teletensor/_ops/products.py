"""Products of vectors, matrices and tensors."""

import functools
import string
from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, shape_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.elementwise.arithmetic import conjugate
from teletensor._ops.gradients import gradient
from teletensor_protocol.contraction import Contraction, of_dot, of_einsum, of_tensordot
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.ops import products as ops


def matmul(
    x1: Operand, x2: Operand, /, *, transpose_x1: bool = False, transpose_x2: bool = False, out: Tensor | None = None
) -> Tensor:
    """The matrix product, over batches that broadcast. A flag swaps the last two axes, and is ignored for a vector."""
    return apply(ops.MATMUL, x1, x2, transpose_x1=transpose_x1, transpose_x2=transpose_x2, out=out)


@gradient(ops.MATMUL, keeps="others", takes_complex=True)
def _matmul_gradient(g: Tensor, out: Tensor, x1: Tensor, x2: Tensor, *, transpose_x1: bool, transpose_x2: bool) -> Any:
    # A vector counts as one row on the left, and as one row, transposed, on the right.
    turn1, turn2 = transpose_x1 and x1.ndim > 1, transpose_x2 or x2.ndim == 1
    g = g[..., None] if x2.ndim == 1 else g
    g = g[..., None, :] if x1.ndim == 1 else g

    def by_x1() -> Tensor:
        right = x2[None] if x2.ndim == 1 else x2
        if turn1:
            return matmul(right, g, transpose_x1=turn2, transpose_x2=True)
        return matmul(g, right, transpose_x2=not turn2)

    def by_x2() -> Tensor:
        left, rows = x1[None] if x1.ndim == 1 else x1, g
        if x2.ndim <= 2 < left.ndim and not turn1 and left.size and g.size:
            # One product over all rows, in place of one for each batch and a sum of them.
            left, rows = left.reshape(-1, left.shape[-1]), g.reshape(-1, g.shape[-1])
        if turn2:
            return matmul(rows, left, transpose_x1=True, transpose_x2=turn1)
        return matmul(left, rows, transpose_x1=not turn1)

    return by_x1, by_x2


def vecdot(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The dot products of the vectors along `axis`, with those of `x1` conjugated. The other axes broadcast."""
    return apply(ops.VECDOT, x1, x2, axis=axis)


@gradient(ops.VECDOT, keeps="others", takes_complex=True)
def _vecdot_gradient(g: Tensor, out: Tensor, x1: Tensor, x2: Tensor, *, axis: int) -> Any:
    g = xp.expand_dims(g, axis)
    return lambda: conjugate(g * x2), lambda: g * conjugate(x1)


def cross(x1: Operand, x2: Operand, /, *, axis: int = -1) -> Tensor:
    """The cross products of the vectors of length 3 along `axis`. The other axes broadcast."""
    return apply(ops.CROSS, x1, x2, axis=axis)


@gradient(ops.CROSS, keeps="others", takes_complex=True)
def _cross_gradient(g: Tensor, out: Tensor, x1: Tensor, x2: Tensor, *, axis: int) -> Any:
    return lambda: cross(x2, g, axis=axis), lambda: cross(g, x1, axis=axis)


def outer(x1: Operand, x2: Operand, /) -> Tensor:
    """The matrix of each element of the vector `x1` times each element of the vector `x2`."""
    return apply(ops.OUTER, x1, x2)


@gradient(ops.OUTER, keeps="others", takes_complex=True)
def _outer_gradient(g: Tensor, out: Tensor, x1: Tensor, x2: Tensor) -> Any:
    return lambda: matmul(g, x2), lambda: matmul(x1, g)


def dot(x1: Operand, x2: Operand, /) -> Tensor:
    """NumPy's `dot`: sums over the last axis of `x1` and the last but one of `x2`, or its only one. Numbers scale."""
    return apply(ops.DOT, x1, x2)


@gradient(ops.DOT, keeps="others", takes_complex=True)
def _dot_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any) -> Any:
    return _by_each_factor(of_dot(shape_of(x1), shape_of(x2)), g, (x1, x2))


def tensordot(x1: Operand, x2: Operand, /, axes: int | Sequence[int | Sequence[int]] = 2) -> Tensor:
    """Sum products over the last `axes` axes of `x1` and the first of `x2`, or over a pair of lists of axes."""
    if not isinstance(axes, Sequence):
        return apply(ops.TENSORDOT, x1, x2, axes=axes)
    if len(axes) != 2 or axes[1] is None:
        raise InvalidArgument(f"tensordot: axes must be a count, or the axes of x1 and of x2, not {quote(axes)}")
    return apply(ops.TENSORDOT, x1, x2, axes=axes[0], x2_axes=axes[1])


@gradient(ops.TENSORDOT, keeps="others", takes_complex=True)
def _tensordot_gradient(g: Tensor, out: Tensor, x1: Any, x2: Any, *, axes: Any, x2_axes: Any) -> Any:
    return _by_each_factor(of_tensordot(shape_of(x1), shape_of(x2), axes, x2_axes), g, (x1, x2))


def einsum(subscripts: str | Operand, /, *operands: Any, optimize: object = True) -> Tensor:
    """Sum products over named axes, as in `einsum("bij,bjk->bik", a, b)`, in either of NumPy's notations.

    The server always picks the order of the products, whatever `optimize` says. The result is never a view.
    """
    if not isinstance(subscripts, str):
        arguments = (subscripts, *operands)
        inputs = ",".join(map(_as_letters, arguments[1::2]))
        subscripts = f"{inputs}->{_as_letters(arguments[-1])}" if len(arguments) % 2 else inputs
        operands = arguments[:-1:2]
    return apply(ops.EINSUM, *operands, subscripts=subscripts)


def _as_letters(axes: Any) -> str:
    letters: dict[object, str] = {**dict(enumerate(string.ascii_uppercase + string.ascii_lowercase)), ...: "..."}
    try:
        return "".join(letters[axis] for axis in axes)
    except (KeyError, TypeError):
        raise InvalidArgument(
            f"einsum: expected a string first, or after each operand a list of integers below 52, not {quote(axes)}"
        ) from None


@gradient(ops.EINSUM, keeps="others", takes_complex=True)
def _einsum_gradient(g: Tensor, out: Tensor, *operands: Any, subscripts: str) -> Any:
    return _by_each_factor(of_einsum(subscripts, list(map(shape_of, operands))), g, operands)


def _by_each_factor(contraction: Contraction, g: Tensor, factors: Sequence[Any]) -> list[Any]:
    """A factor's gradient is the same contraction, with that factor and the result in each other's place."""

    def by(position: int) -> Tensor:
        x, term = factors[position], contraction.inputs[position]
        terms, operands = list(contraction.inputs), list(factors)
        terms[position], operands[position] = contraction.output, g
        found = "".join(letter for letter in dict.fromkeys(term) if any(letter in other for other in terms))
        result = einsum(str(Contraction(tuple(terms), found)), *operands)
        # It is the same all along an axis that only this factor has, and lies on the diagonal of repeated ones.
        missing = tuple(axis for axis, letter in enumerate(term) if letter not in found or term.index(letter) < axis)
        result = xp.expand_dims(result, missing) if missing else result
        for axis in missing:
            if (first := term.index(term[axis])) < axis:
                shape = [length if other in (first, axis) else 1 for other, length in enumerate(x.shape)]
                result = xp.where(xp.eye(x.shape[axis], dtype=xp.bool, device=x.device).reshape(shape), result, 0)
        return result

    return [functools.partial(by, position) for position in range(len(factors))]
