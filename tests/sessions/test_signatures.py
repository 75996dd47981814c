"""A session's signatures count against the memory limit, and yet never fail for want of memory."""

import numpy as np
import pytest

import teletensor as tt
from teletensor_protocol import dtypes, stream
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import session_pb2 as pb
from tests.support.servers import Server, eventually
from tests.support.wire import RawSession, command

MIB = 2**20
LIMIT = 16 * MIB


@pytest.fixture(scope="module")
def _small_server():
    with Server(f"--memory-limit={LIMIT}", "--no-shared-memory") as server:
        yield server


@pytest.fixture
def small_server(_small_server):
    yield _small_server
    eventually(lambda: _small_server.used_bytes() == 0)


def _negative(length):
    return pb.Signature(op="negative", operands=[stream.encode_layout(Spec.new((length,), dtypes.INT8))], results=1)


def _call(id):
    return stream.call_format(1, [None]).pack(id, 0, 10**6, 0)


def test_the_charge_follows_what_the_server_keeps(small_server):
    ids = range(1, 1001)
    with RawSession(small_server) as raw:
        raw.run(*(command(id=id, declare=_negative(id)) + _call(id) for id in ids))
        assert 1000 * _negative(1).ByteSize() < small_server.used_bytes() < MIB / 4
        assert not raw.run(*map(_call, ids)).HasField("failure")
        assert 2 * MIB < small_server.used_bytes() < 8 * MIB
        raw.run(*(stream.WORD.pack(-id) for id in ids))
        assert small_server.used_bytes() == 0


def test_a_signature_can_be_called_again_long_after_its_declaration_in_the_same_batch(small_server):
    ids = range(1, 201)
    with RawSession(small_server) as raw:
        declared = [command(id=id, declare=_negative(id)) + _call(id) for id in ids]
        assert not raw.run(*declared, *map(_call, ids)).HasField("failure")
        raw.run(*(stream.WORD.pack(-id) for id in ids))
        assert small_server.used_bytes() == 0


def _reuse_many_signatures(session, x):
    for _ in range(2):
        totals = [tt.max(x[:length]) for length in range(1, 300)]
        session.sync()
    return totals


def test_a_user_at_the_limit_can_still_read_reduce_and_free(small_server):
    with small_server.connect() as session:
        x = tt.ones(LIMIT - 3 * MIB // 2, tt.uint8)
        assert {int(total) for total in _reuse_many_signatures(session, x)} == {1}
        assert (int(tt.max(x)), x[:3].tolist()) == (1, [1, 1, 1])
        assert tt.max(tt.reshape(x, (32, -1)), axis=0).numpy().all()
        session.sync()
        assert LIMIT - 3 * MIB // 2 < small_server.used_bytes() < LIMIT - MIB // 2
        del x
        session.sync()
        # What there was no room for has now been charged.
        assert 2 * MIB < small_server.used_bytes() < 4 * MIB


def test_a_signature_that_is_declared_on_a_full_device_works_once_there_is_room(small_server):
    with small_server.connect() as session:
        x, held = tt.asarray([1.0, 4.0]), []
        for size in [2**power for power in range(23, -1, -1) for _ in range(2)]:
            held.append(tt.ones(size, tt.uint8))
            session.sync()
        for _ in range(2):
            with pytest.raises(MemoryError, match="sqrt"):
                tt.sqrt(x).numpy()
        assert small_server.used_bytes() <= LIMIT
        held.clear()
        np.testing.assert_array_equal(tt.sqrt(x).numpy(), [1, 2])
