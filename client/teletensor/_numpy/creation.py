"""New tensors, from data or of one value. `Tensor` has no subclasses, so `subok` makes no difference."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.tensor import DeviceLike, Operand, Tensor
from teletensor._numpy.common import device_of
from teletensor._numpy.layouts import device_for, in_order, is_column_major, laid_out, letter, memory_axes, server_dtype
from teletensor._ops.creation import ShapeLike
from teletensor_protocol.errors import InvalidArgument, quote

__all__ = [
    "array", "asanyarray", "asarray", "asarray_chkfinite", "ascontiguousarray", "asfortranarray", "astype", "copy",
    "empty", "empty_like", "full", "full_like", "ones", "ones_like", "require", "zeros", "zeros_like",
]  # fmt: skip

_REQUIREMENTS = {
    name: name[0]
    for words in (
        "C CONTIGUOUS C_CONTIGUOUS",
        "F FORTRAN F_CONTIGUOUS",
        "A ALIGNED W WRITEABLE O OWNDATA E ENSUREARRAY",
    )
    for name in words.split()
}


def array(
    object: Any,
    dtype: DTypeLike | None = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
    ndmax: int = 0,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """A new tensor of host data or of another tensor's values, with at least `ndmin` axes."""
    x = asarray(object, dtype, order or "K", device=device, copy=copy, like=like)
    if ndmax and max(x.ndim, ndmin) > ndmax:
        raise InvalidArgument(f"array: the result would have {max(x.ndim, ndmin)} axes, but ndmax is {ndmax}")
    return x[(None,) * (ndmin - x.ndim)] if ndmin > x.ndim else x


def asarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tensor:
    """A tensor from host data, which is uploaded, or from another tensor, which is returned if it will do."""
    if like is not None:
        device = device_for(like, device)
    if order is None:
        return xp.asarray(a, dtype, device=device, copy=copy)
    x = xp.asarray(a, dtype, device=device, copy=False if copy is False else None)
    if x is not a:
        return in_order(x, order, a)
    order = letter(order)
    is_row_major = x._handle.kind.spec.is_row_major
    is_vector = sum(length > 1 for length in x.shape) < 2 or not x.size
    fits = {"C": is_row_major, "F": is_column_major(x) or (is_row_major and is_vector)}.get(order, True)
    if not fits and copy is False:
        raise InvalidArgument(f"a tensor cannot change to order {order} without a copy")
    return x if fits and not copy else laid_out(memory_axes(order, x.ndim, x), xp.copy, x)


def asanyarray(
    a: Any,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    device: DeviceLike = None,
    copy: bool | None = None,
    like: Any = None,
) -> Tensor:
    """The same as `asarray`."""
    return asarray(a, dtype, order, device=device, copy=copy, like=like)


def ascontiguousarray(a: Operand, dtype: DTypeLike | None = None, *, like: Any = None) -> Tensor:
    """`a` itself if it is row-major and of `dtype`, else such a copy. A 0-d tensor stays 0-d."""
    return xp.ascontiguousarray(xp.asarray(a, dtype, device=device_for(like)))


def asfortranarray(a: Operand, dtype: DTypeLike | None = None, *, like: Any = None) -> Tensor:
    """`a` itself if it is column-major and of `dtype`, else such a copy. It has at least one axis."""
    return array(a, dtype, copy=None, order="F", ndmin=1, like=like)


def asarray_chkfinite(a: Operand, dtype: DTypeLike | None = None, order: str | None = None) -> Tensor:
    """`asarray`, which raises ValueError for an infinity or NaN. To do so it waits."""
    x = asarray(a, dtype, order)
    if x.dtype.kind not in "biu" and not xp.all(xp.isfinite(x)):
        raise InvalidArgument("asarray_chkfinite: the values include an infinity or NaN")
    return x


def require(
    a: Operand, dtype: DTypeLike | None = None, requirements: Iterable[str] | None = None, *, like: Any = None
) -> Tensor:
    """`a`, copied if need be to be row-major (C), column-major (F), writeable (W) or no view (O)."""
    names = [name.upper() for name in requirements or ()]
    flags = {_REQUIREMENTS.get(name) for name in names}
    if None in flags or {"C", "F"} <= flags:
        raise InvalidArgument(f"require: no tensor meets the requirements {quote(names)}")
    order = "F" if "F" in flags else "C" if "C" in flags else "A"
    x = asarray(a, dtype, order, like=like)
    handle = x._handle
    lacking = ("W" in flags and handle.kind.spec.readonly) or ("O" in flags and handle.storage.first_id != handle.id)
    return copy(x, order) if lacking else x


def copy(a: Operand, order: str | None = "C", subok: bool = False) -> Tensor:
    """A copy with storage of its own, row-major by default."""
    return xp.copy(a) if order == "C" and type(a) is Tensor else asarray(a, None, order, copy=True)


def astype(x: Operand, dtype: DTypeLike, /, *, copy: bool = True, device: DeviceLike = None) -> Tensor:
    """The values converted to `dtype`. With `copy=False`, `x` itself if nothing has to change."""
    return xp.astype(x, server_dtype(dtype), copy=copy, device=device)


def zeros(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """A tensor of zeros, float64 by default."""
    return in_order(xp.zeros(shape, dtype, device=device_for(like, device)), order, allowed="CF")


def ones(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """A tensor of ones, float64 by default."""
    return in_order(xp.ones(shape, dtype, device=device_for(like, device)), order, allowed="CF")


def empty(
    shape: ShapeLike,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """A tensor to be filled. It holds zeros, since a server's old memory may be another user's."""
    return zeros(shape, dtype, order, device=device, like=like)


def full(
    shape: ShapeLike,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    *,
    device: DeviceLike = None,
    like: Any = None,
) -> Tensor:
    """A tensor filled with `fill_value`, whose dtype it takes by default."""
    return in_order(xp.full(shape, fill_value, dtype, device=device_for(like, device)), order, allowed="CF")


def _model(a: Operand, dtype: DTypeLike | None, shape: ShapeLike | None) -> tuple[Operand, DTypeLike | None]:
    """The operand whose shape a result is to have, and the dtype."""
    dtype = None if dtype is None else server_dtype(dtype)
    if shape is None:
        return a, dtype
    own = a.dtype if isinstance(a, Tensor) else np.asarray(a).dtype
    return xp.broadcast_to(xp.zeros((), xp.bool, device=device_of(a)), shape), own if dtype is None else dtype


def zeros_like(
    a: Operand,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """Zeros, by default with the shape, dtype and device of `a`."""
    return in_order(xp.zeros_like(*_model(a, dtype, shape), device=device), order, a)


def ones_like(
    a: Operand,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """Ones, by default with the shape, dtype and device of `a`."""
    return in_order(xp.ones_like(*_model(a, dtype, shape), device=device), order, a)


def empty_like(
    prototype: Operand,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """`empty`, by default with the shape, dtype and device of `prototype`."""
    return zeros_like(prototype, dtype, order, subok, shape, device=device)


def full_like(
    a: Operand,
    fill_value: Operand,
    dtype: DTypeLike | None = None,
    order: str | None = "C",
    subok: bool = True,
    shape: ShapeLike | None = None,
    *,
    device: DeviceLike = None,
) -> Tensor:
    """`fill_value`, by default with the shape, dtype and device of `a`."""
    model, dtype = _model(a, dtype, shape)
    return in_order(xp.full_like(model, fill_value, dtype, device=device), order, a)
