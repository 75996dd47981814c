"""Kernels that pick along one axis."""

from teletensor_protocol.index import along
from teletensor_protocol.ops import selection as ops
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.registry import kernel


def _take_scratch(x: Spec, indices: Spec, *, axis: int | None) -> int:
    """The indices as int64 and counted from zero, and `x` if it must be copied to be flat."""
    return 16 * indices.size + (x.nbytes if axis is None and not x.is_row_major else 0)


@kernel(ops.TAKE, scratch=_take_scratch, widen=False)
def take(xp: Namespace, x: Array, indices: Array, *, axis: int | None) -> Array:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    return xp.take(x, checked_indices(xp, indices, x.shape[axis]), axis)


def _take_along_axis_scratch(x: Spec, indices: Spec, *, axis: int) -> int:
    """NumPy also counts along each of the other axes."""
    return 16 * indices.size + 8 * (sum(x.shape) - x.shape[axis])


@kernel(ops.TAKE_ALONG_AXIS, scratch=_take_along_axis_scratch, widen=False)
def take_along_axis(xp: Namespace, x: Array, indices: Array, *, axis: int) -> Array:
    return xp.take_along_axis(x, checked_indices(xp, indices, x.shape[axis]), axis)


@kernel(ops.REDUCE_AT, scratch=lambda x, indices, values: x.nbytes + 16 * indices.size + values.nbytes)
def reduce_at(xp: Namespace, x: Array, indices: Array, values: Array, *, reduce: str) -> Array:
    return xp.reduce_at(x, checked_indices(xp, indices, x.shape[0], wrap=False), values, reduce)


@kernel(ops.DYNAMIC_SLICE, scratch=0, widen=False)
def dynamic_slice(xp: Namespace, x: Array, start: int, *, size: int, axis: int) -> Array:
    return x[along(axis, ops.window(start, size, x.shape[axis]))]


@kernel(ops.DYNAMIC_UPDATE_SLICE, scratch=0, widen=False)
def dynamic_update_slice(xp: Namespace, x: Array, value: Array, start: int, *, axis: int) -> Array:
    part = ops.window(start, value.shape[axis], x.shape[axis])
    updated = xp.copy(x)
    xp.copyto(updated[along(axis, part)], value)
    return updated
