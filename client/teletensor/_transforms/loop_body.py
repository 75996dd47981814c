"""One pass of a loop: how it is recorded and run, and the pass that carries its gradient back."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import Any, Self

import teletensor._ops as xp
from teletensor._core import costs, session, tracing
from teletensor._core.dispatch import apply, is_number, settle, spec_of
from teletensor._core.handle import Device, Kind, Storage
from teletensor._core.signatures import Routine
from teletensor._core.tensor import Operand, Tensor
from teletensor._transforms import hoisting
from teletensor._transforms.recorder import Recorder, call
from teletensor._transforms.tape import Tape, tapes
from teletensor._wire import sites
from teletensor_protocol import dtypes
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, LimitExceeded
from teletensor_protocol.limits import MAX_LOOP_DEPTH
from teletensor_protocol.ops.storage import ASTYPE
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import encode_layout
from teletensor_protocol.v1 import session_pb2 as pb


def _own_copy(x: Tensor) -> Tensor:
    """Row-major, writable and of a definite dtype, as the body's states are."""
    return apply(ASTYPE, x, dtype=x.dtype)


def _stand_in(recorder: Recorder, x: Tensor, dtype: dtypes.DType | None = None) -> Tensor:
    return recorder.placeholder(x.device, Spec.new(x.shape, dtype or x.dtype), Storage(0))


def _floats(tensors: Sequence[Tensor]) -> list[int]:
    return [position for position, x in enumerate(tensors) if dtypes.is_inexact(x.dtype)]


class Body:
    """A context manager within which ops are recorded. After it, `run` issues the loop."""

    def __init__(self, name: str, max_steps: int | None, *, differentiable: bool) -> None:
        self._name = name
        self._max_steps = max_steps
        self._outer = tracing.thread.stack
        self._recorder = Recorder(is_loop=True)
        self._tape = Tape(self._outer) if differentiable and tapes() else None
        self._first: list[Tensor] = []
        self._states: list[Tensor] = []
        self._places: dict[int, int] = {}
        self._next: dict[int, Tensor] = {}
        self._stacked: list[Tensor] = []
        self._repeated: set[int] = set()
        self._gradient: _Gradient | None = None
        self._no_gradient: Error = InvalidArgument(f"{name} has no gradient; use make_loop, or stop_gradient")
        if self._recorder.loop_depth > MAX_LOOP_DEPTH:
            raise LimitExceeded(f"{name}: loops are nested deeper than the limit of {MAX_LOOP_DEPTH}")

    def __enter__(self) -> Self:
        self._exit = ExitStack()
        self._exit.callback(self._recorder.close)
        self._exit.enter_context(tracing.using(self._recorder, *filter(None, [self._tape])))
        return self

    def __exit__(self, *_: object) -> None:
        self._exit.close()

    def outside(self) -> AbstractContextManager[None]:
        """For ops that are to run once, before the loop."""
        return tracing.using(*self._outer)

    @property
    def device(self) -> Device:
        known = [*self._first, *self._recorder.captured.values()]
        return known[0].device if known else session.resolve_device(None)

    def state(self, first: Tensor) -> Tensor:
        with self.outside():
            self._first.append(_own_copy(self._hoisted(first) if self._recorder.owns(first) else first))
        x = _stand_in(self._recorder, first)
        self._places[x._handle.id] = len(self._states)
        self._states.append(Tensor._of(x._handle))
        if self._tape is not None and dtypes.is_inexact(x.dtype):
            self._tape.track(x)
        return x

    def _hoisted(self, x: Tensor) -> Tensor:
        """Issue once more, before the loop, the calls of this pass that `x` has come from."""
        recorder, has_gradient = self._recorder, self._tape is not None and self._tape.tracks(x)
        records = hoisting.sources(recorder.records, x)
        self._repeated.update(map(id, records))
        if why := hoisting.obstacle(records, x, recorder, has_gradient=has_gradient):
            raise InvalidArgument(f"{self._name}: a state's first value {why}; compute it before the loop")
        with nullcontext() if has_gradient else tracing.without_gradients():
            return hoisting.repeat(records, recorder.captured)[x._handle.id]

    def assign(self, state: Tensor, following: Operand) -> int:
        """Returns the state's position."""
        if type(state) is not Tensor or state._handle.id not in self._places:
            raise InvalidArgument(f"{self._name}: only an input added with has_assign=True can be assigned")
        weak = is_number(following) or (type(following) is Tensor and following._handle.kind.spec.weak)
        x = following if type(following) is Tensor else xp.asarray(following, device=state.device)
        if weak and dtypes.promote([state.dtype], [x.dtype]) == state.dtype:
            x = xp.astype(x, state.dtype)
        if (x.shape, x.dtype, x.device) != (state.shape, state.dtype, state.device):
            raise (InvalidType if x.shape == state.shape and x.dtype != state.dtype else InvalidArgument)(
                f"{self._name}: a state must keep its shape, dtype and device, but {state.dtype} {state.shape} on "
                f"{state.device} became {x.dtype} {x.shape} on {x.device}; start it with its final shape and "
                "dtype, and fill it with dynamic_update_slice or convert with astype"
            )
        self._next[self._places[state._handle.id]] = x  # Itself, since under a tape `x += 1` gives it a new handle.
        return self._places[state._handle.id]

    def next_of(self, state: Tensor) -> Tensor:
        return self._next[self._places[state._handle.id]]

    def stack(self, x: Tensor) -> int:
        with self.outside():
            tracing.refuse_while_recording(
                "an 'all' output, whose length depends on the data,", "fill a state with dynamic_update_slice"
            )
        self._stacked.append(_own_copy(x))
        return len(self._stacked) - 1

    def condition(self, c: Operand) -> Tensor:
        x = c if type(c) is Tensor else xp.asarray(c, device=self.device)
        if x.size != 1:
            raise InvalidArgument(f"{self._name}: a condition has one element, not shape {x.shape}; use any() or all()")
        return x

    def end(self, again: Tensor) -> None:
        """Finish the pass, and declare it."""
        recorder = self._recorder
        if len(self._next) < len(self._states):
            raise InvalidArgument(f"{self._name}: an input added with has_assign=True was never assigned")
        following = recorder.fresh([self._next[place] for place in range(len(self._states))], self._states)
        again = again if recorder.owns(again) else _own_copy(again)
        if self._tape is not None:
            try:
                self._gradient = _Gradient(recorder, self._tape, self._states, following, self._stacked)
            except Error as error:
                self._no_gradient = type(error)(f"{self._name}: {error}")  # It matters only if one is asked for.
        self._captured = list(recorder.captured.values())
        self._writes = [1 + len(self._states) + position for position in recorder.writes(self._captured)]
        kept = self._gradient.kept if self._gradient else []
        outputs = [again, *following, *self._stacked, *kept]
        recorder.records = hoisting.without_unused(recorder.records, self._repeated, outputs)
        self._program = recorder.program([*self._states, *self._captured], outputs)

    def run(self, start: Tensor) -> tuple[Sequence[Tensor], Sequence[Tensor]]:
        """The last states, and the stacks."""
        gradient, count = self._gradient, len(self._states)
        operands = [start, *self._first, *self._captured]
        tracked = [tape for tape in tapes() if tape.tracked(operands[1:])]
        if tracked and any(dtypes.is_inexact(operands[position].dtype) for position in self._writes):
            raise InvalidArgument(
                f"{self._name}: a gradient cannot follow a loop's write to a tensor from outside; make it a state"
            )
        kinds = [x._handle.kind for x in self._first]
        kinds += [x.device._kind(Spec.new((0, *x.shape), x.dtype)) for x in self._stacked]
        kinds += [start.device._kind(Spec.new((), dtypes.INT64))] * bool(gradient)
        message = pb.Loop(states=count, stacks=len(self._stacked), keeps=bool(gradient), max_steps=self._max_steps)
        results = _issue(self._program, pb.Command(loop=message), operands, kinds, self._writes)
        visible = results[: count + len(self._stacked)]
        if self._stacked:
            settle(self._program.link, visible[count:])
        history, refusal = results[-1] if gradient else None, self._no_gradient

        def backward(gs: list[Tensor], _: list[Tensor], saved: list[Any]) -> Sequence[Any]:
            if gradient is None or history is None:
                raise refusal
            return gradient.replay(history, gs, saved)

        constants = gradient.constants if gradient else []
        for tape in tracked:
            tape.add(self._name, backward, [*operands[1:], *constants], visible, constants)
        if gradient:
            # The history may hold the last states too, and the caller may overwrite theirs.
            return [x.copy() for x in visible[:count]], visible[count:]
        return visible[:count], visible[count:]


def _issue(
    body: Routine, command: pb.Command, operands: Sequence[Tensor], kinds: Sequence[Kind], writes: Sequence[int]
) -> Sequence[Tensor]:
    if any(x.device._link is not body.link for x in operands):
        raise InvalidArgument("a loop runs on one server, but this one uses two sessions")
    specs = [spec_of(x) for x in operands]
    message = command.loop if command.HasField("loop") else command.replay
    message.body = body.id
    message.operands.extend(map(encode_layout, specs))
    cost = costs.of_loop(body.cost, body.link, sites.current())
    return call(Routine(body.link, command, specs, kinds, writes, cost), operands)


class _Gradient:
    """The pass that walks the body's tape back. The forward loop keeps what it reads, so nothing is drawn or
    computed twice. Its states are the gradients of the body's states, then those of the tensors from outside.
    """

    def __init__(
        self,
        forward: Recorder,
        tape: Tape,
        states: Sequence[Tensor],
        following: Sequence[Tensor],
        stacked: Sequence[Tensor],
    ) -> None:
        self._count, self._float_states, self._float_stacks = len(states), _floats(states), _floats(stacked)
        self._adopted = [x._handle.id for x in tape.adopted]
        carried = [states[position] for position in self._float_states]
        results = [*(following[i] for i in self._float_states), *(stacked[i] for i in self._float_stacks)]
        recorder = Recorder()
        try:
            seeds = [_stand_in(recorder, x) for x in results]
            totals = [_stand_in(recorder, x, dtypes.widened(x.dtype)) for x in tape.adopted]
            own = [*seeds[: len(carried)], *totals]
            with tracing.using(recorder):
                outputs = recorder.fresh(tape.gradients(results, seeds, [*carried, *tape.adopted], totals), own)
            used = list(recorder.captured.values())
            if forward.writes([*states, *(x for x in used if x._handle.storage.first_id < forward.start)]):
                raise InvalidArgument("the body overwrites a tensor that its gradient needs; assign a new value")
            self.kept = [x for x in used if forward.owns(x)]
            self.constants = [x for x in used if not forward.owns(x)]
            recorder.link = forward.link
            self._program = recorder.program([*own, *seeds[len(carried) :], *self.kept, *self.constants], outputs)
        finally:
            recorder.close()

    def replay(self, history: Tensor, gs: list[Tensor], saved: list[Tensor]) -> list[Tensor | None]:
        """The gradients of the loop's first states and captured tensors, which `saved` has before the constants."""
        inputs, constants = saved[: len(saved) - len(self.constants)], saved[len(saved) - len(self.constants) :]
        places = {x._handle.id: position for position, x in enumerate(inputs)}
        adopted = [places[id] for id in self._adopted]
        states = [_own_copy(gs[i]) for i in self._float_states]
        states += [xp.zeros_like(inputs[i], dtypes.widened(inputs[i].dtype)) for i in adopted]
        rows = [_own_copy(gs[self._count + i]) for i in self._float_stacks]
        operands = [history, *states, *rows, *constants]
        command = pb.Command(replay=pb.Replay(states=len(states), stacks=len(rows)))
        results = _issue(self._program, command, operands, [x._handle.kind for x in states], ())
        tracing.follow("make_loop", _no_second_gradient, [*inputs, *gs], results)
        by_place = dict(zip([*self._float_states, *adopted], results, strict=True))
        return [by_place.get(position) for position in range(len(inputs))]


def _no_second_gradient(*_: object) -> Sequence[Any]:
    raise InvalidArgument("make_loop has no second gradient; unroll the loop in Python for one")
