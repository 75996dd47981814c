"""Every way of writing in place gives NumPy's values, and leaves a download that has begun the old ones."""

import numpy as np
import pytest

import teletensor as tt
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.service_pb2 import DownloadRequest, ExecuteRequest, Input
from teletensor_protocol.v1.tensor_pb2 import Scalar
from tests.support.wire import RawSession, command

NAME = "written while it is read"


def _assign(xp, x):
    x[1:] = x[:-1]


def _assign_backwards(xp, x):
    x[::-1] = x


WRITES = {
    "straight to out": lambda xp, x: xp.add(x[1:], x[:-1], out=x[1:]),
    "to an out of another dtype": lambda xp, x: xp.add(x.astype(np.float64), 1, out=x),
    "to a reversed out": lambda xp, x: xp.negative(x, out=x[::-1]),
    "at an index": _assign,
    "at a reversed index": _assign_backwards,
}


@pytest.fixture
def download(server, session):
    """Begins to download the name in another session, and gives the function that finishes."""
    with RawSession(server) as raw:

        def begin():
            raw.run(command(id=1, lookup=pb.Lookup(name=NAME)), command(id=2, begin_download=1))
            request = DownloadRequest(transfer={"session": raw.id, "id": 2})
            return lambda: b"".join(message.chunk for message in server.stub.Download(request))

        yield begin
    session.delete(NAME)


@pytest.mark.parametrize("length", [6, 2**18], ids=["small", "large enough to fuse"])
@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_write_by_a_session(session, download, write, length):
    array = np.arange(length, dtype=np.float32)
    x, before = session.publish(NAME, array), array.tobytes()
    finish = download()
    write(tt, x)
    write(np, array)
    np.testing.assert_array_equal(x.numpy(), array)
    assert finish() == before


@pytest.mark.parametrize("outputs", [[], ["a copy of what was written"]], ids=["at once", "by the store"])
def test_a_write_by_execute(server, session, download, outputs):
    x = session.publish(NAME, np.arange(3.0))
    finish = download()
    inputs, attrs = [Input(name=NAME), Input(name=NAME)], {"index": Scalar(string_value="::-1")}
    server.stub.Execute(ExecuteRequest(op="setitem", inputs=inputs, attrs=attrs, outputs=outputs))
    assert x.tolist() == [2, 1, 0]
    assert finish() == np.arange(3.0).tobytes()
    for name in outputs:
        session.delete(name)


def test_a_kernel_that_works_in_a_wider_dtype_still_changes_its_operand(session):
    parameter = tt.ones(3, tt.float16)
    tt.optim.SGD([parameter], lr=0.25).step([tt.asarray([1, 2, 4], tt.float16)])
    assert parameter.tolist() == [0.75, 0.5, 0]
