"""Large tensors, in chunks and through the shared window."""

import os
import secrets
import stat
from contextlib import ExitStack

import grpc
import numpy as np
import psutil
import pytest

import teletensor as tt
from teletensor._wire import link, uploads
from teletensor._wire import window as client_window
from teletensor_protocol.neighbours import neighbourhood, window_name
from teletensor_protocol.v1 import window_pb2 as pb
from teletensor_protocol.v1.service_pb2 import Transfer
from teletensor_protocol.v1.session_pb2 import Put
from teletensor_protocol.v1.window_pb2_grpc import WindowServiceStub
from teletensor_server.ipc.libc import memory_file
from teletensor_server.memory.windows import WINDOW_BYTES
from tests.support.relay import DOWN, UP, Relay
from tests.support.servers import Server, eventually, in_thread, run_python
from tests.support.wire import RawSession, command

pytestmark = pytest.mark.skipif(not neighbourhood(), reason="windows need Linux's /proc")

VALUES = np.random.default_rng(0).random((1501, 1999))


@pytest.fixture(scope="module")
def near_server():
    """Its limit leaves room for two windows."""
    with Server("--memory-limit=256MiB") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


def _windows_of(*processes):
    return sum("/memfd:teletensor-" in area.path for process in processes for area in process.memory_maps(False))


def _round_trip(session, values=VALUES):
    assert np.array_equal(tt.asarray(values, device=session.device()).numpy(), values)


@pytest.fixture(autouse=True)
def _patient(monkeypatch):
    """A loaded machine must not be taken for a busy server."""
    monkeypatch.setattr(uploads, "_SLOT_PATIENCE_SECONDS", 20)


def test_on_one_host_the_bytes_bypass_the_connection(server, device):
    with Relay(server.address) as relay, tt.connect(relay.address, device=device) as session:
        x = tt.asarray(VALUES)
        for view in (lambda x: x, lambda x: x.T, lambda x: x[::-1, 1::3], lambda x: x > 0.5):
            assert np.array_equal(view(x).numpy(), view(VALUES))
        assert sum(relay.carried.values()) < 2**16
        assert session.stats().bytes_sent > VALUES.nbytes


def test_no_shared_memory_keeps_the_bytes_on_the_connection(far_server, relay, relayed):
    _round_trip(relayed)
    assert min(relay.carried.values()) > VALUES.nbytes
    assert _windows_of(*far_server.processes()) == 0


def test_chunks_take_no_memory_beyond_the_tensor_and_those_in_flight():
    program = """
import resource, sys, numpy, teletensor as tt
tt.connect(sys.argv[1])
values = numpy.ones(2**28, numpy.uint8)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
x = tt.asarray(values)
del values
print(x.numpy().all(), (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) // 1024)
"""
    with Server("--no-shared-memory") as server:
        before = server.resident_bytes()
        whole, client_mebibytes = run_python(program, server.address).stdout.split()
        assert (whole, int(client_mebibytes) < 64 + 80) == ("True", True), client_mebibytes
        assert server.peak_resident_bytes() - before < (256 + 100) * 2**20


def test_windows_are_charged_reused_rationed_and_go_with_their_sessions(near_server):
    mine = _windows_of(psutil.Process())
    with near_server.connect() as first, near_server.connect() as second, near_server.connect() as third:
        for session in (first, first, second, third):
            _round_trip(session)
            session.sync()
        assert near_server.used_bytes() == 2 * WINDOW_BYTES
        assert (_windows_of(*near_server.processes()), _windows_of(psutil.Process())) == (2, mine + 2)
    eventually(lambda: near_server.used_bytes() == _windows_of(*near_server.processes()) == 0)
    eventually(lambda: _windows_of(psutil.Process()) <= mine)


def test_windows_are_larger_while_there_is_room_for_many():
    values = np.arange(9 * 2**20 + 1)
    with Server("--memory-limit=4GiB") as server, ExitStack() as stack:
        used = [0]
        for _ in range(3):
            _round_trip(session := stack.enter_context(server.connect()), values)
            session.sync()
            used.append(server.used_bytes())
        assert list(np.diff(used) // 2**20) == [32, 24, 24]


@pytest.mark.parametrize("broken", ["neighbourhood", "map_offer"])
def test_chunks_take_over_for_a_client_that_cannot_share_memory(near_server, monkeypatch, broken):
    monkeypatch.setattr(
        client_window if broken == "map_offer" else link, broken, lambda *offer: None if offer else "another host"
    )
    with near_server.connect() as session:
        _round_trip(session)
        session.sync()
        assert near_server.used_bytes() == 0


def test_chunks_finish_what_a_cut_leaves_of_a_download_and_the_next_transfer_gets_a_new_window(near_server):
    values = np.arange(2**23)
    with Relay(near_server.address, delay=0.002) as relay, tt.connect(relay.address) as session:
        x = tt.asarray(values)
        session.sync()
        received = relay.carried[DOWN]
        relay.after(500, UP, lambda _: relay.cut())
        assert np.array_equal(x.numpy(), values)
        assert 0 < relay.carried[DOWN] - received - 2**20 < values.nbytes
        received = relay.carried[DOWN]
        _round_trip(session)
        assert relay.carried[DOWN] - received < 2**16
        assert _windows_of(*near_server.processes()) == 1


def test_an_upload_through_the_window_survives_a_cut(near_server):
    with Relay(near_server.address, delay=0.002) as relay, tt.connect(relay.address) as session:
        _round_trip(session)
        relay.after(200, UP, lambda _: relay.cut())
        _round_trip(session, VALUES + 1)
        assert not relay.armed


def test_threads_transfer_side_by_side(near_server):
    with near_server.connect() as session:
        for thread in [in_thread(_round_trip, session, VALUES[:600] + number) for number in range(6)]:
            thread.result(60)


@pytest.fixture
def opened(near_server):
    """A session with an upload of 16 bytes, a window's path, and a function that copies one piece."""
    stub, challenge = WindowServiceStub(near_server.channel), secrets.token_bytes(16)
    with RawSession(near_server) as raw:
        raw.run(command(id=1, begin_upload=Put(shape=[4])))
        offer = stub.OpenWindow(
            pb.OpenWindowRequest(session=raw.id, neighbourhood=neighbourhood(), challenge=challenge)
        )

        def copy(id=1, offset=0, **changes):
            piece = {"challenge": challenge, "size_bytes": 16} | changes
            transfer = Transfer(session=raw.id, id=id, offset=offset)
            return list(stub.CopyPieces(iter([pb.CopyPiecesRequest(transfer=transfer, **piece)])))

        yield f"/proc/{offer.process}/fd/{offer.descriptor}", copy


def test_a_window_cannot_be_resized_and_is_closed_to_all_once_in_use(opened):
    path, copy = opened
    assert stat.S_IMODE(os.stat(path).st_mode) == 0o600
    for size in (0, 2 * WINDOW_BYTES):
        with pytest.raises(PermissionError):
            os.truncate(path, size)
    assert len(copy(place=WINDOW_BYTES - 16)) == 1
    assert stat.S_IMODE(os.stat(path).st_mode) == 0


@pytest.mark.parametrize(
    "bad",
    [
        {"place": WINDOW_BYTES - 15},
        {"place": 2**64 - 1},
        {"size_bytes": 17},
        {"offset": 8},
        {"id": 2},
        {"challenge": b""},
    ],
    ids=str,
)
def test_a_piece_that_does_not_fit_is_refused(opened, bad):
    _, copy = opened
    with pytest.raises(grpc.RpcError) as caught:
        copy(**bad)
    assert caught.value.code().name == ("NOT_FOUND" if "challenge" in bad else "INVALID_ARGUMENT")
    assert len(copy()) == 1


def test_a_client_maps_nothing_but_the_window_made_for_its_challenge(tmp_path):
    challenge = secrets.token_bytes(16)

    def maps(descriptor):
        with open(descriptor, "r+b") as file:
            file.truncate(4096)
            offer = pb.OpenWindowResponse(size_bytes=4096, process=os.getpid(), descriptor=file.fileno())
            return client_window.map_offer(offer, challenge) is not None

    assert maps(memory_file(window_name(challenge)))
    assert not maps(memory_file(window_name(secrets.token_bytes(16))))
    assert not maps(os.open(tmp_path / window_name(challenge), os.O_RDWR | os.O_CREAT))
