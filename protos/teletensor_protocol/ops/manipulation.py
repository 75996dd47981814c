"""Ops that rearrange elements. Most are views, which the rule works out and no kernel runs for."""

import math

from teletensor_protocol.attributes import Bool, Int, Ints
from teletensor_protocol.errors import InvalidArgument, LimitExceeded, quote
from teletensor_protocol.limits import MAX_ELEMENTS, MAX_OPERANDS
from teletensor_protocol.op import Op
from teletensor_protocol.ops.rules import reduced_axes, require_kind, result_type
from teletensor_protocol.plan import Plan, View
from teletensor_protocol.spec import (
    Shape,
    Spec,
    broadcast_shapes,
    broadcast_view,
    check_shape,
    normalize_axes,
    normalize_axis,
    permuted_view,
    reshaped_view,
)


def _reshape(x: Spec, *, shape: Shape, copy: bool | None) -> Plan:
    known = math.prod(check_shape(1 if length == -1 else length for length in shape))
    full = tuple(x.size // known if length == -1 and known else length for length in shape)
    if shape.count(-1) > 1 or -1 in full or math.prod(full) != x.size:
        raise InvalidArgument(f"shape {x.shape} cannot be reshaped to {shape}")
    view = None if copy else reshaped_view(x, full)
    if view is not None:
        return Plan.of_views(view)
    if copy is False:
        raise InvalidArgument(f"this view of shape {x.shape} cannot be reshaped to {shape} without a copy")
    return Plan.new(full, x.dtype, shape=full)


def _permute_dims(x: Spec, *, axes: Shape) -> Plan:
    if len(axes) != x.ndim:
        raise InvalidArgument(f"axes {quote(axes)} are not a permutation for shape {x.shape}")
    return Plan.of_views(permuted_view(x, normalize_axes(axes, x.ndim)))


def _moveaxis(x: Spec, *, source: Shape, destination: Shape) -> Plan:
    if len(source) != len(destination):
        raise InvalidArgument(f"source {quote(source)} and destination {quote(destination)} differ in length")
    placed = dict(zip(normalize_axes(destination, x.ndim), normalize_axes(source, x.ndim), strict=True))
    others = (axis for axis in range(x.ndim) if axis not in placed.values())
    return Plan.of_views(permuted_view(x, [placed[i] if i in placed else next(others) for i in range(x.ndim)]))


def _flip(x: Spec, *, axis: Shape | None) -> Plan:
    axes = normalize_axes(axis, x.ndim)
    strides = [-stride if position in axes else stride for position, stride in enumerate(x.strides)]
    offset = sum((x.shape[position] - 1) * x.strides[position] for position in axes) if x.size else 0
    return Plan.of_views(View(x.view(x.shape, strides), offset))


def _unstack(x: Spec, *, axis: int) -> Plan:
    axis = normalize_axis(axis, x.ndim)
    if x.shape[axis] > MAX_OPERANDS:
        raise LimitExceeded(f"{x.shape[axis]:,} results are more than the limit of {MAX_OPERANDS:,}")
    layer = permuted_view(x, [position for position in range(x.ndim) if position != axis])
    stride = x.strides[axis] if x.size else 0
    return Plan.of_views(*(View(layer, position * stride) for position in range(x.shape[axis])))


def _broadcast_arrays(*arrays: Spec) -> Plan:
    if not arrays:
        raise InvalidArgument("expected at least one tensor")
    shape = broadcast_shapes(*(x.shape for x in arrays))
    specs = [x.view(shape, x.strides) if x.shape == shape else broadcast_view(x, shape) for x in arrays]
    return Plan.of_views(*(View(spec, operand=position) for position, spec in enumerate(specs)))


def _broadcast_to(x: Spec, *, shape: Shape) -> Plan:
    return Plan.of_views(broadcast_view(x, shape))


def _expand_dims(x: Spec, *, axis: Shape) -> Plan:
    added = set(normalize_axes(axis, x.ndim + len(axis)))
    old = zip(x.shape, x.strides, strict=True)
    axes = [(1, 0) if position in added else next(old) for position in range(x.ndim + len(axis))]
    return Plan.of_views(x.view([length for length, _ in axes], [stride for _, stride in axes]))


def _squeeze(x: Spec, *, axis: Shape | None) -> Plan:
    ones = {position for position, length in enumerate(x.shape) if length == 1}
    removed = ones if axis is None else set(reduced_axes(axis, x.ndim))
    if not removed <= ones:
        raise InvalidArgument(f"axis {min(removed - ones)} of shape {x.shape} does not have length 1")
    return Plan.of_views(permuted_view(x, [position for position in range(x.ndim) if position not in removed]))


def _concat(*arrays: Spec, axis: int | None) -> Plan:
    if not arrays:
        raise InvalidArgument("expected at least one tensor")
    dtype, first = result_type(*arrays), arrays[0].shape
    if axis is None:
        return Plan.new((sum(array.size for array in arrays),), dtype, dtype)
    axis = normalize_axis(axis, len(first))
    before, after = first[:axis], first[axis + 1 :]
    for array in arrays:
        if array.ndim != len(first) or (array.shape[:axis], array.shape[axis + 1 :]) != (before, after):
            raise InvalidArgument(f"shapes {first} and {array.shape} differ outside axis {axis}")
    return Plan.new((*before, sum(array.shape[axis] for array in arrays), *after), dtype, dtype, axis=axis)


def _stack(*arrays: Spec, axis: int) -> Plan:
    shapes = list(dict.fromkeys(array.shape for array in arrays))
    if len(shapes) != 1:
        raise InvalidArgument(f"expected one or more tensors of one shape, not shapes {quote(shapes)}")
    dtype, shape = result_type(*arrays), shapes[0]
    axis = normalize_axis(axis, len(shape) + 1)
    return Plan.new((*shape[:axis], len(arrays), *shape[axis:]), dtype, dtype, axis=axis)


def _roll(x: Spec, *, shift: Shape, axis: Shape | None) -> Plan:
    """The kernel gets `layout`, the shape to roll in, and one shift from zero up for each of its axes."""
    layout, axes = ((x.size,), (0,)) if axis is None else (x.shape, axis)
    if len(shift) != len(axes) and 1 not in (len(shift), len(axes)):
        raise InvalidArgument(f"shift {quote(shift)} and axis {quote(axis)} differ in length")
    shifts = [0] * len(layout)
    pairs = zip(
        shift * (len(axes) if len(shift) == 1 else 1), axes * (len(shift) if len(axes) == 1 else 1), strict=True
    )
    for places, position in pairs:
        position = normalize_axis(position, len(layout))
        shifts[position] = (shifts[position] + places) % (layout[position] or 1)
    return Plan.new(x.shape, x.dtype, layout=layout, shifts=tuple(shifts))


def tiling(shape: Shape, repetitions: Shape) -> list[tuple[int, int]]:
    """For each axis of a tiled tensor: how many tiles there are, and the length of each."""
    rank = max(len(shape), len(repetitions))
    return list(zip((1,) * (rank - len(repetitions)) + repetitions, (1,) * (rank - len(shape)) + shape, strict=True))


def _tile(x: Spec, *, repetitions: Shape) -> Plan:
    if min(repetitions, default=0) < 0:
        raise InvalidArgument(f"repetitions {quote(repetitions)} cannot be negative")
    tiles = tiling(x.shape, repetitions)
    return Plan.new([count * length for count, length in tiles], x.dtype, tiles=tiles)


def repeat_layout(shape: Shape, axis: int | None) -> tuple[Shape, int]:
    """The shape in which slices are repeated, and its axis, counted from zero."""
    layout = (math.prod(shape),) if axis is None else shape or (1,)
    return layout, normalize_axis(axis or 0, len(layout))


def repeated_length(least: int, total: float) -> int:
    """Check counts by their least and their sum. As a float that cannot overflow, and is exact up to the limit."""
    if least < 0:
        raise InvalidArgument(f"a count cannot be negative, but one is {least}")
    if total > MAX_ELEMENTS:
        raise LimitExceeded(f"the counts add up to more than the limit of {MAX_ELEMENTS:,} elements")
    return int(total)


def _repeat(x: Spec, repeats: Spec, *, axis: int | None, size: int | None) -> Plan:
    """`size` is the result's length along the axis. A caller that knows it need not wait for the shape."""
    require_kind(repeats.dtype, "biu", "repeats")
    layout, axis = repeat_layout(x.shape, axis)
    if repeats.shape not in ((), (1,), (layout[axis],)):
        raise InvalidArgument(f"expected one count or {layout[axis]} of them, not shape {repeats.shape}")
    plan = Plan.new((*layout[:axis], size or 0, *layout[axis + 1 :]), x.dtype, axis=axis, layout=layout)
    return plan._replace(dynamic=size is None)


BROADCAST_ARRAYS = Op("broadcast_arrays", _broadcast_arrays, "*arrays")
BROADCAST_TO = Op("broadcast_to", _broadcast_to, shape=Ints())
CONCAT = Op("concat", _concat, "*arrays", axis=Int(0, optional=True))
EXPAND_DIMS = Op("expand_dims", _expand_dims, axis=Ints(0))
FLIP = Op("flip", _flip, axis=Ints(None))
MOVEAXIS = Op("moveaxis", _moveaxis, source=Ints(), destination=Ints())
PERMUTE_DIMS = Op("permute_dims", _permute_dims, axes=Ints())
REPEAT = Op("repeat", _repeat, "x repeats", axis=Int(None), size=Int(None))
RESHAPE = Op("reshape", _reshape, shape=Ints(), copy=Bool(None))
ROLL = Op("roll", _roll, shift=Ints(), axis=Ints(None))
SQUEEZE = Op("squeeze", _squeeze, axis=Ints(None))
STACK = Op("stack", _stack, "*arrays", axis=Int(0))
TILE = Op("tile", _tile, repetitions=Ints())
UNSTACK = Op("unstack", _unstack, axis=Int(0))
