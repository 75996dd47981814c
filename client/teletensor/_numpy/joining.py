"""Joining and splitting, and putting slices in or taking them out."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import deliver, device_of, tensor, tensors
from teletensor._numpy.layouts import check_cast, server_dtype
from teletensor._numpy.positions import integers, true_places
from teletensor._numpy.shapes import atleast_1d, atleast_2d, atleast_3d
from teletensor._ops.indexing import write_at
from teletensor_protocol.errors import InvalidArgument, InvalidType, OutOfRange
from teletensor_protocol.index import along
from teletensor_protocol.ops.indexing import SET_SUBTENSOR
from teletensor_protocol.spec import normalize_axis

__all__ = [
    "append", "array_split", "block", "column_stack", "concat", "concatenate", "delete", "dsplit", "dstack", "hsplit",
    "hstack", "insert", "split", "stack", "vsplit", "vstack",
]  # fmt: skip


def _joined(
    join: Callable[..., Tensor],
    arrays: Any,
    axis: int | None,
    out: Tensor | None,
    dtype: DTypeLike | None,
    casting: str,
) -> Tensor:
    if out is None and dtype is None and casting == "same_kind":
        return join(arrays, axis)
    if out is not None and dtype is not None:
        raise InvalidType(f"{join.__name__}: expected out or dtype, not both")
    parts = tensors(*arrays, out)[:-1] if type(out) is Tensor else tensors(*arrays)
    wanted = dtype if out is None else getattr(out, "dtype", None)
    if parts:
        target = xp.result_type(*parts) if wanted is None else server_dtype(wanted)
        for part in parts:
            check_cast(part.dtype, target, casting)
        parts = [xp.astype(part, target, copy=False) for part in parts]
    return deliver(join(parts, axis), out)


def concatenate(
    arrays: Sequence[Operand] | Tensor,
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join tensors along an existing axis; with None, their flattened elements."""
    return _joined(xp.concat, arrays, axis, out, dtype, casting)


def concat(
    arrays: Sequence[Operand] | Tensor,
    /,
    axis: int | None = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """The standard's name for `concatenate`."""
    return _joined(xp.concat, arrays, axis, out, dtype, casting)


def stack(
    arrays: Sequence[Operand] | Tensor,
    axis: int = 0,
    out: Tensor | None = None,
    *,
    dtype: DTypeLike | None = None,
    casting: str = "same_kind",
) -> Tensor:
    """Join tensors of one shape along a new axis."""
    return _joined(xp.stack, arrays, axis, out, dtype, casting)


def vstack(tup: Sequence[Operand] | Tensor, *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Tensor:
    """Join along the first axis, with vectors as rows."""
    return concatenate([atleast_2d(x) for x in tensors(*tup)], dtype=dtype, casting=casting)


def hstack(tup: Sequence[Operand] | Tensor, *, dtype: DTypeLike | None = None, casting: str = "same_kind") -> Tensor:
    """Join along the second axis, or vectors end to end."""
    parts = [atleast_1d(x) for x in tensors(*tup)]
    return concatenate(parts, 0 if parts and parts[0].ndim == 1 else 1, dtype=dtype, casting=casting)


def dstack(tup: Sequence[Operand] | Tensor) -> Tensor:
    """Join along the third axis, after `atleast_3d`."""
    return xp.concat([atleast_3d(x) for x in tensors(*tup)], 2)


def column_stack(tup: Sequence[Operand] | Tensor) -> Tensor:
    """Join along the second axis, with vectors as columns."""
    return xp.concat([xp.reshape(x, (x.size, 1)) if x.ndim < 2 else x for x in tensors(*tup)], 1)


def block(arrays: Any) -> Tensor:
    """One tensor of nested lists of blocks. The innermost lists join along the last axis, and so on outwards."""
    joined, depth = _block(arrays, device_of(arrays))
    return joined if depth else xp.copy(joined)


def _block(arrays: Any, device: Device | None) -> tuple[Tensor, int]:
    """The blocks joined, and how deep their lists are."""
    if isinstance(arrays, tuple):
        raise InvalidType("block: only lists arrange blocks, not tuples")
    if not isinstance(arrays, list):
        return arrays if type(arrays) is Tensor else xp.asarray(arrays, device=device), 0
    joined = [_block(item, device) for item in arrays]
    if len({depth for _, depth in joined}) != 1:
        raise InvalidArgument("block: the lists must all be equally deep, and none empty")
    depth = joined[0][1] + 1
    ndim = max(depth, *(x.ndim for x, _ in joined))
    return xp.concat([x if x.ndim == ndim else x[(None,) * (ndim - x.ndim)] for x, _ in joined], -depth), depth


def append(arr: Operand, values: Operand, axis: int | None = None) -> Tensor:
    """A copy of `arr` with `values` at the end of `axis`; with None, the flattened elements of both."""
    return xp.concat(tensors(arr, values), axis)


def _with_axis(arr: Operand, axis: int | None, beside: Any) -> tuple[Tensor, int]:
    x = tensor(arr, beside=beside)
    return (xp.reshape(x, -1), 0) if axis is None else (x, normalize_axis(axis, x.ndim))


def insert(arr: Operand, obj: Any, values: Operand, axis: int | None = None) -> Tensor:
    """A copy with `values` put in before the positions `obj` along `axis`. It waits only for a mask in a tensor."""
    x, axis = _with_axis(arr, axis, [obj, values])
    length, new = x.shape[axis], tensor(values, x.dtype, beside=x)
    if isinstance(obj, slice):
        obj = np.arange(*obj.indices(length))
    places = np.asarray(obj) if device_of(obj) is None else tensor(obj)
    if places.ndim > 1 or (places.dtype == xp.bool and not places.ndim):
        raise InvalidArgument(f"insert: expected one position or a vector of them, not shape {places.shape}")
    if places.dtype == xp.bool:
        places = true_places(places)
    elif places.dtype.kind not in "iu" and isinstance(obj, Tensor | np.ndarray):
        raise OutOfRange(f"insert: the positions must be integers, not {places.dtype}")
    if isinstance(places, np.ndarray) and places.size and not -length <= places.min() <= places.max() <= length:
        raise OutOfRange(f"insert: a position is out of range for an axis of length {length}")
    count = places.size
    if count == 1:
        # All the values go to the one place, and at a bare number their first axis counts them.
        new = new[(None,) * (x.ndim - new.ndim)] if new.ndim < x.ndim else new
        new = new if places.ndim else xp.moveaxis(new, 0, axis)
        count = new.shape[axis]
    result = xp.zeros((*x.shape[:axis], length + count, *x.shape[axis + 1 :]), x.dtype, device=x.device)
    places = xp.broadcast_to(integers(places if places.size else [], x), count if places.size else 0)
    places = xp.where(places < 0, places + length, places)
    order, old = xp.argsort(places), xp.arange(length, device=x.device)
    if isinstance(obj, Tensor):
        places = xp.take(xp.arange(length + 1, device=x.device), xp.where(places < 0, length + 1, places))
    result = write_at(SET_SUBTENSOR, result, along(axis, old + xp.searchsorted(places[order], old, side="right")), x)
    return write_at(SET_SUBTENSOR, result, along(axis, places + xp.argsort(order)), new)


def delete(arr: Operand, obj: Any, axis: int | None = None) -> Tensor:
    """A copy without the slices `obj` along `axis`. It waits if a tensor names several, since some may be the same."""
    x, axis = _with_axis(arr, axis, obj)
    length = x.shape[axis]
    if type(obj) is int and -length <= obj < length:
        return xp.concat([x[along(axis, slice(obj))], x[along(axis, slice(obj % length + 1, None))]], axis)
    if device_of(obj) is None:
        return xp.take(x, np.delete(np.arange(length), obj), axis)
    places = tensor(obj)
    if places.dtype == xp.bool:
        if places.shape != (length,):
            raise InvalidArgument(f"delete: a mask of shape {places.shape} does not fit an axis of length {length}")
        return xp.take(x, true_places(~places), axis)
    if places.size == 1:
        every = xp.arange(length, device=x.device)
        return xp.take(x, every[:-1] + (every[:-1] >= xp.take(every, xp.reshape(places, 1))), axis)
    return xp.take(
        x, true_places(write_at(SET_SUBTENSOR, xp.ones(length, xp.bool, device=x.device), places, False)), axis
    )


def split(ary: Operand, indices_or_sections: int | Sequence[int], axis: int = 0) -> list[Tensor]:
    """Views of the parts of `ary` along `axis`: so many equal ones, or those between the given positions."""
    return xp.split(ary, indices_or_sections, axis)


def array_split(ary: Operand, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """`split`, in which the first parts are one longer if the sections cannot be equal."""
    x = tensor(ary)
    if isinstance(indices_or_sections, Sequence) or getattr(indices_or_sections, "ndim", 0) > 0:
        return xp.split(x, indices_or_sections, axis)
    sections = int(indices_or_sections)
    if sections < 1:
        raise InvalidArgument(f"array_split: expected at least one part, not {sections}")
    each, longer = divmod(x.shape[normalize_axis(axis, x.ndim)], sections)
    return xp.split(x, [part * each + min(part, longer) for part in range(1, sections)], axis)


def hsplit(ary: Operand, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    """`split` along the second axis, or along a vector."""
    x = tensor(ary)
    return xp.split(x, indices_or_sections, 1 if x.ndim > 1 else 0)


def vsplit(ary: Operand, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    """`split` along the first of two or more axes."""
    x = tensor(ary)
    if x.ndim < 2:
        raise InvalidArgument(f"vsplit: expected two axes or more, not shape {x.shape}")
    return xp.split(x, indices_or_sections, 0)


def dsplit(ary: Operand, indices_or_sections: int | Sequence[int]) -> list[Tensor]:
    """`split` along the third axis."""
    return xp.split(ary, indices_or_sections, 2)
