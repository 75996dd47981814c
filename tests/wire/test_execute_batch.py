"""Several ops in one request."""

import numpy as np
import pytest

from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.disk import Disk
from tests.support.users import get, names, put, refused

A = np.arange(4.0).reshape(2, 2)


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    return Disk(tmp_path_factory.mktemp("batch"))


@pytest.fixture(scope="module")
def _durable(disk):
    with disk.server("--memory-limit=20MiB") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.fixture
def durable(_durable):
    put(_durable, "a", A)
    yield _durable
    for name in names(_durable):
        _durable.stub.DeleteTensor(pb.DeleteTensorRequest(name=name))


def step(op, *inputs, **fields):
    """`$t` is a temporary."""

    def source(x):
        if not isinstance(x, str):
            return {"scalar": {"float_value": x}}
        return {"temporary": x[1:]} if x.startswith("$") else {"name": x}

    return {"op": op, "inputs": list(map(source, inputs)), **fields}


def run(server, *steps):
    return server.stub.ExecuteBatch(pb.ExecuteBatchRequest(steps=steps)).steps


def test_temporaries_are_neither_named_nor_stored(durable, disk):
    steps = [step("matmul", "a", "a", temporaries=["t"]), step("add", "$t", 1.0, outputs=["b"]), step("sum", "b")]
    first, second, third = run(durable, *steps)
    assert not first.outputs and second.outputs[0].info.name == "b"
    assert third.outputs[0].tensor.double_data == [(A @ A + 1).sum()]
    assert names(durable) == ["a", "b"] and len(disk.files()) == 2


def test_a_temporary_is_freed_after_its_last_use(durable):
    steps = [step("ones", attrs={"shape": {"int_list": {"values": [2**20]}}}, temporaries=["0"])]
    steps += [step("add", f"${n}", 1.0, temporaries=[str(n + 1)]) for n in range(10)]
    assert run(durable, *steps, step("mean", "$10"))[-1].outputs[0].tensor.double_data == [11]


def test_steps_see_earlier_writes_but_a_temporary_keeps_its_values(durable):
    view = step("permute_dims", "a", attrs={"axes": {"int_list": {"values": [1, 0]}}}, temporaries=["old"])
    run(
        durable,
        view,
        step("add", "a", 1.0, out="a"),
        step("add", "a", "a", out="a"),
        step("add", "a", "$old", outputs=["b"]),
    )
    assert np.array_equal(get(durable, "a"), 2 * A + 2) and np.array_equal(get(durable, "b"), 2 * A + 2 + A.T)


@pytest.mark.parametrize(
    ("last", "reason", "text"),
    [
        (step("sum", "absent"), "NOT_FOUND", "step 2: there is no tensor"),
        (step("sum", "$absent"), "INVALID_ARGUMENT", "step 2: no earlier step"),
        (step("matmul", "b", 1.0), "INVALID_ARGUMENT", "step 2: matmul"),
        (step("sum", "a", temporaries=["t", "u"]), "INVALID_ARGUMENT", "temporaries names 2"),
    ],
)
def test_a_batch_that_fails_changes_nothing(durable, last, reason, text):
    with refused(reason, text):
        run(durable, step("add", "a", 1.0, out="a"), step("copy", "a", outputs=["b"]), last)
    assert names(durable) == ["a"] and np.array_equal(get(durable, "a"), A)


def test_its_limits(durable):
    assert not run(durable)
    with refused("LIMIT_EXCEEDED", "10,001 steps"):
        run(durable, *[step("sum", "a")] * 10_001)
    with refused("LIMIT_EXCEEDED", "step 1"):
        run(durable, *[step("ones", attrs={"shape": {"int_list": {"values": [300_000]}}})] * 2)
