import numpy as np
import pytest
import torch

import teletensor as tt
from tests.support.cases import floats
from tests.support.compare import assert_same

MODES = ("all", "last", "sum", "product")


def doubling(first, modes=MODES, passes=4, **options):
    def describe(loop):
        x = loop.add_input(first, has_assign=True)
        loop.assign(x, 2 * x)
        loop.set_loop_condition(loop.get_counter_var() < passes - 1)
        for mode in modes:
            loop.add_output(x, mode)

    return tt.make_loop(describe, **options)


def test_the_four_output_modes(session):
    assert [x.tolist() for x in doubling(1)] == [[1, 2, 4, 8], 8, 15, 64]
    assert [x.tolist() for x in doubling(tt.asarray(3.0), passes=0)] == [[3], 3, 3, 3]


def test_a_small_condition_counts_as_false(cpu):
    def describe(loop):
        x = loop.add_input(-1.0, has_assign=True)
        loop.assign(x, x / 20)
        loop.set_loop_condition(x)
        loop.add_output(loop.get_counter_var(), "last")

    assert int(tt.make_loop(describe)[0]) == 5  # 20**-5 is the first power below 1e-6.


def test_while_loop_on_a_tree_leaves_the_first_state_alone(session):
    squares = tt.zeros(5, tt.int64)

    def body(state):
        state["squares"][state["i"]] = state["i"] ** 2
        return {"squares": state["squares"], "i": state["i"] + 1}

    result = tt.while_loop(lambda state: state["i"] < 5, body, {"i": 0, "squares": squares})
    assert (result["squares"].tolist(), squares.tolist()) == ([0, 1, 4, 9, 16], [0] * 5)
    assert int(tt.while_loop(lambda i: i < 0, lambda i: i + 1, 7)) == 7


def test_states_may_swap(cpu):
    result = tt.while_loop(lambda s: s[0] < 10, lambda s: (s[0] + 1, s[2], s[1] + s[2]), (0, 0, 1))
    assert int(result[1]) == 55


def test_round_trips_do_not_grow_with_the_passes(session):
    def trips(passes):
        before = session.stats().round_trips
        assert int(tt.while_loop(lambda i: i < passes, lambda i: i + 1, 0)) == passes
        assert doubling(0.0, ["all"], passes)[0].shape == (passes,)
        return session.stats().round_trips - before

    assert trips(10) == trips(10_000) == 2


def test_nested_loops_under_jit(session):
    @tt.jit
    def triangle(n):
        def outer(state):
            i, total = state
            return i + 1, tt.while_loop(lambda s: s[0] <= i, lambda s: (s[0] + 1, s[1] + s[0]), (0, total))[1]

        return tt.while_loop(lambda state: state[0] <= n, outer, (0, 0))[1] + doubling(n, ["sum"])[0]

    assert [int(triangle(n)) for n in (3, 10)] == [n * (n + 1) * (n + 2) // 6 + 15 * n for n in (3, 10)]


def test_nesting_has_a_limit(cpu):
    def nest(depth, x):
        return tt.while_loop(lambda y: y < 1, lambda y: nest(depth - 1, y), x) if depth else x + 1

    assert int(nest(32, 0)) == 1
    with pytest.raises(tt.errors.LimitExceeded, match="32"):
        nest(33, 0)


def test_max_steps(cpu):
    assert int(doubling(1, ["last"], max_steps=4)[0]) == 8
    with pytest.raises(ValueError, match=r"max_steps of 3 passes.*test_loops.py"):
        doubling(1, ["last"], max_steps=3)[0].numpy()
    assert int(tt.while_loop(lambda i: i < 3, lambda i: i + 1, 0, max_steps=3)) == 3
    with pytest.raises(ValueError, match="max_steps"):
        int(tt.while_loop(lambda i: i >= 0, lambda i: i + 1, 0, max_steps=100))


@pytest.mark.parametrize(
    ("cond", "body", "error", "message"),
    [
        (tt.any, lambda x: tt.concat([x, x]), ValueError, r"\(2,\) on cpu became int64 \(4,\).*dynamic_update_slice"),
        (tt.any, lambda x: x / 2, TypeError, "became float64.*astype"),
        (tt.any, lambda x: (x, x), TypeError, "nested"),
        (lambda x: x > 0, lambda x: x, ValueError, "one element"),
        (tt.any, lambda x: x * int(x[0]), ValueError, "reading a value"),
    ],
)
def test_mistakes_raise_on_the_calling_line(cpu, cond, body, error, message):
    with pytest.raises(error, match=message):
        tt.while_loop(cond, body, tt.asarray([1, 2]))


def test_a_failed_write_ends_a_loop_that_waits_for_it(cpu):
    flags, index = tt.zeros(2), tt.asarray([5])

    def body(i):
        flags[index] = 1
        return i + 1

    with pytest.raises(IndexError):
        int(tt.while_loop(lambda _: flags[0] == 0, body, 0))


def test_cancel_stops_an_endless_loop(cpu):
    result = tt.while_loop(lambda _: True, lambda i: i, 0)
    cpu.cancel()
    with pytest.raises(tt.errors.Cancelled):
        int(result)
    assert int(tt.asarray(1) + 1) == 2


H, W, INPUTS = floats(3), floats(3, 3, low=-1, high=1), floats(5, 3)


def recurrent(h, w, inputs, modes, nested):
    def describe(loop):
        state, step = loop.add_input(h, has_assign=True), loop.get_counter_var()
        mixed = state @ loop.add_input(w) + inputs[step]
        following = tt.tanh(doubling(mixed * w[0], ["product"], 2)[0] if nested else mixed)
        loop.assign(state, following)
        loop.set_loop_condition(step < 4)
        for mode in modes:
            loop.add_output(following, mode)

    return sum(tt.sum(x * floats(*x.shape)) for x in tt.make_loop(describe))


def unrolled(h, w, inputs, modes, nested):
    states = []
    for row in inputs:
        mixed = h @ w + row
        h = torch.tanh(2 * (mixed * w[0]) ** 2 if nested else mixed)
        states.append(h)
    stack = torch.stack(states)
    outputs = {"all": stack, "last": h, "sum": stack.sum(0), "product": stack.prod(0)}
    return sum((outputs[mode] * torch.tensor(floats(*outputs[mode].shape))).sum() for mode in modes)


@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.parametrize(("modes", "wrap"), [(MODES, lambda fn: fn), (MODES[1:], tt.jit)], ids=["plain", "jit"])
def test_make_loop_has_the_gradient_of_the_unrolled_loop(session, modes, wrap, nested):
    theirs = [torch.tensor(x, requires_grad=True) for x in (H, W, INPUTS)]
    unrolled(*theirs, modes, nested).backward()
    for ours, x in zip(wrap(tt.grad(recurrent, (0, 1, 2)))(H, W, INPUTS, modes, nested), theirs, strict=True):
        assert_same(ours, x.grad.numpy())


def test_missing_gradients_raise_by_name(cpu):
    with pytest.raises(ValueError, match="while_loop has no gradient"):
        tt.grad(lambda w: tt.while_loop(lambda x: x < 9, lambda x: x * w, 1.0))(2.0)
    with pytest.raises(ValueError, match="make_loop has no second gradient"):
        tt.grad(tt.grad(lambda x: doubling(x, ["product"])[0]))(2.0)


def test_overwriting_what_a_loops_gradient_needs_raises(cpu):
    def fn(h):
        w = tt.asarray(W)
        total = recurrent(h, w, tt.asarray(INPUTS), ["sum"], False)
        w[:] = np.eye(3)
        return total

    with pytest.raises(ValueError, match="overwritten"):
        tt.grad(fn)(H)


def test_a_write_after_assign_counts_under_grad_too(cpu):
    def fn(x):
        def describe(loop):
            h = loop.add_input(x, has_assign=True)
            loop.assign(h, following := h * x)
            following += 1
            loop.add_output(h, "last")
            loop.set_loop_condition(loop.get_counter_var() < 1)

        return tt.make_loop(describe)[0]

    assert float(tt.value_and_grad(fn)(2.0)[0]) == float(fn(tt.asarray(2.0)))


def doubled_thrice(first):
    def describe(loop):
        x = loop.add_input(first(loop), has_assign=True)
        loop.assign(x, 2 * x)
        loop.set_loop_condition(loop.get_counter_var() < 3)
        loop.add_output(x, "last")

    return tt.make_loop(describe)[0]


def written(w):
    x = tt.zeros(2)
    x[1:] = 1.5
    return x.sum()


FIRST_VALUES = {
    "scalar": (lambda w: tt.scalar(1.5), 0),
    "creation": (lambda w: tt.ones(()) * 1.5, 0),
    "written": (written, 0),
    "from outside": (lambda w: (w * w)[0] / 6, 8),
    "a view": (lambda w: w[1], 0),
    "stopped": (lambda w: tt.stop_gradient(w)[0] / 2, 0),
}


@pytest.mark.parametrize("wrap", [lambda f: f, tt.jit], ids=["plain", "jit"])
@pytest.mark.parametrize(("first", "slope"), FIRST_VALUES.values(), ids=FIRST_VALUES)
def test_a_first_value_may_be_made_inside_the_description(session, first, slope, wrap):
    value, gradient = wrap(tt.value_and_grad(lambda w: doubled_thrice(lambda _: first(w))))(tt.asarray([3, 1.5]))
    assert (float(value), float(gradient[0])) == (12, slope)


def test_a_first_value_is_computed_once(cpu):
    with tt.profile() as profile:
        doubled_thrice(lambda _: tt.exp(tt.zeros(())))
    assert profile.ops["exp"].calls == 1


def test_a_first_value_that_cannot_come_before_the_loop_is_refused(cpu):
    outside = tt.zeros(())
    with pytest.raises(ValueError, match="depends on a state or on the counter"):
        doubled_thrice(lambda loop: loop.get_counter_var() + 1)
    with pytest.raises(ValueError, match="write to a tensor from outside"):
        doubled_thrice(lambda _: tt.add(outside, 1, out=outside) + 1)
    with pytest.raises(ValueError, match="stop_gradient"):
        tt.grad(lambda w: doubled_thrice(lambda _: w * tt.stop_gradient(w)))(1.0)
