"""`numpy.linalg`."""

import math
from collections.abc import Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import deliver, tensor, tensors
from teletensor._numpy.factorisations import eig, eigh, eigvals, eigvalsh, lstsq, matrix_rank, pinv, qr, svd
from teletensor._numpy.products import dot
from teletensor._ops import linalg as ops
from teletensor._ops.decompositions import cholesky, svdvals
from teletensor._ops.linalg import SlogdetResult, diagonal, spd_det, spd_inv, trace
from teletensor._ops.manipulation import matrix_transpose
from teletensor._ops.norms import matrix_norm, vector_norm
from teletensor._ops.products import cross, matmul, outer, tensordot, vecdot
from teletensor_protocol.errors import InvalidArgument, LinAlgError, quote
from teletensor_protocol.ops.rules import inexact_or_float64
from teletensor_protocol.spec import normalize_axes

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals", "eigvalsh", "inv",
    "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank", "matrix_transpose", "multi_dot", "norm", "outer",
    "pinv", "qr", "slogdet", "solve", "spd_det", "spd_inv", "svd", "svdvals", "tensordot", "tensorinv", "tensorsolve",
    "trace", "vecdot", "vector_norm",
]  # fmt: skip


def inv(a: Any) -> Tensor:
    """The inverse. Raises `LinAlgError` for a singular matrix."""
    return ops.inv(a)


def solve(a: Any, b: Any) -> Tensor:
    """The solution of `a @ solution == b`, where `b` is one vector, or matrices. `LinAlgError` if singular."""
    return ops.solve(a, b)


def det(a: Any) -> Tensor:
    """The determinant; NaN for a matrix that is not finite. A singular matrix has a first derivative only."""
    return ops.det(a)


def slogdet(a: Any) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size: 0 and -inf if singular, NaN if not finite."""
    return ops.slogdet(a)


def matrix_power(a: Any, n: int) -> Tensor:
    """The product of `n` copies of a square matrix, or for a negative `n` of its inverse."""
    return ops.matrix_power(a, n)


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`vector_norm` along one axis, or `matrix_norm` along two. With neither `ord` nor `axis`, √Σ|x|² of all."""
    x = tensor(x)
    if axis is None and ord is None:
        return vector_norm(x, keepdims=keepdims)
    axes = normalize_axes(axis if axis is None or isinstance(axis, tuple) else (int(axis),), x.ndim)
    if len(axes) == 1 and not isinstance(ord, str):
        return vector_norm(x, axis=axes, keepdims=keepdims, ord=2 if ord is None else ord)
    if len(axes) != 2:
        raise InvalidArgument(f"norm: there is none of order {quote(ord)} along {len(axes)} axes")
    result = matrix_norm(xp.moveaxis(x, axes, (-2, -1)), ord="fro" if ord in (None, "f") else ord)
    return xp.expand_dims(result, axes) if keepdims else result


def cond(x: Any, p: Any = None) -> Tensor:
    """The condition number in the norm of order `p`, by default 2. It is infinite for a singular matrix."""
    x = tensor(x)
    if x.ndim < 2 or 0 in x.shape[-2:]:
        raise LinAlgError(f"cond: expected matrices that are not empty, not shape {x.shape}")
    x = tensor(x, inexact_or_float64(x.dtype))
    finite = xp.all(xp.isfinite(x), (-2, -1), keepdims=True)
    if p in (None, 2, -2):
        singular = svdvals(x)
        result = singular[..., -1] / singular[..., 0] if p == -2 else singular[..., 0] / singular[..., -1]
    else:
        # One matrix without an inverse must not fail the others.
        regular = finite & (slogdet(x).sign != 0)[..., None, None]
        inverse = inv(xp.where(regular, x, ops.diagonal_mask(x)))
        result = xp.where(regular[..., 0, 0], norm(x, p, (-2, -1)) * norm(inverse, p, (-2, -1)), math.nan)
    return xp.where(xp.isnan(result) & ~xp.any(xp.isnan(x), (-2, -1)), math.inf, result)


def _cheapest_splits(sides: list[int]) -> dict[tuple[int, int], int]:
    """For each run of matrices, where its last product falls. Matrix `i` has the shape `sides[i : i + 2]`."""
    count, splits = len(sides) - 1, {}
    costs = {(start, start + 1): 0 for start in range(count)}
    for length in range(2, count + 1):
        for start in range(count - length + 1):
            stop = start + length
            costs[start, stop], splits[start, stop] = min(
                (costs[start, cut] + costs[cut, stop] + sides[start] * sides[cut] * sides[stop], cut)
                for cut in range(start + 1, stop)
            )
    return splits


def multi_dot(arrays: Sequence[Any], *, out: Tensor | None = None) -> Tensor:
    """The product of several matrices, in the cheapest order. The first and the last may be vectors."""
    factors = tensors(*arrays)
    if len(factors) < 2:
        raise InvalidArgument(f"multi_dot: expected at least two factors, not {len(factors)}")
    if len(factors) == 2:
        return dot(factors[0], factors[1], out)
    first, *inner, last = factors
    if {first.ndim, last.ndim} - {1, 2} or any(x.ndim != 2 for x in inner):
        raise LinAlgError(f"multi_dot: expected matrices, not shapes {quote([x.shape for x in factors])}")
    rows, columns = math.prod(first.shape[:-1]), math.prod(last.shape[1:])
    splits = _cheapest_splits([rows, *map(len, factors[1:]), columns])

    def product(start: int, stop: int) -> Tensor:
        if stop == start + 1:
            return factors[start]
        return matmul(product(start, splits[start, stop]), product(splits[start, stop], stop))

    return deliver(product(0, len(factors)), out)


def tensorinv(a: Any, ind: int = 2) -> Tensor:
    """The inverse under `tensordot` over `ind` axes. The first `ind` axes of `a` come last in it."""
    x = tensor(a)
    if ind < 1:
        raise InvalidArgument(f"tensorinv: ind must be positive, not {ind}")
    rows, columns = x.shape[:ind], x.shape[ind:]
    return inv(x.reshape(math.prod(rows), math.prod(columns))).reshape(columns + rows)


def tensorsolve(a: Any, b: Any, axes: Sequence[int] | None = None) -> Tensor:
    """The `x` with `tensordot(a, x, x.ndim) == b`, after moving `axes` of `a` to the end."""
    a, b = tensors(a, b)
    if axes is not None:
        a = xp.moveaxis(a, tuple(axes), tuple(range(-len(axes), 0)))
    shape = a.shape[b.ndim - a.ndim :]
    if a.size != (size := math.prod(shape)) ** 2:
        raise LinAlgError(f"tensorsolve: shapes {a.shape} and {b.shape} do not make as many equations as unknowns")
    a, b = (tensor(x, inexact_or_float64(x.dtype)) for x in (a, b))
    return solve(a.reshape(size, size), b.reshape(-1)).reshape(shape)
