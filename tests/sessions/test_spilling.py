"""With `--spill-dir`, a full device moves what was used longest ago out of the way."""

import itertools
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from typer.testing import CliRunner

import teletensor as tt
import teletensor.torch
from teletensor import _cli
from teletensor_protocol import dtypes
from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.gpu import GpuServer
from tests.support.servers import Server, eventually
from tests.support.users import TOKENS, bearer, execute, get, metrics, usage, write_tokens

MiB = 2**20
LIMIT = 16 * MiB
PLACES = {"cpu": Server, "torch-cpu": Server, "cuda:0": GpuServer}


def spilling(folder, *flags, kind=Server, limit=LIMIT):
    users = ["--tokens", write_tokens(folder), "--admin=root", "--metrics-listen=127.0.0.1:0"]
    return kind(f"--memory-limit={limit}", f"--spill-dir={folder / 'spill'}", *users, *flags)


@pytest.fixture(scope="module", params=PLACES)
def place(request, tmp_path_factory):
    """A server, and the device on which it spills."""
    flags = [f"--device={request.param}"] * (PLACES[request.param] is Server)
    with spilling(tmp_path_factory.mktemp("spilling"), *flags, kind=PLACES[request.param]) as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.fixture
def server(place):
    yield place
    with connect(place, "alice") as session:
        for name in session.names():
            session.delete(name)
    eventually(lambda: spilled(place) == 0 and usage(place, "root").server.devices[0].memory_used_bytes == 0)


def connect(server, user):
    return server.connect(token=TOKENS[user])


def spilled(server, user="root"):
    found = usage(server, user)
    sizes = (found.server if user == "root" else found.users[0]).spilled
    return sizes.host_bytes + sizes.disk_bytes


def parts(count, size=MiB):
    """Whole numbers, so that sums are exact."""
    return list(np.random.default_rng(count).integers(-9, 9, (count, size // 2048, 256)).astype(float))


def crowd_out(session):
    assert float(tt.ones(LIMIT - MiB, tt.uint8, device=session.device())[-1]) == 1


@pytest.mark.sweep
def test_a_job_of_three_times_the_limit_with_views_writes_and_programs(server):
    def job(xp, jit, arrays):
        tensors = [xp.asarray(x.copy()) for x in arrays]
        views = [x[::-3, 5:].T for x in tensors]
        step = jit(lambda x, view: xp.sum(x * x + tensors[0]) + xp.sum(view))
        totals = []
        for _ in range(2):
            for x, view, before in zip(tensors[1:], views[1:], tensors, strict=False):
                x += before % 3 - 1
                view[0] *= 2
                totals.append(step(x, view))
        return [totals, tensors, views[::5]]

    arrays = parts(3 * LIMIT // MiB)
    with connect(server, "alice"):
        ours = job(tt, tt.jit, arrays)
        np.testing.assert_equal(tt.fetch(ours), job(np, lambda f: f, arrays))
        assert spilled(server) > 2 * LIMIT


def test_only_one_ops_operands_must_fit(server):
    arrays = parts(6, 5 * MiB)
    with connect(server, "alice"):
        a, b, c, d, *_ = tensors = [tt.asarray(x) for x in arrays]
        for combine in (lambda a, b, c, d, e, f: a + b * c - d + e * f, tt.jit(lambda *xs: sum(xs))):
            assert np.array_equal(combine(*tensors).numpy(), getattr(combine, "__wrapped__", combine)(*arrays))
        with pytest.raises(MemoryError, match="left of its limit of 16 MiB"):
            tt.stack([a, b, c]).numpy()
        assert np.array_equal(d.numpy(), arrays[3])


def test_what_was_used_longest_ago_goes_first_whoever_holds_it(server):
    arrays = parts(3, 4 * MiB)
    with connect(server, "alice") as alice, connect(server, "bob") as bob:
        first, second = (tt.asarray(x, device=alice.device()) for x in arrays[:2])
        alice.sync()
        bobs = tt.asarray(arrays[2], device=bob.device())
        assert float(bobs.sum()) == arrays[2].sum() and float(first.sum()) == arrays[0].sum()
        assert spilled(server) == 0
        more = [tt.ones(4 * MiB, tt.uint8, device=bob.device())]
        bob.sync()
        assert (spilled(server, "alice") // MiB, spilled(server, "bob")) == (4, 0)
        assert float(first.sum()) == arrays[0].sum() and spilled(server) // MiB == 4
        more.append(tt.ones(4 * MiB, tt.uint8, device=bob.device()))
        bob.sync()
        assert (spilled(server, "alice") // MiB, spilled(server, "bob") // MiB) == (4, 4)
        assert np.array_equal(second.numpy(), arrays[1]) and spilled(server) // MiB == 8, "a read loads nothing"


def test_shared_names_stay_live_under_idle_handles(server):
    (array,) = parts(1, 6 * MiB)
    with connect(server, "alice") as alice, connect(server, "bob") as bob, connect(server, "root") as root:
        written = alice.publish("w", tt.asarray(array, device=alice.device()), shared=True)
        seen = bob.lookup("w", owner="alice")[::2]
        for turn in range(1, 4):
            crowd_out(root)
            assert spilled(server, "alice") // MiB == 6
            written += 1
            alice.sync()
            if turn == 2:
                crowd_out(root)
            assert float(seen.sum()) == (array + turn)[::2].sum()
        crowd_out(root)
        execute(server, "add", "w", 1.0, out="w", user="alice")
        assert np.array_equal(get(server, "w", "bob", owner="alice"), array + 4)


def upload(server, array):
    """As "w". `publish` would need room for two."""
    header = pb.UploadHeader(name="w", shape=array.shape, data_type=dtypes.to_wire(array.dtype))
    chunks = (pb.UploadRequest(chunk=part.tobytes()) for part in np.split(array, array.nbytes // MiB))
    server.stub.Upload(itertools.chain([pb.UploadRequest(header=header)], chunks), metadata=bearer("alice"))


def test_a_running_download_goes_on_from_the_spilled_values(server):
    (array,) = parts(1, 12 * MiB)
    with connect(server, "alice") as alice:
        upload(server, array)
        download = server.stub.Download(pb.DownloadRequest(name="w"), metadata=bearer("alice"))
        chunks = [next(download).chunk, next(download).chunk]
        held = tt.ones(LIMIT - MiB, tt.uint8)
        alice.sync()
        assert b"".join([*chunks, *(message.chunk for message in download)]) == array.tobytes()
        assert int(held[0]) == 1


@pytest.mark.parametrize("route", ["handle", "Download"])
def test_a_tensor_is_spilled_between_the_chunks_of_downloads_that_never_pause(server, route):
    (array,) = parts(1, 12 * MiB)
    expected = array.tobytes()

    def read():
        if route == "handle":
            return x.numpy().tobytes()
        download = server.stub.Download(pb.DownloadRequest(name="w"), metadata=bearer("alice"))
        return b"".join(message.chunk for message in download)

    def read_on():
        while not stop.is_set():
            assert read() == expected
            has_read.set()

    with connect(server, "alice") as alice, connect(server, "bob") as bob, ThreadPoolExecutor() as threads:
        upload(server, array)
        x = alice.lookup("w")
        for _ in range(8):
            assert float(x[0, 0] + 0) == array[0, 0], "which loads it"
            stop, has_read = threading.Event(), threading.Event()
            readers = [threads.submit(read_on) for _ in range(3)]
            try:
                has_read.wait(30)
                crowd_out(bob)
            finally:
                stop.set()
            for reader in readers:
                reader.result()


@pytest.mark.slow
def test_a_long_read_of_a_name_does_not_take_it_back_while_it_is_spilled(tmp_path):
    with (
        spilling(tmp_path, limit=512 * MiB) as server,
        connect(server, "alice") as alice,
        connect(server, "bob") as bob,
        ThreadPoolExecutor() as threads,
    ):
        array = np.arange(50 * MiB)
        upload(server, array)
        x = alice.lookup("w")
        for _ in range(30):
            assert int(x[1] + 0) == 1, "which loads it"
            read = threads.submit(x.numpy)
            time.sleep(0.02)
            assert int(tt.ones(200 * MiB, tt.uint8, device=bob.device())[-1]) == 1
            assert np.array_equal(read.result(), array)


@pytest.mark.parametrize("rounds", [1, pytest.param(30, marks=[pytest.mark.slow, pytest.mark.timeout(600)])])
def test_sessions_that_spill_each_other_all_get_the_right_answer(server, rounds):
    """Each is at times refused room that another is just taking or freeing, and must try again."""

    def job(user, seed):
        chance, arrays = np.random.default_rng(seed), parts(8, 3 * MiB // 2)
        with connect(server, user) as session:
            tensors = [tt.asarray(x, device=session.device()) for x in arrays]
            for i, j, row in chance.integers(0, 8, (40, 3)).tolist():
                for xs in (arrays, tensors):
                    xs[i] -= xs[j][::-1] % 7
                    xs[j][row] += 1
            np.testing.assert_equal(tt.fetch(tensors), arrays)

    with ThreadPoolExecutor() as threads:
        for _ in range(rounds):
            list(threads.map(job, ["alice", "alice", "bob"], range(3)))


def test_an_op_waits_for_a_neighbour_whose_ops_come_one_at_a_time(server):
    def step_on():
        x, steps = tt.zeros(6 * MiB, tt.uint8, device=alice.device()), 0
        while not stop.is_set():
            x += 1
            alice.sync()
            steps += 1
        assert int(x[-1]) == steps % 256

    stop = threading.Event()
    with connect(server, "alice") as alice, connect(server, "bob") as bob, ThreadPoolExecutor() as threads:
        neighbour = threads.submit(step_on)
        try:
            for _ in range(20):
                assert int(tt.ones(12 * MiB, tt.uint8, device=bob.device())[-1]) == 1
        finally:
            stop.set()
        neighbour.result()


def test_pytorch_trains_a_model_that_does_not_fit(server):
    def train(device):
        torch.manual_seed(0)
        model = torch.nn.Sequential(*(torch.nn.Linear(512, 512, dtype=torch.float64) for _ in range(8))).to(device)
        optimizer, x = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9), torch.randn(4, 512).double().to(device)
        for _ in range(2):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()
        return [parameter.detach().cpu() for parameter in model.parameters()], spilled(server)

    with connect(server, "alice"):
        (ours, size), (theirs, _) = train("teletensor"), train("cpu")
    torch.testing.assert_close(ours, theirs)
    assert size > 2 * LIMIT


def test_a_gpu_spills_to_the_host_first_and_top_and_the_metrics_show_it(tmp_path):
    with spilling(tmp_path, "--spill-limit=1GiB", kind=GpuServer) as server, connect(server, "alice") as session:
        tensors = [tt.full(4 * MiB, n, tt.uint8) for n in range(5)]
        session.sync()
        sizes = [metrics(server)["teletensor_spilled_bytes", to] // MiB for to in ("host", "disk")]
        assert sizes == [8, 0]
        tensors += [tt.full(4 * MiB, n, tt.uint8) for n in range(5, 10)]
        session.sync()
        top = CliRunner().invoke(_cli._build(), ["--address", server.address, "--token", TOKENS["alice"], "top"]).stdout
        assert re.search(r"spilled to host +12[.\d]* MiB\s+spilled to disk +16 MiB +1 GiB[^$]* SPILLED ", top)
        assert [int(x[-1] + 0) for x in tensors] == list(range(10))


def spill_files(server):
    return [
        (f"/proc/{process.pid}/fd/{file}", target)
        for process in server.processes()
        for file in os.listdir(f"/proc/{process.pid}/fd")
        if "/spill/" in (target := os.path.realpath(f"/proc/{process.pid}/fd/{file}"))
    ]


@pytest.mark.parametrize("flags", [["--spill-limit=9MiB"], ["--single-process"]])
def test_a_full_disk_is_a_memory_error_with_nothing_lost(tmp_path, flags):
    with spilling(tmp_path, *flags) as server, connect(server, "alice"):
        cause = "the spill folder has"
        if "--single-process" in flags:
            cause = "cannot write to its spill folder: File too large"
            psutil.Process(server.process.pid).rlimit(psutil.RLIMIT_FSIZE, (9 * MiB, 9 * MiB))
        arrays = parts(6, 4 * MiB)
        *tensors, last = [tt.asarray(x) for x in arrays]
        with pytest.raises(MemoryError, match=f"no more can be spilled: .*{cause}"):
            last.numpy()
        np.testing.assert_equal(tt.fetch(tensors), arrays[:5])
        del tensors[2:]
        assert [float(x.sum()) for x in tensors] == [x.sum() for x in arrays[:2]]


def test_spill_files_have_no_name_give_their_space_back_and_go_with_the_server(tmp_path):
    with spilling(tmp_path) as server:
        session = connect(server, "alice")
        tensors = [tt.full(4 * MiB, n, tt.uint8) for n in range(8)]
        session.sync()
        ((path, _),) = spill_files(server)
        assert os.stat(path).st_nlink == 0 and os.stat(path).st_mode & 0o077 == 0
        assert os.stat(path).st_blocks * 512 // MiB == 20
        del tensors[:4]
        session.sync()
        assert os.stat(path).st_blocks * 512 // MiB == 4
        session._link.close(tell_server=False)
        server.stop(signal.SIGKILL)
    assert os.listdir(tmp_path / "spill") == []


def test_a_data_folder_may_be_larger_than_memory_and_is_not_written_twice(tmp_path):
    arrays, data = parts(12, 4 * MiB), f"--data-dir={tmp_path / 'data'}"
    with spilling(tmp_path, data, "--save-interval=0") as server, connect(server, "alice") as session:
        handles = [session.publish(f"x{n}", x) for n, x in enumerate(arrays)]
        assert [float(x.sum()) for x in handles] == [x.sum() for x in arrays] and spilled(server) == 0
        for x in (handles[0], arrays[0]):
            x += 1
        crowd_out(session)
        assert spilled(server) // MiB == 4
    with spilling(tmp_path, data) as server, connect(server, "alice") as session:
        assert [float(session.lookup(f"x{n}").sum()) for n in range(12)] == [x.sum() for x in arrays]
        assert spilled(server) == 0 and "WARNING" not in server.log()


def test_a_user_at_their_limit_spills_their_own_tensors(tmp_path):
    with spilling(tmp_path, "--user-memory-limit=6MiB") as server, connect(server, "bob") as bob:
        idle = tt.ones(4 * MiB, tt.uint8)
        bob.sync()
        with connect(server, "alice"):
            tensors = [tt.full(4 * MiB, n, tt.uint8) for n in range(3)]
            assert [int(x[0] + 0) for x in tensors] == [0, 1, 2]
            assert (spilled(server, "alice") // MiB, spilled(server, "bob"), int(idle[0])) == (8, 0, 1)


@pytest.mark.slow
@pytest.mark.parametrize("device", PLACES)
def test_resident_memory_stays_within_the_margin(tmp_path, device):
    limit, kind = 512 * MiB, PLACES[device]
    with spilling(tmp_path, *[f"--device={device}"] * (kind is Server), kind=kind, limit=limit) as server:
        start = server.resident_bytes()
        with connect(server, "alice"):
            tensors = [tt.full(4 * MiB, float(n)) for n in range(3 * limit // (32 * MiB))]
            for _ in range(2):
                tensors = [tt.cumsum(tensors.pop(0)[:1]) + x for x in [tt.ones(4 * MiB)] * len(tensors)]
            assert [float(x.mean()) for x in tensors] == list(range(2, 50))
            peak = server.peak_resident_bytes()
    print(f"\n{device}: {start >> 20} MiB at the start, {peak >> 20} at the peak")
    # The stand-in's GPU, with what its cache may hold beyond the limit, is in the host's memory too.
    assert peak - start < limit + 128 * MiB + (limit + 256 * MiB) * (kind is GpuServer)
