"""Kernels for indexes that hold arrays. Integers and slices have been applied to `x` already."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, OutOfRange
from teletensor_protocol.ops import indexing as ops
from teletensor_protocol.spec import Shape, broadcast_shapes, broadcasts_to
from teletensor_server.engines.base import Array, Namespace
from teletensor_server.engines.scratch import allocated_by
from teletensor_server.engines.summation import DOUBLE, LONG_RUN
from teletensor_server.kernels.checks import checked_indices
from teletensor_server.kernels.registry import kernel
from teletensor_server.kernels.scope import Scope


def _pickers(xp: Namespace, scope: Scope, x: Array, arrays: Sequence[Array]) -> tuple[tuple[Array, ...], Shape]:
    """An int64 array for each leading axis of `x`, and their common shape."""
    pickers: list[Array] = []
    for array in arrays:
        if xp.dtype_of(array) == dtypes.BOOL:
            # Counting, and finding the places, may each copy a broadcast mask.
            scope.reserve(math.prod(array.shape))
            scope.reserve(8 * max(array.ndim, 1) * int(xp.count_nonzero(array)))
            pickers += xp.nonzero(array if array.ndim else array[None])
        else:
            scope.reserve(8 * math.prod(array.shape))
            pickers.append(array)
    try:
        shape = broadcast_shapes(*(tuple(picker.shape) for picker in pickers))
    except InvalidArgument as error:
        raise OutOfRange(f"the index arrays' {error}") from None
    if 0 in shape:
        # Nothing is picked, and NumPy then checks only the 0-d arrays, which it takes for integers.
        pickers = [xp.zeros(shape, dtypes.INT64) if picker.ndim else picker for picker in pickers]
    return tuple(checked_indices(xp, *pair) for pair in zip(pickers, x.shape, strict=False)), shape


def _reserve_picked(scope: Scope, x: Array, pickers: Sequence[Array], shape: Shape, copies: int) -> None:
    scope.reserve(math.prod(shape) * copies * (8 + math.prod(x.shape[len(pickers) :]) * x.itemsize))


@kernel(ops.GETITEM, scratch=0, widen=False)
def getitem(xp: Namespace, x: Array, *indices: Array, arrays: Shape, position: int, scope: Scope) -> Array:
    if not arrays:
        return x
    pickers, shape = _pickers(xp, scope, x, [indices[i] for i in arrays])
    _reserve_picked(scope, x, pickers, shape, copies=1)
    picked = xp.zeros((*shape, *x.shape[len(pickers) :]), x.dtype) if 0 in shape else x[pickers]
    front = tuple(range(len(shape)))
    return xp.moveaxis(picked, front, tuple(axis + position for axis in front)) if position else picked


def _scatter(
    xp: Namespace,
    scope: Scope,
    write: Callable[..., None],
    x: Array,
    value: Array,
    arrays: Sequence[Array],
    position: int,
) -> None:
    pickers, shape = _pickers(xp, scope, x, arrays)
    rest = tuple(x.shape[len(pickers) :])
    target = (*rest[:position], *shape, *rest[position:])
    value = _without_spare_axes(value, len(target))
    if not broadcasts_to(tuple(value.shape), target):
        raise InvalidArgument(f"a value of shape {tuple(value.shape)} does not broadcast to {target}")
    if 0 in target:
        return
    _reserve_picked(scope, x, pickers, shape, copies=2)
    scope.reserve(allocated_by(write, math.prod(shape)))
    if position and value.ndim:
        front = tuple(range(len(shape)))
        value = xp.moveaxis(xp.broadcast_to(value, target), tuple(axis + position for axis in front), front)
    write(x, pickers, value)


def _add_at(xp: Namespace, scope: Scope, x: Array, pickers: tuple[Array, ...], value: Array) -> None:
    """Where the indices are many, and more than the places, single precision would lose most of what is added."""
    shape = broadcast_shapes(*(tuple(picker.shape) for picker in pickers))
    places, dtype = math.prod(x.shape[: len(pickers)]), DOUBLE.get(xp.dtype_of(x))
    if dtype is None or math.prod(shape) <= max(places, LONG_RUN):
        xp.add_at(x, pickers, value)
        return
    scope.reserve(math.prod(x.shape) * dtype.itemsize)
    _reserve_picked(scope, x, pickers, shape, copies=2)
    xp.add_at(totals := xp.astype(x, dtype), pickers, xp.astype(value, dtype))
    xp.copyto(x, totals)


def _without_spare_axes(value: Array, ndim: int) -> Array:
    return value.reshape(value.shape[value.ndim - ndim :]) if value.ndim > ndim else value


@kernel(ops.SETITEM, ops.SET_SUBTENSOR, scratch=0, widen=False)
def setitem(xp: Namespace, x: Array, value: Array, *indices: Array, arrays: Shape, position: int, scope: Scope) -> None:
    mask = indices[arrays[0]] if len(arrays) == 1 else None
    if mask is not None and not value.ndim and xp.dtype_of(mask) == dtypes.BOOL and mask.shape == x.shape:
        xp.fill_where(x, mask, value)
    elif arrays:
        _scatter(xp, scope, xp.set_at, x, value, [indices[i] for i in arrays], position)
    else:
        xp.copyto(x, _without_spare_axes(value, x.ndim))


@kernel(ops.INCR_SUBTENSOR, ops.ADD_AT, ops.ACCUMULATE, scratch=0)
def incr_subtensor(
    xp: Namespace, x: Array, value: Array, *indices: Array, arrays: Shape, position: int, scope: Scope
) -> None:
    if arrays:
        _scatter(xp, scope, partial(_add_at, xp, scope), x, value, [indices[i] for i in arrays], position)
    else:
        x += _without_spare_axes(value, x.ndim)
