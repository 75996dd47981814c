"""Ops that reduce axes. Their kernels get `axis` as a tuple, counted from zero."""

from collections.abc import Collection

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Bool, DataType, Int, Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import accumulator, inexact_or_float64, reduced_axes, reduced_shape, require_kind
from teletensor_protocol.plan import Cast, Plan
from teletensor_protocol.spec import Shape, Spec


def reduction(x: Spec, axis: Shape | None, keepdims: bool, dtype: DType, cast: Cast = None) -> Plan:
    axes = reduced_axes(axis, x.ndim)
    return Plan.new(reduced_shape(x.shape, axes, keepdims), dtype, [cast], axis=axes)


def _accumulate(
    x: Spec, *, axis: Shape | None, dtype: DType | None, keepdims: bool, supported: Collection[DType]
) -> Plan:
    if dtype is None:
        return reduction(x, axis, keepdims, accumulator(x.dtype, supported))
    return reduction(x, axis, keepdims, dtype, dtype)


def _mean(x: Spec, *, axis: Shape | None, keepdims: bool) -> Plan:
    return reduction(x, axis, keepdims, inexact_or_float64(x.dtype))


def _extreme(x: Spec, *, axis: Shape | None, keepdims: bool) -> Plan:
    if any(x.shape[position] == 0 for position in reduced_axes(axis, x.ndim)):
        raise InvalidArgument(f"there is nothing to choose from along an empty axis of shape {x.shape}")
    return reduction(x, axis, keepdims, require_kind(x.dtype, "biuf"))


def _position_of_extreme(x: Spec, *, axis: int | None, keepdims: bool) -> Plan:
    (extreme,) = _extreme(x, axis=None if axis is None else (axis,), keepdims=keepdims).results
    return Plan.new(extreme.shape, dtypes.INT64)


def _truth(x: Spec, *, axis: Shape | None, keepdims: bool) -> Plan:
    return reduction(x, axis, keepdims, dtypes.BOOL, dtypes.BOOL)


def _count(x: Spec, *, axis: Shape | None, keepdims: bool) -> Plan:
    return reduction(x, axis, keepdims, dtypes.INT64, dtypes.BOOL)


ALL = Op("all", _truth, axis=Ints(None), keepdims=Bool(False))
ANY = Op("any", _truth, axis=Ints(None), keepdims=Bool(False))
ARGMAX = Op("argmax", _position_of_extreme, axis=Int(None), keepdims=Bool(False))
ARGMIN = Op("argmin", _position_of_extreme, axis=Int(None), keepdims=Bool(False))
COUNT_NONZERO = Op("count_nonzero", _count, axis=Ints(None), keepdims=Bool(False))
MAX = Op("max", _extreme, axis=Ints(None), keepdims=Bool(False))
MEAN = Op("mean", _mean, axis=Ints(None), keepdims=Bool(False))
MIN = Op("min", _extreme, axis=Ints(None), keepdims=Bool(False))
PROD = Op("prod", _accumulate, axis=Ints(None), dtype=DataType(None), keepdims=Bool(False))
SUM = Op("sum", _accumulate, axis=Ints(None), dtype=DataType(None), keepdims=Bool(False))
