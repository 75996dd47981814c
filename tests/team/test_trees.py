"""A whole model under one name, and in one file."""

import json
import os
import signal

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.servers import Server
from tests.support.users import execute, get, names, refused

MiB = 2**20
STEPS = ["create", "sync-file", "rename", "sync-folder"]


def model(version=1.0):
    w = np.full((2, 3), version, np.float32)
    layers = [{"w": w, "mask": w > 0}, (np.arange(3) * 1j, np.zeros((0, 2)))]
    odd = {"a/b": np.int8(1), "a": {"b": np.int8(2)}, "__metadata__": np.ones(1), "\0\ud800": np.ones(2), 3: None}
    return {"layers": layers, "tied": w, "step": 7, "lr": 0.5, "name": "é", "sizes": [1, 2], "odd": odd}


def assert_same(actual, expected):
    if isinstance(expected, dict | list | tuple):
        assert type(actual) is type(expected) and len(actual) == len(expected)
        assert not isinstance(expected, dict) or list(actual) == list(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same(actual[key], expected[key])
    elif isinstance(expected, np.ndarray | np.generic):
        np.testing.assert_array_equal(actual, np.asarray(expected), strict=True)
    else:
        assert type(actual) is type(expected) and actual == expected


def test_a_tree_is_published_and_looked_up_in_a_round_trip_each(alice):
    before = alice.stats().round_trips
    published, found = alice.publish("m", model()), alice.lookup("m")
    assert alice.stats().round_trips == before + 2
    assert_same(tt.fetch(found), model())
    assert found["tied"] is found["layers"][0]["w"]
    published["tied"] += 1
    assert found["tied"].tolist() == alice.lookup("m/layers/0/w").tolist() == [[2] * 3] * 2
    assert alice.names() == ["m"]
    alice.delete("m")
    assert alice.names() == [] and found["tied"].sum().item() == 12


def test_a_list_that_makes_an_array_is_still_one_tensor(alice):
    assert alice.publish("x", [[1, 2], [3, 4]]).shape == alice.publish("x", [tt.ones(2), np.ones(2)]).shape == (2, 2)
    assert [x.shape for x in alice.publish("x", [tt.ones(2), tt.ones(3)])] == [(2,), (3,)]
    with pytest.raises(ValueError, match="cannot make a tensor"):
        alice.publish("x", [[1, 2], [3]])


def test_a_tree_that_cannot_be_bound_leaves_the_old_one(alice):
    alice.publish("m", model())
    circle = {}
    circle["self"] = circle
    large = tt.ones(12 * MiB, tt.uint8)
    bad = [{"x": large[tt.asarray([-(2**40)])]}, {"x": large, "y": large[1:]}, circle, {(1, 2): large}, {"x": object()}]
    for tree, kind in zip(bad, [IndexError, MemoryError, ValueError, TypeError, TypeError], strict=True):
        with pytest.raises(kind):
            alice.publish("m", tree)
    assert_same(tt.fetch(alice.lookup("m")), model())


def test_others_read_a_tree_only_if_it_is_shared_and_never_write_to_it(team, alice, bob):
    alice.publish("m", model())
    for name in ("m", "m/layers/0/w"):
        with pytest.raises(KeyError):
            bob.lookup(name, owner="alice")
    alice.publish("m", model(), shared=True)
    assert_same(tt.fetch(theirs := bob.lookup("m", owner="alice")), model())
    with pytest.raises(ValueError, match="read-only"):
        theirs["tied"] += 1


def test_plain_calls_read_a_trees_tensors_by_key(team, alice):
    alice.publish("m", {"b": np.ones(2), "a": [np.arange(3.0)] * 2 + [None]})
    assert get(team, "m/a/0", "alice").tolist() == [0, 1, 2]
    assert execute(team, "sum", "m/b", user="alice").outputs[0].tensor.double_data == [2]
    listed = team.stub.ListTensors(pb.ListTensorsRequest(tree="m"), metadata=[("authorization", "Bearer 4lice-s3cret")])
    assert [info.name for info in listed.tensors] == ["m/a/0", "m/b"]
    with refused("INVALID_ARGUMENT", "is a tree of 2 tensors"):
        get(team, "m", "alice")
    with refused("INVALID_ARGUMENT", "read-only"):
        execute(team, "add", "m/b", 1.0, user="alice", out="m/b")


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_a_file_gives_the_tree_back(cpu, tmp_path, suffix):
    tree = model()
    tree["layers"][1] = (tt.asarray(np.complex64(1j)), np.zeros((0, 2)))
    tt.save(path := tmp_path / f"m{suffix}", tree)
    assert_same(tt.fetch(tt.load(path)), tt.fetch(tree))
    foreign = np.load(path) if suffix == ".npz" else safetensors.numpy.load_file(path)
    assert foreign["layers/0/w"].tolist() == [[1] * 3] * 2


def test_a_damaged_structure_is_refused(cpu, tmp_path):
    for structure in ['{"tensor": "absent"}', "{", '{"dict": [1]}', "[" * 100_000]:
        safetensors.numpy.save_file(
            {"x": np.ones(1)}, path := tmp_path / "m.safetensors", {"teletensor_tree": structure}
        )
        with pytest.raises(ValueError, match="nested is damaged"):
            tt.load(path)


def test_the_command_treats_a_tree_as_one(team, alice, tmp_path):
    def run(*words):
        result = CliRunner().invoke(
            _cli._build(), ["--address", team.address, "--token=4lice-s3cret", *map(str, words)]
        )
        assert result.exit_code == 0, result.output
        return result.stdout

    alice.publish("m", model())
    assert [(row["name"], row["tensors"]) for row in json.loads(run("ls", "--json"))] == [("m", 8)]
    assert (
        "8 tensors" in run("ls") and "m/layers/0/mask:" in run("get", "m") and "True" in run("get", "m/layers/0/mask")
    )
    run("get", "m", path := tmp_path / "m.npz")
    run("put", "again", path)
    assert_same(tt.fetch(alice.lookup("again")), model())
    np.savez(path, a=np.ones(1), b=np.ones(2))
    run("put", "flat", path, "--tree")
    run("rm", "m", "again")
    assert alice.names() == ["flat"] and list(alice.lookup("flat")) == ["a", "b"]


def test_a_tree_and_its_changes_survive_a_kill(disk):
    with disk.server() as server:
        with server.connect() as session:
            session.publish("empty", {})
            session.publish("m", model())["tied"] += 1
        server.stop(signal.SIGKILL)
    with disk.server() as server, server.connect() as session:
        assert_same(tt.fetch(session.lookup("m")), model(2.0))
        assert session.lookup("empty") == {}
    stored = [safetensors.numpy.load(content) for content in disk.files().values()]
    assert max(stored, key=len)["layers/0/w"].tolist() == [[2] * 3] * 2


@pytest.mark.parametrize("step", STEPS)
@pytest.mark.sweep
def test_a_kill_in_mid_publish_leaves_all_old_or_all_new(disk, step):
    with disk.server() as server:
        session = server.connect(lease=1)
        session.publish("m", model(1.0))
        disk.fault("kill", step)
        with pytest.raises(ConnectionError):
            session.publish("m", model(-2.0))
        session._close(wait=False)
    with disk.server() as server, server.connect() as session:
        assert_same(tt.fetch(session.lookup("m")), model(-2.0 if step == "sync-folder" else 1.0))


def test_handles_outlive_the_file_of_their_tree(disk):
    with disk.server() as server, server.connect() as session:
        first, second = (session.publish("m", {"x": tt.full(100_000, n), "y": tt.arange(9)}) for n in (1, 2))
        session.delete("m")
        assert (first["x"].sum().item(), second["x"].numpy().sum(), first["y"][::-4].tolist()) == (1e5, 2e5, [8, 4, 0])
        del first, second
        session.sync()
        links = [os.readlink(entry) for entry in os.scandir(f"/proc/{server.process.pid}/fd")]
        assert not [link for link in links if "safetensors" in link] and names(server) == []


def test_a_tree_whose_file_is_damaged_while_the_server_runs_raises(disk):
    with disk.server() as server, server.connect() as session:
        x = session.publish("m", {"x": tt.ones(100_000)})["x"]
        (file,) = (disk.path / "tensors").iterdir()
        file.write_bytes(file.read_bytes()[:-1] + b"\0")
        for read in (x.numpy, x.sum().item):
            with pytest.raises(OSError, match="damaged"):
                read()


def test_a_model_that_fills_most_of_the_device_can_be_saved_and_published(disk, tmp_path):
    with disk.server("--memory-limit=30MiB") as server, server.connect() as session:
        layer = tt.nn.Linear(1024, 1024)
        layer.blocks = [tt.full(MiB, number, tt.float32) for number in range(4)]
        tt.save(tmp_path / "m.safetensors", {"model": layer.state_dict(), "step": 1})
        session.publish("m", layer)
        for x in layer.parameters().values():
            x += 1
        assert session.stats().memory_bytes < 21 * MiB and server.used_bytes() < 22 * MiB
        assert set(tt.fetch(session.lookup("m"))["blocks.3"]) == {3}
        assert set(safetensors.numpy.load_file(tmp_path / "m.safetensors")["model/blocks.3"]) == {3}


@pytest.mark.parametrize("size", [3, 2**18])
def test_a_state_dict_is_still_a_copy(session, size):
    layer = tt.nn.Module()
    layer.w = tt.ones(size)
    kept, written, viewed = layer.state_dict(), layer.state_dict(), layer.state_dict()["w"][1:]
    written["w"] += 5
    layer.w *= 2
    layer.w += kept["w"]
    orphan, layer.w = layer.state_dict(), layer.w + 1
    values = [kept["w"], written["w"], viewed, orphan["w"], layer.w]
    assert [set(x) for x in tt.fetch(values)] == [{1}, {6}, {1}, {3}, {4}]


def test_a_state_dict_that_has_no_room_fails_alone():
    with Server("--memory-limit=12MiB") as server, server.connect():
        layer = tt.nn.Module()
        layer.w = tt.ones(MiB)
        kept = layer.state_dict()
        layer.w += 1
        assert layer.w.sum().item() == 2 * MiB
        with pytest.raises(MemoryError, match="the original changed"):
            kept["w"].numpy()
