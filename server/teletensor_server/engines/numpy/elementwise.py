"""Element-wise primitives that NumPy lacks, or has in another form."""

import numpy as np

from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates, copies

__all__ = ["complex_of", "imag", "round", "rsqrt"]

round = allocates(copies(1))(np.round)


def imag(x: Array) -> Array:
    """NumPy's own zeros are read-only, and would have to be copied."""
    return x.imag if np.iscomplexobj(x) else np.zeros_like(x)


@allocates(copies(1))
def rsqrt(x: Array) -> Array:
    return 1 / np.sqrt(x)


def complex_of(real: Array, imag: Array) -> Array:
    """From parts of one shape. `real + 1j * imag` would spread an infinity in one part to the other as NaN."""
    result = np.empty(np.shape(real), np.result_type(real, np.complex64))
    result.real, result.imag = real, imag
    return result
