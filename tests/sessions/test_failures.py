"""Failures that only the server can see, cancelled work, and servers that are not there."""

import inspect
import signal
import socket
import time

import numpy as np
import pytest

import teletensor as tt
from teletensor._wire import link
from teletensor._wire.refusals import Refused
from teletensor_protocol.stream import WORD, encode_command
from tests.support.loops import start_endless_loop
from tests.support.servers import Server, eventually, in_thread


def _next_line():
    return f"{__file__}, line {inspect.currentframe().f_back.f_lineno + 1}"


def test_a_failure_spoils_what_is_computed_from_it_and_names_the_line(session):
    x, index = tt.arange(5), tt.asarray([1, 9])
    place = _next_line()
    picked = x[index]
    derived, healthy = tt.sum(picked * 2), x + 1
    session.sync()
    for spoiled in (picked, derived, picked[0], derived):
        with pytest.raises(IndexError, match=r"^getitem: .*9") as caught:
            spoiled.numpy()
        assert isinstance(caught.value, tt.Error)
        assert str(caught.value).endswith(f"(issued at {place})")
    assert healthy.tolist() == [1, 2, 3, 4, 5]


def test_a_large_result_that_is_spoiled_raises_too(cpu):
    place = _next_line()
    huge = tt.ones((10**6, 10**5))
    with pytest.raises(MemoryError, match=place):
        huge.numpy()


def test_a_failed_write_changes_nothing_and_raises_once_at_the_next_wait(session):
    x, other = tt.zeros(3), tt.asarray(7)
    place = _next_line()
    x[tt.asarray([0, 3])] = 1
    x += 2
    with pytest.raises(IndexError, match=place):
        int(other)
    assert x.tolist() == [2, 2, 2]


def test_writing_a_spoiled_value_changes_nothing_and_raises_its_cause(cpu):
    x = tt.zeros(1)
    place = _next_line()
    spoiled = x[tt.asarray([4])]
    x += spoiled
    with pytest.raises(IndexError, match=place):
        cpu.sync()
    assert x.tolist() == [0]


def test_a_failed_write_raises_at_close_which_still_frees_the_session(far_server):
    session = far_server.connect()
    x = tt.zeros(3)
    x[tt.asarray([3])] = 1
    with pytest.raises(IndexError):
        session.close()
    session.close()
    with pytest.raises(tt.SessionLost):
        x.numpy()


def test_a_failed_write_does_not_hide_the_error_that_ends_a_with_block(far_server):
    with pytest.raises(ZeroDivisionError), far_server.connect():
        tt.zeros(3)[tt.asarray([3])] = 1
        raise ZeroDivisionError


def test_cancel_stops_a_loop_and_all_that_is_queued_behind_it(server, cpu):
    x = tt.zeros(2) + 1
    result = start_endless_loop(server, cpu)
    queued = x * 2
    x += 5
    waiter = in_thread(queued.numpy)
    cpu.cancel()
    after = x * 3
    assert isinstance(waiter.exception(30), tt.errors.Cancelled)
    with pytest.raises(tt.errors.Cancelled):
        int(result)
    assert (x.tolist(), after.tolist()) == ([1, 1], [3, 3])


def test_cancel_with_nothing_to_stop_spares_later_work(cpu):
    for number in range(30):
        cpu.cancel()
        assert int(tt.asarray(number) + 1) == number + 1


def test_a_client_that_outruns_the_server_is_held_back_but_can_cancel(server, cpu):
    x, issued = tt.zeros(1), []
    start_endless_loop(server, cpu)
    bound = (link._WINDOW + 2) * (link.BATCH_ITEMS + 1)

    def issue():
        for _ in range(bound + 1000):
            issued.append(x + 1)

    def is_held():
        count = len(issued)
        time.sleep(0.3)
        return len(issued) == count > 0

    flood = in_thread(issue)
    try:
        eventually(is_held)
        assert len(issued) < bound
    finally:
        cpu.cancel()
    flood.result(60)
    assert issued[-1].tolist() == [1]


def test_a_wait_in_a_batch_that_the_server_abandons_still_ends(cpu, monkeypatch):
    x = tt.asarray(1)
    with monkeypatch.context() as patch:
        patch.setattr(link, "encode_command", lambda command: WORD.pack(2**60) + encode_command(command))
        with pytest.raises(ValueError, match="was not declared"):
            int(x)
    assert int(x) == 1


@pytest.mark.parametrize("kind", ["tcp", "unix"])
def test_no_server_at_the_address(kind, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}" if kind == "tcp" else f"unix:{tmp_path}/none"
        with pytest.raises(ConnectionError, match=address) as caught:
            tt.connect(address)
    assert isinstance(caught.value, tt.Error)


def test_every_waiting_thread_raises_when_the_server_dies(monkeypatch):
    monkeypatch.setattr(Refused, "patience", 0.3)
    with Server() as server:
        session = server.connect()
        small, large = tt.ones(1), tt.ones(2**20)
        start_endless_loop(server, session)
        uploading = lambda: tt.asarray(np.ones(2**24), device=session.device())  # noqa: E731
        waiters = [in_thread(wait) for wait in (small.numpy, large.numpy, uploading)]
        eventually(lambda: len(session._link.outbox.requests) == 2 and session._link.outbox.pieces)
        server.stop(signal.SIGKILL)
        for waiter in waiters:
            assert isinstance(waiter.exception(30), tt.errors.Unavailable)
        with pytest.raises(ConnectionError, match="has the server died"):
            session.close()
