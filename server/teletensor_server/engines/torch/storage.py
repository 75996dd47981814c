"""Primitives for dtypes, copies and scattered writes."""

from typing import Any

import torch

from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType
from teletensor_server.engines.base import Array
from teletensor_server.engines.scratch import allocates
from teletensor_server.engines.summation import DOUBLE, LONG_RUN
from teletensor_server.engines.torch.reading import may_hold

__all__ = ["add_at", "astype", "copy", "copyto", "dtype_of", "fill_where", "is_long_sum", "set_at"]

# PyTorch stores the wider unsigned dtypes, but has almost no kernels for them.
NATIVE = {dtype: getattr(torch, dtype.name) for dtype in dtypes.ALL if dtype not in dtypes.UNSIGNED[1:]}
_NUMPY = {own: dtype for dtype, own in NATIVE.items()}
EMULATED = [
    dtype
    for dtype, name in ((torch.bfloat16, "bf16"), (torch.float16, "fp16"))
    if not (torch.backends.mkldnn.is_available() and getattr(torch.ops.mkldnn, f"_is_mkldnn_{name}_supported")())
    # oneDNN also claims bfloat16 on the first processors with AVX-512, where it runs at a fifth of float32's rate.
    or (dtype is torch.bfloat16 and torch.cpu._is_avx512_supported() and not torch.cpu._is_avx512_bf16_supported())
]
"""The halves that this processor has no instructions for."""


def native(dtype: Any) -> Any:
    return dtype if isinstance(dtype, torch.dtype) else NATIVE[dtypes.canonical(dtype)]


def is_long_sum(x: Array, terms: int) -> bool:
    """Whether one of PyTorch's kernels for the host, which add in sequence, would lose digits."""
    return terms > LONG_RUN and x.is_cpu and dtype_of(x) in DOUBLE


def dtype_of(x: Array) -> DType:
    return _NUMPY[x.dtype]


def astype(x: Array, dtype: Any) -> Array:
    return x.to(native(dtype))


def copy(x: Array) -> Array:
    return x.clone(memory_format=torch.contiguous_format)


def copyto(destination: Array, source: Array) -> None:
    destination.copy_(source)


def fill_where(x: Array, mask: Array, value: Array) -> None:
    torch.where(mask, value, x, out=x)  # `masked_fill_` would wait for a GPU to read the value.


@allocates(lambda count: 56 * count)
def set_at(x: Array, indices: tuple[Array, ...], values: Array) -> None:
    # PyTorch leaves open which of the repeated indices wins, so all of them get the last one's value.
    indices = torch.broadcast_tensors(*indices)
    rest = x.shape[len(indices) :]
    if values.numel() > 1 and indices[0].numel() > 1:
        flat = torch.zeros_like(indices[0])
        for index, length in zip(indices, x.shape, strict=False):
            flat = flat * length + index % length
        ordered, order = flat.reshape(-1).sort(stable=True)
        if may_hold(ordered[1:] == ordered[:-1]):
            last = order[torch.searchsorted(ordered, flat.reshape(-1), right=True) - 1]
            values = values.expand(*flat.shape, *rest).reshape(len(last), *rest)[last].reshape(*flat.shape, *rest)
    x.index_put_(indices, values)


def add_at(x: Array, indices: tuple[Array, ...], values: Array) -> None:
    x.index_put_(indices, values, accumulate=True)
