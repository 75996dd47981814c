import numpy as np
import pytest

import teletensor as tt
from tests.support.compare import assert_same


def test_sizes_may_be_tensors_of_one_element(session):
    assert_same(tt.eye(tt.asarray([2]), tt.asarray(3)), np.eye(2, 3))
    assert_same(tt.arange(tt.asarray([1]), tt.asarray([[7]]), tt.asarray(2)), np.arange(1, 7, 2))


def test_a_size_decides_the_session(server, cpu):
    size = tt.asarray(2)
    with server.connect():
        assert tt.eye(size).device is tt.arange(size, device="cpu").device is size.device


@pytest.mark.parametrize("k", [np.int64(-(2**63)), np.int64(2**63 - 1), -(2**70), 2**70])
def test_a_diagonal_far_outside(session, k):
    x = np.ones((2, 3))
    assert_same(tt.eye(2, 3, k=k), 0 * x)
    assert_same(tt.tril(x, k), x * (k > 0))
    assert_same(tt.triu(x, k), x * (k < 0))


def test_no_matrices_of_a_huge_size_cost_nothing(session):
    assert tt.tril(tt.zeros((0, 10**6, 10**6))).numpy().shape == (0, 10**6, 10**6)


@pytest.mark.parametrize(
    ("bounds", "dtype"),
    [
        ((2**63 - 2, 2**63 + 2, 1), np.uint64),
        ((2**64 - 1, 2**64 - 8, -3), np.uint64),
        ((0, 2**64 - 1, 2**63 + 1), np.uint64),
        ((-(2**63), 2**63 - 1, 2**63 + 1), np.int64),
        ((2**53 + 1, 2**53 + 4, 1), np.int64),
        ((5, 6, 2**70), np.int64),
        ((2**70, 0, 1), np.int8),
    ],
)
def test_arange_is_exact_at_the_ends_of_the_integers(cpu, bounds, dtype):
    assert_same(tt.arange(*bounds, dtype=dtype), np.array(list(range(*bounds)), dtype))


def test_linspace_hits_both_ends(session):
    assert tt.linspace(0.1, 0.7, 38).numpy()[[0, -1]].tolist() == [0.1, 0.7]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: tt.arange(0, 5, 0), ValueError, "cannot count from 0 to 5 in steps of 0"),
        (lambda: tt.arange(np.inf), ValueError, "cannot count"),
        (lambda: tt.arange(np.nan), ValueError, "cannot count"),
        (lambda: tt.arange(10**400, step=0.5), ValueError, "cannot count"),
        (lambda: tt.arange(2**62), ValueError, "more elements than the limit"),
        (lambda: tt.arange(2**63, 2**63 + 2, dtype=tt.int64), OverflowError, "does not fit int64"),
        (lambda: tt.arange(250, 260, dtype=tt.uint8), OverflowError, "259 does not fit uint8"),
        (lambda: tt.arange("5"), TypeError, "arange: expected a real number"),
        (lambda: tt.eye(tt.asarray([2, 3])), ValueError, r"eye: expected one number, not shape \(2,\)"),
        (lambda: tt.eye(2.5), TypeError, "n_rows must be int"),
        (lambda: tt.eye(-1), ValueError, "negative length"),
        (lambda: tt.linspace(0, 1, -1), ValueError, "negative length"),
        (lambda: tt.linspace(0, 1j, 3, dtype=tt.float64), TypeError, "expected complex"),
        (lambda: tt.linspace(0, 10**400), OverflowError, "does not fit"),
        (lambda: tt.meshgrid(tt.ones(2), indexing="yx"), ValueError, "one of xy, ij"),
        (lambda: tt.tril(tt.ones(3)), ValueError, "tril: expected matrices"),
        (lambda: tt.grad(lambda x: tt.arange(x, 9).sum())(tt.asarray(1.0)), ValueError, "arange has no gradient"),
    ],
)
def test_mistakes(cpu, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call()
    assert isinstance(caught.value, tt.Error)


def test_linspace_with_a_step_too_small_for_a_float(session):
    least = np.finfo(float).smallest_subnormal
    assert tt.linspace(0, 3 * least, 8).tolist() == np.linspace(0, 3 * least, 8).tolist()
