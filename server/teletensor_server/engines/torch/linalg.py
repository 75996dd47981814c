"""Primitives for linear algebra. They fail with NumPy's words."""

import math

import torch

from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import LinAlgError
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates

__all__ = ["cholesky", "inv", "lapack_dtype", "lu_factor", "slogdet", "solve", "solve_triangular", "try_cholesky"]


def lapack_dtype(dtype: DType) -> DType:
    return dtype


def cholesky(x: Array) -> Array:
    factor, failures = torch.linalg.cholesky_ex(x)
    if failures.any():
        raise LinAlgError("Matrix is not positive definite")
    return factor


def _is_fragile(x: Array) -> bool:
    """On several threads, MKL's LU factorisation of a batch of large matrices may hang or give bad pivots."""
    return bool(x.is_cpu and x.ndim > 2 and x.shape[-1] >= 64 and x.numel())


def slogdet(x: Array) -> tuple[Array, ...]:
    if _is_fragile(x):
        return tuple(map(torch.stack, zip(*map(slogdet, x), strict=True)))
    return tuple(torch.linalg.slogdet(x))


@allocates(lambda x1, x2: math.prod(x2.shape[:-2]) * x1.shape[-1] ** 2 * x1.dtype.itemsize)
def solve(x1: Array, x2: Array) -> Array:
    """`x2` holds matrices, and has the whole batch's shape. The factors are repeated for each of them."""
    if _is_fragile(x1):
        return torch.stack(list(map(solve, x1.expand(*x2.shape[:-2], -1, -1), x2)))
    solution, failures = torch.linalg.solve_ex(x1, x2)
    if failures.any():
        raise LinAlgError("Singular matrix")
    return solution


def inv(x: Array) -> Array:
    return solve(x, torch.eye(x.shape[-1], dtype=x.dtype, device=x.device).expand(x.shape))


def lu_factor(x: Array) -> tuple[Array, ...]:
    if _is_fragile(x):
        return tuple(map(torch.stack, zip(*map(lu_factor, x), strict=True)))
    return tuple(torch.linalg.lu_factor_ex(x)[:2])


def solve_triangular(x1: Array, x2: Array, upper: bool) -> Array:
    return torch.linalg.solve_triangular(x1, x2, upper=upper)


try_cholesky = torch.linalg.cholesky_ex
