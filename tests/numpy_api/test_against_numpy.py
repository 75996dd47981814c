"""Each of NumPy's functions gives for tensors what it gives for arrays, and downloads nothing.

`TEST_NUMPY_EXAMPLES=200` draws more inputs.
"""

import os
import warnings
from operator import attrgetter

import numpy as np
import pytest

import teletensor as tt
import tests.numpy_api.cases  # noqa: F401
from tests.numpy_api.drawing import CASES, Draw, Host

EXAMPLES = int(os.environ.get("TEST_NUMPY_EXAMPLES", "8"))
REFUSALS = (ValueError, TypeError, IndexError, ArithmeticError, np.linalg.LinAlgError)


@pytest.fixture(scope="module")
def shared(server, device):
    with pytest.MonkeyPatch.context() as patch, server.connect(device=device) as session:
        patch.setenv("TELETENSOR_FALLBACK", "raise")
        yield session


def mapped(function, item):
    if isinstance(item, Host):
        return item.array.copy()
    if isinstance(item, dict):
        return {key: mapped(function, value) for key, value in item.items()}
    if type(item) in (list, tuple):
        return type(item)(mapped(function, part) for part in item)
    return function(item) if isinstance(item, np.ndarray) else item


def find(library, name):
    """`ndarray.sum` is a method or an attribute of the first argument."""
    if not name.startswith("ndarray."):
        return attrgetter(name)(library)

    def member(x, *args, **kwargs):
        found = getattr(x, name.removeprefix("ndarray."))
        return found(*args, **kwargs) if callable(found) else found

    return member


def assert_agree(actual, expected, tolerance, lacks):
    if isinstance(expected, dict):
        actual, expected = list(actual.values()), list(expected.values())
    if isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_agree(*pair, tolerance, lacks)
    elif not isinstance(expected, np.ndarray | np.generic):
        assert actual == (
            pytest.approx(expected, 1e-9 * tolerance, nan_ok=True) if type(expected) is float else expected
        )
    else:
        actual = np.asarray(actual)
        assert actual.shape == expected.shape
        if expected.dtype in lacks:  # The device has signed integers in their place.
            actual = actual.astype(expected.dtype)
        assert actual.dtype == expected.dtype
        if expected.dtype.kind in "fc":
            close = tolerance * 30 * float(np.finfo(expected.dtype).eps) ** 0.9
            np.testing.assert_allclose(actual, expected, rtol=close, atol=close)
        else:
            np.testing.assert_array_equal(actual, expected)


def is_remote(result):
    if isinstance(result, list | tuple):
        return all(map(is_remote, result))
    return not isinstance(result, np.ndarray | np.generic)


def check(name, case, number, lacks):
    """Returns whether NumPy had an answer. Odd examples go through NumPy's own function, even ones through ours."""
    given = tuple(case.make(Draw(name, number)))
    theirs, ours = mapped(np.copy, given), mapped(tt.asarray, given)
    function = find(np if number % 2 and "Tensor" in str(mapped(lambda _: "Tensor", given)) else tt, name)
    try:
        with np.errstate(all="ignore"):
            expected = find(np, name)(*theirs[0], **theirs[1])
    except REFUSALS:
        with pytest.raises(REFUSALS) as caught:
            tt.fetch([function(*ours[0], **ours[1]), ours])
        assert "TELETENSOR_FALLBACK" not in str(caught.value)
        return False
    result = function(*ours[0], **ours[1])
    assert case.on_host or is_remote(result)
    actual, after = tt.fetch([result, ours])
    if case.canonical:
        actual, expected = (case.canonical(x, *theirs[0], **theirs[1]) for x in (actual, expected))
    assert_agree(actual, expected, case.tolerance, lacks)
    assert_agree(mapped(np.asarray, after), mapped(np.asarray, theirs), case.tolerance, lacks)
    return True


@pytest.mark.parametrize("name", sorted(CASES))
@pytest.mark.sweep
def test_it_agrees_with_numpy(shared, name):
    has = tt.__array_namespace_info__().dtypes(device=shared.device()).values()
    lacks = {np.dtype(code) for code in ("u2", "u4", "u8")} - set(has)
    for case in CASES[name]:
        answered = 0
        for number in range(EXAMPLES):
            try:
                with warnings.catch_warnings(action="ignore"):
                    answered += check(name, case, number, lacks)
            except (Exception, pytest.fail.Exception) as error:
                error.add_note(f"example {number}: {case.make(Draw(name, number))}")
                raise
        assert answered >= EXAMPLES // 4, "NumPy refuses too many of the examples"
