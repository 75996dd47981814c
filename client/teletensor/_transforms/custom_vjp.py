"""`custom_vjp`: a gradient rule of the user's own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core import tracing, trees
from teletensor._core.dispatch import apply
from teletensor._core.tensor import Tensor
from teletensor._transforms.tape import Tape, tapes
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops.tape import ALIAS


class custom_vjp:
    """Decorates a function of positional arguments, to which `defvjp` then gives a gradient rule."""

    def __init__(self, fn: Callable[..., Any]) -> None:
        functools.update_wrapper(self, fn)
        self._fn = fn
        self._name = getattr(fn, "__name__", "custom_vjp")
        self._rule: tuple[Callable[..., Any], Callable[..., Any]] | None = None

    def defvjp(self, fwd: Callable[..., tuple[Any, Any]], bwd: Callable[[Any, Any], Sequence[Any]]) -> None:
        """`fwd(*args)` returns the result and residuals, and `bwd(residuals, g)` a gradient for each argument.

        A gradient is nested as its argument is, or is None.
        """
        self._rule = fwd, bwd

    def __call__(self, *args: Any) -> Any:
        leaves, structure = trees.flatten(args)
        tape = next((tape for tape in reversed(tapes()) if tape.tracked(leaves)), None)
        if tape is None:
            return self._fn(*args)
        if self._rule is None:
            raise InvalidArgument(f"{self._name} has no gradient until its defvjp is called")
        fwd, bwd = self._rule
        returned = fwd(*structure.unflatten(_hidden_from(tape, leaves)))
        if not isinstance(returned, tuple | list) or len(returned) != 2:
            raise InvalidType(f"{self._name}: fwd must return a pair of the result and the residuals")
        outputs, shape_of_result = trees.flatten(returned[0])
        residuals, shape_of_residuals = trees.flatten(returned[1])
        if tape.tracked(outputs):
            raise InvalidArgument(f"{self._name} closes over a tensor that is differentiated; pass it as an argument")
        outputs = _hidden_from(tape, outputs)
        count, is_tensor = len(leaves), [type(x) is Tensor for x in outputs]

        def backward(gs: list[Tensor], _: list[Tensor], saved: list[Any]) -> Sequence[Any]:
            arrived = iter(gs)
            g = shape_of_result.unflatten([next(arrived) if tensor else None for tensor in is_tensor])
            found = bwd(shape_of_residuals.unflatten(saved[count:]), g)
            return self._checked(found, structure.unflatten(saved[:count]))

        tape.add(self._name, backward, [*leaves, *residuals], [x for x in outputs if type(x) is Tensor], residuals)
        return shape_of_result.unflatten(outputs)

    def _checked(self, found: Any, args: tuple[Any, ...]) -> list[Tensor | None]:
        if not isinstance(found, tuple | list) or len(found) != len(args):
            raise InvalidType(f"{self._name}: bwd must return a tuple with {len(args)} gradients, one an argument")
        entries: list[Tensor | None] = []
        for position, (gradient, arg) in enumerate(zip(found, args, strict=True)):
            leaves, structure = trees.flatten(arg)
            gs = [None] * len(leaves) if gradient is None else trees.leaves_like(structure, gradient)
            if gs is None:
                raise InvalidType(f"{self._name}: the gradient of argument {position} is not nested as it is")
            for g, x in zip(gs, leaves, strict=True):
                g = None if g is None or type(x) is not Tensor else xp.asarray(g, device=x.device)
                if g is not None and g.shape != x.shape:
                    raise InvalidArgument(f"{self._name}: bwd gave shape {g.shape} for an argument of shape {x.shape}")
                entries.append(g)
        return entries


def _hidden_from(tape: Tape, leaves: list[Any]) -> list[Any]:
    """New handles that `tape` does not connect with the old ones. Other tapes do, so gradients still nest."""
    with tracing.using(*(other for other in tracing.thread.stack if other is not tape)):
        hidden = [apply(ALIAS, x) if type(x) is Tensor else x for x in leaves]
    for view, x in zip(hidden, leaves, strict=True):
        if view is not x:
            tape.note_view(view, x)
    return hidden
