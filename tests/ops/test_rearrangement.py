import numpy as np
import pytest

import teletensor as tt


def test_dimshuffle_is_a_view(session):
    x = tt.zeros((2, 1, 3))
    shuffled = tt.dimshuffle(x, [2, "x", 0])
    assert shuffled.shape == (3, 1, 2)
    shuffled[2, 0, 1] = 1
    assert x.tolist() == [[[0, 0, 0]], [[0, 0, 1]]]


def test_a_pack_splits_into_consecutive_views(session):
    pack = tt.zeros(32, tt.int32)
    parts = tt.param_pack_split(pack, [(1, 2, 4), (4, 2, 2), (4, 2, 1)])
    assert [part.size for part in parts] == [8, 16, 8]
    for number, part in enumerate(parts):
        part.fill(number)
    assert pack.tolist() == tt.param_pack_concat(parts).tolist() == [0] * 8 + [1] * 16 + [2] * 8


def test_split_gives_views(session):
    x = tt.zeros(4)
    tt.split(x, 2)[1].fill(1)
    assert x.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("mode", ["edge", "reflect", "symmetric", "wrap"])
def test_margins_wider_than_the_axis(session, mode):
    for length in (1, 2, 4):
        x = np.arange(length)
        assert tt.pad(x, (11, 9), mode).tolist() == np.pad(x, (11, 9), mode).tolist()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tt.dimshuffle(x, [0]), ValueError, "axis 1 .* is left out"),
        (lambda x: tt.dimshuffle(x, [0, 1, -1]), ValueError, "repeat"),
        (lambda x: tt.dimshuffle(x, [0, 2]), ValueError, "axis 2 is out of range"),
        (lambda x: tt.dimshuffle(x, [0, "y", 1]), ValueError, "'y'"),
        (lambda x: tt.dimshuffle(x, [0, 1.0]), TypeError, "must be int"),
        (lambda x: tt.swapaxes(x, 0, 2), np.exceptions.AxisError, "swapaxes: axis 2"),
        (lambda x: tt.param_pack_split(x, [(6,)]), ValueError, "flat"),
        (lambda x: tt.param_pack_split(tt.ravel(x), [(2, 2), (1,)]), ValueError, "hold 5 elements"),
        (lambda x: tt.param_pack_split(tt.ravel(x), [(-2, -3)]), ValueError, "negative"),
        (lambda x: tt.split(x, 2, axis=1), ValueError, "2 equal parts"),
        (lambda x: tt.split(x, 0), ValueError, "at least one part"),
        (lambda x: tt.split(x[:0], 10**12), ValueError, "limit"),
        (lambda x: tt.pad(x, -1), ValueError, "0 or more"),
        (lambda x: tt.pad(x, (1, 2, 3)), ValueError, "does not fit"),
        (lambda x: tt.pad(x, 1.5), TypeError, "must be ints"),
        (lambda x: tt.pad(x, 1, "middle"), ValueError, "middle"),
        (lambda x: tt.pad(x, 1, "edge", constant_values=1), ValueError, "no constant_values"),
        (lambda x: tt.pad(x[:0], 1, "wrap"), ValueError, "empty axis"),
        (lambda x: tt.resize(x, (-1,)), ValueError, "negative"),
        (lambda x: tt.diag(x[None]), ValueError, "a vector or a matrix"),
        (lambda x: tt.diag(x[0], 2**62), ValueError, "limit"),
    ],
)
def test_mistakes_raise_on_the_calling_line(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(tt.zeros((2, 3)))
