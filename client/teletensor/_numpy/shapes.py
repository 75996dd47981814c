"""The same elements in another shape or order. `Tensor` has no subclasses, so `subok` makes no difference."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.tensor import Axes, Operand, Tensor
from teletensor._numpy.common import tensor, tensors
from teletensor._numpy.layouts import is_column_major, letter, memory_axes, strided
from teletensor._ops.creation import ShapeLike
from teletensor_protocol.attributes import Ints
from teletensor_protocol.errors import InvalidArgument, InvalidAxis, InvalidType, quote
from teletensor_protocol.spec import normalize_axes, normalize_axis

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_to", "diagonal", "expand_dims", "flip",
    "fliplr", "flipud", "moveaxis", "permute_dims", "ravel", "repeat", "reshape", "resize", "roll", "rollaxis", "rot90",
    "squeeze", "swapaxes", "tile", "transpose", "trim_zeros",
]  # fmt: skip

_INTS = Ints(None)


def reshape(a: Operand, /, shape: ShapeLike, order: str | None = "C", *, copy: bool | None = None) -> Tensor:
    """The same elements in another shape, in which one length may be -1. A view where that is possible.

    With the order F they are read and placed with the first index changing fastest.
    """
    if order != "C" and ((order := letter(order, "CFA")) == "F" or (order == "A" and is_column_major(a))):
        return xp.reshape(tensor(a).T, _INTS.canonical("shape", shape)[::-1], copy=copy).T
    return xp.reshape(a, shape, copy=copy)


def ravel(a: Operand, order: str | None = "C") -> Tensor:
    """The elements as a vector, by default in row-major order: a view if that is how they lie, else a copy."""
    if order == "C":
        return xp.ravel(a)
    x = tensor(a)
    return xp.ravel(xp.permute_dims(x, memory_axes(order, x.ndim, a)))


def transpose(a: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """A view with the axes in the given order, by default reversed."""
    return tensor(a).T if axes is None else xp.permute_dims(a, axes)


def permute_dims(a: Operand, axes: Sequence[int] | None = None) -> Tensor:
    """The standard's name for `transpose`."""
    return transpose(a, axes)


def swapaxes(a: Operand, axis1: int, axis2: int) -> Tensor:
    """A view with two axes swapped."""
    return xp.swapaxes(a, axis1, axis2)


def moveaxis(a: Operand, source: ShapeLike, destination: ShapeLike) -> Tensor:
    """A view with the axes at `source` moved to `destination`, and the others in their order."""
    return xp.moveaxis(a, source, destination)


def rollaxis(a: Operand, axis: int, start: int = 0) -> Tensor:
    """A view with `axis` moved to stand before the axis that is now at `start`."""
    x = tensor(a)
    axis, place = normalize_axis(axis, x.ndim), start + x.ndim if start < 0 else start
    if not 0 <= place <= x.ndim:
        raise InvalidAxis(f"rollaxis: start {start} is out of range for shape {x.shape}")
    return xp.moveaxis(x, axis, place - (axis < place))


def squeeze(a: Operand, axis: Axes = None) -> Tensor:
    """A view without the given axes of length 1, by default all of them."""
    return xp.squeeze(a, axis)


def expand_dims(a: Operand, axis: ShapeLike = 0) -> Tensor:
    """A view with new axes of length 1, which stand at `axis` in the result."""
    return xp.expand_dims(a, axis)


def _at_least(arys: Sequence[Operand], *new_axes: tuple[int, ...]) -> Any:
    """`new_axes` has an entry for each rank that is too low."""
    views = tuple(xp.expand_dims(x, new_axes[x.ndim]) if x.ndim < len(new_axes) else x for x in tensors(*arys))
    return views[0] if len(views) == 1 else views


def atleast_1d(*arys: Operand) -> Any:
    """Each with at least one axis: a tensor for one operand, else a tuple."""
    return _at_least(arys, (0,))


def atleast_2d(*arys: Operand) -> Any:
    """Each with at least two axes. A vector becomes a row."""
    return _at_least(arys, (0, 1), (0,))


def atleast_3d(*arys: Operand) -> Any:
    """Each with at least three axes. A vector gets the shape (1, n, 1), and a matrix (m, n, 1)."""
    return _at_least(arys, (0, 1, 2), (0, 2), (2,))


def broadcast_to(array: Operand, shape: ShapeLike, subok: bool = False) -> Tensor:
    """A read-only view that repeats `array` to fill `shape`."""
    return xp.broadcast_to(array, shape)


def broadcast_arrays(*args: Operand, subok: bool = False) -> tuple[Tensor, ...]:
    """Views of the tensors in their common shape. Those that had to be repeated are read-only."""
    return xp.broadcast_arrays(*args)


def flip(m: Operand, axis: Axes = None) -> Tensor:
    """A view with the order of elements reversed along the given axes, by default all of them."""
    return xp.flip(m, axis)


def fliplr(m: Operand) -> Tensor:
    """A view with the columns reversed."""
    return xp.flip(m, 1)


def flipud(m: Operand) -> Tensor:
    """A view with the rows reversed."""
    return xp.flip(m, 0)


def rot90(m: Operand, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """A view turned by `k` right angles, from the first of `axes` towards the second."""
    x = tensor(m)
    if len(axes) != 2:
        raise InvalidArgument(f"rot90: expected two axes, not {quote(axes)}")
    normalize_axes(axes, x.ndim)
    first, second = axes
    turned = xp.flip(x, [(), second, (first, second), first][k % 4])  # type: ignore[arg-type]
    return xp.swapaxes(turned, first, second) if k % 2 else turned


def roll(a: Operand, shift: ShapeLike, axis: Axes = None) -> Tensor:
    """Move elements `shift` places along `axis`, or in row-major order. Those that fall off come in at the start."""
    if isinstance(shift, int | np.integer) and abs(int(shift)) >= 2**63:
        a = tensor(a)
        shift = int(shift) % (a.size or 1)
    return xp.roll(a, shift, axis)


def tile(A: Operand, reps: ShapeLike) -> Tensor:
    """Copies of the whole of `A` side by side, `reps` of them along each of the last axes."""
    return xp.tile(A, reps)


def repeat(a: Operand, repeats: Operand, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each element, several times in a row.

    `repeats` is one count, or one for each slice. If it is a tensor, this waits for the result's shape.
    """
    return xp.repeat(a, repeats, axis)


def resize(a: Operand, new_shape: ShapeLike | None = None, *, shape: ShapeLike | None = None) -> Tensor:
    """A new tensor, filled with the elements of `a` over and over; with zeros if there are none.

    `shape` is another name for `new_shape`.
    """
    if new_shape is not None and shape is None:
        return xp.resize(a, new_shape)
    if new_shape is None and shape is not None:
        return xp.resize(a, shape)
    raise InvalidType("resize: expected one shape")


def diagonal(a: Operand, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A read-only view of the diagonals over two axes, `offset` places above the main ones, as the last axis."""
    x = xp.moveaxis(a, (axis1, axis2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    view = strided(x, (*x.shape[:-2], min(x.shape[-2:])), lambda strides: (*strides[:-2], sum(strides[-2:])))
    return xp.broadcast_to(view, view.shape)


def trim_zeros(filt: Operand, trim: str = "fb", axis: Axes = None) -> Tensor:
    """A view without the slices of zeros at the front (f) and the back (b) of the given axes, or of all. Waits."""
    x, trim = tensor(filt), trim.lower()
    if trim not in ("fb", "bf", "f", "b"):
        raise InvalidArgument(f"trim_zeros: trim must be f, b or fb, not {quote(trim)}")
    axes, index = normalize_axes(_INTS.canonical("axis", axis), x.ndim), [slice(None)] * x.ndim
    if not axes:
        return x
    if not x.size:
        bounds = [[0, 0, 0]] * len(axes)
    else:
        nonzero = x != 0
        lines = [xp.any(nonzero, tuple(other for other in range(x.ndim) if other != one)) for one in axes]
        bounds = xp.asarray([[xp.any(line), xp.argmax(line), xp.argmax(line[::-1])] for line in lines]).tolist()
    for one, (found, front, back) in zip(axes, bounds, strict=True):
        index[one] = slice(front * ("f" in trim), x.shape[one] - back * ("b" in trim)) if found else slice(0)
    return x[tuple(index)]
