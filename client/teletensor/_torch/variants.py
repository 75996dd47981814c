"""An op's in-place and `out=` variants, in terms of the op that returns a new tensor."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from teletensor._core.tensor import Tensor
from teletensor._torch import dtypes, private
from teletensor._torch.lowering import Lowering
from teletensor._torch.private import Overload, aten
from teletensor_protocol.errors import InvalidArgument, InvalidType

_OF_FACTORIES = {"dtype", "layout", "device", "pin_memory"}


def _inputs(op: Overload) -> list[tuple[str, str]]:
    return [(a.name, str(a.type)) for a in private.schema(op).arguments if not a.is_out]


def outs(op: Overload) -> list[str]:
    return [argument.name for argument in private.schema(op).arguments if argument.is_out]


def functional(op: Overload) -> Overload | None:
    """The op of which this is a variant, if it is one."""
    name, own = op.overloadpacket.__name__, _inputs(op)
    if not outs(op):
        if not name.endswith("_") or not private.schema(op).is_mutable:
            return None
        name = name.replace("__i", "__") if name.endswith("__") else name[:-1]
    packet = getattr(aten, name, None)
    for other in [getattr(packet, overload) for overload in packet.overloads()] if packet else ():
        theirs = _inputs(other)
        # With `out=`, a function that makes a tensor takes its dtype and device from that.
        fits = theirs == own or (bool(outs(op)) and [pair for pair in theirs if pair[0] not in _OF_FACTORIES] == own)
        if fits and not outs(other) and not (private.schema(other).is_mutable and not outs(op)):
            return other
    return None


def as_declared(op: Overload, args: Sequence[Any]) -> list[Any]:
    """A kernel may be handed a number in the place of a tensor, but cannot call most ops with one."""
    beside = next((x for x in args if isinstance(x, torch.Tensor)), None)
    return [
        torch.tensor(x, dtype=torch.result_type(beside, x), device="cpu")
        if isinstance(x, int | float | complex) and str(argument.type) == "Tensor" and beside is not None
        else x
        for x, argument in zip(args, private.schema(op).arguments, strict=False)
    ]


def write(target: Tensor, result: Tensor) -> None:
    """Put a result in place, or refuse as PyTorch does."""
    check_fits(target, result.shape, result.dtype)
    target[...] = result


def check_fits(target: Tensor, shape: tuple[int, ...], dtype: Any) -> None:
    if not dtypes.can_cast(dtype, target.dtype):
        raise InvalidType(f"result type {dtype} can't be cast to the desired output type {target.dtype}")
    if shape != target.shape:
        raise InvalidArgument(f"output with shape {list(target.shape)} doesn't match the broadcast shape {list(shape)}")


def in_place_lowering(op: Overload, of: Lowering) -> Lowering:
    def in_place(x: Any, *args: Any, **kwargs: Any) -> Any:
        if "out" in of.keywords:
            return of.function(x, *args, **kwargs, out=x)
        result = of.function(x, *args, **kwargs)
        if result is not NotImplemented:
            for pair in zip(x, result, strict=True) if isinstance(x, list) else [(x, result)]:
                write(*pair)
        return result

    lowering = Lowering(op, in_place, of.numbers_are_data)
    lowering.keywords = of.keywords
    return lowering


def recipe_for(op: Overload, of: Overload) -> Callable[..., Any]:
    names, makes = outs(op), len(_inputs(of)) > len(_inputs(op))

    def variant(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs.pop(name) for name in names] or [args[0]]
        if makes:
            kwargs = {"dtype": targets[0].dtype, "device": targets[0].device} | kwargs
        results = of(*as_declared(of, args), **kwargs)
        for target, result in zip(private.tree_leaves(targets), private.tree_leaves(results), strict=True):
            if result is not None:
                if not torch.can_cast(result.dtype, target.dtype):
                    raise InvalidType(
                        f"result type {result.dtype} can't be cast to the desired output type {target.dtype}"
                    )
                if names and target.shape != result.shape:
                    target.resize_(result.shape)
                target.copy_(result.view(target.shape) if target.shape != result.shape else result)
        return None if not private.schema(op).returns else targets[0] if len(targets) == 1 else tuple(targets)

    return variant
