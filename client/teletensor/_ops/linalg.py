"""Inverses, determinants, diagonals and powers of batches of matrices, which lie in the last two axes."""

from typing import Any, NamedTuple

from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import linalg as ops


class SlogdetResult(NamedTuple):
    sign: Tensor
    logabsdet: Tensor


def diagonal_mask(x: Tensor, offset: int = 0) -> Tensor:
    """A bool matrix in the shape of those of `x`, true on one diagonal."""
    rows, columns = x.shape[-2:]
    return xp.eye(rows, columns, k=max(-rows, min(offset, columns)), dtype=xp.bool, device=x.device)


def lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with the diagonal halved."""
    return xp.where(diagonal_mask(x), x / 2, xp.tril(x))


def onto_lower(g: Tensor) -> Tensor:
    """From the gradient of a symmetric matrix to that of the lower triangle, which is all that was read of it."""
    return lower_half(g + g.mT)


def inv(x: Operand, /) -> Tensor:
    """The inverse. Raises `LinAlgError` for a singular matrix."""
    return apply(ops.INV, x)


@gradient(ops.INV, keeps="result", takes_complex=True)
def _inv_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return -(out.mT @ g @ out.mT)


def solve(x1: Operand, x2: Operand, /) -> Tensor:
    """The solution of `x1 @ solution == x2`, where `x2` is one vector, or matrices. `LinAlgError` if singular."""
    return apply(ops.SOLVE, x1, x2)


@gradient(ops.SOLVE, keeps="x1 result", takes_complex=True)
def _solve_gradient(g: Tensor, out: Tensor, x1: Tensor, x2: Tensor) -> Any:
    g, out = (g[..., None], out[..., None]) if x2.ndim == 1 else (g, out)
    by_x2 = solve(x1.mT, g)
    return lambda: -by_x2 @ out.mT, by_x2[..., 0] if x2.ndim == 1 else by_x2


def pinv(x: Operand, /, *, rtol: Operand | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero, as in `matrix_rank`.

    Its gradient is that among matrices of the same rank, and needs the default `rtol`.
    """
    return apply(ops.PINV, x, rtol)


@gradient(ops.PINV, keeps="x result")
def _pinv_gradient(g: Tensor, out: Tensor, x: Tensor, rtol: Operand | None) -> Tensor:
    if rtol is not None:
        raise InvalidArgument("pinv has no gradient with rtol, which may cut off part of the matrix; leave it out")
    beyond_range, beyond_rows = g.mT - x @ (out @ g.mT), g.mT - g.mT @ out @ x
    return beyond_range @ (out @ out.mT) + out.mT @ (out @ beyond_rows - g @ out.mT)


def spd_inv(a: Operand, /) -> Tensor:
    """The inverse of positive-definite matrices, from their lower triangles. `LinAlgError` for any other."""
    return apply(ops.SPD_INV, a)


@gradient(ops.SPD_INV, keeps="result")
def _spd_inv_gradient(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    return onto_lower(-(out @ g @ out))


def spd_det(a: Operand, /) -> Tensor:
    """The determinant of positive-definite matrices, from their lower triangles. `LinAlgError` for any other."""
    return apply(ops.SPD_DET, a)


@gradient(ops.SPD_DET, keeps="a result")
def _spd_det_gradient(g: Tensor, out: Tensor, a: Tensor) -> Tensor:
    return onto_lower((g * out)[..., None, None] * spd_inv(a))


def det(x: Operand, /) -> Tensor:
    """The determinant; NaN for a matrix that is not finite. A singular matrix has a first derivative only."""
    return apply(ops.DET, x)


@gradient(ops.DET, keeps="x", takes_complex=True)
def _det_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return g[..., None, None] * apply(ops.COFACTORS, x)


@gradient(ops.COFACTORS, keeps="x result", takes_complex=True)
def _cofactors_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    inverse = inv(x).mT
    return xp.sum(g * out, axis=(-2, -1), keepdims=True) * inverse - inverse @ g.mT @ out


def slogdet(x: Operand, /) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size: 0 and -inf if singular, NaN if not finite."""
    return SlogdetResult(*apply_many(ops.SLOGDET, x))


@gradient(ops.SLOGDET, keeps="x")
def _slogdet_gradient(g: tuple[Tensor, Tensor], out: tuple[Tensor, Tensor], x: Tensor) -> Tensor:
    return g[1][..., None, None] * inv(x).mT


def matrix_power(x: Operand, n: int, /) -> Tensor:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
    n = ops.MATRIX_POWER.canonical({"n": n})["n"]
    # Only the inversion can fail, so only that waits.
    return apply(ops.MATRIX_POWER, inv(x) if n < 0 else x, n=abs(n))


@gradient(ops.MATRIX_POWER, keeps="x", takes_complex=True)
def _matrix_power_gradient(g: Tensor, out: Tensor, x: Tensor, *, n: int) -> Tensor:
    # The corner of this block matrix's power is the sum of the n products that have g in the place of one factor.
    blocks = xp.concat([xp.concat([x.mT, g], axis=-1), xp.concat([xp.zeros_like(g), x.mT], axis=-1)], axis=-2)
    return matrix_power(blocks, n)[..., : x.shape[-1], x.shape[-1] :]


def diagonal(x: Operand, /, *, offset: int = 0) -> Tensor:
    """A copy of a diagonal of each matrix. A positive `offset` picks one above the main diagonal."""
    return apply(ops.DIAGONAL, x, offset=offset)


@gradient(ops.DIAGONAL, takes_complex=True)
def _diagonal_gradient(g: Tensor, out: Tensor, x: Tensor, *, offset: int) -> Tensor:
    # A diagonal above the main one starts in row 0, and one below in column 0.
    rest = x.shape[-2 if offset >= 0 else -1] - g.shape[-1]
    g = xp.concat([g, xp.zeros((*g.shape[:-1], rest), dtype=g.dtype, device=g.device)], axis=-1) if rest else g
    return xp.where(diagonal_mask(x, offset), g[..., None] if offset >= 0 else g[..., None, :], 0)


def trace(x: Operand, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Tensor:
    """The sum of a diagonal of each matrix, in the dtype that `sum` would use."""
    return apply(ops.TRACE, x, offset=offset, dtype=dtype)


@gradient(ops.TRACE, takes_complex=True)
def _trace_gradient(g: Tensor, out: Tensor, x: Tensor, *, offset: int, **_: Any) -> Tensor:
    return xp.where(diagonal_mask(x, offset), g[..., None, None], 0)
