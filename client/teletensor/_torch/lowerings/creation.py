"""Ops that make a tensor from nothing. Those such as `zeros` are PyTorch's `empty` and a fill."""

from typing import Any

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._torch import dtypes, strides
from teletensor._torch.checks import require, same_dtype
from teletensor._torch.lowering import lowering
from teletensor._torch.private import aten
from teletensor_protocol.dtypes import DType, to_complex
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.storage import AS_STRIDED
from teletensor_protocol.spec import Spec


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


@lowering(aten.complex.default)
def complex_of(real: Tensor, imaginary: Tensor) -> Tensor:
    """Not by arithmetic, in which an infinite part would make the other one NaN."""
    same_dtype(real, imaginary)
    require(real.dtype in (xp.float32, xp.float64), f"expected parts of float32 or float64, not {real.dtype}")

    def joined(*parts: Tensor) -> Tensor:
        pairs = xp.stack(xp.broadcast_arrays(*parts), axis=-1)
        spec = Spec.new(pairs.shape[:-1], to_complex(real.dtype))
        return apply(AS_STRIDED, pairs, 0, shape=spec.shape, strides=spec.strides, dtype=spec.dtype).copy()

    return strides.like_operands(joined, real, imaginary)


@lowering(aten.polar.default)
def polar(length: Tensor, angle: Tensor) -> Tensor:
    return complex_of(length * xp.cos(angle), length * xp.sin(angle))
