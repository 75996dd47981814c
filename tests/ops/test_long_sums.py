"""Sums of a million terms in single precision, against double precision. Added in sequence they are off by percents."""

import numpy as np
import pytest
import scipy.special

import teletensor as tt
from teletensor import nn
from teletensor_server.engines import prepare_engine
from teletensor_server.memory.values import from_host
from tests.support.allocations import measure
from tests.support.cases import floats
from tests.support.spy import spying

N = 2**20
SINGLE = floats(N, 2, low=0.1, high=0.101, dtype=np.float32)
X = SINGLE.astype(np.float64)


def both(function):
    """For a function of a namespace and an array."""
    return lambda x: function(tt, x), lambda: function(np, X)


def by_zeros(loss, *shape):
    """The gradient of a loss that is linear in its second argument."""
    return lambda x: tt.grad(lambda w: (loss(x, w) * x).sum())(tt.zeros(shape, tt.float32)).reshape(2)


def standardized(axis):
    return (X - X.mean(axis, keepdims=True)) / np.sqrt(X.var(axis, keepdims=True) + 1e-5)


def close_to_one(xp, x):
    """The same factors in both precisions."""
    return xp.astype(1 + (xp.astype(x, xp.float32) - 0.1005) / 128, x.dtype)


def first_row():
    return tt.zeros(N, tt.int64)


def sum_of_rows():
    return X.sum(0)


SUMS = {
    "sum": both(lambda xp, x: x.sum(0)),
    "sum with many results": both(lambda xp, x: xp.broadcast_to(x[: 2**14, :1], (2**14, 2**12 + 1)).sum(0)),
    "sum of a repeated row": both(lambda xp, x: xp.broadcast_to(x[0], (N, 2)).sum()),
    "std of a repeated column": both(lambda xp, x: xp.broadcast_to(x.reshape(-1, 1), (2 * N, 2)).std(0, ddof=1)),
    "sum with gaps": both(lambda xp, x: x.reshape(-1, 4)[::-1, :3].sum()),
    "sum of outer axes": both(lambda xp, x: x.reshape(-1, 2, 2).sum((0, 2))),
    "sum of wide rows": both(lambda xp, x: xp.broadcast_to(x[:, :1], (N, 16)).sum(0)),
    "sum of planes": both(lambda xp, x: x.reshape(-1, 2, 2**7, 2**7).sum((0, 2, 3))),
    "dot": both(lambda xp, x: x.reshape(-1) @ x.reshape(-1)),
    "mean": both(lambda xp, x: x.mean(0)),
    "std": both(lambda xp, x: x.std(0)),
    "complex var": both(lambda xp, x: (x * (1 + 1j)).var(0)),
    "moments": (lambda x: tt.moments(x, 0)[1], lambda: X.var(0)),
    "sum_sqr": (lambda x: tt.reduce(x, "sum_sqr", 0), lambda: (X * X).sum(0)),
    "prod": both(lambda xp, x: close_to_one(xp, x).prod(0)),
    "cumulative_sum": both(lambda xp, x: xp.cumulative_sum(x, axis=0)),
    "complex cumulative_sum": both(lambda xp, x: xp.cumulative_sum(x[:, 0] * 1j)),
    "cumulative_prod": both(lambda xp, x: xp.cumulative_prod(close_to_one(xp, x).T, axis=1)),
    "vector_norm": both(lambda xp, x: xp.linalg.vector_norm(x, axis=0)),
    "matrix_norm": both(lambda xp, x: xp.linalg.matrix_norm(x, ord=1)),
    "trace": both(lambda xp, x: xp.linalg.trace(xp.broadcast_to(x[: N // 2].T[:, None], (2, N // 2, N // 2)))),
    "einsum": both(lambda xp, x: xp.einsum("ij->j", x)),
    "vecdot": both(lambda xp, x: xp.vecdot(x, x, axis=0)),
    "matmul": both(lambda xp, x: x.T @ x),
    "vector times matrix": both(lambda xp, x: x[:, 0].copy() @ x),
    "logsumexp": (lambda x: tt.special.logsumexp(x, 0), lambda: scipy.special.logsumexp(X, 0)),
    "softmax": (lambda x: nn.softmax(x, 0), lambda: scipy.special.softmax(X, 0)),
    "softmax of rows": (lambda x: nn.softmax(x.T.copy()), lambda: scipy.special.softmax(X.T, 1)),
    "log_softmax": (lambda x: nn.log_softmax(x, 0), lambda: scipy.special.log_softmax(X, 0)),
    "cross_entropy": (lambda x: nn.cross_entropy(x.T, x.T), lambda: -(X * scipy.special.log_softmax(X, 0)).sum() / 2),
    "batch_norm": (lambda x: nn.batch_norm(x, None, None) + 1, lambda: standardized(0) + 1),
    "batch_norm of a view": (lambda x: nn.batch_norm(x.T[None], None, None)[0].T + 1, lambda: standardized(0) + 1),
    "layer_norm": (lambda x: nn.layer_norm(x.T, (N,)).T + 1, lambda: standardized(0) + 1),
    "batch_norm's bias": (by_zeros(lambda x, b: nn.batch_norm(x, None, None, None, b), 2), sum_of_rows),
    "layer_norm's bias": (by_zeros(lambda x, b: nn.layer_norm(x, (2,), None, b), 2), sum_of_rows),
    "embedding's weight": (by_zeros(lambda x, w: nn.embedding(first_row(), w), 1, 2), sum_of_rows),
    "conv2d's weight": (
        by_zeros(lambda x, w: nn.conv2d(tt.ones((N, 1, 1, 1), tt.float32), w)[..., 0, 0], 2, 1, 1, 1),
        sum_of_rows,
    ),
    "avg_pool2d": (
        lambda x: nn.avg_pool2d(x.reshape(1, 1024, 2048), 1024).reshape(2),
        lambda: X.reshape(1024, 2, 1024).mean((0, 2)),
    ),
    "attention": (
        lambda x: nn.scaled_dot_product_attention(0 * x[None, None, :1], x[None, None], x[None, None]).reshape(2),
        lambda: X.mean(0),
    ),
    "incr_subtensor": (lambda x: tt.indexing.incr_subtensor(0 * x[:1], x)[first_row()][0], sum_of_rows),
    "bincount": (lambda x: tt.bincount(first_row(), x[:, 0]).astype(tt.float32), lambda: X[:, :1].sum(0)),
    "histogram": (lambda x: tt.histogram(x, 1, (0, 1), weights=x)[0], lambda: X.sum()[None]),
}


@pytest.mark.parametrize("name", SUMS)
@pytest.mark.sweep
def test_a_long_sum_is_accurate(session, name):
    function, reference = SUMS[name]
    actual = function(tt.asarray(SINGLE)).numpy()
    assert actual.dtype in (np.float32, np.complex64)
    np.testing.assert_allclose(actual, reference(), rtol=2e-5)


@pytest.mark.parametrize("half", [tt.float16, tt.bfloat16])
@pytest.mark.sweep
def test_halves_are_off_by_their_last_rounding_alone(session, half):
    x = np.resize(np.array([0.1, 0.1, 0.9, 0.9], half), (16 * N, 2))
    assert tt.asarray(x).std(0).tolist() == x[:2].astype(np.float64).std(0).astype(half).tolist()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in SUMS if name not in ("sum with many results", "trace")])
def test_accuracy_is_charged_for(session, device, name):
    """The two that are left out repeat their operand too often to be spelled out."""
    with spying() as calls:
        SUMS[name][0](tt.asarray(SINGLE))
    for call in calls:
        usage = measure(prepare_engine(device, 1)(), call.op, call.operands, call.attrs, from_host)
        assert usage.allocated <= usage.charged + 400 * 2**10, call.op
