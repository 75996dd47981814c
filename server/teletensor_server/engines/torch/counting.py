"""A primitive that finds a rank without sorting."""

import torch

from teletensor_server.engines.base import Array
from teletensor_server.engines.torch.sorting import sortable

__all__ = ["kth_largest"]


def kth_largest(x: Array, k: int) -> Array:
    counted = x.byte() if x.dtype == torch.bool else sortable(x)
    return counted.topk(k).values[..., -1:].to(x.dtype)
