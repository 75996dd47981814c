"""PyTorch's kernels for attention that never hold all the weights. They give None for a call that none of them takes.

A call is the query, key, value and mask, with four axes; and the seed, scale, causality and chance of dropout.
"""

import math
import threading
from typing import Any

import torch
from torch.backends import cuda
from torch.nn.attention import SDPBackend, sdpa_kernel

from teletensor_server.engines.base import Array
from teletensor_server.engines.summation import LONG_RUN
from teletensor_server.engines.torch.sequences import Recording

__all__ = ["fused_attention", "fused_attention_gradient"]

_aten = torch.ops.aten
_Call: Any = cuda.SDPAParams
_ALIGNMENT = 16
_MAX_GRID = 2**16 - 1
_CHOOSING = threading.Lock()
"""The choice of a GPU's kernel, and the generator that it draws from, are the whole process's."""


def fused_attention(query: Array, key: Array, value: Array, mask: Array | None, *settings: Any) -> Any:
    _, scale, is_causal, dropout_p = settings
    if not query.is_cpu:
        # The gradient must find the same kernel, and the choice depends on whether one is wanted.
        found = _on_gpu(query, key, value, mask, *settings, is_recorded=bool(dropout_p))
        return found and (found[0], query.new_zeros(query.shape[:3], dtype=torch.float32))
    if dropout_p or not _suits_host(query, key, value, scale):
        return None
    return _aten._scaled_dot_product_flash_attention_for_cpu.default(
        *map(_in_rows, (query, key, value)), 0.0, is_causal, attn_mask=_for_host(mask, query, key), scale=scale
    )


def fused_attention_gradient(query: Array, key: Array, value: Array, mask: Array | None, *rest: Any) -> Any:
    *settings, out, totals, g, of_mask = rest
    _, scale, is_causal, dropout_p = settings
    if not query.is_cpu:
        if of_mask and not dropout_p:  # PyTorch would make a gradient for each score.
            return None
        found = _on_gpu(query, key, value, mask, *settings, is_recorded=True, of_mask=of_mask)
        return found and found[1](_aligned(g))
    if of_mask or dropout_p or not _suits_host(query, key, value, scale):
        return None
    arrays = *map(_in_rows, (g, query, key, value, out)), totals
    return _aten._scaled_dot_product_flash_attention_for_cpu_backward.default(
        *arrays, 0.0, is_causal, attn_mask=_for_host(mask, query, key), scale=scale
    )


def _is_ordinary(query: Array, key: Array, value: Array, scale: float) -> bool:
    """The kernels scale the masked scores, and with a scale of 0 or less -inf would not stay that."""
    return bool(query.numel() and key.numel() and value.numel() and scale > 0)


def _suits_host(query: Array, key: Array, value: Array, scale: float) -> bool:
    """Its kernel loses digits over very many keys, and mistakes a row of NaN for a masked one."""
    is_taken = _is_ordinary(query, key, value, scale) and key.shape == value.shape and key.shape[2] <= LONG_RUN
    return is_taken and math.isfinite(scale * (float(query.sum()) + float(key.sum())))


def _copied(x: Array) -> Array:
    return x.new_empty(x.shape).copy_(x)


def _in_rows(x: Array) -> Array:
    """The host's kernel does not look at the last stride, and hands the one before to BLAS."""
    return x if x.stride(-1) == 1 and x.stride(-2) >= x.shape[-1] else _copied(x)


def _aligned(x: Array) -> Array:
    """A GPU's kernels load 16 bytes at a time. PyTorch does not check where a view starts, and the fault is fatal."""
    starts = x.data_ptr(), *(stride * x.itemsize for stride in x.stride()[:-1])
    return x if x.stride(-1) == 1 and all(start and not start % _ALIGNMENT for start in starts) else _copied(x)


def _added(mask: Array, query: Array, key: Array) -> Array:
    """With four axes, and a float for each key."""
    if mask.dtype == torch.bool:
        mask = torch.where(mask, query.new_zeros(()), -torch.inf)
    return mask[(None,) * (4 - mask.ndim)].expand(-1, -1, -1, key.shape[2])


def _for_host(mask: Array | None, query: Array, key: Array) -> Array | None:
    if mask is None:
        return None
    mask = _added(mask, query, key)
    mask = mask.to(query.dtype if mask.dtype == query.dtype else torch.promote_types(query.dtype, torch.float32))
    return (mask if mask.stride(-1) == 1 else mask.contiguous()).expand(-1, -1, query.shape[2], -1)


class _NoKernel(Exception):
    pass


def _on_gpu(
    query: Array, key: Array, value: Array, mask: Array | None, *settings: Any, is_recorded: bool, of_mask: bool = False
) -> Any:
    """The result, and if it `is_recorded` the function from its gradient to the operands'.

    What these kernels keep for their gradients is private to PyTorch, so a gradient runs them again.
    """
    seed, scale, is_causal, dropout_p = settings
    fits = max(query.shape[:2]) <= _MAX_GRID and dropout_p < 1 and not (is_causal and mask is not None)
    if not (fits and _is_ordinary(query, key, value, scale)):
        return None

    def attend(query: Array, key: Array, value: Array, mask: Array | None = mask) -> list[Array]:
        added = None if mask is None else _aligned(_added(mask, query, key).to(query.dtype))
        arrays, repeats = [*map(_aligned, (query, key, value))], query.shape[1] // key.shape[1]
        backend = SDPBackend.FLASH_ATTENTION
        if not cuda.can_use_flash_attention(_Call(*arrays, added, dropout_p, is_causal, repeats > 1)):
            if repeats > 1:
                arrays[1:] = (x[:, :, None].expand(-1, -1, repeats, -1, -1).flatten(1, 2) for x in arrays[1:])
            arrays, repeats, backend = [*map(_aligned, arrays)], 1, SDPBackend.EFFICIENT_ATTENTION
            if not cuda.can_use_efficient_attention(_Call(*arrays, added, dropout_p, is_causal, False)):
                raise _NoKernel
        if dropout_p:
            torch.cuda.default_generators[query.device.index].manual_seed(seed % 2**63)
        with sdpa_kernel(backend):
            function: Any = torch.nn.functional.scaled_dot_product_attention
            return [function(*arrays, added, dropout_p, is_causal, scale=scale, enable_gqa=repeats > 1)]

    try:
        with _CHOOSING:
            if not is_recorded:
                return attend(query, key, value)[0], None
            run = Recording(attend, query, key, value, *[mask] * of_mask)
    except _NoKernel:
        return None
    return run.results[0], run.gradients
