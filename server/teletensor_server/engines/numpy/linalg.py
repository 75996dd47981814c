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

__all__ = ["eigvals", "lapack_dtype", "qr", "slogdet", "svdvals"]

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
    results = zip(*(function(x[index]) for index in np.ndindex(batch)), strict=True)
    return tuple(np.stack(parts).reshape(batch + parts[0].shape) if batch else parts[0] for parts in results)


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
