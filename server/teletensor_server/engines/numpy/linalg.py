"""Primitives for linear algebra that let other threads run.

NumPy keeps the GIL through a routine with few results, however long it takes: one determinant, or the singular
values of a tall matrix. SciPy keeps it through most of LAPACK, but not through the LU and QR factorisations.
"""

import math
from collections.abc import Callable

import numpy as np
import scipy.linalg

from teletensor_protocol.dtypes import DType
from teletensor_server.engines.base import Array

__all__ = ["eigvals", "lapack_dtype", "lu_factor", "qr", "slogdet", "solve_triangular", "svdvals", "try_cholesky"]

FEW_RESULTS = 500
"""NumPy releases the GIL for more than this."""
BRIEF_WORK = 2**23
"""Multiplications that take some milliseconds."""


def lapack_dtype(dtype: DType) -> DType:
    """That of the working copies of a matrix. NumPy always works in double precision."""
    return np.promote_types(dtype, np.float64)


def _would_stall(x: Array, results_per_matrix: int) -> bool:
    return math.prod(x.shape[:-2]) * results_per_matrix <= FEW_RESULTS and x.size * min(x.shape[-2:]) > BRIEF_WORK


def _one_by_one(function: Callable[[Array], tuple[Array, ...]], x: Array) -> tuple[Array, ...]:
    batch = x.shape[:-2]
    if not batch:
        return function(x)
    results: list[Array] = []
    for index in np.ndindex(batch):
        parts = function(x[index])
        results = results or [np.empty(batch + part.shape, part.dtype) for part in parts]
        for result, part in zip(results, parts, strict=True):
            result[index] = part
    return tuple(results)


def _slogdet_by_lu(matrix: Array) -> tuple[Array, Array]:
    factors, rows, _ = scipy.linalg.get_lapack_funcs("getrf", [matrix])(matrix)
    pivots, swaps = np.diagonal(factors), np.count_nonzero(rows != np.arange(len(rows)))
    return np.prod(np.sign(pivots)) * (-1) ** int(swaps), np.sum(np.log(np.abs(pivots)), dtype=np.float64)


def slogdet(x: Array) -> tuple[Array, ...]:
    return _one_by_one(_slogdet_by_lu, x) if _would_stall(x, 1) else np.linalg.slogdet(x)


def qr(x: Array, mode: str) -> tuple[Array, ...]:
    if not _would_stall(x, min(x.shape[-2:])):
        return np.linalg.qr(x, "complete" if mode == "complete" else "reduced")
    mode = "full" if mode == "complete" else "economic"
    return _one_by_one(lambda matrix: scipy.linalg.qr(matrix, mode=mode, check_finite=False), x)


def svdvals(x: Array) -> Array:
    return np.linalg.svd(x, full_matrices=False).S if _would_stall(x, min(x.shape[-2:])) else np.linalg.svdvals(x)


def eigvals(x: Array) -> Array:
    return np.linalg.eig(x).eigenvalues if _would_stall(x, x.shape[-1]) else np.linalg.eigvals(x)


def lu_factor(x: Array) -> tuple[Array, ...]:
    getrf = scipy.linalg.get_lapack_funcs("getrf", [x])
    factors, rows = _one_by_one(lambda matrix: getrf(matrix)[:2], x)
    return factors, rows + 1


def try_cholesky(x: Array) -> tuple[Array, ...]:
    """Only LAPACK's own routine says where a matrix fails."""
    try:
        return np.linalg.cholesky(x), np.zeros(x.shape[:-2], np.int32)
    except np.linalg.LinAlgError:
        potrf = scipy.linalg.get_lapack_funcs("potrf", [x])
        return _one_by_one(lambda matrix: tuple(map(np.asarray, potrf(matrix, lower=True))), x)


def solve_triangular(x1: Array, x2: Array, upper: bool) -> Array:
    """By halves, so that nearly all the work is in matrix products. `x2` has the whole batch's shape."""
    solution = np.array(x2, order="C")

    def solve(start: int, stop: int) -> None:
        if stop - start == 1:
            solution[..., start, :] /= x1[..., start, start, None]
            return
        middle = (start + stop) // 2
        first, second = (slice(start, middle), slice(middle, stop))[:: -1 if upper else 1]
        solve(first.start, first.stop)
        solution[..., second, :] -= x1[..., second, first] @ solution[..., first, :]
        solve(second.start, second.stop)

    solve(0, x1.shape[-1])
    return solution
