"""A kernel allocates no more than its call is charged, or the memory limit would mean nothing.

Each op that a row of the case table issues runs again in this process, on enlarged operands, while tracemalloc
follows NumPy's allocations. With less room than it really took, the same call must then be refused.
"""

import math
import tracemalloc

import numpy as np
import pytest

import teletensor as tt
from teletensor._core.dispatch import spec_of
from teletensor_protocol.errors import OutOfMemory
from teletensor_protocol.spec import permuted_view
from teletensor_server.config import Config
from teletensor_server.engines import open_engine
from teletensor_server.memory import values
from teletensor_server.memory.accounts import Ledger
from teletensor_server.runtime.call import Call
from teletensor_server.runtime.op_context import OpContext
from tests.cases import TABLE
from tests.support.spy import spying

ELEMENTS = 2**17
ROOM = 2**27
SLACK = 400 * 2**10
"""NumPy's buffers for conversions, and Python's own objects. Neither grows with the operands."""

CASES = [case for case in TABLE if "scratch" not in case.exempt and any(sample.arrays for sample in case.samples)]
CONFIG = Config("", ("cpu",), 1, ROOM, None, 1, 1, allow_anonymous=False)


@pytest.fixture(scope="module")
def engine(server):
    with server.connect(device="cpu"):
        yield open_engine("cpu", CONFIG.threads)


def enlarged(operands, lengths):
    """The operands tiled along their axes of the given lengths, until the largest has about `ELEMENTS`."""
    arrays = [x for x in operands if isinstance(x, np.ndarray) and x.size]
    growing = [(x.size, rank) for x in arrays if (rank := sum(n in lengths for n in x.shape))]
    times = math.ceil(min((ELEMENTS / size) ** (1 / rank) for size, rank in growing))

    def enlarge(x):
        x = np.tile(x, [times if n in lengths else 1 for n in x.shape])
        if x.ndim >= 2 and x.shape[-1] == x.shape[-2] and x.dtype.kind in "fc":
            x += np.eye(x.shape[-1], dtype=x.dtype)  # A tiled matrix is singular.
        return x

    return [enlarge(x) if isinstance(x, np.ndarray) and x.ndim else x for x in operands]


def row_major(account, array):
    return values.from_host(account, array)


def column_major(account, array):
    value = values.from_host(account, array.T)
    return value.view(permuted_view(value.spec, range(array.ndim)[::-1]))


def in_half_precision(account, array):
    return values.from_host(account, array.astype(np.float16) if array.dtype == np.float64 else array)


def run(engine, spied, operands, layout, room):
    """The reason why the call failed, or None; and the most that it had allocated at one time."""
    ledger = Ledger({engine: 2**40}, None)
    context = OpContext("test", ledger.accounts("test"), CONFIG)
    inputs = spied.op.pad([layout(context.accounts[engine], x) if isinstance(x, np.ndarray) else x for x in operands])
    specs = [x.spec if isinstance(x, values.Value) else spec_of(x) for x in inputs]
    try:
        call = Call(spied.op, specs, spied.attrs, engine)
    except tt.Error as error:
        return error.reason, 0
    ledger.devices[engine].limit = ledger.devices[engine].used + room
    tracemalloc.start()
    try:
        with np.errstate(all="ignore"):
            results = call.run(context, inputs, 0)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    failures = [x.reason for x in (*results, context.unreported) if isinstance(x, values.Spoiled)]
    return next(iter(failures), None), peak


def check(engine, spied, layout):
    lengths = sorted({n for x in spied.operands if isinstance(x, np.ndarray) and x.size for n in x.shape if n > 1})
    # All the axes grow if the op allows that, and otherwise the first that it does allow.
    for growing in [lengths, *([n] for n in lengths)] if lengths else ():
        operands = enlarged(spied.operands, growing)
        failure, peak = run(engine, spied, operands, layout, ROOM)
        if failure is None:
            refusal = run(engine, spied, operands, layout, peak - SLACK)[0] if peak > SLACK else OutOfMemory.reason
            shapes = [f"{x.dtype}{list(x.shape)}" if isinstance(x, np.ndarray) else x for x in operands]
            assert refusal == OutOfMemory.reason, (
                f"{spied.op.name}{shapes} {spied.attrs}, {layout.__name__}, took {peak:,} bytes but is charged less"
            )
            return


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_scratch(case, engine):
    kinds = {(*(array.dtype for array in sample.arrays), *sample.kwargs): sample for sample in reversed(case.samples)}
    samples = [sample for sample in case.samples if sample in kinds.values()][:4]
    for sample in samples:
        with spying() as calls:
            sample.call(case.function, [tt.asarray(array) for array in sample.arrays])
        for spied in calls:
            for layout in (row_major, column_major, in_half_precision) if sample is samples[0] else (row_major,):
                check(engine, spied, layout)
