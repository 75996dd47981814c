"""How workers take turns with ops that fill the cores. The clock is the test's own, and sleeping moves it."""

from types import SimpleNamespace

import pytest

from teletensor_server.runtime import cores


@pytest.fixture
def clock(monkeypatch):
    def sleep(seconds):
        clock.now += seconds
        clock.meanwhile()

    clock = SimpleNamespace(now=100.0, meanwhile=lambda: None, monotonic=lambda: clock.now, sleep=sleep)
    monkeypatch.setattr(cores, "time", clock)
    return clock


def users(count, lanes):
    cells = memoryview(bytearray(80)).cast("d")
    return [cores.Cores(cells, lanes) for _ in range(count)]


@pytest.mark.parametrize("lanes", [1, 3])
def test_ops_run_together_while_there_are_lanes_and_then_wait_a_quarter_of_a_second_at_most(clock, lanes):
    holds = [user.hold() for user in users(lanes + 1, lanes)]
    for hold in holds[:-1]:
        hold.__enter__()
    assert clock.now == 100
    with holds[-1]:
        assert clock.now == pytest.approx(100.25, abs=0.001)


def test_a_busy_user_gives_way_to_one_who_waits(clock):
    busy, other = users(2, lanes=1)
    op = busy.hold()
    op.__enter__()
    clock.now += 0.1

    def next_op():
        clock.meanwhile = lambda: None
        op.__exit__(None, None, None)
        asked = clock.now
        with busy.hold():
            delays.append(clock.now - asked)

    delays, clock.meanwhile = [], next_op
    with other.hold():
        assert delays[0] > 0
    asked = clock.now
    with busy.hold():
        assert clock.now == asked
