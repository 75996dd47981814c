"""Generators draw NumPy's distributions, on the server."""

import inspect
import pickle

import numpy as np
import pytest
import scipy.stats

import teletensor as tt

SIZE = 4000
PARAMETERS = {
    **dict.fromkeys(["random", "standard_cauchy", "standard_exponential", "standard_normal"], ()),
    **dict.fromkeys(["chisquare", "exponential", "pareto", "poisson", "power", "rayleigh"], (2.5,)),
    **dict.fromkeys(["standard_gamma", "standard_t", "weibull", "zipf"], (2.5,)),
    **dict.fromkeys(["beta", "f", "gamma", "gumbel", "laplace", "logistic", "lognormal", "normal"], (1.5, 3)),
    **dict.fromkeys(["noncentral_chisquare", "uniform", "vonmises", "wald"], (1.5, 3)),
    **dict.fromkeys(["geometric", "logseries"], (0.4,)),
    **dict.fromkeys(["binomial", "negative_binomial"], (9, 0.3)),
    **dict.fromkeys(["hypergeometric"], (9, 5, 4)),
    **dict.fromkeys(["noncentral_f", "triangular"], (2, 3, 7)),
    "integers": (-3, 4),
    "choice": ([3, 5, 9],),
    "dirichlet": ([1, 2, 5],),
    "multinomial": (9, [0.2, 0.5, 0.3]),
    "multivariate_hypergeometric": ([4, 9, 2], 6),
    "multivariate_normal": ([1, -2], [[2, -1], [-1, 3]]),
}


@pytest.fixture(scope="module", autouse=True)
def shared(server, device):
    with server.connect(device=device) as session:
        yield session


def assert_alike(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    for a, b in zip(ours.reshape(SIZE, -1).T, theirs.reshape(SIZE, -1).T, strict=True):
        assert scipy.stats.ks_2samp(a, b, method="asymp").pvalue > 1e-5


def test_a_generator_has_numpys_methods_and_parameters():
    for name in {name for name in dir(np.random.Generator) if name[0] != "_"} - {"bit_generator"}:
        first_line = getattr(np.random.Generator, name).__doc__.strip().partition(")\n")[0]
        for parameter in list(inspect.signature(getattr(tt.random.Generator, name)).parameters)[1:]:
            assert parameter in first_line or parameter in getattr(np.random.Generator, name).__doc__, name
        assert name in {*PARAMETERS, "bytes", "permutation", "permuted", "shuffle", "spawn"}


@pytest.mark.parametrize("name", PARAMETERS)
def test_each_distribution_is_numpys(shared, name):
    theirs = getattr(np.random.default_rng(0), name)(*PARAMETERS[name], size=SIZE)
    draw, before = getattr(tt.random.default_rng(1), name), shared.stats().round_trips
    tensors = [x if name.startswith("multivariate_h") and x == 6 else tt.asarray(x) for x in PARAMETERS[name]]
    drawn = [draw(*PARAMETERS[name], size=SIZE), draw(*tensors, size=SIZE)]
    assert shared.stats().round_trips == before or name == "multivariate_normal"
    if name not in ("integers", "multivariate_hypergeometric"):
        tt.random.seed(2)
        drawn.append(getattr(tt.random, name)(*PARAMETERS[name], size=SIZE))
    for ours in tt.fetch(drawn):
        assert_alike(ours, theirs)
    assert draw(*PARAMETERS[name]).shape == theirs.shape[1:] and draw(*PARAMETERS[name], size=0).numpy().size == 0


def test_a_seed_repeats_whatever_else_is_drawn():
    first, second = tt.random.default_rng(7), tt.random.default_rng([7])
    a, b = first.random(4), first.random(4)
    tt.random.rand(3)
    copy = pickle.loads(pickle.dumps(second))
    assert a.tolist() == second.random(4).tolist() == copy.random(4).tolist() != b.tolist()
    others = [*first.spawn(2), tt.random.default_rng(8), tt.random.default_rng(), tt.random.RandomState(9)]
    assert len({float(x.random()) for x in others} | {float(a[0])}) == 6


def test_a_recorded_function_draws_anew_and_repeats_with_its_seed():
    def three_runs():
        rng = tt.random.default_rng(3)
        draw = tt.jit(lambda: rng.normal(size=2) + rng.poisson(3.0))
        return [draw().tolist() for _ in range(3)]

    runs = three_runs()
    assert runs == three_runs() and len(set(map(tuple, runs))) == 3


def test_gradients_reach_the_parameters_of_a_normal():
    by_loc, by_scale = tt.grad(lambda *p: tt.random.default_rng(0).normal(*p, 5).sum(), (0, 1))(
        tt.asarray(1.0), tt.asarray(2.0)
    )
    assert float(by_loc) == 5 and float(by_scale) == pytest.approx(
        float(tt.random.default_rng(0).standard_normal(5).sum())
    )


def test_orders_and_choices():
    rng, grid = tt.random.default_rng(0), np.arange(600).reshape(20, 30)
    rng.shuffle(shuffled := tt.asarray(grid), axis=1)
    whole, each, flat = tt.fetch([shuffled, rng.permuted(grid, axis=1), tt.random.permutation(grid.ravel())])
    assert (
        np.array_equal(np.sort(whole), grid) and np.array_equal(np.sort(each), grid) and sorted(flat) == [*range(600)]
    )
    assert (
        len({tuple(row % 30) for row in whole}) == 1
        and (whole != grid).any()
        and len({tuple(r % 30) for r in each}) == 20
    )
    assert sorted(rng.choice(50, 50, replace=False).tolist()) == sorted(rng.permutation(50).tolist()) == [*range(50)]
    assert len(set(rng.choice(10**12, 5, replace=False).tolist())) == 5 and rng.choice(grid, (2, 3), axis=1).shape == (
        20,
        2,
        3,
    )
    weights = [0.7, 0, 0.3]
    assert_alike(tt.random.choice(3, SIZE, p=weights).numpy(), np.random.default_rng(0).choice(3, SIZE, p=weights))
    assert set(rng.integers(0, [1, 2], (99, 2), np.int8, endpoint=True).numpy()[:, 1]) == {0, 1, 2}
    assert (tt.random.randn(2, 3).shape, set(tt.random.randint(2, size=99).tolist()), len(rng.bytes(3))) == (
        (2, 3),
        {0, 1},
        3,
    )


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, wrap: rng.normal(0, wrap(-1.0)),
        lambda rng, wrap: rng.uniform(wrap(2.0), 1),
        lambda rng, wrap: rng.gamma(wrap(-1.0)),
        lambda rng, wrap: rng.integers(wrap(3), 3),
        lambda rng, wrap: rng.poisson(wrap([1.0, 2.0]), size=3),
        lambda rng, wrap: rng.normal(wrap([1.0, 2.0]), size=1),
        lambda rng, wrap: rng.choice(2, p=wrap([0.5, 0.6])),
        lambda rng, wrap: rng.choice(wrap([1, 2]), 3, replace=False),
        lambda rng, wrap: rng.multivariate_normal([0, 0], wrap([[1, 2], [2, 1]]), check_valid="raise"),
    ],
)
def test_what_numpy_refuses_is_refused(draw):
    for library, wrap in ((np, np.asarray), (tt, tt.asarray), (tt, lambda x: x)):
        with pytest.raises(ValueError):
            np.asarray(draw(library.random.default_rng(0), wrap))
