"""Long sums in single precision. Added one after another, terms lose their digits to the total as it grows.

So no more than about `RUN` of them are added in that way. More are added in pairs, or in double precision.
"""

import math
from collections.abc import Callable, Iterator

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_protocol.spec import Shape, Spec, broadcast_shapes
from teletensor_server.engines.base import Array

RUN = 2**12
LONG_RUN = 2**14
"""For the libraries' fused kernels and products, which mostly keep several totals."""
DOT_RUN = 2**18
"""For the product of two dense vectors, in which BLAS keeps dozens of totals."""

DOUBLE: dict[DType, DType] = {dtypes.FLOAT32: dtypes.FLOAT64, dtypes.COMPLEX64: dtypes.COMPLEX128}


def runs(length: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, length, step))


def product_shape(left: Shape, right: Shape) -> Shape:
    return *broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:]


def partial_products(matmul: Callable[..., Array], x1: Array, x2: Array, step: int) -> Iterator[Array]:
    """Products over `step` of the inner axis at a time, which add up to the whole."""
    return (matmul(x1[..., run], x2[run] if x2.ndim == 1 else x2[..., run, :]) for run in runs(x1.shape[-1], step))


def totals_of_parts(x1: Spec, x2: Spec) -> int:
    """The bytes that it takes to add up partial products, which is done where the results are fewer than the terms."""
    inner = x1.shape[-1]
    if inner <= LONG_RUN or x1.dtype not in DOUBLE:
        return 0
    count = math.prod(product_shape(x1.shape, x2.shape))
    return 6 * count * x1.dtype.itemsize if count <= inner else 0
