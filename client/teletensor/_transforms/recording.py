"""One run of a jitted function, as a program, and all that must still hold for the program to stand for it."""

from collections.abc import Callable, Mapping, Sequence
from types import MethodType
from typing import Any

from teletensor._core import host_data, session, tracing, trees
from teletensor._core.dispatch import is_number, spec_of
from teletensor._core.handle import Device, Handle, Storage
from teletensor._core.tensor import Tensor
from teletensor._transforms.guards import Guards, Slot, tensors_in
from teletensor._transforms.python_state import Watch
from teletensor._transforms.recorder import Recorder, call
from teletensor_protocol.errors import InvalidArgument

_BYTES_PER_OP = 1024
"""About what the server charges for each op of a program."""


class Static:
    """An argument that is part of the program, not data for it."""

    def __init__(self, value: Any) -> None:
        self.value = value


def is_data(leaf: Any) -> bool:
    return type(leaf) is Tensor or (is_number(leaf) and not isinstance(leaf, bool))


def goes_by_address(x: object) -> bool:
    return type(x).__hash__ is object.__hash__ or host_data.is_torch(x)


def home(leaves: Sequence[Any]) -> Device:
    """Where numbers and host arrays among the arguments go."""
    return next((leaf.device for leaf in leaves if type(leaf) is Tensor), None) or session.resolve_device(None)


class Recording:
    def __init__(
        self,
        fn: Callable[..., Any],
        structure: trees.Structure,
        leaves: list[Any],
        pinned: Mapping[int, Handle],
        expire: Callable[[Any], object],
    ) -> None:
        """The function gets the data at the `pinned` positions as it is, in place of placeholders.

        `expire` is called once an object that the function has used is gone.
        """
        self._pinned = pinned
        data = list(filter(is_data, leaves))
        static = [x.value if type(x) is Static else x for x in leaves if not is_data(x)]
        watch, recorder = Watch([fn, *static]), Recorder()
        try:
            inputs = [_placeholder(recorder, leaf, data) for leaf in data]
            self._numbers = {x._handle.id: i for i, x in enumerate(inputs) if type(data[i]) in (int, float, complex)}
            self._arithmetic = recorder.arithmetic
            self._arithmetic.known.update(self._numbers)
            traced = iter([data[i] if i in pinned else Tensor._of(x._handle) for i, x in enumerate(inputs)])
            others = iter(static)
            arguments = structure.unflatten([next(traced if is_data(x) else others) for x in leaves])
            with tracing.using(recorder):
                self._results, self._structure = trees.flatten(_run(fn, arguments, static, watch), trees.is_hashable)
                self._outputs = [i for i, leaf in enumerate(self._results) if type(leaf) is Tensor]
                outputs = recorder.fresh([self._results[position] for position in self._outputs])
            _refuse_rebinding(watch.slots, recorder)
            self._captured = list(recorder.captured.values())
            self._parameters = {id for id, x in recorder.captured.items() if x._handle.is_parameter}
            self.found_by_name = {
                position: x._handle
                for position, x in enumerate(data)
                if type(x) is Tensor and x._handle.is_parameter and x._handle.id in recorder.captured
            }
            numbers = [position for position, leaf in enumerate(data) if type(leaf) is not Tensor]
            inputs += self._captured
            self._routine = None if recorder.link is None else recorder.program(inputs, outputs, numbers)
            self.written = recorder.writes(inputs[: len(data)])
            """The positions of the data that it changes in place."""
            constants = sum(x.nbytes for x in self._captured if x._handle.id > recorder.start)
            self.size = constants + _BYTES_PER_OP * (len(recorder.records) + 16)
        finally:
            recorder.close()
        self._attributes = list(recorder.dependencies.values())
        keyed = trees.flatten(static, trees.is_hashable)[0]
        roots = [
            x.__self__ if type(x) is MethodType else x for x in keyed if type(x) is MethodType or goes_by_address(x)
        ]
        self._guards = Guards(watch.slots, watch.find_new(), watch.loads, roots, expire)
        self.unsettled = self._guards.unsettled if watch.is_whole else "a tracer of its own"
        # The tape has checked the writes only for tensors that share storage as these do.
        self._sharing = self._shared_storage(data) if recorder.wrote_under_grad else None

    def _shared_storage(self, data: list[Any]) -> list[int]:
        first: dict[object, int] = {}
        tensors = [x for x in (*self._captured, *data) if type(x) is Tensor]
        return [first.setdefault(x._handle.storage, position) for position, x in enumerate(tensors)]

    @property
    def is_obsolete(self) -> bool:
        """Whether it holds on to tensors that it is unlikely to use again."""
        ended = self._routine is not None and self._routine.link.ended
        return bool(ended or (self._captured and self._guards.hold_replaced_container()))

    def holds(self, data: list[Any]) -> bool:
        for reference, attribute, value in self._attributes:
            if (owner := reference()) is not None and getattr(owner, attribute) != value:
                return False
        if self._routine is not None and self._routine.link.ended:
            return False
        if self._pinned and any(data[position]._handle is not handle for position, handle in self._pinned.items()):
            return False
        for position, x in enumerate(data):
            if type(x) is Tensor and x._handle.id in self._parameters and position not in self._pinned:
                return False
        return self._guards.hold() and (self._sharing is None or self._sharing == self._shared_storage(data))

    def computes_as_python(self, data: list[Any]) -> bool:
        return not self._numbers or self._arithmetic.agrees({id: data[i] for id, i in self._numbers.items()})

    def run(self, data: list[Any], arguments: Any) -> Any:
        leaves = self._results.copy()
        if self._routine is not None:
            for position, result in zip(self._outputs, call(self._routine, data + self._captured), strict=True):
                leaves[position] = result
        result, stores = self._structure.unflatten(leaves)
        if stores:
            containers = trees.containers(arguments)
            for (position, key), value in stores.items():
                trees.put(containers[position], key, value)
        return result


def _run(fn: Callable[..., Any], arguments: Any, static: list[Any], watch: Watch) -> tuple[Any, dict[Any, Any]]:
    """The function's result, and the tensors that it has stored in the containers among its arguments.

    Those containers are copies, so each run must store the tensors in the caller's, unless the copy is returned.
    """
    containers = trees.containers(arguments, skip=set(map(id, static)))
    before = list(map(trees.items, containers))
    with watch.running():
        result = fn(*arguments[0], **arguments[1])
    returned = set(map(id, trees.containers(result)))
    return result, {
        (position, key): value
        for position, container in enumerate(containers)
        if id(container) not in returned
        for key, value in trees.items(container).items()
        if value is not before[position].get(key) and tensors_in(value)
    }


def _refuse_rebinding(slots: list[Slot], recorder: Recorder) -> None:
    replaced = [s for s in slots if s.write and s.has_changed and any(map(recorder.owns, tensors_in(s.now())))]
    for slot in replaced:
        if any(x._handle.id in recorder.captured for x in tensors_in(slot.value)):
            for _, _, write, value in replaced:
                assert write is not None
                write(value)
            raise InvalidArgument(
                f"jit: the function replaces a tensor that it reads from outside, in {slot.name!r}, so every run would "
                "start from the old one; update it in place, as in w[...] = w - g, or pass it in and return the new one"
            )


def _placeholder(recorder: Recorder, leaf: Any, data: Sequence[Any]) -> Tensor:
    spec = spec_of(leaf)
    assert spec is not None
    if type(leaf) is Tensor:
        return recorder.placeholder(leaf.device, spec, leaf._handle.storage)
    return recorder.placeholder(home(data), spec._replace(number=False), Storage(0))
