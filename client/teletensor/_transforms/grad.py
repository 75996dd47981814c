"""`grad`, `value_and_grad` and `stop_gradient`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core import tracing, trees
from teletensor._core.dispatch import apply
from teletensor._core.handle import Storage
from teletensor._core.tensor import Tensor
from teletensor._core.trees import Parameterized
from teletensor._transforms.tape import Tape, tapes
from teletensor._wire.link import next_id
from teletensor_protocol import dtypes
from teletensor_protocol.attributes import Ints
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote
from teletensor_protocol.ops.tape import ALIAS


def value_and_grad(
    fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Callable[..., tuple[Any, Any]]:
    """Turn `fn` into a function that returns its value and its gradient.

    `fn` returns a 0-d float tensor, or with `has_aux` a pair of that and anything else. The gradient is taken
    for the argument at `argnums`, or as a tuple for several. Each is a float tensor, a module, or nested dicts,
    lists, tuples and dataclasses of them; a module's gradient is a dict keyed like its `parameters()`.
    """
    positions = Ints().canonical("argnums", argnums)

    @functools.wraps(fn)
    def differentiated(*args: Any, **kwargs: Any) -> tuple[Any, Any]:
        if not all(-len(args) <= position < len(args) for position in positions):
            raise InvalidArgument(f"argnums is {argnums}, but {len(args)} positional arguments came")
        arguments = list(args)
        for position in {position % len(args) for position in positions}:
            arguments[position] = trees.map_leaves(_variable, args[position])
        chosen = tuple(arguments[position] for position in positions)
        inputs, structure = trees.flatten(trees.map_leaves(_tensors_of, chosen))
        # The function may let an argument stand for a new value, as `broadcast` does.
        inputs, tape = [Tensor._of(x._handle) for x in inputs], Tape()
        for x in inputs:
            tape.track(x)
        with tracing.using(*tracing.thread.stack, tape):
            tracing.differentiating.append(tape)
            try:
                value = fn(*arguments, **kwargs)
            finally:
                tracing.differentiating.remove(tape)
        loss, start = _loss(value, has_aux), next_id()
        found = _separate(tape.gradients([loss], [xp.ones_like(loss)], inputs), start)
        gradients = structure.unflatten(found)
        return value, gradients[0] if isinstance(argnums, int) else gradients

    return differentiated


def grad(fn: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Callable[..., Any]:
    """As `value_and_grad`, without the value. With `has_aux` the function returns `(gradient, aux)`."""
    both = value_and_grad(fn, argnums, has_aux)

    @functools.wraps(fn)
    def differentiated(*args: Any, **kwargs: Any) -> Any:
        value, gradient = both(*args, **kwargs)
        return (gradient, value[1]) if has_aux else gradient

    return differentiated


def stop_gradient(x: Any, /) -> Any:
    """The same values, as a view that no gradient flows through. Takes nested dicts, lists and tuples too."""

    def stop(leaf: Any) -> Any:
        if not isinstance(leaf, Tensor):
            return leaf
        with tracing.without_gradients():
            view = apply(ALIAS, leaf)
        for tape in tapes():
            tape.note_view(view, leaf)
        return view

    return trees.map_leaves(stop, x)


def _variable(leaf: Any) -> Any:
    """A handle of its own, so that the same tensor in a closure counts as a constant."""
    if isinstance(leaf, Parameterized):
        return leaf
    x = xp.asarray(leaf)
    if dtypes.kind(x.dtype) != "f":
        raise InvalidType(f"a gradient is taken for float tensors, not {x.dtype}; convert it with astype")
    return x if x._handle.is_parameter else apply(ALIAS, x)


def _tensors_of(leaf: Any) -> Any:
    return leaf.parameters() if isinstance(leaf, Parameterized) else leaf


def _loss(value: Any, has_aux: bool) -> Tensor:
    if has_aux and not (isinstance(value, tuple | list) and len(value) == 2):
        raise InvalidType(f"with has_aux the function must return a pair, not {type(value).__name__}")
    loss = value[0] if has_aux else value
    if not isinstance(loss, Tensor):
        hint = "; pass has_aux=True to return more" if isinstance(loss, tuple) else ""
        raise InvalidType(f"the function must return a 0-d float tensor, not {quote(type(loss))}{hint}")
    if loss.shape or dtypes.kind(loss.dtype) != "f":
        raise InvalidType(f"the function must return a 0-d float tensor, not {loss.dtype} {loss.shape}")
    return loss


def _separate(gradients: list[Tensor], start: int) -> list[Tensor]:
    """Give each gradient writable storage that nothing else shares."""
    seen: set[Storage] = set()
    for position, g in enumerate(gradients):
        storage = g._handle.storage
        if g._handle.kind.spec.readonly or storage in seen or storage.first_id < start:
            gradients[position] = g.copy()
        seen.add(storage)
    return gradients
