"""Ops that make a tensor from nothing. Those such as `zeros` are PyTorch's `empty` and a fill."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._torch import dtypes
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import InvalidArgument


@lowering(aten.zeros.default)
def zeros(size: list[int], *, dtype: DType | None, device: Device) -> Tensor:
    return xp.zeros(size, dtype or dtypes.default_float(), device=device)


@lowering(aten.ones.default)
def ones(size: list[int], *, dtype: DType | None, device: Device) -> Tensor:
    return xp.ones(size, dtype or dtypes.default_float(), device=device)


@lowering(aten.full.default, numbers_are_data=True)
def full(size: list[int], value: Any, *, dtype: DType | None, device: Device) -> Tensor:
    return xp.full(size, value, dtype or dtypes.result_type(value), device=device)


@lowering(aten.arange.default, aten.arange.start, aten.arange.start_step)
def arange(*bounds: Any, dtype: DType | None, device: Device) -> Tensor:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not step or (stop - start) * step < 0:
        raise InvalidArgument("upper bound and lower bound inconsistent with step sign")
    dtype = dtype or dtypes.result_type(0, *bounds)
    if dtype == xp.int64:
        start, stop, step = int(start), int(stop), int(step)
    return xp.arange(start, stop, step, dtype, device=device)


@lowering(aten.eye.default, aten.eye.m)
def eye(*sizes: int, dtype: DType | None, device: Device) -> Tensor:
    return xp.eye(sizes[0], sizes[-1], dtype=dtype or dtypes.default_float(), device=device)


@lowering(aten.tril.default)
def tril(x: Tensor, diagonal: int) -> Tensor:
    return xp.tril(x, diagonal)


@lowering(aten.triu.default)
def triu(x: Tensor, diagonal: int) -> Tensor:
    return xp.triu(x, diagonal)
