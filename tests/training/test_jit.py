import gc
import sys
import time

import numpy as np
import pytest

import teletensor as tt
from teletensor_protocol.v1.service_pb2 import GetServerInfoRequest
from tests.support.cases import floats
from tests.support.compare import assert_same
from tests.support.servers import Server

X = floats(4, 3)


def counting(fn, **options):
    """The jitted function, and a list that grows with each recording."""
    recordings = []

    def recorded(x, n=None):
        recordings.append(None)
        return fn(x, n)

    return tt.jit(recorded, **options), recordings


def test_a_call_is_one_instruction(session):
    fn = tt.jit(lambda x: {"a": [tt.tanh(x @ x.T + 1).sum(), "text"], "b": None})
    x = tt.asarray(X)
    fn(x)
    before = session.stats()
    result = fn(x)
    after = session.stats()
    assert (after.ops - before.ops, after.round_trips - before.round_trips) == (1, 0)
    assert_same(result["a"][0], np.tanh(X @ X.T + 1).sum())
    assert (result["a"][1], result["b"]) == ("text", None)


def test_numbers_are_data_and_behave_as_numbers(session):
    fn, recordings = counting(lambda x, n: x[n] * (1 - n / 2))
    x = tt.asarray(X, tt.float32)
    for n in (0, 3, -1):
        assert_same(fn(x, n), X.astype(np.float32)[n] * (1 - n / 2))
    assert len(recordings) == 1
    with pytest.raises(IndexError, match="index 4"):
        fn(x, 4).numpy()
    with pytest.raises(OverflowError, match="300"):
        tt.jit(tt.add)(tt.zeros(2, tt.int8), 300).numpy()


def test_a_number_follows_the_tensors_to_their_device(server, device):
    with server.connect(device="cpu"):
        weights = tt.asarray(X, device=device)
        assert_same(tt.jit(lambda n: weights * n)(2.5), X * 2.5)


def test_what_records_again(server, cpu):
    fn, recordings = counting(lambda x, n: x + 1)
    x = tt.asarray(X)
    calls = [(x,), (x.T,), (x[:2],), (x.astype("float32"),), (x, True), (x, "a"), (x, [x]), (x, 1), (x, 1.0)]
    for args in calls * 2:
        fn(*args)
    assert len(recordings) == len(calls)
    with server.connect(), pytest.warns(UserWarning, match="recorded recorded 10 times"):
        assert_same(fn(tt.asarray(X)), X + 1)


def test_static_arguments(cpu):
    fn, recordings = counting(lambda x, n: x.reshape(n), static_argnames="n")
    assert [fn(X, (2, 6)).shape, fn(X, n=12).shape, fn(X, (2, 6)).shape] == [(2, 6), (12,), (2, 6)]
    assert len(recordings) == 2
    with pytest.raises(ValueError, match="no argument 'm'"):
        tt.jit(lambda n: n, static_argnames="m")
    with pytest.raises(TypeError, match="hashable"):
        tt.jit(lambda options: 1)({1, 2})


def test_closed_over_tensors_go_by_reference_and_results_are_fresh(session):
    total = tt.zeros(3)

    @tt.jit
    def step(x):
        nonlocal total
        constant = tt.asarray([1.0, 2, 3])
        constant += x
        total += constant
        return total, x, constant, constant

    x = tt.ones(3)
    first = step(x)
    total *= 10
    step(x)
    assert (first[0].tolist(), total.tolist()) == ([2, 3, 4], [22, 33, 44])
    first[1][:] = first[2][:] = 0
    assert (x.tolist(), first[3].tolist()) == ([1, 1, 1], [2, 3, 4])


def test_a_replaced_variable_is_not_frozen(cpu):
    scale, shift = 2.0, tt.asarray(1.0)

    def helper(x):
        return x * scale

    fn = tt.jit(lambda x: helper(x) + shift)
    assert float(fn(1.0)) == 3
    scale = 5.0
    assert float(fn(1.0)) == 6
    shift = tt.asarray(-1.0)
    assert float(fn(1.0)) == 4


@pytest.mark.parametrize(
    ("fn", "message"),
    [(float, "reading a value.*where"), (lambda x: x if x > 0 else -x, "reading"), (lambda x: x[x > 0], "shape")],
)
def test_reading_while_recording_says_what_to_do(cpu, fn, message):
    with pytest.raises(ValueError, match=message):
        tt.jit(fn)(tt.asarray(1.0))
    assert float(tt.asarray(1.0) + 1) == 2


def test_a_tensor_that_slips_out_says_so(cpu):
    leaked = []
    tt.jit(lambda x: leaked.append(x + 1))(X)
    for use in (lambda x: x + 1, lambda x: x.numpy()):
        with pytest.raises(ValueError, match="return it from the function"):
            use(leaked[0])


def test_a_failure_names_the_line_inside_and_spares_other_results(session):
    @tt.jit
    def fn(x, index):
        return x[index], x + 1, sys._getframe().f_lineno

    bad, good, line = fn(X, np.array([9]))
    with pytest.raises(IndexError, match=f"test_jit.py, line {line}"):
        bad.numpy()
    assert_same(good, X + 1)


def test_under_grad_it_runs_inline(cpu):
    assert_same(tt.grad(lambda x: tt.jit(tt.tanh)(x).sum())(X), 1 - np.tanh(X) ** 2)


def test_an_argument_that_shares_written_storage_is_checked_anew(cpu):
    state = tt.ones(3)

    @tt.jit
    def fn(x, factor):
        def loss(x):
            y = tt.sum(x * factor)
            state[:] = 5
            return y

        return tt.grad(loss)(x)

    assert fn(tt.ones(3), tt.ones(3)).tolist() == [1, 1, 1]
    with pytest.raises(ValueError, match="overwritten"):
        fn(tt.ones(3), state)


def test_temporaries_are_freed_at_their_last_use_and_the_program_with_its_function():
    def chain(x):
        for _ in range(100):
            x = x[::-1] + 1
        return x[0]

    with Server("--memory-limit=32MiB") as server, server.connect() as session:

        def used():
            session.sync()
            return server.stub.GetServerInfo(GetServerInfoRequest()).devices[0].memory_used_bytes

        x = tt.zeros(2**20)
        for _ in range(2):  # The signatures of its ops are charged too, in full from their second batch on, and stay.
            chain(x).item()
        before, fn = used(), tt.jit(chain)
        assert float(fn(x)) == 100
        assert used() > before
        del fn
        gc.collect()
        assert used() == before


def test_replacing_a_tensor_that_the_function_reads_raises(cpu):
    state = {"w": tt.ones(1)}
    with pytest.raises(ValueError, match="in place"):
        tt.jit(lambda: state.update(w=state["w"] + 1))()


def test_containers_optimizers_and_modules_are_not_frozen(cpu):
    params, w, model = {"w": tt.ones(1)}, tt.ones(1), tt.nn.Linear(1, 1, bias=False)
    optimizer = tt.optim.SGD([w], lr=1)
    fn = tt.jit(lambda x: (params["w"] * x, optimizer.step([x]), model(x)))
    x = tt.ones(1, "float32")
    fn(x)
    params["w"] = params["w"] * 2
    assert fn(x)[0].item() == 2
    model.weight = tt.zeros((1, 1), "float32")
    assert fn(x)[2].item() == 0
    optimizer = tt.optim.SGD([w], lr=0)
    fn(x)
    assert w.item() == -2


def test_a_global_named_like_an_attribute_is_no_dependency(cpu, monkeypatch):
    recordings = []
    fn = tt.jit(lambda x: recordings.append(None) or x.mean())
    for value in range(3):
        monkeypatch.setitem(globals(), "mean", value)
        fn(X)
    assert len(recordings) == 1


def test_a_jitted_forward_follows_eval(cpu):
    layer = tt.nn.Dropout()
    forward = tt.jit(layer.forward)
    forward(X)
    layer.eval()
    assert_same(forward(X), X)


def test_parameters_count_after_a_recording_with_copies(cpu):
    model = tt.nn.Linear(1, 1)
    gradient = tt.jit(tt.grad(lambda _: model(tt.ones(1, "float32")).sum()))
    gradient(model.state_dict())
    assert gradient(model.parameters())["bias"].item() == 1


@pytest.mark.parametrize("size", [3, 2**17], ids=["small", "fused"])
def test_cancel_stops_between_calls(session, size):
    first, last, x, weights = tt.zeros(size), tt.zeros(size), tt.ones((300, 2, 1)), tt.ones(4)

    @tt.jit
    def step():
        first.__iadd__(1)
        y, _ = tt.nn.rnn(x, weights, mode="rnn_tanh", hidden_size=1)
        last.__iadd__(y[-1, 0, 0] * 0 + 1)

    for round in range(5):
        step()
        session.sync()
        for _ in range(200):
            step()
        time.sleep(0.005 * (round + 2))
        session.cancel()
        assert first[0].item() == last[-1].item()
    assert first[0].item() < 5 * 201
