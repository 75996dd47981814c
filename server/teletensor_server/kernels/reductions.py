"""Kernels that reduce axes."""

from teletensor_protocol import dtypes
from teletensor_protocol.op import Op
from teletensor_protocol.ops import reductions as ops
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.kernels.registry import kernel


def _accumulation(op: Op, name: str) -> None:
    def scratch(x: Spec, *, axis: Shape, result: Spec, xp: Namespace) -> int:
        return allocated_by(getattr(xp, name), x, axis, dtypes.widened(result.dtype))

    @kernel(op, scratch=scratch)
    def accumulate(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool, result: Spec) -> Array:
        return getattr(xp, name)(x, axis=axis, dtype=dtypes.widened(result.dtype), keepdims=keepdims)


_accumulation(ops.COUNT_NONZERO, "sum")
_accumulation(ops.MEAN, "mean")
_accumulation(ops.PROD, "prod")
_accumulation(ops.SUM, "sum")


@kernel(ops.MAX, scratch=0)
def max(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool) -> Array:
    return xp.max(x, axis=axis, keepdims=keepdims)


@kernel(ops.MIN, scratch=0)
def min(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool) -> Array:
    return xp.min(x, axis=axis, keepdims=keepdims)


@kernel(ops.ANY, scratch=0)
def any(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool) -> Array:
    return xp.any(x, axis=axis, keepdims=keepdims)


@kernel(ops.ALL, scratch=0)
def all(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool) -> Array:
    return xp.all(x, axis=axis, keepdims=keepdims)


@kernel(ops.ARGMAX, scratch=lambda x, *, axis, xp: allocated_by(xp.argmax, x, axis))
def argmax(xp: Namespace, x: Array, *, axis: int | None, result: Spec) -> Array:
    return xp.argmax(x, axis=axis).reshape(result.shape)


@kernel(ops.ARGMIN, scratch=lambda x, *, axis, xp: allocated_by(xp.argmin, x, axis))
def argmin(xp: Namespace, x: Array, *, axis: int | None, result: Spec) -> Array:
    return xp.argmin(x, axis=axis).reshape(result.shape)
