"""No request crashes or hangs the server, takes it far past its memory limit, or gets an untyped or internal error."""

import re
import struct
from contextlib import suppress
from functools import partial

import grpc
import numpy as np
import pytest

import teletensor as tt
import teletensor.torch
from teletensor._wire.outbox import Request
from teletensor_protocol import codec, stream
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1.session_pb2 import CancelRequest, Command, ForfeitRequest, Nothing
from tests.cases import TABLE
from tests.support.layers import LAYERS
from tests.support.servers import in_thread
from tests.support.spy import spying
from tests.support.twins import run
from tests.support.wire import RawSession, command, put, read

pytestmark = pytest.mark.timeout(0)


def _conclude(fuzzer):
    print(f"\n{fuzzer.accepted:,} inputs were accepted and {fuzzer.refused:,} refused")
    if fuzzer.faults:
        pytest.fail("\n".join(fuzzer.faults.values()), pytrace=False)
    # Input that is always right, or always wrong, would test little.
    assert 0.1 < fuzzer.accepted / (fuzzer.accepted + fuzzer.refused) < 0.9


def _execute(fuzzer, chance, request):
    request.device, request.raw = chance.choice(fuzzer.devices), chance.odds(0.5)
    call = partial(fuzzer.server.stub.Execute, request, timeout=fuzzer.patience)
    return fuzzer.attempt(call, request, f"{request.op} on {request.device}")


def _input(operand):
    if isinstance(operand, np.ndarray | np.generic):
        return pb.Input(tensor=codec.encode_tensor(np.asarray(operand), raw=False))
    return pb.Input(scalar=None if operand is None else codec.encode_scalar(operand))


def _request(op, operands, attrs):
    attrs = {name: codec.encode_scalar(value) for name, value in attrs.items()}
    return pb.ExecuteRequest(op=op, inputs=map(_input, operands), attrs=attrs)


def test_the_tensor_decoder(fuzzer):
    for _, chance in fuzzer.rounds("tensors", quick=600, share=0.1):
        request = pb.PutTensorRequest(name="x", tensor=chance.tensor(), device=chance.choice(fuzzer.devices))
        for _ in range(chance.randint(1, 3)):
            chance.mutate(request.tensor)
        data = chance.garble(request.SerializeToString()) if chance.odds(0.1) else request.SerializeToString()
        method = fuzzer.server.channel.unary_unary("/teletensor.v1.TensorService/PutTensor")
        fuzzer.attempt(partial(method, data, timeout=fuzzer.patience), data)
    for entry in fuzzer.server.stub.ListTensors(pb.ListTensorsRequest()).tensors:
        fuzzer.server.stub.DeleteTensor(pb.DeleteTensorRequest(name=entry.name))
    assert fuzzer.server.used_bytes() == 0
    _conclude(fuzzer)


def test_the_index_parser(fuzzer):
    """What it accepts must also select what NumPy does."""
    for _, chance in fuzzer.rounds("indexes", quick=600, share=0.1):
        shape = tuple(chance.choice([0, 1, 3, 3, 4, 4]) for _ in range(chance.choice([0, 1, 2, 3, 3, 4, 4])))
        x = np.arange(np.prod(shape), dtype=np.int64).reshape(shape)
        masks = chance.array(shape[:1], bool), chance.array((1,), bool), chance.array((3,), bool)
        choices = [chance.integer(), chance.array(None, np.int64), *masks, chance.array()]
        operands = chance.choices(choices, k=chance.choice([0, 0, 1, 2]))
        if chance.odds(0.3):
            index = chance.index(2, len(operands))
            _execute(fuzzer, chance, _request("setitem", [x, chance.integer(), *operands], {"index": index}))
            continue
        index = chance.index(1, len(operands))
        request = _request("getitem", [x, *operands], {"index": index})
        if (reply := _execute(fuzzer, chance, request)) and "#" not in index:
            inputs = {f"_{position}": operand for position, operand in enumerate(operands, 1)}
            try:
                expected = eval("x[" + re.sub(r"\$0*", "_", index) + "]", {"x": x, **inputs})
            except SyntaxError:  # Such as for `007`.
                continue
            except (IndexError, OverflowError) as error:
                fuzzer.note(f"getitem takes what NumPy refuses: {error}", request)
                continue
            if not np.array_equal(codec.decode_tensor(reply.outputs[0].tensor), expected):
                fuzzer.note("getitem differs from NumPy", request)
    _conclude(fuzzer)


def _valid_calls(server, case, chance):
    sample = chance.choice(case.samples)
    with server.connect(), spying() as calls, suppress(tt.Error):
        sample.call(case.function, [tt.asarray(array) for array in sample.arrays])
    return calls


def _near(chance, call):
    """A request like a valid call, but for an operand or attribute or two, or one length or dtype throughout."""
    operands, attrs = list(call.operands), dict(call.attrs)
    arrays = [at for at, operand in enumerate(operands) if isinstance(operand, np.ndarray)]
    for _ in range(chance.randint(1, 2)):
        kind = chance.choice(["operand"] * bool(operands) + ["attribute"] * 2 * bool(attrs) + ["all"] * 2)
        if kind == "attribute":
            name = chance.choice(list(attrs))
            attrs[name] = chance.attribute(str(call.op.attributes[name]))
            if type(call.attrs[name]) is tuple and chance.odds(0.6):
                attrs[name] = tuple(chance.integer() if chance.odds(0.5) else item for item in call.attrs[name])
        elif kind == "operand":
            at = chance.randrange(len(operands))
            like = np.asarray(call.operands[at] if at in arrays else 0)
            others = [chance.array(like.shape, like.dtype), chance.array(like.shape), chance.array(None, like.dtype)]
            operands[at] = chance.choice([*others, others[0], chance.number(), None])
        else:
            lengths, dtype = {chance.randint(1, 6): chance.choice([0, 0, 1])}, chance.array(()).dtype
            for at in arrays:
                like = call.operands[at]
                shape = tuple(lengths.get(length, length) for length in like.shape)
                operands[at] = chance.array(
                    shape, dtype if like.dtype.kind == "f" and dtype.itemsize < 8 else like.dtype
                )
    return _request(call.op.name, operands, attrs)


def _wild(chance, op):
    """A request made from nothing but what `ListOps` says."""
    shape, operands = chance.shape(), []
    for operand in op.operands:
        for _ in range(chance.randint(0, 3) if operand.variadic else 1):
            choices = [chance.array(shape), chance.array(), chance.number()]
            operands.append(None if operand.optional and chance.odds(0.5) else chance.choice(choices))
    given = [item for item in op.attributes if not item.HasField("default_value") or chance.odds(0.4)]
    return _request(op.name, operands, {item.name: chance.attribute(item.type) for item in given})


def test_execute(fuzzer):
    listed = fuzzer.server.stub.ListOps(pb.ListOpsRequest()).ops
    for number, chance in fuzzer.rounds("execute", quick=max(len(TABLE), len(listed)), share=0.35):
        calls = _valid_calls(fuzzer.server, TABLE[number % len(TABLE)], chance)
        for _ in range(6 if calls else 0):
            _execute(fuzzer, chance, _near(chance, chance.choice(calls)))
        for _ in range(2):
            _execute(fuzzer, chance, _wild(chance, listed[number % len(listed)]))
    _conclude(fuzzer)


@pytest.mark.slow
def test_the_ops_behind_pytorchs_layers(fuzzer):
    """They are not listed, but `Execute` takes them, and most end in kernels of PyTorch's that check little."""
    layers = list(LAYERS.values())
    for number, chance in fuzzer.rounds("layers", quick=len(layers), share=0.15):
        layer, *arguments = layers[number % len(layers)]
        with fuzzer.server.connect() as session, spying() as calls:
            run(layer, arguments, teletensor.torch.device(session.device()))
        private = [call for call in calls if call.op.name.startswith("_")]
        for _ in range(6 if private else 0):
            _execute(fuzzer, chance, _near(chance, chance.choice(private)))
    _conclude(fuzzer)


def _plain_work(session):
    x = tt.reshape(tt.arange(12.0), (3, 4))
    y = tt.tanh(x @ x.T + 1j)[::-1, 1:]
    x[tt.asarray([0, 2]), 1] = 7
    x += tt.concat([x[:1], x[1:] * 2])
    tt.broadcast_to(x[1], (2, 4))[x[:2] > 3].numpy()
    tt.asarray(tt.ones(2**16).numpy())
    tt.sum(session.publish("x", y), axis=0).numpy()
    session.lookup("x").to_device(session.devices()[-1]).numpy()
    layer = tt.nn.Module()
    layer.w = x
    session.publish("x", {"a": [layer, y]})
    tt.fetch([session.lookup("x"), session.lookup("x/a/1")])
    session.delete("x")
    session.cancel()
    session.stats()


def _programs(session):
    x, total = tt.asarray([[1.0, 2.0], [3.0, 4.0]]), tt.zeros(2)

    @tt.jit
    def step(x, scale):
        tt.add(total, x[0], out=total)
        count, power = tt.while_loop(lambda s: s[0] < 3, lambda s: (s[0] + 1, s[1] @ x), (tt.asarray(0), x))
        return power.T * scale + 2j, count

    def powers(x):
        def describe(loop):
            state = loop.add_input(x, has_assign=True)
            loop.assign(state, tt.tanh(state * loop.add_input(x)))
            loop.set_loop_condition(loop.get_counter_var() < 3)
            loop.add_output(state, "all")
            loop.add_output(state, "sum")

        return sum(tt.sum(output) for output in tt.make_loop(describe))

    step(x, 0.5)[0].numpy()
    tt.grad(powers)(x).numpy()


def _record(server, device, work):
    """The instructions that the SDK sends for `work`, without its releases."""
    instructions = []
    with server.connect(device=device) as session:
        outbox = session._link.outbox

        def put(item, send=outbox.put):
            if isinstance(item, bytes | Request):
                instructions.append(getattr(item, "code", item))
            send(item)

        outbox.put = put
        work(session)
    return instructions


def _parsed(instruction):
    """The command, if the instruction is one."""
    head = stream.COMMAND_HEAD.size
    return None if any(instruction[:8]) else Command.FromString(instruction[head:])


def _with_other_word(chance, code, ids):
    at = 8 * chance.randrange(len(code) // 8 or 1)
    return code[:at] + struct.pack("<q", chance.choice([*chance.choices(ids, k=3), chance.integer()])) + code[at + 8 :]


def _mutated(chance, instructions, targets):
    """The instructions as batches, with one to three of the `targets` changed, dropped, repeated or undermined."""
    ids = [parsed.id if (parsed := _parsed(code)) else stream.WORD.unpack_from(code, 16)[0] for code in instructions]
    batch = list(instructions)
    for at in chance.choices(targets, k=chance.choice([1, 1, 2, 3])):
        code, parsed = instructions[at], _parsed(instructions[at])
        if chance.odds(0.2):
            release = stream.WORD.pack(-chance.choice(ids))
            batch[at] = chance.choice(
                [b"", code + code, release + code, chance.choice(instructions), chance.garble(code)]
            )
        elif parsed is None:
            batch[at] = _with_other_word(chance, code, ids)
        else:
            if parsed.HasField("program") and chance.odds(0.5):
                parsed.program.code = _with_other_word(chance, parsed.program.code, ids)
            else:
                chance.mutate(parsed)
            batch[at] = stream.encode_command(parsed)
    return _batches(instructions, batch)


def _batches(recorded, instructions):
    """Cut the instructions where the SDK cut those that were recorded: after each request."""
    batches = [b""]
    for original, code in zip(recorded, instructions, strict=True):
        batches[-1] += code
        if (parsed := _parsed(original)) and parsed.request:
            batches.append(b"")
    return batches


def _failures(server, batches, patience):
    """Run batches in a session of their own, which must still work afterwards."""
    with RawSession(server, timeout=patience) as raw:
        running = in_thread(lambda: list(map(raw.run, batches)))
        try:
            replies = running.result(0.5)
        except TimeoutError:  # A loop may be endless by right, but must then stop when it is told to.
            raw.stub.Cancel(CancelRequest(session=raw.id, marker=2**61))
            with suppress(grpc.RpcError):  # Or it waits for a chunk.
                raw.stub.Forfeit(ForfeitRequest(session=raw.id, last=2**64 - 1, failure={"reason": "CANCELLED"}))
            replies = running.result()
        (answer,) = raw.run(command(id=2**61, end_cancel=Nothing()), put(2**60, True), read(2**60)).answers
        assert answer.data == b"\x01" or answer.failure.reason == "OUT_OF_MEMORY"
    failures = [item.failure for reply in replies for item in (reply, *reply.answers) if item.HasField("failure")]
    return [failure for failure in failures if failure.reason != "CANCELLED"]


def _fuzz_batches(fuzzer, work, is_target):
    recordings = [_record(fuzzer.server, device, work) for device in fuzzer.devices]
    for instructions in recordings:
        assert _failures(fuzzer.server, _batches(instructions, instructions), fuzzer.patience) == []
    for _, chance in fuzzer.rounds(work.__name__, quick=150, share=0.15):
        instructions = chance.choice(recordings)
        targets = [at for at, code in enumerate(instructions) if is_target(_action(code))]
        batches = _mutated(chance, instructions, targets)
        logged = len(fuzzer.server.log())
        failures = fuzzer.attempt(partial(_failures, fuzzer.server, batches, fuzzer.patience), batches)
        if failures:
            fuzzer.accepted, fuzzer.refused = fuzzer.accepted - 1, fuzzer.refused + 1
        # An internal error may spoil a result that nothing reads, but it is always logged.
        if "unexpected failure" in (log := fuzzer.server.log()[logged:]):
            trace = [line for line in log.splitlines() if " INFO " not in line]
            fuzzer.note(trace[-1], trace[-7:-1])
    _conclude(fuzzer)


def _action(instruction):
    parsed = _parsed(instruction)
    return "call" if parsed is None else parsed.WhichOneof("action")


def test_the_batch_decoder(fuzzer):
    _fuzz_batches(fuzzer, _plain_work, lambda action: True)


def test_the_program_checker(fuzzer):
    _fuzz_batches(fuzzer, _programs, lambda action: action in ("program", "loop", "replay", "call"))
