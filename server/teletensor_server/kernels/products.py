"""Kernels for products of vectors, matrices and tensors."""

from collections.abc import Container

from teletensor_protocol.dtypes import DType
from teletensor_protocol.ops import products as ops
from teletensor_protocol.spec import Spec, permuted_view
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.registry import kernel


def _product_scratch(x1: Spec, x2: Spec, *, transpose_x1: bool, transpose_x2: bool, xp: Namespace) -> int:
    def turned(x: Spec, transpose: bool) -> Spec:
        return permuted_view(x, [*range(x.ndim - 2), -1, -2]) if transpose and x.ndim > 1 else x

    return allocated_by(xp.matmul, turned(x1, transpose_x1), turned(x2, transpose_x2))


def _is_emulated(*_: Spec, result: Spec, emulated: Container[DType]) -> bool:
    return result.dtype in emulated


@kernel(ops.MATMUL, scratch=_product_scratch, takes_halves=True, calls_blas=True)
@kernel(ops.MATMUL, scratch=_product_scratch, library="torch", when=_is_emulated)
def matmul(xp: Namespace, x1: Array, x2: Array, *, transpose_x1: bool, transpose_x2: bool) -> Array:
    left = x1.mT if transpose_x1 and x1.ndim > 1 else x1
    right = x2.mT if transpose_x2 and x2.ndim > 1 else x2
    return xp.matmul(left, right)


def _addmm_scratch(bias: Spec, x1: Spec, x2: Spec, *, result: Spec, xp: Namespace) -> int:
    return allocated_by(xp.matmul, x1, x2) + bias.nbytes + result.size * max(x1.dtype.itemsize, 4)


@kernel(ops.ADDMM, scratch=_addmm_scratch, calls_blas=True)
def addmm(xp: Namespace, bias: Array, x1: Array, x2: Array, *, beta: float, alpha: float) -> Array:
    total = xp.matmul(x1, x2)
    if alpha != 1:
        total *= alpha
    if beta:
        total += bias * beta
    return total


def _is_native(*_: Spec, result: Spec, emulated: Container[DType]) -> bool:
    return result.dtype not in emulated


@kernel(ops.ADDMM, scratch=_addmm_scratch, library="torch", takes_halves=True, when=_is_native)
def native_addmm(xp: Namespace, bias: Array, x1: Array, x2: Array, *, beta: float, alpha: float) -> Array:
    return xp.addmm(bias, x1, x2, beta, alpha)


def _vecdot_scratch(x1: Spec, x2: Spec, *, axis: int, xp: Namespace) -> int:
    """A conjugate, and the product of each vector as a matrix."""

    def matrices(x: Spec, *order: int) -> Spec:
        rows = x.view(*((*each[:axis], *each[axis:][1:], 1, each[axis]) for each in (x.shape, x.strides)))
        return permuted_view(rows, [*range(x.ndim - 1), *order])

    return x1.nbytes * (x1.kind == "c") + allocated_by(xp.matmul, matrices(x1, -2, -1), matrices(x2, -1, -2))


@kernel(ops.VECDOT, scratch=_vecdot_scratch, calls_blas=True)
def vecdot(xp: Namespace, x1: Array, x2: Array, *, axis: int, result: Spec) -> Array:
    rows = xp.moveaxis(xp.conj(x1) if result.kind == "c" else x1, axis, -1)[..., None, :]
    return xp.matmul(rows, xp.moveaxis(x2, axis, -1)[..., None]).reshape(result.shape)


@kernel(ops.CROSS, scratch=2)
def cross(xp: Namespace, x1: Array, x2: Array, *, axis: int) -> Array:
    a, b = xp.moveaxis(x1, axis, 0), xp.moveaxis(x2, axis, 0)
    return xp.stack([a[i] * b[j] - a[j] * b[i] for i, j in ((1, 2), (2, 0), (0, 1))], axis=axis)
