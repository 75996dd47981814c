"""Workers in processes of their own, clusters that people already run, and all that may die in them."""

import os
import re
import signal
import subprocess
import sys
import time

import dask.array as da
import numpy as np
import pytest
from distributed import Client, KilledWorker, LocalCluster, futures_of, wait

import teletensor as tt
from teletensor.dask import Plugin, cluster, to_remote
from teletensor_protocol.v1.session_pb2 import CloseRequest
from tests.support.pages import ROOT
from tests.support.servers import clean_environment, eventually, in_thread
from tests.support.spread import carried, seats, started
from tests.support.users import TOKENS, write_tokens

slow = pytest.mark.slow


def addresses(servers):
    return [server.address for server in servers]


def own_cluster(**options):
    return LocalCluster(protocol="tcp://", host="127.0.0.1", dashboard_address=None, n_workers=2, **options)


def noise(rows, columns=256):
    return da.random.default_rng(0).normal(size=(rows, columns), chunks=(2**10, -1))


def slowly(chunk):
    time.sleep(0.1)
    return chunk


def job(x):
    return (x - x.mean(0)).map_blocks(slowly).rechunk((2**11, 128)).cumsum(0).max(0)


def test_a_worker_without_a_server_starts_no_private_one(tmp_path):
    with own_cluster(processes=False) as workers, Client(workers) as client:
        with pytest.raises(ValueError, match="register_plugin"):
            to_remote(noise(10)).compute()
        with pytest.raises(ConnectionError, match="can reach no server"):
            client.register_plugin(Plugin([f"unix:{tmp_path}/absent"]))
        with pytest.raises(ConnectionError, match="can reach no server"):
            client.submit(tt.ones, 3).result(20)
        assert client.submit(np.ones, 3).result(20).sum() == 3


def test_a_failed_write_is_not_lost_to_another_thread(servers):
    def write():
        x = tt.zeros(3)
        x[tt.asarray([7])] = 1
        time.sleep(0.4)
        return x

    def read():
        for _ in range(30):
            time.sleep(0.01)
            tt.ones(1).item()

    with cluster(addresses(servers[:1]), processes=False, threads_per_worker=2) as client:
        futures = client.submit(read), client.submit(write)
        with pytest.raises(IndexError):
            futures[1].result(20)


@slow
@pytest.mark.parametrize("spills", [False, True])
def test_jobs_that_dask_needs_a_second_copy_for(tmp_path, spills):
    """The array is larger than a server. Without a spill folder there is no room to persist it as well."""
    host = noise(2**15 + 2**13)
    values = host.compute(scheduler="sync")
    jobs = [
        (lambda x: x.cumsum(0).max(0), values.cumsum(0).max(0)),
        (lambda x: da.linalg.svd(x - x.mean(0))[1], np.linalg.svdvals(values - values.mean(0))),
        (lambda x: x.rechunk((-1, 8)).max(0), values.max(0)),
    ]
    spill = tmp_path if spills else None
    with started(2, "--memory-limit=76MiB", spill=spill) as servers, cluster(addresses(servers)) as client:
        x = to_remote(host)
        if spills:
            wait(x := x.persist())
        for function, expected in jobs[: 2 + spills]:
            before = carried(client) + (0 if spills else values.nbytes)
            np.testing.assert_allclose(function(x).compute(), expected)
            assert carried(client) - before < values.nbytes / 100


@slow
def test_a_cluster_that_is_already_running_and_servers_without_peers(tmp_path):
    host = noise(2**13)
    with (
        started(2, "--tokens", write_tokens(tmp_path), peers=False) as servers,
        own_cluster(threads_per_worker=2, memory_limit="1GiB") as workers,
        Client(workers) as client,
    ):
        client.register_plugin(Plugin(addresses(servers), token=TOKENS["alice"]))
        np.testing.assert_allclose(job(to_remote(host)).compute(), job(host).compute())
        assert any(
            "pass through the Dask workers" in text for log in client.get_worker_logs().values() for _, text in log
        )

        large = [client.submit(tt.ones, 2**26 + 2**25, workers=worker, pure=False) for worker in client.nthreads()]
        wait(large)
        assert set(client.run(lambda dask_worker: len(dask_worker.data.disk)).values()) == {0}

        workers.scale(4)
        client.wait_for_workers(4)
        assert sorted(address for address, _ in seats(client)) == sorted(2 * addresses(servers))


@slow
def test_a_restarted_worker_returns_to_its_server_and_frees_what_it_held(servers):
    with cluster(addresses(servers)) as client:
        x = to_remote(host := noise(2**14)).persist()
        wait(x)
        os.kill(min(before := set(client.run(os.getpid).values())), signal.SIGKILL)
        np.testing.assert_allclose(x.sum(0).compute(), host.sum(0).compute(scheduler="sync"))
        eventually(lambda: len(set(client.run(os.getpid, on_error="ignore").values()) - before) == 1, 60)
        assert sorted(address for address, _ in seats(client)) == sorted(addresses(servers))
        eventually(lambda: sum(server.used_bytes() for server in servers) < x.nbytes + 2**20, 5)
        client.restart()
        assert sorted(address for address, _ in seats(client)) == sorted(addresses(servers))
        eventually(lambda: sum(server.used_bytes() for server in servers) < 2**20, 5)


@slow
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_job_outlives_one_server_and_fails_with_the_last(how):
    host = noise(2**15)
    with started(2) as servers, cluster(addresses(servers), lease=4) as client:
        x = to_remote(host).persist()
        wait(x)
        result = client.compute(job(x))
        time.sleep(0.7)
        assert not result.done()
        servers[0].send_signal(how)
        try:
            np.testing.assert_allclose(result.result(90), job(host).compute(scheduler="threads"))
        finally:
            servers[0].send_signal(signal.SIGKILL)

        result = client.compute(job(x + 1))
        time.sleep(0.7)
        servers[1].send_signal(signal.SIGKILL)
        with pytest.raises(ConnectionError, match="can reach no server"):
            result.result(60)


@slow
def test_workers_that_nobody_restarts_raise_for_a_dead_server_and_then_take_another():
    host = noise(2**15)
    with started(2) as servers, cluster(addresses(servers), processes=False) as client:
        x = to_remote(host).persist()
        wait(x)
        result = client.compute(job(x))
        time.sleep(0.7)
        servers[0].send_signal(signal.SIGKILL)
        for outcome in (result.result, in_thread(x.compute).result, in_thread(client.gather, futures_of(x)).result):
            with pytest.raises(ConnectionError, match=servers[0].address):
                outcome(60)
        np.testing.assert_allclose(to_remote(host + 1).sum().compute(), (host + 1).sum().compute())


@slow
def test_a_task_that_ends_every_session_is_given_up(servers):
    def end_the_session():
        link = tt.ones(1).device._link
        link.stub.Close(CloseRequest(session=link.session))
        return tt.ones(1)

    with cluster(addresses(servers)) as client, pytest.raises(KilledWorker):
        client.submit(end_the_session).result(100)


@slow
def test_the_example_on_servers_that_are_set_up_as_in_the_compose_file(tmp_path):
    with started(2, "--peers=localhost", "--memory-limit=100MiB", peers=False, spill=tmp_path) as servers:
        command = [sys.executable, ROOT / "examples/dask_svd.py", *addresses(servers), f"--rows={2**18}"]
        done = subprocess.run(command, capture_output=True, text=True, env=clean_environment(), timeout=100)
    assert (done.returncode, done.stderr) == (0, "")
    assert "128 MiB on 2 servers" in done.stdout
    first, by_svd, by_columns = map(
        float, re.search(r"components: (\S+).*\n.*: (\S+) by the SVD, (\S+)", done.stdout).groups()
    )
    assert first == pytest.approx(64, rel=0.02)
    assert by_svd == pytest.approx(by_columns)
    assert by_svd == pytest.approx(sum(k * k for k in range(65)), rel=0.01)
