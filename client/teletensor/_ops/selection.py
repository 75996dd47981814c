"""Functions that pick along one axis. They copy, and never wait."""

import math
from typing import Any

import numpy as np

import teletensor._ops as xp
from teletensor._core.dispatch import apply, shape_of
from teletensor._core.tensor import Operand, Tensor
from teletensor._ops.gradients import Sparse, gradient
from teletensor._ops.indexing import check_range, encode_index
from teletensor_protocol.errors import OutOfRange
from teletensor_protocol.op import Op
from teletensor_protocol.ops import selection as ops


def take(x: Operand, indices: Operand, /, axis: int | None = None) -> Tensor:
    """The slices at `indices` along `axis`; with None, the elements at those row-major positions."""
    if isinstance(indices, list | tuple) and not indices:
        indices = np.zeros(0, np.int64)
    taken = apply(ops.TAKE, x, indices, axis=axis)
    _check_indices(ops.TAKE, x, indices, axis)
    return taken


@gradient(ops.TAKE, keeps="indices", takes_complex=True)
def _take_gradient(g: Tensor, out: Tensor, x: Tensor, indices: Any, *, axis: int | None) -> Sparse:
    if axis is None:
        return Sparse(g, "$2", [indices], flat=x.ndim != 1)
    return Sparse(g, ":," * (axis % x.ndim) + "$2", [indices])


def take_along_axis(x: Operand, indices: Operand, /, axis: int = -1) -> Tensor:
    """From each line of `x` along `axis`, the elements that the same line of `indices` names."""
    taken = apply(ops.TAKE_ALONG_AXIS, x, indices, axis=axis)
    _check_indices(ops.TAKE_ALONG_AXIS, x, indices, axis)
    return taken


@gradient(ops.TAKE_ALONG_AXIS, keeps="indices", takes_complex=True)
def _take_along_axis_gradient(g: Tensor, out: Tensor, x: Tensor, indices: Tensor, *, axis: int) -> Sparse:
    return Sparse(g, *encode_index(x, index_along_axis(indices, x, axis), first=2))


def index_along_axis(indices: Tensor, x: Tensor, axis: int) -> tuple[Tensor, ...]:
    """The index that picks from `x` what `take_along_axis` does."""

    def counting(position: int) -> Tensor:
        return xp.arange(x.shape[position], device=x.device).reshape(-1, *[1] * (x.ndim - 1 - position))

    return tuple(indices if position == axis % x.ndim else counting(position) for position in range(x.ndim))


def dynamic_slice(x: Operand, start: Operand, size: int, axis: int = 0) -> Tensor:
    """A copy of `size` slices along `axis`, from `start`, which may be a 0-d tensor.

    A negative start counts back from the end. A window that does not fit raises `IndexError`.
    """
    part = apply(ops.DYNAMIC_SLICE, x, start, size=size, axis=axis)
    _check_start(ops.DYNAMIC_SLICE, x, start, part, axis)
    return part


@gradient(ops.DYNAMIC_SLICE, keeps="start", takes_complex=True)
def _dynamic_slice_gradient(g: Tensor, out: Tensor, x: Tensor, start: Any, *, axis: int, size: int) -> Sparse | None:
    start = xp.asarray(start, xp.int64, device=g.device)
    start = xp.where(start < 0, start + x.shape[axis], start)
    return Sparse(g, ":," * (axis % x.ndim) + f"$2#{size}:1", [start]) if size else None


def dynamic_update_slice(x: Operand, value: Operand, start: Operand, axis: int = 0) -> Tensor:
    """A copy of `x` with `value` in place of the slices along `axis` from `start`, which may be a 0-d tensor.

    A negative start counts back from the end. A window that does not fit raises `IndexError`.
    """
    updated = apply(ops.DYNAMIC_UPDATE_SLICE, x, value, start, axis=axis)
    _check_start(ops.DYNAMIC_UPDATE_SLICE, x, start, value, axis)
    return updated


@gradient(ops.DYNAMIC_UPDATE_SLICE, keeps="start", takes_complex=True)
def _dynamic_update_slice_gradient(g: Tensor, out: Tensor, x: Tensor, value: Tensor, start: Any, *, axis: int) -> Any:
    return (
        lambda: dynamic_update_slice(g, xp.zeros_like(value), start, axis),
        lambda: dynamic_slice(g, start, value.shape[axis], axis),
    )


def _check_indices(op: Op, x: Any, indices: Operand, axis: int | None) -> None:
    """Indices that are known here are refused on the calling line. The op's rule has passed all the rest."""
    if not isinstance(indices, Tensor) and (known := np.asarray(indices)).size:
        try:
            check_range(known, math.prod(shape_of(x)) if axis is None else shape_of(x)[axis])
        except OutOfRange as error:
            raise op.blame(error) from None


def _check_start(op: Op, x: Any, start: Operand, part: Any, axis: int) -> None:
    """The same for the start of a window."""
    if isinstance(start, int | np.integer):
        try:
            ops.window(int(start), shape_of(part)[axis], shape_of(x)[axis])
        except OutOfRange as error:
            raise op.blame(error) from None
