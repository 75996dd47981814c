"""The command `teletensor`, against a real server. Only where the process matters does it get one of its own."""

import json
import os
import pty
import shlex
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import numpy as np
import pytest
import safetensors.numpy
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.certificates import issue
from tests.support.pages import ROOT, blocks
from tests.support.public import DTYPES, assert_identical, extremes, tidying
from tests.support.servers import Server, clean_environment
from tests.support.users import TOKENS, write_tokens
from tests.team.test_tls import serve

PROCESS = [sys.executable, "-m", "teletensor._cli"]


@pytest.fixture(scope="module")
def app():
    return _cli._build()


@pytest.fixture
def run(app, server, tmp_path, monkeypatch):
    """Runs the command in a folder of its own, and checks its exit status."""
    monkeypatch.chdir(tmp_path)

    def run(*words, status=0, **env):
        env = {"TELETENSOR_ADDRESS": server.address} | env
        result = CliRunner().invoke(app, list(map(str, words)), env=env, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    with tidying(server.stub):
        yield run


@pytest.fixture
def ask(run):
    """The command's answer to a script, which must be strict JSON."""
    return lambda *words, **env: json.loads(run("--json", *words, **env).stdout, parse_constant=pytest.fail)


@pytest.fixture
def a(run):
    run("exec", "copy", "[[1.0, 2], [3, 4]]", "-o", "a")
    return "a"


def rows(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_info(run, ask, server):
    info = ask("info")
    assert (info["address"], info["user"], info["limits"]["max_elements"]) == (server.address, "anonymous", 2**40)
    assert info["devices"][0]["memory_limit_bytes"] == 6 * 2**30 and "bfloat16" in info["devices"][0]["dtypes"]
    table = rows(run("info"))
    assert ["max_message_bytes", "64", "MiB"] in table
    assert any(row[:2] == ["cpu", "numpy"] and row[-2:] == ["6", "GiB"] for row in table)


def test_ops(run, ask, server):
    assert [op["name"] for op in ask("ops")] == [op.name for op in server.stub.ListOps(pb.ListOpsRequest()).ops]
    softmax = next(op for op in ask("ops", "softmax") if op["name"] == "softmax")
    assert softmax["attributes"] == [{"name": "axis", "type": "int", "required": False, "default": -1}]
    table = rows(run("ops"))
    assert ["softmax", "x", "axis:", "int", "=", "-1"] in table
    assert ["add_update", "dest!", "delta", "alpha?", "beta?", "bias?", "disable?"] in table


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".safetensors", ".pb"])
@pytest.mark.parametrize("shape", [(), (3, 0), (2, 3)], ids=str)
def test_put_and_get_take_each_format(run, ask, cpu, device, suffix, shape):
    array = np.random.default_rng(0).random(shape)
    tt.save(f"in{suffix}", array)
    assert ask("put", "x", f"in{suffix}", "--device", device, "--shared") == [
        {
            "name": "x",
            "dtype": "float64",
            "shape": [*shape],
            "size_bytes": array.nbytes,
            "device": device,
            "shared": True,
        }
    ]
    assert_identical(cpu.lookup("x").numpy(), array)
    run("get", "x", f"out{suffix}")
    assert_identical(tt.load(f"out{suffix}").numpy(), array)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_dtype_goes_up_and_prints(run, ask, cpu, dtype):
    tt.save("x.pb", extremes(dtype))
    run("put", "x", "x.pb")
    assert_identical(cpu.lookup("x").numpy(), extremes(dtype))
    assert run("get", "x").stdout == f"{extremes(dtype)}\n"
    assert ask("get", "x")[0]["dtype"] == dtype.name


def test_a_large_file_in_another_layout(run):
    array = np.arange(3_000_000, dtype=np.float32).reshape(1000, -1)
    np.save("in.npy", np.asfortranarray(array.astype(">f4")))
    assert run("put", "x", "in.npy").stderr == ""
    run("get", "x", "out.npy")
    assert_identical(np.load("out.npy"), array)


def test_a_file_of_named_tensors_goes_up_and_comes_back(run, ask):
    arrays = {"0.weight": np.eye(2), "0.bias": np.ones(2, np.int8)}
    np.savez("in.npz", **arrays)
    run("put", "model", "in.npz")
    run("put", "model2", "in.npz")
    assert [entry["name"] for entry in ask("ls", "model/")] == ["model/0.bias", "model/0.weight"]
    run("get", "model", "out.safetensors")
    np.testing.assert_equal(safetensors.numpy.load_file("out.safetensors"), arrays)
    assert run("get", "model").stdout.startswith("model/0.bias:\n[1 1]\nmodel/0.weight:\n")
    assert "holds one tensor" in run("get", "model", "out.npy", status=1).stderr


def test_ls_reads_every_page(run, ask, server):
    names = [f"many/{i:04}" for i in range(1003)]
    rows_of_one = pb.Input(tensor={"shape": [len(names)], "int_data": range(len(names))})
    server.stub.Execute(pb.ExecuteRequest(op="unstack", inputs=[rows_of_one], outputs=names))
    assert [entry["name"] for entry in ask("ls", "many/")] == names
    assert rows(run("ls", "many/1002"))[1:] == [["many/1002", "int32", "()", "4", "B", "cpu", "no"]]


def test_rm_removes_what_it_can(run, ask, a):
    run("exec", "copy", a, "-o", "rm/1")
    run("exec", "copy", a, "-o", "rm/2")
    assert run("rm", "absent", "rm/1", status=1).stderr == "teletensor: there is no tensor named 'absent'\n"
    assert ask("rm", "rm/2", "rm/2") == ["rm/2"]
    assert ask("ls", "rm/") == []


def test_a_name_stays_text(run, ask, a):
    name = "odd/\x1b[2J\n[bold]x[/]:smile:\u202e矩" + "y" * 200
    shown = r"odd/\x1b[2J\n[bold]x[/]:smile:\u202e矩" + "y" * 200
    run("exec", "copy", a, "-o", name)
    assert run("ls", "odd/").stdout.splitlines()[1].split()[0] == shown
    assert ask("ls", "odd/")[0]["name"] == name
    message = run("rm", name + "z", status=1).stderr
    assert "\x1b" not in message and message.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["matmul", "a", "a"], [[7, 10], [15, 22]]),
        (["matmul", "a", "[1, 0]", "-a", "transpose_x1=true"], [1, 2]),
        (["multiply", "-1e1", "a"], [[-10, -20], [-30, -40]]),
        (["sum", "a", "-a", "axis=0"], [4, 6]),
        (["sum", "a", "--attr", "axis=[0,1]", "--attr=keepdims=true"], [[10]]),
        (["getitem", "a", "-a", "index=0"], [1, 2]),
        (["getitem", "a", "[1]", "-a", "index=$1, ::-1"], [[4, 3]]),
        (["ones", "-a", "shape=2", "-a", "dtype=complex64"], [[1, 0], [1, 0]]),
        (["divide", "[1, -1, 0]", "0"], ["Infinity", "-Infinity", "NaN"]),
        (["add", "[0]", "9007199254740993"], [9007199254740993]),
    ],
    ids=lambda value: value[0] if isinstance(value[0], str) else "",
)
def test_exec_gives_values(ask, a, words, expected):
    assert ask("exec", *words)[0]["values"] == expected


def test_exec_names_results_and_writes_in_place(run, ask, a):
    assert rows(run("exec", "negative", a, "-o", "7"))[1] == ["7", "float64", "(2,", "2)", "32", "B", "cpu", "no"]
    run("exec", "multiply", '"7"', "2", "--out", a)
    run("exec", "add_update", a, "1", "null", "10")
    assert run("exec", "copy", a).stdout == "[[8. 6.]\n [4. 2.]]\n"


@pytest.mark.parametrize(
    ("words", "reason", "cause"),
    [
        (["get", "absent", "x.npy"], "NOT_FOUND", "no tensor named 'absent'"),
        (["get", "a", "x.csv"], "INVALID_ARGUMENT", "'x.csv'"),
        (["get", "a", "no/x.npy"], "STORAGE", "No such file"),
        (["get", "\udcff"], "INVALID_ARGUMENT", "not valid Unicode"),
        (["put", "x", "absent.npy"], "STORAGE", "'absent.npy'"),
        (["ops", "frobnicate"], "NOT_FOUND", "'frobnicate'"),
        (["exec", "frobnicate", "a", "-a", "x=1"], "INVALID_ARGUMENT", "'frobnicate'"),
        (["exec", "matmul", "a", "[1, 2, 3]"], "INVALID_ARGUMENT", "inner sizes differ"),
        (["exec", "add", "a", "[[1], [2, 3]]"], "INVALID_ARGUMENT", "cannot make a tensor"),
        (["exec", "add", "a", "1" + "0" * 30], "INVALID_ARGUMENT", "64 bits"),
        (["exec", "add", "a", "{}"], "INVALID_ARGUMENT", "'{}'"),
        (["exec", "sum", "a", "-a", "axis=[0.5]"], "INVALID_ARGUMENT", "'[0.5]'"),
        (["exec", "sum", "a", "-a", "axis=first"], "INVALID_TYPE", "axis must be"),
        (["ls", "--address", "http://x"], "INVALID_ARGUMENT", "HOST:PORT"),
        (["ls", "--ca", "absent.pem"], "STORAGE", "absent.pem"),
    ],
    ids=lambda value: ascii(" ".join(value))[:30] if isinstance(value, list) else "",
)
def test_an_error_is_one_line_and_status_one(run, a, words, reason, cause):
    result = run(*words, status=1)
    assert result.stdout == "" and result.stderr.count("\n") == 1
    assert result.stderr.startswith("teletensor: ") and cause in result.stderr
    assert json.loads(run(*words, "--json", status=1).stderr)["error"]["reason"] == reason
    assert not os.listdir()


@pytest.mark.parametrize("words", [["frobnicate"], ["put", "x"], ["exec", "sum", "--oops"], ["exec", "sum", "-a", "x"]])
def test_a_wrong_command_line_has_status_two(run, words):
    assert "Usage" in run(*words, status=2).stderr


def test_an_upload_that_is_refused_says_why(run):
    one_value_repeated = pb.PutTensorRequest(tensor={"shape": [2**38], "stride": [0], "float_data": [1]}).tensor
    with open("huge.pb", "wb") as file:
        file.write(one_value_repeated.SerializeToString())
    assert "limit" in run("put", "x", "huge.pb", status=1).stderr


def test_a_huge_tensor_is_not_printed(run):
    run("exec", "zeros", "-a", f"shape={2**23 + 1}", "-o", "x")
    assert "name a file" in run("get", "x", status=1).stderr


@pytest.fixture
def nowhere():
    """An address that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def test_an_option_wins_over_the_environment_and_a_later_one_over_an_earlier(run, server, nowhere):
    assert f"at {nowhere}" in run("health", status=1, TELETENSOR_ADDRESS=nowhere).stderr
    assert run("--address", server.address, "health", TELETENSOR_ADDRESS=nowhere).stdout == "SERVING\n"
    assert run("--address", nowhere, "health", "--address", server.address).stdout == "SERVING\n"


def test_health_fails_for_a_server_that_is_stopping(run):
    stopping, servicer = grpc.server(ThreadPoolExecutor(1)), health.HealthServicer()
    servicer.set("", health_pb2.HealthCheckResponse.NOT_SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(servicer, stopping)
    port = stopping.add_insecure_port("127.0.0.1:0")
    stopping.start()
    try:
        assert run("health", status=1, TELETENSOR_ADDRESS=f"127.0.0.1:{port}").stdout == "NOT_SERVING\n"
    finally:
        stopping.stop(0)


def test_certificates_tokens_and_sharing(run, ask, tmp_path):
    ca = issue(tmp_path, "authority")
    identity = issue(tmp_path, "client", ca)
    np.save("x.npy", np.arange(3))
    with serve(tmp_path, ca, "--tls-client-ca", ca.cert, "--tokens", write_tokens(tmp_path)) as server:
        files = {"CA": ca.cert, "CERT": identity.cert, "KEY": identity.key, "ADDRESS": server.address}
        env = {f"TELETENSOR_{name}": str(value) for name, value in files.items()}
        assert ask("health", **env) == {"status": "SERVING"}
        assert json.loads(run("ls", "--json", status=1, **env).stderr)["error"]["reason"] == "UNAUTHENTICATED"
        run("put", "x", "x.npy", "--shared", "--token", TOKENS["alice"], **env)
        env["TELETENSOR_TOKEN"] = TOKENS["bob"]
        assert ask("ls", **env) == [] and len(ask("ls", "--owner", "alice", **env)) == 1
        assert ask("get", "x", "--owner", "alice", **env)[0]["values"] == [0, 1, 2]


@pytest.mark.parametrize("words", [["put", "x", "x.npy"], ["get", "x", "y.npy"]], ids=["put", "get"])
def test_a_long_transfer_shows_a_bar_on_a_terminal(run, server, words):
    np.save("x.npy", np.zeros(2**22))
    run("put", "x", "x.npy")
    ours, theirs = pty.openpty()
    env = clean_environment(TELETENSOR_ADDRESS=server.address, TERM="xterm", COLUMNS="100", NO_COLOR="1")
    with subprocess.Popen([*PROCESS, *words, "--json"], stdout=subprocess.PIPE, stderr=theirs, env=env) as process:
        os.close(theirs)
        screen = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux's way to say that it has closed.
            while part := terminal.read(4096):
                screen += part
        assert json.load(process.stdout)[0]["size_bytes"] == 2**25
    assert process.returncode == 0 and b"32.0/32.0 MiB" in screen


def test_the_manual_works_as_typed(run):
    np.save("a.npy", np.array([[1.0, 2], [3, 4]]))
    np.savez("weights.npz", w=np.ones(2))
    lines = [shlex.split(line, comments=True) for line in blocks(ROOT / "docs/command.md", "sh").splitlines() if line]
    shown = [run(*words).stdout for _, *words in lines]
    assert "[22. 32.]\n" in shown and "[10.  7.]\n" in shown
    assert np.load("b.npy").tolist() == [[7, 10], [15, 22]]


def test_check(run, ask, server):
    report = ask("check", "--seconds", 0.5)
    assert 0 < report["round_trip_seconds"] < 1
    assert [device["name"] for device in report["devices"]] == [device["name"] for device in ask("info")["devices"]]
    for device in report["devices"]:
        assert device["faults"] == {}
        assert device["comparisons"] >= 68
        rates = device["upload_bytes_per_second"], device["download_bytes_per_second"], *device["matmul_flops"].values()
        assert all(1e4 < rate < 1e16 for rate in rates)
    (row,) = [row for row in rows(run("check", "--seconds", 0, "--device", "cpu")) if "agree" in row]
    assert row[:3] == ["cpu", "68", "agree"]
    assert "has no device 'cuda:9'" in run("check", "--device", "cuda:9", status=1).stderr
    for seconds in ("-1", "nan", "inf"):
        assert "--seconds must be" in run("check", "--seconds", seconds, status=1).stderr


def test_check_fits_into_a_small_server(ask):
    with Server("--memory-limit=8MiB") as small:
        (device,) = ask("check", "--seconds", 2, "--address", small.address)["devices"]
    assert device["faults"] == {}
