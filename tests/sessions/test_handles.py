"""A tensor lives exactly as long as its handles, whichever thread or collector drops them."""

import copy
import gc

import numpy as np
import psutil
import pytest

import teletensor as tt
from tests.support.servers import Server, eventually, in_thread, run_python


def test_stats_count_ops_waits_bytes_and_storage(cpu):
    x = tt.asarray(np.zeros(1000))
    before = cpu.stats()
    assert (before.ops, before.round_trips, before.tensors, before.memory_bytes) == (0, 0, 1, 8000)
    assert 8000 < before.bytes_sent < 8200

    y, view = (x + 1) * 2, x[::2]
    y.numpy()
    after = cpu.stats()
    assert (after.ops, after.round_trips, after.tensors, after.memory_bytes) == (3, 1, 3, 16000)
    assert 8000 < after.bytes_received - before.bytes_received < 8200

    del x, y
    assert (cpu.stats().tensors, cpu.stats().memory_bytes) == (1, 8000)
    del view
    assert (cpu.stats().tensors, cpu.stats().memory_bytes) == (0, 0)


@pytest.mark.parametrize("twin", [copy.copy, tt.asarray, lambda x: tt.reshape(x, (3,))])
@pytest.mark.parametrize("kept", [0, 1])
def test_the_handle_that_is_kept_still_reads(cpu, twin, kept):
    x = tt.asarray([1, 2, 3])
    x = (x, twin(x))[kept]
    gc.collect()
    cpu.sync()
    assert x.tolist() == [1, 2, 3]


def test_the_collector_may_finalize_handles_in_any_thread_at_any_point(cpu):
    """With a threshold of one it runs inside the code that queues, cuts and sends batches."""
    x = tt.asarray(1.0)
    thresholds = gc.get_threshold()
    gc.set_threshold(1, 1, 10**9)
    try:
        for number in range(2000):
            cycle = [x + number]
            cycle.append(cycle)
            if number % 100 == 0:
                assert float(cycle[0]) == number + 1
    finally:
        gc.set_threshold(*thresholds)
    del cycle
    gc.collect()
    assert cpu.stats().tensors == 1


def test_handles_are_made_used_and_dropped_in_three_threads(cpu):
    made = in_thread(lambda: [tt.asarray(i, device=cpu.device()) + 0 for i in range(500)]).result()
    used = in_thread(lambda: [x * 2 for x in made]).result()
    in_thread(made.clear).result()
    assert tt.stack(used).tolist() == list(range(0, 1000, 2))
    assert cpu.stats().tensors == 500


def test_indexing_in_a_loop_declares_nothing_new(cpu):
    x = tt.arange(1000)

    def bytes_for(indexes):
        before = cpu.stats().bytes_sent
        picked = [(x[i], x[i : i + 3]) for i in indexes]
        sent = cpu.stats().bytes_sent - before
        assert picked[-1][1].tolist() == [indexes[-1] + step for step in range(3)]
        return sent

    bytes_for([1])
    # A call is five words. The rest is the command that asks for the count, and the releases of the round before.
    assert bytes_for(range(2, 902)) < 900 * 2 * 5 * 8 + 100


def test_ever_new_shapes_do_not_fill_the_table_of_signatures(far_server, monkeypatch):
    monkeypatch.setattr("teletensor._core.signatures._MAX_WEIGHT", 64 * 50)
    with far_server.connect() as session:
        for length in range(1, 600):
            total = tt.sum(tt.ones(length))
        assert float(total) == 599
        session.sync()
        # Each id that the server has yet to be told to release has an owner.
        assert len(session._link.outbox.owners) < 60


@pytest.mark.slow
def test_a_million_ops_leave_client_and_server_memory_flat():
    program = """
import sys, psutil, teletensor as tt
with tt.connect(sys.argv[1]):
    front = psutil.Process(int(sys.argv[2]))
    processes = psutil.Process(), front, *front.children(recursive=True)
    x = tt.asarray([0.0])
    for count in (50_000, 1_000_000):
        for _ in range(count):
            x = x + 1
        print(x.item(), *(process.memory_info().rss for process in processes))
"""
    with Server() as server:  # A new one, since the size of one that has freed large tensors changes by itself.
        run = run_python(program, server.address, server.process.pid)
    assert run.stderr == ""
    (_, *warm), (total, *after) = ([float(word) for word in line.split()] for line in run.stdout.splitlines())
    assert total == 1_050_000
    # Eight bytes for each op would be twice this.
    assert max(np.subtract(after, warm)) < 4 * 2**20


def test_handles_from_before_a_restart_are_lost_and_harm_nothing():
    with Server() as first:
        old_session = first.connect()
        old = tt.asarray([1, 2]) + 1
        old_session.sync()
    with Server(listen=first.address) as second, second.connect() as session:
        new = tt.asarray([5, 6]) + 1
        # The session may have seen the port refuse it for long enough to say so instead.
        with pytest.raises((tt.SessionLost, tt.errors.Unavailable)):
            old.numpy()
        eventually(lambda: "ended" in repr(old_session))
        with pytest.raises(tt.SessionLost, match="restarted"):
            old.numpy()
        with pytest.raises(tt.SessionLost):
            old + 1
        del old
        old_session.close()
        assert new.tolist() == [6, 7]
        assert session.stats().tensors == 1


def test_a_closed_session_frees_at_once_and_refuses_further_use(far_server):
    before, threads = far_server.used_bytes(), psutil.Process().num_threads()
    for _ in range(20):
        with far_server.connect() as session:
            x = tt.ones(2**17)
            x.numpy()
        eventually(lambda: far_server.used_bytes() == before)
    for use in (x.numpy, lambda: x + 1, session.sync, session.cancel, session.names):
        with pytest.raises(tt.SessionLost, match="closed"):
            use()
    session.close()
    eventually(lambda: psutil.Process().num_threads() < threads + 15)
