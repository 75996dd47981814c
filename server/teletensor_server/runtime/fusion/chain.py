"""Decides which calls can wait for each other, and makes them run when something needs their results."""

from __future__ import annotations

import time
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from teletensor_protocol.errors import OutOfMemory
from teletensor_protocol.plan import Pass
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.memory.accounts import HANDLE_BYTES
from teletensor_server.memory.values import Storage, Value
from teletensor_server.runtime.context import Context, typed
from teletensor_server.runtime.fusion import reductions
from teletensor_server.runtime.fusion.nodes import Deferred, Input, Node
from teletensor_server.runtime.fusion.sweep import Sweep

if TYPE_CHECKING:
    from teletensor_server.runtime.call import Call

MIN_ELEMENTS = 2**17
"""Smaller tensors fit the cache anyway."""
_MAX_NODES = 64

_Place: TypeAlias = tuple[int, Spec]


def fusible_shape(call: Call) -> Shape | None:
    """The shape that a call would be swept over, if it can be part of a chain."""
    plan, specs = call.plan, call.specs[: len(call.loaders)]
    if not (call.engine.fuses and call.is_pure):
        return None
    if any(plan.cast(i) is Pass.AS_NUMBER and spec and not spec.number for i, spec in enumerate(specs)):
        return None
    (result,) = plan.results
    if call.kernel.elementwise:
        fits = call.out is None or call.out[:2] == result[:2]
        return result.shape if fits and result.size >= MIN_ELEMENTS else None
    x = specs[0] if specs else None
    if (
        call.out is None
        and x
        and x.size >= MIN_ELEMENTS
        and reductions.pays(call.op, x.shape, plan.attrs.get("axis", ()))
    ):
        return x.shape
    return None


def defer(call: Call, context: Context, operands: list[Any], site: int) -> Sequence[Value] | None:
    """Add a checked call to the session's chain, which has allowed it; None if it cannot even start a chain."""
    assert call.fusible is not None
    chain = context.chain or Chain(context, call)
    if chain is not context.chain and not chain.admits(call, operands):
        return None
    result = chain.add(call, operands, site)
    context.chain = chain
    return result


def _node_of(operand: object) -> Node | None:
    return operand.node if type(operand) is Deferred else None


class Chain:
    """Calls over one shape. Each block goes through all of them in order, which equals running them one after
    another as long as storage that is written is only ever reached through one and the same view.
    """

    def __init__(self, context: Context, first: Call) -> None:
        self._context = context
        self._shape = first.fusible
        self._account = context.accounts[first.engine]
        self._nowhere = Storage(None, self._account, 0)
        self._nodes: deque[Node] = deque()
        self._views: defaultdict[Storage, set[_Place]] = defaultdict(set)
        self._written: set[Storage] = set()

    def allows(self, call: Call, operands: Sequence[Any]) -> bool:
        """Whether the chain can go on waiting, because the call will join it or has nothing to do with it."""
        if call.fusible is not None:
            return self.admits(call, operands)
        if call.writes or not call.is_light or any(map(_node_of, operands)):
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
        return call.out is not None or self._would_fit(call.plan.results[0])

    def _would_fit(self, result: Spec) -> bool:
        """A result that could never be built fails as it would without fusion, and not only if it is kept."""
        try:
            self._account.charge(result.nbytes + HANDLE_BYTES)
        except OutOfMemory:
            return False
        self._account.refund(result.nbytes + HANDLE_BYTES)
        return True

    def add(self, call: Call, operands: list[Any], site: int) -> Sequence[Value]:
        constants = {
            position: load(operands[position])
            for position, (load, spec) in enumerate(zip(call.loaders, call.specs, strict=False))
            if spec is None or spec.number or spec.weak
        }
        node = Node(call, [_node_of(x) or Input(x) if isinstance(x, Value) else x for x in operands], constants, site)
        self._nodes.append(node)
        for x in node.operands:
            if type(x) is Input:
                self._views[x.storage].add((x.offset, x.spec))
        if node.target is not None:
            self._written.add(node.target.storage)
            return ()
        if call.out is None:
            value = Deferred(self._nowhere, 0, call.plan.results[0], None)
        else:
            value, node.operands[-1].value = operands[-1], None
        value.node, node.value = node, weakref.ref(value)
        return (value,) if call.out is None else ()

    def run(self) -> None:
        """Give every deferred value its storage, or its failure."""
        context, started = self._context, time.perf_counter()
        self._views.clear()
        self._written.clear()
        try:
            sweep = None if context.cancelled else Sweep(self._nodes, self._account, context.config.threads)
        except (OutOfMemory, MemoryError):
            sweep = None
        if sweep is None:
            self._run_one_by_one()
            return
        try:
            sweep.run()
        except Exception as error:
            spoiled = context.spoil(typed(error), self._nodes[0].site)
            context.report(spoiled)
            for node in self._nodes:
                node.result = spoiled
        for node in self._nodes:
            if (value := node.held) is not None and node.result is not None:
                value.become(node.result)
            if context.profile is not None:
                context.profile.add(node.call.op.name, (time.perf_counter() - started) / len(self._nodes))

    def _run_one_by_one(self) -> None:
        """Inputs are then freed between the ops, which may just fit, and each op can fail on its own."""
        context = self._context
        context.fuses = False
        while self._nodes:
            node = self._nodes.popleft()
            operands = [x.result if type(x) is Node else x for x in node.operands]
            node.operands.clear()
            result: Any = (*node.call.run(context, operands, node.site), operands[-1])[0]
            node.result = result
            if (value := node.held) is not None:
                value.become(result)
            del operands, result, value
        context.fuses = True
