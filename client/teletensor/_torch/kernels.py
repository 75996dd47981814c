"""Gives PyTorch's dispatcher a kernel for each aten op: a recipe, a lowering, a decomposition, or else the CPU."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch

from teletensor._torch import fallback, nans, private, variants
from teletensor._torch.lowering import LOWERINGS, RECIPES
from teletensor._torch.private import KEY, Overload
from teletensor._transforms.nans import debugged
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, LinAlgError, OutOfMemory

# Their kernels go when they are collected.
_library = torch.library.Library("aten", "IMPL")
_fallbacks = torch.library.Library("_", "IMPL")

_PYTORCHS: dict[type[Error], type[Exception]] = {
    InvalidArgument: RuntimeError,
    LinAlgError: torch.linalg.LinAlgError,  # type: ignore[attr-defined]
    OutOfMemory: torch.OutOfMemoryError,
}
"""What a PyTorch program catches, where that is not the built-in that NumPy raises."""


@cache
def _both(ours: Any) -> type[Error]:
    return type(
        ours.__name__, (ours, _PYTORCHS[ours]), {"__module__": ours.__module__, "__reduce__": lambda e: (ours, e.args)}
    )


def _routes(op: Overload) -> list[Callable[..., Any]]:
    of, lowering = variants.functional(op), LOWERINGS.get(op)
    if lowering is None and of in LOWERINGS and not variants.outs(op):
        lowering = variants.in_place_lowering(op, LOWERINGS[of])
    others = [of and variants.recipe_for(op, of), private.decomposition(op)]
    routes = [RECIPES.get((op, KEY)), lowering, *(route and fallback.unless_circular(route) for route in others)]
    return [*filter(None, routes), partial(nans.on_cpu, op)]


def _kernel(op: Overload, *given: Callable[..., Any]) -> Callable[..., Any]:
    routes = list(given)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if not routes:
            routes[:] = _routes(op)
        try:
            for route in routes:
                result = nans.as_one_op(route, args, kwargs) if debugged else route(*args, **kwargs)
                if result is not NotImplemented:
                    return result
        except Error as error:
            # PyTorch's operators would take a TypeError to mean that they do not apply, and drop its message.
            kind: Any = InvalidArgument if type(error) is InvalidType else type(error)
            if kind not in _PYTORCHS:
                raise
            raise _both(kind)(*error.args).with_traceback(error.__traceback__) from None

    return private.hidden_from_compiler(kernel)


def _is_ours_to_run(op: Overload) -> bool:
    """PyTorch has kernels for any device that call other ops. For structured ops, `empty` and an `out=`."""
    if op in LOWERINGS or (op, KEY) in RECIPES:
        return True
    if private.has_kernel(op, "CompositeImplicitAutograd"):
        return False
    if private.has_kernel(op, "CompositeExplicitAutogradNonFunctional"):
        return private.has_kernel(op, "CPU")
    if private.has_kernel(op, "CompositeExplicitAutograd"):
        return variants.functional(op) in LOWERINGS
    return True


def register_all() -> None:
    _fallbacks.fallback(torch.library.fallthrough_kernel, private.AUTOCAST_KEY)
    for op in filter(_is_ours_to_run, private.overloads()):
        _library.impl(op, _kernel(op), KEY)
    for (op, key), function in RECIPES.items():
        if key != KEY:
            _library.impl(op, _kernel(op, function), key)
