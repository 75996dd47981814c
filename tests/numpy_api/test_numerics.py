"""Sorting, sets, histograms, calculus and linear algebra: what comparing one small call with NumPy's cannot show."""

import numpy as np
import pytest

import teletensor as tt
from teletensor._numpy import convolving

X = np.array([0.3, 1.9, -0.7, 1.2, 2.6, 0.8])

SMOOTH = {
    "convolve": lambda xp, x: xp.convolve(x, x[:3]),
    "correlate": lambda xp, x: xp.correlate(x[:4], x, "same"),
    "fft2": lambda xp, x: abs(xp.fft.fft2(x.reshape(2, 3))),
    "gradient": lambda xp, x: xp.gradient(x**2, xp.sort(x), edge_order=2),
    "histogram2d": lambda xp, x: xp.histogram2d(X, X[::-1], 2, weights=x)[0],
    "interp": lambda xp, x: xp.interp(x[:3] + 0.1, xp.sort(x), x**2),
    "kron": lambda xp, x: xp.kron(x.reshape(2, 3), x),
    "multi_dot": lambda xp, x: xp.linalg.multi_dot([x[:2], x.reshape(2, 3), x.reshape(3, 2)]),
    "norm": lambda xp, x: xp.linalg.norm(x.reshape(2, 3), 1, (1, 0)),
    "partition": lambda xp, x: xp.partition(x, 2)[2],
    "polyval": lambda xp, x: xp.polyval(xp.polyint(xp.poly(x[:2])), x),
    "trapezoid": lambda xp, x: xp.trapezoid(x**2, x),
}
WAITING = {
    "lstsq": lambda xp, x: xp.linalg.lstsq(x.reshape(3, 2), x[:3] ** 2)[0],
    "polyfit": lambda xp, x: xp.polyfit(x, x**3, 2),
    "unique": lambda xp, x: xp.unique(x),
}
STEPPED = {
    "digitize": lambda xp, x: xp.digitize(x, xp.sort(x)[::-2]),
    "histogram_bin_edges": lambda xp, x: xp.histogram_bin_edges(x, 3),
    "isin": lambda xp, x: xp.isin(x * 1j, x[:2] * 1j),
    "lexsort": lambda xp, x: xp.lexsort((x, x > 1)),
}


@pytest.mark.parametrize("name", [*SMOOTH, *STEPPED])
def test_it_can_be_recorded_and_so_never_waits(session, name):
    function = (SMOOTH | STEPPED)[name]
    recorded = tt.jit(lambda x: function(tt, x))
    for values in (X, X[::-1] * 2):
        np.testing.assert_allclose(recorded(tt.asarray(values)).numpy(), function(np, values), atol=1e-12)


@pytest.mark.parametrize("name", [*SMOOTH, *WAITING])
def test_its_gradient_agrees_with_differences_of_numpys_function(session, name):
    def loss(xp, x):
        return xp.sum(xp.sin((SMOOTH | WAITING)[name](xp, x)))

    expected = [(loss(np, X + step) - loss(np, X - step)) / 2e-6 for step in np.eye(X.size) * 1e-6]
    np.testing.assert_allclose(tt.grad(lambda x: loss(tt, x))(tt.asarray(X)).numpy(), expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("mode", ["full", "same", "valid"])
@pytest.mark.parametrize("taps", [7, 36])
def test_a_long_convolution_goes_block_by_block(session, monkeypatch, mode, taps):
    monkeypatch.setattr(convolving, "_BLOCK", 130)
    signal, kernel = np.sin(np.arange(40)), np.cos(np.arange(taps))
    np.testing.assert_allclose(tt.convolve(signal, kernel, mode).numpy(), np.convolve(signal, kernel, mode))


def test_what_only_the_host_can_do_falls_back(session):
    x = tt.asarray(X)
    assert isinstance(np.linalg.qr(x.reshape(3, 2), "raw")[0], np.ndarray)
    assert isinstance(np.polyadd(x, np.poly1d([1, 2])), np.poly1d)


def test_a_fit_with_too_few_points_warns(session):
    with pytest.warns(np.exceptions.RankWarning):
        tt.polyfit([1, 2], [3, 4], 3)
