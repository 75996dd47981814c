"""Picking elements by position or by condition, and writing to them in place."""

from collections.abc import Sequence
from typing import Any, overload

import numpy as np

import teletensor._ops as xp
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import NeedsHost, deliver, device_of, tensor
from teletensor._numpy.inspection import described, ndim
from teletensor._numpy.layouts import check_cast
from teletensor._numpy.positions import checked, confined, coordinates, integers, true_places
from teletensor._ops.indexing import check_range
from teletensor._ops.selection import index_along_axis
from teletensor_protocol.errors import InvalidArgument, InvalidType, OutOfRange
from teletensor_protocol.spec import broadcasts_to, normalize_axis

__all__ = [
    "argwhere", "choose", "compress", "copyto", "extract", "fill_diagonal", "flatnonzero", "nonzero", "place", "put",
    "put_along_axis", "putmask", "select", "take", "take_along_axis", "where",
]  # fmt: skip

_PYTHON_NUMBERS = (bool, int, float, complex)


@overload
def where(condition: Operand, /) -> tuple[Tensor, ...]: ...
@overload
def where(condition: Operand, x: Operand, y: Operand, /, *, out: Tensor | None = None) -> Tensor: ...
def where(condition: Operand, x: Any = ..., y: Any = ..., /, *, out: Tensor | None = None) -> Any:
    """`x` where `condition` is true, and `y` elsewhere. With the condition alone it is `nonzero`, and waits."""
    if x is None or y is None or isinstance(x, str) or isinstance(y, str):
        raise NeedsHost("where: a tensor holds numbers, not None or strings")
    if y is not ...:
        return xp.where(condition, x, y, out=out)
    if x is not ... or out is not None:
        raise InvalidArgument("where: expected both x and y, or the condition alone")
    return xp.nonzero(condition)


def nonzero(a: Operand) -> tuple[Tensor, ...]:
    """For each axis, the positions of the elements other than zero, in row-major order. Waits."""
    return xp.nonzero(a)


def flatnonzero(a: Operand) -> Tensor:
    """The row-major positions of the elements other than zero. Waits."""
    return xp.nonzero(xp.reshape(a, -1))[0]


def argwhere(a: Operand) -> Tensor:
    """A row with the index of each element other than zero. Waits."""
    x = tensor(a)
    return xp.stack(xp.nonzero(x), 1) if x.ndim else flatnonzero(x)[:, None][:, :0]


def take(
    a: Operand, indices: Operand, axis: int | None = None, out: Tensor | None = None, mode: str = "raise"
) -> Tensor:
    """The slices at `indices` along `axis`; with None, the elements at those row-major positions.

    With the mode `wrap` or `clip`, no index is out of range.
    """
    if axis in (0, -1) and not ndim(a):
        axis = None
    if mode != "raise" or described(indices).dtype == xp.bool:
        a = tensor(a, beside=indices)
        length = a.size if axis is None else a.shape[normalize_axis(axis, a.ndim)]
        indices = confined(integers(indices, a), length, mode)
    return deliver(xp.take(a, indices, axis), out)


def take_along_axis(arr: Operand, indices: Operand, axis: int | None = -1) -> Tensor:
    """From each line of `arr` along `axis`, or from all its elements, those that the same line of `indices` names."""
    if axis is None:
        arr, axis = xp.reshape(tensor(arr, beside=indices), -1), 0
    return xp.take_along_axis(arr, indices, axis)


def compress(condition: Operand, a: Operand, axis: int | None = None, out: Tensor | None = None) -> Tensor:
    """The slices along `axis`, or the elements, for which a vector is true. It waits if that is a tensor."""
    mask = np.asarray(condition) if device_of(condition) is None else tensor(condition)
    if mask.ndim != 1:
        raise InvalidArgument(f"compress: the condition must be a vector, not of shape {mask.shape}")
    return take(a, true_places(mask), axis, out)


def extract(condition: Operand, arr: Operand) -> Tensor:
    """The elements at the row-major positions where `condition` is true. It waits if that is a tensor."""
    return xp.take(arr, true_places(condition))


def _promoted(choices: Sequence[Any], beside: Any) -> list[Tensor]:
    """In their common dtype, for which a Python number counts only by its kind."""
    beside = [beside, list(choices)]
    operands = [x if type(x) in _PYTHON_NUMBERS else tensor(x, beside=beside) for x in choices]
    dtype = xp.result_type(*operands)
    return [tensor(x, dtype, beside=beside) for x in operands]


def choose(a: Operand, choices: Any, out: Tensor | None = None, mode: str = "raise") -> Tensor:
    """At each place, the element of the choice whose number `a` has there. All of them broadcast."""
    which, count = integers(a, choices), len(choices)
    if not count:
        raise InvalidArgument("choose: expected at least one choice")
    if mode == "raise":
        which = checked(which, (which >= 0) & (which < count), f"choose: an index is not one of 0 to {count - 1}")
    which = confined(which, count, mode)
    if isinstance(choices, Tensor | np.ndarray):
        table = tensor(choices, beside=which)
        ndim = max(table.ndim - 1, which.ndim)
        table = table[(slice(None), *[None] * (ndim + 1 - table.ndim))]
        result = xp.take_along_axis(table, which[(None,) * (ndim + 1 - which.ndim)], 0)[0, ...]
    else:
        options = _promoted(choices, which)
        result = options[0]
        for number, option in enumerate(options):
            result = xp.where(which == number, option, result)
    return deliver(result, out, casting="unsafe")


def select(condlist: Sequence[Operand], choicelist: Sequence[Operand], default: Operand = 0) -> Tensor:
    """At each place, the element of the first choice whose condition is true there, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise InvalidArgument("select: expected one condition for each choice, and at least one of them")
    if any(isinstance(choice, str) for choice in (*choicelist, default)):
        raise NeedsHost("select: a tensor holds numbers, not strings")
    *choices, result = _promoted([*choicelist, default], condlist)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        mask = tensor(condition, beside=result)
        if mask.dtype != xp.bool:
            raise InvalidType(f"select: the conditions must be bools, not {mask.dtype}")
        result = xp.where(mask, choice, result)
    return result


def _check_target(name: str, x: object) -> None:
    if type(x) is not Tensor:
        raise NeedsHost(f"{name} writes to a tensor, not to {type(x).__name__}")


def _write_flat(x: Tensor, places: Tensor, values: Tensor) -> None:
    if x._handle.kind.spec.is_row_major:
        xp.reshape(x, -1)[places] = values
    else:
        x[coordinates(places, x.shape)] = values


def put(a: Tensor, ind: Operand, v: Operand, mode: str = "raise") -> None:
    """In place: write the values, over and over if they are too few, at row-major positions."""
    _check_target("put", a)
    places, values = xp.reshape(integers(ind, a), -1), tensor(v, a.dtype, beside=a)
    if places.size and not a.size:
        raise OutOfRange("put: an empty tensor has no place for an index")
    places = confined(places, a.size, mode)
    if places.size and values.size:
        if mode == "raise" and device_of(ind) is None:
            check_range(np.asarray(ind), a.size)
        _write_flat(a, places, xp.resize(values, places.size))


def put_along_axis(arr: Tensor, indices: Operand, values: Operand, axis: int | None) -> None:
    """In place: write to the elements that `take_along_axis` would read."""
    _check_target("put_along_axis", arr)
    places = tensor(indices, beside=arr)
    if places.dtype.kind not in "iu":
        raise OutOfRange(f"put_along_axis: indices must be integers, not {places.dtype}")
    if places.ndim != (1 if axis is None else arr.ndim):
        raise InvalidArgument(f"put_along_axis: indices of shape {places.shape} do not fit shape {arr.shape}")
    if axis is None:
        _write_flat(arr, integers(places), tensor(values, arr.dtype, beside=arr))
    else:
        arr[index_along_axis(places, arr, normalize_axis(axis, arr.ndim))] = values


def _mask_and_values(name: str, x: Tensor, mask: Operand, values: Operand) -> tuple[Tensor, Tensor]:
    _check_target(name, x)
    truths = tensor(mask, xp.bool, beside=x)
    if truths.size != x.size:
        raise InvalidArgument(f"{name}: a mask of shape {truths.shape} does not fit shape {x.shape}")
    if isinstance(values, Tensor | np.ndarray):
        check_cast(values.dtype, x.dtype, "safe")
    return xp.reshape(truths, x.shape), tensor(values, x.dtype, beside=x)


def putmask(a: Tensor, /, mask: Operand, values: Operand) -> None:
    """In place: where `mask` is true, write the value for that position, with `values` repeated to the size of `a`."""
    truths, new = _mask_and_values("putmask", a, mask, values)
    if new.size:
        xp.where(truths, xp.reshape(new, ()) if new.size == 1 else xp.resize(new, a.shape), a, out=a)


def place(arr: Tensor, mask: Operand, vals: Operand) -> None:
    """In place: write the values one after another, and over again, where `mask` is true."""
    truths, new = _mask_and_values("place", arr, mask, vals)
    if new.size:
        turns = (xp.cumulative_sum(xp.reshape(truths, -1), dtype=xp.int64) - 1) % new.size
        xp.where(truths, xp.take(new, xp.reshape(turns, arr.shape)), arr, out=arr)
    elif xp.any(truths):
        raise InvalidArgument("place: there are no values to write")


def copyto(dst: Tensor, src: Operand, casting: str = "same_kind", where: Operand = True) -> None:
    """In place: write `src`, which broadcasts, to `dst` wherever `where` is true."""
    _check_target("copyto", dst)
    weak = xp.result_type(dst, src) if type(src) in _PYTHON_NUMBERS else None
    values = tensor(src, weak, beside=dst)
    check_cast(values.dtype, dst.dtype, casting)
    values = xp.astype(values, dst.dtype, copy=False)
    if where is True:
        dst[...] = values
        return
    if isinstance(where, Tensor | np.ndarray):
        check_cast(where.dtype, xp.bool, "safe")
    mask = tensor(where, xp.bool, beside=dst)
    if not broadcasts_to(mask.shape, dst.shape):
        raise InvalidArgument(f"copyto: where has shape {mask.shape}, which does not broadcast to {dst.shape}")
    dst[...] = xp.where(mask, values, dst)


def fill_diagonal(a: Tensor, val: Operand, wrap: bool = False) -> None:
    """In place: write the values, over and over, to the main diagonal. With `wrap` it starts again in a tall matrix."""
    _check_target("fill_diagonal", a)
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        raise InvalidArgument(f"fill_diagonal: expected a matrix, or axes of one length, not shape {a.shape}")
    values = tensor(val, a.dtype, beside=a)
    if not a.size or not values.size:
        return
    if wrap and a.ndim == 2:
        index = coordinates(xp.arange(0, a.size, a.shape[1] + 1, device=a.device), a.shape)
    else:
        index = (xp.arange(min(a.shape), device=a.device),) * a.ndim
    a[index] = xp.resize(values, index[0].size) if values.ndim else values
