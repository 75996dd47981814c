"""The table of gradient rules.

A rule takes the gradient of the op's result, the result, and then the op's operands and attributes. For an op
with several results the first two are tuples. It returns the gradient of the one operand, or a tuple with an
entry for each: a tensor, a `Sparse`, None where no gradient flows, or a function without arguments, which is called
only if that gradient is wanted. Operands that the tuple does not reach get none.

Rules are written in public ops, which is why gradients nest and work on every engine. The tape sums a gradient
over broadcast axes and converts it to its operand's dtype. A number operand arrives as a number.

A rule for an op's `Keeping` twin also gets the by-products, as the keyword `kept`. They are constants to every tape.
So where one varies smoothly with the operands, the rule may use it only while those are not `is_tracked`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from teletensor._core.tensor import Tensor
from teletensor_protocol.op import Op
from teletensor_protocol.ops.keeping import Keeping

_Function = TypeVar("_Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Sparse:
    """A gradient that is zero but at an index, so that the tape can add it up in time for its own size."""

    values: Tensor
    index: str
    indices: Sequence[Any]
    """The operands that `index` refers to, numbered from 2."""
    flat: bool = False
    """Whether the index is into the flattened tensor."""


class Rule(NamedTuple):
    function: Callable[..., Any]
    op: Op
    """The op that the tape issues: the twin, if there is one."""
    keeps: Mapping[str, set[str]]
    takes_complex: bool

    def needs(self, operands: Sequence[Any], wanted: Sequence[int], results: Sequence[Tensor]) -> list[Any]:
        """The operands and results whose values it reads to give the gradients at the `wanted` positions."""
        declared = self.op.operands
        names = [declared[min(position, len(declared) - 1)].name for position in range(len(operands))]
        words = set().union(*(self.keeps.get(names[position], ()) for position in wanted))
        needed = [x for i, x in enumerate(operands) if names[i] in words or ("others" in words and wanted != [i])]
        return [*needed, *results] if "result" in words else needed


RULES: dict[Op, Rule | None] = {}
"""None for an op whose gradient is zero."""


def gradient(
    *ops: Op, keeps: str | Mapping[str, str] = "", takes_complex: bool = False
) -> Callable[[_Function], _Function]:
    """Register a rule.

    `keeps` names the operands whose values it reads, and `result`; a dict does so for each operand's gradient, and
    `others` stands for all operands but that one. The rest are freed, and arrive with only a shape and a dtype.

    `takes_complex` says that it also holds for complex values. The gradient of z = x + iy is ∂/∂x − i ∂/∂y, as
    in JAX, so the rule of a holomorphic function is the same as for real values.
    """

    def register(function: _Function) -> _Function:
        for op in ops:
            each = {operand.name: keeps for operand in op.operands} if isinstance(keeps, str) else keeps
            rule = Rule(function, op, {name: set(words.split()) for name, words in each.items()}, takes_complex)
            RULES[op] = RULES[op.op if isinstance(op, Keeping) else op] = rule
        return function

    return register


def piecewise_constant(*ops: Op) -> None:
    """Declare that no gradient flows through these ops, although their results are floats."""
    RULES.update(dict.fromkeys(ops))
