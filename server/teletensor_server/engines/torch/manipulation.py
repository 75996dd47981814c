"""Primitives that rearrange elements."""

from collections.abc import Sequence

import torch

from teletensor_server.engines.base import Array

__all__ = ["concat", "flip", "nonzero"]


def concat(arrays: Sequence[Array], axis: int | None = 0) -> Array:
    return torch.cat([x.reshape(-1) for x in arrays]) if axis is None else torch.cat(list(arrays), axis)


def nonzero(x: Array) -> tuple[Array, ...]:
    return torch.nonzero(x, as_tuple=True)


def flip(x: Array, axis: int) -> Array:
    """A copy, unlike NumPy's."""
    return x.flip(axis)
