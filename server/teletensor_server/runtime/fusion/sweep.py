"""One pass over a chain's blocks. Results that nobody holds live in a few block-sized buffers."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from teletensor_protocol.dtypes import DType
from teletensor_protocol.errors import StorageError
from teletensor_protocol.spec import Shape, Spec
from teletensor_server.engines.base import Array
from teletensor_server.memory.accounts import Account, Reservation
from teletensor_server.memory.values import Value, allocate
from teletensor_server.memory.writes import Access, Loader, locked
from teletensor_server.runtime.fusion.blocks import BLOCK, Blocks, share
from teletensor_server.runtime.fusion.nodes import Input, Node
from teletensor_server.runtime.fusion.reductions import Reduction
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.operands import converter

_MIN_WORK_FOR_THREADS = 2**20
"""Elements times ops. Below this, waking a thread takes longer than the work."""
_KERNEL_SCRATCH_BLOCKS = 6


class _Step(NamedTuple):
    function: Any
    operands: list[int]
    converters: list[Loader | None] | None
    out: int
    takes_out: bool
    reduction: Reduction | None


class Sweep:
    """Building one allocates all that it needs, and may fail. Only `run` changes anything.

    Steps find their operands in numbered slots: a block of a whole array, a temporary, or a scalar.
    """

    def __init__(self, nodes: Sequence[Node], account: Account, threads: int) -> None:
        shape = nodes[0].call.fusible
        assert shape is not None
        self._account = account
        self._blocks = Blocks(shape)
        self._slots = count()
        self._whole: dict[int, Value] = {}
        self._buffers: list[Array] = []
        """Theirs, which must all be in memory at once. While they are held here, none is spilled."""
        self._temporaries: list[tuple[int, DType]] = []
        self._scalars: list[tuple[int, Loader, Any]] = []
        self._results: dict[Node, Value] = {}
        self._places: dict[object, int] = {}
        self._free: list[tuple[int, DType]] = []
        nodes = _needed(nodes)
        self._inputs = [x for node in nodes for x in node.operands if type(x) is Input]
        self._targets = [node.target for node in nodes if node.target is not None]
        self._last_use = {_identity(x): node for node in nodes for x in node.operands if type(x) in (Node, Input)}
        self._spare: list[Input] = []
        self._steps = [self._step(node) for node in nodes]
        self._threads = threads if math.prod(shape) * len(nodes) >= _MIN_WORK_FOR_THREADS else 1
        if len(nodes) == 1 and self._steps[0].takes_out and not (self._steps[0].converters or self._temporaries):
            # Nothing has to stay in the cache, and each block costs the threads a turn at the interpreter.
            self._blocks = Blocks(shape, max(-(-math.prod(shape) // (2 * self._threads)), BLOCK))
        itemsize = max((spec.dtype.itemsize for node in nodes for spec in node.call.plan.results), default=0)
        blocks = sum(dtype.itemsize for _, dtype in self._temporaries) + _KERNEL_SCRATCH_BLOCKS * itemsize
        self._scratch = Reservation(account, self._threads * BLOCK * blocks)

    def _slot_for_whole(self, value: Value) -> int:
        self._whole[slot := next(self._slots)] = value
        value.storage.note_use()
        with suppress(StorageError):  # `run` meets it again, and spoils the results.
            self._buffers.append(value.storage.buffer)
        return slot

    def _slot_for(self, x: Node | Input) -> int:
        key = x if type(x) is Node else (_identity(x), x.offset, x.spec)  # type: ignore[union-attr]
        if key not in self._places:
            assert isinstance(x, Input)
            self._places[key] = self._slot_for_whole(x)
        return self._places[key]

    def _step(self, node: Node) -> _Step:
        call, operands = node.call, []
        converters: list[Loader | None] = [None] * len(call.loaders)
        for position, (x, spec) in enumerate(zip(node.sources, call.specs, strict=False)):
            if spec is None or not spec.shape:
                operands.append(next(self._slots))
                self._scalars.append((operands[-1], call.loaders[position], x))
            else:
                operands.append(self._slot_for(x))
                converters[position] = converter(spec.dtype, call.plan.cast(position), call.kernel.widen, call.engine)
        self._release(node)
        (spec,), used = call.plan.results, converters if any(converters) else None
        if not call.kernel.elementwise:
            result = self._results[node] = allocate(self._account, spec)
            reduction = Reduction(call.op, self._blocks, call.plan.attrs["axis"], result.read())
            return _Step(None, operands, used, 0, False, reduction)
        self._places[node] = out = self._destination(node, spec)
        return _Step(call.function, operands, used, out, call.takes_out, None)

    def _release(self, node: Node) -> None:
        """What this node is the last to use can take its result, since each element is read before it is written."""
        for x in {_identity(x): x for x in node.operands if type(x) in (Node, Input)}.values():
            if self._last_use[_identity(x)] is node:
                if type(x) is Node:
                    self._free += [entry for entry in self._temporaries if entry[0] == self._places.get(x)]
                elif x.is_dead and x is not node.target and not x.storage.readers:
                    self._spare.append(x)

    def _destination(self, node: Node, spec: Spec) -> int:
        if node.target is not None:
            return self._slot_for(node.target)
        if node.held is None:
            entry = next((entry for entry in self._free if entry[1] == spec.dtype), None)
            if entry is None:
                self._temporaries.append((next(self._slots), spec.dtype))
                return self._temporaries[-1][0]
            self._free.remove(entry)
            return entry[0]
        spare = next((x for x in self._spare if x.spec == spec), None)
        if spare is not None:
            self._spare.remove(spare)
        result = self._results[node] = allocate(self._account, spec) if spare is None else spare
        return self._slot_for_whole(result)

    def run(self, context: OpContext) -> None:
        values, written = list(self._whole.values()), {x.storage for x in self._targets}
        access = Access([Value.read] * len(values), [i for i, x in enumerate(values) if x.storage in written])
        if self._steps:
            with locked(self._inputs, self._targets, context.journal), context.turns.take():
                access.apply(self._share, values, self._account)
        for step in self._steps:
            if step.reduction is not None:
                step.reduction.finish()
        for node, result in self._results.items():
            node.result = result

    def _share(self, *arrays: Array) -> None:
        shape, slots = self._blocks.shape, {slot: load(x) for slot, load, x in self._scalars}
        whole = [x if x.shape == shape else np.broadcast_to(x, shape) for x in arrays]
        share(partial(self._work, slots, [*zip(self._whole, whole, strict=True)]), self._blocks.strips, self._threads)

    def _work(self, scalars: dict[int, Any], whole: list[tuple[int, Array]], strips: Iterator[int]) -> None:
        slots, steps = scalars.copy(), self._steps
        buffers = [(slot, np.empty(BLOCK, dtype)) for slot, dtype in self._temporaries]
        current: Shape = ()
        for strip in strips:
            for index, shape in self._blocks.of_strip(strip):
                if shape != current:
                    current = shape
                    for slot, buffer in buffers:
                        slots[slot] = buffer[: math.prod(shape)].reshape(shape)
                for slot, array in whole:
                    slots[slot] = array[index]
                for function, operands, converters, out, takes_out, reduction in steps:
                    arrays = [slots[slot] for slot in operands]
                    if converters is not None:
                        arrays = [convert(x) if convert else x for convert, x in zip(converters, arrays, strict=True)]
                    if takes_out:
                        function(*arrays, out=slots[out])
                    elif reduction is None:
                        slots[out][...] = function(*arrays)
                    else:
                        reduction.take(arrays[0], index, strip)


def _identity(x: Node | Input) -> object:
    return x.storage if isinstance(x, Input) else x


def _needed(nodes: Sequence[Node]) -> list[Node]:
    """Those that write, whose result is held, or that such a one depends on."""
    needed: set[Node] = set()
    for node in reversed(nodes):
        if node in needed or node.held is not None or node.target is not None:
            needed.update(x for x in (node, *node.sources) if type(x) is Node)
    return [node for node in nodes if node in needed]
