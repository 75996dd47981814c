"""The device `torch-cpu`, and what `cuda:N` shares with it. This package's modules give PyTorch NumPy's behaviour."""

import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from types import BuiltinFunctionType
from typing import Any

import numpy as np
import torch

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import Error, LinAlgError, OutOfMemory
from teletensor_protocol.spec import Number, Spec
from teletensor_server.engines import host
from teletensor_server.engines.base import Array, Engine, Namespace
from teletensor_server.engines.torch import agreeing
from teletensor_server.engines.torch.creation import Creation
from teletensor_server.engines.torch.storage import EMULATED, NATIVE
from teletensor_server.engines.torch.teams import Teams
from teletensor_server.errors import EXPLAINERS

_SMALL_ELEMENTS = 2**15
"""Up to here more threads gain nothing, and would go on spinning on cores that a client may need."""


class TorchEngine(Engine):
    library = "torch"
    version = str(torch.__version__)
    dtypes = tuple(NATIVE)
    emulated = tuple(dtype for dtype, native in NATIVE.items() if native in EMULATED)
    negative_strides = fuses = False
    on_host = True

    def __init__(self, name: str, threads: int) -> None:
        self.name = name
        self.device = torch.device("cpu" if name == "torch-cpu" else name)
        self.total_memory = host.total_memory()
        torch.set_num_threads(threads)
        self._teams = Teams(threads)
        warnings.filterwarnings("ignore", "The given NumPy array is not writable|Casting complex values")
        self.xp = Namespace(__name__, agreeing, Creation(self))

    def allocate(self, spec: Spec) -> Array:
        return torch.empty(spec.shape, dtype=NATIVE[spec.dtype], device=self.device)

    def from_host(self, array: HostArray) -> Array:
        if min(array.strides, default=0) < 0 or not array.flags.aligned:
            array = array.copy()
        if array.dtype == dtypes.BFLOAT16:
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)

    def to_host(self, array: Array) -> HostArray:
        if array.dtype == torch.bfloat16:
            return np.asarray(array.view(torch.int16).numpy()).view(dtypes.BFLOAT16)
        return np.asarray(array.numpy(force=True))

    def number(self, value: Number, dtype: DType) -> Array:
        # NumPy decides what fits: PyTorch wraps some integers, and refuses floats that round to infinity.
        return torch.full((), super().number(value, dtype).item(), dtype=NATIVE[dtype], device=self.device)

    def view(self, buffer: Array, offset: int, spec: Spec) -> Array | None:
        if 0 in spec.shape:
            return self.allocate(spec)
        if min(spec.strides, default=0) < 0:
            return None
        if buffer.dtype is not NATIVE[spec.dtype]:
            buffer = self.raw_bytes(buffer)[: buffer.nbytes - buffer.nbytes % spec.dtype.itemsize].view(
                NATIVE[spec.dtype]
            )
        return buffer.as_strided(spec.shape, spec.strides, offset)

    def gather(self, buffer: Array, offset: int, spec: Spec) -> Array:
        mirror, flipped = self._mirror(buffer, offset, spec)
        return mirror.flip(flipped) if flipped else mirror

    def scatter(self, buffer: Array, offset: int, spec: Spec, values: Array) -> None:
        mirror, flipped = self._mirror(buffer, offset, spec)
        mirror.copy_(values.expand(spec.shape).flip(flipped) if flipped else values)

    def _mirror(self, buffer: Array, offset: int, spec: Spec) -> tuple[Array, list[int]]:
        """PyTorch has no negative strides: the same elements with those axes reversed, and the axes."""
        flipped = [axis for axis, stride in enumerate(spec.strides) if stride < 0]
        offset += sum((spec.shape[axis] - 1) * spec.strides[axis] for axis in flipped)
        return self.view(buffer, offset, spec._replace(strides=tuple(map(abs, spec.strides)))), flipped

    def own(self, result: Array, dtype: DType, operands: Sequence[Array]) -> Array:
        storage = result.untyped_storage()
        address = storage.data_ptr()
        if (
            result.dtype == NATIVE[dtype]
            and result.is_contiguous()
            and storage.nbytes() == result.nbytes
            and not (result.is_conj() or result.is_neg())
            and not any(isinstance(x, torch.Tensor) and x.untyped_storage().data_ptr() == address for x in operands)
        ):
            return result
        return torch.empty(result.shape, dtype=NATIVE[dtype], device=self.device).copy_(result)

    def has_views(self, buffer: Array) -> bool:
        own = 2 + (buffer._base is not None)  # The buffer, Python's object for its storage, and what it is a view of.
        storage = buffer.untyped_storage()
        return bool(torch._C._storage_Use_Count(storage._cdata) > own)

    def raw_bytes(self, buffer: Array) -> Array:
        return buffer.as_strided((buffer.numel(),), (1,)).view(torch.uint8)

    def takes_out(self, primitive: Callable[..., Array]) -> bool:
        return isinstance(primitive, BuiltinFunctionType)

    def tuned(self, kernel: Callable[..., Any], specs: Iterable[Spec | None]) -> Callable[..., Any]:
        is_small = self.on_host and sum(spec.size for spec in specs if spec) <= _SMALL_ELEMENTS
        return self._teams.alone(kernel) if is_small else kernel

    def rest(self) -> None:
        self._teams.dismiss()


def _explain(error: Exception) -> Error | None:
    text = str(error) if isinstance(error, RuntimeError) else ""
    if "DefaultCPUAllocator" in text:
        return OutOfMemory("the machine has run out of memory")
    # The libraries under PyTorch allocate too, and their errors have no class.
    if isinstance(error, torch.OutOfMemoryError) or re.search("CUDA error: out of memory|_STATUS_.*ALLOC", text):
        return OutOfMemory("the GPU has run out of memory within its limit; other programs may be using it")
    if isinstance(error, torch.linalg.LinAlgError):  # type: ignore[attr-defined]
        return LinAlgError(text)
    return None


EXPLAINERS.append(_explain)
