"""`_add_at`, whose first operand is given up and is its result."""

import struct

import numpy as np
import pytest

from teletensor_protocol import codec, dtypes, stream
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.service_pb2 import DownloadRequest
from tests.support.servers import Server
from tests.support.wire import RawSession, command, put, read

X, VALUE, PLACES, RESULT, GO, ADD_AT, PROGRAM, LOOP = range(1, 9)
ROWS, ROW, THREE = Spec.new((4, 2), dtypes.INT64), Spec.new((2,), dtypes.INT64), Spec.new((3,), dtypes.INT64)
FLAG = Spec.new((), dtypes.BOOL)
START = np.arange(8).reshape(4, 2)


def _declare(x=ROWS, results=1, **more):
    layouts = map(stream.encode_layout, (x, ROW, THREE))
    attrs = {"index": codec.encode_scalar("$2")}
    return command(
        id=ADD_AT, declare=pb.Signature(op="_add_at", operands=layouts, attrs=attrs, results=results, **more)
    )


def _call(id, *words):
    return struct.pack(f"<{2 + len(words)}q", id, 0, *words)


def _values(raw, id):
    return np.frombuffer(raw.run(read(id)).answers[0].data, np.int64).reshape(4, 2)


@pytest.fixture
def raw(far_server):
    with RawSession(far_server) as raw:
        raw.run(put(X, START), put(VALUE, [10, 20]), put(PLACES, [3, 0, 3]), put(GO, True), _declare())
        yield raw


def test_it_adds_in_place_and_leaves_a_download_its_values(raw, far_server):
    expected = START.copy()
    np.add.at(expected, [3, 0, 3], [10, 20])
    raw.run(command(id=20, begin_download=X), _call(ADD_AT, RESULT, X, VALUE, PLACES))
    assert _values(raw, RESULT).tolist() == _values(raw, X).tolist() == expected.tolist()
    _, chunk = far_server.stub.Download(DownloadRequest(transfer={"session": raw.id, "id": 20}))
    assert chunk.chunk == START.tobytes()


def test_it_needs_no_room_for_a_second_tensor():
    large = Spec.new((3 * 2**18, 2), dtypes.INT64)
    with Server("--memory-limit=16MiB") as server, RawSession(server) as raw:
        raw.run(put(X, np.zeros(large.shape, np.int64)), put(VALUE, [1, 2]), put(PLACES, [3, 0, 3]), _declare(large))
        describe = command(request=1, describe={"values": [RESULT]})
        (answer,) = raw.run(_call(ADD_AT, RESULT, X, VALUE, PLACES), describe).answers
        assert [tuple(info.shape) for info in answer.tensors] == [large.shape]


@pytest.mark.parametrize("within", ["stream", "program", "loop"])
def test_a_failure_spoils_its_result_and_is_no_failed_write(raw, within):
    layouts = {X: ROWS, VALUE: ROW, PLACES: THREE, GO: FLAG}
    slots = [pb.Slot(id=id, layout=stream.encode_layout(spec)) for id, spec in layouts.items()]
    body = _call(ADD_AT, RESULT, X, VALUE, PLACES)
    loop = pb.Loop(body=PROGRAM, operands=[slot.layout for slot in (slots[-1], *slots)], states=1)
    raw.run(
        put(PLACES, [0, 1, 4]),
        command(id=PROGRAM, program=pb.Program(inputs=slots, code=body, outputs=[GO, RESULT])),
        command(id=LOOP, loop=loop),
    )
    calls = {"stream": body, "program": _call(PROGRAM, 30, RESULT, *layouts), "loop": _call(LOOP, RESULT, GO, *layouts)}
    reply = raw.run(calls[within], read(RESULT))
    assert (reply.answers[0].failure.reason, reply.HasField("failure")) == ("OUT_OF_RANGE", False)
    assert _values(raw, X).tolist() == START.tolist()


def test_a_read_only_operand_and_an_out_are_refused(raw):
    reply = raw.run(_declare(ROWS._replace(readonly=True)), _call(ADD_AT, RESULT, X, VALUE, PLACES), read(RESULT))
    assert "x is read-only" in reply.answers[0].failure.message
    reply = raw.run(_declare(results=0, out=stream.encode_layout(ROWS)), _call(ADD_AT, X, VALUE, PLACES, X))
    assert "there can be no out" in reply.failure.message
    assert _values(raw, X).tolist() == START.tolist()
