"""The front's pool of threads."""

import threading

import pytest

from teletensor_server.front.threads import Threads
from tests.support.servers import eventually


def test_calls_beyond_the_most_wait_their_turn():
    threads, gate = Threads(2, lambda: None), threading.Event()
    calls = [threads.submit(lambda: gate.wait() and threading.current_thread()) for _ in range(6)]
    gate.set()
    assert len({call.result(10) for call in calls}) == 2


def test_a_crowds_threads_end_while_a_trickle_goes_on_and_a_new_crowd_gets_as_many():
    threads = Threads(8, lambda: None, idle_seconds=0.2)
    for _ in range(2):
        barrier = threading.Barrier(8)
        calls = [threads.submit(lambda b: (b.wait(10), threading.current_thread())[1], barrier) for _ in range(8)]
        crowd = [call.result(10) for call in calls]
        eventually(lambda: threads.submit(int, "1").result(10) and sum(x.is_alive() for x in crowd) <= 1)  # noqa: B023


def test_a_failure_goes_to_its_call_and_spares_the_thread():
    prepared = []
    threads = Threads(1, lambda: prepared.append(threading.current_thread()))
    with pytest.raises(ValueError, match="one"):
        threads.submit(int, "one").result(10)
    assert [threads.submit(threading.current_thread).result(10)] == prepared
