"""`while_loop` and `make_loop`. Both record one pass, which the server repeats."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import teletensor._ops as xp
from teletensor._core import trees
from teletensor._core.tensor import Operand, Tensor
from teletensor._transforms.loop_body import Body
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

_MODES = ("last", "all", "sum", "product")


def while_loop(
    cond: Callable[[Any], Operand], body: Callable[[Any], Any], state: Any, *, max_steps: int | None = None
) -> Any:
    """Repeat `state = body(state)` on the server while `cond(state)` holds, and return the last state.

    The state is a tensor or a number, or nested dicts, lists and tuples of them, and keeps its shapes and dtypes.
    The body works on a copy of it, which it may change in place. Needing more than `max_steps` passes is an
    error. The loop has no gradient.
    """
    leaves, structure = trees.flatten(state)
    device = next((leaf.device for leaf in leaves if type(leaf) is Tensor), None)
    first = [leaf if type(leaf) is Tensor else xp.asarray(leaf, device=device) for leaf in leaves]
    with Body("while_loop", _checked(max_steps), differentiable=False) as recorded:
        with recorded.outside():
            start = recorded.condition(cond(structure.unflatten(first)))
        states = [recorded.state(x) for x in first]
        returned = trees.leaves_like(structure, body(structure.unflatten(states)))
        if returned is None:
            raise InvalidType("while_loop: the body must return a state that is nested as the one it was given")
        for x, following in zip(states, returned, strict=True):
            recorded.assign(x, following)
        again = recorded.condition(cond(structure.unflatten([recorded.next_of(x) for x in states])))
        recorded.end(again)
    return structure.unflatten(recorded.run(start)[0])


def _checked(max_steps: int | None) -> int | None:
    if max_steps is not None and not (hasattr(max_steps, "__index__") and 0 <= operator.index(max_steps) < 2**63):
        raise InvalidArgument(f"max_steps must be None or a count, not {quote(max_steps)}")
    return None if max_steps is None else operator.index(max_steps)


class Loop:
    """What `make_loop` hands to the function that describes one pass."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self._counter: Tensor | None = None
        self._again: Tensor | None = None
        self._outputs: list[tuple[str, int, dtypes.DType]] = []

    def add_input(self, t: Operand, has_assign: bool = False) -> Tensor:
        """Bring `t` into the loop: as it is, or with `has_assign` as the first value of a state."""
        with self._body.outside():
            x = t if type(t) is Tensor else xp.asarray(t)
        return self._body.state(x) if has_assign else x

    def assign(self, state: Tensor, next: Operand) -> None:
        """Give a state its value for the next pass. It keeps its present one throughout this pass."""
        self._body.assign(state, next)

    def get_counter_var(self) -> Tensor:
        """The number of the pass, from 0, as a 0-d int64 tensor."""
        if self._counter is None:
            with self._body.outside():
                zero = xp.zeros((), dtypes.INT64, device=self._body.device)
            self._counter = self._body.state(zero)
            self._body.assign(self._counter, self._counter + 1)
        return self._counter

    def set_loop_condition(self, c: Operand) -> None:
        """Another pass follows this one while the magnitude of `c`, which has one element, is above 1e-6."""
        self._again = self._body.condition(c)

    def add_output(self, t: Operand, mode: str) -> None:
        """Add a result: the `last` value of `t`, `all` of them on a new first axis, their `sum` or `product`."""
        if not isinstance(mode, str) or mode.lower() not in _MODES:
            raise InvalidArgument(f"make_loop: mode must be one of {', '.join(_MODES)}, not {quote(mode)}")
        body, mode = self._body, mode.lower()
        x = t if type(t) is Tensor else xp.asarray(t, device=body.device)
        if mode == "all":
            self._outputs.append((mode, body.stack(x), x.dtype))
            return
        # The other modes are states of their own, and so need no gradient rule.
        dtype = dtypes.INT64 if mode != "last" and x.dtype == dtypes.BOOL else x.dtype
        with body.outside():
            first = xp.full(x.shape, int(mode == "product"), dtypes.widened(dtype), device=x.device)
        total = body.state(first)
        x = xp.astype(x, total.dtype)
        following = total + x if mode == "sum" else total * x if mode == "product" else x
        self._outputs.append((mode, body.assign(total, following), dtype))


def make_loop(describe: Callable[[Loop], object], *, max_steps: int | None = None) -> list[Tensor]:
    """Run on the server the loop that `describe` lays out, and return a tensor for each of its outputs.

    Each pass computes the condition, the outputs and the next state from the present state, so the body runs at
    least once and the last pass counts. Needing more than `max_steps` passes is an error. The loop has a
    first-order gradient. With an `all` output it waits once, for the number of passes.
    """
    with Body("make_loop", _checked(max_steps), differentiable=True) as body:
        loop = Loop(body)
        describe(loop)
        if loop._again is None:
            raise InvalidArgument("make_loop: the description must call set_loop_condition")
        body.end(loop._again)
    states, stacks = body.run(xp.ones((), dtypes.BOOL, device=body.device))
    results: Sequence[Tensor] = [(stacks if mode == "all" else states)[place] for mode, place, _ in loop._outputs]
    return [xp.astype(x, dtype, copy=False) for x, (_, _, dtype) in zip(results, loop._outputs, strict=True)]
