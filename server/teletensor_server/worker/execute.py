"""The Execute call: one op on named tensors and inline values."""

from collections.abc import Iterable, Sequence
from typing import Any

from teletensor_protocol import codec, ops
from teletensor_protocol.errors import InvalidArgument, InvalidType, LimitExceeded, quote
from teletensor_protocol.limits import MAX_OPERANDS
from teletensor_protocol.spec import Spec, number_spec
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_server.memory import values
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.values import Spoiled, Value
from teletensor_server.memory.writes import locked
from teletensor_server.names.store import Edit, Store, check_name
from teletensor_server.runtime.call import Call
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.worker.inline import InlineReply


def execute(store: Store, context: OpContext, request: pb.ExecuteRequest) -> pb.ExecuteResponse:
    op = ops.find(request.op)
    if len(request.inputs) > MAX_OPERANDS:
        raise LimitExceeded(f"{len(request.inputs):,} inputs are more than the limit of {MAX_OPERANDS:,}")
    if request.out and request.outputs:
        raise InvalidArgument("give outputs or out, not both")
    if len(set(map(check_name, request.outputs))) < len(request.outputs):
        raise InvalidArgument("outputs holds the same name twice")
    attrs = op.canonical({name: codec.decode_scalar(value) for name, value in request.attrs.items()})
    reply = InlineReply(request.max_reply_bytes, raw=request.raw)

    inputs = [*op.pad(request.inputs), *([pb.Input(name=request.out)] if request.out else [])]
    sources = {i: source for i, source in enumerate(inputs) if source and source.HasField("name")}
    names = {i: source.name for i, source in sources.items()}
    named = {i: store.handle(context, source.name, source.owner) for i, source in sources.items()}
    account = _account(context, request.device, [(names[i], value) for i, value in named.items()])
    operands = [named.get(i) or _inline(source, account) for i, source in enumerate(inputs)]
    specs = [_spec(operand) for operand in operands]
    out = specs.pop() if request.out else None
    call = Call(op, specs, attrs, account.engine, out)

    # An op that only writes in place answers with what it wrote.
    written = None if call.result_count or not call.writes else call.writes[-1 if out else 0]
    count = call.result_count if written is None else 1
    if request.outputs and len(request.outputs) != count:
        raise InvalidArgument(f"{op.name}: it has {count} results, but outputs names {len(request.outputs)}")
    if not request.outputs and written is None and not call.plan.dynamic:
        for spec in call.plan.results:
            reply.check(spec)

    # If anything can still fail once the op has written, it writes to copies, and the store applies those.
    can_fail_later = store.durable or request.outputs or written not in names
    targets = [i for i in call.writes if i in names and can_fail_later]
    with locked(named.values() if targets else (), [named[i] for i in targets], context.journal):
        edits = {names[i]: Edit(named[i], named[i].copy(account)) for i in targets}
        for i in targets:
            operands[i] = edits[names[i]].values
        results: Sequence[Any] = call.run(context, operands, 0)
        for result in (*results, context.unreported):
            if isinstance(result, Spoiled):
                raise result.error()
        if written is not None:
            results = [operands[written]]
        if request.outputs:
            # A name is bound to storage of its own, never to a view of another's.
            if written is not None or call.plan.views or call.plan.donates:
                results = [result.copy(account) for result in results]
            outputs = [pb.Output(info=r.describe(name)) for name, r in zip(request.outputs, results, strict=True)]
        elif written in names:
            outputs = [pb.Output(info=results[0].describe(names[written]))]
        else:
            outputs = [pb.Output(tensor=reply.encode(result)) for result in results]
        if request.outputs or edits:
            store.change(context.user, dict(zip(request.outputs, results, strict=False)), edits)
    return pb.ExecuteResponse(outputs=outputs)


def _account(context: OpContext, device: str, named: Iterable[tuple[str, Value]]) -> Account:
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
