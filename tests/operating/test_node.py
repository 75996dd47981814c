"""The client in examples/node, and the traps that the manual warns of."""

import json
import shutil
import subprocess

import numpy as np
import pytest

from tests.support.certificates import issue
from tests.support.pages import ROOT
from tests.support.public import assert_identical, tidying
from tests.support.servers import Server, clean_environment
from tests.support.tools import tool
from tests.support.users import TOKENS, write_tokens

PRELUDE = """
import { Teletensor } from "./teletensor.js";
const server = new Teletensor(process.env.TELETENSOR_ADDRESS);
const show = (value) => console.log(JSON.stringify(value));
"""


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """A copy with its packages installed."""
    clone = tmp_path_factory.mktemp("clone")
    (clone / "protos").symlink_to(ROOT / "protos")
    folder = shutil.copytree(ROOT / "examples/node", clone / "examples/node", ignore=lambda *_: ["node_modules"])
    subprocess.run([tool("npm"), "install", "--no-audit", "--ignore-scripts"], cwd=folder, check=True)
    return folder


def run_node(folder, *words, **env):
    command = [tool("node"), *words]
    done = subprocess.run(command, cwd=folder, env=clean_environment(**env), capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture
def node(example, server):
    """Runs a program, and returns what it has shown."""

    def node(code):
        words = ["--input-type=module", "--eval", f"{PRELUDE}{code}; server.close()"]
        return [*map(json.loads, run_node(example, *words, TELETENSOR_ADDRESS=server.address).splitlines())]

    with tidying(server.stub):
        yield node


def test_the_example_with_a_token_and_tls(example, tmp_path):
    ca = issue(tmp_path, "authority")
    cert, key = issue(tmp_path, "server", ca, host="localhost")
    with Server(
        "--tokens", write_tokens(tmp_path), "--tls-cert", cert, "--tls-key", key, listen="localhost:0"
    ) as server:
        env = {"TELETENSOR_ADDRESS": server.address, "TELETENSOR_TOKEN": TOKENS["bob"], "TELETENSOR_CA": str(ca.cert)}
        assert run_node(example, "main.js", **env) == "[ 2 ] [ 22, 32 ]\n"


def test_values_pass_exactly_both_ways(node, cpu):
    cpu.publish("large", np.arange(2**20 + 1.0))
    cpu.publish("scalar", np.int16(-7))
    shown = node("""
        const large = await server.get("large");
        await server.put("part", [2 ** 20], large.values.subarray(1));
        await server.put("wide", [1], BigUint64Array.of(2n ** 64n - 1n));
        await server.execute("subtract", ["wide", 2n ** 63n + 1n], ["wide"]);
        await server.execute("multiply", ["scalar", 0.5], ["half"]);
        await server.execute("zeros", [], ["zeros"], { shape: [2, 0], dtype: "int8" });
        for (const name of ["scalar", "wide", "zeros"]) {
            const { shape, values } = await server.get(name);
            show([shape, [...values].map(String)]);
        }
        await server.get("absent").catch((error) => show(error.metadata.get("teletensor-reason")))
    """)
    assert shown == [[[], ["-7"]], [[1], [str(2**63 - 2)]], [[2, 0], []], ["NOT_FOUND"]]
    assert_identical(cpu.lookup("part").numpy(), np.arange(1.0, 2**20 + 1))
    assert float(cpu.lookup("half")) == -3.5


def test_the_traps_that_the_manual_names_are_real(node, cpu):
    cpu.publish("m", np.ones((2, 2)))
    node("""
        const sum = (name, axis) => server.call("Execute", {
            op: "sum", inputs: [{ name: "m" }], attrs: { axis }, outputs: [name],
        });
        const put = (name, tensor) => server.call("PutTensor", { name, tensor });
        await sum("misspelt", { intValue: 0 });
        await put("rounded", { int64_data: [2 ** 53 + 1] });
        await put("wrapped", { shape: [2], int_data: [2 ** 31, 1.5] });
        await put("lower case", { data_type: "int32", raw_data: Buffer.from([1, 0, 0, 0]) });
        await put("typed", { data_type: "UINT8", shape: [2], raw_data: Float32Array.of(1, 2) })
    """)
    assert cpu.lookup("misspelt").tolist() == 4
    assert cpu.lookup("rounded").tolist() == 2**53
    assert cpu.lookup("wrapped").tolist() == [-(2**31), 1]
    assert cpu.lookup("lower case").dtype == np.float32
    assert cpu.lookup("typed").tolist() == [1, 2]
