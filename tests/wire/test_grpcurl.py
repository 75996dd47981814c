"""The real grpcurl, which knows nothing of the service but what reflection tells it."""

import base64
import json
import re
import subprocess

import numpy as np
import pytest

from tests.support.pages import ROOT, blocks
from tests.support.public import assert_identical
from tests.support.tools import tool

CALL = 'call() { grpcurl -plaintext -d "$2" localhost:50051 teletensor.v1.TensorService/$1; }\n'
EXAMPLES = """
call PutTensor '{"name": "a", "tensor": {"shape": [2, 2], "float_data": [1, 2, 3, 4]}}'
call Execute '{"op": "matmul", "inputs": [{"name": "a"}, {"name": "a"}], "outputs": ["b"]}'
call GetTensor '{"name": "b"}'
call Execute '{"op": "sum", "inputs": [{"name": "b"}], "attrs": {"axis": {"int_value": 0}}}'
call Execute '{"op": "getitem", "inputs": [{"name": "b"}], "attrs": {"index": {"string_value": "0, ::-1"}}}'
call Execute '{"op": "add", "inputs": [{"name": "a"}, {"scalar": {"float_value": 0.5}}], "out": "a"}'
"""


@pytest.fixture
def shell(server, stub):
    """Runs a script as typed, but for the port."""
    tool("grpcurl")

    def shell(script, check=True):
        script = script.replace("localhost:50051", f"localhost:{server.address.rpartition(':')[2]}")
        done = subprocess.run(["sh", "-ec", script], capture_output=True, text=True, timeout=60)
        assert not check or done.returncode == 0, done.stderr
        return done

    return shell


@pytest.fixture
def call(shell):
    return lambda method, request: replies(shell(f"{CALL}call {method} '{json.dumps(request)}'").stdout)[0]


def replies(text):
    # grpcurl writes -0.0 as -0, which Python would read as an integer.
    return json.loads("[" + text.replace("}\n{", "},{") + "]", parse_int=float)


def test_the_examples_work_as_typed_and_the_sdk_reads_what_they_stored(shell, cpu):
    put, product, got, total, row, added = replies(shell(CALL + EXAMPLES).stdout)
    assert put["info"]["shape"] == ["2", "2"]
    assert product["outputs"][0]["info"]["name"] == "b"
    assert got["tensor"] == {
        "shape": ["2", "2"],
        "data_type": "FLOAT32",
        "stride": ["2", "1"],
        "float_data": [7, 10, 15, 22],
    }
    assert total["outputs"][0]["tensor"]["float_data"] == [22, 32]
    assert row["outputs"][0]["tensor"]["float_data"] == [10, 7]
    assert added["outputs"][0]["info"]["name"] == "a"
    assert_identical(cpu.lookup("a").numpy(), np.float32([[1.5, 2.5], [3.5, 4.5]]))
    assert_identical(cpu.lookup("b").numpy(), np.float32([[7, 10], [15, 22]]))


def test_the_manual_works_as_typed(shell, cpu):
    shell(blocks(ROOT / "docs/wire.md", "sh"))
    assert_identical(cpu.lookup("bytes").numpy(), np.uint8([1, 2, 3, 4]))


def test_it_reads_what_the_sdk_published(call, cpu):
    cpu.publish("gram", np.array([[1, -2]], np.int16))
    assert call("GetTensor", {"name": "gram"})["tensor"]["int_data"] == [1, -2]


def test_reflection_and_health(shell):
    assert "teletensor.v1.TensorService" in shell("grpcurl -plaintext localhost:50051 list").stdout
    assert "double_data = 5" in shell("grpcurl -plaintext localhost:50051 describe teletensor.v1.TensorProto").stdout
    health = shell("grpcurl -plaintext localhost:50051 grpc.health.v1.Health/Check")
    assert json.loads(health.stdout) == {"status": "SERVING"}


def test_an_error_shows_its_code_and_cause(shell):
    done = shell(CALL + """call GetTensor '{"name": "absent"}'""", check=False)
    assert done.returncode != 0
    assert "NotFound" in done.stderr and "'absent'" in done.stderr


@pytest.mark.parametrize(
    ("data_type", "numbers", "expected"),
    [("FLOAT16", [1, -2, 65504], "003c 00c0 ff7b"), ("BFLOAT16", [1, -2.5, 3.140625], "803f 20c0 4940")],
)
def test_half_floats_as_json_numbers(call, device, data_type, numbers, expected):
    tensor = {"shape": [3], "data_type": data_type, "float_data": numbers}
    call("PutTensor", {"name": "h", "tensor": tensor, "device": device})
    raw = call("GetTensor", {"name": "h", "raw": True})["tensor"]["raw_data"]
    assert base64.b64decode(raw) == bytes.fromhex(expected)
    assert call("GetTensor", {"name": "h"})["tensor"]["float_data"] == numbers


@pytest.mark.parametrize(
    ("field", "scalar", "number"),
    [("int64_data", "int_value", 9007199254740993), ("uint64_data", "uint_value", 2**64 - 1)],
)
def test_integers_past_a_double_are_exact(call, cpu, field, scalar, number):
    call("PutTensor", {"name": "n", "tensor": {"shape": [2], field: [number, 0]}})
    assert cpu.lookup("n").tolist() == [number, 0]
    result = call("Execute", {"op": "subtract", "inputs": [{"scalar": {scalar: number}}, {"name": "n"}]})
    assert result["outputs"][0]["tensor"][field] == ["0", str(number)]


@pytest.mark.parametrize("number", ["NaN", "Infinity", "-Infinity", -0.0])
def test_special_floats_are_exact(call, device, number):
    call("PutTensor", {"name": "f", "tensor": {"shape": [2], "double_data": [number, 1]}, "device": device})
    stored = call("GetTensor", {"name": "f"})["tensor"]["double_data"][0]
    result = call("Execute", {"op": "multiply", "inputs": [{"name": "f"}, {"scalar": {"float_value": number}}]})
    assert repr(stored) == repr(result["outputs"][0]["tensor"]["double_data"][1]) == repr(number)


def test_the_readmes_call(shell):
    (command,) = re.findall(r"^grpcurl .*\n.*", blocks(ROOT / "README.md", "sh"), re.MULTILINE)
    assert json.loads(shell(command).stdout)["outputs"][0]["tensor"]["float_data"] == [1, 3, 6]
