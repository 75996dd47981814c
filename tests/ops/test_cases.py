"""The generic tests that every row of the case table goes through, on every device."""

import contextlib
import re
import warnings

import numpy as np
import pytest

import teletensor as tt
from teletensor_protocol import codec, ops
from teletensor_protocol.v1 import service_pb2 as pb
from tests.cases import TABLE
from tests.support import refusals
from tests.support.compare import assert_same, leaves, to_numpy
from tests.support.spy import spying


def each_case(test, applies=lambda case: True):
    name = test.__name__.removeprefix("test_")
    cases = [case for case in TABLE if name not in case.exempt and applies(case)]
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])(test)


def each_case_with_arrays(test):
    return each_case(test, lambda case: any(sample.arrays for sample in case.samples))


@pytest.fixture(scope="module", autouse=True)
def session(server, device):
    """One session for the module, since there are thousands of tests."""
    with server.connect(device=device) as session:
        yield session


@contextlib.contextmanager
def noting(*what):
    try:
        yield
    except Exception as error:
        error.add_note(f"for {' '.join(map(str, what))}")
        raise


def expect(case, sample, arrays):
    """The reference's results, then its arguments, which it may have changed."""
    copies = [array.copy() for array in arrays]
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return finish(case, sample.call(case.reference, copies), copies)


def compute(case, sample, arrays, upload=tt.asarray):
    """Our results, then the arguments as they are afterwards."""
    tensors = [upload(array) for array in arrays]
    return finish(case, sample.call(case.function, tensors), tensors)


def finish(case, results, arguments):
    results = [to_numpy(result) for result in leaves(results)]
    return [*(case.canonical(results) if case.canonical else results), *map(to_numpy, arguments)]


def assert_all_same(case, actual, expected, session, tolerance=1):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        # A device without uint64 sums unsigned integers in int64.
        narrowed = theirs.dtype == np.uint64 and theirs.dtype not in session.device()._dtypes
        assert_same(ours, theirs.astype(np.int64) if narrowed else theirs, case.tolerance * tolerance)


@each_case
def test_values(case, session):
    """Shapes and dtypes are those that the client predicts, so this checks the rule too."""
    for sample in case.samples:
        with noting(sample):
            actual = compute(case, sample, sample.arrays)
            assert_all_same(case, actual, expect(case, sample, sample.arrays), session)


def column_major(array):
    return tt.asarray(array.T.copy()).T


def backwards_with_gaps(array):
    if not array.ndim:
        return tt.asarray(np.stack([np.zeros_like(array), array]))[1, ...]
    index = (slice(None, None, -2),) * array.ndim
    wide = np.zeros([2 * length for length in array.shape], array.dtype)
    wide[index] = array
    return tt.asarray(wide)[index]


@each_case_with_arrays
@pytest.mark.sweep
def test_layouts(case, session):
    for sample in case.samples:
        expected = expect(case, sample, sample.arrays)
        for layout in (column_major, backwards_with_gaps):
            with noting(sample, layout.__name__):
                assert_all_same(case, compute(case, sample, sample.arrays, layout), expected, session)


def outcome(function, *args):
    """The results, or a clear error."""
    try:
        return function(*args)
    except tt.errors.InternalError:
        raise
    except tt.Error as error:
        return error


def assert_same_on_cpu(case, sample, arrays, session):
    """The same results, or the same kind of clear error, as on the NumPy engine."""
    here = outcome(compute, case, sample, arrays)
    if session.device().name == "cpu":
        return here
    there = outcome(compute, case, sample, arrays, lambda array: tt.asarray(array, device="cpu"))
    if isinstance(here, tt.Error) or isinstance(there, tt.Error):
        assert type(here) is type(there)
    else:
        assert_all_same(case, here, there, session)
    return here


def assert_agrees(case, variants, listed, session):
    """Whatever the reference takes gives the same results here, or a refusal that is listed."""
    listed = {refusal for refusal in listed if case.name in refusal.cases.split()}
    met = set()
    for sample, arrays in variants:
        with noting(sample, arrays):
            actual = assert_same_on_cpu(case, sample, arrays, session)
            try:
                expected = expect(case, sample, arrays)
            except Exception:
                continue
            if not isinstance(actual, tt.Error):
                assert_all_same(case, actual, expected, session)
            elif matching := {refusal for refusal in listed if re.search(refusal.words, str(actual))}:
                met |= matching
            else:
                raise AssertionError("the reference does not refuse this") from actual
    assert met == listed, "a listed refusal is no longer made"


def emptied_variants(sample):
    """All the arrays 0-d, and then the axes of each length emptied."""
    yield [np.asarray(array.flat[0]) if array.size else array for array in sample.arrays]
    for length in {length for array in sample.arrays for length in array.shape}:
        yield [array[(*(slice(0 if n == length else None) for n in array.shape), ...)] for array in sample.arrays]


@each_case_with_arrays
@pytest.mark.sweep
def test_empty_and_0d(case, session):
    variants = [(sample, arrays) for sample in case.samples for arrays in emptied_variants(sample)]
    assert_agrees(case, variants, refusals.OF_EMPTY_AND_0D, session)


def test_listed_refusals_are_of_rows_that_run():
    for test, listed in (("empty_and_0d", refusals.OF_EMPTY_AND_0D), ("extremes_agree", refusals.OF_EXTREMES)):
        running = {case.name for case in TABLE if test not in case.exempt}
        assert {name for refusal in listed for name in refusal.cases.split()} <= running


def spiked(array, start):
    """The array with the extreme values of its dtype in some places."""
    if array.dtype.kind in "iu":
        extremes = [np.iinfo(array.dtype).min, np.iinfo(array.dtype).max, 0, np.array(-1).astype(array.dtype)]
    else:
        extremes = [np.nan, np.inf, -np.inf, 0.0] if array.dtype.kind == "f" else []
    array = array.copy()
    for place, value in zip(range(start, array.size, 2), extremes[start:] + extremes[:start], strict=False):
        array.flat[place] = value
    return array


def one_of_each_dtype(samples):
    """The first sample of each combination of dtypes and keywords."""
    keys = [(*(array.dtype for array in sample.arrays), len(sample.args), *sample.kwargs) for sample in samples]
    return [samples[keys.index(key)] for key in dict.fromkeys(keys)]


def spiked_variants(sample):
    """Each array alone, in two ways, and then all of them."""
    for position, array in enumerate(sample.arrays):
        for start in (0, 1):
            yield [*sample.arrays[:position], spiked(array, start), *sample.arrays[position + 1 :]]
    if len(sample.arrays) > 1:
        yield [spiked(array, 0) for array in sample.arrays]


@each_case_with_arrays
@pytest.mark.sweep
def test_extremes_agree(case, session):
    variants = [(sample, arrays) for sample in one_of_each_dtype(case.samples) for arrays in spiked_variants(sample)]
    assert_agrees(case, variants, refusals.OF_EXTREMES, session)


@pytest.mark.parametrize("case", [c for c in TABLE if "extremes_agree" in c.exempt], ids=lambda case: case.name)
def test_extremes_do_no_harm(case, session):
    """For functions whose results on such values are not defined: a result or a clear error, and a live server."""
    for sample in case.samples:
        for arrays in spiked_variants(sample):
            with noting(sample, arrays):
                outcome(compute, case, sample, arrays)
    assert int(tt.asarray(1) + 1) == 2


def has_float64(sample):
    return any(array.dtype == np.float64 for array in sample.arrays)


def each_case_with_floats(test):
    return each_case(test, lambda case: any(map(has_float64, case.samples)))


def with_floats_as(dtype, arrays):
    return [array.astype(dtype) if array.dtype == np.float64 else array for array in arrays]


def dtypes_in_half_precision(case, sample, half):
    """A result whose dtype follows the operands' from float64 to float32 follows them on to `half`.

    Any other has the dtype that it has for float32, which is complex, or that of another operand.
    """
    doubles, singles = (expect(case, sample, with_floats_as(wide, sample.arrays)) for wide in (np.float64, np.float32))
    return [
        half if (x.dtype, y.dtype) == (np.float64, np.float32) else y.dtype
        for x, y in zip(doubles, singles, strict=True)
    ]


@each_case_with_floats
def test_half_precision(case, session):
    for sample in list(filter(has_float64, case.samples))[:2]:
        for half in (tt.float16, tt.bfloat16):
            rounded = with_floats_as(half, sample.arrays)
            exact = [array.astype(np.float64) if array.dtype == half else array for array in rounded]
            with noting(sample, half):
                actual = compute(case, sample, rounded)
                first, *rest = dtypes_in_half_precision(case, sample, half)
                assert [ours.dtype for ours in actual] == [case.half_as or first, *rest]
                for ours, theirs in zip(actual, expect(case, sample, exact), strict=True):
                    loose = 1 if ours.dtype == half else 1e3
                    assert_same(ours, theirs, case.tolerance * loose, check_dtype=False)


@each_case
@pytest.mark.sweep
def test_execute(case, session, server):
    """Each op that the function issues gives the same through the public call, with its operands inline."""
    for sample in case.samples:
        with spying() as calls:
            sample.call(case.function, [tt.asarray(array) for array in sample.arrays])
        for call in calls:
            request = pb.ExecuteRequest(op=call.op.name, device=session.device().name, raw=True)
            for name, value in call.attrs.items():
                request.attrs[name].CopyFrom(codec.encode_scalar(value))
            for operand in call.operands:
                if isinstance(operand, np.ndarray | np.generic):
                    request.inputs.add(tensor=codec.encode_tensor(np.asarray(operand), raw=False))
                else:
                    request.inputs.add(scalar=None if operand is None else codec.encode_scalar(operand))
            with noting(sample, call.op):
                outputs = server.stub.Execute(request).outputs
                for output, expected in zip(outputs, call.results, strict=True):
                    assert_same(codec.decode_tensor(output.tensor), expected, case.tolerance)


@each_case
@pytest.mark.sweep
def test_jit(case, session):
    """The same from a recorded program, on its first run and on its second."""
    for sample in case.samples:
        recorded = tt.jit(lambda arrays, sample=sample: sample.call(case.function, arrays))
        expected = expect(case, sample, sample.arrays)
        for _ in range(2 if sample is case.samples[0] else 1):
            tensors = [tt.asarray(array) for array in sample.arrays]
            with noting(sample):
                results = recorded(tensors)
                assert_all_same(case, finish(case, results, tensors), expected, session)


def test_every_op_has_a_row():
    with spying(values=False) as calls:
        for case in TABLE:
            for sample in case.samples:
                sample.call(case.function, [tt.asarray(array) for array in sample.arrays])
    assert {op.name for op in ops.listed()} - {call.op.name for call in calls} == set()
