"""A GPU checks values without a wait. Errors, and what a failed op leaves alone, are as on any device."""

import inspect

import numpy as np
import pytest

import teletensor as tt
from teletensor import nn
from teletensor_protocol import codec
from teletensor_protocol.v1 import service_pb2 as pb
from tests.support.compare import assert_same

TABLE = np.arange(12.0).reshape(4, 3)
BAD = "index 7 is out of range for an axis of length 4"


def doubtful(last=7):
    return nn.embedding(tt.asarray([0, last]), tt.asarray(TABLE))


UNCHECKED = {
    "embedding": (lambda x: nn.embedding(tt.asarray([0, 7]), x), IndexError, BAD),
    "negative": (lambda x: x[tt.asarray([-5, 0])], IndexError, "index -5 is out"),
    "take": (lambda x: tt.take(x, tt.asarray([2**62]), axis=0), IndexError, f"index {2**62} is out"),
    "narrow dtype": (lambda x: x.reshape(-1)[tt.asarray([255], tt.uint8)], IndexError, "index 255 is out"),
    "cross_entropy": (lambda x: nn.cross_entropy(x, tt.asarray([0, 1, 2, 3])), IndexError, "index 3 is out"),
    "set_subtensor": (lambda x: tt.indexing.set_subtensor(x, 0)[tt.asarray([7])], IndexError, BAD),
    "power": (lambda x: tt.asarray([2]) ** tt.asarray([-1]), ValueError, "negative integer power"),
    "quantile": (lambda x: tt.quantile(x, tt.asarray([np.nan, 9])), ValueError, "q must be from 0 to 1"),
    "bernoulli": (lambda x: tt.random.bernoulli(x), ValueError, "p must be from 0 to 1"),
}


@pytest.mark.parametrize("name", UNCHECKED)
def test_a_bad_value_raises_when_anything_that_depends_on_it_is_read(name, watching):
    (compute, error, message), x = UNCHECKED[name], tt.asarray(TABLE)
    with watching("wait") as waits:
        y, good = compute(x), x[tt.asarray([3])]
        later = (y + 1).reshape(-1)[:1]
    assert waits == []
    for spoiled in (later, y, later * 2):
        with pytest.raises(error, match=message):
            spoiled.numpy()
    assert_same(good, TABLE[[3]])


def test_the_error_names_the_op_and_the_line_that_failed_first(session):
    x, indices = tt.asarray(TABLE), tt.asarray([0, 7])
    y, line = nn.embedding(indices, x), inspect.currentframe().f_lineno
    with pytest.raises(IndexError, match=f"^embedding: {BAD}.*line {line}"):
        tt.linalg.inv(y[indices][:, :2] * 0)


def written(target, values):
    target += values
    target.device.session.sync()


WAYS_OUT = {
    "in place": lambda target, y: written(target, y),
    "in a program": lambda target, y: tt.jit(lambda t, v: t.__iadd__(v))(target, y).device.session.sync(),
    "out": lambda target, y: (tt.negative(y, out=target), target.device.session.sync()),
    "an index": lambda target, y: (target.__setitem__(tt.asarray([0, 1]), y), target.device.session.sync()),
    "an integer index": lambda target, y: target[tt.astype(y[0, 0], tt.int64)].numpy(),
    "publish": lambda target, y: target.device.session.publish("never", y),
    "the other GPU": lambda target, y: y.to_device("cuda:1").numpy(),
    "the host": lambda target, y: y.to_device("cpu").numpy(),
    "a download": lambda target, y: tt.broadcast_to(y, (2**18, 2, 3)).numpy(),
    "a shape": lambda target, y: tt.nonzero(y),
    "a loop": lambda target, y: tt.while_loop(lambda v: v.sum() < 0, lambda v: v + 1, y).numpy(),
    "a gradient": lambda target, y: tt.grad(lambda t: (t * y).sum())(target).numpy(),
}


@pytest.mark.parametrize("way", WAYS_OUT)
def test_nothing_that_a_failed_check_let_through_gets_out(session, way):
    target = tt.ones((2, 3))
    with pytest.raises(IndexError, match=BAD):
        WAYS_OUT[way](target, doubtful())
    assert_same(target, np.ones((2, 3)))
    WAYS_OUT[way](target, doubtful(1))


def test_a_write_at_a_bad_index_changes_nothing(session):
    x = tt.asarray(TABLE)
    x[tt.asarray([0, 7])] = -1.0
    with pytest.raises(IndexError, match=BAD):
        session.sync()
    assert_same(x, TABLE)


def test_an_unchecked_result_is_changed_in_place_without_a_wait_and_its_failure_is_still_reported(gpus, session):
    with gpus.machine.watching("wait") as waits:
        y = doubtful()
        for _ in range(5):
            y *= 2
        del y
        with pytest.raises(IndexError, match=BAD):
            session.stats()
    assert len(waits) == 1


def test_a_write_that_brings_a_further_check_is_held_back_by_it(session):
    good = doubtful(1)
    good += doubtful()
    with pytest.raises(IndexError, match=BAD):
        session.sync()
    assert_same(good, TABLE[:2])


def test_one_wait_reads_all_checks_and_unread_ones_do_not_pile_up(watching):
    x, indices = tt.asarray(TABLE), tt.asarray([1])
    first = doubtful()
    with watching("wait") as waits:
        rows = [x[indices] for _ in range(1100)]
        x += rows[-1] + rows[-2] + rows[0]
    assert len(waits) == 2
    with pytest.raises(IndexError, match=BAD):
        first.numpy()


def test_execute_checks_at_once(gpus):
    request = pb.ExecuteRequest(op="embedding", device="cuda:0", outputs=["never"])
    for array in (np.array([7]), TABLE):
        request.inputs.add(tensor=codec.encode_tensor(array, raw=True))
    with pytest.raises(Exception, match=BAD):
        gpus.stub.Execute(request)


def test_a_number_that_the_host_has_seen_is_not_read_back_until_it_changes(watching):
    x, position = tt.asarray(TABLE), tt.asarray(1)
    pick = tt.jit(lambda x, n: nn.dropout(x[n], 0.0))
    with watching("wait") as waits:
        rows = x[position], pick(x, 2), pick(x, 3)
    assert waits == []
    position += 1
    assert_same(tt.stack([*rows, x[position]]), TABLE[[1, 2, 3, 2]])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_nan_with_the_sign_bit_sorts_last(session, dtype):
    x = np.array([2, np.copysign(np.nan, -1), 1, 3, 0], dtype)
    assert_same(tt.sort(x), np.sort(x))
    assert_same(tt.argsort(x), np.argsort(x))
    assert np.isnan(tt.median(x).item())
    assert np.isnan(tt.quantile(x, 0.25).item())
    z = x.astype(np.complex128)
    assert_same(tt.sort(z), np.sort(z))


def test_wide_and_narrow_ranges_of_integers_are_even(session):
    for high in (3, 3 * 2**61):
        counts = np.bincount(tt.random.integers(0, high, (30_000,)).numpy() // (high // 3), minlength=3)
        assert np.abs(counts - 10_000).max() < 500
