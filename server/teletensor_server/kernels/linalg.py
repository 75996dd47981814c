"""Kernels for linear algebra. No infinity or NaN reaches LAPACK, which may hang or crash on them.

Nor do empty matrices: the libraries would loop over their batch and their other side, which no memory limit bounds.
"""

import contextlib
import math
from collections.abc import Callable

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.errors import LinAlgError
from teletensor_protocol.ops import linalg as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.registry import Scratch, kernel


def working_copies(count: int, squares: int = 0) -> Scratch:
    """`count` copies of the largest array, and workspace: `squares` matrices of the shorter side, and some rows."""

    def scratch(x: Spec, *_: Spec | None, result: Spec, xp: Namespace, full_matrices: bool = False) -> int:
        shorter, longer = sorted(x.shape[-2:])
        largest = max(x.size, result.size, math.prod(x.shape[:-2]) * longer**2 * full_matrices)
        workspace = squares * shorter**2 + min(shorter, 128) * longer if x.size else 0
        itemsize: int = xp.lapack_dtype(dtypes.to_complex(x.dtype) if result.kind == "c" else x.dtype).itemsize
        return (count * largest + workspace) * itemsize

    return scratch


def _solver_copies(x1: Spec, x2: Spec, *, result: Spec, xp: Namespace) -> int:
    itemsize: int = xp.lapack_dtype(x1.dtype).itemsize
    return (2 * x1.size + 3 * result.size) * itemsize + (allocated_by(xp.solve, x1, result) if x2.ndim > 2 else 0)


def _finite(xp: Namespace, x: Array) -> Array:
    if not xp.all(xp.isfinite(x)):
        raise LinAlgError("a matrix holds an infinity or NaN")
    return x


def nan_unless_finite(xp: Namespace, x: Array) -> tuple[Array, Callable[[Array], Array]]:
    """For ops that never fail: `x` without its unfit matrices, and a function that makes their results NaN."""
    fit = xp.all(xp.isfinite(x), axis=(-2, -1), keepdims=True)

    def mark(y: Array) -> Array:
        mask = fit.reshape((*x.shape[:-2], *[1] * (y.ndim - x.ndim + 2)))
        return xp.where(mask, y, xp.full((), math.nan, dtype=y.dtype))

    return xp.where(fit, x, xp.zeros((), dtype=x.dtype)), mark


def _adjoint(xp: Namespace, x: Array) -> Array:
    return xp.conj(x.mT) if xp.dtype_of(x).kind == "c" else x.mT


def identity(xp: Namespace, x: Array) -> Array:
    """Identity matrices in the shape of `x`."""
    if 0 in x.shape:
        return x
    positions = xp.arange(x.shape[-1])
    return xp.broadcast_to(xp.astype(positions[:, None] == positions, x.dtype), x.shape)


def _basis(xp: Namespace, x: Array, rows: int, columns: int) -> Array:
    """Orthonormal vectors for a batch of empty matrices."""
    return identity(xp, xp.broadcast_to(xp.zeros((), dtype=x.dtype), (*x.shape[:-2], rows, columns)))


def _no_values(xp: Namespace, x: Array) -> Array:
    """The eigenvalues or singular values of a batch of empty matrices, or of an empty batch."""
    return xp.zeros((*x.shape[:-2], min(x.shape[-2:])), dtype=dtypes.to_real(xp.dtype_of(x)))


@kernel(ops.CHOLESKY, scratch=working_copies(4), calls_blas=True)
def cholesky(xp: Namespace, x: Array, *, upper: bool) -> Array:
    if 0 in x.shape:
        return x
    return xp.cholesky(_finite(xp, x).mT).mT if upper else xp.cholesky(_finite(xp, x))


@kernel(ops.SPD_INV, scratch=working_copies(6), calls_blas=True)
def spd_inv(xp: Namespace, a: Array) -> Array:
    root = inv(xp, cholesky(xp, a, upper=False))
    return xp.matmul(_adjoint(xp, root), root)


@kernel(ops.SPD_DET, scratch=working_copies(4), calls_blas=True)
def spd_det(xp: Namespace, a: Array) -> Array:
    pivots = xp.abs(xp.diagonal(cholesky(xp, a, upper=False), 0, -2, -1))
    # A running product could overflow on its way to a result that fits.
    return xp.exp(2 * xp.sum(xp.log(xp.astype(pivots, dtypes.FLOAT64)), axis=-1))


@kernel(ops.DET, scratch=working_copies(3), calls_blas=True)
def det(xp: Namespace, x: Array) -> Array:
    x, mark = nan_unless_finite(xp, x)
    sign, logarithm = xp.slogdet(x)
    return mark(sign * xp.exp(logarithm))


@kernel(ops.SLOGDET, scratch=working_copies(3), calls_blas=True)
def slogdet(xp: Namespace, x: Array) -> tuple[Array, ...]:
    x, mark = nan_unless_finite(xp, x)
    return tuple(map(mark, xp.slogdet(x)))


@kernel(ops.COFACTORS, scratch=working_copies(13), calls_blas=True)
def cofactors(xp: Namespace, x: Array) -> Array:
    """The gradient of the determinant, which singular matrices have too."""
    if 0 in x.shape:
        return x
    x, mark = nan_unless_finite(xp, x)
    determinant = det(xp, x)[..., None, None]
    if xp.all(determinant != 0):
        with contextlib.suppress(LinAlgError):
            return mark(_finite(xp, determinant * xp.inv(x).mT))
    u, s, vh = xp.svd(x, full_matrices=False)
    # The product of all singular values but one, for each of them, with no division by zero.
    others = xp.prod(xp.where(identity(xp, x) == 1, xp.ones_like(s)[..., None], s[..., None, :]), axis=-1)
    sign = (xp.slogdet(u)[0] * xp.slogdet(vh)[0])[..., None, None]
    return mark(sign * _adjoint(xp, xp.matmul(u * others[..., None, :], vh)).mT)


@kernel(ops.INV, scratch=working_copies(4), calls_blas=True)
def inv(xp: Namespace, x: Array) -> Array:
    return x if 0 in x.shape else xp.inv(_finite(xp, x))


@kernel(ops.SOLVE, scratch=_solver_copies, calls_blas=True)
def solve(xp: Namespace, x1: Array, x2: Array, *, result: Spec) -> Array:
    if not result.size:
        return xp.zeros(result.shape, dtype=result.dtype)
    shape = (*result.shape, 1) if x2.ndim == 1 else result.shape
    columns = xp.broadcast_to(x2[:, None] if x2.ndim == 1 else x2, shape)
    return xp.solve(_finite(xp, x1), columns).reshape(result.shape)


@kernel(ops.MATRIX_POWER, scratch=working_copies(4), calls_blas=True)
def matrix_power(xp: Namespace, x: Array, *, n: int) -> Array:
    if n == 0:
        return identity(xp, x)
    base = power = x if n > 0 else inv(xp, x)
    for bit in f"{abs(n):b}"[1:]:
        power = xp.matmul(power, power)
        if bit == "1":
            power = xp.matmul(power, base)
    return power


@kernel(ops.EIG, scratch=working_copies(6), calls_blas=True)
def eig(xp: Namespace, x: Array) -> tuple[Array, ...]:
    return (_no_values(xp, x), x) if 0 in x.shape else tuple(xp.eig(_finite(xp, x)))


@kernel(ops.EIGVALS, scratch=working_copies(6), calls_blas=True)
def eigvals(xp: Namespace, x: Array) -> Array:
    return _no_values(xp, x) if 0 in x.shape else xp.eigvals(_finite(xp, x))


@kernel(ops.EIGH, scratch=working_copies(5), calls_blas=True)
def eigh(xp: Namespace, x: Array) -> tuple[Array, ...]:
    return (_no_values(xp, x), x) if 0 in x.shape else tuple(xp.eigh(_finite(xp, x)))


@kernel(ops.EIGVALSH, scratch=working_copies(3), calls_blas=True)
def eigvalsh(xp: Namespace, x: Array) -> Array:
    return _no_values(xp, x) if 0 in x.shape else xp.eigvalsh(_finite(xp, x))


@kernel(ops.QR, scratch=working_copies(5), calls_blas=True)
def qr(xp: Namespace, x: Array, *, mode: str, result: Spec) -> tuple[Array, ...]:
    if 0 in x.shape:
        return _basis(xp, x, *result.shape[-2:]), x[..., : result.shape[-1], :]
    return tuple(xp.qr(_finite(xp, x), mode))


@kernel(ops.SVD, scratch=working_copies(5, squares=6), calls_blas=True)
def svd(xp: Namespace, x: Array, *, full_matrices: bool) -> tuple[Array, ...]:
    if 0 in x.shape:
        rows, columns = x.shape[-2:]
        left, right = (rows, columns) if full_matrices else [min(rows, columns)] * 2
        return _basis(xp, x, rows, left), _no_values(xp, x), _basis(xp, x, right, columns)
    return tuple(xp.svd(_finite(xp, x), full_matrices=full_matrices))


@kernel(ops.SVDVALS, scratch=working_copies(4, squares=6), calls_blas=True)
def svdvals(xp: Namespace, x: Array) -> Array:
    return _no_values(xp, x) if 0 in x.shape else xp.svdvals(_finite(xp, x))


def _significant(xp: Namespace, s: Array, x: Array, rtol: Array | None) -> Array:
    """Which of the singular values `s` of `x` do not count as zero."""
    share = max(x.shape[-2:]) * float(np.finfo(xp.dtype_of(s)).eps) if rtol is None else rtol[..., None]
    return (s > share * s[..., :1]) & (s > 0)


@kernel(ops.MATRIX_RANK, scratch=working_copies(4, squares=6), calls_blas=True)
def matrix_rank(xp: Namespace, x: Array, rtol: Array | None) -> Array:
    return xp.sum(_significant(xp, svdvals(xp, x), x, rtol), axis=-1, dtype=dtypes.INT64)


@kernel(ops.PINV, scratch=working_copies(6, squares=6), calls_blas=True)
def pinv(xp: Namespace, x: Array, rtol: Array | None) -> Array:
    u, s, vh = svd(xp, x, full_matrices=False)
    inverse = xp.where(_significant(xp, s, x, rtol), 1 / s, xp.zeros_like(s))
    return xp.matmul(_adjoint(xp, vh) * inverse[..., None, :], _adjoint(xp, u))


def _one_diagonal(x: Spec) -> int:
    return 16 * math.prod(x.shape[:-2]) * min(x.shape[-2:])


@kernel(ops.DIAGONAL, scratch=0, widen=False)
def diagonal(xp: Namespace, x: Array, *, offset: int) -> Array:
    return xp.diagonal(x, offset, -2, -1)


@kernel(ops.TRACE, scratch=_one_diagonal, widen=False)
def trace(xp: Namespace, x: Array, *, offset: int, result: Spec) -> Array:
    terms = xp.astype(xp.diagonal(x, offset, -2, -1), result.dtype)
    return xp.sum(terms, axis=-1, dtype=dtypes.widened(result.dtype))


def _norm(xp: Namespace, sizes: Array, axis: Shape, ord: float) -> Array:
    """The norm of values that are not negative."""
    if ord == -math.inf:
        return xp.min(sizes, axis=axis)
    if ord == math.inf and 0 not in sizes.shape:
        return xp.max(sizes, axis=axis)
    if ord in (1, math.inf):
        return xp.sum(sizes, axis=axis)
    if ord == 0:
        return xp.sum(sizes != 0, axis=axis, dtype=sizes.dtype)
    return xp.sum(sizes**ord, axis=axis) ** (1 / ord)


@kernel(ops.VECTOR_NORM, scratch=2.25)
def vector_norm(xp: Namespace, x: Array, *, axis: Shape, ord: float, result: Spec) -> Array:
    return _norm(xp, xp.abs(x), axis, ord).reshape(result.shape)


def _norm_copies(x: Spec, *, ord: str | float) -> int:
    elements = 6 * (x.size + min(x.shape[-2:]) ** 2 * bool(x.size)) if ord in ("nuc", 2, -2) else 2 * x.size
    return elements * (16 if x.kind == "c" else 8)


@kernel(ops.MATRIX_NORM, scratch=_norm_copies, calls_blas=True)
def matrix_norm(xp: Namespace, x: Array, *, ord: str | float, result: Spec) -> Array:
    if 0 in x.shape:
        return xp.zeros(result.shape, dtype=result.dtype)
    extreme = 1 if isinstance(ord, str) else math.copysign(math.inf, ord)
    if ord == "fro":
        norm = _norm(xp, xp.abs(x), (-2, -1), 2)
    elif ord in ("nuc", 2, -2):
        x, mark = nan_unless_finite(xp, x)
        norm = mark(_norm(xp, xp.svdvals(x), (-1,), extreme))
    else:
        norm = _norm(xp, xp.sum(xp.abs(x), axis=-2 if ord in (1, -1) else -1), (-1,), extreme)
    return norm.reshape(result.shape)
