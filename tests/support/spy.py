"""Watches which ops a function issues, as a tracer."""

import contextlib
from typing import NamedTuple

import teletensor as tt
from teletensor._core import tracing


class Call(NamedTuple):
    op: object
    attrs: dict
    operands: list
    results: list
    """For an op that only writes in place, what it wrote."""
    made: int
    """The elements of its results that have storage of their own."""


class _Spy(tracing.Tracer):
    def __init__(self, values):
        self.calls, self._values, self._before = [], values, []

    def _read(self, items):
        return [x.numpy() if isinstance(x, tt.Tensor) else x for x in items] if self._values else []

    def intercept(self, signature, operands):
        self._before = self._read(operands)

    def record(self, record):
        signature, inputs, results, _ = record
        op = signature.op
        made = sum(x.size for x, (_, viewed) in zip(results, signature.results, strict=True) if viewed is None)
        results = results or [inputs[position] for position in op.writes[:1]]
        if results or not self._values:
            self.calls.append(Call(op, signature.attrs, self._before, self._read(results), made))


@contextlib.contextmanager
def spying(*, values=True):
    spy = _Spy(values)
    with tracing.using(spy):
        yield spy.calls
