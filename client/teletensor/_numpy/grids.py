"""Grids of coordinates, and tensors of indices."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import device_of, tensor, tensors
from teletensor._numpy.layouts import letter
from teletensor._numpy.positions import checked, confined, coordinates, integers, true_places
from teletensor._ops.creation import ShapeLike
from teletensor_protocol.attributes import Ints
from teletensor_protocol.errors import InvalidArgument, quote
from teletensor_protocol.ops.creation import grid_axes

__all__ = [
    "c_", "diag_indices", "diag_indices_from", "indices", "ix_", "mask_indices", "meshgrid", "mgrid", "ogrid", "r_",
    "ravel_multi_index", "tril_indices", "tril_indices_from", "triu_indices", "triu_indices_from", "unravel_index",
]  # fmt: skip

_INTS = Ints()


def _spread(vectors: Sequence[Tensor], axes: Sequence[int] | None = None) -> tuple[Tensor, ...]:
    """Each along an axis of its own, so that they broadcast to a grid."""
    every = range(len(vectors))
    return tuple(
        xp.reshape(x, [x.size if axis == own else 1 for axis in every])
        for x, own in zip(vectors, axes or every, strict=True)
    )


def meshgrid(*xi: Operand, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> tuple[Tensor, ...]:
    """A grid of coordinates for each vector. With `"xy"` the first two vary along axes 1 and 0.

    With `sparse` the other axes have length 1. With `copy=False` the grids are views.
    """
    if copy and not sparse:
        return xp.meshgrid(*xi, indexing=indexing)
    if indexing not in ("xy", "ij"):
        raise InvalidArgument(f"meshgrid: indexing must be xy or ij, not {quote(indexing)}")
    grids = _spread(tensors(*xi), grid_axes(len(xi), indexing))
    return tuple(map(xp.copy, grids)) if copy else grids if sparse else xp.broadcast_arrays(*grids)


def dense_indices(dimensions: Sequence[int], dtype: DTypeLike, device: Any = None) -> Tensor:
    if not len(dimensions):
        return xp.zeros(0, dtype, device=device)
    grids = _spread([xp.astype(xp.arange(length, device=device), dtype, copy=False) for length in dimensions])
    return xp.stack([xp.broadcast_to(grid, dimensions) for grid in grids])


def indices(dimensions: Sequence[int], dtype: DTypeLike = int, sparse: bool = False) -> Any:
    """For each axis, every element's position along it: stacked, or with `sparse` a tuple that broadcasts."""
    if sparse:
        return _spread([xp.astype(xp.arange(length), dtype, copy=False) for length in dimensions])
    return dense_indices(dimensions, dtype)


def ix_(*args: Operand) -> tuple[Tensor, ...]:
    """The index that picks every combination of the vectors' positions. A mask in a tensor makes it wait."""
    vectors = []
    for given, x in zip(args, tensors(*args), strict=True):
        if x.ndim != 1:
            raise InvalidArgument(f"ix_: expected vectors, not shape {x.shape}")
        if not x.size and isinstance(given, Sequence):
            x = xp.astype(x, xp.int64)
        vectors.append(tensor(true_places(given), beside=x) if x.dtype == xp.bool else x)
    return _spread(vectors)


def _steps(item: slice, device: Device | None) -> Tensor:
    """An imaginary step is a number of points, of which the last is the stop."""
    start, step = 0 if item.start is None else item.start, 1 if item.step is None else item.step
    if isinstance(step, complex | np.complexfloating):
        return xp.linspace(start, item.stop, int(abs(complex(step))), device=device)
    return xp.arange(start, item.stop, step, device=device)


class _Grid:
    """Indexed with slices, it gives the grid of their values. A step such as `5j` stands for five points."""

    def __init__(self, *, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Any:
        if isinstance(key, slice):
            return _steps(key, None)
        vectors = [_steps(item, device_of([[item.start, item.stop] for item in key])) for item in key]
        dtype = xp.result_type(*vectors)
        grids = _spread([xp.astype(x, dtype, copy=False) for x in vectors])
        return grids if self._sparse else xp.stack(xp.broadcast_arrays(*grids))


class _Joiner:
    """Indexed with tensors, numbers and slices, it joins them.

    A first item such as `"0,2,-1"` gives the axis, the least rank, and where the axes of a lower rank start.
    """

    def __init__(self, *settings: int) -> None:
        self._settings = settings

    def __getitem__(self, key: Any) -> Tensor:
        items, settings = list(key) if isinstance(key, tuple) else [key], self._settings
        if items and isinstance(items[0], str):
            directive = items.pop(0)
            try:
                given = [int(word) for word in directive.split(",")]
            except ValueError:
                raise InvalidArgument(f"expected up to three integers, not {quote(directive)}") from None
            settings = (*given, *settings[len(given) :])
        axis, ndmin, start = settings
        device = device_of(items)
        parts = [_steps(x, device) if isinstance(x, slice) else x for x in items]
        parts = [x if type(x) in (bool, int, float, complex, Tensor) else xp.asarray(x, device=device) for x in parts]
        dtype = xp.result_type(*parts)

        def ranked(x: Tensor) -> Tensor:
            extra = max(ndmin - x.ndim, 0)
            before = min(start if start >= 0 else start + extra + 1, extra)
            return xp.reshape(x, (*[1] * before, *x.shape, *[1] * (extra - before)))

        return xp.concat([ranked(xp.asarray(x, dtype, device=device)) for x in parts], axis)


mgrid = _Grid(sparse=False)
ogrid = _Grid(sparse=True)
r_ = _Joiner(0, 1, -1)
c_ = _Joiner(-1, 2, 0)


def diag_indices(n: int, ndim: int = 2) -> tuple[Tensor, ...]:
    """The index of the main diagonal of a tensor whose `ndim` axes have length `n`."""
    return (xp.arange(n),) * ndim


def diag_indices_from(arr: Operand) -> tuple[Tensor, ...]:
    """The index of the main diagonal of `arr`."""
    x = tensor(arr)
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise InvalidArgument(f"diag_indices_from: expected two or more axes of one length, not shape {x.shape}")
    return (xp.arange(len(x), device=x.device),) * x.ndim


def _triangle(shape: tuple[int, ...], k: int, device: Device | None, *, upper: bool) -> tuple[Tensor, Tensor]:
    """The client works out the length of each row, so that nothing waits."""
    if len(shape) != 2:
        raise InvalidArgument(f"expected a matrix, not shape {shape}")
    rows, width = np.arange(shape[0]), max(shape[1], 0)
    border = np.clip(rows + k + (not upper), 0, width)
    counts = width - border if upper else border
    shifts = np.cumsum(counts) - (width if upper else counts)
    row = xp.repeat(xp.arange(len(rows), device=device), counts)
    return row, xp.arange(len(row), device=device) - xp.take(shifts, row)


def tril_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, Tensor]:
    """The rows and columns on and below the `k`-th diagonal of a matrix of shape (n, m)."""
    return _triangle((n, n if m is None else m), k, None, upper=False)


def triu_indices(n: int, k: int = 0, m: int | None = None) -> tuple[Tensor, Tensor]:
    """The rows and columns on and above the `k`-th diagonal of a matrix of shape (n, m)."""
    return _triangle((n, n if m is None else m), k, None, upper=True)


def tril_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, Tensor]:
    """`tril_indices` for the shape of a matrix."""
    return _triangle(arr.shape, k, device_of(arr), upper=False)


def triu_indices_from(arr: Tensor, k: int = 0) -> tuple[Tensor, Tensor]:
    """`triu_indices` for the shape of a matrix."""
    return _triangle(arr.shape, k, device_of(arr), upper=True)


def mask_indices(n: int, mask_func: Callable[[Tensor, Any], Operand], k: Any = 0) -> tuple[Tensor, ...]:
    """The rows and columns that a function such as `triu` keeps of a square matrix of ones. Waits."""
    return xp.nonzero(mask_func(xp.ones((n, n), xp.int64), k))


def ravel_multi_index(
    multi_index: Sequence[Operand] | Tensor, dims: ShapeLike, mode: str | Sequence[str] = "raise", order: str = "C"
) -> Tensor:
    """The positions in a flattened tensor of shape `dims`, from the coordinates along each axis."""
    shape = _INTS.canonical("dims", dims)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(multi_index) == len(modes) == len(shape) or not 0 <= math.prod(shape) < 2**63:
        raise InvalidArgument(f"ravel_multi_index: expected coordinates and a mode for each axis of a valid {shape}")
    axes = list(zip(map(integers, tensors(*multi_index)), shape, modes, strict=True))
    flat = xp.zeros((), xp.int64, device=device_of(multi_index))
    for x, length, rule in axes if letter(order, "CF") == "C" else axes[::-1]:
        if rule == "raise" or not length:
            x = checked(x, (x >= 0) & (x < length), f"ravel_multi_index: a coordinate is out of range for {shape}")
        flat = flat * length + confined(x, length or 1, rule)
    return flat


def unravel_index(indices: Operand, shape: ShapeLike, order: str = "C") -> tuple[Tensor, ...]:
    """The coordinates along each axis, from positions in a flattened tensor of `shape`."""
    if device_of(indices) is None:
        return tuple(tensors(*np.unravel_index(indices, shape, order)))  # type: ignore[call-overload]
    flat, lengths = integers(indices), _INTS.canonical("shape", shape)
    if not lengths and flat.ndim:
        raise InvalidArgument("unravel_index: a shape without axes takes only one position")
    flat = checked(flat, (flat >= 0) & (flat < math.prod(lengths)), f"unravel_index: an index does not fit {lengths}")
    found = coordinates(flat, lengths) if letter(order, "CF") == "C" else coordinates(flat, lengths[::-1])[::-1]
    return found[: len(lengths)]
