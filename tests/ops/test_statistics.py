import numpy as np
import pytest

import teletensor as tt
from tests.support.cases import complexes, floats, ints
from tests.support.compare import assert_same


def test_variance_is_accurate_when_the_mean_dwarfs_the_spread(session):
    assert float(tt.var(np.float32([1e6 + 1, 1e6 + 2, 1e6 + 3, 1e6 + 4]))) == 1.25


@pytest.mark.parametrize("correction", [2, 2.5, np.inf])
def test_a_spread_of_too_few_elements_is_nan(session, correction):
    assert np.isnan(float(tt.var([1.0, 2.0], correction=correction)))
    assert np.isnan(float(tt.std([1.0, 2.0], correction=correction)))


def test_the_gradient_of_no_spread_is_zero(session):
    assert tt.grad(tt.std)(tt.full(3, 5.0)).tolist() == [0, 0, 0]


def test_the_gradient_of_a_complex_variance(cpu):
    z = complexes(5)
    ours = tt.grad(lambda parts: tt.var(parts[0] + 1j * parts[1]))([z.real, z.imag])
    for gradient, part in zip(ours, (z.real, z.imag), strict=True):
        assert_same(gradient, 2 * (part - part.mean()) / 5)


def test_halves_accumulate_in_float32(session):
    ones = tt.ones(4096, tt.float16)
    assert float(tt.cumulative_sum(ones)[-1]) == 4096
    assert float(tt.prod(np.float16([1000, 1000, 2**-10]))) == np.float16(1e6 / 1024)


def test_the_gradient_of_a_long_running_product(cpu):
    x = floats(100, low=0.5, high=1.5)
    assert_same(tt.grad(lambda y: tt.cumulative_prod(y).sum())(x), np.cumsum(np.cumprod(x)[::-1])[::-1] / x)


def test_differences_of_a_huge_order_cost_nothing(session):
    assert tt.diff(tt.ones((2, 3)), 2**62).numpy().shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: tt.var(x, axis=2), np.exceptions.AxisError, "var: axis 2"),
        (lambda x: tt.std(x, correction="1"), TypeError, "correction must be float"),
        (lambda x: tt.cumulative_sum(x), ValueError, "axis is required"),
        (lambda x: tt.diff(x, -1), ValueError, "cannot be negative"),
        (lambda x: tt.diff(x, prepend=x[0]), ValueError, "differ outside axis 1"),
        (lambda x: tt.diff(x[0, 0]), np.exceptions.AxisError, "rank 0"),
    ],
)
def test_mistakes(cpu, call, kind, words):
    with pytest.raises(kind, match=words) as caught:
        call(tt.ones((2, 3)))
    assert isinstance(caught.value, tt.Error)


@pytest.mark.parametrize(("shape", "axis"), [((2**20 + 1,), 0), ((2, 2**18, 3), 1)])
def test_running_totals_of_few_long_lines(cpu, shape, axis):
    """They are scanned one by one, to let other threads run."""
    signs = 2 * ints(*shape, low=0, high=2, dtype=np.int8) - 1
    assert_same(tt.cumulative_sum(signs, axis), np.cumsum(signs, axis))
    assert_same(tt.cumulative_prod(signs, axis, dtype=tt.int8), np.cumprod(signs, axis, np.int8))


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    ("function", "slope"),
    [
        *((function, 1) for function in (tt.sum, tt.prod, tt.mean, tt.max, tt.min, tt.squeeze, tt.special.logsumexp)),
        (tt.nn.softmax, 0),
        (tt.nn.log_softmax, 0),
    ],
)
def test_a_0d_tensor_has_a_gradient_along_its_first_and_last_axis(session, function, slope, axis):
    assert tt.grad(lambda x: function(x, axis=axis))(tt.asarray(2.5)).tolist() == slope
    with pytest.raises(ValueError, match="axis 1 is out of range"):
        function(tt.asarray(2.5), axis=1)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("shape", "axis"), [((1, 200), 0), ((5000, 210), 0), ((3, 300, 20, 10), 1)])
def test_running_totals_of_wide_rows(cpu, shape, axis, dtype):
    """Those of a long axis are kept in float64."""
    x = np.random.default_rng(0).uniform(0.9, 1.1, shape).astype(dtype)
    for name in ("cumsum", "cumprod"):
        expected = getattr(x, name)(axis, np.float64 if shape[axis] > 4096 else dtype).astype(dtype)
        assert_same(getattr(tt.asarray(x), name)(axis), expected)
