"""Ops that copy, convert or update whole tensors."""

from collections.abc import Sequence

from teletensor_protocol import dtypes
from teletensor_protocol.attributes import DataType, Int, Ints
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType, OutOfRange
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import result_type
from teletensor_protocol.plan import Plan, Term, View
from teletensor_protocol.spec import Shape, Spec, broadcasts_to, check_shape


def _copy(x: Spec) -> Plan:
    return Plan.new(x.shape, x.dtype)


def _astype(x: Spec, *, dtype: DType) -> Plan:
    return Plan.new(x.shape, dtype)


def _copy_data(dst: Spec, src: Spec, *, count: int | None, dst_offset: int, src_offset: int) -> Plan:
    if src.dtype != dst.dtype:
        raise InvalidType(f"src is {src.dtype}, but dst is {dst.dtype}; convert it with astype")
    if count is not None and count < 0:
        raise InvalidArgument(f"count must not be negative, but is {count}")
    count = max(src.size - src_offset, 0) if count is None else count
    for name, spec, offset in (("src", src, src_offset), ("dst", dst, dst_offset)):
        if not 0 <= offset <= spec.size - count:
            raise OutOfRange(f"{count} elements from {offset} are out of range for {name}, which has {spec.size}")
    return Plan(attrs={"count": count, "is_flat": dst.is_row_major})


def _add_update(
    dest: Spec, delta: Spec, alpha: Spec | None, beta: Spec | None, bias: Spec | None, disable: Spec | None
) -> Plan:
    for term in (delta, alpha, beta, bias, disable):
        if term is not None and not broadcasts_to(term.shape, dest.shape):
            raise InvalidArgument(f"shape {term.shape} does not broadcast to that of dest, {dest.shape}")
    dtype = result_type(dest, delta, alpha, beta, bias)
    if not dtypes.can_cast_same_kind(dtype, dest.dtype):
        raise InvalidType(f"the result is {dtype}, which cannot be written to dest of {dest.dtype}")
    return Plan(casts=(None, dtype, dtype, dtype, dtype, dtypes.BOOL))


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements lie from the first of a layout to its last. No stride may be negative."""
    return 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True)) if all(shape) else 0


def _as_strided(x: Spec, offset: Spec, *, shape: Shape, strides: Shape, dtype: DType) -> Plan:
    """Any layout, of any dtype, within the bytes from the first element of `x` to its last."""
    if len(strides) != len(shape) or min((*strides, *x.strides), default=0) < 0 or offset.shape or offset.kind != "i":
        raise InvalidArgument(f"expected an offset, and a stride for each axis of {shape}; no stride may be negative")
    if dtype == dtypes.BOOL != x.dtype:
        raise InvalidType("other bytes cannot be taken for bools, which must be 0 or 1")
    room = span(x.shape, x.strides) * x.dtype.itemsize // dtype.itemsize
    spare = room - span(check_shape(shape), strides)
    if spare < 0:
        raise OutOfRange(f"shape {shape} with strides {strides} reaches past the {room} elements that there are")
    repeats = any(length > 1 and not stride for length, stride in zip(shape, strides, strict=True)) and all(shape)
    spec = x._replace(dtype=dtype).view(shape, strides, readonly=repeats or x.dtype == dtypes.BOOL != dtype)
    return Plan.of_views(View(spec, terms=(Term(1, 1, 0, spare, room),)))


AS_STRIDED = Op("_as_strided", _as_strided, "x offset", shape=Ints(), strides=Ints(), dtype=DataType())
ADD_UPDATE = Op("add_update", _add_update, "dest! delta alpha? beta? bias? disable?")
ASTYPE = Op("astype", _astype, dtype=DataType())
COPY = Op("copy", _copy)
COPY_DATA = Op("copy_data", _copy_data, "dst! src", count=Int(None), dst_offset=Int(0), src_offset=Int(0))
