"""PyTorch moves a module, and saves a checkpoint, one tensor at a time. These patches let them travel together."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch

import teletensor._ops as xp
from teletensor._core import host_data, reading, weights
from teletensor._torch import devices, dtypes, private, storage, strides
from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import DType
from teletensor_protocol.spec import Shape, Spec


class _Thread(threading.local):
    move: "Move | None" = None
    save: "_Save | None" = None


thread = _Thread()


def _order(t: torch.Tensor, memory_format: Any) -> tuple[int, ...]:
    return tuple(strides.order_of(tuple(t.shape), t.stride(), memory_format))


def _back(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def upload(
    tensors: Sequence[torch.Tensor], device: Any, dtype: Any, memory_format: Any, *, are_weights: bool
) -> list[torch.Tensor]:
    def values(t: torch.Tensor, order: tuple[int, ...]) -> HostArray:
        return host_data.host_array(t.detach().permute(order).to(dtype or t.dtype))

    place, orders = devices.ours(device), [_order(t, memory_format) for t in tensors]
    sources = [partial(values, t, order) for t, order in zip(tensors, orders, strict=True)]
    if are_weights:
        specs = [
            Spec.new([t.shape[axis] for axis in order], dtypes.ours(dtype or t.dtype))
            for t, order in zip(tensors, orders, strict=True)
        ]
        uploaded = weights.upload(list(map(weights.Weight, specs, sources)), place)
    else:
        uploaded = [host_data.from_host(source(), None, place) for source in sources]
    return [
        storage.to_torch(x if order == tuple(range(x.ndim)) else xp.permute_dims(x, _back(order)))
        for x, order in zip(uploaded, orders, strict=True)
    ]


def bytes_of(values: torch.Tensor, shape: Shape, dtype: DType) -> HostArray:
    """Through DLPack, since `numpy()` would forbid resizing for good."""
    return np.from_dlpack(values.view(-1).view(torch.uint8)).view(dtype).reshape(shape)


def resolved(values: torch.Tensor, t: torch.Tensor) -> torch.Tensor:
    """What `t` stands for, given the values that it stores."""
    values = values.conj_physical() if t.is_conj() else values
    return -values if t.is_neg() else values


@contextmanager
def _downloading(tensors: Sequence[torch.Tensor]) -> Iterator[Iterator[torch.Tensor]]:
    """Into memory of PyTorch's own, which can be resized and shared."""
    filled: list[torch.Tensor] = []

    def allocate(shape: Shape, dtype: DType) -> HostArray:
        filled.append(torch.empty(shape, dtype=dtypes.THEIRS[dtype], device="cpu"))
        return bytes_of(filled[-1], shape, dtype)

    with reading.in_turn(list(map(storage.remote, tensors)), allocate) as arrays:
        yield (resolved(filled.pop(0), t) for _, t in zip(arrays, tensors, strict=True))


class Move:
    """A module's tensors. When one crosses to or from the CPU, so do all that will be asked to in the same way."""

    def __init__(self, module: torch.nn.Module) -> None:
        tensors = [*module.parameters(), *module.buffers()]
        tensors += [t.grad for t in tensors if t.is_leaf and t.grad is not None]
        self._waiting = {id(t): t for t in tensors if t.layout == torch.strided and private.is_plain(t)}
        self._ready: dict[int, tuple[torch.Tensor, object, torch.Tensor]] = {}

    def take(self, t: torch.Tensor, device: Any, dtype: Any, memory_format: Any) -> torch.Tensor | None:
        if id(t) in self._waiting and not torch.nn.parameter.is_lazy(t):
            alike = [self._waiting.pop(id(x)) for x in [*self._waiting.values()] if _is_alike(x, t, memory_format)]
            if storage.is_ours(t):
                orders = [_order(x, memory_format) for x in alike]
                with _downloading([x.permute(order) for x, order in zip(alike, orders, strict=True)]) as values:
                    moved = [
                        x.permute(_back(o)).to(device, dtype).detach() for x, o in zip(values, orders, strict=True)
                    ]
            else:
                moved = upload(alike, device, dtype, memory_format, are_weights=True)
            self._ready |= {id(x): (x, (device, dtype, memory_format), y) for x, y in zip(alike, moved, strict=True)}
        _, way, result = self._ready.pop(id(t), (None, None, None))
        return result if way == (device, dtype, memory_format) else None


def _is_alike(x: torch.Tensor, t: torch.Tensor, memory_format: Any) -> bool:
    if torch.nn.parameter.is_lazy(x) or (x.device, x.dtype) != (t.device, t.dtype):
        return False
    return memory_format in (None, torch.preserve_format) or x.ndim == t.ndim


def _moving(original: Callable[..., Any], module: torch.nn.Module, *args: Any, **kwargs: Any) -> Any:
    outer = thread.move
    try:
        thread.move = outer or Move(module)
        return original(module, *args, **kwargs)
    finally:
        thread.move = outer


class _Save(ExitStack):
    """`torch.save` meets all storages while it pickles, and only then asks for the values of each."""

    def __init__(self) -> None:
        super().__init__()
        self.met: dict[int, Any] = {}
        self._coming: Iterator[tuple[int, torch.Tensor]] = iter(())
        self._arrived: dict[int, torch.Tensor] = {}

    def take(self, held: Any) -> torch.Tensor | None:
        if held.data_ptr() in self.met:
            met, self.met = self.met, {}
            whole = [private.new_tensor(x, 0, (x.nbytes(),), (1,), torch.uint8) for x in met.values()]
            self._coming = zip(met, self.enter_context(_downloading(whole)), strict=True)
        while held.data_ptr() not in self._arrived and (item := next(self._coming, None)):
            self._arrived[item[0]] = item[1]
        return self._arrived.pop(held.data_ptr(), None)


def _saving(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    outer = thread.save
    try:
        with _Save() as thread.save:
            return original(*args, **kwargs)
    finally:
        thread.save = outer


def _meeting(original: Callable[..., str], held: Any) -> str:
    if thread.save is not None and held.device.type == private.NAME:
        thread.save.met[held.data_ptr()] = held
    return original(held)


def _to_cpu(original: Callable[..., Any], held: Any) -> Any:
    values = thread.save.take(held) if thread.save is not None and held.device.type == private.NAME else None
    return original(held) if values is None else values.untyped_storage()


def apply_all() -> None:
    for name in ("to", "cpu", "cuda"):
        private.patch(torch.nn.Module, name, _moving)
    private.patch(torch.UntypedStorage, "cpu", _to_cpu)
    private.patch_saving(_saving, _meeting)
    host_data.converters.append(
        lambda t: storage.remote(t.detach().resolve_conj().resolve_neg()) if storage.is_ours(t) else None
    )
