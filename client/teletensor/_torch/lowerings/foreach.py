"""Ops on lists of tensors: the lowering for one tensor, applied to each, and so all packed into one message."""

from typing import Any

import torch

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor._torch import private, storage, variants
from teletensor._torch.lowering import LOWERINGS, Lowering, lowering, recipe
from teletensor._torch.private import Overload, aten
from teletensor_protocol.errors import InvalidArgument

_SINGLES = {
    "clamp_max": aten.minimum.default,
    "clamp_min": aten.maximum.default,
    "copy_": aten.copy_.default,
    "norm": aten.linalg_vector_norm.default,
    "pow.List": aten.pow.Tensor_Tensor,
    "pow.ScalarAndTensor": aten.pow.Scalar,
    "pow": aten.pow.Tensor_Scalar,
    "lerp.List": aten.lerp.Tensor,
    "lerp": aten.lerp.Scalar,
    "zero_": aten.zero_.default,
    **{name: getattr(aten, name).Tensor for name in ("add", "sub", "mul", "div")},
}
"""The op for one tensor, where it is not the default one of the same name."""


def _single(op: Overload) -> Lowering | None:
    name, overload = str(op).removeprefix("aten._foreach_").split(".")
    name = name if name in _SINGLES else name.removesuffix("_")
    if name in ("addcmul", "addcdiv") and overload == "Tensor":
        return None  # Its factors are read from a tensor on the CPU.
    found = _SINGLES.get(f"{name}.{overload}") or _SINGLES.get(name) or getattr(getattr(aten, name, 0), "default", 0)
    return LOWERINGS.get(found)


def _lower(op: Overload, single: Lowering) -> None:
    """The arguments of `op` stand for those of `single` in order, and the rest of those keep their defaults."""
    parameters, writes = private.schema(single.op).arguments, private.schema(op).is_mutable
    function = single.function
    if writes and not private.schema(single.op).is_mutable:
        function = variants.in_place_lowering(op, single).function

    def one(*values: Any, **given: Any) -> Any:
        given |= dict(zip((parameter.name for parameter in parameters), values, strict=False))
        filled = {parameter.name: given.get(parameter.name, parameter.default_value) for parameter in parameters}
        named = {p.name: filled.pop(p.name) for p in parameters if p.kwarg_only}
        result = function(*filled.values(), **{name: named[name] for name in single.keywords if name in named})
        if result is NotImplemented:
            raise InvalidArgument(f"{op} cannot take these tensors together; call {single.op} for each")
        return result

    def each(*arguments: Any, **keywords: Any) -> Any:
        lengths = {len(x) for x in arguments if isinstance(x, list)}
        if len(lengths) != 1 or 0 in lengths:
            raise InvalidArgument(f"the lists must have one length, of at least 1, but have {sorted(lengths)}")
        if single.op is aten.linalg_vector_norm.default:
            arguments, keywords = arguments[:2], {"dtype": arguments[2]}
        return [one(*(x[i] if isinstance(x, list) else x for x in arguments), **keywords) for i in range(*lengths)]

    LOWERINGS[op] = Lowering(op, each, single.numbers_are_data)
    LOWERINGS[op].keywords = [argument.name for argument in private.schema(op).arguments if argument.kwarg_only]
    if writes:
        recipe(op)(_count_writes)


def _count_writes(tensors: list[torch.Tensor], *_: Any, **__: Any) -> Any:
    """For lists PyTorch leaves it to the kernel to tell autograd."""
    torch.autograd.graph.increment_version(tensors)
    return NotImplemented


for _op in private.overloads():
    if str(_op).startswith("aten._foreach_") and not variants.outs(_op) and (_found := _single(_op)):
        _lower(_op, _found)


@recipe(aten._foreach_copy_.default)
def copy_to_or_from_cpu(targets: list[torch.Tensor], sources: list[torch.Tensor], non_blocking: bool = False) -> Any:
    _count_writes(targets)
    if all(map(storage.is_ours, (*targets, *sources))):
        return NotImplemented
    for target, source in zip(targets, sources, strict=True):
        target.copy_(source)
    return None


@lowering(aten._amp_foreach_non_finite_check_and_unscale_.default)
def check_and_unscale_(gradients: list[Tensor], found: Tensor, factor: Tensor) -> None:
    finite, factor = xp.stack([xp.all(xp.isfinite(g)) for g in gradients]), factor.reshape(())
    found[...] = xp.where(xp.all(finite), found, 1)
    for g in gradients:
        g *= factor


@lowering(aten._amp_update_scale_.default)
def update_scale_(scale: Tensor, streak: Tensor, found: Tensor, growth: float, backoff: float, interval: int) -> None:
    failed, grown = found.reshape(()) != 0, scale * growth
    due = streak.reshape(()) + 1 == interval
    scale[...] = xp.where(failed, scale * backoff, xp.where(due & xp.isfinite(grown), grown, scale))
    streak[...] = xp.where(failed | due, 0, streak + 1)
