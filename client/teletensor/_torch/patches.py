"""Where PyTorch does not go through its dispatcher, and would crash on storage that holds no bytes, or read it."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from teletensor._core import session
from teletensor._torch import backend, devices, private, storage
from teletensor._torch.lowering import recipe
from teletensor._torch.private import NAME, aten, patch


def _new_storage(original: Callable[..., Any], kind: type, *args: Any, **kwargs: Any) -> Any:
    """Serves `torch.load`, `copy.deepcopy` and `storage.to`."""
    if kwargs.get("device") is None or torch.device(kwargs["device"]).type != NAME:
        return original(kind, *args, **kwargs)
    place = devices.device(devices.ours(torch.device(kwargs["device"])))
    source = None if not args or isinstance(args[0], int) else original(kind, *args)
    new = private.new_storage(place, sum(args) if source is None else source.nbytes())
    return new if source is None else new.copy_(source)


def _write_file(original: Callable[..., Any], held: Any, *args: Any) -> Any:
    """Serves `pickle`, and the older format of `torch.save`."""
    return original(held.cpu() if held.device.type == NAME else held, *args)


def _set_from_file(original: Callable[..., Any], held: Any, *args: Any) -> Any:
    if held.device.type != NAME:
        return original(held, *args)
    return held.copy_(original(torch.UntypedStorage(held.nbytes()), *args))


def _text(original: Callable[..., str], t: torch.Tensor, indent: int) -> str:
    """PyTorch would read each element that it shows by itself. This reads them at once, and no others."""
    if not storage.is_ours(t):
        return original(t, indent)
    threshold, edge = private.print_options()
    if t.numel() <= threshold:
        return original(t.cpu(), indent)
    for axis, length in enumerate(t.shape):
        if length > 2 * edge + 1:
            t = t.index_select(axis, torch.as_tensor(np.r_[: edge + 1, length - edge : length], device=t.device))
    with private.printing(threshold=0):
        return original(t.cpu(), indent)


@recipe(aten._pin_memory.default, key="CPU")
def pin_memory(t: torch.Tensor, device: Any = None) -> torch.Tensor:
    """PyTorch pins memory for its accelerator, which is now this device, and to that it makes no difference."""
    return t.clone()


def _named(place: Any) -> Any:
    is_bare = place == NAME if isinstance(place, str) else type(place) is torch.device and place == torch.device(NAME)
    return devices.device() if is_bare else place


def _resolving(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    return original(*map(_named, args), **{name: _named(x) for name, x in kwargs.items()})


def _follow_current_session() -> None:
    """These take a device without an index for index 0, which is the current session's only while there is one."""
    if len(session._open) > 1 and _follow_current_session in session.on_connect:
        session.on_connect.remove(_follow_current_session)
        for owner, name in [(torch.Tensor, "to"), (torch, "tensor"), (torch, "as_tensor"), (torch, "asarray")]:
            patch(owner, name, _resolving)


_ACCELERATOR: dict[str, object] = {
    "synchronize": backend.synchronize,
    "get_memory_info": backend.mem_get_info,
    **dict.fromkeys(("memory_allocated", "memory_reserved"), backend.memory_allocated),
    **dict.fromkeys(("max_memory_allocated", "max_memory_reserved"), backend.max_memory_allocated),
    "reset_peak_memory_stats": backend.reset_peak_memory_stats,
    **dict.fromkeys(("empty_cache", "reset_accumulated_memory_stats"), backend.empty_cache),
}
"""`torch.accelerator` now means this device, but would ask an allocator and a stream that only C++ can supply."""


def apply_all() -> None:
    # Hugging Face would look for compiled kernels for a model's device, and refuse a device that it does not know.
    os.environ.setdefault("USE_HUB_KERNELS", "0")
    for module in (torch.accelerator, torch.accelerator.memory):
        vars(module).update({name: function for name, function in _ACCELERATOR.items() if hasattr(module, name)})
    private.patch_storage(_new_storage, _write_file, _set_from_file)
    private.patch_printing(_text)
    session.on_connect.append(_follow_current_session)
    _follow_current_session()
