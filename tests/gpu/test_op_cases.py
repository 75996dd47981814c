"""Each row of the case table on a GPU: its values and gradients, and how often the host waits for them."""

import numpy as np
import pytest

import teletensor as tt
from tests.cases import TABLE
from tests.ops.test_case_gradients import as_scalar, differentiable
from tests.ops.test_cases import assert_all_same, expect, finish, noting
from tests.support.compare import assert_same
from tests.support.gpu.budgets import BUDGETS


@pytest.fixture(scope="module", autouse=True)
def session(gpus):
    with gpus.connect(device="cuda:0") as session:
        yield session


def run_samples(case, session, watching):
    for sample in case.samples if "values" not in case.exempt else ():
        tensors = [tt.asarray(array) for array in sample.arrays]
        with noting(sample):
            with watching("wait") as waits:
                results = sample.call(case.function, tensors)
            assert_all_same(case, finish(case, results, tensors), expect(case, sample, sample.arrays), session)
        yield waits


def run_gradient(case, session, watching):
    for sample in list(differentiable(case))[:1] if "gradient" not in case.exempt else ():
        variables = [array for array in sample.arrays if array.dtype == np.float64]
        gradient, tensors = tt.grad(as_scalar(case.function, sample, tt)), [*map(tt.asarray, variables)]
        with watching("wait") as waits:
            found = gradient(tensors)
        with tt.connect(session.address, device="cpu"):
            expected = [x.numpy() for x in gradient(variables)]
        for ours, theirs in zip(found, expected, strict=True):
            assert_same(ours, theirs, 100 * case.tolerance)
        yield waits


@pytest.mark.parametrize("case", TABLE, ids=[case.name for case in TABLE])
@pytest.mark.sweep
def test_values_and_waits(case, session, watching):
    worst = [max(run(case, session, watching), key=len, default=[]) for run in (run_samples, run_gradient)]
    places = [(wait["why"], wait["at"]) for waits in worst for wait in waits]
    assert tuple(map(len, worst)) == BUDGETS.get(case.name, (0, 0)), places


def test_every_budget_is_of_a_row():
    assert BUDGETS.keys() <= {case.name for case in TABLE}
