"""What a gradient holds, and how its work grows. Time is measured in benchmarks/."""

import numpy as np
import pytest

import teletensor as tt
from teletensor._ops.gradients import RULES
from tests.support.cases import floats
from tests.support.compare import assert_same
from tests.support.servers import Server
from tests.support.spy import spying

MIB = 2**20
KEEP_NOTHING = {
    "add": lambda y, w: y + 1,
    "scale": lambda y, w: 1.0 * y / 1.0,
    "add in place": lambda y, w: tt.add(y, 1, out=y),
    "frozen weights": lambda y, w: y @ w,
    "frozen einsum": lambda y, w: tt.einsum("ij,jk->ik", y, w),
    "rearrange": lambda y, w: tt.concat([y[1:], -y[:1]]).T.copy().T,
    "reduce": lambda y, w: y - y.mean(0),
}


def held_after_fifty(session, step):
    x, w, held = tt.ones((MIB // 64, 8)), tt.eye(8), []
    before = session.stats().memory_bytes

    def fn(x):
        y = x + 0
        for _ in range(50):
            y = step(y, w)
        held.append(session.stats().memory_bytes - before)
        return y.sum()

    tt.grad(fn)(x)
    return held[0]


@pytest.mark.parametrize("step", KEEP_NOTHING.values(), ids=KEEP_NOTHING)
def test_a_rule_that_reads_no_operand_keeps_none(cpu, step):
    assert held_after_fifty(cpu, step) < 2 * MIB


def test_a_rule_keeps_what_it_reads_and_no_more(cpu):
    assert 50 * MIB <= held_after_fifty(cpu, lambda y, w: tt.tanh(y + 1)) < 52 * MIB


def test_a_custom_rule_keeps_its_residuals_alone(cpu):
    double = tt.custom_vjp(lambda x: x + x)
    double.defvjp(lambda x: (x + x, None), lambda _, g: (g + g,))
    assert held_after_fifty(cpu, lambda y, w: double(y)) < 2 * MIB


ROWS = {
    "rows": lambda m, t: m[t],
    "windows": lambda m, t: m[t : t + 1],
    "arrays": lambda m, t: m[np.array([t])],
    "take": lambda m, t: tt.take(m, t, axis=0),
    "flat take": lambda m, t: tt.take(m, np.arange(4 * t, 4 * t + 4)),
    "take_along_axis": lambda m, t: tt.take_along_axis(m, np.full((1, 4), t), axis=0),
    "dynamic_slice": lambda m, t: tt.dynamic_slice(m, tt.asarray(t - len(m)), 1),
    "embedding": lambda m, t: tt.nn.embedding(np.array([t]), m),
}


def sum_of_squares(row):
    return lambda m: sum((row(m, t) ** 2).sum() for t in range(len(m)))


def elements_made(function, *args):
    with spying(values=False) as calls:
        function(*args)
    return sum(call.made for call in calls)


@pytest.mark.parametrize("dtype", [tt.float64, tt.float16], ids=str)
@pytest.mark.parametrize("row", ROWS.values(), ids=ROWS)
def test_the_gradient_of_a_loop_over_parts_is_right_and_linear(session, row, dtype):
    gradient, m = tt.grad(sum_of_squares(row)), floats(100, 4, dtype=dtype)
    assert_same(gradient(m), 2 * m)
    assert elements_made(gradient, m) < 11 * elements_made(gradient, m[:10])


def test_a_loop_over_columns_is_linear(cpu):
    gradient = tt.grad(lambda x: sum((x[:, t] ** 2).sum() for t in range(x.shape[1])))
    assert elements_made(gradient, floats(4, 100)) < 11 * elements_made(gradient, floats(4, 10))


def test_the_second_gradient_of_a_loop_over_rows_is_right_and_linear(session):
    m, first = floats(100, 4), tt.grad(lambda m: sum((r**3).sum() for r in m))
    second = tt.grad(lambda m: (first(m) ** 2).sum())
    assert_same(second(m), 36 * m**3)
    assert elements_made(second, m) < 11 * elements_made(second, m[:10])


def test_parts_add_to_a_whole_gradient_without_changing_it(session):
    """The whole gradient is here shared with another argument, and comes before the parts and after them."""
    gradient = tt.grad(lambda x, y: (x * 3).sum() + x[1] + x[[1, 1, 2]].sum() + ((x + y) * 2).sum(), (0, 1))
    for function in (gradient, tt.jit(gradient)):
        assert [g.tolist() for g in function(tt.zeros(3), tt.zeros(3))] == [[5, 8, 6], [2, 2, 2]]


def test_a_part_that_fails_spoils_the_gradient(session):
    g = tt.grad(lambda x: x[0] + x[tt.asarray([5])].sum() + x[1])(tt.zeros(3))
    session.sync()
    with pytest.raises(IndexError, match="index 5"):
        g.numpy()


def test_a_server_side_loop_over_rows_adds_its_gradient_in_place():
    def six_times(m):
        def describe(loop):
            t = loop.get_counter_var()
            loop.add_output(m[t].sum() * 6, "sum")
            loop.set_loop_condition(t < len(m) - 1)

        return tt.make_loop(describe)[0]

    with Server("--memory-limit=40MiB") as server, server.connect():
        m = tt.full((2**7, 2**14), 3.0)  # There is room for this and its gradient, but not for a third.
        gradient = tt.grad(six_times)(m)
        assert (float(gradient.min()), float(gradient.max())) == (6, 6)


def test_rules_keep_only_what_their_ops_have():
    for rule in filter(None, RULES.values()):
        names = {operand.name for operand in rule.op.operands}
        assert rule.keeps.keys() <= names and set().union(*rule.keeps.values()) <= names | {"result", "others"}, rule.op
