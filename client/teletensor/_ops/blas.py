"""SINGA's BLAS-style updates and averaged norms."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor_protocol.ops import blas as ops


def _unless(default: int, factor: Operand) -> Operand | None:
    """A factor that is left out costs no pass over the data."""
    return None if type(factor) is int and factor == default else factor


def axpy(alpha: Operand, x: Operand, y: Tensor) -> Tensor:
    """In place: `y += alpha * x`. Returns `y`."""
    return apply(ops.AXPY, alpha, x, y)


def axpby(x: Operand, y: Tensor | None = None, *, alpha: Operand = 1, beta: Operand = 1) -> Tensor:
    """In place: `y = alpha * x + beta * y`. Returns `y`, or without it a new `alpha * x`."""
    return apply(ops.AXPBY, x, y, _unless(1, alpha), _unless(1, beta))


@gradient(ops.AXPBY, keeps="others", takes_complex=True)
def _axpby_gradient(g: Tensor, out: Tensor, x: Any, y: None, alpha: Any, beta: Any) -> Any:
    return lambda: axpby(g, alpha=1 if alpha is None else alpha), None, lambda: g * x


def gemm(a: Operand, b: Operand, c: Tensor | None = None, *, alpha: Operand = 1, beta: Operand = 0) -> Tensor:
    """In place: `c = alpha * a @ b + beta * c`, for a matrix or a vector `b`. Returns `c`, or without it a new one."""
    return apply(ops.GEMM, a, b, c, _unless(1, alpha), _unless(0, beta))


@gradient(ops.GEMM, keeps="a b alpha", takes_complex=True)
def _gemm_gradient(g: Tensor, out: Tensor, a: Tensor, b: Tensor, c: None, alpha: Any, beta: Any) -> Any:
    scaled = g if alpha is None else g * alpha
    return (
        lambda: scaled @ b.T if b.ndim == 2 else scaled[:, None] * b,
        lambda: a.T @ scaled,
        None,
        lambda: g * (a @ b),
    )


def add_row(v: Operand, m: Tensor, *, alpha: Operand = 1, beta: Operand = 1) -> Tensor:
    """In place: `m[i, j] = alpha * v[j] + beta * m[i, j]`. Returns `m`."""
    return apply(ops.ADD_ROW, v, m, _unless(1, alpha), _unless(1, beta))


def sub_row(v: Operand, m: Tensor) -> Tensor:
    """In place: `m[i, j] -= v[j]`. Returns `m`."""
    return apply(ops.SUB_ROW, v, m)


def mult_row(v: Operand, m: Tensor) -> Tensor:
    """In place: `m[i, j] *= v[j]`. Returns `m`."""
    return apply(ops.MULT_ROW, v, m)


def div_row(v: Operand, m: Tensor) -> Tensor:
    """In place: `m[i, j] /= v[j]`. Returns `m`."""
    return apply(ops.DIV_ROW, v, m)


def add_column(v: Operand, m: Tensor, *, alpha: Operand = 1, beta: Operand = 1) -> Tensor:
    """In place: `m[i, j] = alpha * v[i] + beta * m[i, j]`. Returns `m`."""
    return apply(ops.ADD_COLUMN, v, m, _unless(1, alpha), _unless(1, beta))


def sub_column(v: Operand, m: Tensor) -> Tensor:
    """In place: `m[i, j] -= v[i]`. Returns `m`."""
    return apply(ops.SUB_COLUMN, v, m)


def mult_column(v: Operand, m: Tensor) -> Tensor:
    """In place: `m[i, j] *= v[i]`. Returns `m`."""
    return apply(ops.MULT_COLUMN, v, m)


def div_column(v: Operand, m: Tensor) -> Tensor:
    """In place: `m[i, j] /= v[i]`. Returns `m`."""
    return apply(ops.DIV_COLUMN, v, m)


def l1(x: Operand) -> Tensor:
    """The sum of the absolute values, divided by the number of elements."""
    return apply(ops.L1, x)


@gradient(ops.L1, keeps="x", takes_complex=True)
def _l1_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    return xp.conj(xp.sign(x)) * (g * (1 / (x.size or 1)))


def l2(x: Operand) -> Tensor:
    """The Euclidean length, divided by the number of elements."""
    return apply(ops.L2, x)


@gradient(ops.L2, keeps="x result", takes_complex=True)
def _l2_gradient(g: Tensor, out: Tensor, x: Tensor) -> Tensor:
    share = 1 / (x.size or 1)
    return xp.conj(x) * share / xp.where(out == 0, 1, out) * (g * share)
