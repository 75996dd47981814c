"""A GPU's queue, transfers and memory, and what becomes of a server when it fails."""

from collections import Counter

import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from tests.support.cases import floats
from tests.support.compare import assert_same
from tests.support.gpu import GpuServer
from tests.support.servers import Server, eventually
from tests.support.users import TOKENS, usage, write_tokens

MIB = 2**20


def test_a_session_waits_for_its_own_work_only(gpus, session, watching):
    x = tt.ones(4)
    with gpus.connect(device="cpu") as on_host, gpus.connect(device="cuda:0") as colleague, watching("wait") as waits:
        x += 1
        session.stats()
        for device in ("cuda:0", "cuda:1"):
            tt.ones(4, device=colleague.device(device)) + 1
        colleague.stats()
        tt.ones(4, device=on_host.device())
        on_host.sync()
        session.sync()
        session.sync()
    ((gpu, left),) = [(wait["gpu"], wait["left"]) for wait in waits]
    assert gpu == 0
    assert left > 0


@pytest.mark.parametrize("size", [1, 64 * MIB, 160 * MIB])
def test_transfers_go_through_a_bounded_amount_of_pinned_memory(gpus, watching, size):
    """Past 128 MiB an upload waits for its oldest pieces, but never for all."""
    values = np.random.default_rng(0).integers(0, 256, size, np.uint8)
    with gpus.machine.watching("copy") as copies:
        with watching("wait") as waits:
            x = tt.asarray(values)
        assert np.array_equal(x.numpy(), values)
    assert bool(waits) == (size > 128 * MIB), waits
    assert all(wait["left"] for wait in waits), waits
    assert {copy["pinned"] for copy in copies} == {True}


def test_gpus_copy_to_each_other_directly(gpus, watching):
    x = tt.asarray(floats(5, 4))[::-1]
    with watching("copy") as copies, watching("wait") as waits:
        y = x.to_device("cuda:1")
    assert waits == []
    assert [(copy["source"], copy["target"]) for copy in copies] == [(0, 1)]
    assert_same(y + 1, floats(5, 4)[::-1] + 1)


def test_out_of_memory_is_a_memory_error_on_every_route(gpus, session):
    values = floats(MIB)
    here, there = tt.asarray(values), tt.asarray(values, device="cpu")
    routes = [
        lambda: here + 1,
        lambda: tt.asarray(values[:1000]),
        lambda: tt.asarray(values),
        lambda: there.to_device("cuda:0"),
        lambda: here.to_device("cuda:1"),
        lambda: session.publish("never", here),
    ]
    session.sync()
    used = gpus.used_bytes()
    gpus.machine.cause("full")
    try:
        for route in routes:
            with pytest.raises(MemoryError, match="the GPU has run out of memory"):
                route()[0].item()
    finally:
        gpus.machine.mend("full")
    assert gpus.used_bytes() < used + MIB
    assert_same(here + 1, values + 1)


def test_the_limit_goes_by_free_memory_and_bounds_the_cache_which_is_given_back_when_idle(gpus, session):
    limits = [device.memory_limit_bytes for device in session._link.server.devices[:2]]
    assert limits == [4096 * MIB] * 2
    assert {note["size"] for note in gpus.machine.notes("bound")} == {(4096 + 256) * MIB}
    before = len(gpus.machine.notes("empty cache"))
    tt.ones(MIB).sum().item()
    eventually(lambda: len(gpus.machine.notes("empty cache")) > before)


@pytest.mark.slow
def test_tf32_only_if_it_is_allowed_and_a_gpu_that_fails_for_all_ends_the_server(gpus, session, tmp_path):
    def allowed(server):
        x = tt.ones((1, 1, 3, 3), tt.float32)
        with server.machine.watching("kernel") as kernels:
            (tt.nn.conv2d(x @ x, x)).item()
        return [kernel["tf32"] for kernel in kernels]

    assert allowed(gpus) == [False, False]
    with GpuServer("--allow-tf32", f"--data-dir={tmp_path}") as server:
        with pytest.raises(tt.Error), server.connect() as doomed:
            assert allowed(server) == [True, True]
            kept = doomed.publish("kept", tt.ones(2, device="cpu"))
            kept += 1
            doomed.sync()
            health = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
            assert next(health).status == health_pb2.HealthCheckResponse.SERVING
            server.machine.cause("fatal-error")
            assert next(health).status == health_pb2.HealthCheckResponse.NOT_SERVING
            doomed._link.close(tell_server=False)
            doomed.sync()
        assert server.process.wait(15) == 1
        assert "cuda:0 has failed: CUDA error: an illegal memory access was encountered\n" in server.log()
    with Server(f"--data-dir={tmp_path}") as restarted, restarted.connect() as again:
        assert_same(again.lookup("kept"), np.full(2, 2.0))


def test_a_fatal_error_ends_one_users_worker_and_names_on_the_gpu_outlive_it(tmp_path):
    def open_tickets():
        tickets = Counter()
        for note in server.machine.notes("ticket"):
            tickets[note["id"]] += note["change"]
        return sorted(filter(None, tickets.values()))

    with GpuServer("--tokens", write_tokens(tmp_path)) as server, server.connect(token=TOKENS["bob"]) as bob:
        alice = server.connect(token=TOKENS["alice"])
        weights = alice.publish("w", np.arange(3.0), shared=True)
        seen = bob.lookup("w", owner="alice")
        with server.machine.watching("wait") as waits:
            weights += 1
            alice.stats()
        assert waits, "another process has its own queue, so the write must be done before its lock is released"
        assert (seen.device.name, seen.tolist(), open_tickets()) == ("cuda:0", [1, 2, 3], [1, 1])
        server.machine.cause(f"fatal-error-in-{usage(server, 'alice').users[0].worker}")
        eventually(lambda: open_tickets() == [1])
        with pytest.raises(tt.SessionLost, match="cuda:0 has failed: CUDA error: an illegal memory access"):
            weights.tolist()
        with server.connect(token=TOKENS["alice"]) as again:
            weights = again.lookup("w")
            weights *= 2
        assert seen.tolist() == [2, 4, 6]
        del seen
        bob.sync()
        assert open_tickets() == [] and server.machine.notes("fault") == []


def test_a_busy_worker_gives_back_cached_memory_beyond_its_share(gpus, session):
    before = len(gpus.machine.notes("empty cache"))
    gpus.machine.cause("large-cache")
    try:
        eventually(lambda: tt.ones(4).sum().item() and len(gpus.machine.notes("empty cache")) > before + 8, 5)
    finally:
        gpus.machine.mend("large-cache")


@pytest.mark.parametrize(
    ("trouble", "advice"),
    [
        ("old-driver", "too old (found version 12040)): install NVIDIA's driver 580 or newer, or a build of PyTorch"),
        ("old-card", "install a build of PyTorch for this card"),
    ],
)
@pytest.mark.slow
def test_a_gpu_that_cannot_be_used_gets_one_line(trouble, advice):
    with pytest.raises(RuntimeError) as caught:
        GpuServer(troubles=[trouble])
    (line,) = str(caught.value).splitlines()
    assert advice in line


def test_the_self_test_passes_a_sound_gpu_and_names_what_a_broken_one_gets_wrong(gpus):
    def check():
        return CliRunner().invoke(_cli._build(), ["check", "--address", gpus.address, "--device=cuda:1", "--seconds=0"])

    assert (result := check()).exit_code == 0, result.output
    gpus.machine.cause("wrong-products")
    try:
        result = check()
    finally:
        gpus.machine.mend("wrong-products")
    assert result.exit_code == 1
    assert "cuda:1: matmul in float32, 40 x 40: " in result.stdout
    assert "sort" not in result.stdout
