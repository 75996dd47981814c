"""Functions that call the user's. They hand it tensors, but for `vectorize`."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

import teletensor._ops as xp
from teletensor._core import fallbacks
from teletensor._core.tensor import Operand, Tensor
from teletensor._numpy.common import device_of, tensor
from teletensor._numpy.grids import dense_indices
from teletensor._numpy.layouts import device_for
from teletensor._ops.indexing import write_at
from teletensor_protocol.attributes import Ints
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.indexing import SET_SUBTENSOR
from teletensor_protocol.spec import normalize_axis

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize"]


def apply_along_axis(func1d: Callable[..., Any], axis: int, arr: Operand, *args: Any, **kwargs: Any) -> Tensor:
    """Call `func1d` with each line along `axis`. The axes of its results take the place of that one."""
    x = tensor(arr)
    axis = normalize_axis(axis, x.ndim)
    lines = xp.moveaxis(x, axis, -1)
    others = lines.shape[:-1]
    if 0 in others:
        raise InvalidArgument(f"apply_along_axis: shape {x.shape} has no line along axis {axis}")
    # A function may give the same tensor each time, with other values.
    results = [xp.copy(tensor(func1d(lines[(*i, ...)], *args, **kwargs), beside=x)) for i in np.ndindex(others)]
    dtype, shape = results[0].dtype, results[0].shape
    parts = [y if (y.dtype, y.shape) == (dtype, shape) else xp.full(shape, y, dtype) for y in results]
    joined = xp.reshape(xp.stack(parts), (*others, *shape))
    return xp.moveaxis(joined, tuple(range(len(others), joined.ndim)), tuple(range(axis, axis + len(shape))))


def apply_over_axes(func: Callable[[Tensor, int], Any], a: Operand, axes: int | Sequence[int]) -> Tensor:
    """Call `func(a, axis)` for each axis in turn, on the last result. An axis that it drops is put back."""
    x = tensor(a)
    for given in Ints().canonical("axes", axes):
        axis = normalize_axis(given, x.ndim)
        result = tensor(func(x, axis), beside=x)
        if x.ndim - result.ndim not in (0, 1):
            raise InvalidArgument(f"apply_over_axes: the function gave shape {result.shape} for shape {x.shape}")
        x = result if result.ndim == x.ndim else xp.expand_dims(result, axis)
    return x


def piecewise(x: Operand, condlist: Any, funclist: Sequence[Any], *args: Any, **kw: Any) -> Tensor:
    """Where each condition is true, its number, or its function of those elements, for which this waits.

    A later condition wins. One more entry in `funclist` is for the remaining places, which otherwise are zero.
    """
    x = tensor(x, beside=condlist)
    masks = tensor(condlist, xp.bool, beside=x)
    conditions = [masks] if not masks.ndim or (masks.ndim == 1 and x.ndim) else list(masks)
    if len(funclist) == len(conditions) + 1:
        conditions.append(~xp.any(xp.stack(conditions), 0))
    if len(funclist) != len(conditions):
        raise InvalidArgument(f"piecewise: {len(funclist)} functions do not fit {len(conditions)} conditions")
    result = xp.zeros_like(x)
    for mask, piece in zip(conditions, funclist, strict=True):
        if callable(piece):
            if not (chosen := x[mask]).size:
                continue
            piece = piece(chosen, *args, **kw)
        result = write_at(SET_SUBTENSOR, result, mask, piece)
    return result


def fromfunction(
    function: Callable[..., Any], shape: Sequence[int], *, dtype: DTypeLike = float, like: Any = None, **kwargs: Any
) -> Any:
    """What `function` gives for the coordinates of all the elements: one tensor of `shape` for each axis."""
    return function(*dense_indices(shape, dtype, device_for(like)), **kwargs)


class vectorize(np.vectorize):
    """`numpy.vectorize`. It downloads the operands, which counts as a fallback, and uploads the results."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        device = device_of(*args, *kwargs.values())
        if device is not None:
            fallbacks.count(device.session, "numpy.vectorize", warn=False)

        def downloaded(x: Any) -> Any:
            return np.asarray(x) if isinstance(x, Tensor) else x

        def uploaded(y: Any) -> Any:
            return xp.asarray(y, device=device) if isinstance(y, np.ndarray) and y.dtype.kind in "biufc" else y

        results = super().__call__(*map(downloaded, args), **{name: downloaded(x) for name, x in kwargs.items()})
        return tuple(map(uploaded, results)) if isinstance(results, tuple) else uploaded(results)
