"""Runs of small calls in a program that cannot fail, planned once as plain NumPy calls on plain arrays.

By itself each such call spends several times longer on its tensors, locks and charges than in its kernel.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from teletensor_protocol.errors import Error
from teletensor_protocol.ops.indexing import SETITEM
from teletensor_protocol.plan import Pass, View
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Array
from teletensor_server.memory.accounts import HANDLE_BYTES, Reservation
from teletensor_server.memory.values import Storage, Value
from teletensor_server.runtime.call import Call, into_last
from teletensor_server.runtime.declarations import Runnable
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.operands import converter

_LEAST_STEPS = 3
_MAX_BYTES = 4 * 2**20
"""All of a stretch's results exist until its end."""


class Step(NamedTuple):
    runnable: Runnable
    site: int
    operands: list[int]
    results: slice
    frees: list[int]
    """The registers that no later step reads."""


class _Place(NamedTuple):
    """Where a tensor lies: at an offset from an input of the stretch, or from one of its results."""

    root: int
    offset: int
    spec: Spec


def _fixed_offset(view: View, operands: Sequence[int], constants: Sequence[Any]) -> int | None:
    offset = view.offset
    for term in view.terms:
        if type(position := constants[operands[term.operand]]) is not int or not term.low <= position <= term.high:
            return None
        offset += term.offset(position)
    return offset


def _is_simple(step: Step, constants: Sequence[Any]) -> bool:
    call = step.runnable
    if not isinstance(call, Call) or not call.engine.fuses or call.fusible or call.charge > _MAX_BYTES:
        return False
    plan, first = call.plan, call.specs[0] if call.specs else None
    if first is None or any(spec and 0 in spec.shape for spec in (*call.specs, *plan.results)):
        return False
    if plan.views:
        view = plan.views[0]
        is_plain = len(plan.views) == 1 and call.out is None and not view.operand and view.spec.dtype == first.dtype
        return is_plain and _fixed_offset(view, step.operands, constants) is not None
    if call.op is SETITEM and plan.narrow and not plan.attrs["arrays"]:
        value = call.specs[1]
        is_small = (
            0 < plan.narrow.spec.nbytes <= _MAX_BYTES and value is not None and value.ndim <= plan.narrow.spec.ndim
        )
        return (
            is_small
            and _fixed_offset(plan.narrow, step.operands, constants) is not None
            and _loads(step, constants, [1])
        )
    fits = call.out is None or call.out[:2] == plan.results[0][:2]
    return call.is_pure and call.takes_out and fits and _loads(step, constants, range(len(call.loaders)))


def _loads(step: Step, constants: Sequence[Any], positions: Sequence[int]) -> bool:
    """Whether these operands are sure to become arrays."""
    call = step.runnable
    assert isinstance(call, Call)
    for position in positions:
        spec, cast = call.specs[position], call.plan.cast(position)
        if spec is None or cast is Pass.AS_NUMBER:
            return False
        if spec.number:
            try:
                call.loaders[position](constants[step.operands[position]])
            except Error:
                return False
        elif spec.weak and cast is not None and cast.kind in "iu" and cast != spec.dtype:
            return False
    return True


def with_stretches(steps: Sequence[Step], constants: Sequence[Any]) -> Iterator["Step | Stretch"]:
    run: list[Step] = []
    size = 0
    for step in (*steps, None):
        is_simple = step is not None and _is_simple(step, constants)
        charge: int = step.runnable.charge if is_simple else 0  # type: ignore[union-attr]
        if not is_simple or size + charge > _MAX_BYTES:
            yield from [Stretch(run, constants)] if len(run) >= _LEAST_STEPS else run
            run, size = [], 0
        if step is not None and is_simple:
            run.append(step)
            size += charge
        elif step is not None:
            yield step


class Stretch:
    """Its actions find their arrays in numbered slots."""

    def __init__(self, steps: Sequence[Step], constants: Sequence[Any]) -> None:
        self.steps = steps
        self._frees = [place for step in steps for place in step.frees]
        self._slots: list[Any] = []
        self._places: dict[int, _Place] = {}
        self._slot_of: dict[_Place, int] = {}
        self._inputs: dict[int, Spec] = {}
        self._input_views: list[tuple[int, int, int, tuple[Any, ...], list[int]]] = []
        self._written: set[int] = set()
        self._actions: list[tuple[Callable[..., Array], list[int], int]] = []
        self._charge = 0
        for step in steps:
            self._add(step, constants)
        kept = self._places.keys() - self._inputs.keys() - set(self._frees)
        self._kept_views = [(place, at) for place in kept if (at := self._places[place]).root != place]
        roots = {self._places[place].root for place in kept} - self._inputs.keys()
        sites = {step.results.start: step.site for step in steps if step.runnable.results}
        self._kept = [(root, self._slot_of[self._places[root]], self._places[root].spec, sites[root]) for root in roots]

    def _add(self, step: Step, constants: Sequence[Any]) -> None:
        call = step.runnable
        assert isinstance(call, Call)
        self._engine, plan, result = call.engine, call.plan, step.results.start
        self._charge += call.charge
        for register, spec in zip(step.operands, call.specs, strict=True):
            if spec and not spec.number and register not in self._places:
                self._inputs[register], self._places[register] = spec, _Place(register, 0, spec)
        if view := plan.views[0] if plan.views else plan.narrow:
            root, offset, _ = self._places[step.operands[0]]
            place = _Place(root, offset + (_fixed_offset(view, step.operands, constants) or 0), view.spec)
            if plan.views:
                self._places[result] = place
            else:
                self._written.add(root)
                self._act(_assign, [self._slot(place), self._operand(step, 1, constants)])
            return
        operands = [self._operand(step, position, constants) for position in range(len(call.loaders))]
        if call.out is not None:
            self._written.add((target := self._places[step.operands[-1]]).root)
            self._act(partial(into_last, call.function), [*operands, self._slot(target)])
            return
        (spec,) = plan.results
        self._places[result] = place = _Place(result, 0, spec)
        # A 0-d result would be a scalar, and any other would be laid out as its operands are.
        function = partial(call.function, order="C") if spec.shape else partial(_as_array, call.function)
        self._slot_of[place] = self._act(function, operands)

    def _allot(self, content: object = None) -> int:
        self._slots.append(content)
        return len(self._slots) - 1

    def _act(self, function: Callable[..., Array], operands: list[int]) -> int:
        self._actions.append((function, operands, result := self._allot()))
        return result

    def _slot(self, place: _Place) -> int:
        if place not in self._slot_of:
            root, offset, spec = place
            size = spec.dtype.itemsize
            if root in self._inputs:
                self._slot_of[place] = slot = self._allot()
                self._input_views.append((slot, root, offset, spec[:2], [step * size for step in spec.strides]))
            else:
                view = partial(self._engine.view, offset=offset, spec=spec)
                self._slot_of[place] = self._act(view, [self._slot_of[self._places[root]]])
        return self._slot_of[place]

    def _operand(self, step: Step, position: int, constants: Sequence[Any]) -> int:
        call, register = step.runnable, step.operands[position]
        assert isinstance(call, Call)
        if register not in self._places:
            return self._allot(call.loaders[position](constants[register]))
        slot = self._slot(place := self._places[register])
        convert = converter(place.spec.dtype, call.plan.cast(position), call.kernel.widen, call.engine)
        return slot if convert is None else self._act(convert, [slot])

    def run(self, context: OpContext, registers: list[Any]) -> bool:
        """False if anything is out of the ordinary. Then it has changed nothing, and its steps must run one by one."""
        if context.chain is not None or context.is_watched or context.cancelled:
            return False
        for register, spec in self._inputs.items():
            x = registers[register]
            if x.spec != spec or x.storage.lock or x.storage.origin or x.storage.engine is not self._engine:
                return False
        account, slots = context.accounts[self._engine], self._slots.copy()
        account.site = self.steps[-1].site
        try:
            reservation = Reservation(account, self._charge)
        except Error:
            return False
        for root in self._written & self._inputs.keys():
            registers[root].storage.will_change()
        try:
            for slot, root, offset, (shape, dtype), strides in self._input_views:
                x = registers[root]
                slots[slot] = np.ndarray(shape, dtype, x.storage.buffer, (x.offset + offset) * dtype.itemsize, strides)
            read = slots.__getitem__
            for function, operands, result in self._actions:
                slots[result] = function(*map(read, operands))
            for register, slot, spec, site in self._kept:
                account.site = site
                storage = Storage(reservation.split(spec.nbytes + HANDLE_BYTES), spec, slots[slot])
                registers[register] = Value(storage, 0, spec)
            reservation.release()
            for register, (root, offset, spec) in self._kept_views:
                registers[register] = registers[root].handle(account, spec, offset)
        except Exception as error:  # The machine itself has run out of memory.
            context.report(spoiled := context.spoil(error, self.steps[0].site, self._engine))
            for register in self._places.keys() - self._inputs.keys():
                registers[register] = spoiled
        for register in self._frees:
            registers[register] = None
        return True


def _assign(target: Array, values: Array) -> None:
    target[...] = values


def _as_array(primitive: Callable[..., Array], *arrays: Array) -> Array:
    return np.asarray(primitive(*arrays))
