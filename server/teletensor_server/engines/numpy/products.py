"""Primitives for products of matrices."""

import math

import numpy as np

from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.engines.numpy.linalg import BRIEF_WORK, FEW_RESULTS
from teletensor_server.engines.scratch import allocates

__all__ = ["matmul"]


def _packed_matrices(*operands: Spec) -> int:
    """BLAS needs a stride of 1."""
    copied = [x for x in operands if 1 not in x.strides[-2:] or 0 in x.strides]
    return sum(math.prod(x.shape[-2:]) * x.dtype.itemsize for x in copied)


@allocates(_packed_matrices)
def matmul(x1: Array, x2: Array, out: Array | None = None) -> Array:
    """A long product with few results is summed from parts, between which other threads get the GIL."""
    inner = x1.shape[-1]
    if inner * FEW_RESULTS <= BRIEF_WORK and x1.size and x2.size:
        return np.matmul(x1, x2, out)
    shape = (*np.broadcast_shapes(x1.shape[:-2], x2.shape[:-2]), *x1.shape[-2:-1], *x2.shape[1:][-1:])
    count = math.prod(shape)
    if not count:  # NumPy would still loop over the batch.
        return np.empty(shape, x1.dtype) if out is None else out
    if count > FEW_RESULTS or not inner:
        return np.matmul(x1, x2, out)
    step = BRIEF_WORK // count
    parts = (slice(start, start + step) for start in range(0, inner, step))
    products = (np.matmul(x1[..., part], x2[part] if x2.ndim == 1 else x2[..., part, :]) for part in parts)
    total = sum(products, next(products))
    if out is None:
        return total
    out[...] = total
    return out
