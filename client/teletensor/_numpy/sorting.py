"""Sorting, and searching in what is sorted."""

from typing import Any, Literal

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._numpy.common import tensor, tensors
from teletensor._ops.selection import index_along_axis
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops.checks import CHECKED
from teletensor_protocol.spec import normalize_axis

__all__ = ["argpartition", "argsort", "digitize", "lexsort", "partition", "searchsorted", "sort", "sort_complex"]


def _refuse_fields(order: object) -> None:
    if order is not None:
        raise InvalidArgument(f"order names the fields of records, which tensors lack: {quote(order)}")


def _stability(kind: str | None, order: object, stable: bool | None) -> bool:
    """A stable sort serves for every kind."""
    _refuse_fields(order)
    if kind is not None:
        if stable is not None:
            raise InvalidArgument("give either kind or stable, not both")
        if not isinstance(kind, str):
            raise InvalidType(f"kind must be a string, not {quote(kind)}")
        if kind[:1].lower() not in ("q", "h", "m", "s"):
            raise InvalidArgument(f"kind must be quicksort, heapsort, mergesort or stable, not {quote(kind)}")
    return True if stable is None else stable


def sort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Tensor:
    """A copy sorted along `axis`; with None, of the flattened elements. NaN counts as the largest."""
    return xp.sort(a, axis, descending=descending, stable=_stability(kind, order, stable))


def argsort(
    a: Any,
    axis: int | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    descending: bool = False,
    stable: bool | None = None,
) -> Tensor:
    """The positions that sort `a` along `axis`. Equal elements keep their order unless `stable` is False."""
    return xp.argsort(a, axis, descending=descending, stable=_stability(kind, order, stable))


def sort_complex(a: Any) -> Tensor:
    """A complex copy, sorted along the last axis by real part and then by imaginary part."""
    a = tensor(a)
    short = a.dtype.kind in "iu" and a.dtype.itemsize <= 2
    dtype = a.dtype if a.dtype.kind == "c" else xp.complex64 if short else xp.complex128
    return xp.astype(xp.sort(a), dtype, copy=False)


def lexsort(keys: Any, axis: int = -1) -> Tensor:
    """The positions that sort by the last of `keys`, with ties settled by the one before it, and so on."""
    keys = tensors(*keys)
    if not keys:
        raise InvalidType("lexsort: expected at least one key")
    if len(shapes := {key.shape for key in keys}) > 1:
        raise InvalidArgument(f"lexsort: the keys differ in shape: {quote(sorted(shapes))}")
    if not keys[0].ndim:
        normalize_axis(axis, 1)
        return xp.zeros_like(keys[0], xp.int64)
    order = xp.argsort(keys[0], axis)
    for key in keys[1:]:
        order = xp.take_along_axis(order, xp.argsort(xp.take_along_axis(key, order, axis), axis), axis)
    return order


def _check_partition(a: Tensor, kth: Any, axis: int | None, kind: str, order: None) -> Tensor | None:
    """Whether each of `kth` is in range, if only the server can tell."""
    _refuse_fields(order)
    if kind != "introselect":
        raise (InvalidArgument if isinstance(kind, str) else InvalidType)(
            f"kind must be introselect, not {quote(kind)}"
        )
    length = a.size if axis is None else a.shape[normalize_axis(axis, a.ndim)]
    kth = kth if type(kth) is Tensor else np.asarray(kth)
    if kth.dtype.kind not in "iu":
        raise (InvalidArgument if kth.dtype.kind == "b" else InvalidType)(f"kth must be integers, not {kth.dtype}")
    if kth.ndim > 1:
        raise InvalidArgument(f"kth must be a number or a vector, not of shape {kth.shape}")
    if not a.size:
        return None
    valid: Any = (kth >= -length) & (kth < length)
    if type(valid) is Tensor:
        return valid
    if not valid.all():
        raise InvalidArgument(f"kth {kth} is out of bounds for length {length}")
    return None


def partition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Tensor:
    """A copy with the elements at `kth` where sorting puts them, and no larger one before them. All are sorted."""
    a = tensor(a, beside=kth)
    if type(kth) is Tensor:
        positions = argpartition(a, kth, axis, kind, order)
        return xp.take(a, positions) if axis is None else xp.take_along_axis(a, positions, axis)
    _check_partition(a, kth, axis, kind, order)
    return xp.sort(a, axis, stable=False)


def argpartition(a: Any, kth: Any, axis: int | None = -1, kind: str = "introselect", order: None = None) -> Tensor:
    """The positions that `partition` takes its elements from."""
    a = tensor(a, beside=kth)
    a = a if a.ndim else a[None]
    valid = _check_partition(a, kth, axis, kind, order)
    positions = xp.argsort(a, axis, stable=False)
    return positions if valid is None else apply(CHECKED, positions, valid, message="kth is out of bounds")


def _differ(x1: Tensor, x2: Tensor) -> Tensor:
    """Whether sorting tells them apart, for which all NaN are alike."""
    if x1.dtype.kind == "c":
        return _differ(xp.real(x1), xp.real(x2)) | _differ(xp.imag(x1), xp.imag(x2))
    return xp.not_equal(x1, x2) & ~(xp.isnan(x1) & xp.isnan(x2))


def ranks(x: Tensor) -> Tensor:
    """For each element, how many distinct ones along the last axis sort before it."""
    order = xp.argsort(x, stable=False)
    ordered, result = xp.take_along_axis(x, order), xp.zeros_like(order)
    if x.size:
        rising = xp.cumulative_sum(_differ(ordered[..., 1:], ordered[..., :-1]), -1, include_initial=True)
        result[index_along_axis(order, x, x.ndim - 1)] = rising
    return result


def joint_ranks(x1: Tensor, x2: Tensor) -> tuple[Tensor, Tensor]:
    """Integers that compare as the elements of both sort. They stand in for complex numbers, which ops refuse."""
    both = ranks(xp.concat([x1, x2], axis=None))
    return both[: x1.size].reshape(x1.shape), both[x1.size :].reshape(x2.shape)


def is_complex(x: Any) -> bool:
    return x.dtype.kind == "c" if type(x) is Tensor else isinstance(x, complex | np.ndarray) and np.iscomplexobj(x)


def searchsorted(a: Any, v: Any, side: Literal["left", "right"] = "left", sorter: Any = None) -> Tensor:
    """Where each element of `v` belongs in the sorted vector `a`, or in `a[sorter]`; ties go to `side`."""
    if is_complex(a) or is_complex(v):
        a, v = joint_ranks(*tensors(a, v))
    return xp.searchsorted(a, v, side, sorter=sorter)


def digitize(x: Any, bins: Any, right: bool = False) -> Tensor:
    """The number of the bin that each element lies in. The edges rise or fall; `right` closes bins on the right."""
    x, bins = tensors(x, bins)
    if bins.ndim != 1:
        raise InvalidArgument(f"digitize: bins must be a vector, not of shape {bins.shape}")
    if is_complex(x) or is_complex(bins):
        raise InvalidType("digitize: complex numbers lie in no bin")
    falls, rises = xp.any(bins[:-1] > bins[1:]), xp.any(bins[:-1] < bins[1:])
    found = xp.searchsorted(xp.where(falls, xp.flip(bins), bins), x, "left" if right else "right")
    found = xp.where(falls, bins.size - found, found)
    return apply(CHECKED, found, ~(falls & rises), message="bins must rise or fall monotonically")
