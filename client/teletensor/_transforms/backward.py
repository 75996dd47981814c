"""What a tape holds of each step, and the walk back along those steps."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import teletensor._ops as xp
from teletensor._core.dispatch import apply
from teletensor._core.handle import Handle, Kind
from teletensor._core.tensor import Tensor
from teletensor._core.tracing import Backward
from teletensor._ops.gradients import Sparse
from teletensor._wire import sites
from teletensor_protocol import dtypes
from teletensor_protocol.ops.indexing import ADD_AT


class Saved(NamedTuple):
    """A tensor as it was when a step used it."""

    id: int
    kind: Kind
    handle: Handle | None = None
    """None unless its values are kept."""
    version: int = 0

    def restore(self, step: "Step") -> Tensor:
        """Without its values, it still has its shape, its dtype and its place on outer tapes."""
        if self.handle is None:
            why = "a gradient rule reads a tensor that it has not declared to keep"
        elif self.handle.storage.version != self.version:
            why = (
                f"the gradient of {step.name}{sites.describe(step.site)} needs a tensor that has since been "
                "overwritten; write to a copy, or build a new tensor with indexing.set_subtensor"
            )
        else:
            return Tensor._of(self.handle)
        return Tensor._of(Handle(self.id, Kind(self.kind.device, self.kind.spec, why)))


@dataclass
class Total:
    """The sum of the gradients that have reached one tensor."""

    value: Tensor
    is_own: bool = False
    """Whether it may be added to in place. It is then of 32 bits at least."""

    def add_at(self, part: Sparse) -> None:
        total = self.value if self.is_own else xp.astype(self.value, dtypes.widened(self.value.dtype))
        summed = apply(ADD_AT, total.reshape(-1) if part.flat else total, part.values, *part.indices, index=part.index)
        self.value, self.is_own = summed.reshape(total.shape) if part.flat else summed, True


class Step(NamedTuple):
    name: str
    site: int
    backward: Backward
    inputs: list[Any]
    outputs: list[Saved]
    wanted: list[int]
    """The positions of the inputs that the tape tracks."""

    def walk_back(self, totals: dict[int, Total]) -> None:
        if not any(saved.id in totals for saved in self.outputs):
            return
        outputs = [saved.restore(self) for saved in self.outputs]
        inputs = [x.restore(self) if type(x) is Saved else x for x in self.inputs]
        entries = self.backward([finished(totals.pop(y._handle.id, None), y) for y in outputs], outputs, inputs)
        for position in self.wanted:
            entry = entries[position] if position < len(entries) else None
            if (g := entry() if callable(entry) else entry) is not None:
                add(totals, inputs[position], g)


def add(totals: dict[int, Total], x: Tensor, g: Tensor | Sparse) -> None:
    total = totals.get(x._handle.id)
    if isinstance(g, Sparse):
        totals[x._handle.id] = total = total or Total(xp.zeros_like(x, dtypes.widened(x.dtype)), is_own=True)
        total.add_at(g)
    elif total is None:
        totals[x._handle.id] = Total(_fit(g, x))
    else:
        total.value = total.value + _fit(g, x)


def finished(total: Total | None, x: Tensor) -> Tensor:
    return xp.zeros_like(x) if total is None else _fit(total.value, x)


def _fit(g: Tensor, x: Tensor) -> Tensor:
    """Undo the broadcasting and the promotion of the operand `x` in its gradient."""
    if g.shape != x.shape:
        extra = g.ndim - x.ndim
        spread = [axis for axis in range(g.ndim) if axis < extra or x.shape[axis - extra] == 1 != g.shape[axis]]
        if spread:
            g = xp.sum(g, tuple(spread), keepdims=spread[-1] >= extra)
        if g.ndim > x.ndim:
            g = xp.squeeze(g, tuple(range(extra)))
        if g.shape != x.shape:
            g = xp.broadcast_to(g, x.shape)
    return g if g.dtype == x.dtype and not g._handle.kind.spec.weak else xp.astype(g, x.dtype)
