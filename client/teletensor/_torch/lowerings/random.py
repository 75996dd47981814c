"""Random ops, drawn on the server. With a generator of the caller's they are drawn from that, on the CPU."""

import math
from collections.abc import Callable
from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor._ops import random
from teletensor._torch import private, storage
from teletensor._torch.checks import checked, require
from teletensor._torch.dtypes import as_float
from teletensor._torch.lowering import lowering, recipe
from teletensor._torch.lowerings.copies import convert
from teletensor._torch.lowerings.sorting import search
from teletensor._torch.private import Overload, aten
from teletensor_protocol import dtypes
from teletensor_protocol.dtypes import DType


def _with_own_generator(op: Overload) -> Callable[..., Any]:
    """A tensor that is only filled need not be downloaded."""

    def draw(*args: Any, generator: Any = None, **kwargs: Any) -> Any:
        if generator is None:
            return NotImplemented
        fills = private.schema(op).is_mutable
        place = kwargs.get("device") or next(filter(storage.is_ours, args)).device
        copies = [x.cpu() if storage.is_ours(x) else x for x in args[fills:]]
        kwargs |= {"device": "cpu"} if "device" in kwargs else {}
        if fills:
            return args[0].copy_(op(torch.empty_like(args[0], device="cpu"), *copies, generator=generator, **kwargs))
        return op(*copies, generator=generator, **kwargs).to(place)

    return draw


for _op in private.overloads():
    _takes_one = any(a.name == "generator" and a.kwarg_only for a in private.schema(_op).arguments)
    _is_primitive = private.has_kernel(_op, "CPU") or _op is aten.randperm.generator
    if _takes_one and _is_primitive and not any(a.is_out for a in private.schema(_op).arguments):
        recipe(_op)(_with_own_generator(_op))


def _parts(x: Tensor, draw: Callable[[DType], Tensor]) -> None:
    x[...] = draw(x.dtype) if x.dtype.kind != "c" else draw(real := dtypes.to_real(x.dtype)) + 1j * draw(real)


@lowering(aten.uniform_.default)
def uniform_(x: Tensor, low: float, high: float) -> None:
    _parts(x, lambda dtype: random.uniform(low, high, x.shape, dtype=dtype, device=x.device))


@lowering(aten.normal_.default)
def normal_(x: Tensor, mean: float, std: float) -> None:
    std = std / 2**0.5 if x.dtype.kind == "c" else std
    _parts(x, lambda dtype: random.normal(mean, std, x.shape, dtype=dtype, device=x.device))


@lowering(aten.bernoulli_.float, aten.bernoulli_.Tensor)
def bernoulli_(x: Tensor, p: Any) -> None:
    random.bernoulli(p, out=x)


@lowering(aten.exponential_.default)
def exponential_(x: Tensor, rate: float) -> None:
    """Never zero, which `multinomial` divides by."""
    shares = random.uniform(0, 1, x.shape, device=x.device)
    x[...] = xp.maximum(-xp.log1p(-shares) / rate, xp.finfo(x.dtype).smallest_normal)


@lowering(aten.geometric.default)
def geometric(x: Tensor, p: float) -> Tensor:
    require(0 < p < 1, f"geometric_ expects p to be in (0, 1), but got p={p}")
    shares = random.uniform(0, 1, x.shape, dtype=xp.float64, device=x.device)
    return xp.astype(xp.floor(xp.log1p(-shares) / math.log1p(-p)) + 1, x.dtype)


_DIGITS = {xp.bool: 0, xp.bfloat16: 8, xp.float16: 11, xp.float32: 24, xp.float64: 53}


@lowering(getattr(aten.random_, "from"), aten.random_.to, aten.random_.default)
def random_(x: Tensor, *bounds: int | None) -> None:
    """Without an upper bound it draws all the integers that the dtype holds exactly."""
    low, high = (0, *bounds, None)[:2] if len(bounds) < 2 else bounds
    if high is None:
        high = 2 ** _DIGITS[x.dtype] + 1 if x.dtype in _DIGITS else min(xp.iinfo(x.dtype).max + 1, 2**63 - 1)
    x[...] = random.integers(low or 0, high, x.shape, device=x.device)


@lowering(aten.randperm.default, aten.randperm.generator)
def randperm(n: int, *, dtype: DType | None, device: Device) -> Tensor:
    return xp.asarray(random.permutation(n, device=device), dtype)


@lowering(aten.native_dropout.default)
def native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x, xp.ones_like(x, xp.bool)
    kept = random.bernoulli(1 - p, x.shape, dtype=xp.bool, device=x.device)
    return native_dropout_backward(x, kept, 1 / (1 - p) if p < 1 else 0), kept


@lowering(aten.native_dropout_backward.default)
def native_dropout_backward(g: Tensor, kept: Tensor, scale: float) -> Tensor:
    return convert(g, as_float(g.dtype)) * kept * scale


@lowering(aten.multinomial.default)
def multinomial(weights: Tensor, count: int, replacement: bool) -> Tensor:
    require(weights.ndim in (1, 2) and weights.dtype.kind not in "biuc", "expected a vector or a matrix of floats")
    require(count > 0 and (replacement or count <= weights.shape[-1]), f"cannot draw {count} samples")
    weights = convert(weights, xp.float64)
    totals = xp.cumulative_sum(weights, -1)
    total = totals[..., -1:]
    valid = (xp.min(weights, -1, keepdims=True) >= 0) & (total > 0) & xp.isfinite(total)
    total = checked(total, valid, "probability tensor contains either `inf`, `nan` or element < 0, or sums to 0")
    if count > 1 and not replacement:
        # The first of several exponential clocks to ring is each one in proportion to its rate.
        clocks = -xp.log(random.uniform(0, 1, weights.shape, dtype=xp.float64, device=weights.device))
        return xp.top_k(xp.where(weights > 0, weights / total / clocks, -1), count)[1]
    shares = random.uniform(0, 1, (*weights.shape[:-1], count), dtype=xp.float64, device=weights.device)
    if count == 1:
        return xp.count_nonzero(totals / total <= shares, -1, keepdims=True)
    return search(totals / total, shares, right=True)
