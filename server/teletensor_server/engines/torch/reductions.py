"""Primitives that reduce axes. PyTorch reads an empty tuple of axes as all of them, and NumPy as none."""

from typing import Any, TypeAlias

import torch

from teletensor_protocol.dtypes import DType
from teletensor_protocol.ops.rules import reduced_shape
from teletensor_protocol.spec import Spec, normalize_axes
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, copies, packed
from teletensor_server.engines.torch.storage import native

__all__ = ["all", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum", "max", "mean", "min", "prod", "sum"]

Axes: TypeAlias = int | tuple[int, ...] | None


def _converted_copy(x: Spec, axis: Axes, dtype: DType) -> int:
    """PyTorch converts the whole operand before it reduces."""
    return x.size * dtype.itemsize * (x.dtype != dtype)


@allocates(_converted_copy)
def sum(x: Array, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    dtype = None if dtype is None else native(dtype)
    return x[None].sum(0, dtype=dtype) if axis == () else x.sum(axis, keepdim=keepdims, dtype=dtype)


@allocates(lambda x, axis, dtype: 2 * x.size * dtype.itemsize)
def prod(x: Array, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    dtype = None if dtype is None else native(dtype)
    axes = normalize_axes((axis,) if isinstance(axis, int) else axis, x.ndim)
    # PyTorch multiplies along one axis at a time.
    product = x[None]
    for position in axes or (-1,):
        product = product.prod(position + 1, keepdim=True, dtype=dtype)
    return product.reshape(reduced_shape(x.shape, axes, keepdims))


def cumsum(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    dtype = None if dtype is None else native(dtype)
    return (x.reshape(-1) if axis is None else x).cumsum(axis or 0, dtype=dtype)


def cumprod(x: Array, axis: int | None = None, dtype: Any = None) -> Array:
    dtype = None if dtype is None else native(dtype)
    return (x.reshape(-1) if axis is None else x).cumprod(axis or 0, dtype=dtype)


@allocates(copies(plus=8))
def count_nonzero(x: Array) -> Array:
    return x.count_nonzero()


@allocates(_converted_copy)
def mean(x: Array, axis: Axes = None, dtype: Any = None, keepdims: bool = False) -> Array:
    dtype = None if dtype is None else native(dtype)
    return x[None].mean(0, dtype=dtype) if axis == () else x.mean(axis, keepdim=keepdims, dtype=dtype)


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
