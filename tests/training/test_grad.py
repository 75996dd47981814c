"""The tape. Each op's own rule is checked in tests/ops."""

import numpy as np
import pytest

import teletensor as tt
from tests.support.cases import floats
from tests.support.compare import assert_same

X, B = floats(3), floats(3, seed=1)


def test_trees_argnums_and_aux(cpu):
    def fn(params, unused, scale):
        return tt.sum(params["w"][0] * params["w"][1] * scale), "aux"

    (value, aux), (tree, scale) = tt.value_and_grad(fn, (0, 2), has_aux=True)({"w": [X, B], "idle": (X,)}, "a", 2.0)
    assert (float(value), aux) == (pytest.approx(2 * X @ B), "aux")
    for ours, theirs in [(tree["w"][0], 2 * B), (tree["w"][1], 2 * X), (tree["idle"][0], 0 * X), (scale, X @ B)]:
        assert_same(ours, theirs)


def test_a_closure_over_the_argument_is_a_constant(cpu):
    x = tt.asarray(X)
    assert_same(tt.grad(lambda a: tt.sum(a * x))(x), X)


def test_nested_gradients_keep_their_variables_apart(cpu):
    assert float(tt.grad(tt.grad(tt.grad(lambda x: x**4)))(2.0)) == 48
    assert float(tt.grad(lambda x: x * tt.grad(lambda y: x + y)(1.0))(1.0)) == 1


def test_gradients_are_separate_and_writable(cpu):
    first, second = tt.grad(lambda a, b: tt.sum(a + b), (0, 1))(X, B)
    first += 1
    assert (first.tolist(), second.tolist()) == ([2] * 3, [1] * 3)


def test_a_gradient_has_its_arguments_dtype(cpu):
    assert tt.grad(lambda x: tt.sum(x * B))(X.astype(np.float32)).dtype == np.float32


def test_stop_gradient(cpu):
    assert_same(tt.grad(lambda x: tt.sum(x * tt.stop_gradient(x)))(X), X)


def test_a_gradient_follows_a_move_between_devices(session):
    x = tt.asarray(X)
    gradient = tt.grad(lambda x: tt.sum(x.to_device("cpu") ** 2))(x)
    assert gradient.device is x.device
    assert_same(gradient, 2 * X)


@pytest.mark.parametrize(
    ("fn", "argument", "message"),
    [
        (lambda x: x, X, r"0-d float tensor, not float64 \(3,\)"),
        (lambda x: (x.sum(), 1), X, "has_aux"),
        (lambda x: x.sum(), np.arange(3), "float tensors, not int64"),
    ],
)
def test_bad_functions_and_arguments(cpu, fn, argument, message):
    with pytest.raises(TypeError, match=message):
        tt.grad(fn)(argument)


def test_augmented_assignment_to_a_tensor_made_inside(session):
    def fn(x, b):
        h = tt.exp(x)
        same = h
        h += b
        h *= h
        total = tt.zeros(3)
        total += same
        return total.sum()

    for run in (tt.grad(fn, (0, 1)), tt.jit(tt.grad(fn, (0, 1)))):
        by_x, by_b = run(X, B)
        assert_same(by_b, 2 * (np.exp(X) + B))
        assert_same(by_x, 2 * (np.exp(X) + B) * np.exp(X))


def with_live_view(x, outside):
    h = x * 2
    view = h[:1]
    h += 1
    return view


def into_argument(x, outside):
    x += 1


def into_outside(x, outside):
    outside += x


def by_index(x, outside):
    (x * 2)[0] = 1


@pytest.mark.parametrize("write", [with_live_view, into_argument, into_outside, by_index])
def test_other_writes_raise_and_change_nothing(cpu, write):
    x, outside = tt.asarray(X), tt.asarray(B)
    with pytest.raises(ValueError, match="set_subtensor"):
        tt.grad(write)(x, outside)
    assert (x.tolist(), outside.tolist()) == (X.tolist(), B.tolist())


def test_overwriting_matters_only_if_the_gradient_needs_the_value(cpu):
    def fn(x, combine):
        b = tt.asarray(B)
        y = combine(x, b)
        b[::-1][0] = 7
        return y.sum()

    assert tt.grad(fn)(X, tt.add).tolist() == [1] * 3
    with pytest.raises(ValueError, match=r"gradient of multiply \(issued at .*test_grad.py.*overwritten"):
        tt.grad(fn)(X, tt.multiply)


def test_a_write_by_another_session_is_caught(server, cpu):
    named = cpu.publish("needed by a gradient", B)
    assert_same(tt.grad(lambda x: tt.sum(x * named))(X), B)

    def fn(x):
        y = tt.sum(x * named)
        cpu.sync()
        with server.connect() as other:
            other.lookup("needed by a gradient")[0] = 5
        return y

    with pytest.raises(ValueError, match="overwritten"):
        tt.grad(fn)(X).numpy()
    cpu.delete("needed by a gradient")


@pytest.mark.slow
def test_a_long_tape_needs_no_recursion_and_frees_as_it_goes(cpu):
    held = []

    @tt.custom_vjp
    def probe(x):
        return x

    probe.defvjp(lambda x: (x, None), lambda _, g: (held.append(cpu.stats().tensors), (g,))[1])

    def fn(x):
        x = probe(x)
        for _ in range(100_000):
            x = tt.nn.relu(x)
        return probe(x)

    assert float(tt.grad(fn)(1.0)) == 1
    assert held[0] > 100_000
    assert held[1] < 20


def test_custom_vjp(cpu):
    @tt.custom_vjp
    def scaled(x, factors):
        return {"y": x * factors["a"], "note": "kept"}

    scaled.defvjp(lambda x, factors: (scaled(x, factors), x), lambda x, g: (10 * x * g["y"], None))

    def fn(x):
        return scaled(x, {"a": x})["y"]

    assert float(fn(tt.asarray(3.0))) == 9
    assert float(tt.grad(fn)(3.0)) == float(tt.jit(tt.grad(fn))(3.0)) == 30
    assert float(tt.grad(tt.grad(fn))(3.0)) == 10


def test_custom_vjp_refuses_what_would_be_wrong(cpu):
    def closing_over(x):
        inner = tt.custom_vjp(lambda y: y * x)
        inner.defvjp(lambda y: (y * x, None), lambda _, g: (g,))
        return inner(x)

    with pytest.raises(ValueError, match="closes over"):
        tt.grad(closing_over)(1.0)
    total = tt.custom_vjp(tt.sum)
    with pytest.raises(ValueError, match="defvjp"):
        tt.grad(total)(X)
    total.defvjp(lambda x: (tt.sum(x), None), lambda _, g: (g,))
    with pytest.raises(ValueError, match=r"shape \(\) for an argument of shape \(3,\)"):
        tt.grad(total)(X)


def test_publishing_is_allowed_but_carries_no_gradient(cpu):
    assert_same(tt.grad(lambda x: (cpu.publish("seen under grad", x), x.sum())[1])(X), np.ones(3))
    with pytest.raises(ValueError, match="publish has no gradient"):
        tt.grad(lambda x: cpu.publish("seen under grad", x).sum())(X)
    cpu.delete("seen under grad")
