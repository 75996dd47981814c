"""Kernels for linear algebra that never fail, and so need not be waited for. An unfit matrix shows in the results."""

import math

from teletensor_protocol import dtypes
from teletensor_protocol.ops import linalg as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.summation import DOUBLE
from teletensor_server.kernels.linalg import identity, nan_unless_finite, working_copies
from teletensor_server.kernels.registry import kernel

_TERMS = 18
"""Of the exponential series. At a norm of 1 the rest is below the precision of float64."""


@kernel(ops.LU_FACTOR, scratch=working_copies(4), calls_blas=True)
def lu_factor(xp: Namespace, x: Array) -> tuple[Array, Array]:
    if 0 in x.shape:
        return x, xp.zeros((*x.shape[:-2], min(x.shape[-2:])), dtype=dtypes.INT32)
    x, mark = nan_unless_finite(xp, x)
    factors, pivots = xp.lu_factor(x)
    return mark(factors), pivots


@kernel(ops.TRY_CHOLESKY, scratch=working_copies(5), calls_blas=True)
def try_cholesky(xp: Namespace, x: Array) -> tuple[Array, Array]:
    if 0 in x.shape:
        return x, xp.zeros(x.shape[:-2], dtype=dtypes.INT32)
    x, mark = nan_unless_finite(xp, xp.tril(x))
    factor, failures = xp.try_cholesky(x)
    return mark(factor), failures


def _triangular_scratch(x1: Spec, x2: Spec, *, result: Spec) -> int:
    return (math.prod(result.shape[:-2]) * x1.shape[-1] ** 2 + 2 * result.size) * x1.dtype.itemsize


@kernel(ops.SOLVE_TRIANGULAR, scratch=_triangular_scratch, calls_blas=True)
def solve_triangular(xp: Namespace, x1: Array, x2: Array, *, upper: bool, result: Spec) -> Array:
    if not result.size:
        return xp.zeros(result.shape, dtype=result.dtype)
    return xp.solve_triangular(x1, xp.broadcast_to(x2, result.shape), upper)


@kernel(ops.MATRIX_EXP, scratch=16, calls_blas=True)
def matrix_exp(xp: Namespace, x: Array) -> Array:
    """Each matrix is halved until its series converges quickly, and the sum is squared as often."""
    if 0 in x.shape:
        return x
    x, mark = nan_unless_finite(xp, xp.astype(x, DOUBLE.get(xp.dtype_of(x), x.dtype)))
    # A bound on the norm that cannot overflow.
    size = xp.log2(xp.max(xp.abs(x), axis=(-2, -1), keepdims=True)) + math.log2(x.shape[-1])
    halvings = xp.where(size > 0, xp.ceil(size), 0)
    x, total = x * 0.5**halvings, identity(xp, x)
    for term in range(_TERMS, 0, -1):
        total = identity(xp, x) + xp.matmul(x, total) / term
    for done in range(int(min(float(xp.max(halvings)), 2**11))):
        total = xp.where(halvings > done, xp.matmul(total, total), total)
    return mark(total)
