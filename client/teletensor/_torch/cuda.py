"""For `teletensor run`: makes "cuda" mean the server's GPUs, or on a server without any, its default device."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace
from typing import Any

import torch

from teletensor._core.session import Session
from teletensor._torch import backend, devices, private, storage
from teletensor._torch.private import NAME, patch
from teletensor_protocol.errors import InvalidArgument

_CAPABILITY = (8, 0)
"""Programs ask for it to learn whether they may use bfloat16, which every device has."""


class Cuda:
    """Each public method takes the place of the function of its name in `torch.cuda`."""

    def __init__(self, session: Session) -> None:
        self._gpus = [device for device in session.devices() if device.name.startswith("cuda")] or [session.device()]
        session._default = self._gpus[0]
        self._places = list(map(devices.device, self._gpus))
        self._current = 0

    def _index(self, device: Any) -> int:
        if isinstance(device, str | torch.device):
            device = torch.device(device)
            device = self._places.index(device) if device in self._places else device.index
        if device is not None and not 0 <= device < len(self._gpus):
            raise InvalidArgument(f"there is no cuda:{device}; the server has {len(self._gpus)} such devices")
        return self._current if device is None else int(device)

    def _place(self, device: Any) -> torch.device:
        return self._places[self._index(device)]

    def _translated(self, device: Any) -> Any:
        """Anything but a CUDA device stays as it is."""
        if isinstance(device, str) and device.partition(":")[0] == "cuda":
            return self._place(device)
        return self._place(device) if type(device) is torch.device and device.type == "cuda" else device

    def is_available(self) -> bool:
        return True

    is_initialized = is_available

    def is_bf16_supported(self, including_emulation: bool = True) -> bool:
        return True

    def is_current_stream_capturing(self) -> bool:
        return False

    def device_count(self) -> int:
        return len(self._gpus)

    def current_device(self) -> int:
        return self._current

    def set_device(self, device: Any) -> None:
        if not (isinstance(device, int) and device < 0):
            self._current = self._index(device)

    @contextmanager
    def device(self, device: Any) -> Iterator[None]:
        before = self._current
        self.set_device(device)
        try:
            yield
        finally:
            self._current = before

    def synchronize(self, device: Any = None) -> None:
        backend.synchronize(self._place(device))

    def get_device_name(self, device: Any = None) -> str:
        gpu = self._gpus[self._index(device)]
        return f"{gpu.name} at {gpu.session.address}"

    def get_device_capability(self, device: Any = None) -> tuple[int, int]:
        return _CAPABILITY

    def get_device_properties(self, device: Any = None) -> SimpleNamespace:
        name, total = self.get_device_name(device), self.mem_get_info(device)[1]
        return SimpleNamespace(name=name, total_memory=total, major=_CAPABILITY[0], minor=_CAPABILITY[1])

    def mem_get_info(self, device: Any = None) -> tuple[int, int]:
        return backend.mem_get_info(self._place(device))

    def memory_allocated(self, device: Any = None) -> int:
        return backend.memory_allocated(self._place(device))

    memory_reserved = memory_allocated

    def max_memory_allocated(self, device: Any = None) -> int:
        return backend.max_memory_allocated(self._place(device))

    max_memory_reserved = max_memory_allocated

    def reset_peak_memory_stats(self, device: Any = None) -> None:
        backend.reset_peak_memory_stats(self._place(device))

    reset_max_memory_allocated = reset_peak_memory_stats

    empty_cache = init = ipc_collect = staticmethod(backend.empty_cache)

    def manual_seed(self, seed: int) -> None:
        backend.manual_seed_all(seed)

    manual_seed_all = manual_seed

    def get_rng_state(self, device: Any = None) -> torch.Tensor:
        return backend.get_rng_state(self._place(device)).cpu()

    def set_rng_state(self, new_state: torch.Tensor, device: Any = None) -> None:
        backend.set_rng_state(new_state, self._place(device))

    def get_rng_state_all(self) -> list[torch.Tensor]:
        return list(map(self.get_rng_state, self._places))

    def set_rng_state_all(self, new_states: list[torch.Tensor]) -> None:
        for place, state in zip(self._places, new_states, strict=False):
            self.set_rng_state(state, place)

    def current_stream(self, device: Any = None) -> "Stream":
        return Stream()

    default_stream = current_stream

    def stream(self, stream: Any) -> nullcontext[None]:
        return nullcontext()


class Stream(nullcontext[None]):
    """A session runs its ops in order, so all streams are one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__()

    def wait_stream(self, other: Any) -> None:
        """It has."""

    wait_event = wait_stream

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def record_event(self, event: "Event | None" = None) -> "Event":
        (event := event or Event()).record()
        return event


class Event:
    """One with timing waits when it is recorded, and goes by the client's clock."""

    def __init__(self, enable_timing: bool = False, *args: Any, **kwargs: Any) -> None:
        self._is_timed, self._seconds = enable_timing, float("nan")

    def record(self, stream: Any = None) -> None:
        if self._is_timed:
            self.synchronize()
            self._seconds = time.perf_counter()

    def wait(self, stream: Any = None) -> None:
        """Later ops come after it anyway."""

    def synchronize(self) -> None:
        torch.cuda.synchronize()

    def query(self) -> bool:
        self.synchronize()
        return True

    def elapsed_time(self, end_event: "Event") -> float:
        return (end_event._seconds - self._seconds) * 1000


def stand_in_for_cuda(session: Session) -> None:
    cuda = Cuda(session)

    def translating(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if type(kwargs.get("device")) is int:
            kwargs["device"] = cuda._place(kwargs["device"])
        kwargs.pop("pin_memory", None)
        return original(*map(cuda._translated, args), **{name: cuda._translated(x) for name, x in kwargs.items()})

    def moving(original: Callable[..., Any], t: torch.Tensor, *args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is int:
            args = cuda._place(args[0]), *args[1:]
        return translating(original, t, *args, **kwargs)

    def to_cuda(_: Any, t: torch.Tensor, device: Any = None, non_blocking: bool = False, **kwargs: Any) -> Any:
        return t.to(cuda._place(device), **kwargs)

    def renaming(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        def rename(x: Any) -> Any:
            return NAME if isinstance(x, str) and x.partition(":")[0] == "cuda" else x

        return original(*map(rename, args), **{name: rename(x) for name, x in kwargs.items()})

    def restore(held: Any, location: str) -> Any:
        return held.to(device=cuda._place(location)) if location.startswith("cuda") else None

    for owner, name in private.takers_of_devices():
        patch(owner, name, translating)
    patch(torch.Tensor, "to", moving)
    patch(torch.Tensor, "cuda", to_cuda)
    patch(torch.Tensor, "record_stream", lambda *_: None)
    patch(torch.autocast, "__init__", renaming)
    patch(torch.amp.GradScaler, "__init__", lambda f, self, device="cuda", *a, **k: renaming(f, self, device, *a, **k))
    patch(torch, "is_autocast_enabled", lambda f, device_type="cuda": renaming(f, device_type))
    patch(torch, "get_autocast_dtype", renaming)
    patch(torch, "get_autocast_gpu_dtype", lambda _: torch.get_autocast_dtype(NAME))
    replacements = {name: getattr(cuda, name) for name in vars(Cuda) if not name.startswith("_")}
    for name, replacement in (replacements | {"Event": Event, "Stream": Stream}).items():
        for module in (torch.cuda, torch.cuda.random, torch.cuda.memory):
            if hasattr(module, name):
                setattr(module, name, replacement)
    torch.Tensor.is_cuda = property(storage.is_ours)  # type: ignore[assignment]
    torch.Generator = _Generator  # type: ignore[misc]
    torch.serialization.register_package(0, lambda _: None, restore)
    private.refuse_real_cuda()


class _AnyGenerator(type(torch.Generator)):  # type: ignore[misc]
    def __instancecheck__(cls, x: object) -> bool:
        return isinstance(x, cls.__base__)


class _Generator(torch.Generator, metaclass=_AnyGenerator):
    """A generator of the CPU's serves the device too."""

    def __new__(cls, device: Any = "cpu") -> Any:
        return cls.__base__()
