"""The devices `cuda:N`. A process's work goes into one queue on each, in the order in which it comes."""

import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import torch

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array, Engine
from teletensor_server.engines.torch import TorchEngine, staging
from teletensor_server.engines.torch.storage import NATIVE

_SLACK_BYTES = 256 * 2**20
"""What PyTorch may hold beyond the limit: the libraries' workspaces, and blocks that are rounded up."""
_DRIVERS = {"12": 525, "13": 580}
"""The oldest for each major release of CUDA."""


class CudaEngine(TorchEngine):
    emulated = ()
    on_host = False

    def __init__(self, name: str, threads: int, *, allow_tf32: bool) -> None:
        super().__init__(name, threads)
        self.total_memory = _free_bytes(self.device)
        # Convolutions would default to TF32, whose 10 bits do not match the other devices.
        torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allow_tf32
        warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
        self._staging = staging.Staging(self.device)
        self._last_seen = self._last_trimmed = (0, 0)
        """The counts of allocations and of frees."""

    def from_host(self, array: HostArray) -> Array:
        target = self.allocate(Spec.new(array.shape, dtypes.canonical(array.dtype)))
        self.upload(target, array)
        return target

    def upload(self, target: Array, values: HostArray) -> None:
        self._staging.upload(target, super().from_host(values))

    def to_host(self, array: Array) -> HostArray:
        return super().to_host(staging.download(array))

    def reaches(self, other: Engine) -> bool:
        return isinstance(other, CudaEngine)

    def bound(self, limit: int) -> None:
        whole = torch.cuda.get_device_properties(self.device).total_memory
        torch.cuda.set_per_process_memory_fraction(min((limit + _SLACK_BYTES) / whole, 1.0), self.device)

    def trim_if_idle(self) -> None:
        stats = torch.cuda.memory_stats(self.device)
        seen = stats["allocation.all.allocated"], stats["allocation.all.freed"]
        if self._last_trimmed != seen == self._last_seen:
            torch.cuda.empty_cache()
            self._last_trimmed = seen
        self._last_seen = seen

    def trim(self, size: int) -> None:
        if torch.cuda.memory_reserved(self.device) > size + _SLACK_BYTES:
            torch.cuda.empty_cache()

    # These are the calls with which `torch.multiprocessing` shares storage.

    def export(self, buffer: Array) -> Any:
        return buffer.untyped_storage()._share_cuda_()

    def redeem(self, ticket: Any, spec: Spec) -> Array:
        storage = torch.UntypedStorage._new_shared_cuda(*ticket)
        return torch.empty(0, dtype=NATIVE[spec.dtype], device=self.device).set_(storage, 0, spec.shape, spec.strides)

    def withdraw(self, ticket: Any) -> None:
        counter_file, counter = ticket[4:6]
        torch.UntypedStorage._release_ipc_counter_cuda(counter_file, counter)

    def fatal_error(self) -> str | None:
        """After such an error every call to CUDA gives it again."""
        try:
            torch.cuda.current_stream(self.device).query()
        except RuntimeError as error:
            return _first_line(error)
        return None

    def mark(self) -> Callable[[], None]:
        with suppress(RuntimeError):  # Whoever waits will hear of it.
            wait: Callable[[], None] = torch.cuda.current_stream(self.device).record_event().synchronize
            return wait
        return self.synchronize

    def synchronize(self) -> None:
        torch.cuda.synchronize(self.device)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _free_bytes(device: torch.device) -> int:
    """What other programs leave of a GPU, once it has shown that it can compute."""
    build, cuda = f"PyTorch {torch.__version__}", torch.version.cuda
    if not torch.backends.cuda.is_built():
        raise InvalidArgument(f"there is no {device}: {build} is built without CUDA; install a build with it")
    try:
        with warnings.catch_warnings(action="ignore"):
            if 0 < (found := torch.cuda.device_count()) <= device.index:
                raise InvalidArgument(f"there is no {device}: {build} finds {found} CUDA devices")
            (torch.zeros(1, device=device) + 1).item()
            return torch.cuda.mem_get_info(device)[0]
    except RuntimeError as error:
        cause, driver = _first_line(error).partition(". ")[0], _DRIVERS.get(str(cuda).partition(".")[0])
    if "out of memory" in cause:
        remedy = "other programs have filled it"
    elif "no kernel image" in cause:
        remedy = f"install a build of PyTorch for this card; those for CUDA {cuda} do not cover it"
    else:
        needed = f"NVIDIA's driver {driver} or newer" if driver else "NVIDIA's newest driver"
        remedy = f"install {needed}, or a build of PyTorch for an older CUDA than {cuda}"
    raise InvalidArgument(f"{device} cannot be used ({cause}): {remedy}")
