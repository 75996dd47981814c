"""The recorder: the tracer that keeps the calls of a Python function, and sends them to the server as a program."""

import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple

from teletensor._core import costs, tracing
from teletensor._core.dispatch import apply, issue, word_of
from teletensor._core.handle import Device, Handle, Kind, Storage
from teletensor._core.signatures import Routine, Signature
from teletensor._core.tensor import Tensor
from teletensor._core.tracing import Record, Tracer
from teletensor._transforms.arithmetic import Arithmetic
from teletensor._wire import sites
from teletensor._wire.link import Link, next_id
from teletensor_protocol.errors import InvalidArgument, LimitExceeded
from teletensor_protocol.limits import MAX_MESSAGE_BYTES, MAX_PROGRAM_OPS, format_size
from teletensor_protocol.ops.storage import ASTYPE, COPY
from teletensor_protocol.spec import Spec
from teletensor_protocol.stream import encode_layout
from teletensor_protocol.v1 import session_pb2 as pb

_MAX_CODE_BYTES = MAX_MESSAGE_BYTES - 4 * 2**20
_ESCAPED = (
    "this tensor was made while jit or a loop recorded a function, and has no values outside it; return it from "
    "the function, or update a tensor that was made before it in place"
)


class Name(NamedTuple):
    id: int
    storage: Storage


def _name(x: Any) -> Any:
    return Name(x._handle.id, x._handle.storage) if type(x) is Tensor else x


def _pack(record: Record) -> bytes:
    words = [x.id if type(x) is Name else word_of(x) for x in (*record.outputs, *record.inputs)]
    return record.signature.pack(record.signature.id, record.site, *words)


class Recorder(Tracer):
    defers = True

    def __init__(self, *, is_loop: bool = False) -> None:
        outer = next((tracer for tracer in tracing.thread.stack if isinstance(tracer, Recorder)), None)
        self.start = next_id()
        """Ids above this were made while recording."""
        self.outer = outer
        self.loop_depth: int = is_loop + (0 if outer is None else outer.loop_depth)
        self.link: Link | None = None
        self.captured: dict[int, Tensor] = {}
        """The tensors from outside that ops have used, by id. They are passed to each run."""
        self.written: set[Storage] = set()
        self.wrote_under_grad = False
        self.dependencies: dict[tuple[int, str], tuple[weakref.ref[Any], str, object]] = (
            {} if outer is None else outer.dependencies
        )
        """Attributes that must keep their values for the recording to hold."""
        self.arithmetic: Arithmetic = Arithmetic() if outer is None else outer.arithmetic
        self._own: dict[int, weakref.ref[Handle]] = {}
        self._donors: dict[int, int] = {}
        """For the result of an op that takes over its operand, the id of the tensor that first had the storage."""
        self.records: list[Record] = []
        """With a `Name` in place of each tensor, so that they keep none alive."""

    def placeholder(self, device: Device, spec: Spec, storage: Storage | None = None) -> Tensor:
        """A tensor that stands for an input."""
        self._join(device._link)
        handle = Handle(next_id(), device._kind(spec), storage)
        self._own[handle.id] = weakref.ref(handle)
        return Tensor._of(handle)

    def owns(self, x: Tensor) -> bool:
        return x._handle.id in self._own

    def depend_on(self, owner: object, attribute: str) -> None:
        known = self.dependencies.get((id(owner), attribute))
        if known is None or known[0]() is not owner:
            self.dependencies[id(owner), attribute] = weakref.ref(owner), attribute, getattr(owner, attribute)

    def intercept(self, signature: Routine, inputs: Sequence[Any]) -> None:
        if isinstance(signature, Signature) and signature.plan.dynamic:
            what = f"{signature.op.name} with a result whose shape depends on the data"
            tracing.refuse_while_recording(what, "keep the shape fixed with where()")
        if len(self.records) == MAX_PROGRAM_OPS:
            raise LimitExceeded(f"a recorded function has more than {MAX_PROGRAM_OPS:,} ops; loop with while_loop")
        self._join(signature.link)

    def record(self, record: Record) -> None:
        signature, inputs, outputs, site = record
        for x in inputs:
            if type(x) is Tensor:
                self._capture(x)
        for position in signature.writes:
            self.written.add(inputs[position]._handle.storage)
            self.wrote_under_grad |= len(tracing.thread.stack) > 1
        for x in outputs:
            self._own[x._handle.id] = weakref.ref(x._handle)
        if isinstance(signature, Signature) and signature.plan.donates:
            donor = inputs[0]._handle.id
            self._donors[outputs[0]._handle.id] = self._donors.get(donor, donor)
        self.arithmetic.note(record)
        self.records.append(Record(signature, list(map(_name, inputs)), list(map(_name, outputs)), site))

    def _join(self, link: Link) -> None:
        if self.link not in (None, link):
            raise InvalidArgument("a recorded function runs on one server, but this one uses two sessions")
        self.link = link

    def _capture(self, x: Tensor) -> None:
        if x._handle.id not in self._own and x._handle.id not in self.captured:
            x._handle.kind.check_usable()
            self._join(x.device._link)
            self.captured[x._handle.id] = Tensor._of(x._handle)
            if x._handle.id < self.start and (self.outer is None or not self.outer.owns(x)):
                self.depend_on(x, "_handle")

    def fresh(self, outputs: Sequence[Tensor], reusable: Sequence[Tensor] = ()) -> list[Tensor]:
        """The outputs, each copied unless it has storage of its own, made here or that of a `reusable` input."""
        taken = {x._handle.id for x in reusable}
        results: list[Tensor] = []
        seen: set[int] = set()
        for x in outputs:
            handle = x._handle
            id = self._donors.get(handle.id, handle.id)
            made_here = self.owns(x) and handle.storage.first_id == id
            if handle.kind.spec.weak:
                x = apply(ASTYPE, x, dtype=x.dtype)
            elif id in seen or not (made_here or id in taken):
                x = apply(COPY, x)
            seen.add(id)
            results.append(x)
        return results

    def program(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor], numbers: Sequence[int] = ()) -> Routine:
        """Declare the program. `inputs` must include what was captured; those at `numbers` travel as numbers."""
        assert self.link is not None
        specs = [x._handle.kind.spec for x in inputs]
        for position in numbers:
            specs[position] = specs[position]._replace(number=True)
        slots = [
            pb.Slot(id=x._handle.id, layout=encode_layout(spec), device=x.device.name)
            for x, spec in zip(inputs, specs, strict=True)
        ]
        message = pb.Program(
            inputs=slots, code=b"".join(map(_pack, self.records)), outputs=[x._handle.id for x in outputs]
        )
        if message.ByteSize() > _MAX_CODE_BYTES:
            raise LimitExceeded(f"a recorded function takes more than {format_size(_MAX_CODE_BYTES)}; use while_loop")
        kinds = [x._handle.kind for x in outputs]
        cost = costs.of_program(record.signature.cost for record in self.records)
        return Routine(
            self.link, pb.Command(program=message, site=sites.current()), specs, kinds, self.writes(inputs), cost
        )

    def writes(self, inputs: Sequence[Tensor]) -> list[int]:
        return [position for position, x in enumerate(inputs) if x._handle.storage in self.written]

    def close(self) -> None:
        """Must follow, whatever happens. Any tensor that has slipped out of the function then says so when used."""
        for reference in self._own.values():
            if (handle := reference()) is not None:
                handle.kind = Kind(handle.kind.device, handle.kind.spec, _ESCAPED)
        self.records.clear()


def call(routine: Routine, operands: Sequence[Any]) -> Sequence[Tensor]:
    """Issue a program or a loop on tensors and numbers."""
    return issue(routine, operands, list(map(word_of, operands)))
