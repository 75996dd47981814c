"""Kernels for MegEngine's element-wise modes."""

import numpy as np

from teletensor_protocol import dtypes
from teletensor_protocol.ops import elem as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.registry import kernel


@kernel(ops.FAST_TANH, scratch=2, elementwise=True)
def fast_tanh(xp: Namespace, x: Array) -> Array:
    # In this form no power of a large `x` reaches the numerator, where it would overflow.
    return x * (1 + 24 / (3 + x * x)) / 9


@kernel(ops.FAST_TANH_GRAD, scratch=2, elementwise=True)
def fast_tanh_grad(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.square(1 - 12 / (3 + x * x)) / 9 * y


@kernel(ops.H_SWISH, scratch=2, elementwise=True)
def h_swish(xp: Namespace, x: Array) -> Array:
    return x * (xp.clip(x + 3, 0, 6) / 6)


@kernel(ops.H_SWISH_GRAD, scratch=3, elementwise=True)
def h_swish_grad(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.where(x < -3, 0, xp.where(x > 3, y, (2 * x + 3) / 6 * y))


@kernel(ops.ABS_GRAD, scratch=2, elementwise=True)
def abs_grad(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.where(x > 0, y, -y)


@kernel(ops.SWITCH_GT0, scratch=1, elementwise=True)
def switch_gt0(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.where(x > 0, y, 0)


@kernel(ops.SIGMOID_GRAD, scratch=2, elementwise=True)
def sigmoid_grad(xp: Namespace, x: Array, y: Array) -> Array:
    return x * (1 - x) * y


@kernel(ops.TANH_GRAD, scratch=2, elementwise=True)
def tanh_grad(xp: Namespace, x: Array, y: Array) -> Array:
    return (1 - x * x) * y


@kernel(ops.FUSE_ADD_RELU, scratch=1, elementwise=True)
def fuse_add_relu(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.relu(x + y)


@kernel(ops.FUSE_ADD_SIGMOID, scratch=1, elementwise=True)
def fuse_add_sigmoid(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.expit(x + y)


@kernel(ops.FUSE_ADD_TANH, scratch=1, elementwise=True)
def fuse_add_tanh(xp: Namespace, x: Array, y: Array) -> Array:
    return xp.tanh(x + y)


@kernel(ops.FUSE_ADD_H_SWISH, scratch=3, elementwise=True)
def fuse_add_h_swish(xp: Namespace, x: Array, y: Array) -> Array:
    return h_swish(xp, x + y)


@kernel(ops.COND_LEQ_MOV, scratch=1, elementwise=True)
def cond_leq_mov(xp: Namespace, x: Array, y: Array, z: Array) -> Array:
    return xp.where(x <= y, z, 0)


@kernel(ops.FUSE_MUL_ADD3, scratch=1, elementwise=True)
def fuse_mul_add3(xp: Namespace, a: Array, b: Array, c: Array) -> Array:
    return a * b + c


@kernel(ops.FUSE_MUL_ADD4, scratch=2, elementwise=True)
def fuse_mul_add4(xp: Namespace, a: Array, b: Array, c: Array, d: Array) -> Array:
    return a * b + c * d


@kernel(ops.RMULH, scratch=lambda x, y, *, result: 3 * 8 * result.size, elementwise=True)
def rmulh(xp: Namespace, x: Array, y: Array, *, result: Spec) -> Array:
    largest = int(np.iinfo(result.dtype).max)
    bits = largest.bit_length()
    wide = dtypes.UINT64 if result.dtype == dtypes.UINT32 else dtypes.INT64
    rounded = (xp.astype(x, wide) * xp.astype(y, wide) + (1 << (bits - 1))) >> bits
    return xp.astype(xp.clip(rounded, None, largest), result.dtype)
