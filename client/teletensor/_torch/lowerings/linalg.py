"""Linear algebra. An op whose name ends in `_ex` reports a failure in a tensor, and so does not wait."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.tensor import Tensor
from teletensor._ops import decompositions, linalg
from teletensor._torch.checks import positions, require, same_dtype
from teletensor._torch.lowering import lowering
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import is_inexact
from teletensor_protocol.errors import InvalidType, LinAlgError
from teletensor_protocol.ops import linalg as ops

_Tensors = tuple[Tensor, ...]


def _floats(*tensors: Tensor) -> Tensor:
    """The first, if all have one of LAPACK's dtypes."""
    same_dtype(*tensors)
    if tensors[0].dtype not in (xp.float32, xp.float64, xp.complex64, xp.complex128):
        raise InvalidType(f"expected floats or complex numbers of single or double precision, not {tensors[0].dtype}")
    return tensors[0]


def _squares(a: Tensor) -> Tensor:
    require(a.ndim > 1 and a.shape[-1] == a.shape[-2], f"expected square matrices, but got shape {list(a.shape)}")
    return _floats(a)


def _adjoint(a: Tensor) -> Tensor:
    return xp.conj(a.mT) if a.dtype.kind == "c" else a.mT


def _identity(a: Tensor, rows: int, columns: int | None = None) -> Tensor:
    return xp.eye(rows, columns, dtype=a.dtype, device=a.device)


def _nothing(a: Tensor) -> Tensor:
    """In the place of a result that was not asked for."""
    return xp.zeros(0, a.dtype, device=a.device)


def _report(failures: Tensor, check: bool, reason: str) -> Tensor:
    if check and xp.any(failures):
        raise LinAlgError(reason)
    return failures


# Triangular systems.


@lowering(aten.linalg_solve_triangular.default)
def solve_triangular(a: Tensor, b: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False) -> Tensor:
    _floats(_squares(a), b)
    if not left:
        return solve_triangular(a.mT, b.mT, upper=not upper, unitriangular=unitriangular).mT
    if unitriangular:
        a = xp.where(_identity(a, a.shape[-1]), 1, a)
    return apply(ops.SOLVE_TRIANGULAR, a, b, upper=upper)


@lowering(aten.triangular_solve.default)
def triangular_solve(b: Tensor, a: Tensor, upper: bool, transpose: bool, unitriangular: bool) -> _Tensors:
    x = solve_triangular(a.mT if transpose else a, b, upper=upper != transpose, unitriangular=unitriangular)
    return x, xp.broadcast_to(a, x.shape[:-2] + a.shape[-2:])


@lowering(aten.linalg_cholesky_ex.default)
def cholesky_ex(a: Tensor, *, upper: bool, check_errors: bool) -> _Tensors:
    factor, failures = apply_many(ops.TRY_CHOLESKY, _squares(a).mT if upper else _squares(a))
    return factor.mT if upper else factor, _report(failures, check_errors, "the input is not positive-definite")


@lowering(aten.cholesky.default)
def cholesky(a: Tensor, upper: bool) -> Tensor:
    return cholesky_ex(a, upper=upper, check_errors=True)[0]


@lowering(aten._cholesky_solve_helper.default)
def cholesky_solve(b: Tensor, factor: Tensor, upper: bool) -> Tensor:
    lower = _adjoint(factor) if upper else factor
    return solve_triangular(_adjoint(lower), solve_triangular(lower, b, upper=False), upper=True)


@lowering(aten.cholesky_inverse.default)
def cholesky_inverse(factor: Tensor, upper: bool) -> Tensor:
    _report(linalg.diagonal(_squares(factor)) == 0, True, "a diagonal element is zero, so the matrix is singular")
    return cholesky_solve(_identity(factor, factor.shape[-1]), factor, upper)


# LU factors, and what comes from them.


@lowering(aten.linalg_lu_factor_ex.default)
def lu_factor(a: Tensor, *, pivot: bool = True, check_errors: bool = False) -> _Tensors:
    require(pivot, "LU without pivoting is not implemented on this device")
    factors, pivots = apply_many(ops.LU_FACTOR, _floats(a))
    zeros = linalg.diagonal(factors) == 0
    first = xp.count_nonzero(xp.cumulative_sum(zeros, -1) == 0, -1) + 1
    failures = convert(xp.where(xp.any(zeros, -1), first, 0), xp.int32)
    return factors, pivots, _report(failures, check_errors, "the input matrix is singular")


def _row_order(pivots: Tensor, length: int) -> Tensor:
    """The row of the matrix in each row of its factors. Each swap is a permutation, and those are joined in pairs."""
    rows = xp.arange(length, device=pivots.device)
    if not pivots.shape[-1]:
        return xp.broadcast_to(rows, (*pivots.shape[:-1], length))
    own, other = rows[: pivots.shape[-1], None], positions(pivots - 1, length)[..., None]
    orders = xp.where(rows == own, other, xp.where(rows == other, own, rows))
    while (count := orders.shape[-2]) > 1:
        joined = xp.take_along_axis(orders[..., : count - 1 : 2, :], orders[..., 1::2, :])
        orders = xp.concat([joined, orders[..., -1:, :]], -2) if count % 2 else joined
    return orders[..., 0, :]


@lowering(aten.lu_unpack.default)
def lu_unpack(factors: Tensor, pivots: Tensor, with_data: bool, with_pivots: bool) -> _Tensors:
    require(factors.ndim > 1, "expected matrices")
    (m, n), p, lower, upper = factors.shape[-2:], *[_nothing(factors)] * 3
    if with_pivots:
        p = convert(xp.arange(m, device=p.device)[:, None] == _row_order(pivots, m)[..., None, :], p.dtype)
    if with_data:
        lower, upper = xp.tril(factors[..., :m], -1) + _identity(factors, m, min(m, n)), xp.triu(factors[..., :n, :])
    return p, lower, upper


@lowering(aten.linalg_lu.default)
def lu(a: Tensor, *, pivot: bool) -> _Tensors:
    factors, pivots, _ = lu_factor(a, pivot=pivot)
    return lu_unpack(factors, pivots, True, True)


def _in_order(b: Tensor, order: Tensor) -> Tensor:
    rank = max(b.ndim, order.ndim + 1)
    return xp.take_along_axis(b[(None,) * (rank - b.ndim)], order[(None,) * (rank - order.ndim - 1)][..., None], -2)


@lowering(aten.linalg_lu_solve.default)
def lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, *, left: bool = True, adjoint: bool = False) -> Tensor:
    if not left:
        return _adjoint(lu_solve(factors, pivots, _adjoint(b), adjoint=not adjoint))
    require(pivots.shape == _squares(factors).shape[:-1], "expected a pivot for each row of the factors")
    require(b.ndim > 1 and b.shape[-2] == factors.shape[-1], f"incompatible shapes {factors.shape} and {b.shape}")
    order = _row_order(pivots, factors.shape[-1])
    if not adjoint:
        halfway = solve_triangular(factors, _in_order(b, order), upper=False, unitriangular=True)
        return solve_triangular(factors, halfway, upper=True)
    factors = _adjoint(factors)
    halfway = solve_triangular(factors, b, upper=False)
    return _in_order(solve_triangular(factors, halfway, upper=True, unitriangular=True), xp.argsort(order))


@lowering(aten._linalg_solve_ex.default)
def solve(a: Tensor, b: Tensor, *, left: bool = True, check_errors: bool) -> _Tensors:
    factors, pivots, failures = lu_factor(_squares(a), check_errors=check_errors)
    vectors = b.ndim == 1 or b.shape == a.shape[:-1]
    require(left or not vectors, "a vector cannot be the right-hand side with left=False")
    x = lu_solve(factors, pivots, b[..., None] if vectors else b, left=left)
    return x[..., 0] if vectors else x, factors, pivots, failures


@lowering(aten.linalg_inv_ex.default)
def inv(a: Tensor, *, check_errors: bool) -> _Tensors:
    factors, pivots, failures = lu_factor(_squares(a), check_errors=check_errors)
    return lu_solve(factors, pivots, _identity(a, a.shape[-1])), failures


def _factors_of_determinant(a: Tensor) -> _Tensors:
    """Numbers whose product it is, then the LU factors and pivots.

    PyTorch's gradient takes those to be of the transpose if the matrix is real and contiguous.
    """
    turned = _squares(a)._handle.kind.spec.is_row_major and a.dtype.kind == "f"
    factors, pivots = apply_many(ops.LU_FACTOR, a.mT if turned else a)
    diagonal = linalg.diagonal(factors)
    return xp.where(pivots == xp.arange(1, a.shape[-1] + 1, device=a.device), diagonal, -diagonal), factors, pivots


@lowering(aten._linalg_det.default)
def det(a: Tensor) -> _Tensors:
    terms, *rest = _factors_of_determinant(a)
    return xp.prod(terms, -1), *rest


@lowering(aten._linalg_slogdet.default)
def slogdet(a: Tensor) -> _Tensors:
    terms, *rest = _factors_of_determinant(a)
    return xp.prod(xp.sign(terms), -1), xp.sum(xp.log(xp.abs(terms)), -1), *rest


# Orthogonal factors and spectra.


@lowering(aten.linalg_qr.default)
def qr(a: Tensor, mode: Any) -> _Tensors:
    q, r = decompositions.qr(_floats(a), mode="reduced" if mode == "r" else mode)
    return _nothing(a) if mode == "r" else q, r


def _reflected(reflectors: Tensor, tau: Tensor, b: Tensor, *, adjoint: bool = False) -> Tensor:
    """`Q @ b` for a product of reflections. That is I - V T Vᴴ, where T solves a triangular system."""
    _floats(reflectors, tau, b)
    (m, n), k = reflectors.shape[-2:], tau.shape[-1]
    require(tau.shape[:-1] == reflectors.shape[:-2] and k <= min(m, n), "tau does not fit the reflectors")
    v = xp.tril(reflectors[..., :k], -1) + _identity(b, m, k)
    scales = tau[..., None]
    t = solve_triangular(scales * (_adjoint(v) @ v), scales * _identity(b, k), upper=True, unitriangular=True)
    return b - v @ ((_adjoint(t) if adjoint else t) @ (_adjoint(v) @ b))


@lowering(aten.linalg_householder_product.default)
def householder_product(reflectors: Tensor, tau: Tensor) -> Tensor:
    require(reflectors.ndim > 1 and reflectors.shape[-2] >= reflectors.shape[-1], "expected matrices that are not wide")
    return _reflected(reflectors, tau, _identity(tau, *reflectors.shape[-2:]))


@lowering(aten.ormqr.default)
def ormqr(reflectors: Tensor, tau: Tensor, b: Tensor, left: bool, transpose: bool) -> Tensor:
    if left:
        return _reflected(reflectors, tau, b, adjoint=transpose)
    return _adjoint(_reflected(reflectors, tau, _adjoint(b), adjoint=not transpose))


@lowering(aten._linalg_svd.default)
def svd(a: Tensor, full_matrices: bool, compute_uv: bool) -> _Tensors:
    if compute_uv:
        return tuple(decompositions.svd(_floats(a), full_matrices=full_matrices))
    return _nothing(a), decompositions.svdvals(_floats(a)), _nothing(a)


@lowering(aten._linalg_eigh.default)
def eigh(a: Tensor, triangle: str, compute_v: bool) -> _Tensors:
    require(triangle.upper() in ("L", "U"), f"expected UPLO to be L or U, but got {triangle}")
    lower = xp.tril(_squares(a) if triangle.upper() == "L" else _adjoint(_squares(a)))
    return tuple(decompositions.eigh(lower)) if compute_v else (decompositions.eigvalsh(lower), _nothing(a))


@lowering(aten.linalg_eig.default)
def eig(a: Tensor) -> _Tensors:
    return tuple(decompositions.eig(_squares(a)))


@lowering(aten._linalg_eigvals.default)
def eigvals(a: Tensor) -> Tensor:
    return decompositions.eigvals(_squares(a))


@lowering(aten.linalg_matrix_exp.default)
def matrix_exp(a: Tensor) -> Tensor:
    require(is_inexact(a.dtype), f"expected a floating point or complex tensor, not one of {a.dtype}")
    return apply(ops.MATRIX_EXP, a)
