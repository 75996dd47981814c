"""Runs one op in this process, and measures both what it allocates and what it is charged."""

import contextlib
import itertools
import tracemalloc
from typing import NamedTuple

import numpy as np
import torch

import teletensor as tt
from teletensor._core.dispatch import spec_of
from teletensor_server.config import Config
from teletensor_server.memory import values
from teletensor_server.memory.accounts import Ledger, Pool
from teletensor_server.runtime.call import Call
from teletensor_server.runtime.op_context import OpContext

ROOM = 2**30
CONFIG = Config("", ("cpu",), 1, ROOM, None, 1, 1, allow_anonymous=False)


class Usage(NamedTuple):
    """The most bytes at one time."""

    allocated: int
    charged: int


class _WatchedCells(list):
    """An account's use, and its ceiling."""

    peak = 0

    def __setitem__(self, index, value):
        super().__setitem__(index, value)
        self.peak = max(self.peak, self[0])


@contextlib.contextmanager
def _tracing(peaks):
    """Python's and NumPy's allocations."""
    tracemalloc.start()
    try:
        yield
        peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()


@contextlib.contextmanager
def _profiling(peaks):
    """PyTorch's allocator reports each block that it gives out or takes back to the profiler."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        yield
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes = [event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())]
    peaks.append(max(itertools.accumulate(changes, initial=0)))


def measure(engine, op, operands, attrs, upload, out=None):
    """None if the op refuses these operands. `upload` makes a value of an account and an array."""
    context = OpContext("test", Ledger({engine: Pool(engine.name, ROOM)}, CONFIG).accounts("test"), CONFIG)
    context.accounts[engine].cells = cells = _WatchedCells([0, ROOM])
    inputs = op.pad([upload(context.accounts[engine], x) if isinstance(x, np.ndarray) else x for x in operands])
    specs = [x.spec if isinstance(x, values.Value) else spec_of(x) for x in inputs]
    if out is not None:
        inputs = [*inputs, out := upload(context.accounts[engine], out)]
    try:
        call = Call(op, specs, attrs, engine, out and out.spec)
    except tt.Error:
        return None
    before = cells.peak = cells[0]
    peaks = []
    profiling = _profiling(peaks) if engine.library == "torch" else contextlib.nullcontext()
    with profiling, _tracing(peaks), np.errstate(all="ignore"):
        np.setbufsize(256)  # Until the end of `errstate`.
        results = call.run(context, inputs, 0)
    for failure in (*results, context.unreported):
        if isinstance(failure, values.Spoiled):
            assert failure.reason != tt.errors.InternalError.reason, failure.error()
            return None
    return Usage(sum(peaks), cells.peak - before)
