"""Norms. Their gradient at zero is zero, and elements that tie for an extreme share it equally."""

import math
from typing import Any, Literal

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._ops.decompositions import svd
from teletensor._ops.elementwise.arithmetic import conjugate
from teletensor._ops.gradients import gradient
from teletensor._ops.reductions import unreduce
from teletensor_protocol.ops import linalg as ops


def _over(x: Tensor, size: Tensor) -> Tensor:
    """`x / size`, and zero where `size` is."""
    vanishes = size == 0
    return xp.where(vanishes, 0, x / xp.where(vanishes, 1, size))


def _shares(values: Tensor, axis: Axes, *, largest: bool) -> Tensor:
    """The gradient of the largest of the values, or of the smallest."""
    winners = xp.astype(values == (xp.max if largest else xp.min)(values, axis, keepdims=True), values.dtype)
    return winners / xp.sum(winners, axis, keepdims=True)


def vector_norm(x: Operand, /, *, axis: Axes = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """(Σ|x|^ord)^(1/ord) over `axis`. Orders ±inf give the extremes of |x|, and 0 counts what is not zero."""
    return apply(ops.VECTOR_NORM, x, axis=axis, keepdims=keepdims, ord=ord)


@gradient(ops.VECTOR_NORM, keeps="x result", takes_complex=True)
def _vector_norm_gradient(g: Tensor, out: Tensor, x: Tensor, *, axis: Any, keepdims: bool, ord: float) -> Tensor | None:
    if ord == 0 or not x.size:
        return None
    g, norm = unreduce(g, axis, keepdims), unreduce(out, axis, keepdims)
    if ord == 2:
        return conjugate(x) * _over(g, norm)
    size = abs(x)
    along = g * _over(conjugate(x), size)
    if ord == 1:
        return along
    if math.isinf(ord):
        return along * _shares(size, axis, largest=ord > 0)
    share = _over(size, norm)
    return xp.where(share == 0, 0, along * xp.where(share == 0, 1, share) ** (ord - 1))


def matrix_norm(x: Operand, /, *, keepdims: bool = False, ord: float | Literal["fro", "nuc"] = "fro") -> Tensor:
    """A norm of each matrix: `"fro"` is √Σ|x|², and `"nuc"` the sum of the singular values.

    Order 2 is the largest singular value, 1 the largest sum of |x| in a column, and inf in a row. Their negatives
    give the smallest. The orders that need singular values give NaN for a matrix that is not finite.
    """
    return apply(ops.MATRIX_NORM, x, keepdims=keepdims, ord=ord)


@gradient(ops.MATRIX_NORM, keeps="x result", takes_complex=True)
def _matrix_norm_gradient(g: Tensor, out: Tensor, x: Tensor, *, keepdims: bool, ord: Any) -> Tensor | None:
    if not x.size:
        return None
    g = unreduce(g, (-2, -1), keepdims)
    if ord == "fro":
        return conjugate(x) * _over(g, unreduce(out, (-2, -1), keepdims))
    if ord in ("nuc", 2, -2):
        u, s, vh = svd(x, full_matrices=False)
        weights = xp.sign(s) if ord == "nuc" else xp.sign(s) * _shares(s, -1, largest=ord > 0)
        return g * conjugate(u * weights[..., None, :] @ vh)
    size, (summed, compared) = abs(x), (-2, -1) if abs(ord) == 1 else (-1, -2)
    return g * _over(conjugate(x), size) * _shares(xp.sum(size, summed, keepdims=True), compared, largest=ord > 0)
