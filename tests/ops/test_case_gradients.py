"""Each row's gradient against central differences of its reference, and its second derivative against ours."""

import numpy as np
import pytest

import teletensor as tt
from tests.cases import TABLE
from tests.support.cases import floats
from tests.support.compare import assert_same, leaves

STEP = 1e-6


def is_inexact(x):
    return hasattr(x, "dtype") and x.dtype.kind in "fc"


def differentiable(case):
    """The samples that have float64 arrays, no narrower floats, and a float result."""
    for sample in case.samples:
        dtypes = {array.dtype.name for array in sample.arrays if is_inexact(array)}
        if "float64" in dtypes and dtypes <= {"float64", "complex128"}:
            results = leaves(sample.call(case.reference, [array.copy() for array in sample.arrays]))
            if any(map(is_inexact, results)):
                yield sample


def cases(*tests):
    chosen = [case for case in TABLE if not case.exempt.keys() & tests and any(differentiable(case))]
    return pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])


@pytest.fixture(scope="module", autouse=True)
def session(server, device):
    with server.connect(device=device) as session:
        yield session


def as_scalar(function, sample, xp):
    """A function of the sample's float64 arrays: a fixed weighted sum of all the results."""

    def scalar(variables):
        remaining = iter(variables)
        arrays = [next(remaining) if a.dtype == np.float64 else xp.asarray(a.copy()) for a in sample.arrays]
        total = 0.0
        for position, result in enumerate(filter(is_inexact, leaves(sample.call(function, arrays)))):
            parts = (xp.real(result), xp.imag(result)) if result.dtype.kind == "c" else (result,)
            for seed, part in enumerate(parts, 2 * position):
                total = total + xp.sum(part * floats(*part.shape, seed=("weights", seed)))
        return total

    return scalar


def directions(variables):
    """For each variable, a random direction in which only that one moves."""
    for moved, variable in enumerate(variables):
        direction = floats(*variable.shape, seed="direction")
        yield (
            moved,
            direction,
            *(
                [np.asarray(v + sign * STEP * direction) if i == moved else v.copy() for i, v in enumerate(variables)]
                for sign in (1, -1)
            ),
        )


@cases("gradient")
def test_gradient(case):
    for sample in differentiable(case):
        variables = [array for array in sample.arrays if array.dtype == np.float64]
        scalar = as_scalar(case.function, sample, tt)
        gradients = tt.grad(scalar)(variables)
        reference = as_scalar(case.reference, sample, np)
        for moved, direction, ahead, behind in directions(variables):
            assert gradients[moved].shape == direction.shape
            slope = (reference(ahead) - reference(behind)) / (2 * STEP)
            ours = np.sum(gradients[moved].numpy() * direction)
            assert ours == pytest.approx(slope, rel=1e-5, abs=1e-6), f"array {moved} of {sample}"
            if len(variables) > 1:  # The tape then keeps only what this one gradient needs.
                alone = tt.grad(lambda *xs, f=scalar: f(xs), moved)(*map(tt.asarray, variables))
                assert_same(alone, gradients[moved])


@cases("gradient", "second_gradient")
@pytest.mark.sweep
def test_second_gradient(case):
    for sample in list(differentiable(case))[:3]:
        variables = [array for array in sample.arrays if array.dtype == np.float64]
        scalar = as_scalar(case.function, sample, tt)

        def first(xs, scalar=scalar):
            gradients = tt.grad(lambda ys: scalar(ys) ** 2)(xs)
            return sum(tt.sum(g * floats(*g.shape, seed="second")) for g in gradients)

        gradients = tt.grad(first)(variables)
        for moved, direction, ahead, behind in directions(variables):
            slope = float(first(ahead) - first(behind)) / (2 * STEP)
            ours = np.sum(gradients[moved].numpy() * direction)
            assert ours == pytest.approx(slope, rel=1e-4, abs=1e-4), f"array {moved} of {sample}"
