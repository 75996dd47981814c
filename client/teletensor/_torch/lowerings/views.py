"""Ops on a tensor's shape, strides and storage alone. None of them tells the server anything, unless storage grows."""

from collections.abc import Sequence
from typing import Any

import torch

from teletensor._torch import devices, dtypes, private, storage, strides
from teletensor._torch.lowering import recipe
from teletensor._torch.private import aten
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.storage import span

for _op in (
    *(aten.view.default, aten.as_strided.default, aten._reshape_alias.default, aten.unfold.default),
    *(aten.view_as_real.default, aten.view_as_complex.default, aten.is_set_to.default, aten.set_.source_Tensor),
    aten.set_.source_Storage_storage_offset,
):
    recipe(_op)(private.on_metadata(_op))


@recipe(aten.empty_strided.default)
def empty_strided(
    size: Sequence[int], stride: Sequence[int], *, dtype: Any = None, device: Any = None, **_: Any
) -> Any:
    dtype = dtype or torch.get_default_dtype()
    if min(size, default=0) < 0 or min(stride, default=0) < 0 or len(size) != len(stride):
        raise InvalidArgument(f"cannot make a tensor of shape {list(size)} with strides {list(stride)}")
    length = span(size, stride) * dtypes.ours(dtype).itemsize
    return private.new_tensor(private.new_storage(devices.device(devices.ours(device)), length), 0, size, stride, dtype)


def _dense(size: Sequence[int], memory_format: Any) -> Sequence[int]:
    return strides.strides_for(size, strides.order_of(tuple(size), (0,) * len(size), memory_format))


@recipe(aten.empty.memory_format)
def empty(size: Sequence[int], *, memory_format: Any = None, **options: Any) -> Any:
    return empty_strided(size, _dense(size, memory_format), **options)


@recipe(aten.resize_.default)
def resize_(t: torch.Tensor, size: Sequence[int], *, memory_format: Any = None) -> Any:
    if t.shape == tuple(size) and memory_format is None:
        return t
    old, offset, stride = t.untyped_storage(), int(t.storage_offset()), _dense(size, memory_format)
    held, needed = old.nbytes() // t.itemsize, offset + span(size, stride)
    if needed <= held or not all(size):
        return private.set_storage(t, old, offset, size, stride)
    grown = t.new_empty(needed)
    if held and storage.is_allocated(t):
        grown[:held] = t.as_strided((held,), (1,), 0)
    if held:
        storage.move(old, grown)
    return private.set_storage(t, grown.untyped_storage(), offset, size, stride)


@recipe(aten.set_.source_Storage)
def set_to_storage(t: torch.Tensor, source: Any) -> Any:
    return private.set_storage(t, source, 0, (source.nbytes() // t.itemsize,), (1,))


@recipe(aten.set_.default)
def set_to_nothing(t: torch.Tensor) -> Any:
    return private.set_storage(t, private.new_storage(t.device, 0), 0, (0,), (1,))


@recipe(aten._has_compatible_shallow_copy_type.default)
@recipe(aten._has_compatible_shallow_copy_type.default, key=private.AUTOGRAD_KEY)
def has_compatible_shallow_copy_type(t: torch.Tensor, other: torch.Tensor) -> bool:
    """So that `Module.to` changes its parameters in place, which keeps tied weights tied."""
    return {t.device.type, other.device.type} <= {"cpu", private.NAME}
