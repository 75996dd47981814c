"""`--data-dir`: what a restart, a kill, a full disk and a damaged file leave."""

import hashlib
import json
import os
import random
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import ml_dtypes
import numpy as np
import psutil
import pytest
import safetensors.numpy

import teletensor as tt
from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.disk import Disk
from tests.support.servers import eventually
from tests.support.users import TOKENS, bearer, execute, get, names, put, refused, write_tokens

FIXTURE = Path(__file__).with_name("format-1")
STEPS = ["create", "sync-file", "rename", "sync-folder"]
DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"] + [np.dtype(ml_dtypes.bfloat16)]
KILL_ROUNDS = int(os.environ.get("TEST_KILL_ROUNDS", "3"))


def sample(dtype):
    values = np.array([[0, 1, 2], [3, 50, 100]])
    return (values + 0.5j * values[::-1] if dtype.kind == "c" else values).astype(dtype)


def assert_identical(actual, expected):
    assert (actual.dtype, actual.shape, actual.tobytes()) == (expected.dtype, expected.shape, expected.tobytes())


def file_of(disk, name, user="anonymous"):
    """By the rule in docs/storage-format.md."""
    key = json.dumps([user, name], separators=(",", ":"))
    return disk.path / "tensors" / f"{hashlib.sha256(key.encode()).hexdigest()}.safetensors"


def on_disk(disk, name, user="anonymous"):
    return safetensors.numpy.load_file(file_of(disk, name, user))["tensor"].tolist()


def rewrite(file, old, new):
    """Change a file, and mend its checksum by the rule in docs/storage-format.md."""
    content = bytearray(file.read_bytes().replace(old, new))
    content[35:99] = b"0" * 64
    content[35:99] = hashlib.sha256(content).hexdigest().encode()
    file.write_bytes(content)


def test_everything_comes_back_whole(disk):
    grid = np.arange(12.0).reshape(3, 4)
    odd_names = ["../a", "A", "a", "__metadata__", "/", ".", 'a\0\n"\\', "é", "e\u0301", "🙂" * 256, "lock"]
    expected = {name: np.array(index) for index, name in enumerate(odd_names)}
    expected |= {dtype.name: sample(dtype) for dtype in DTYPES}
    expected |= {"empty": np.ones((3, 0)), "0-d": np.array(1j), "rank 32": np.ones((1,) * 32, complex)}
    expected |= {"special": np.array([np.nan, -np.inf, -0.0]), "chunks": np.arange(2**18 + 1)}
    with disk.server() as server, server.connect() as session:
        for name, values in expected.items():
            session.publish(name, values)
        x = tt.asarray(grid)
        session.publish("transposed", x.T), session.publish("stepped", x[::-1, ::2]), session.publish("deleted", x)
        expected |= {"transposed": grid.T, "stepped": grid[::-1, ::2]}
        session.delete("deleted")
    assert [path.name for path in disk.path.parent.iterdir()] == ["data"]
    assert on_disk(disk, "transposed") == grid.T.tolist()
    assert on_disk(disk, "0-d") == [0, 1]
    assert not any(path.stat().st_mode & 0o077 for path in [disk.path, *disk.path.rglob("*")])
    with disk.server() as server:
        assert names(server) == sorted(expected)
        for name, values in expected.items():
            assert_identical(get(server, name), values)


def test_a_folder_of_the_first_format_opens(disk, tmp_path):
    """Never write this fixture again: it stands for the folders that users have."""
    shutil.copytree(FIXTURE, disk.path)
    with disk.server("--tokens", write_tokens(tmp_path)) as server:
        for dtype in DTYPES:
            assert_identical(get(server, dtype.name, "alice"), sample(dtype))
        assert names(server, "bob") == ["../é\n", "empty"]
        assert_identical(get(server, "../é\n", "alice", owner="bob"), np.array(2.5))
        assert get(server, "empty", "bob").shape == (0, 2)
        with refused("NOT_FOUND"):
            get(server, "empty", "alice", owner="bob")
        assert "WARNING" not in server.log() and "ERROR" not in server.log()


def test_when_changes_reach_the_disk(disk):
    with disk.server() as server:
        put(server, "a", [1.0, 2.0])
        execute(server, "add", "a", "a", out="a")
        assert on_disk(disk, "a") == [2, 4]
        execute(server, "setitem", "a", 9.0, attrs={"index": "0"})
        assert on_disk(disk, "a") == [9, 4]
        execute(server, "unstack", "a", outputs=["b", "c"])
        assert (on_disk(disk, "b"), on_disk(disk, "c")) == (9, 4)

        session = server.connect()
        a, older = session.lookup("a"), session.lookup("b")
        execute(server, "add_update", "a", 1.0)
        assert a.numpy().tolist() == on_disk(disk, "a") == [10, 5]
        untouched = file_of(disk, "c").stat().st_ino
        a[1:] += 1
        session.publish("b", -1.0)
        older += 1
        assert on_disk(disk, "a") == [10, 5]
        session.checkpoint()
        assert (on_disk(disk, "a"), on_disk(disk, "b")) == ([10, 6], -1)
        assert file_of(disk, "c").stat().st_ino == untouched

        tt.jit(lambda: tt.multiply(a, 2, out=a))()
        session.close()
        assert server.stop() == 0
    assert on_disk(disk, "a") == [20, 12]


def test_a_second_server_cannot_use_the_folder(disk):
    with disk.server(), pytest.raises(RuntimeError, match="another server is using the data folder"):
        disk.server()


def test_damaged_files_are_set_aside(disk):
    damage = {
        "flipped": lambda data: data[:-1] + b"\x01",
        "cut": lambda data: data[:-1],
        "grown": lambda data: data + b"\0",
        "emptied": lambda data: b"",
        "zeroed": lambda data: bytes(len(data)),
        "huge header": lambda data: b"\xff" * 8 + data[8:],
        "other dtype": lambda data: data.replace(b'"int64"', b'"int32"'),
        "other shape": lambda data: data.replace(b'"shape":[2,3]', b'"shape":[3,2]'),
        "now shared": lambda data: data.replace(b'"false"', b'"true" '),
        "other format": lambda data: data.replace(b'format":"1"', b'format":"3"'),
        "foreign": lambda data: safetensors.numpy.save({"tensor": np.ones(2)}),
        "misplaced": lambda data: file_of(disk, "sound").read_bytes(),
    }
    with disk.server() as server:
        for name in [*damage, "sound"]:
            put(server, name, sample(np.dtype(np.int64)))
    for name, spoil in damage.items():
        file_of(disk, name).write_bytes(spoil(file_of(disk, name).read_bytes()))
    damaged = sorted(file_of(disk, name).read_bytes() for name in damage)
    with disk.server() as server:
        assert names(server) == ["sound"]
        assert sorted(disk.files("damaged").values()) == damaged
        assert server.log().count("set a damaged file aside") == len(damage)
        for name in damage:
            with refused("NOT_FOUND", "was damaged"):
                get(server, name)
        put(server, "cut", [1])
        assert on_disk(disk, "cut") == [1]


def test_a_newer_format_stops_the_start_and_is_left_alone(disk):
    shutil.copytree(FIXTURE, disk.path)
    rewrite(file_of(disk, "int8", "alice"), b'format":"1"', b'format":"9"')
    before = disk.files()
    with pytest.raises(RuntimeError, match="format '9', from a newer release"):
        disk.server()
    assert disk.files() == before


def test_nothing_is_lost_to_a_smaller_server(disk):
    large = {name: np.full(2**20, index, np.uint8) for index, name in enumerate("abcd")}
    with disk.server() as server:
        for name, values in large.items():
            put(server, name, values)
    rewrite(file_of(disk, "a"), b'"device":"cpu"', b'"device":"gpu"')
    with disk.server("--memory-limit=1.5MiB") as server:
        assert names(server) == list("abcd")
        assert server.stub.ListTensors(pb.ListTensorsRequest()).tensors[0].device == "cpu"
        assert_identical(get(server, "a"), large["a"])
        with refused("OUT_OF_MEMORY", "'b' is safe on disk"):
            get(server, "b")
        for name in "ac":
            server.stub.DeleteTensor(pb.DeleteTensorRequest(name=name))
        assert_identical(get(server, "b"), large["b"])
        assert server.stop() == 0
    assert sorted(disk.files()) == sorted(file_of(disk, name).name for name in "bd")
    assert set(on_disk(disk, "d")) == {3}


def test_each_device_gets_its_tensors_back(disk, server, device):
    if device == "cpu":
        pytest.skip("the other tests cover it")
    flags = ["--device=cpu", f"--device={device}"]
    with disk.server(*flags) as first, first.connect(device=device) as session:
        dtypes = [dtype for dtype in DTYPES if dtype.kind != "u" or dtype.itemsize == 1]
        for dtype in dtypes:
            session.publish(dtype.name, sample(dtype))
        execute(first, "add", "float32", 1.0, out="float32")
        execute(first, "subtract", "float32", 1.0, out="float32")
    with disk.server(*flags) as second, second.connect() as session:
        for dtype in dtypes:
            assert session.lookup(dtype.name).device == session.device(device)
            assert_identical(session.lookup(dtype.name).numpy(), sample(dtype))


@pytest.fixture(scope="module")
def _running(tmp_path_factory):
    disk = Disk(folder := tmp_path_factory.mktemp("running"))
    with disk.server("--tokens", write_tokens(folder)) as server:
        yield disk, server
        assert "unexpected failure" not in server.log()


@pytest.fixture
def running(_running):
    """A disk and its server, on which alice has the one name `a`."""
    disk, server = _running
    for user in TOKENS:
        for name in names(server, user):
            server.stub.DeleteTensor(pb.DeleteTensorRequest(name=name), metadata=bearer(user))
    put(server, "a", [1.0, 2.0], "alice")
    yield disk, server
    disk.mend()


CHANGES = {
    "rebind": lambda server: put(server, "a", [5.0], "alice"),
    "new": lambda server: put(server, "b", [5.0], "alice"),
    "in place": lambda server: execute(server, "add", "a", 1.0, out="a", user="alice"),
    "two outputs": lambda server: execute(server, "unstack", "a", outputs=["a", "b"], user="alice"),
}


@pytest.mark.parametrize(
    ("change", "step", "count"),
    [(change, step, 1) for change in CHANGES for step in STEPS] + [("two outputs", step, 2) for step in STEPS[:3]],
)
def test_a_full_disk_at_any_step_changes_nothing(running, change, step, count):
    disk, server = running
    before = disk.files()
    disk.fault("fail", step, count)
    with refused("STORAGE", "No space left on device"):
        CHANGES[change](server)
    assert (names(server, "alice"), get(server, "a", "alice").tolist()) == (["a"], [1, 2])
    if step == "sync-folder":  # The old file has been replaced by then.
        with server.connect(token=TOKENS["alice"]) as session:
            session.checkpoint()
    assert disk.files() == before


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_FSIZE"), reason="needs Linux")
def test_a_write_that_the_system_refuses_halfway(running):
    disk, server = running
    process = psutil.Process(server.process.pid)
    limits = process.rlimit(psutil.RLIMIT_FSIZE)
    with server.connect(token=TOKENS["alice"]) as session:
        large = session.publish("large", tt.zeros(2**19))
        before = disk.files()
        process.rlimit(psutil.RLIMIT_FSIZE, (3 * 2**19, limits[1]))
        try:
            with pytest.raises(tt.errors.StorageError, match="File too large"):
                session.publish("a", large)
            large += 1
            with pytest.raises(OSError, match="File too large"):
                session.checkpoint()
        finally:
            process.rlimit(psutil.RLIMIT_FSIZE, limits)
        assert disk.files() == before
        assert session.lookup("a").numpy().tolist() == [1, 2]
        session.checkpoint()
    assert set(on_disk(disk, "large", "alice")) == {1}


@pytest.mark.parametrize("step", STEPS)
def test_a_slow_write_holds_up_nobody_else(running, step):
    disk, server = running
    put(server, "a", [1.0, 2.0], "alice", shared=True)
    disk.fault("stall", step)
    with ThreadPoolExecutor() as threads:
        slow = threads.submit(put, server, "a", [3.0], "alice")
        disk.wait_for_fault()
        put(server, "a", [4.0], "bob")
        assert get(server, "a", "bob", owner="alice").tolist() == [1, 2]
        assert names(server, "alice") == ["a"]
        assert not slow.done()
        disk.mend()
        slow.result()
    assert (on_disk(disk, "a", "alice"), on_disk(disk, "a", "bob")) == ([3], [4])


@pytest.mark.parametrize(("change", "expected"), [("rebind", [5]), ("in place", [12, 13])])
def test_a_slow_checkpoint_does_not_undo_a_later_change(running, change, expected):
    disk, server = running
    with server.connect(token=TOKENS["alice"]) as session, ThreadPoolExecutor() as threads:
        a = session.lookup("a")
        a += 10
        disk.fault("stall", "create")
        checkpoint = threads.submit(session.checkpoint)
        disk.wait_for_fault()
        CHANGES[change](server)
        disk.mend()
        checkpoint.result()
    assert on_disk(disk, "a", "alice") == expected


def test_crossed_writers_neither_deadlock_nor_tear(running):
    disk, server = running
    for name in "ab":
        put(server, name, np.ones(2**18, np.int64), "alice")

    def in_session(target, source):
        with server.connect(token=TOKENS["alice"]) as session:
            x, y = session.lookup(target), session.lookup(source)
            for _ in range(8):
                for _ in range(10):
                    x += y
                session.checkpoint()

    def by_execute(target, source):
        for _ in range(8):
            execute(server, "add", target, source, out=target, user="alice")

    with ThreadPoolExecutor(4) as threads:
        writers = [threads.submit(job, *order) for job in (in_session, by_execute) for order in ("ab", "ba")]
        while not all(writer.done() for writer in writers):
            assert np.ptp(get(server, "a", "alice")) == 0
            assert np.ptp(safetensors.numpy.load(file_of(disk, "b", "alice").read_bytes())["tensor"]) == 0
        for writer in writers:
            writer.result()
    assert [on_disk(disk, name, "alice") for name in "ab"] == [get(server, name, "alice").tolist() for name in "ab"]


def test_a_kill_at_each_step_leaves_the_old_or_the_new(disk):
    expected = None
    for round, step in enumerate([*STEPS, None]):
        with disk.server() as server:
            assert expected is None or get(server, "a").tolist() == expected
            put(server, "a", [round, 0])
            assert list(disk.files()) == [file_of(disk, "a").name]
            if step:
                disk.fault("kill", step)
                with pytest.raises(grpc.RpcError):
                    put(server, "a", [round, 1])
                assert server.process.wait() == -signal.SIGKILL
                expected = [round, int(step == "sync-folder")]


class Publisher(threading.Thread):
    """Publishes ever higher numbers under one name, until the server dies."""

    def __init__(self, server, name, size, start):
        super().__init__(name=name, daemon=True)
        self.session, self.size, self.acknowledged = server.connect(lease=1), size, start

    def run(self):
        with pytest.raises(ConnectionError):
            while True:
                values = tt.full(self.size, self.acknowledged + 1, device=self.session.device())
                self.session.publish(self.name, values)
                self.acknowledged += 1


@pytest.mark.timeout(60 + 30 * KILL_ROUNDS)
@pytest.mark.slow
def test_kills_during_publishes_lose_nothing_and_tear_nothing(disk):
    sizes, pause = {"tiny": 1, "small": 2**13, "large": 2**19 + 1}, random.Random(0)
    acknowledged = dict.fromkeys(sizes, 0)
    for round in range(KILL_ROUNDS + 1):
        with disk.server() as server:
            for name, size in sizes.items() if round else ():
                values = get(server, name)
                assert values.shape == (size,) and np.ptp(values) == 0
                assert values[0] - acknowledged[name] in (0, 1)
                acknowledged[name] = int(values[0])
            assert not (disk.path / "damaged").exists()
            if round == KILL_ROUNDS:
                break
            publishers = [Publisher(server, name, size, acknowledged[name]) for name, size in sizes.items()]
            for publisher in publishers:
                publisher.start()
            for publisher in publishers:
                eventually(lambda p=publisher: p.acknowledged > acknowledged[p.name])
            threading.Event().wait(pause.uniform(0, 0.1))
            server.process.kill()
            for publisher in publishers:
                publisher.join()
                publisher.session.close()
                acknowledged[publisher.name] = publisher.acknowledged
    print(f"{KILL_ROUNDS} kills, {sum(acknowledged.values()):,} publishes")
