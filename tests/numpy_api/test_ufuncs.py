"""What the comparison with NumPy on small inputs does not show of ufuncs and reductions."""

import inspect
import pickle

import numpy as np
import pytest

import teletensor as tt

UFUNCS = [name for name, u in vars(np).items() if isinstance(u, np.ufunc) and u is not np.isnat]
GAP = np.array([0, np.nan, 0, 0, 0])


@pytest.fixture(autouse=True)
def connected(server, device):
    with server.connect(device=device) as session:
        yield session


def test_each_has_the_attributes_of_numpys_and_pickles_by_name():
    for name in UFUNCS:
        ours, theirs = getattr(tt, name), getattr(np, name)
        assert isinstance(ours, tt.ufunc)
        assert ours.__doc__
        for attribute in ("__name__", "nin", "nout", "nargs", "identity", "signature"):
            assert getattr(ours, attribute) == getattr(theirs, attribute)
        assert pickle.dumps(ours, 0).startswith(f"cteletensor\n{theirs.__name__}\n".encode())
        assert pickle.loads(f"cteletensor\n{name}\n.".encode()) is ours
    assert list(inspect.signature(tt.add).parameters)[:4] == ["x1", "x2", "out", "where"]
    assert "transpose_x1" in inspect.signature(tt.matmul).parameters


def test_out_may_be_an_operand_and_where_leaves_the_rest():
    x = tt.asarray([1.0, 2.0, 3.0])
    assert tt.add(x, x[::-1], x, where=[True, False, True]) is x
    assert x.tolist() == [4, 2, 4]
    assert tt.negative(x, where=x > 2).tolist() == [-4, 0, -4]
    assert tt.exp2(1, out=x).tolist() == [2, 2, 2]
    assert tt.power(2, tt.asarray([-1, 3]), where=[False, True]).tolist() == [0, 8]


@pytest.mark.parametrize(
    ("wrong", "error"),
    [
        (lambda x: tt.add(x), TypeError),
        (lambda x: tt.add(x, x, axis=0), TypeError),
        (lambda x: tt.add(x, x, where=x), TypeError),
        (lambda x: tt.add(x, x, dtype=int), TypeError),
        (lambda x: tt.add(x, x.astype("f4"), casting="no"), TypeError),
        (lambda x: tt.add(x, x, out=(x, x)), ValueError),
        (lambda x: tt.cbrt(x, out=x.astype(int)), TypeError),
        (lambda x: tt.sin.reduce(x), ValueError),
        (lambda x: tt.max(x, where=x > 0), ValueError),
        (lambda x: tt.var(x, ddof=1, correction=1), ValueError),
        (lambda x: tt.add.reduceat(x, [2]).tolist(), IndexError),
        (lambda x: tt.nanargmax(x * np.nan).item(), ValueError),
        (lambda x: tt.nanquantile(x, x).tolist(), ValueError),
        (lambda x: tt.average(x, weights=[1, -1]).item(), ValueError),
        (lambda x: tt.quantile(x, 0.5, method="inverted_cdf", weights=[2, -1]).item(), ValueError),
    ],
)
def test_a_wrong_call_raises(wrong, error):
    with pytest.raises(error) as caught:
        wrong(tt.asarray([1.0, 2.0]))
    assert isinstance(caught.value, tt.Error)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_the_parts_of_floats_are_exact_to_the_ends_of_the_range(dtype):
    info = np.finfo(dtype)
    x = np.array([0, -0.0, 1, 8, 8 - 4 * info.eps, -27, info.max, info.tiny, info.smallest_subnormal, np.inf], dtype)
    powers = np.array([[-(2**31)], [-2090], [-1074], [-20], [1], [140], [2090]])
    with np.errstate(all="ignore"):
        for name, *others in [("frexp",), ("modf",), ("spacing",), ("ldexp", powers), ("fmod", 3)]:
            actual = tt.fetch(getattr(tt, name)(tt.asarray(x), *others))
            np.testing.assert_array_equal(actual, getattr(np, name)(x, *others), name)
    assert tt.cbrt(tt.asarray([-27, 1000], dtype)).tolist() == [-3, 10]


def test_integers_are_exact_to_the_ends_of_the_range():
    x = np.array([7540113804746346429, -(2**63), 2**63 - 1, -1, 0])  # With the next, the slowest for Euclid.
    y = np.array([4660046610375530309, 6, -7, 0, 0])
    assert tt.gcd(x, y).tolist() == np.gcd(x, y).tolist()
    assert tt.fmod(x[:3], y[:3]).tolist() == np.fmod(x[:3], y[:3]).tolist()
    assert tt.bitwise_count(x).tolist() == np.bitwise_count(x).tolist()


def many(library, x):
    sums = library.zeros_like(x)
    library.add.at(sums, [0, 0, 1], 1)
    library.fmax.at(sums, [2, 2], x[:2])
    return [
        sums,
        library.maximum.accumulate(x),
        library.add.reduceat(x, (x[:2] > 0) * 2),
        library.nanquantile(x, x[0] / 4, method="hazen"),
        library.nanargmax(x),
        library.cov(x, aweights=x * x),
    ]


def test_they_do_not_wait_and_so_can_be_recorded(connected):
    host = np.array([1.0, -2.0, 0.5, 4.0, 3.0])
    x = tt.asarray(host)
    before = connected.stats().round_trips
    eager = many(tt, x)
    assert connected.stats().round_trips == before
    for results in (eager, tt.jit(lambda x: many(tt, x))(x)):
        for actual, expected in zip(tt.fetch(results), many(np, host), strict=True):
            np.testing.assert_allclose(actual, expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda xp, x: xp.divide(1, x * [0, 1, 1, 1, 1], out=None, where=[False, True, True, True, True])[1:],
        lambda xp, x: xp.cbrt(x) + xp.sinc(x) + xp.logaddexp2(x, 1) + xp.fmod(x, 0.7) + xp.frexp(x * 1.1)[0],
        lambda xp, x: xp.logaddexp.accumulate(x),
        lambda xp, x: xp.multiply.reduceat(x, [0, 3, 1]),
        lambda xp, x: xp.nanstd(x + GAP),
        lambda xp, x: xp.nanmedian(x + GAP) + xp.quantile(x, 0.3, method="weibull"),
        lambda xp, x: xp.average(x, weights=x * x) + xp.corrcoef(x, x * x),
    ],
)
def test_gradients_match_differences(function):
    x = np.array([1.0, -2.0, 0.5, 4.0, 3.0])
    slopes = [(function(np, x + step).sum() - function(np, x - step).sum()) / 2e-6 for step in np.eye(5) * 1e-6]
    actual = tt.grad(lambda x: function(tt, x).sum())(tt.asarray(x))
    np.testing.assert_allclose(actual.numpy(), slopes, rtol=1e-5, atol=1e-6)


def test_the_keywords_of_released_calls_stay():
    x = tt.asarray([[1.0, 2.0], [3.0, 5.0]])
    assert tt.matmul(x, x, transpose_x1=True).tolist() == [[10, 17], [17, 29]]
    assert tt.var(x, 0, correction=1).tolist() == [2, 4.5]
    assert tt.clip(x, min=2, max=3).tolist() == tt.clip(x, 2, max=3).tolist() == [[2, 2], [3, 3]]
    assert tt.round(x, out=x) is tt.real(x, out=x) is x
