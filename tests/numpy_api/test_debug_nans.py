"""`debug_nans` raises for one of NumPy's functions just when NumPy's own result has a NaN that its arguments lacked."""

import contextlib

import numpy as np
import pytest

import teletensor as tt
from tests.numpy_api.test_against_numpy import CASES, REFUSALS, Draw, find, mapped

NOT_COMPUTED = {"empty", "empty_like", "frombuffer", "genfromtxt", "loadtxt"}
NUMPY_SKIPS_ZERO_TIMES_INFINITY = {"ndarray.dot"}
WRITES_A_NAN_FOR_TOO_FEW_VALUES = {"nanstd", "nanvar", "std", "var"}


def without_nans(array):
    return np.where(np.isnan(array), 0, array) if array.dtype.kind in "fc" else array.copy()


def has_nan(x):
    if isinstance(x, list | tuple | dict):
        return any(map(has_nan, x.values() if isinstance(x, dict) else x))
    return isinstance(x, float | complex | np.ndarray | np.generic) and bool(np.any(x != x))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_it_raises_where_numpy_makes_a_nan(cpu):
    made, wrong = 0, set()
    for name in CASES.keys() - NOT_COMPUTED - NUMPY_SKIPS_ZERO_TIMES_INFINITY:
        for case, number in ((case, number) for case in CASES[name] for number in range(12)):
            given = mapped(without_nans, tuple(case.make(Draw(name, number))))
            theirs, ours, raised = mapped(np.copy, given), mapped(tt.asarray, given), True
            try:
                expected = has_nan([find(np, name)(*theirs[0], **theirs[1]), theirs])
            except REFUSALS:
                continue
            if has_nan(given):
                continue
            with contextlib.suppress(FloatingPointError):
                with tt.debug_nans():
                    _result = find(tt, name)(*ours[0], **ours[1])
                raised = False
            made += expected
            if raised != expected and (raised or name not in WRITES_A_NAN_FOR_TOO_FEW_VALUES):
                wrong.add((name, number, raised))
    assert made > 100 and wrong == set()
