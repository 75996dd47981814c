"""Primitives for products of matrices."""

import math

import numpy as np

from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.engines.numpy.linalg import BRIEF_WORK, FEW_RESULTS
from teletensor_server.engines.scratch import allocates
from teletensor_server.engines.summation import (
    DOT_RUN,
    DOUBLE,
    LONG_RUN,
    partial_products,
    product_shape,
    totals_of_parts,
)

__all__ = ["matmul"]

_SHORT_DOT = 32


def _packed_matrices(*operands: Spec) -> int:
    """BLAS needs a stride of 1."""
    copied = [x for x in operands if 1 not in x.strides[-2:] or 0 in x.strides]
    return sum(math.prod(x.shape[-2:]) * x.dtype.itemsize for x in copied) + totals_of_parts(*operands)


@allocates(_packed_matrices)
def matmul(x1: Array, x2: Array) -> Array:
    """A long product with few results is summed from parts: for accuracy, and so that other threads get the GIL."""
    inner = x1.shape[-1]
    if inner <= _SHORT_DOT and x1.ndim == x2.ndim == 3 and x1.shape[1] == x2.shape[2] == 1 and x1.dtype.char in "fd":
        return np.einsum("...j,...j->...", x1[:, 0], x2[..., 0])[:, None, None]  # `matmul` would call BLAS for each.
    if inner <= LONG_RUN and x1.size and x2.size:
        return np.matmul(x1, x2)
    shape = product_shape(x1.shape, x2.shape)
    count = math.prod(shape)
    if not count:  # NumPy would still loop over the batch.
        return np.empty(shape, x1.dtype)
    if x1.dtype in DOUBLE and count <= inner:
        step = DOT_RUN if x1.strides == x2.strides == (x1.itemsize,) else LONG_RUN
        return sum(partial_products(np.matmul, x1, x2, step), np.zeros(shape, DOUBLE[x1.dtype])).astype(x1.dtype)
    if count > FEW_RESULTS or not inner:
        return np.matmul(x1, x2)
    return sum(partial_products(np.matmul, x1, x2, BRIEF_WORK // count), np.zeros(shape, x1.dtype))
