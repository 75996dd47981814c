"""What NumPy's `order`, `like` and `casting` mean for tensors, and views with any strides."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.dispatch import apply
from teletensor._core.tensor import DeviceLike, Tensor
from teletensor._numpy.common import NeedsHost
from teletensor._ops.gradients import gradient
from teletensor._ops.indexing import write_at
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops.indexing import INCR_SUBTENSOR
from teletensor_protocol.ops.storage import AS_STRIDED, span
from teletensor_protocol.spec import Shape


def strides_of(x: Tensor) -> Shape:
    """In elements."""
    return x._handle.kind.spec.strides


def letter(order: str | None, allowed: str = "CFAK") -> str:
    if order is None:
        return "C"
    if not isinstance(order, str):
        raise InvalidType(f"order must be a string, not {quote(order)}")
    if len(order) != 1 or order.upper() not in allowed:
        raise InvalidArgument(f"order must be one of {', '.join(allowed)}, not {quote(order)}")
    return order.upper()


def is_column_major(x: Any) -> bool:
    """And not row-major too, as a vector is."""
    if type(x) is not Tensor:
        return isinstance(x, np.ndarray) and x.flags.fnc
    spec = x._handle.kind.spec
    return not spec.is_row_major and spec.view(spec.shape[::-1], spec.strides[::-1]).is_row_major


def memory_axes(order: str | None, ndim: int, model: Any = None) -> list[int]:
    """The axes from the slowest to the fastest. The orders A and K follow `model`."""
    order, axes = letter(order), list(range(ndim))
    if order == "F" or (order == "A" and is_column_major(model)):
        return axes[::-1]
    if order == "K" and isinstance(model, Tensor | np.ndarray) and model.ndim == ndim:
        strides = strides_of(model) if isinstance(model, Tensor) else model.strides
        axes.sort(key=lambda axis: -abs(strides[axis]))
    return axes


def laid_out(axes: list[int], make: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """What `make` gives for `x`, where it sees the axes in the order that they are to have in memory."""
    if axes == sorted(axes):
        return make(x)
    return xp.permute_dims(make(xp.permute_dims(x, axes)), [axes.index(axis) for axis in range(x.ndim)])


def in_order(fresh: Tensor, order: str | None, model: Any = None, allowed: str = "CFAK") -> Tensor:
    """A new row-major tensor, or a copy of it if `order` asks for another layout."""
    if order is None or order == "C":
        return fresh
    return laid_out(memory_axes(letter(order, allowed), fresh.ndim, model), xp.ascontiguousarray, fresh)


def device_for(like: Any, device: DeviceLike = None) -> DeviceLike:
    if like is None or isinstance(like, np.ndarray):
        return device
    if type(like) is not Tensor:
        raise InvalidType(f"like must be a tensor or an array, not {type(like).__name__}")
    return like.device if device is None else device


def server_dtype(dtype: Any) -> DType:
    """NumPy's other dtypes, such as strings and objects, need the host."""
    try:
        return dtypes.canonical(dtype)
    except InvalidType as error:
        raise NeedsHost(str(error)) from None


def check_cast(source: DTypeLike, target: DTypeLike, casting: Any) -> None:
    if not np.can_cast(np.dtype(source), target, casting):
        raise InvalidType(f"{source} cannot be cast to {target} under the rule {quote(casting)}")


def strided(x: Tensor, shape: Sequence[int], strides_for: Callable[[Shape], Sequence[int]]) -> Tensor:
    """A view from the first element of `x`, with the strides that `strides_for` makes of those of `x`."""
    if 0 in shape:
        return xp.reshape(xp.expand_dims(x)[:0], shape)
    if (tracing.is_tracked(x) or tracing.is_recording()) and _may_overlap(x):
        x = xp.copy(x)  # A gradient could not tell apart the elements that share a place.
    strides = strides_for(strides_of(x))
    # The op takes no negative stride, so those axes are reversed before it and after it.
    (before, start), (after, reach) = _backwards(x.shape, strides_of(x)), _backwards(shape, strides)
    base = xp.flip(x, before) if before else x
    view = apply(AS_STRIDED, base, start - reach, shape=shape, strides=list(map(abs, strides)), dtype=x.dtype)
    return xp.flip(view, after) if after else view


def _backwards(shape: Sequence[int], strides: Sequence[int]) -> tuple[list[int], int]:
    """The axes with negative strides, and how far they reach back from the first element."""
    axes = [axis for axis, stride in enumerate(strides) if stride < 0]
    return axes, sum((1 - shape[axis]) * strides[axis] for axis in axes)


def _may_overlap(x: Tensor) -> bool:
    reach = 0
    for stride, length in sorted(zip(map(abs, strides_of(x)), x.shape, strict=True)):
        if length > 1 and stride <= reach:
            return True
        reach += (length - 1) * stride
    return False


@gradient(AS_STRIDED, keeps="offset", takes_complex=True)
def _strided_gradient(
    g: Tensor, out: Tensor, x: Tensor, offset: Any, *, shape: Shape, strides: Shape, dtype: DType
) -> Tensor:
    if dtype != x.dtype or _may_overlap(x):
        raise InvalidArgument("a view of the bytes as another dtype, or of overlapping elements, has no gradient")
    places = xp.asarray(offset, device=g.device)
    for length, stride in zip(shape, strides, strict=True):
        places = places[..., None] + xp.arange(length, device=g.device) * stride
    totals = write_at(INCR_SUBTENSOR, xp.zeros(span(x.shape, strides_of(x)), g.dtype, device=g.device), places, g)
    return xp.copy(apply(AS_STRIDED, totals, 0, shape=x.shape, strides=strides_of(x), dtype=g.dtype))
