"""Kernels for SINGA's BLAS-style updates and averaged norms."""

import math

from teletensor_protocol import dtypes
from teletensor_protocol.ops import blas as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


@kernel(ops.AXPBY, scratch=1)
def axpby(xp: Namespace, x: Array, y: Array | None, alpha: Array | None, beta: Array | None) -> Array | None:
    scaled = x if alpha is None else alpha * x
    if y is None:
        return scaled
    if beta is not None:
        xp.zero_if(y, beta.reshape(()) == 0)  # The old values may be NaN, which a product with zero would keep.
        y *= beta
    y += scaled
    return None


@kernel(ops.AXPY, scratch=1)
def axpy(xp: Namespace, alpha: Array, x: Array, y: Array) -> None:
    y += alpha * x


@kernel(ops.AXPY, library="torch", when=lambda alpha, x, y: y.kind == "f", scratch=0)
def axpy_in_one_pass(xp: Namespace, alpha: Array, x: Array, y: Array) -> None:
    y.addcmul_(x, alpha)


@kernel(ops.GEMM, calls_blas=True)
def gemm(xp: Namespace, a: Array, b: Array, c: Array | None, alpha: Array | None, beta: Array | None) -> Array | None:
    return axpby(xp, xp.matmul(a, b), c, alpha, xp.zeros((), a.dtype) if beta is None else beta)


@kernel(ops.ADD_ROW, ops.ADD_COLUMN, scratch=1)
def add_vector(xp: Namespace, v: Array, m: Array, alpha: Array | None, beta: Array | None, *, shape: Shape) -> None:
    axpby(xp, v.reshape(shape), m, alpha, beta)


@kernel(ops.SUB_ROW, ops.SUB_COLUMN, scratch=0)
def subtract_vector(xp: Namespace, v: Array, m: Array, *, shape: Shape) -> None:
    m -= v.reshape(shape)


@kernel(ops.MULT_ROW, ops.MULT_COLUMN, scratch=0)
def multiply_by_vector(xp: Namespace, v: Array, m: Array, *, shape: Shape) -> None:
    m *= v.reshape(shape)


@kernel(ops.DIV_ROW, ops.DIV_COLUMN, scratch=0)
def divide_by_vector(xp: Namespace, v: Array, m: Array, *, shape: Shape) -> None:
    m /= v.reshape(shape)


def _scaled(xp: Namespace, x: Array) -> tuple[Array, Array]:
    """The absolute values over the largest of them, which neither a sum nor a square overflows; and that divisor."""
    sizes = xp.abs(x)
    largest = xp.max(sizes)
    divisor = xp.where(xp.isfinite(largest) & (largest > 0), largest, 1)
    return sizes / divisor, divisor


@kernel(ops.L1, scratch=2)
def l1(xp: Namespace, x: Array, *, result: Spec) -> Array:
    if 0 in x.shape:
        return xp.full((), math.nan, dtypes.widened(result.dtype))
    sizes, divisor = _scaled(xp, x)
    return xp.mean(sizes) * divisor


@kernel(ops.L2, scratch=2)
def l2(xp: Namespace, x: Array, *, result: Spec) -> Array:
    if 0 in x.shape:
        return xp.full((), math.nan, dtypes.widened(result.dtype))
    sizes, divisor = _scaled(xp, x)
    return xp.sqrt(xp.sum(xp.square(sizes))) / math.prod(x.shape) * divisor
