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


def _choice(op: Op) -> None:
    @kernel(op, scratch=0)
    def choose(xp: Namespace, x: Array, *, axis: Shape, keepdims: bool) -> Array:
        return getattr(xp, op.name)(x, axis=axis, keepdims=keepdims)


def _search(op: Op) -> None:
    @kernel(op, scratch=lambda x, *, axis, xp: allocated_by(getattr(xp, op.name), x, axis))
    def search(xp: Namespace, x: Array, *, axis: int | None, result: Spec) -> Array:
        return getattr(xp, op.name)(x, axis=axis).reshape(result.shape)


_accumulation(ops.COUNT_NONZERO, "sum")
for _op in (ops.MEAN, ops.PROD, ops.SUM):
    _accumulation(_op, _op.name)
for _op in (ops.ALL, ops.ANY, ops.MAX, ops.MIN):
    _choice(_op)
for _op in (ops.ARGMAX, ops.ARGMIN):
    _search(_op)
