"""The backend of `torch.compile`: each of its graphs, forward and backward, becomes one program on the server."""

import random
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import torch

from teletensor._core import tracing
from teletensor._core.tensor import Tensor
from teletensor._torch import private, storage
from teletensor._torch.storage import Layout
from teletensor._transforms.recorder import Recorder, call
from teletensor_protocol.errors import InvalidArgument

_MAX_PROGRAMS = 256
"""For one graph of dynamic shapes."""


def backend(graph: torch.fx.GraphModule, example_inputs: Sequence[Any], **_: Any) -> Callable[..., Any]:
    return private.split_for_autograd(graph, example_inputs, _Graph)


class _Output(NamedTuple):
    storage: int
    """Its position among the inputs' storages, followed by those of the program's results."""
    layout: Layout


class _Program:
    """Outputs are views, made in the client, of the inputs' storage or of results. So they alias as the graph's do."""

    def __init__(self, graph: Callable[..., Any], args: Sequence[Any], operands: Sequence[Tensor]) -> None:
        recorder = Recorder()
        try:
            inputs = [recorder.placeholder(x.device, x._handle.kind.spec, x._handle.storage) for x in operands]
            tensors = list(map(storage.to_torch, inputs))
            storages: list[Any] = [t.untyped_storage() for t in tensors]
            remaining, results = iter(tensors), []
            places = {id(held): place for place, held in enumerate(storages)}
            with tracing.using(recorder):
                self._outputs = list(graph(*(next(remaining) if isinstance(x, torch.Tensor) else x for x in args)))
                for position, t in enumerate(self._outputs):
                    if isinstance(t, torch.Tensor):
                        t = t.resolve_conj().resolve_neg()
                        x, held = storage.remote(t), t.untyped_storage()
                        if places.setdefault(id(held), len(storages)) == len(storages):
                            storages.append(held)
                            # The view that will be used, if it can stand for the whole.
                            base = vars(held)["views"][None]
                            is_whole = t.is_contiguous() and t.nbytes == held.nbytes() and x.dtype == base.dtype
                            results.append(x if is_whole else base)
                        layout = Layout(int(t.storage_offset()), t.shape, t.stride(), t.dtype)
                        self._outputs[position] = _Output(places[id(held)], layout)
                # A constant of the graph is no result of any call until it is copied.
                results = [x if recorder.owns(x) else x.copy() for x in results]
            self._made = list(map(storage.describe, results))
            self._captured = list(recorder.captured.values())
            self._routine = recorder.program([*inputs, *self._captured], results) if recorder.records else None
        finally:
            recorder.close()

    def run(self, tensors: Sequence[Any], operands: list[Tensor]) -> list[Any]:
        results = call(self._routine, operands + self._captured) if self._routine else ()
        made = [storage.holding(x, *rest) for x, rest in zip(results, self._made, strict=True)]
        outputs = []
        for output in self._outputs:
            if type(output) is _Output:
                place, (offset, shape, strides, dtype) = output
                if place < len(tensors):
                    held, start = tensors[place].untyped_storage(), tensors[place].storage_offset()
                    offset += start * tensors[place].itemsize // dtype.itemsize
                else:
                    held = made[place - len(tensors)]
                output = private.new_tensor(held, offset, shape, strides, dtype)
            outputs.append(output)
        return outputs


class _Graph:
    """A graph that computes on the CPU too, reads values, or has shapes that depend on them, runs op by op."""

    def __init__(self, graph: torch.fx.GraphModule) -> None:
        self._graph = graph.forward
        values = private.tree_leaves([node.meta.get("val") for node in graph.graph.nodes if node.op == "placeholder"])
        outputs = private.tree_leaves(graph.graph.output_node().args)
        values += [node.meta.get("val") for node in outputs if isinstance(node, torch.fx.Node)]
        self._can_record = all(storage.is_ours(x) for x in values if isinstance(x, torch.Tensor))
        self._programs: dict[Hashable, _Program] = {}

    def __call__(self, args: list[Any]) -> Any:
        if self._can_record and not tracing.thread.stack:
            tensors = [x for x in args if isinstance(x, torch.Tensor)]
            operands = list(map(storage.remote, tensors))
            key = (*[x._handle.kind for x in operands], *[x for x in args if not isinstance(x, torch.Tensor)])
            if (program := self._programs.get(key) or self._record(key, args, operands)) is not None:
                args.clear()
                return program.run(tensors, operands)
        return self._graph(*args)

    def _record(self, key: Hashable, args: list[Any], operands: list[Tensor]) -> _Program | None:
        if len(self._programs) >= _MAX_PROGRAMS:
            del self._programs[random.Random(len(operands) + hash(key)).choice(list(self._programs))]
        try:
            return self._programs.setdefault(key, _Program(self._graph, args, operands))
        except InvalidArgument:
            self._can_record = False  # A true mistake raises again when the graph runs.
            return None
