"""Primitives that reduce axes. PyTorch reads an empty tuple of axes as all of them, and NumPy as none."""

import builtins
import math
from typing import Any, TypeAlias

import torch

from teletensor_protocol.dtypes import DType
from teletensor_protocol.ops.rules import reduced_shape
from teletensor_protocol.spec import Shape, Spec, normalize_axes
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, copies, packed
from teletensor_server.engines.summation import DOUBLE, RUN
from teletensor_server.engines.torch.storage import dtype_of, native

__all__ = ["all", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "max", "mean", "min", "prod", "sum"]

Axes: TypeAlias = int | tuple[int, ...] | None


def _converted_copy(x: Spec, axis: Axes, dtype: DType) -> int:
    """PyTorch converts the whole operand before it reduces."""
    return x.size * dtype.itemsize * (x.dtype != dtype)


def _partial_sums(x: Spec, axis: Shape, dtype: DType) -> int:
    lengths = [x.shape[position] for position in axis]
    staged = dtype in DOUBLE and len(axis) > 1 and math.prod(lengths) > RUN
    return _converted_copy(x, axis, dtype) + (2 * x.size // builtins.max(lengths) * dtype.itemsize if staged else 0)


def _first_stage(x: Array, axes: list[int]) -> list[int]:
    """The longest axis; or the last ones, which count as one and are the quickest."""
    last = [axis for axis in axes if x.is_contiguous() and set(range(axis, x.ndim)) <= set(axes)]
    return builtins.max(last, *([axis] for axis in axes), key=lambda group: math.prod(map(x.size, group)))


@allocates(_partial_sums)
def sum(x: Array, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    dtype = None if dtype is None else native(dtype)
    if axis == ():
        return x[None].sum(0, dtype=dtype)
    if x.numel() > RUN and not isinstance(axis, int) and dtype_of(x) in DOUBLE and x.is_cpu:
        axes = sorted(normalize_axes(axis, x.ndim))
        is_one_axis = len(axes) == 1 or (x.is_contiguous() and axes[-1] - axes[0] == len(axes) - 1)
        if not is_one_axis and math.prod(x.shape[position] for position in axes) > RUN:
            # PyTorch adds in a cascade along one axis, but in sequence along the others.
            return sum(x.sum(_first_stage(x, axes), keepdim=True, dtype=dtype), axis, dtype, keepdims)
    return x.sum(axis, keepdim=keepdims, dtype=dtype)


def _partial_products(x: Spec, axis: Shape, dtype: DType) -> int:
    is_long = math.prod(x.shape[position] for position in axis) > RUN
    return 2 * x.size * (DOUBLE.get(dtype, dtype) if is_long else dtype).itemsize


@allocates(_partial_products)
def prod(x: Array, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    axes = normalize_axes((axis,) if isinstance(axis, int) else axis, x.ndim)
    wanted = working = x.dtype if dtype is None else native(dtype)
    if math.prod(x.shape[position] for position in axes) > RUN and wanted in (torch.float32, torch.complex64):
        working = torch.promote_types(wanted, torch.float64)
    # PyTorch multiplies along one axis at a time.
    product = x[None]
    for position in axes or (-1,):
        product = product.prod(position + 1, keepdim=True, dtype=working)
    return product.reshape(reduced_shape(x.shape, axes, keepdims)).to(wanted)


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    dtype = None if dtype is None else native(dtype)
    return (x.reshape(-1) if axis is None else x).cumsum(axis or 0, dtype=dtype)


def cumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    dtype = None if dtype is None else native(dtype)
    return (x.reshape(-1) if axis is None else x).cumprod(axis or 0, dtype=dtype)


@allocates(copies(plus=8))
def count_nonzero(x: Array) -> Array:
    return x.count_nonzero()


@allocates(_partial_sums)
def mean(x: Array, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    total = sum(x, axis, dtype, keepdims)
    return total.div_(x.numel() // (total.numel() or 1))


def max(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return x if axis == () else x.amax(() if axis is None else axis, keepdims)


def min(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return x if axis == () else x.amin(() if axis is None else axis, keepdims)


def any(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return x.bool() if axis == () else torch.any(x.bool(), axis, keepdims)


def all(x: Array, axis: Axes = None, keepdims: bool = False) -> Array:
    return x.bool() if axis == () else torch.all(x.bool(), axis, keepdims)


@allocates(lambda x, axis: packed(x))
def argmax(x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    return (x.view(torch.uint8) if x.dtype == torch.bool else x).argmax(axis, keepdims)


@allocates(lambda x, axis: packed(x))
def argmin(x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
    return (x.view(torch.uint8) if x.dtype == torch.bool else x).argmin(axis, keepdims)
