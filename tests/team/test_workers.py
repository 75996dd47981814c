"""Each user's ops run in a process of their own, whose end is that user's trouble alone."""

import json
import os
import re
import signal
import time

import numpy as np
import psutil
import pytest
from typer.testing import CliRunner

import teletensor as tt
from teletensor import _cli
from teletensor_protocol.v1 import admin_pb2 as pb
from teletensor_protocol.v1 import service_pb2, session_pb2
from teletensor_protocol.v1.admin_pb2_grpc import AdminServiceStub
from tests.support.servers import Server, eventually, in_thread, start_python
from tests.support.users import TOKENS, bearer, execute, get, metrics, put, refused, usage, write_tokens

MiB = 2**20
ENDLESS = 2**39
"""Elements of a broadcast view, whose product is one op that takes minutes."""


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    users = ["--tokens", write_tokens(tmp_path_factory.mktemp("workers")), "--admin=root", "--user-max-sessions=3"]
    with Server(*users, "--memory-limit=96MiB", "--metrics-listen=127.0.0.1:0", "--worker-idle=0.3") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.fixture
def server(_server):
    yield _server
    for user in TOKENS:
        command(_server, user, "sessions", "--kill-user", user)
        with connect(_server, user) as session:
            for name in session.names():
                session.delete(name)
    eventually(lambda: usage(_server, "root").server.devices[0].memory_used_bytes == 0)


def connect(server, user):
    return server.connect(token=TOKENS[user])


def command(server, user, *words):
    return CliRunner().invoke(_cli._build(), ["--address", server.address, "--token", TOKENS[user], *words])


def sessions(server, user="root"):
    return AdminServiceStub(server.channel).ListSessions(pb.ListSessionsRequest(), metadata=bearer(user)).sessions


def worker(server, user):
    return psutil.Process(usage(server, user).users[0].worker or -1)


def start_long_op(server, session):
    total = tt.prod(tt.broadcast_to(tt.ones(1024, tt.int8, device=session.device()), (ENDLESS // 1024, 1024)))
    result = in_thread(int, total)
    eventually(lambda: any(x.id == session._link.session and x.running_seconds > 0.1 for x in sessions(server)))
    return result


def stop_in_a_write(server, session, x):
    """Leaves the worker stopped, with the first values of `x` ahead of the last."""

    def body(state):
        x[...] += 1
        return state + 0

    in_thread(int, tt.while_loop(lambda state: state == 0, body, tt.asarray(0, device=session.device())))
    process = worker(server, "alice")
    while True:
        time.sleep(0.01)
        process.suspend()
        eventually(lambda: process.status() == psutil.STATUS_STOPPED)
        if _is_half_written(process, x.nbytes):
            return process
        process.resume()


def _is_half_written(process, size):
    """Looks at a worker's memory from outside. The tensor is the first of its size there."""
    with open(f"/proc/{process.pid}/mem", "rb", 0) as memory:
        for area in process.memory_maps(grouped=False):
            if area.path.startswith("/SYSV") and area.rss >= size:
                start = int(area.addr.partition("-")[0], 16)
                values = np.frombuffer(os.pread(memory.fileno(), size, start))
                return values.min() != values.max()
    return False


@pytest.mark.parametrize(("how", "cause"), [(signal.SIGSEGV, "crashed with SIGSEGV"), (signal.SIGKILL, "SIGKILL")])
def test_a_crash_ends_that_users_sessions_with_its_cause_and_nothing_else(server, how, cause):
    failures = metrics(server)["teletensor_worker_failures_total",]
    with connect(server, "bob") as bob:
        kept, idle, busy = tt.arange(3), connect(server, "alice"), connect(server, "alice")
        named, held = idle.publish("w", np.arange(4.0), shared=True), tt.ones(80 * MiB, tt.uint8, device=idle.device())
        named += 1
        idle.sync()
        seen, result = bob.lookup("w", owner="alice"), start_long_op(server, busy)
        worker(server, "alice").send_signal(how)
        for read in (result.result, held.sum().item):
            with pytest.raises(tt.SessionLost, match=f"its worker has ended, since it .*{cause}"):
                read()
        with connect(server, "alice") as again, connect(server, "alice"), connect(server, "alice"):
            assert int(tt.ones(80 * MiB, tt.uint8)[-1]) == 1
            named = again.lookup("w")
            named *= 2
        assert (kept.tolist(), seen.tolist()) == ([0, 1, 2], [2, 4, 6, 8])
    assert metrics(server)["teletensor_worker_failures_total",] == failures + 1
    assert f"of 'alice' ended, since it {'was killed with' if how == signal.SIGKILL else cause}" in server.log()


def test_a_worker_starts_on_demand_and_ends_when_idle_and_names_outlive_it(server):
    eventually(lambda: server.workers() == [])
    put(server, "x", [1.0, 2.0], "alice")
    with connect(server, "bob"):
        bobs = worker(server, "bob")
        eventually(lambda: server.workers() == [bobs])
        assert metrics(server)["teletensor_workers",] == 1
        assert get(server, "x", "alice").tolist() == [1, 2]


@pytest.mark.parametrize("way", ["close", "--kill", "deadline"])
def test_an_op_that_nobody_waits_for_is_stopped(server, way):
    if way == "deadline":
        put(server, "one", np.ones(1024, np.int8), "alice")
        steps = [
            {"op": "broadcast_to", "inputs": [{"name": "one"}], "temporaries": ["x"]},
            {"op": "sum", "inputs": [{"temporary": "x"}]},
        ]
        request = service_pb2.ExecuteBatchRequest(steps=steps)
        request.steps[0].attrs["shape"].int_list.values.extend([ENDLESS // 1024, 1024])
        call = server.stub.ExecuteBatch.future(request, metadata=bearer("alice"))
        process = worker(server, "alice")
        eventually(lambda: process.cpu_times().user > 0.3)
        call.cancel()
    else:
        start_long_op(server, session := connect(server, "alice"))
        process = worker(server, "alice")
        if way == "close":
            session._link.close(tell_server=True)
        else:
            assert command(server, "root", "sessions", "--kill", session._link.session).exit_code == 0
    if way != "deadline":
        with connect(server, "alice"):  # It must not keep the op alive.
            assert worker(server, "alice") != process
    eventually(lambda: not process.is_running())


def test_with_another_session_open_only_kill_user_stops_the_op_and_top_shows_it(server):
    with connect(server, "bob"):
        other, busy = connect(server, "alice"), connect(server, "alice")
        kept = tt.arange(3, device=other.device())
        start_long_op(server, busy)
        (shown,) = [x for x in json.loads(command(server, "root", "--json", "top").stdout)["sessions"] if x["running"]]
        assert (shown["id"], shown["running"]) == (busy._link.session, "prod") and shown["running_seconds"] > 1
        assert re.search(r" prod \d+s ", command(server, "alice", "sessions").stdout)
        process = worker(server, "alice")
        busy._link.close(tell_server=True)
        time.sleep(2.5)
        assert kept.tolist() == [0, 1, 2] and process.is_running()
        with refused("PERMISSION_DENIED"):
            AdminServiceStub(server.channel).EndWorker(pb.EndWorkerRequest(user="alice"), metadata=bearer("bob"))
        ended = command(server, "root", "--json", "sessions", "--kill-user", "alice")
        assert json.loads(ended.stdout) == {"closed": [other._link.session]} and not process.is_running()
        with pytest.raises(tt.SessionLost, match="the user 'root' ended all work of 'alice'"):
            kept.tolist()
        assert [session.user for session in sessions(server)] == ["bob"]


def test_a_users_large_ops_take_turns_only_while_another_user_is_busy(server):
    def computing():
        """Alice's threads that are on a core, or waiting for one."""
        return sum(psutil.Process(thread.id).status() == psutil.STATUS_RUNNING for thread in process.threads())

    start_long_op(server, connect(server, "bob"))
    for _ in range(3):
        start_long_op(server, connect(server, "alice"))
    process = worker(server, "alice")
    eventually(lambda: computing() == 1)
    command(server, "bob", "sessions", "--kill-user", "bob")
    eventually(lambda: computing() == 3)


def test_a_frozen_worker_holds_up_nobody_else(server):
    with connect(server, "bob") as bob:
        alice = connect(server, "alice")
        alice.publish("w", np.ones(MiB), shared=True)
        worker(server, "alice").suspend()
        assert float(bob.lookup("w", owner="alice").sum()) == MiB
        assert {session.user for session in sessions(server)} == {"alice", "bob"}
        assert command(server, "root", "sessions", "--kill-user", "alice").exit_code == 0


@pytest.mark.parametrize("is_durable", [False, True])
def test_a_name_whose_writer_dies_goes_back_to_its_saved_value_or_raises(tmp_path, is_durable):
    flags = [f"--data-dir={tmp_path / 'data'}", "--save-interval=0"] * is_durable
    with Server("--tokens", write_tokens(tmp_path), "--threads=1", *flags) as server, connect(server, "bob") as bob:
        alice = connect(server, "alice")
        x, whole = alice.publish("x", tt.zeros(4 * MiB), shared=True), alice.publish("whole", np.zeros(3))
        whole += 1
        seen = bob.lookup("x", owner="alice")
        process = stop_in_a_write(server, alice, x)
        waiting = in_thread(float, seen.max())
        process.kill()
        with pytest.raises(tt.errors.StorageError, match="was being written when its owner's worker ended"):
            waiting.result()
        assert get(server, "whole", "alice").tolist() == [1, 1, 1]
        if is_durable:
            assert not bob.lookup("x", owner="alice").any()
        else:
            with refused("STORAGE", "publish it again"):
                execute(server, "max", "x", user="alice")
            put(server, "x", 5.0, "alice", shared=True)
            assert bob.lookup("x", owner="alice").item() == 5


def test_shared_weights_exist_once_and_others_map_them_read_only(server):
    with connect(server, "alice") as alice, connect(server, "bob") as bob, connect(server, "root") as root:
        weights = alice.publish("w", tt.ones(32 * MiB, tt.uint8, device=alice.device()), shared=True)
        assert int(weights.max()) == 1
        before = server.resident_bytes()
        seen = [session.lookup("w", owner="alice") for session in (bob, root)]
        assert [int(x.max()) for x in seen] == [1, 1]
        assert server.resident_bytes() < before + 16 * MiB
        areas = worker(server, "bob").memory_maps(grouped=False)
        assert [area.perms for area in areas if area.path.startswith("/SYSV") and area.rss >= 32 * MiB] == ["r--s"]


def test_a_download_in_one_worker_keeps_its_values_while_another_writes(server):
    values = np.arange(float(MiB))
    with connect(server, "alice") as alice, connect(server, "bob") as bob:
        written = alice.publish("w", values, shared=True)
        link, seen = bob._link, bob.lookup("w", owner="alice")
        link.ask(session_pb2.Command(id=2**60, begin_download=seen._handle.id))
        written[::2] = -1
        alice.sync()
        request = service_pb2.DownloadRequest(transfer={"session": link.session, "id": 2**60})
        chunks = [message.chunk for message in server.stub.Download(request, metadata=bearer("bob"))]
        assert b"".join(chunks) == values.tobytes() and seen[:3].tolist() == [-1, 1, -1]


def test_names_take_no_descriptors(server):
    with connect(server, "alice") as session:
        x = tt.ones(1)
        handles = [session.publish("warm", x)]
        before = sum(process.num_fds() for process in server.processes())
        handles += [session.publish(f"x{n}", x) for n in range(200)]
        handles += session.publish("tree", [{"x": x + n} for n in range(2000)])
        assert sum(process.num_fds() for process in server.processes()) < before + 10
        assert len(worker(server, "alice").memory_maps(grouped=False)) < 1500


def test_a_limit_holds_while_several_users_race_for_it(server):
    def grab(user):
        session, held = connect(server, user), []
        with pytest.raises(MemoryError):
            while True:
                held += [tt.zeros(64 * 1024, tt.uint8, device=session.device()) for _ in range(50)]
                held[-1].numpy()
        return session, held

    grabbed = [x.result() for x in [in_thread(grab, user) for user in TOKENS]]
    total = sum(session.stats().memory_bytes for session, _ in grabbed)
    assert 94 * MiB < total <= usage(server, "root").server.devices[0].memory_used_bytes <= 96 * MiB


def test_one_user_cannot_take_every_session(server):
    mine = [connect(server, "alice") for _ in range(3)]
    with pytest.raises(tt.errors.LimitExceeded, match="--user-max-sessions"):
        connect(server, "alice")
    connect(server, "bob").close()
    mine.pop().close()
    connect(server, "alice").close()


@pytest.mark.parametrize("count", [1, 3])
def test_a_dead_clients_sessions_make_way_for_its_next_run(server, count):
    program = """if True:
        import sys, teletensor as tt
        sessions = [tt.connect(sys.argv[1], token=sys.argv[2]) for _ in range(int(sys.argv[3]))]
        x = tt.ones(80 * 2**20, tt.uint8)
        print(int(x[0]), sessions[-1]._link.session, flush=True)
        input()
    """
    earlier = connect(server, "alice") if count == 1 else None
    with start_python(program, server.address, TOKENS["alice"], count) as client:
        _, id = client.stdout.readline().split()
        if earlier:
            connect(server, "alice").close()
        assert sum(session.client_process == client.pid for session in sessions(server)) == count
        client.kill()
    eventually(lambda: sum(not session.connected for session in sessions(server)) == count)
    if earlier:
        assert "cut off" in command(server, "alice", "sessions").stdout
        with pytest.raises(MemoryError, match=f"your session {id} holds 80 MiB .* teletensor sessions --kill {id}"):
            tt.ones(80 * MiB, tt.uint8, device=earlier.device()).numpy()
    with connect(server, "alice"):
        assert int(tt.ones(80 * MiB, tt.uint8)[-1]) == 1


def test_workers_die_with_the_front_even_in_the_middle_of_an_op(tmp_path):
    with Server("--tokens", write_tokens(tmp_path), "--admin=root") as server:
        session = connect(server, "alice")
        start_long_op(server, session)
        processes = server.processes()
        server.process.kill()
        server.process.wait()
        eventually(lambda: all(not x.is_running() or x.status() == psutil.STATUS_ZOMBIE for x in processes))
        session._link.close(tell_server=False)
    assert len(processes) == 3


def test_a_signal_to_all_processes_at_once_is_a_clean_stop(disk):
    """As systemd sends it."""
    with disk.server() as server:
        session = server.connect()
        x = session.publish("x", np.zeros(2))
        x += 1
        session.sync()
        server.send_signal(signal.SIGTERM)
        assert server.process.wait(15) == 0 and "ERROR" not in server.log()
        session._link.close(tell_server=False)
    with disk.server("--single-process") as server:
        assert get(server, "x").tolist() == [1, 1] and server.processes() == [psutil.Process(server.process.pid)]


def test_a_read_by_name_outlives_the_worker_that_it_was_given_to():
    with Server() as server:
        put(server, "x", np.arange(3), "alice")
        (process,) = server.workers()
        process.suspend()
        reading = in_thread(get, server, "x", "alice")
        time.sleep(0.3)
        process.kill()
        assert reading.result().tolist() == [0, 1, 2]
