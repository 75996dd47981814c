"""Kernels for the standard's element-wise functions."""

import math

from teletensor_protocol.op import Op
from teletensor_protocol.ops import elementwise as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import require
from teletensor_server.kernels.registry import elementwise_primitive, kernel

_IN_HALF_PRECISION = (ops.ADD, ops.SUBTRACT, ops.MULTIPLY, ops.DIVIDE, ops.NEGATIVE, ops.SQRT, ops.EXP, ops.TANH)

for _op in vars(ops).values():
    if isinstance(_op, Op) and _op not in (ops.CLIP, ops.NEXTAFTER, ops.POW, ops.WHERE):
        elementwise_primitive(_op, takes_halves=_op in _IN_HALF_PRECISION)
elementwise_primitive(ops.POW, "power")


@kernel(ops.WHERE, scratch=0, widen=False, elementwise=True)
def where(xp: Namespace, condition: Array, x1: Array, x2: Array) -> Array:
    return xp.where(condition, x1, x2)


@kernel(ops.CLIP, scratch=1, elementwise=True)
def clip(xp: Namespace, x: Array, low: Array | None, high: Array | None) -> Array:
    # Without bounds NumPy takes `positive`, which refuses bools.
    return x if low is None and high is None else xp.clip(x, low, high)


@kernel(ops.NEXTAFTER, scratch=0, widen=False, elementwise=True)
def nextafter(xp: Namespace, x1: Array, x2: Array) -> Array:
    return xp.nextafter(x1, x2)


@kernel(ops.POW, kinds="i", scratch=1)
def signed_power(xp: Namespace, x1: Array, x2: Array, *, result: Spec) -> Array:
    if result.size:
        require(xp, x2 >= 0, "integers cannot be raised to a negative integer power")
    return xp.power(x1, x2)


@kernel(ops.POW, library="numpy", kinds="f", scratch=2, elementwise=True)
def float_power(xp: Namespace, x1: Array, x2: Array) -> Array:
    """Where one exponent of 0.5 serves a whole row, NumPy takes square roots, which differ at -0.0 and -inf."""
    halves = x2 == 0.5
    if halves.any():
        x1 = xp.where(halves & ((x1 == 0) | (x1 == -math.inf)), xp.abs(x1), x1)
    return xp.power(x1, x2)
