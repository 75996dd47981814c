"""In-place changes reach the disk however their session, or the server, ends."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest

import teletensor as tt
from teletensor._core.dispatch import apply
from teletensor_protocol import ops
from teletensor_protocol.v1 import admin_pb2, admin_pb2_grpc
from tests.support.disk import Disk
from tests.support.servers import eventually, run_python
from tests.support.users import TOKENS, bearer, get, health, put, write_tokens
from tests.team.test_durability import on_disk


@pytest.fixture
def disk(tmp_path):
    return Disk(tmp_path)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    disk = Disk(folder := tmp_path_factory.mktemp("running"))
    with disk.server("--tokens", write_tokens(folder)) as server:
        yield disk, server
        assert "unexpected failure" not in server.log()


@contextmanager
def changed(server, name="h", user="alice", **options):
    """A session that has added 7 to a named zero."""
    session = server.connect(token=TOKENS[user], **options)
    try:
        h = session.publish(name, 0)
        h += 7
        session.sync()
        yield session
    finally:
        session._close(wait=False)


def keep_writing(server, tensor):
    """Start an op that holds the tensor's lock for hours."""
    apply(ops.find("sum"), tt.broadcast_to(tt.asarray(1, device=tensor.device), (2**40,)), out=tensor)
    admin = admin_pb2_grpc.AdminServiceStub(server.channel)
    eventually(lambda: any(session.busy for session in admin.ListSessions(admin_pb2.ListSessionsRequest()).sessions))


def test_closing_saves_every_kind_of_write_on_every_engine(disk, device):
    with disk.server(f"--device={device}") as server:
        with server.connect() as session:
            plain, viewed, jitted = (session.publish(name, [0, 0]) for name in ("plain", "viewed", "jitted"))
            fused = session.publish("fused", tt.zeros(2**18))
            plain += 7
            viewed[1:][0] = 7
            tt.jit(lambda: tt.add(jitted, 7, out=jitted))()
            fused += tt.ones(2**18) * 7
            del plain, viewed, fused
        server.stop(signal.SIGKILL)
    assert [on_disk(disk, name) for name in ("plain", "viewed", "jitted")] == [[7, 7], [0, 7], [7, 7]]
    assert set(on_disk(disk, "fused")) == {7}


def test_the_end_of_a_program_saves(running):
    disk, server = running
    program = "import teletensor as tt; h = tt.connect().publish('exit', 0); h += 7"
    assert run_python(program, TELETENSOR_ADDRESS=server.address, TELETENSOR_TOKEN=TOKENS["alice"]).stderr == ""
    assert on_disk(disk, "exit", "alice") == 7


@pytest.mark.parametrize("end", ["lease", "kill", "revocation"])
def test_any_other_end_of_a_session_saves(running, end):
    disk, server = running
    user = "bob" if end == "revocation" else "alice"
    with changed(server, end, user, lease=2 if end == "lease" else 600) as session:
        assert on_disk(disk, end, user) == 0
        if end == "lease":
            session._link.close(tell_server=False)
        elif end == "kill":
            request = admin_pb2.CloseSessionRequest(id=session._link.session)
            admin_pb2_grpc.AdminServiceStub(server.channel).CloseSession(request, metadata=bearer(user))
        else:
            write_tokens(disk.path.parent, {"alice": TOKENS["alice"]})
        eventually(lambda: on_disk(disk, end, user) == 7)


def test_a_session_that_ends_in_the_middle_of_a_loop_saves_where_it_got_to(running):
    disk, server = running
    with changed(server, "looped") as session, server.connect(token=TOKENS["alice"]) as watcher:
        h = session.lookup("looped")
        tt.while_loop(lambda n: n > 0, lambda n: n + 0 * tt.add(h, 1, out=h), tt.asarray(1, device=h.device))
        eventually(lambda: watcher.lookup("looped").item() > 7)
        session._close(wait=False)
        eventually(lambda: on_disk(disk, "looped", "alice") == watcher.lookup("looped").item())


def test_close_raises_if_it_cannot_save_and_the_change_is_kept(running):
    disk, server = running
    with changed(server) as session:
        disk.fault("fail", "sync-file")
        with pytest.raises(tt.errors.StorageError, match=r"changes to 'h' are only in memory.*No space left"):
            session.close()
    assert (on_disk(disk, "h", "alice"), get(server, "h", "alice")) == (0, 7)
    with server.connect(token=TOKENS["alice"]) as session:
        session.checkpoint()
    assert on_disk(disk, "h", "alice") == 7


def test_close_raises_if_the_server_dies_before_it_has_saved(disk):
    with disk.server() as server, changed(server) as session:
        disk.fault("kill", "rename")
        with pytest.raises(tt.errors.Unavailable):
            session.close()


def test_a_reader_does_not_pay_for_anothers_changes(running):
    disk, server = running
    with changed(server), server.connect(token=TOKENS["alice"]) as reader:
        assert reader.lookup("h").item() == 7
        reader.close()
        assert on_disk(disk, "h", "alice") == 0


def test_the_timer_saves_for_an_open_session_through_a_failure_and_past_an_endless_op(disk):
    with disk.server("--save-interval=0.1") as server, changed(server, "stuck") as stuck:
        tensor = stuck.lookup("stuck")
        tensor += 1  # The timer may have saved it by now.
        keep_writing(server, tensor)
        eventually(lambda: "'stuck' of 'anonymous' are not saved yet: an op is still writing" in server.log())
        with changed(server) as session:
            eventually(lambda: on_disk(disk, "h") == 7)
            disk.fault("fail", "create")
            session.lookup("h")[...] = 8
            eventually(lambda: on_disk(disk, "h") == 8)
            assert "'h' of 'anonymous' are not saved yet: the server could not write" in server.log()


def test_the_timer_needs_no_memory(disk):
    with disk.server("--save-interval=0.1", "--memory-limit=6MiB") as server, server.connect() as session:
        put(server, "large", np.zeros(2**19))
        large = session.lookup("large")
        disk.fault("stall", "create")
        large[0] = 1
        disk.wait_for_fault()
        large[1] = 2
        with ThreadPoolExecutor() as threads:
            written = threads.submit(session.sync)
            disk.mend()
            written.result()
        eventually(lambda: on_disk(disk, "large")[:2] == [1, 2])
        assert "WARNING" not in server.log()


@pytest.mark.parametrize("name", ["SIGQUIT", "SIGUSR1", "SIGXCPU"])
def test_other_signals_that_end_a_job_stop_it_cleanly(disk, name):
    with disk.server() as server, changed(server):
        assert server.stop(signal.Signals[name]) == 0
    assert on_disk(disk, "h") == 7


def test_sighup_stops_nothing(disk):
    with disk.server() as server, changed(server) as session:
        server.process.send_signal(signal.SIGHUP)
        eventually(lambda: "reloading" in server.log())
        assert (health(server.channel), session.lookup("h").item()) == ("SERVING", 7)
