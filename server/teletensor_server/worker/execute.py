"""Execute and ExecuteBatch: ops on named tensors and inline values, whose changes are applied together at the end."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from teletensor_protocol import codec, ops
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, LimitExceeded, quote
from teletensor_protocol.limits import MAX_BATCH_STEPS, MAX_OPERANDS
from teletensor_protocol.spec import Spec, number_spec
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_server.memory import values
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.values import Spoiled, Value
from teletensor_server.memory.writes import locked
from teletensor_server.names.store import Edit, check_name
from teletensor_server.runtime.call import Call
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker.inline import InlineReply
from teletensor_server.worker.names import Names

Name: TypeAlias = tuple[str, str]
"""An owner, which is empty for the caller, and a name."""


def execute(
    names: Names, context: OpContext, requests: Sequence[pb.ExecuteRequest], *, is_batch: bool
) -> list[pb.ExecuteResponse]:
    if len(requests) > MAX_BATCH_STEPS:
        raise LimitExceeded(f"{len(requests):,} steps are more than the limit of {MAX_BATCH_STEPS:,}")
    if not is_batch and requests[0].temporaries:
        raise InvalidArgument("only a step of ExecuteBatch can have temporaries")
    batch = _Batch(names, context, max((request.max_reply_bytes for request in requests), default=0))
    for number, request in enumerate(requests):
        with _in_step(number, is_batch):
            batch.add(_Step(request, context.user))
    responses = []
    with batch.applied():
        for number, step in enumerate(batch.steps):
            with _in_step(number, is_batch):
                responses.append(pb.ExecuteResponse(outputs=batch.run(step)))
    return responses


@contextmanager
def _in_step(number: int, is_batch: bool) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"step {number}: {error}" if is_batch else str(error)) from None


class _Step:
    """What can be checked of a request without its tensors."""

    def __init__(self, request: pb.ExecuteRequest, user: str) -> None:
        self.request = request
        self.op = op = ops.find(request.op)
        if len(request.inputs) > MAX_OPERANDS:
            raise LimitExceeded(f"{len(request.inputs):,} inputs are more than the limit of {MAX_OPERANDS:,}")
        if request.out and request.outputs:
            raise InvalidArgument("give outputs or out, not both")
        if request.temporaries and (request.out or request.outputs):
            raise InvalidArgument("give temporaries in place of outputs and out")
        self.results = list(map(check_name, request.outputs or request.temporaries))
        self.field = "temporaries" if request.temporaries else "outputs"
        if len(set(self.results)) < len(self.results):
            raise InvalidArgument(f"{self.field} holds the same name twice")
        self.attrs = op.canonical({name: codec.decode_scalar(value) for name, value in request.attrs.items()})
        self.inputs = [*op.pad(request.inputs), *([pb.Input(name=request.out)] if request.out else [])]
        given = [(i, source) for i, source in enumerate(self.inputs) if source]
        self.names = {i: ("" if x.owner == user else x.owner, x.name) for i, x in given if x.HasField("name")}
        self.temporaries = {i: x.temporary for i, x in given if x.HasField("temporary")}
        self.writes = [*op.writes, *([len(self.inputs) - 1] if request.out else [])]


class _Batch:
    def __init__(self, names: Names, context: OpContext, max_reply_bytes: int) -> None:
        self.steps: list[_Step] = []
        self._names = names
        self._context = context
        self._reply = InlineReply(max_reply_bytes)
        self._found: dict[Name, Value] = {}
        """What names were bound to at the start."""
        self._targets: dict[Name, Value] = {}
        self._to_bind: set[Name] = set()
        self._last_use: dict[str, _Step] = {}
        self._bound: dict[str, Value] = {}
        self._edits: dict[str, Edit] = {}
        self._temporaries: dict[str, Value] = {}
        self._writes = False

    def add(self, step: _Step) -> None:
        for position, name in step.names.items():
            if name not in self._to_bind:
                if name not in self._found:
                    self._found[name] = self._names.handle(name[1], name[0], in_session=False)
                if position in step.writes and not self._found[name].spec.readonly:
                    self._targets[name] = self._found[name]
        for word in step.temporaries.values():
            if word not in self._last_use:
                raise InvalidArgument(f"no earlier step has made the temporary {quote(word)}")
        self._last_use |= dict.fromkeys([*step.temporaries.values(), *step.request.temporaries], step)
        self._to_bind.update(("", name) for name in step.request.outputs)
        self._writes |= bool(step.writes)
        self.steps.append(step)

    @property
    def _is_direct(self) -> bool:
        """Whether nothing can fail once an op has written. Otherwise ops write to copies, which the store applies."""
        if len(self.steps) != 1 or self._names.store.durable:
            return False
        (step,) = self.steps
        return not step.results and len(step.writes) == 1 and step.writes[0] in step.names

    @contextmanager
    def applied(self) -> Iterator[None]:
        alone = self._is_direct or (len(self.steps) == 1 and not self._targets)  # Then the call takes its own locks.
        with locked(
            () if alone else self._found.values(), () if alone else self._targets.values(), self._context.journal
        ):
            yield
            if self._bound or self._edits:
                self._names.change(self._bound, self._edits)

    def _named(self, name: Name) -> Value:
        if not name[0] and name[1] in self._bound:
            return self._bound[name[1]]
        return self._edits[name[1]].values if not name[0] and name[1] in self._edits else self._found[name]

    def run(self, step: _Step) -> list[pb.Output]:
        request, context = step.request, self._context
        tensors = {i: self._named(name) for i, name in step.names.items()}
        tensors |= {i: self._temporaries[word] for i, word in step.temporaries.items()}
        words = {i: name for i, (_, name) in step.names.items()} | step.temporaries
        account = _account(context, request.device, [(words[i], value) for i, value in tensors.items()])
        operands = [tensors.get(i) or _inline(source, account) for i, source in enumerate(step.inputs)]
        specs = [_spec(operand) for operand in operands]
        out = specs.pop() if request.out else None
        call = Call(step.op, specs, step.attrs, account.engine, out)

        # An op that only writes in place answers with what it wrote.
        written = None if call.result_count or not call.writes else call.writes[-1 if out else 0]
        count = call.result_count if written is None else 1
        if step.results and len(step.results) != count:
            raise InvalidArgument(f"{step.op.name}: it has {count} results, but {step.field} names {len(step.results)}")
        if not step.results and written is None and not call.plan.dynamic:
            for spec in call.plan.results:
                self._reply.check(spec, raw=request.raw)
        for i in call.writes:
            if i in step.names and not self._is_direct:
                if self._named(step.names[i]) is self._found.get(step.names[i]):
                    self._edits[words[i]] = Edit(operands[i], *self._names.copies([operands[i]]))
                operands[i] = self._named(step.names[i])

        results: Sequence[Any] = call.run(context, operands, 0)
        for result in (*results, context.unreported):
            if isinstance(result, Spoiled):
                raise result.error()
        if written is not None:
            results = [operands[written]]
        # A name has storage of its own, never a view of another's. So has a temporary, if any step writes.
        if (written is not None or call.plan.views or call.plan.donates) and step.results:
            results = [x.copy(account) if request.outputs or self._writes else x for x in results]
        self._temporaries.update(zip(request.temporaries, results, strict=False))
        for word in (*step.temporaries.values(), *request.temporaries):
            if self._last_use[word] is step:
                self._temporaries.pop(word, None)
        self._bound.update(zip(request.outputs, results, strict=False))
        if step.results:
            return [pb.Output(info=x.describe(name)) for name, x in zip(request.outputs, results, strict=False)]
        if written in step.names:
            return [pb.Output(info=results[0].describe(words[written]))]
        return [pb.Output(tensor=self._reply.encode(result, raw=request.raw)) for result in results]


def _account(context: OpContext, device: str, named: Sequence[tuple[str, Value]]) -> Account:
    engines = {value.storage.engine: name for name, value in named}
    account = context.account(device) if device or not engines else context.accounts[next(iter(engines))]
    for other, name in engines.items():
        if other is not account.engine:
            raise InvalidArgument(f"the op is to run on {account.engine.name}, but {quote(name)} is on {other.name}")
    return account


def _inline(source: pb.Input | None, account: Account) -> Any:
    if source is None:
        return None
    if source.HasField("tensor"):
        return values.from_host(account, codec.decode_tensor(source.tensor))
    number = codec.decode_scalar(source.scalar)
    if isinstance(number, str | tuple):
        raise InvalidType(f"a scalar input must be a number, not {quote(number)}")
    return number


def _spec(operand: Any) -> Spec | None:
    if operand is None:
        return None
    return operand.spec if isinstance(operand, Value) else number_spec(operand)
