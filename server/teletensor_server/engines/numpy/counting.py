"""Primitives that search, and that find a rank without sorting."""

import numpy as np

from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, packed

__all__ = ["kth_largest", "searchsorted"]

searchsorted = allocates(packed)(np.searchsorted)


def kth_largest(x: Array, k: int) -> Array:
    """Along the last axis, which keeps a length of 1. It counts from 1, and NaN is the largest of all."""
    return np.partition(x, -k)[..., -k, None].copy()
