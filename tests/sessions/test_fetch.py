"""Reading many tensors at once, with and without waiting."""

import dataclasses
import io
import sys

import numpy as np
import pytest

import teletensor as tt
from teletensor._core import reading
from teletensor._wire import progress
from tests.support.loops import start_endless_loop
from tests.support.relay import DOWN, UP, Connection, Relay
from tests.support.servers import eventually, in_thread


@dataclasses.dataclass
class Report:
    loss: object
    note: str


@pytest.mark.parametrize("size", [3, 100_003])
def test_a_tree_comes_back_as_arrays_in_one_round_trip(session, size):
    values = [(np.arange(size) % 999).astype(dtype) for dtype in ("i1", "f8", "?", "c8", "f2")]
    x = [tt.asarray(array) for array in values]
    before = session.stats().round_trips
    got = tt.fetch({"all": x, "more": (x[1][::-2], x[0][:0], None, 7), "report": Report(x[1][1], "fine")})
    assert session.stats().round_trips == before + 1
    for actual, expected in zip(
        [*got["all"], *got["more"][:2]], [*values, values[1][::-2], values[0][:0]], strict=True
    ):
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert actual.flags.writeable and actual.flags.owndata
    assert got["more"][2:] == (None, 7) and got["report"] == Report(1.0, "fine")


def test_a_tree_may_span_sessions_or_hold_no_tensor(server, cpu):
    with server.connect() as other:
        pair = [tt.full(2, 1, device=cpu.device()), tt.full(2, 2, device=other.device())]
        assert np.array(tt.fetch(pair * 2)).tolist() == [[1, 1], [2, 2]] * 2
    assert tt.fetch_async({"a": 1}).result(0) == {"a": 1}


def test_a_large_read_needs_nothing_more_from_the_client_once_it_has_asked(far_server, relay, relayed):
    x = tt.arange(2**17)
    x.numpy()
    start_endless_loop(far_server, relayed)
    sent = relay.carried[UP]
    read = in_thread(x.numpy)
    eventually(lambda: relay.carried[UP] > sent + 120)
    relay._connections[0].swallowed.add(DOWN)  # So the answer in the stream of ops cannot be what it waits for.
    received = relay.carried[DOWN]
    cancel = in_thread(relayed.cancel)
    eventually(lambda: relay.carried[DOWN] > received + x.nbytes)
    relay.cut()
    cancel.result(30)
    assert np.array_equal(read.result(30), np.arange(2**17))


@pytest.mark.parametrize("size", [3, 100_003])
def test_a_spoiled_tensor_fails_the_fetch(relayed, size):
    x = tt.arange(size)
    tree = [x, x[tt.full(size, size)]]
    with pytest.raises(IndexError, match="issued at"):
        tt.fetch(tree)
    assert isinstance(tt.fetch_async(tree).exception(20), IndexError)


@pytest.mark.parametrize("size", [3, 100_003])
def test_futures_do_not_wait_and_have_the_values_of_their_time(far_server, relayed, size):
    x, futures, seen = tt.zeros(size), [], []
    for _ in range(5):
        x += 1
        futures.append(tt.fetch_async({"x": x}))
    start_endless_loop(far_server, relayed)
    before = relayed._link.round_trips
    futures.append(tt.fetch_async({"x": x}))
    futures[-1].add_done_callback(lambda _: seen.append(float(x[0])))  # A callback may use the session.
    assert not futures[-1].done() and relayed._link.round_trips == before
    relayed.cancel()
    assert [set(future.result(20)["x"]) for future in futures] == [{1}, {2}, {3}, {4}, {5}, {5}]
    eventually(lambda: seen == [5])


def test_a_failed_write_fails_the_future_and_the_next_wait_too(cpu):
    x = tt.zeros(3)
    x[tt.asarray([5])] = 1
    assert isinstance(tt.fetch_async(x).exception(20), IndexError)
    with pytest.raises(IndexError):
        cpu.sync()
    assert tt.fetch_async(x).result(20).tolist() == [0, 0, 0]


def test_closing_waits_for_futures(relay):
    with tt.connect(relay.address):
        futures = [tt.fetch_async(tt.full(2**20, number)) for number in range(3)]
    assert [set(future.result(0)) for future in futures] == [{0}, {1}, {2}]


def test_a_fetch_goes_on_after_a_cut_with_the_old_values(relay, relayed):
    tensors = [tt.arange(2**19) + number for number in range(8)]
    relay.after(2**23, DOWN, Connection.stall)
    future = tt.fetch_async(tensors)
    eventually(lambda: not relay.armed)
    for x in tensors:
        x[...] = 0
    relayed.sync()
    relay.cut()
    assert np.array_equal(future.result(30), np.arange(2**19) + np.arange(8)[:, None])
    assert relay.carried[DOWN] < 1.5 * 2**25


@pytest.mark.parametrize("suffix", [".npz", ".safetensors"])
def test_saving_many_tensors_is_one_round_trip_and_loading_them_at_most_one(relayed, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(reading, "_GROUP_BYTES", 2**21)
    tensors = {str(number): tt.full(2**16 + number, number) for number in range(20)}
    before = relayed.stats().round_trips
    tt.save(path := tmp_path / f"x{suffix}", tensors)
    assert relayed.stats().round_trips == before + 1
    loaded = tt.load(path)
    assert relayed.stats().round_trips == before + 2
    for key, array in tt.fetch(loaded).items():
        assert np.array_equal(array, np.full(2**16 + int(key), int(key)))


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("stream", [Terminal, Notebook, io.StringIO])
def test_a_long_transfer_shows_its_progress_where_someone_watches(far_server, monkeypatch, stream):
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    with Relay(far_server.address, rate=2**23) as relay, tt.connect(relay.address) as session:
        monkeypatch.setattr(sys, "stderr", errors := stream())
        x = tt.asarray(np.ones(6 * 2**17))
        session.sync()
        x.numpy()
    shown = errors.getvalue()
    if stream is io.StringIO:
        assert not shown
    else:
        assert "sending [" in shown and "receiving [" in shown and "of 6 MiB" in shown
        assert not shown.split("\r")[-2].strip() and "\n" not in shown
