"""Factorisations of batches of matrices. Each waits, and raises `LinAlgError` for a matrix that is not finite."""

from typing import Literal, NamedTuple

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Operand, Tensor
from teletensor._core.tracing import is_tracked
from teletensor._ops.elementwise.arithmetic import conjugate
from teletensor._ops.gradients import gradient
from teletensor._ops.linalg import diagonal_mask, lower_half, onto_lower, solve
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops import linalg as ops


class EigResult(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class QRResult(NamedTuple):
    Q: Tensor
    R: Tensor


class SVDResult(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


def cholesky(x: Operand, /, *, upper: bool = False) -> Tensor:
    """The lower triangular `L` with `L @ Lᴴ == x`, or `Lᴴ` if `upper`. Only that triangle of `x` counts.

    Raises `LinAlgError` for a matrix that is not positive definite.
    """
    return apply(ops.CHOLESKY, x, upper=upper)


@gradient(ops.CHOLESKY, keeps="result")
def _cholesky_gradient(g: Tensor, out: Tensor, x: Tensor, *, upper: bool) -> Tensor:
    g, turned = (g.mT, out) if upper else (g, out.mT)
    lower = onto_lower(solve(turned, solve(turned, lower_half(turned @ g)).mT))
    return lower.mT if upper else lower


def eig(x: Operand, /) -> EigResult:
    """Complex eigenvalues in no set order, and eigenvectors of length 1 as columns.

    Where eigenvalues coincide, a gradient through the eigenvectors is infinite or NaN.
    """
    return EigResult(*apply_many(ops.EIG, x))


@gradient(ops.EIG, keeps="result", takes_complex=True)
def _eig_gradient(g: tuple[Tensor, Tensor], out: tuple[Tensor, Tensor], x: Tensor) -> Tensor:
    (by_values, by_vectors), (values, vectors) = g, out
    # Each vector is scaled so that its length stays 1, and turned so that its largest element stays real.
    by_scale = xp.sum(by_vectors * vectors, axis=-2, keepdims=True)
    largest = xp.arange(x.shape[-1], device=x.device)[:, None] == _largest_rows(vectors)
    turn = xp.where(largest, 1j * xp.imag(by_scale) / xp.where(largest, vectors, 1), 0)
    turns = vectors.mT @ (by_vectors - xp.real(by_scale) * xp.conj(vectors) - turn)
    return solve(vectors.mT, _mixing(by_values, turns, _gaps(values), _is_zero(by_vectors)) @ vectors.mT)


def _largest_rows(x: Tensor) -> Tensor:
    return xp.argmax(abs(x), axis=-2, keepdims=True) if x.size else xp.zeros_like(x, xp.int64)


def eigvals(x: Operand, /) -> Tensor:
    """Complex eigenvalues in no set order."""
    # A gradient needs the vectors, and computing those afterwards might give the values in another order.
    return eig(x).eigenvalues if is_tracked(x) else apply(ops.EIGVALS, x)


def eigh(x: Operand, /) -> EigResult:
    """Rising eigenvalues of Hermitian matrices, read from their lower triangles, and eigenvectors as columns.

    Where eigenvalues coincide, a gradient through the eigenvectors is infinite or NaN.
    """
    return EigResult(*apply_many(ops.EIGH, x))


def _is_zero(g: Tensor) -> Tensor:
    """Marks the matrices that play no part in what is differentiated, so that their singularities do not matter."""
    return xp.all(g == 0, axis=(-2, -1), keepdims=True)


def _mixing(values: Tensor, turns: Tensor, gaps: Tensor, unused: Tensor) -> Tensor:
    """A gradient in the basis of a decomposition's vectors: `values` on the diagonal, `turns / gaps` off it."""
    on_diagonal = diagonal_mask(gaps)
    return xp.where(on_diagonal, values[..., None], turns / xp.where(on_diagonal | (unused & (gaps == 0)), 1, gaps))


def _gaps(values: Tensor) -> Tensor:
    return values[..., None, :] - values[..., None]


def _skew(x: Tensor) -> Tensor:
    return x - x.mT


@gradient(ops.EIGH, keeps="result")
def _eigh_gradient(g: tuple[Tensor, Tensor], out: tuple[Tensor, Tensor], x: Tensor) -> Tensor:
    values, vectors = out
    return onto_lower(vectors @ _mixing(g[0], _skew(vectors.mT @ g[1]) / 2, _gaps(values), _is_zero(g[1])) @ vectors.mT)


def eigvalsh(x: Operand, /) -> Tensor:
    """Rising eigenvalues of Hermitian matrices, read from their lower triangles."""
    return apply(ops.EIGVALSH, x)


@gradient(ops.EIGVALSH, keeps="x")
def _eigvalsh_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    vectors = eigh(x).eigenvectors
    return onto_lower(vectors * g[..., None, :] @ vectors.mT)


def qr(x: Operand, /, *, mode: Literal["reduced", "complete"] = "reduced") -> QRResult:
    """`Q` with orthonormal columns, square if `mode` is `"complete"`, and upper triangular `R`, with `Q @ R == x`."""
    return QRResult(*apply_many(ops.QR, x, mode=mode))


@gradient(ops.QR, keeps="x result")
def _qr_gradient(g: tuple[Tensor, Tensor], out: tuple[Tensor, Tensor], x: Tensor, *, mode: str) -> Tensor:
    (gq, gr), (q, r), (rows, columns) = g, out, x.shape[-2:]
    if rows > columns and mode == "complete":
        raise InvalidArgument('qr has no gradient for the extra columns of a complete Q; use mode="reduced"')
    if rows >= columns:
        return _tall_qr_gradient(gq, gr, q, r)
    # The leading square decides Q, and the rest of R is Qᵀ times the rest of x.
    square = _tall_qr_gradient(gq + x[..., rows:] @ gr[..., rows:].mT, gr[..., :rows], q, r[..., :rows])
    return xp.concat([square, q @ gr[..., rows:]], axis=-1)


def _tall_qr_gradient(gq: Tensor, gr: Tensor, q: Tensor, r: Tensor) -> Tensor:
    half = lower_half(r @ gr.mT - gq.mT @ q)
    return solve(r, (gq + q @ (half + half.mT)).mT).mT


def svd(x: Operand, /, *, full_matrices: bool = True) -> SVDResult:
    """Unitary `U` and `Vh`, and falling singular values `S`. Without `full_matrices`, `U * S @ Vh == x`.

    Where singular values coincide, a gradient through the vectors is infinite or NaN.
    """
    return SVDResult(*apply_many(ops.SVD, x, full_matrices=full_matrices))


@gradient(ops.SVD, keeps="result")
def _svd_gradient(g: tuple[Tensor, ...], out: tuple[Tensor, ...], x: Tensor, *, full_matrices: bool) -> Tensor:
    (gu, gs, gvh), (u, s, vh), (rows, columns) = g, out, x.shape[-2:]
    if full_matrices and rows != columns:
        raise InvalidArgument("svd has no gradient for the extra vectors of full matrices; use full_matrices=False")
    left, right, across, down = u.mT @ gu, vh @ gvh.mT, s[..., None, :], s[..., None]
    turns = _skew(left) * across + down * _skew(right)
    result = u @ _mixing(gs, turns, _gaps(s) * (across + down), _is_zero(gu) & _is_zero(gvh)) @ vh
    # The longer vectors may also turn out of the space that they span.
    if rows > columns:
        return result + (gu - u @ left) / xp.where(_is_zero(gu) & (across == 0), 1, across) @ vh
    if rows < columns:
        return result + u @ ((gvh - right.mT @ vh) / xp.where(_is_zero(gvh) & (down == 0), 1, down))
    return result


def svdvals(x: Operand, /) -> Tensor:
    """The singular values, largest first."""
    return apply(ops.SVDVALS, x)


@gradient(ops.SVDVALS, keeps="x", takes_complex=True)
def _svdvals_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    u, _, vh = svd(x, full_matrices=False)
    return conjugate(u * g[..., None, :] @ vh)


def matrix_rank(x: Operand, /, *, rtol: Operand | None = None) -> Tensor:
    """The number of singular values above `rtol` times the largest.

    `rtol` is a number, or one for each matrix. By default it is the longer side times the dtype's epsilon.
    """
    return apply(ops.MATRIX_RANK, x, rtol)
