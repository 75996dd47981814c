"""What the case table does not say about recurrent networks and attention."""

import numpy as np
import pytest
import torch

import teletensor as tt
from teletensor import nn
from tests.cases.sequences import network
from tests.support.cases import floats
from tests.support.compare import assert_same
from tests.support.servers import Server


def test_rnn_drops_between_layers_only_in_training(session):
    sample = network("gru", 2)

    def run(**settings):
        return [x.numpy() for x in nn.rnn(*sample.args, **sample.kwargs, **settings)]

    (y, h), (dropped_y, dropped_h) = run(), run(dropout=0.5, training=True)
    assert_same(run(dropout=0.5)[0], y)
    assert_same(dropped_h[0], h[0])
    assert dropped_y.all()
    assert not np.allclose(dropped_y, y)


def assert_gradient_with_the_same_draws(function, x):
    def loss(x):
        tt.random.seed(3)
        y = function(x)
        return tt.sum(y * floats(*y.shape))

    step = 1e-6 * floats(*x.shape, seed=1)
    slope = float(loss(x + step) - loss(x - step)) / 2
    assert np.sum(tt.grad(loss)(x).numpy() * step) == pytest.approx(slope, rel=1e-5)


def test_gradients_follow_the_dropout(session):
    sample = network("lstm", 3, 2)
    x, weights, *_ = sample.args
    settings = sample.kwargs | {"dropout": 0.4, "training": True}
    assert_gradient_with_the_same_draws(lambda weights: nn.rnn(x, weights, **settings)[0], weights)
    assert_gradient_with_the_same_draws(lambda x: nn.scaled_dot_product_attention(x, x, x, dropout_p=0.4), x)


def test_rnn_over_no_steps_passes_its_state_and_its_gradient_through(session):
    sample = network("lstm", 2, 2)
    x, weights, h0, c0 = sample.args
    total, gradient = tt.value_and_grad(lambda c: nn.rnn(x[:0], weights, h0, c, **sample.kwargs)[2].sum())(c0)
    assert_same(total, c0.sum())
    assert_same(gradient, np.ones_like(c0))


def test_rnn_has_no_second_derivative(cpu):
    sample = network("rnn_tanh")
    x, weights, _ = sample.args
    first = tt.grad(lambda weights: nn.rnn(x, weights, **sample.kwargs)[0].sum())
    with pytest.raises(ValueError, match="rnn has no second derivative"):
        tt.grad(lambda weights: first(weights).sum())(weights)


@pytest.mark.parametrize("spoiled", ["query", "key"])
def test_attention_does_not_hide_nan(session, spoiled):
    ones, nans = np.ones((1, 1, 2, 2), np.float32), np.full((1, 1, 2, 2), np.nan, np.float32)
    query, key = (nans, ones) if spoiled == "query" else (ones, nans)
    assert_same(nn.scaled_dot_product_attention(query, key, ones), nans)


X, WEIGHTS, H0 = network("gru").args
GRU = {"mode": "gru", "hidden_size": 3}
attend = nn.scaled_dot_product_attention


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: nn.rnn(X, WEIGHTS, mode="elman", hidden_size=3), ValueError, "rnn_tanh, rnn_relu, lstm, gru"),
        (lambda: nn.rnn(X, WEIGHTS[1:], **GRU), ValueError, r"must have shape \(90,\), not \(89,\)"),
        (lambda: nn.rnn(X, WEIGHTS, H0[0], **GRU), ValueError, r"h0 must have shape \(1, 2, 3\)"),
        (lambda: nn.rnn(X, WEIGHTS, H0, H0, **GRU), ValueError, "only an lstm"),
        (lambda: nn.rnn(X, WEIGHTS, **GRU, num_layers=0), ValueError, "at least 1"),
        (lambda: nn.rnn(X, WEIGHTS, **GRU, num_layers=2**60), ValueError, "flat weights"),
        (lambda: nn.rnn(X, WEIGHTS, **GRU, dropout=2), ValueError, "dropout must be from 0 to 1"),
        (lambda: attend(X, X[..., 1:], X), ValueError, "query and key"),
        (lambda: attend(X, X, X[:, 1:]), ValueError, "a row for each row of key"),
        (lambda: attend(X, X, X, np.ones((3, 3))), ValueError, "attn_mask .* does not broadcast"),
        (lambda: attend(X, X, X, np.ones((2, 2), int)), TypeError, "bool or float values in attn_mask"),
        (lambda: attend(X, X[:2], X[:2], enable_gqa=True), ValueError, "must divide"),
        (lambda: tt.grad(lambda x: attend(x, x, x[:, 1:]))(X), ValueError, "^scaled_dot_product_attention: value"),
    ],
)
def test_mistakes_raise_on_the_calling_line(cpu, call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.fixture(scope="module")
def small_server(device):
    with Server(f"--device={device}", "--memory-limit=512MiB") as server:
        yield server


LONG = 4096
LONG_ATTENTION = {
    "causal": (8, {"is_causal": True}),
    "masked, grouped": (2, {"attn_mask": np.arange(LONG)[None] % 3 > 0, "enable_gqa": True}),
    "dropout": (8, {"is_causal": True, "dropout_p": 0.1}),
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.slow] * (n != "causal")) for n in LONG_ATTENTION])
@pytest.mark.slow
def test_long_attention_trains_in_less_memory_than_its_scores_would_take(small_server, name):
    groups, settings = LONG_ATTENTION[name]
    arrays = [floats(1, heads, LONG, 64, dtype=np.float32, seed=i) for i, heads in enumerate((8, groups, groups))]
    with small_server.connect():
        total, grads = tt.value_and_grad(lambda xs: attend(*xs, **settings).sum())(arrays)
        total, grads = total.item(), [x.numpy() for x in grads]
    assert np.sum(grads[2] * arrays[2], dtype=np.float64) == pytest.approx(total, abs=0.1)  # It is linear in them.
    assert small_server.peak_resident_bytes() < 2**30
    if name != "dropout":
        theirs = [torch.tensor(array, requires_grad=True) for array in arrays]
        settings = {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in settings.items()}
        torch.nn.functional.scaled_dot_product_attention(*theirs, **settings).sum().backward()
        for ours, expected in zip(grads, theirs, strict=True):
            np.testing.assert_allclose(ours, expected.grad, rtol=1e-3, atol=1e-4)
