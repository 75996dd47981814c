"""Ops that pick along one axis, by an index tensor or by a window that moves."""

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Choice, Int
from teletensor_protocol.errors import InvalidArgument, InvalidType, OutOfRange
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import require_kind, result_type
from teletensor_protocol.plan import Pass, Plan
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes, normalize_axis


def window(start: int, size: int, length: int) -> slice:
    """`size` elements of an axis, from a start that counts back from the end if it is negative."""
    first = start + length if start < 0 else start
    if not 0 <= first <= length - size:
        raise OutOfRange(f"{size} elements from {start} are out of range for an axis of length {length}")
    return slice(first, first + size)


def _with_length(shape: Shape, axis: int, length: int) -> Shape:
    return (*shape[:axis], length, *shape[axis + 1 :])


def _take(x: Spec, indices: Spec, *, axis: int | None) -> Plan:
    require_kind(indices.dtype, "iu", "indices")
    if axis is None:
        return Plan.new(indices.shape, x.dtype)
    axis = normalize_axis(axis, x.ndim)
    return Plan.new((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), x.dtype, axis=axis)


def _take_along_axis(x: Spec, indices: Spec, *, axis: int) -> Plan:
    require_kind(indices.dtype, "iu", "indices")
    axis = normalize_axis(axis, x.ndim)
    if indices.ndim != x.ndim:
        raise InvalidArgument(f"indices of shape {indices.shape} must have the rank of x, whose shape is {x.shape}")
    return Plan.new(broadcast_shapes(_with_length(x.shape, axis, 1), indices.shape), x.dtype, axis=axis)


def _reduce_at(x: Spec, indices: Spec, values: Spec, *, reduce: str) -> Plan:
    """A copy of a vector, in which each value has been combined with the element that its index names."""
    require_kind(indices.dtype, "iu", "indices")
    require_kind(result_type(x, values), "biufc" if reduce == "prod" else "biuf")
    if x.ndim != 1 or indices.ndim != 1 or values.shape != indices.shape:
        raise InvalidArgument(
            f"expected vectors, with a value for each index: {x.shape}, {indices.shape}, {values.shape}"
        )
    return Plan.new(x.shape, x.dtype, (None, None, x.dtype))


def _check_window(x: Spec, start: Spec, size: int, axis: int) -> None:
    require_kind(start.dtype, "iu", "start")
    if start.shape:
        raise InvalidArgument(f"start must be one integer, not of shape {start.shape}")
    if size < 0:
        raise InvalidArgument(f"size must not be negative, but is {size}")
    window(0, size, x.shape[axis])


def _dynamic_slice(x: Spec, start: Spec, *, size: int, axis: int) -> Plan:
    axis = normalize_axis(axis, x.ndim)
    _check_window(x, start, size, axis)
    return Plan.new(_with_length(x.shape, axis, size), x.dtype, (None, Pass.AS_NUMBER), axis=axis)


def _dynamic_update_slice(x: Spec, value: Spec, start: Spec, *, axis: int) -> Plan:
    axis = normalize_axis(axis, x.ndim)
    if value.ndim != x.ndim or _with_length(value.shape, axis, x.shape[axis]) != x.shape:
        raise InvalidArgument(f"shapes {x.shape} and {value.shape} differ outside axis {axis}")
    if not dtypes.can_cast_same_kind(result_type(x, value), x.dtype):
        raise InvalidType(f"{value.dtype} values cannot be written to a tensor of {x.dtype}")
    _check_window(x, start, value.shape[axis], axis)
    return Plan.new(x.shape, x.dtype, (None, x.dtype, Pass.AS_NUMBER), axis=axis)


DYNAMIC_SLICE = Op("dynamic_slice", _dynamic_slice, "x start", size=Int(), axis=Int(0))
DYNAMIC_UPDATE_SLICE = Op("dynamic_update_slice", _dynamic_update_slice, "x value start", axis=Int(0))
REDUCE_AT = Op("_reduce_at", _reduce_at, "x indices values", reduce=Choice("prod", "max", "min"))
TAKE = Op("take", _take, "x indices", axis=Int(None))
TAKE_ALONG_AXIS = Op("take_along_axis", _take_along_axis, "x indices", axis=Int(-1))
