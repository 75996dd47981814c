"""Copies within a device, between devices, and to and from the CPU."""

from functools import partial
from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core import host_data
from teletensor._core.tensor import Tensor
from teletensor._torch import bulk, devices, dtypes, private, storage, strides
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import DType


def convert(x: Tensor, dtype: DType) -> Tensor:
    """`x` itself if it has that dtype."""
    return x if x.dtype == dtype else xp.astype(x, dtype)


@lowering(aten.clone.default)
def clone(x: Tensor, *, memory_format: Any) -> Tensor:
    return strides.in_order(strides.order_like(x, memory_format), xp.copy, x)


@lowering(aten._to_copy.default)
def to_copy(x: Tensor, *, dtype: DType | None, device: Any, memory_format: Any) -> Tensor:
    def copy(x: Tensor) -> Tensor:
        return xp.asarray(x, dtype, device=device, copy=True)

    return strides.in_order(strides.order_like(x, memory_format), copy, x)


@recipe(aten._to_copy.default)
def to_or_from_cpu(
    t: torch.Tensor, *, dtype: Any = None, device: Any = None, memory_format: Any = None, **_: Any
) -> Any:
    if storage.is_ours(t) and (device is None or device.type == private.NAME):
        return NotImplemented
    if bulk.thread.move and (moved := bulk.thread.move.take(t, device, dtype, memory_format)) is not None:
        return moved
    if not storage.is_ours(t):
        return bulk.upload([t], device, dtype, memory_format, are_weights=False)[0]
    order = strides.order_of(tuple(t.shape), t.stride(), memory_format)
    return download(t.permute(order)).permute(sorted(range(t.ndim), key=order.__getitem__)).to(device, dtype).detach()


def download(t: torch.Tensor) -> torch.Tensor:
    """Into memory of PyTorch's own, which can be resized and shared."""
    values = torch.empty(t.shape, dtype=t.dtype, device="cpu")
    host_data.download(storage.remote(t), partial(bulk.bytes_of, values))
    return bulk.resolved(values, t)


@lowering(aten.copy_.default)
def copy_(target: Tensor, source: Tensor, non_blocking: bool) -> None:
    source = source.to_device(target.device)
    target[...] = xp.real(source) if source.dtype.kind == "c" and target.dtype.kind not in "cb" else source


@recipe(aten.copy_.default)
def copy_to_or_from_cpu(target: torch.Tensor, source: torch.Tensor, non_blocking: bool = False) -> Any:
    if not storage.is_ours(target):
        return target.copy_(download(source))
    if target.is_conj() or target.is_neg():
        stored = private.new_tensor(
            target.untyped_storage(), int(target.storage_offset()), target.shape, target.stride(), target.dtype
        )
        source = source.conj_physical() if target.is_conj() else source
        stored.copy_(-source if target.is_neg() else source)
        return target
    whole = target.is_contiguous() and target.nbytes == target.untyped_storage().nbytes()
    if source.is_cpu and whole and source.shape == target.shape and not storage.is_allocated(target):
        x = host_data.from_host(source.to(target.dtype), dtypes.ours(target.dtype), devices.ours(target.device))
        target.untyped_storage().views = {None: x}  # type: ignore[attr-defined]
        return target
    return NotImplemented


@recipe(aten._copy_from.default)
def copy_from(source: torch.Tensor, target: torch.Tensor, non_blocking: bool = False) -> Any:
    return copy_to_or_from_cpu(target, source) if not storage.is_ours(target) else aten.copy_(target, source)


@recipe(aten._local_scalar_dense.default)
def item(t: torch.Tensor) -> Any:
    return download(t).item() if t.is_conj() or t.is_neg() else storage.remote(t).item()
