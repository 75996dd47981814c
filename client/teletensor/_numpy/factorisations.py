"""The factorisations of `numpy.linalg`, and what follows from singular values. Each waits."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import NeedsHost, tensor, tensors
from teletensor._ops import decompositions, linalg
from teletensor._ops.decompositions import EigResult, SVDResult
from teletensor._ops.elementwise.arithmetic import conjugate
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, LinAlgError, quote
from teletensor_protocol.ops.rules import inexact_or_float64


def _adjoint(x: Tensor) -> Tensor:
    return conjugate(x).mT


def eig(a: Any) -> EigResult:
    """Eigenvalues in no set order, and eigenvectors of length 1 as columns. Both are always complex."""
    return decompositions.eig(a)


def eigvals(a: Any) -> Tensor:
    """Eigenvalues in no set order. They are always complex."""
    return decompositions.eigvals(a)


def _as_lower(a: Any, triangle: str) -> Any:
    if triangle not in ("L", "U", "l", "u"):
        raise InvalidArgument(f"UPLO must be L or U, not {quote(triangle)}")
    return _adjoint(a) if triangle in "Uu" and (a := tensor(a)).ndim > 1 else a


def eigh(a: Any, UPLO: str = "L") -> EigResult:
    """Rising eigenvalues of Hermitian matrices, read from the triangle `UPLO`, and eigenvectors as columns."""
    return decompositions.eigh(_as_lower(a, UPLO))


def eigvalsh(a: Any, UPLO: str = "L") -> Tensor:
    """Rising eigenvalues of Hermitian matrices, read from their lower or upper triangles."""
    return decompositions.eigvalsh(_as_lower(a, UPLO))


def qr(a: Any, mode: Any = "reduced") -> Any:
    """`Q` with orthonormal columns, square if `mode` is `"complete"`, and upper triangular `R`; with `"r"` just `R`."""
    if mode == "raw":
        raise NeedsHost("qr: the server does not give Householder reflectors")
    return decompositions.qr(a).R if mode == "r" else decompositions.qr(a, mode=mode)


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    """Unitary `U`, falling singular values `S` and unitary `Vh`; without `compute_uv` just `S`.

    Without `full_matrices`, `U * S @ Vh == a`. With `hermitian` only the lower triangle is read.
    """
    if not hermitian:
        return decompositions.svd(a, full_matrices=full_matrices) if compute_uv else decompositions.svdvals(a)
    if not compute_uv:
        return xp.sort(abs(eigvalsh(a)), descending=True)
    values, vectors = eigh(a)
    order = xp.argsort(abs(values), descending=True)
    values, u = xp.take_along_axis(values, order), xp.take_along_axis(vectors, order[..., None, :])
    return SVDResult(u, abs(values), xp.copy(_adjoint(xp.where(values[..., None, :] < 0, -u, u))))


def _from_lower(a: Any) -> Tensor:
    """The Hermitian matrices with these lower triangles."""
    x = tensor(a)
    if x.ndim < 2 or x.shape[-2] != x.shape[-1]:
        raise LinAlgError(f"expected square matrices, not shape {x.shape}")
    x = xp.astype(x, inexact_or_float64(x.dtype), copy=False)
    below = xp.tril(x, -1)
    return xp.where(linalg.diagonal_mask(x), xp.real(x), below + _adjoint(below))


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rtol`, or `rcond`, times the largest count as zero.

    The default is that of `matrix_rank`, and a gradient needs it.
    """
    if rcond is not None and rtol is not None:
        raise InvalidArgument("pinv: give either rcond or rtol, not both")
    return linalg.pinv(_from_lower(a) if hermitian else a, rtol=rtol if rcond is None else rcond)


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Tensor:
    """The number of singular values above `tol`, or above `rtol` times the largest.

    Each is a number, or one for each matrix. By default `rtol` is the longer side times the dtype's epsilon.
    """
    if tol is not None and rtol is not None:
        raise InvalidArgument("matrix_rank: give either tol or rtol, not both")
    x = tensor(A, beside=(tol, rtol))
    if x.ndim < 2:
        return xp.astype(xp.any(x), xp.int64)
    if tol is None:
        return decompositions.matrix_rank(_from_lower(x) if hermitian else x, rtol=rtol)
    return xp.count_nonzero(svd(x, compute_uv=False, hermitian=hermitian) > tensor(tol, beside=x)[..., None], -1)


def lstsq(a: Any, b: Any, rcond: float | None = None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The shortest `x` that minimizes `|a @ x - b|`, the squared residuals, and the rank and singular values of `a`.

    The residuals are empty unless `a` has more rows than columns, and full rank.
    """
    a, b = tensors(a, b)
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        raise LinAlgError(f"lstsq: expected a matrix and a value or a row for each of its rows: {a.shape}, {b.shape}")
    (rows, columns), dtype = a.shape, xp.result_type(inexact_or_float64(a.dtype), inexact_or_float64(b.dtype))
    # As in NumPy, the work is done in double precision, to whose epsilon the default refers.
    a, sides = (tensor(x, xp.result_type(x, xp.float64)) for x in (a, b if b.ndim == 2 else b[:, None]))
    epsilon = xp.finfo(xp.float64).eps
    rcond = epsilon * max(rows, columns) if rcond is None else rcond if 0 < rcond < 1 else epsilon / 2
    u, singular, vh = decompositions.svd(a, full_matrices=False)
    kept = singular > rcond * singular[:1]
    solution = _adjoint(vh) @ (xp.where(kept, 1 / xp.where(kept, singular, 1), 0)[:, None] * (_adjoint(u) @ sides))
    rank = xp.sum(kept, dtype=xp.int32)
    residuals = xp.sum(abs(sides - a @ solution) ** 2, 0) if rows > columns and rank == columns else singular[:0]
    solution, real = solution.reshape((columns, *b.shape[1:])), dtypes.to_real(dtype)
    return tensor(solution, dtype), xp.astype(residuals, real), rank, tensor(singular, real)
