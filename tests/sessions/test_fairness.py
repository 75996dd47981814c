"""One user's work does not shut out the others."""

import os

import psutil
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

import teletensor as tt
from teletensor_server.engines import host
from tests.support.loops import start_endless_loop
from tests.support.servers import in_thread


def _others_are_served(server, other):
    assert HealthStub(server.channel).Check(HealthCheckRequest(), timeout=30).status == HealthCheckResponse.SERVING
    assert int(tt.asarray(1, device=other.device()) + 1) == 2


def test_others_are_served_during_an_endless_loop_which_ends_with_its_session(far_server):
    with far_server.connect() as other, pytest.raises(KeyboardInterrupt), far_server.connect() as looping:
        start_endless_loop(far_server, looping)
        for _ in range(5):
            _others_are_served(far_server, other)
        raise KeyboardInterrupt  # Or closing would wait for the loop.


def test_others_are_served_many_times_during_one_huge_op(far_server):
    with far_server.connect() as other, far_server.connect() as busy:
        # A broadcast view makes the op long without making it large.
        x = tt.broadcast_to(tt.ones(1000, dtype=tt.int8), (3 * 10**6, 1000))
        busy.sync()
        total, served = in_thread(int, tt.sum(x)), 0
        while not total.done():
            _others_are_served(far_server, other)
            served += 1
        assert total.result() == 3 * 10**9
        assert served > 5


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "200000 100000\n"}, 2),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "9900000 100000\n"}, 64),
        ({"cpu.max": "max 100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 2),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({}, 64),
    ],
)
def test_threads_follow_a_containers_quota_on_a_host_of_64_cores(files, cpus, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(64)), raising=False)
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert host.usable_cpus(tmp_path) == cpus


def test_memory_follows_a_containers_limit(tmp_path):
    (tmp_path / "memory.max").write_text("max\n")
    assert host.total_memory(tmp_path) == psutil.virtual_memory().total
    (tmp_path / "memory.max").write_text("1048576\n")
    assert host.total_memory(tmp_path) == 2**20
