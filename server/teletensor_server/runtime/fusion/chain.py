"""Decides which calls can wait for each other, and makes them run when something needs their results."""

import math
import time
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any

from teletensor_protocol import dtypes
from teletensor_protocol.limits import FUSED_ELEMENTS
from teletensor_protocol.plan import Pass
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.memory.accounts import HANDLE_BYTES, Reservation
from teletensor_server.memory.values import Storage, Value
from teletensor_server.runtime.call import Call
from teletensor_server.runtime.fusion import reductions
from teletensor_server.runtime.fusion.nodes import Deferred, Input, Node
from teletensor_server.runtime.fusion.sweep import Sweep
from teletensor_server.runtime.op_context import OpContext

_MAX_NODES = 64
_MAX_UNBUILT = 2**33
_ELEMENT_SECONDS = 2e-9
_LEAST_PATIENCE, _MOST_PATIENCE = 0.01, 1.0
"""The larger a result, the longer it pays to wait for the news that it need not be built."""
_NOTHING = Spec.new((0,), dtypes.BOOL)


class FusingCall(Call):
    """A session's call, which joins a chain if it can."""

    def __init__(self, *signature: Any) -> None:
        super().__init__(*signature)
        self.fusible = self._swept_shape() if self.engine.fuses and self.is_pure else None

    def _swept_shape(self) -> Shape | None:
        plan, specs, (result,) = self.plan, self.specs[: len(self.loaders)], self.plan.results
        if result.size < FUSED_ELEMENTS and not (specs and specs[0] and specs[0].size >= FUSED_ELEMENTS):
            return None
        if any(plan.cast(i) is Pass.AS_NUMBER and spec and not spec.number for i, spec in enumerate(specs)):
            return None
        if self.kernel.elementwise:
            fits = self.out is None or self.out[:2] == result[:2]
            return result.shape if fits and result.size >= FUSED_ELEMENTS else None
        x = specs[0] if specs and self.out is None else None
        if x and x.size >= FUSED_ELEMENTS and reductions.pays(self.op, x.shape, plan.attrs.get("axis", ())):
            return x.shape
        return None

    def defer(self, context: OpContext, operands: list[Any], site: int) -> Sequence[Value] | None:
        """The session's chain has allowed the call, but it may be unable even to start one."""
        if context.nans is not None:  # A sweep would not say which of its calls has made a NaN.
            return None
        chain = context.chain if isinstance(context.chain, Chain) else Chain(context, self)
        if chain is not context.chain and not chain.admits(self, operands):
            return None
        results = chain.add(self, operands, site)
        context.chain = chain
        return results


def _node_of(operand: object) -> Node | None:
    return operand.node if type(operand) is Deferred else None


class Chain:
    """Calls over one shape. Each block goes through all of them in order, which equals running them one after
    another as long as storage that is written is only ever reached through one and the same view.
    """

    def __init__(self, context: OpContext, first: Call) -> None:
        self._context = context
        self._shape = first.fusible
        self._account = context.accounts[first.engine]
        self._nowhere = Storage(Reservation(self._account), _NOTHING, first.engine.allocate(_NOTHING))
        self._nodes: deque[Node] = deque()
        self._views: defaultdict[Storage, set[tuple[int, Spec]]] = defaultdict(set)
        self._written: set[Storage] = set()

    def allows(self, call: Call, operands: Sequence[Any]) -> bool:
        """Whether the chain can go on waiting, because the call will join it or has nothing to do with it."""
        if call.fusible is not None:
            return self.admits(call, operands)
        if call.writes or call.wants_scope or call.charge >= FUSED_ELEMENTS or any(map(_node_of, operands)):
            return False
        return bool(call.plan.views) or not any(getattr(x, "storage", None) in self._written for x in operands)

    def admits(self, call: Call, operands: Sequence[Any]) -> bool:
        if call.fusible != self._shape or len(self._nodes) == _MAX_NODES:
            return False
        if any((node := _node_of(x)) and not node.call.kernel.elementwise for x in operands):
            return False
        inputs = [x for x in operands if isinstance(x, Value) and not _node_of(x)]
        for x in inputs:
            if x.storage in self._written or (call.out is not None and x is operands[-1]):
                views = {(y.offset, y.spec) for y in inputs if y.storage is x.storage}
                if len(views.union(self._views.get(x.storage, ()))) > 1:
                    return False
        # A sweep cannot be stopped, so past some size a result must fit in memory even if it is never built.
        (result,) = call.plan.results
        return call.out is not None or result.size <= _MAX_UNBUILT or result.nbytes + HANDLE_BYTES <= self._account.room

    @property
    def patience(self) -> float:
        return min(max(math.prod(self._shape or ()) * _ELEMENT_SECONDS, _LEAST_PATIENCE), _MOST_PATIENCE)

    def add(self, call: Call, operands: list[Any], site: int) -> Sequence[Value]:
        for load, spec, x in zip(call.loaders, call.specs, operands, strict=False):
            if spec and (spec.number or spec.weak):
                load(x)  # A number that does not fit must fail its own call, and not the chain.
        node = Node(call, [_node_of(x) or Input(x) if isinstance(x, Value) else x for x in operands], site)
        self._nodes.append(node)
        for x in node.operands:
            if type(x) is Input:
                self._views[x.storage].add((x.offset, x.spec))
        if node.target is not None:
            self._written.add(node.target.storage)
            return ()
        if call.out is None:
            value = Deferred(self._nowhere, 0, call.plan.results[0])
            value.site = site
        else:
            value, node.operands[-1].value = operands[-1], None
        value.node, node.value = node, weakref.ref(value)
        return (value,) if call.out is None else ()

    def run(self) -> None:
        """Give every deferred value its storage, or its failure."""
        context, started = self._context, time.perf_counter()
        self._views.clear()
        self._written.clear()
        self._account.site = self._nodes[-1].site
        try:
            sweep = None if context.cancelled else Sweep(self._nodes, self._account, context.config.threads)
        except MemoryError:
            sweep = None
        if sweep is None:
            self._run_one_by_one()
            return
        try:
            sweep.run(context)
        except Exception as error:
            spoiled = context.spoil(error, self._nodes[0].site, self._account.engine)
            context.report(spoiled)
            for node in self._nodes:
                node.result = spoiled
        share = (time.perf_counter() - started) / len(self._nodes)
        for position, node in enumerate(self._nodes):
            if (value := node.held) is not None and node.result is not None:
                value.become(node.result)
            if context.profile is not None:
                call, start = node.call, started + position * share
                context.profile.add(call.op.name, call.engine.name, call.specs, node.site, start, share)

    def _run_one_by_one(self) -> None:
        """Inputs are then freed between the ops, which may just fit, and each op can fail on its own."""
        while self._nodes:
            node = self._nodes.popleft()
            operands = [x.result if type(x) is Node else x for x in node.operands]
            node.operands.clear()
            result: Any = (*node.call.run(self._context, operands, node.site, may_defer=False), operands[-1])[0]
            node.result = result
            if (value := node.held) is not None:
                value.become(result)
            del operands, result, value
