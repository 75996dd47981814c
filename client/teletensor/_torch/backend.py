"""`torch.teletensor`: what `torch.cuda` is to CUDA. A device is an index, a name or a `torch.device`."""

from contextlib import nullcontext
from typing import Any

import torch

from teletensor._core.dispatch import apply
from teletensor._core.handle import Device
from teletensor._core.session import Session
from teletensor._ops import random
from teletensor._torch import devices, storage
from teletensor._torch.private import NAME
from teletensor_protocol.ops.random import SEED
from teletensor_protocol.v1.service_pb2 import DeviceInfo, GetServerInfoRequest
from teletensor_protocol.v1.service_pb2_grpc import TensorServiceStub

__all__ = [
    "current_device",
    "device_count",
    "get_rng_state",
    "is_available",
    "manual_seed",
    "manual_seed_all",
    "max_memory_allocated",
    "memory_allocated",
    "reset_peak_memory_stats",
    "set_rng_state",
    "synchronize",
]

_initialized = True
"""Without it `torch.utils.checkpoint` would not restore the generator, and dropout's gradient would be wrong."""
_seed: int | None = None


def _ours(device: Any = None) -> Device:
    return devices.ours(torch.device(NAME, device) if isinstance(device, int) else torch.device(device or NAME))


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return bool(devices.in_use())


def _is_in_bad_fork() -> bool:
    return False


def current_device() -> int:
    """The index of the current session's default device."""
    return devices.device().index


def device_count() -> int:
    """One more than the highest index. The devices of the current session are counted, and of those used before."""
    devices.device()
    return 1 + max(place.index for place in devices.in_use())


def device(device: Any) -> nullcontext[None]:
    """PyTorch enters this around calls that already name their device."""
    return nullcontext()


def synchronize(device: Any = None) -> None:
    """Wait for the queued work of the device's session."""
    _ours(device).session.sync()


def memory_allocated(device: Any = None) -> int:
    """The bytes that the tensors of the device's session take. It waits."""
    return _ours(device).session.stats().memory_bytes


def max_memory_allocated(device: Any = None) -> int:
    """The most that the device's session has taken at once, with the ops' scratch space. It waits."""
    memory = _ours(device).session.memory()
    return max(memory.peak_bytes, memory.memory_bytes)  # The peak leaves out named tensors.


def reset_peak_memory_stats(device: Any = None) -> None:
    """Start `max_memory_allocated` afresh. It waits."""
    _ours(device).session.memory(reset_peak=True)


def mem_get_info(device: Any = None) -> tuple[int, int]:
    """The bytes that are free on the device, and its limit. It waits."""
    synchronize(device)
    ours = _ours(device)
    server = ours._link.retry(lambda: TensorServiceStub(ours._link.channel).GetServerInfo(GetServerInfoRequest()))
    info: DeviceInfo = next(info for info in server.devices if info.name == ours.name)
    return info.memory_limit_bytes - info.memory_used_bytes, info.memory_limit_bytes


def empty_cache(*_: Any) -> None:
    """The server looks after its memory."""


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


def manual_seed_all(seed: int) -> None:
    """Seed every session, also those that are first used later. `torch.manual_seed` calls it, and it opens none."""
    global _seed
    _seed = int(seed) % 2**64
    for session in {known.session for known in devices.in_use().values()}:
        _apply_seed(session)


manual_seed = manual_seed_all


def _apply_seed(session: Session) -> None:
    if _seed is not None:
        apply(SEED, _seed, device=session.device())


devices.on_first_use.append(_apply_seed)


def get_rng_state(device: Any = None) -> torch.Tensor:
    """The generator's state. Unlike CUDA's it is a tensor on the device, so that getting it does not wait."""
    return storage.to_torch(random.get_state(_ours(device)))


def set_rng_state(new_state: torch.Tensor, device: Any = None) -> None:
    random.set_state(storage.from_torch(new_state) if storage.is_ours(new_state) else new_state, _ours(device))
