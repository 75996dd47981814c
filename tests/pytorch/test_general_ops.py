"""What OpInfo's samples leave out: bad arguments, edge values, draws, and that nothing waits."""

import functools
import math

import pytest
import torch

from tests.support.opinfo.comparison import same_distribution

NAN, INF = math.nan, math.inf
EDGES = torch.tensor([NAN, -INF, -2.5, -1, -0.0, 0, 1e-40, 0.5, 1, 2, 3e38, INF])
INTEGERS = torch.tensor([-7, -2, -1, 1, 2, 3, 12])

BY_INDEX = {
    "gather": lambda x, i: x.gather(0, i),
    "index_select": lambda x, i: x.index_select(0, i),
    "scatter": lambda x, i: x.scatter(0, i, 2.0),
    "scatter_add_": lambda x, i: x.clone().scatter_add_(0, i, x),
    "scatter_reduce": lambda x, i: x.scatter_reduce(0, i, x, "amax"),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
    "index_fill": lambda x, i: x.index_fill(0, i, 7),
    "index_put": lambda x, i: x.index_put((i,), x[:2], accumulate=True),
    "take": lambda x, i: x.take(i),
    "put": lambda x, i: x.put(i, x[:2]),
    "searchsorted": lambda x, i: torch.searchsorted(x[:2], x, sorter=i),
}


def assert_same(function, place, *tensors):
    expected, actual = function(*tensors), function(*(x.to(place) for x in tensors))
    torch.testing.assert_close(actual, expected, equal_nan=True, check_device=False)


@pytest.mark.parametrize("name", BY_INDEX)
def test_an_index_is_refused_where_pytorch_refuses_it(name, place):
    x = torch.arange(4.0)
    for index in (-(2**62), -5, -1, 1, 4, 2**62):
        indices = torch.tensor([0, index])
        try:
            BY_INDEX[name](x, indices)
        except (IndexError, RuntimeError):
            with pytest.raises(IndexError, match=f"index {index} is out of range"):
                BY_INDEX[name](x.to(place), indices.to(place)).cpu()
        else:
            assert_same(BY_INDEX[name], place, x, indices)


BAD_VALUES = {
    "ZeroDivisionError": lambda x: x.long() // x.long(),
    "probability tensor": lambda x: torch.multinomial(x - 1, 1),
    "repeats can not be negative": lambda x: torch.repeat_interleave(x.long() - 1, output_size=9),
    "output_size": lambda x: torch.repeat_interleave(x.long(), output_size=2),
    "fewer elements": lambda x: x.masked_scatter(x > 0, x[:2]),
    "not finite": lambda x: torch.histc(1 / x),
}


@pytest.mark.parametrize("words", BAD_VALUES)
def test_bad_values_are_refused_without_a_wait(words, session, place):
    with pytest.raises(RuntimeError):
        BAD_VALUES[words](torch.arange(4.0))
    x, trips = torch.arange(4.0, device=place), session.stats().round_trips
    result = BAD_VALUES[words](x)
    assert session._link.round_trips == trips
    with pytest.raises(RuntimeError, match=words):
        result.cpu()


def test_a_failed_assertion_is_raised_by_the_next_wait(place):
    torch._assert_async(torch.ones((), device=place), "holds")
    torch.teletensor.synchronize(place)
    torch._assert_async(torch.zeros((), device=place), "does not hold")
    with pytest.raises(ValueError, match="does not hold"):
        torch.teletensor.synchronize(place)


BAD_CALLS = {
    "mm of vectors": lambda x: torch.mm(x[0], x[0]),
    "bmm that would broadcast": lambda x: torch.bmm(x[None], x.expand(2, 3, 3)),
    "mixed dtypes": lambda x: x @ x.double(),
    "a float into integers": lambda x: x.long().mul_(0.5),
    "growing in place": lambda x: x[0].add_(x),
    "a mask of floats": lambda x: x.masked_fill(x, 1),
    "a negative power of integers": lambda x: x.long() ** -1,
    "division by the number zero": lambda x: x.long() % 0,
    "an index larger than the source": lambda x: x.scatter(0, x.long(), x[:2]),
    "a singular matrix": lambda x: torch.linalg.inv(x),
    "an indefinite matrix": lambda x: torch.linalg.cholesky(-x),
    "too large a k": lambda x: x.topk(4),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_bad_calls_raise_what_pytorch_raises(name, place):
    with pytest.raises(RuntimeError) as theirs:
        BAD_CALLS[name](torch.ones(3, 3))
    with pytest.raises(theirs.type):
        BAD_CALLS[name](torch.ones(3, 3, device=place))


def test_functions_of_one_edge_value(place):
    for name in [
        "sign",
        "angle",
        "frac",
        "frexp",
        "exp2",
        "digamma",
        "lgamma",
        "erfinv",
        "nan_to_num",
        "logit",
        "sinc",
        "i0",
        "round",
        "sort",
    ]:
        assert_same(getattr(torch, name), place, EDGES)
    for name in ["erfcx", "ndtri", "log_ndtr", "i0e", "i1e", "entr", "spherical_bessel_j0"]:
        assert_same(getattr(torch.special, name), place, EDGES)
    for exponent in (-2, -1, -0.5, 0, 0.5, 1.5, 3):
        assert_same(lambda x, exponent=exponent: x**exponent, place, EDGES)


def test_functions_of_two_edge_values(place):
    moderate = EDGES[(EDGES != 1e-40) & (EDGES != 3e38)]  # The CPU's vector code overflows in their quotients.
    for name in [
        "fmod",
        "remainder",
        "floor_divide",
        "pow",
        "fmax",
        "fmin",
        "maximum",
        "xlogy",
        "logaddexp",
        "copysign",
        "clamp_min",
        "complex",
    ]:
        assert_same(getattr(torch, name), place, moderate[:, None], moderate)
    for name in ["fmod", "remainder", "floor_divide", "pow", "gcd", "lcm"]:
        assert_same(getattr(torch, name), place, INTEGERS[:, None], INTEGERS)


def test_ranks_and_scans_with_ties_and_nan(place):
    x = torch.tensor([[2, 1, 2, 0, 1, 2, -INF], [1, NAN, 3, NAN, 0, 3, INF]])
    for name in ("cummax", "cummin", "logcumsumexp", "max", "argmin"):
        assert_same(lambda x, name=name: getattr(torch, name)(x, 1), place, x)
    for name in ("median", "nanmedian"):
        assert_same(lambda x, name=name: getattr(torch, name)(x, 1).values, place, x)
    assert_same(lambda x: x.sort(stable=True, descending=True), place, x)
    assert_same(lambda x: x.topk(6, largest=False).values, place, x)


def test_factorisations_report_which_matrix_failed_without_a_wait(session, place):
    batch = torch.stack([torch.eye(3), torch.diag(torch.tensor([1.0, 0, 1])), torch.diag(torch.tensor([1.0, 1, 0]))])
    ours, trips = batch.to(place), session.stats().round_trips
    functions = (torch.linalg.cholesky_ex, torch.linalg.inv_ex, torch.linalg.lu_factor_ex)
    failures = [function(ours).info for function in functions]
    assert session.stats().round_trips == trips
    assert [x.tolist() for x in failures] == [function(batch).info.tolist() for function in functions]


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_larger_systems(dtype, place):
    a, b = (torch.randn(2, 67, n, dtype=dtype, generator=torch.Generator().manual_seed(n)) for n in (67, 3))
    assert_same(torch.linalg.solve, place, a, b)
    assert_same(lambda a, b: torch.linalg.solve(a, b.mT, left=False), place, a, b)
    assert_same(lambda a, b: torch.cholesky_solve(b, torch.linalg.cholesky(a @ a.mH, upper=True), True), place, a, b)
    assert_same(torch.linalg.householder_product, place, *torch.geqrf(a))
    assert_same(torch.linalg.matrix_exp, place, a)
    assert_same(torch.linalg.slogdet, place, a)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_gradients_that_reuse_the_factors_in_either_layout(dtype, place):
    def gradients(a):
        a = a.detach().requires_grad_()
        results = torch.linalg.det(a), torch.linalg.slogdet(a)[1], torch.linalg.solve(a, a.detach()[0, 0])
        return [torch.autograd.grad(result.real.sum(), a) for result in results]

    a = torch.randn(2, 4, 4, dtype=dtype, generator=torch.Generator().manual_seed(0))
    for matrices in (a, a.mT, a[:1], a.mH, a[:, 1:, 1:]):
        assert_same(gradients, place, matrices)


@pytest.mark.parametrize(("count", "replacement"), [(1, False), (2, False), (3, True)])
def test_multinomial_follows_its_weights(count, replacement, place):
    weights = torch.tensor([0, 5, 1, 0, 2.0, 0]).expand(4000, -1)
    ours, theirs = (torch.multinomial(x, count, replacement).cpu() for x in (weights.to(place), weights))
    assert set(ours.flatten().tolist()) == {1, 2, 4}
    same_distribution([ours.unbind(1)], [theirs.unbind(1)])


def test_an_op_that_falls_back_takes_a_number_for_a_tensor(place, monkeypatch, recwarn):
    monkeypatch.setenv("TELETENSOR_FALLBACK", "warn")
    assert_same(lambda x: torch.special.zeta(x, 2.5), place, torch.tensor([2.0, 3.5]))


def test_a_tensor_like_one_of_ours_can_be_made_on_the_cpu(place):
    x = torch.ones(2, 3, device=place).T
    made = [torch.zeros_like(x, device="cpu"), torch.full_like(x, 7, device="cpu"), x.new_ones(2, device="cpu")]
    assert [(t.device.type, t.stride(), t.sum().item()) for t in made] == [
        ("cpu", (1, 3), 0),
        ("cpu", (1, 3), 42),
        ("cpu", (1,), 2),
    ]


def test_numbers_that_change_are_not_replayed(place):
    x = torch.tensor([[-3.0, 4], [9, 0.5]])
    for number in (3.5, 4.5, 0, 1, 2, -6, 7):
        for function in (
            lambda x, n: x.add(5.5, alpha=n),
            lambda x, n: x.clone().addcdiv_(x, x + 1, value=n),
            lambda x, n: x.masked_fill(x > 1, n),
            lambda x, n: x.clamp(max=n),
            lambda x, n: x.fmod(n + 10),
            lambda x, n: torch.full_like(x, n),
            lambda x, n: torch.nn.functional.pad(x, (1, 0), value=n),
            lambda x, n: x.lerp(-x, n / 8),
        ):
            assert_same(functools.partial(function, n=number), place, x)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize(("op", "ranks"), [(torch.addmv, (2, 1)), (torch.addmm, (2, 2)), (torch.baddbmm, (3, 3))])
def test_a_product_of_halves_is_not_rounded_before_its_bias_is_added(place, op, ranks, dtype):
    step = torch.finfo(dtype).eps
    x1, x2 = (torch.full((1,) * rank, 1 + step, dtype=dtype).to(place) for rank in ranks)
    bias, poisoned = (torch.tensor(value, dtype=dtype).to(place) for value in (1 + 2 * step, NAN))
    assert op(-bias, x1, x2).item() == step**2
    assert op(bias, x1, x2, beta=-4, alpha=4).item() == 4 * step**2
    assert op(poisoned, x1, x2, beta=0).item() == 1 + 2 * step
    with pytest.raises(RuntimeError, match="shape"):
        op(bias.expand(2), x1, x2)
