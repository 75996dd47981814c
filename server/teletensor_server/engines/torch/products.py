"""Primitives for products of matrices."""

import math

import torch

from teletensor_protocol.spec import Spec, broadcast_shapes
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates
from teletensor_server.engines.summation import DOT_RUN, LONG_RUN, partial_products, product_shape, totals_of_parts
from teletensor_server.engines.torch.storage import is_long_sum

__all__ = ["addmm", "matmul"]


def _packed_batches(x1: Spec, x2: Spec) -> int:
    """BLAS needs a stride of 1, and one axis of batches, spelled out. Bools are multiplied as float32."""
    batch = math.prod(broadcast_shapes(x1.shape[:-2], x2.shape[:-2]))

    def is_copied(x: Spec) -> bool:
        is_spread = batch > 1 and x.ndim > 2 and not (x.is_row_major and math.prod(x.shape[:-2]) == batch)
        return is_spread or 1 not in x.strides[-2:] or 0 in x.strides

    elements = sum(batch * math.prod(x.shape[-2:]) for x in (x1, x2) if is_copied(x))
    if x1.kind == "b":
        elements += x1.size + x2.size + math.prod(product_shape(x1.shape, x2.shape))
    return elements * max(x1.dtype.itemsize, 4) + totals_of_parts(x1, x2)


@allocates(_packed_batches)
def matmul(x1: Array, x2: Array) -> Array:
    if is_long_sum(x1, x1.shape[-1]) and math.prod(product_shape(x1.shape, x2.shape)) <= x1.shape[-1]:
        parts = partial_products(torch.matmul, x1, x2, DOT_RUN if x1.stride() == x2.stride() == (1,) else LONG_RUN)
        return sum(parts, next(parts).to(torch.promote_types(x1.dtype, torch.float64))).to(x1.dtype)
    if x1.is_floating_point() or x1.is_complex():
        return torch.matmul(x1, x2)
    if x1.dtype == torch.bool:
        return torch.matmul(x1.float(), x2.float()) > 0
    # CUDA has no kernel for integers, and no float holds their products exactly.
    return torch.matmul(x1.cpu(), x2.cpu()).to(x1.device)


def addmm(bias: Array, x1: Array, x2: Array, beta: float, alpha: float) -> Array:
    return (torch.addmm if x1.ndim == 2 else torch.baddbmm)(bias, x1, x2, beta=beta, alpha=alpha)
