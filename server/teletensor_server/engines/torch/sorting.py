"""Primitives that sort and search. As in NumPy, NaN comes last, and complex numbers sort by their real parts first."""

import torch

from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, copies

__all__ = ["argsort", "searchsorted", "sort"]


def sortable(x: Array) -> Array:
    """On CUDA, a NaN that has the sign bit would come first."""
    return x if x.is_cpu or not x.is_floating_point() else x.masked_fill(x.isnan(), torch.nan)


@allocates(copies(2, plus=32))
def sort(x: Array, axis: int = -1, stable: bool | None = None) -> Array:
    """PyTorch always sorts positions too."""
    if x.is_complex():
        return x.gather(axis, argsort(x, axis))
    return sortable(x).sort(dim=axis, stable=bool(stable)).values


def argsort(x: Array, axis: int = -1, stable: bool | None = None) -> Array:
    if not x.is_complex():
        return sortable(x).argsort(dim=axis, stable=bool(stable))
    # Stable sorts by each key in turn, the weightiest last. Numbers with a NaN part go behind all others.
    order = sortable(x.imag).argsort(dim=axis, stable=True)
    for key in (sortable(x.real), 2 * x.real.isnan() + x.imag.isnan()):
        order = order.gather(axis, key.gather(axis, order).argsort(dim=axis, stable=True))
    return order


@allocates(lambda x, values: 32 * (x.size + values.size))
def searchsorted(x: Array, values: Array, side: str = "left") -> Array:
    """For real numbers."""
    if x.dtype == torch.bool:
        x, values = x.byte(), values.byte()
    x, values = x.contiguous(), values.contiguous()
    if not x.is_floating_point():
        return torch.searchsorted(x, values, side=side)
    # PyTorch's bisection goes astray where it meets a NaN, so those count as infinity for it.
    numbers = (~x.isnan()).sum()
    found = torch.searchsorted(x.where(~x.isnan(), torch.inf), values, side=side).minimum(numbers)
    return found.where(~values.isnan(), numbers if side == "left" else len(x))
