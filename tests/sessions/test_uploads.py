"""Uploads do not wait, and travel while earlier ops run."""

import time

import numpy as np
import pytest

import teletensor as tt
from teletensor._wire import uploads
from tests.support.loops import start_endless_loop
from tests.support.relay import DOWN, UP, Connection
from tests.support.servers import Server, eventually, in_thread

MiB = 2**20


def _in(session, values):
    return tt.asarray(values, device=session.device())


def test_an_upload_returns_and_travels_while_the_server_is_busy(far_server, relay, relayed):
    start_endless_loop(far_server, relayed)
    values, before = np.arange(3 * MiB), relayed._link.round_trips
    x = in_thread(_in, relayed, values).result(20)
    values[:] = -1
    eventually(lambda: relay.carried[UP] > values.nbytes)
    assert relayed._link.round_trips == before
    relayed.cancel()
    assert np.array_equal(x.numpy(), np.arange(3 * MiB))


def test_nor_does_it_wait_for_a_busy_server_on_this_host(server, cpu):
    start_endless_loop(server, cpu)
    values = np.arange(3 * MiB)
    x = in_thread(_in, cpu, values).result(20)
    values[:] = -1
    cpu.cancel()
    assert np.array_equal(x.numpy(), np.arange(3 * MiB))


def test_the_bytes_in_flight_are_bounded(far_server, relayed, monkeypatch):
    monkeypatch.setattr(uploads, "_IN_FLIGHT_BYTES", 4 * MiB)
    start_endless_loop(far_server, relayed)
    upload = in_thread(_in, relayed, np.arange(2 * MiB))
    eventually(lambda: relayed._link.outbox.bytes_in_flight == 4 * MiB and relayed._link.outbox._stalled)
    assert not upload.done()
    relayed.cancel()
    assert np.array_equal(upload.result(20).numpy(), np.arange(2 * MiB))


@pytest.mark.parametrize("direction", [UP, DOWN])
@pytest.mark.parametrize("tell_server", [True, False])
def test_uploads_and_their_ops_happen_once_through_cuts(relay, relayed, direction, tell_server):
    total, cuts = tt.zeros(2**17, tt.int64), []
    for number in range(24):
        if not relay.armed:
            relay.after(
                MiB if direction is UP else 200, direction, lambda _: cuts.append(relay.cut(tell_server=tell_server))
            )
        total += np.arange(2**17) * number
        if number % 6 == 5:
            relayed.sync()
    assert np.array_equal(total.numpy(), np.arange(2**17) * sum(range(24)))
    assert cuts


def test_chunks_that_wait_on_the_server_do_not_travel_again_after_a_cut(far_server, relay, relayed):
    start_endless_loop(far_server, relayed)
    values = np.arange(3 * MiB)
    first = _in(relayed, values)
    eventually(lambda: relay.carried[UP] > values.nbytes)
    time.sleep(0.5)  # Chunks that are still in a socket's buffer would be lost with it, and must travel again.
    relay.cut()
    second = _in(relayed, values)
    eventually(lambda: relay.carried[UP] > 2 * values.nbytes)
    relayed.cancel()
    assert np.array_equal(first.numpy(), values) and np.array_equal(second.numpy(), values)
    assert relay.carried[UP] < 2 * values.nbytes + 4 * MiB


@pytest.fixture(scope="module")
def small_server():
    with Server("--no-shared-memory", "--memory-limit=16MiB", "--user-memory-limit=12MiB") as server:
        yield server
        assert "unexpected failure" not in server.log(), server.log()[-4000:]


@pytest.mark.parametrize(("size", "whose"), [(13, "this user"), (17, "the device cpu")])
def test_an_upload_that_no_limit_could_hold_raises_at_once(small_server, size, whose):
    with small_server.connect() as session:
        with pytest.raises(MemoryError, match=whose):
            tt.asarray(np.zeros(size * MiB, np.uint8))
        assert session.stats().bytes_sent < 1000


def test_a_refused_upload_raises_at_the_next_wait_and_at_each_read(small_server):
    with small_server.connect() as session:
        held = tt.ones(11 * MiB + MiB // 2, tt.uint8)
        start_endless_loop(small_server, session)
        refused = tt.asarray(np.zeros(MiB, np.uint8))
        session.cancel()
        with pytest.raises(MemoryError, match="test_uploads"):
            session.sync()
        session.sync()
        with pytest.raises(MemoryError, match="test_uploads"):
            refused.numpy()
        del held
        assert tt.asarray(np.ones(MiB, np.uint8)).sum().item() == MiB


def test_uploads_that_run_ahead_take_no_memory_before_their_turn(small_server):
    with small_server.connect():
        total = tt.zeros((), tt.int64)
        for _ in range(8):
            total += tt.asarray(np.ones(MiB, np.int64)).sum()
        assert int(total) == 8 * MiB


def test_a_session_that_ends_in_mid_upload_leaves_nothing(far_server, relay):
    before = far_server.used_bytes()
    with pytest.raises(KeyboardInterrupt), tt.connect(relay.address):
        relay.after(2 * MiB, UP, Connection.stall)
        x = tt.asarray(np.ones(2 * MiB))
        eventually(lambda: not relay.armed and far_server.used_bytes() > before + x.nbytes)
        raise KeyboardInterrupt
    relay.resume()
    eventually(lambda: far_server.used_bytes() <= before)
