"""The `cpu` device. Its primitives are NumPy's own, but for those that this package's modules replace."""

import sys
from collections.abc import Callable, Sequence

import numpy as np
import scipy.linalg  # noqa: F401  Its BLAS must be loaded for the limit on threads to reach it.
import threadpoolctl

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.spec import Spec
from teletensor_server.engines import host
from teletensor_server.engines.base import Array, Engine, Namespace


class NumpyEngine(Engine):
    name = "cpu"
    library = "numpy"
    version = np.__version__
    dtypes = dtypes.ALL
    on_host = negative_strides = fuses = True

    def __init__(self, threads: int) -> None:
        threadpoolctl.threadpool_limits(threads)
        self.total_memory = host.total_memory()
        self.xp = Namespace(__name__, np, np.linalg)

    def allocate(self, spec: Spec) -> Array:
        return np.empty(spec.shape, spec.dtype)

    def from_host(self, array: HostArray) -> Array:
        return array

    def to_host(self, array: Array) -> HostArray:
        return np.asarray(array)

    def view(self, buffer: Array, offset: int, spec: Spec) -> Array:
        size = spec.dtype.itemsize
        if 0 in spec.shape:
            return np.empty(spec.shape, spec.dtype)
        return np.ndarray(spec.shape, spec.dtype, buffer, offset * size, [step * size for step in spec.strides])

    def own(self, result: Array, dtype: DType, operands: Sequence[Array]) -> Array:
        result = np.asarray(result, dtype, order="C")
        base = result if result.base is None else result.base
        # A part of something larger would keep all of it alive, uncounted.
        if base is not result and not (type(base) is np.ndarray and base.nbytes == result.nbytes):
            return result.copy()
        for operand in operands:
            if operand is base or getattr(operand, "base", None) is base:
                return result.copy()
        return result if result.flags.writeable else result.copy()

    def has_views(self, buffer: Array) -> bool:
        return buffer.base is not None and sys.getrefcount(buffer.base) > 2

    def raw_bytes(self, buffer: Array) -> Array:
        return buffer.reshape(-1).view(np.uint8)

    def takes_out(self, primitive: Callable[..., Array]) -> bool:
        return isinstance(primitive, np.ufunc)
