"""The tape: the tracer that lists the steps which depend on the differentiated arguments."""

import threading
import warnings
import weakref
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.dispatch import apply, apply_many
from teletensor._core.handle import Storage
from teletensor._core.signatures import Routine, Signature
from teletensor._core.tensor import Tensor
from teletensor._core.tracing import Backward, Record, Tracer
from teletensor._ops.gradients import RULES
from teletensor._transforms import backward
from teletensor._transforms.backward import Saved, Step, Total
from teletensor._wire import sites
from teletensor._wire.link import next_id
from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument, InvalidType
from teletensor_protocol.ops.keeping import Keeping
from teletensor_protocol.ops.tape import ALIAS, VERSION


def tapes() -> list["Tape"]:
    """Those of this thread, outermost first."""
    return [tracer for tracer in tracing.thread.stack if isinstance(tracer, Tape)]


class Tape(Tracer):
    def __init__(self, outer: Sequence[Tracer] = ()) -> None:
        """The tape of a loop's body also follows whatever the `outer` ones do, which cannot see into it."""
        self._outer = outer
        self.adopted: list[Tensor] = []
        self._start = next_id()
        self._thread = threading.get_ident()
        self._tracked: set[int] = set()
        self._steps: list[Step] = []
        self._views: defaultdict[Storage, list[weakref.ref[Tensor]]] = defaultdict(list)
        self._named: dict[Storage, tuple[Tensor, Tensor]] = {}
        """Each named storage that was used: a handle to it, and its version on the server at the first use."""
        self._needed: set[Storage] | None = None
        """On the way back: the named storage that the rules have read."""

    def track(self, x: Tensor) -> None:
        self._tracked.add(x._handle.id)

    def tracks(self, x: object) -> bool:
        if type(x) is not Tensor:
            return False
        if self._outer and x._handle.id not in self._tracked and any(tape.tracks(x) for tape in self._outer):
            self.track(x)
            self.adopted.append(Tensor._of(x._handle))
        return x._handle.id in self._tracked

    def tracked(self, inputs: Sequence[object]) -> list[int]:
        return [position for position, x in enumerate(inputs) if self.tracks(x)]

    def intercept(self, signature: Routine, inputs: Sequence[Any]) -> Sequence[Tensor] | None:
        if isinstance(signature, Signature):
            op, rule = signature.op, RULES.get(signature.op)
            if signature.writes and not signature.plan.donates and self._must_replace(signature, inputs):
                return [self.replace(inputs[-1], apply(op, *inputs[:-1], **signature.attrs))]
            twin = rule and rule.op
            if twin is not op and isinstance(twin, Keeping) and signature.results and self.tracked(inputs):
                return apply_many(twin, *inputs, **signature.attrs)[: -twin.kept]
        for x in inputs:
            # Another session's write is one that only the server can see.
            if type(x) is Tensor and (storage := x._handle.storage).named:
                if self._needed is not None:
                    self._needed.add(storage)
                elif storage not in self._named:
                    with tracing.without_gradients():
                        self._named[storage] = (x, apply(VERSION, x))
        return None

    def record(self, record: Record) -> None:
        signature, inputs, outputs, site = record
        if not isinstance(signature, Signature):
            return
        op, rule = signature.op, RULES.get(signature.op)
        for view, result in zip(signature.plan.views, outputs, strict=False):
            self.note_view(result, inputs[view.operand])
        if (rule or op not in RULES) and (wanted := self.tracked(inputs)):
            count = len(outputs) - op.kept if isinstance(op, Keeping) else len(outputs)
            keep = rule.needs(inputs, wanted, outputs) if rule else ()
            name = op.op.name if isinstance(op, Keeping) else op.name
            self.add(name, partial(_by_rule, signature, outputs[count:]), inputs, outputs[:count], keep, site)

    def miss(self, inputs: Sequence[Any]) -> None:
        ids = [x._handle.id for x in inputs if type(x) is Tensor and not x._handle.is_parameter]
        if threading.get_ident() != self._thread and self._tracked.intersection(ids):
            message = "the gradient does not follow a tensor into another thread; compute in the function's own"
            warnings.warn(message, stacklevel=sites.stacklevel())

    def follow(self, name: str, backward: Backward, inputs: Sequence[Any], outputs: Sequence[Tensor]) -> None:
        self.add(name, backward, inputs, outputs, ())

    def add(
        self,
        name: str,
        backward: Backward,
        inputs: Sequence[Any],
        outputs: Sequence[Tensor],
        keep: Iterable[Any],
        site: int = 0,
    ) -> None:
        """Add a step, if it leads from what is tracked to floats. `backward` gets the values of those in `keep`."""
        floats = [y._handle.id for y in outputs if dtypes.is_inexact(y.dtype)]
        if floats and (wanted := self.tracked(inputs)):
            self._tracked.update(floats)
            kept = set(map(id, keep))

            def save(x: Any) -> Any:
                if type(x) is not Tensor:
                    return x
                h = x._handle
                return Saved(h.id, h.kind, h, h.storage.version) if id(x) in kept else Saved(h.id, h.kind)

            saved = list(map(save, inputs)), list(map(save, outputs))
            self._steps.append(Step(name, site or sites.current(), backward, *saved, wanted))

    def note_view(self, view: Tensor, base: Tensor) -> None:
        self._views[view._handle.storage] += (weakref.ref(view), weakref.ref(base))

    def saw_made(self, x: Tensor) -> bool:
        return x._handle.storage.first_id >= self._start

    def has_live_view(self, x: Tensor) -> bool:
        sharers = [ref() for ref in self._views.get(x._handle.storage, ())]
        return any(other is not None and other is not x for other in sharers)

    def _must_replace(self, signature: Signature, inputs: Sequence[Any]) -> bool:
        """Whether a write must make a new tensor instead, for a tape to see it. Raises if that cannot be done."""
        op, written = signature.op, [inputs[position] for position in signature.writes]
        # Batch norm's running statistics are a by-product of an op whose result carries the gradient.
        involved = written if signature.results else inputs
        if not tracing.is_tracked(*involved) or not any(dtypes.is_inexact(x.dtype) for x in written):
            return False
        if op.writes:
            why = "it works in place"
        elif not self.saw_made(written[-1]):
            why = "the tensor was made outside the differentiated function"
        elif any(tape.has_live_view(written[-1]) for tape in tapes()):
            why = "the tensor has a live view"
        else:
            return True
        raise InvalidArgument(
            f"{op.name}: a gradient cannot follow this write, since {why}; build a new tensor, as with "
            "indexing.set_subtensor, or pass the written value through stop_gradient"
        )

    def replace(self, target: Tensor, result: Tensor) -> Tensor:
        """Let `target` stand for `result` from now on. The tape keeps its old values, if it needs them."""
        if result.shape != target.shape:
            result = xp.broadcast_to(result, target.shape).copy()
        target._handle = xp.astype(result, target.dtype, copy=False)._handle
        return target

    def gradients(
        self, results: Sequence[Tensor], seeds: Sequence[Tensor], inputs: Sequence[Tensor], sums: Sequence[Tensor] = ()
    ) -> list[Tensor]:
        """Walk back once, and let go of each saved tensor on the way. Outer tapes record the walk.

        The gradients of the last inputs are added to `sums`, which are given up and have 32 bits at least.
        """
        fresh = len(inputs) - len(sums)
        totals = {x._handle.id: Total(total, is_own=True) for x, total in zip(inputs[fresh:], sums, strict=True)}
        self._needed, self._tracked, self._outer = set(), set(), ()
        with tracing.using(*tracing.thread.stack, *[self] * bool(self._named)):
            for result, seed in zip(results, seeds, strict=True):
                backward.add(totals, result, seed)
            while self._steps:
                sites.run_as(sites.of_gradient(self._steps[-1].site), self._steps.pop().walk_back, totals)
        with tracing.without_gradients():
            checks = [apply(VERSION, *self._named[storage]) for storage in self._needed & self._named.keys()]
        likes = [*inputs[:fresh], *sums]
        found = [backward.finished(totals.get(x._handle.id), like) for x, like in zip(inputs, likes, strict=True)]
        return [apply(ALIAS, g, *checks) for g in found] if checks else found


def _by_rule(
    signature: Signature, kept: Sequence[Tensor], gs: list[Tensor], results: list[Tensor], operands: list[Any]
) -> Sequence[Any]:
    op = signature.op
    rule = RULES.get(op)
    if rule is None:
        raise InvalidArgument(f"{op.name} has no gradient; give it one with custom_vjp, or use stop_gradient")
    if not rule.takes_complex and any(getattr(x, "dtype", dtypes.BOOL).kind == "c" for x in (*results, *operands)):
        raise InvalidType(f"{op.name} has no gradient for complex values; give it one with custom_vjp")
    g, result = (gs[0], results[0]) if len(results) == 1 else (tuple(gs), tuple(results))
    entries = rule.function(g, result, *operands, **signature.attrs, **({"kept": kept} if kept else {}))
    return entries if isinstance(entries, tuple | list) else (entries,)
