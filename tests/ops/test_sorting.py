import numpy as np
import pytest

import teletensor as tt
from tests.support.compare import assert_same

NAN, INF = np.nan, np.inf


@pytest.mark.parametrize("descending", [False, True])
def test_a_stable_sort_keeps_signed_zeros_in_order(session, descending):
    values = np.random.default_rng(0).choice([0.0, -0.0, 1.0, -1.0], 500)
    expected = sorted(values.tolist(), reverse=descending)
    assert tt.sort(values, descending=descending).numpy().tobytes() == np.array(expected).tobytes()


def test_complex_numbers_with_nan_sort_as_in_numpy(session):
    parts = [NAN, 1.0, -INF, 0.0]
    values = np.array([complex(real, imaginary) for real in parts for imaginary in parts])
    assert_same(tt.argsort(values), np.argsort(values, stable=True))


@pytest.mark.parametrize("side", ["left", "right"])
def test_searching_among_nan_and_infinities(session, side):
    haystack, needles = np.array([-INF, 1, 1, INF, NAN, NAN, NAN, NAN, NAN]), np.array([NAN, INF, 2, 1, -INF])
    assert_same(tt.searchsorted(haystack, needles, side), np.searchsorted(haystack, needles, side))


def test_searching_through_a_sorter(session):
    x = tt.asarray([30, 10, 20])
    assert tt.searchsorted(x, [15, 30, 31], sorter=tt.argsort(x)).tolist() == [1, 2, 3]
    for bad in (3, -1):
        with pytest.raises(IndexError, match=f"index {bad} is out of range"):
            tt.searchsorted(x, 15, sorter=[1, 2, bad]).item()


def test_unique_keeps_each_nan_and_one_zero(session):
    found = tt.unique_all(tt.asarray([[NAN, 0.0, 2.0], [-0.0, NAN, 2.0]]))
    assert_same(found.values, np.array([0, 2, NAN, NAN]))
    assert found.indices.tolist() == [1, 2, 0, 4]
    assert found.inverse_indices.tolist() == [[2, 0, 1], [0, 3, 1]]
    assert found.counts.tolist() == [2, 2, 1, 1]


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: tt.sort(x, axis=2), np.exceptions.AxisError, "sort: axis 2"),
        (lambda x: tt.searchsorted(x, 1), ValueError, "expected a vector"),
        (lambda x: tt.searchsorted(x[0], 1, side="middle"), ValueError, "one of left, right"),
        (lambda x: tt.searchsorted(x[0], 1, sorter=[0, 1]), ValueError, r"sorter has shape \(2,\)"),
        (lambda x: tt.searchsorted(x[0], 1, sorter=x[0]), TypeError, "integer indices for sorter"),
        (lambda x: tt.nonzero(x[0, 0]), ValueError, "0-d"),
        (lambda x: tt.grad(lambda y: tt.unique_values(y).sum())(x), ValueError, "unique_values has no gradient"),
    ],
)
def test_mistakes(cpu, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(tt.ones((2, 3)))
    assert isinstance(caught.value, tt.Error)
