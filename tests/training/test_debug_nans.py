import inspect
import re
from contextlib import contextmanager

import numpy as np
import pytest

import teletensor as tt

FUSED = 2**18


@contextmanager
def blames(op, function, *, line=0, gradient=False):
    """The block raises for this op, on a line that is counted from the function's first."""
    place = f"{__file__}, line {inspect.unwrap(function).__code__.co_firstlineno + line}"
    ending = re.escape(f"(issued at {place}{', in its gradient' * gradient})")
    with pytest.raises(FloatingPointError, match=rf"^{op}: made a NaN.* {ending}$") as caught, tt.debug_nans():
        yield
    assert isinstance(caught.value, tt.Error)


def chain(x):
    y = tt.exp(x) - 3
    z = tt.log(y) + 1
    return tt.sqrt(y) * z


@pytest.mark.parametrize("size", [3, FUSED])
@pytest.mark.parametrize("wrap", [lambda f: f, tt.jit], ids=["eager", "jit"])
def test_the_first_op_is_named(session, size, wrap):
    function, x = wrap(chain), tt.full(size, 2.0)
    x[-1] = 0
    assert np.isnan(function(x)[-1].item())  # It is recorded outside the block.
    with blames("log", chain, line=2):
        function(x)
    assert np.isnan(function(x)[-1].item())


def test_it_raises_once_at_the_next_wait(cpu):
    with tt.debug_nans():
        y = tt.log(tt.asarray([-1.0, 1.0]))
        with pytest.raises(FloatingPointError, match=r"operands that had none: float64 \(2,\)"):
            tt.ones(()).item()
        np.testing.assert_array_equal((y + 1).numpy(), [np.nan, 1])


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "complex64"])
def test_all_inexact_dtypes_are_searched(session, dtype):
    def subtract(x):
        return x[::-1] - x

    with blames("subtract", subtract, line=1):
        subtract(tt.full(3, np.inf, getattr(tt, dtype)))


def test_given_nans_and_infinities_pass(session):
    with tt.debug_nans():
        x = tt.asarray([np.nan, 1.0, 0.0])
        y = tt.where(x > 0, np.nan, 1 / x) + tt.full(3, np.nan)
        y[1] = np.nan
        y += tt.sum(x)
    assert np.isnan(y.numpy()).all()


def divide_in_place(x):
    x /= x


def write_over_nans(x):
    tt.divide(x, x, out=tt.full_like(x, np.nan))


def divide_beside_a_nan(x):
    tt.divide(x[1:], x[1:], out=tt.concat([tt.full(1, np.nan), x[1:]])[1:])


@pytest.mark.parametrize("size", [3, FUSED + 1])
@pytest.mark.parametrize("write", [divide_in_place, write_over_nans, divide_beside_a_nan])
def test_writes_are_searched(session, write, size):
    with blames("divide", write, line=1):
        write(tt.zeros(size))


def test_a_write_to_a_named_tensor_is_searched(cpu):
    x = cpu.publish("debugged", tt.zeros(3))
    cpu.delete("debugged")
    with blames("divide", divide_in_place, line=1):
        divide_in_place(x)


def root(x):
    y = tt.sqrt(x)
    return tt.sum(y * x)


@pytest.mark.parametrize("wrap", [lambda f: f, tt.jit], ids=["eager", "jit"])
def test_a_gradient_is_named_by_its_forward_line(session, wrap):
    with blames(r"\w+", root, line=1, gradient=True):
        wrap(tt.grad(root))(tt.zeros(3))


def test_a_loop_that_would_never_end_stops(session):
    def step(x):
        return tt.sqrt(x) - 1

    with blames("sqrt", step, line=1):
        tt.while_loop(lambda x: x != 7, step, tt.asarray(100.0))


def test_a_nan_that_the_user_masks_or_drops_is_reported(cpu):
    def masked(x):
        return tt.where(x > 0, tt.log(x), 0)

    def dropped(x):
        for value in (x, -x):
            tt.log(value)

    with blames("log", masked, line=1):
        masked(-tt.ones(2))
    with blames("log", dropped, line=2):
        dropped(-tt.ones(2))


def test_a_nan_that_a_function_masks_inside_itself_is_not(session):
    x = np.array([0.0, np.inf])
    with tt.debug_nans():
        assert tt.spacing(tt.asarray(x[:1])).item() == np.spacing(0.0)
        np.testing.assert_array_equal(tt.logaddexp2(tt.asarray(x), tt.asarray(x)).numpy(), np.logaddexp2(x, x))
        np.testing.assert_array_equal(tt.sinc(tt.asarray(x[:1])).numpy(), [1])


def test_blocks_nest_and_end_with_an_exception(server, cpu):
    with pytest.raises(FloatingPointError), tt.debug_nans():
        with tt.debug_nans():
            pass
        with server.connect():
            assert np.isnan(tt.log(-tt.ones(())).item())
        tt.log(-tt.ones(1))
    with pytest.raises(ZeroDivisionError), tt.debug_nans():
        tt.ones(1), 1 / 0
    assert np.isnan(tt.log(-tt.ones(())).item())


def test_a_block_inside_a_recorded_function_is_refused(cpu):
    with pytest.raises(ValueError, match="around the call"):
        tt.jit(tt.debug_nans()(chain))(tt.ones(1))
