"""Functions that make new tensors. Without `device=` they use the current session's default device."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.handle import Device
from teletensor._core.host_data import from_host, host_array
from teletensor._core.session import resolve_device
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._ops.gradients import gradient
from teletensor._ops.storage import move
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, Overflow, quote
from teletensor_protocol.limits import MAX_ELEMENTS
from teletensor_protocol.op import Op
from teletensor_protocol.ops import creation as ops
from teletensor_protocol.ops.storage import ASTYPE, COPY

ShapeLike: TypeAlias = int | Sequence[int]


def asarray(
    obj: Any, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None, copy: bool | None = None
) -> Tensor:
    """A tensor from host data, which is uploaded, or from another tensor, which is returned if it will do."""
    wanted = None if dtype is None else dtypes.canonical(dtype)
    if isinstance(obj, Tensor):
        return _from_tensor(obj, obj.dtype if wanted is None else wanted, device, copy)
    if copy is False:
        raise InvalidArgument("host data cannot become a tensor on a server without a copy")
    if isinstance(obj, list | tuple) and (inner := _first_tensor(obj)) is not None:
        place = inner.device if device is None else resolve_device(device, inner.device.session)
        return xp.stack([asarray(item, wanted, device=place) for item in obj])
    x = from_host(obj, wanted, resolve_device(device))
    # Each run of a recorded program gets its own, which it may overwrite.
    return apply(COPY, x) if tracing.is_recording() else x


def _first_tensor(items: Sequence[Any]) -> Tensor | None:
    """Types are gathered first, which is quick for long lists of plain numbers."""
    if not {list, tuple, Tensor} & set(map(type, items)):
        return None
    for item in items:
        found = _first_tensor(item) if isinstance(item, list | tuple) else item
        if isinstance(found, Tensor):
            return found
    return None


def _from_tensor(x: Tensor, dtype: dtypes.DType, device: DeviceLike, copy: bool | None) -> Tensor:
    place = x.device if device is None else resolve_device(device, x.device.session)
    converts = dtype != x.dtype or x._handle.kind.spec.weak
    if copy is False and (converts or place is not x.device):
        raise InvalidArgument("a tensor cannot change its dtype or its device without a copy")
    if place is x.device:
        return apply(ASTYPE, x, dtype=dtype) if converts else apply(COPY, x) if copy else x
    if x.dtype not in place._dtypes:
        x = _from_tensor(x, dtype, None, None)
    return _from_tensor(move(x, place), dtype, None, None)


def zeros(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor of zeros, float64 by default."""
    return apply(ops.ZEROS, shape=shape, dtype=dtypes.FLOAT64 if dtype is None else dtype, device=device)


def ones(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor of ones, float64 by default."""
    return apply(ops.ONES, shape=shape, dtype=dtypes.FLOAT64 if dtype is None else dtype, device=device)


def empty(shape: ShapeLike, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor to be filled. It holds zeros, since a server's old memory may be another user's."""
    return zeros(shape, dtype, device=device)


def full(shape: ShapeLike, fill_value: Operand, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """A tensor filled with `fill_value`, whose dtype it takes by default."""
    return apply(ops.FULL, fill_value, shape=shape, dtype=dtype, device=device)


@gradient(ops.FULL, takes_complex=True)
def _full_gradient(g: Tensor, out: Tensor, fill_value: Tensor, **_: Any) -> Tensor:
    return g


def _like(x: Operand, dtype: DTypeLike | None, device: DeviceLike) -> tuple[tuple[int, ...], DTypeLike, Device]:
    if not isinstance(x, Tensor):
        array = host_array(x)
        return array.shape, array.dtype if dtype is None else dtype, resolve_device(device)
    place = x.device if device is None else resolve_device(device, x.device.session)
    return x.shape, x.dtype if dtype is None else dtype, place


def zeros_like(x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """Zeros in the shape of `x`, and by default with its dtype and device."""
    shape, dtype, device = _like(x, dtype, device)
    return zeros(shape, dtype, device=device)


def ones_like(x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """Ones in the shape of `x`, and by default with its dtype and device."""
    shape, dtype, device = _like(x, dtype, device)
    return ones(shape, dtype, device=device)


def empty_like(x: Operand, /, dtype: DTypeLike | None = None, *, device: DeviceLike = None) -> Tensor:
    """`empty` in the shape of `x`, and by default with its dtype and device."""
    return zeros_like(x, dtype, device=device)


def full_like(
    x: Operand, /, fill_value: Operand, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """`fill_value` in the shape of `x`, and by default with its dtype and device."""
    shape, dtype, device = _like(x, dtype, device)
    return full(shape, fill_value, dtype, device=device)


def arange(
    start: Any, /, stop: Any = None, step: Any = 1, dtype: DTypeLike | None = None, *, device: DeviceLike = None
) -> Tensor:
    """Values from `start` up to, but not including, `stop`. A bound may be a tensor of one element, which is read."""
    device = _device_for((start, stop, step), device)
    start, stop, step = (_read(ops.ARANGE, x) for x in ((0, start, step) if stop is None else (start, stop, step)))
    whole = all(isinstance(bound, int) for bound in (start, stop, step))
    dtype = (dtypes.INT64 if whole else dtypes.FLOAT64) if dtype is None else dtypes.canonical(dtype)
    try:
        size = max(-((start - stop) // step) if whole else math.ceil((stop - start) / step), 0)
    except (ArithmeticError, ValueError):
        bounds = f"from {quote(start)} to {quote(stop)} in steps of {quote(step)}"
        raise InvalidArgument(f"arange: cannot count {bounds}") from None
    if whole and dtype.kind in "iu":
        for end in (start, start + (size - 1) * step) if size else ():
            if not np.iinfo(dtype).min <= end <= np.iinfo(dtype).max:
                raise Overflow(f"arange: {quote(end)} does not fit {dtype}")
        # The kernel counts in int64, which wraps around, and so reaches all of uint64 too.
        start, step = ((number + 2**63) % 2**64 - 2**63 for number in (start, step))
    else:
        # A step that is never taken may be infinite.
        start, step = _float(ops.ARANGE, start), _float(ops.ARANGE, step if size > 1 else 0)
    return apply(ops.ARANGE, start, step, size=size, dtype=dtype, device=device)


def _float(op: Op, number: float) -> float:
    try:
        return float(number)
    except OverflowError:
        raise Overflow(f"{op.name}: {quote(number)} does not fit float64") from None


def _device_for(sizes: Sequence[Any], device: DeviceLike) -> DeviceLike:
    beside = next((size.device for size in sizes if isinstance(size, Tensor)), None)
    return device if beside is None else beside if device is None else resolve_device(device, beside.session)


def _read(op: Op, size: Any) -> Any:
    """The number that a size or a bound stands for."""
    if isinstance(size, Tensor | np.generic | np.ndarray):
        if size.size != 1:
            raise InvalidArgument(f"{op.name}: expected one number, not shape {size.shape}")
        if tracing.is_tracked(size):
            raise InvalidArgument(f"{op.name} has no gradient for its bounds; use linspace, or stop_gradient")
        size = size.item()
    if not isinstance(size, int | float):
        raise InvalidType(f"{op.name}: expected a real number, not {quote(size)}")
    return size


def linspace(
    start: Operand,
    stop: Operand,
    /,
    num: int = 50,
    *,
    dtype: DTypeLike | None = None,
    device: DeviceLike = None,
    endpoint: bool = True,
) -> Tensor:
    """`num` evenly spaced values from `start` to `stop`, which is the last of them if `endpoint` holds."""
    start, stop = (_float(ops.LINSPACE, bound) if type(bound) is int else bound for bound in (start, stop))
    return apply(ops.LINSPACE, start, stop, num=num, dtype=dtype, endpoint=endpoint, device=device)


@gradient(ops.LINSPACE, takes_complex=True)
def _linspace_gradient(g: Tensor, out: Tensor, start: Any, stop: Any, *, num: int, endpoint: bool, **_: Any) -> Any:
    shares = linspace(0, 1, num, dtype=g.dtype, device=g.device, endpoint=endpoint).reshape(num, *[1] * (g.ndim - 1))
    return lambda: xp.sum(g * (1 - shares), 0), lambda: xp.sum(g * shares, 0)


def _diagonal(k: int) -> int:
    """Any integer names a diagonal, but an attribute has 64 bits. Those beyond every matrix are all alike."""
    return max(-MAX_ELEMENTS, min(k, MAX_ELEMENTS)) if type(k) is int else k


def eye(
    n_rows: int | Tensor,
    n_cols: int | Tensor | None = None,
    /,
    k: int = 0,
    dtype: DTypeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """Ones on the `k`-th diagonal above the main one, else zeros. A size may be a one-element tensor, which is read."""
    device = _device_for((n_rows, n_cols), device)
    n_rows, n_cols = _read(ops.EYE, n_rows), None if n_cols is None else _read(ops.EYE, n_cols)
    dtype = dtypes.FLOAT64 if dtype is None else dtype
    return apply(ops.EYE, n_rows=n_rows, n_cols=n_cols, k=_diagonal(k), dtype=dtype, device=device)


def tril(x: Operand, /, k: int = 0) -> Tensor:
    """Matrices with zeros above their `k`-th diagonal."""
    return apply(ops.TRIL, x, k=_diagonal(k))


@gradient(ops.TRIL, takes_complex=True)
def _tril_gradient(g: Tensor, out: Tensor, x: Tensor, *, k: int) -> Tensor:
    return tril(g, k)


def triu(x: Operand, /, k: int = 0) -> Tensor:
    """Matrices with zeros below their `k`-th diagonal."""
    return apply(ops.TRIU, x, k=_diagonal(k))


@gradient(ops.TRIU, takes_complex=True)
def _triu_gradient(g: Tensor, out: Tensor, x: Tensor, *, k: int) -> Tensor:
    return triu(g, k)


def meshgrid(*arrays: Operand, indexing: Literal["xy", "ij"] = "xy") -> tuple[Tensor, ...]:
    """A grid of coordinates for each vector. With `"xy"` the first two vary along axes 1 and 0."""
    return apply_many(ops.MESHGRID, *arrays, indexing=indexing) if arrays else ()


@gradient(ops.MESHGRID, takes_complex=True)
def _meshgrid_gradient(g: Any, out: Any, *arrays: Any, indexing: str) -> Any:
    def collapse(grid: Tensor, x: Tensor, axis: int) -> Tensor:
        return xp.sum(grid, tuple(other for other in range(grid.ndim) if other != axis)).reshape(x.shape)

    grids, axes = g if len(arrays) > 1 else [g], ops.grid_axes(len(arrays), indexing)
    return [partial(collapse, *three) for three in zip(grids, arrays, axes, strict=True)]
