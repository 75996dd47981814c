"""A kernel allocates no more than its call is charged, or the memory limit would mean nothing.

Each row of the case table is enlarged. Every op that it then issues, also under `grad`, is measured on each engine.
"""

import contextlib
import functools
import itertools
import math

import numpy as np
import pytest

import teletensor as tt
from teletensor_protocol.ops.elementwise import NEGATIVE
from teletensor_protocol.ops.products import EINSUM, MATMUL
from teletensor_protocol.ops.tape import ALIAS
from teletensor_protocol.spec import permuted_view
from teletensor_server.engines import prepare_engine
from teletensor_server.memory import values
from tests.cases import TABLE
from tests.conftest import DEVICES
from tests.support.allocations import CONFIG, measure
from tests.support.cases import Args
from tests.support.compare import leaves
from tests.support.spy import spying

SMALL, LARGE = 2**15, 2**19
SLACK = {SMALL: 24 * 2**10, LARGE: 400 * 2**10}
"""For Python's objects and NumPy's buffers, which do not grow with the operands: less than a byte for each element."""

pytestmark = pytest.mark.filterwarnings("ignore")
CASES = [case for case in TABLE if "scratch" not in case.exempt]
each_case = pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
engine_of = functools.cache(lambda device: prepare_engine(device, CONFIG.threads)())


@pytest.fixture(scope="module", autouse=True)
def session(server):
    with server.connect(device="cpu") as session:
        yield session


def row_major(account, array):
    return values.from_host(account, array)


def column_major(account, array):
    value = values.from_host(account, array.T)
    return value.view(permuted_view(value.spec, range(array.ndim)[::-1]))


def backwards_with_gaps(account, array):
    value = values.from_host(account, np.repeat(array.reshape(-1)[::-1], 2))
    strides = [-2 * math.prod(array.shape[axis + 1 :]) for axis in range(array.ndim)]
    return value.view(value.spec.view(array.shape, strides), max(2 * array.size - 1, 0))


def in_single_precision(account, array):
    return values.from_host(account, array.astype(np.float32) if array.dtype == np.float64 else array)


def in_half_precision(account, array):
    return values.from_host(account, array.astype(np.float16) if array.dtype == np.float64 else array)


LAYOUTS = [row_major, column_major, backwards_with_gaps, in_single_precision, in_half_precision]


def enlargements(case, sample, elements):
    """The sample tiled until an operand or result has about `elements`: along all axes, or those of one length."""
    lengths = sorted({n for array in sample.arrays if array.size for n in array.shape if n > 1})
    results = leaves(sample.call(case.function, [tt.asarray(array) for array in sample.arrays]))
    shapes = [x.shape for x in (*sample.arrays, *results) if np.size(x) > 1]
    for growing in [lengths, *([n] for n in lengths)] if lengths else ():
        ranks = [(math.prod(shape), rank) for shape in shapes if (rank := sum(n in growing for n in shape))]
        times = math.ceil(min((elements / size) ** (1 / rank) for size, rank in ranks))

        def enlarge(x, growing=growing, times=times):
            x = np.tile(x, [times if n in growing else 1 for n in x.shape])
            if x.ndim >= 2 and x.shape[-1] == x.shape[-2] and x.dtype.kind in "fc":
                x += np.eye(x.shape[-1], dtype=x.dtype)  # A tiled matrix is singular.
            return x

        args, kwargs = sample.map(enlarge)
        yield Args(*args, **kwargs)


def issued(case, sample, *, values=True):
    with spying(values=values) as calls:
        sample.call(case.function, [tt.asarray(array) for array in sample.arrays])
    return calls


def issued_only_under_grad(case, sample, *, values=True):
    def total(variables):
        remaining = iter(variables)
        arrays = [next(remaining) if array.dtype == np.float64 else tt.asarray(array) for array in sample.arrays]
        return sum(tt.sum(tt.real(result)) for result in leaves(sample.call(case.function, arrays))) * 1.0

    variables = [tt.asarray(array) for array in sample.arrays if array.dtype == np.float64]
    if "gradient" in case.exempt or not variables:
        return []
    with spying(values=values) as calls:
        tt.grad(total)(variables)
    return [call for call in calls if call.op.name.startswith("_") and call.op is not ALIAS]


def enlarged_calls(case, sample, elements):
    """The calls of the first enlargement that the function takes."""
    for large in [sample(elements)] if callable(sample) else enlargements(case, sample, elements):
        with contextlib.suppress(ValueError, IndexError):
            calls = issued(case, large)
            has_own_gradient = issued_only_under_grad(case, large, values=False)
            return calls + (issued_only_under_grad(case, large) if has_own_gradient else [])
    return []


def undercharged(device, calls, layout, elements, measured):
    found = []
    for call in calls:
        if usage := measure(engine_of(device), call.op, call.operands, call.attrs, layout):
            if max(np.size(x) for x in (*call.operands, *call.results)) > SLACK[elements]:
                measured[device].add(call.op)
            if usage.allocated > usage.charged + SLACK[elements]:
                shapes = [f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else x for x in call.operands]
                found.append(f"{device}, {layout.__name__}: {call.op.name}{shapes}: {usage} {call.attrs}")
    return found


def check(case, layouts_of_later_samples):
    found, measured = [], {device: set() for device in DEVICES}
    for position, sample in enumerate(case.large or case.samples):
        calls = functools.cache(functools.partial(enlarged_calls, case, sample))
        for device, layout in itertools.product(DEVICES, layouts_of_later_samples if position else LAYOUTS):
            # An excess is put to the test at a size where only one that grows with the operands shows.
            if excess := undercharged(device, calls(SMALL), layout, SMALL, measured):
                found += undercharged(device, calls(LARGE), layout, LARGE, measured) if calls(LARGE) else excess
    assert not found, "\n".join(found)
    # Where a function is composed of several ops, each of those has a row of its own.
    own = {call.op for call in issued(case, case.samples[0], values=False) if call.op.name == case.function.__name__}
    for device in DEVICES:
        assert measured[device] and own <= measured[device], "the row needs `large` samples"


@each_case
@pytest.mark.sweep
def test_scratch(case):
    check(case, [row_major])


@pytest.mark.slow
@each_case
def test_scratch_in_every_layout(case):
    check(case, LAYOUTS)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_writing_a_result_to_out(device, layout):
    x = np.ones((2, LARGE))
    usage = measure(engine_of(device), NEGATIVE, [x], {}, layout, out=x)
    assert usage.allocated <= usage.charged + SLACK[LARGE]


@pytest.mark.parametrize("device", DEVICES)
def test_products_that_wait_for_their_turn(device):
    """Each pair is multiplied element by element, and those eight products are then all held at once."""
    subscripts = ",".join(2 * ["ab", "bc", "cd", "de", "ef", "fg", "gh", "hi"]) + "->ai"
    usage = measure(engine_of(device), EINSUM, [np.eye(256)] * 16, {"subscripts": subscripts}, row_major)
    assert 8 * np.eye(256).nbytes < usage.allocated <= usage.charged + SLACK[SMALL]


@pytest.mark.parametrize("is_emulated", [False, True])
def test_halves_are_multiplied_in_float32_only_where_they_would_be_emulated(is_emulated, monkeypatch):
    engine, x = engine_of("torch-cpu"), np.ones((128, 128), tt.bfloat16)
    monkeypatch.setattr(engine, "emulated", (x.dtype,) * is_emulated)
    usage = measure(engine, MATMUL, [x, x], MATMUL.canonical({}), row_major)
    three_in_float32 = 3 * 4 * x.size
    assert (usage.charged >= three_in_float32) == is_emulated
    assert usage.allocated >= three_in_float32 or not is_emulated
