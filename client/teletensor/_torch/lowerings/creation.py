"""Ops that make a tensor from nothing."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._torch import dtypes, private, strides
from teletensor._torch.checks import require, same_dtype
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.private import Overload, aten
from teletensor_protocol.dtypes import DType, to_complex
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.storage import AS_STRIDED
from teletensor_protocol.spec import Spec


@lowering(aten.zeros.default, aten._efficientzerotensor.default)
def zeros(size: list[int], *, dtype: DType | None, device: Device) -> Tensor:
    return xp.zeros(size, dtype or dtypes.default_float(), device=device)


@lowering(aten.ones.default)
def ones(size: list[int], *, dtype: DType | None, device: Device) -> Tensor:
    return xp.ones(size, dtype or dtypes.default_float(), device=device)


@lowering(aten.full.default, numbers_are_data=True)
def full(size: list[int], value: Any, *, dtype: DType | None, device: Device) -> Tensor:
    return xp.full(size, value, dtype or dtypes.result_type(value), device=device)


@lowering(aten.scalar_tensor.default, numbers_are_data=True)
def scalar_tensor(value: Any, *, dtype: DType | None, device: Device) -> Tensor:
    return xp.full((), value, dtype or dtypes.default_float(), device=device)


@lowering(aten.new_full.default, numbers_are_data=True)
def new_full(x: Tensor, size: Sequence[int], value: Any, *, dtype: DType | None, device: Device | None) -> Tensor:
    return xp.full(size, value, dtype or x.dtype, device=device or x.device)


@lowering(aten.full_like.default, numbers_are_data=True)
def full_like(x: Tensor, value: Any, *, dtype: DType | None, device: Device | None, memory_format: Any) -> Tensor:
    order = strides.order_like(x, memory_format)
    filled = new_full(x, [x.shape[axis] for axis in order], value, dtype=dtype, device=device)
    return filled if order == tuple(range(x.ndim)) else xp.permute_dims(filled, strides.inverse(order))


def _elsewhere(op: Overload, t: torch.Tensor, *args: Any, device: Any = None, **options: Any) -> Any:
    """A tensor like ours, on a device of PyTorch's own."""
    if device is None or device.type == private.NAME:
        return NotImplemented
    return op(torch.empty_like(t, device="meta"), *args, device=device, **options)


for _packet in (aten.new_full, aten.new_ones, aten.new_zeros, aten.full_like, aten.ones_like, aten.zeros_like):
    recipe(_packet.default)(partial(_elsewhere, _packet.default))
for _name, _value in (("zeros", 0), ("ones", 1)):
    lowering(getattr(aten, f"new_{_name}").default)(partial(new_full, value=_value))
    lowering(getattr(aten, f"{_name}_like").default)(partial(full_like, value=_value))


@lowering(aten.arange.default, aten.arange.start, aten.arange.start_step)
def arange(*bounds: Any, dtype: DType | None, device: Device) -> Tensor:
    start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    if not step or (stop - start) * step < 0:
        raise InvalidArgument("upper bound and lower bound inconsistent with step sign")
    dtype = dtype or dtypes.result_type(0, *bounds)
    if dtype == xp.int64:
        start, stop, step = int(start), int(stop), int(step)
    return xp.arange(start, stop, step, dtype, device=device)


def _spaced(start: Any, end: Any, steps: int, dtype: DType, device: Device) -> Tensor:
    """In double precision, and from the nearer end, so that both ends are exact."""
    require(steps >= 0, "number of steps must be non-negative")
    require(not any(getattr(bound, "shape", ()) for bound in (start, end)), "the bounds must be 0-dimensional")
    wide = xp.complex128 if dtype.kind == "c" else xp.float64
    start, end = (
        xp.astype(bound, wide, device=device) if type(bound) is Tensor else xp.full((), bound, wide, device=device)
        for bound in (start, end)
    )
    if dtype.kind in "iu":
        start, end = xp.trunc(start), xp.trunc(end)
    places, step = xp.arange(steps, device=device), (end - start) / max(steps - 1, 1)
    return xp.where(places < max(steps // 2, 1), start + step * places, end - step * (steps - 1 - places))


def _of_bounds(start: Any, end: Any) -> DType:
    is_complex = dtypes.result_type(start, end).kind == "c"
    return to_complex(dtypes.default_float()) if is_complex else dtypes.default_float()


_BOUNDS = ("default", "Tensor_Tensor", "Tensor_Scalar", "Scalar_Tensor")


@lowering(*(getattr(aten.linspace, overload) for overload in _BOUNDS))
def linspace(start: Any, end: Any, steps: int, *, dtype: DType | None, device: Device) -> Tensor:
    dtype = dtype or _of_bounds(start, end)
    return xp.astype(_spaced(start, end, steps, dtype, device), dtype)


@lowering(*(getattr(aten.logspace, overload) for overload in _BOUNDS))
def logspace(start: Any, end: Any, steps: int, base: float, *, dtype: DType | None, device: Device) -> Tensor:
    dtype = dtype or _of_bounds(start, end)
    return xp.astype(base ** _spaced(start, end, steps, dtype, device), dtype)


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
