"""Reductions beyond the standard's: by mode, moments, ranks, counts and closeness."""

import numpy as np
import pytest

import teletensor as tt


def test_moments(session):
    mean, variance = tt.moments(tt.asarray([[1, 2, 3, 4], [3, 4, 5, 6]]), axis=1)
    assert (mean.tolist(), variance.tolist()) == ([2.5, 4.5], [1.25, 1.25])


def test_moments_when_the_mean_dwarfs_the_spread(session):
    # Down the columns NumPy adds in plain order, and its own float32 mean of these is off by hundreds.
    x = (1e6 + np.random.default_rng(0).normal(size=(50_000, 2))).astype(np.float32)
    mean, variance = tt.moments(x, axis=0)
    np.testing.assert_allclose(mean.numpy(), x.mean(0, np.float64), rtol=1e-6)
    np.testing.assert_allclose(variance.numpy(), x.var(0, np.float64), rtol=1e-2)


def test_top_k_puts_nan_first_and_ties_in_order(session):
    values, indices = tt.top_k(tt.asarray([1, np.nan, 3, 1, 3, np.inf, 1]), 5)
    np.testing.assert_array_equal(values.numpy(), [np.nan, np.inf, 3, 3, 1])
    assert indices.tolist() == [1, 5, 2, 4, 0]


def test_histogram_matches_numpy_on_the_edges(session):
    x = np.linspace(-1, 2, 3001).astype(np.float32)
    for settings in ({"bins": 30}, {"bins": 7, "range": (0, 0.7)}):
        for ours, theirs in zip(tt.histogram(x, **settings), np.histogram(x, **settings), strict=True):
            np.testing.assert_array_equal(ours.numpy(), theirs, strict=True)


def test_closeness_reads_as_a_truth_value(session):
    x = tt.asarray([1.0, np.inf])
    assert tt.allclose(x, x + 1e-9)
    assert not tt.allclose(x, -x)
    assert not tt.array_equal(x, x[None])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tt.bincount(tt.asarray([1, -1])), "not -1"),
        (lambda: tt.quantile(tt.ones(3), tt.asarray([0.5, np.nan])), "from 0 to 1"),
        (lambda: tt.histogram(tt.ones(3), [0, 2, 1])[0], "rising order"),
        (lambda: tt.histogram(tt.asarray([0, np.inf]))[0], "not finite"),
        (lambda: tt.histogram(tt.ones(3), range=(1, 0))[0], "max must be larger"),
    ],
)
def test_bad_values(session, call, message):
    with pytest.raises(ValueError, match=message):
        call().numpy()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: tt.reduce(x, "median"), ValueError, "one of sum"),
        (lambda x: tt.reduce(x[:0], "max"), ValueError, "empty axis"),
        (lambda x: tt.moments(x, axis=2), np.exceptions.AxisError, "axis 2"),
        (lambda x: tt.median(x * 1j), TypeError, "complex128"),
        (lambda x: tt.quantile(x, 1.5), ValueError, "from 0 to 1"),
        (lambda x: tt.quantile(x, 0.5, method="hazy"), ValueError, "hazy"),
        (lambda x: tt.top_k(x, 4), ValueError, "k must be"),
        (lambda x: tt.bincount(x[0]), TypeError, "float64"),
        (lambda x: tt.bincount(x > 0), ValueError, "a vector"),
        (lambda x: tt.histogram(x, 0), ValueError, "at least one bin"),
        (lambda x: tt.histogram(x, "any"), ValueError, "any"),
        (lambda x: tt.histogram(x, range=(1,)), ValueError, "two numbers"),
        (lambda x: tt.histogram(x, weights=x[0]), ValueError, "weights have shape"),
        (lambda x: tt.allclose(x, x.T), ValueError, "do not broadcast"),
    ],
)
def test_mistakes_raise_on_the_calling_line(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call(tt.zeros((2, 3)))
