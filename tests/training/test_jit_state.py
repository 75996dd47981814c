"""A jitted function gives what the plain one would, whatever Python state has changed between its calls."""

import argparse
import contextvars
import functools
import gc
import logging
import os
import random
import sys
import threading
import time
import types
import warnings
from collections import deque
from dataclasses import dataclass

import numpy as np
import opt_einsum
import pytest
import scipy.stats
import torch

import teletensor as tt
from teletensor import nn
from tests.support.servers import Server

SCALE = 2


def helper(x):
    return x * 2


class Net(nn.Module):
    def forward(self, x):
        return helper(x) * SCALE / 2


class Plain:
    shared = 2

    def __init__(self):
        self.w = 2

    @property
    def computed(self):
        return self.w

    def times(self, x):
        return x * self.w


class Slotted:
    __slots__ = ("w",)


def a_modules_global(patch):
    net = nn.Sequential(Net())
    return lambda x: net(x), lambda: patch.setitem(globals(), "SCALE", 3)


def a_modules_helper(patch):
    return Net(), lambda: patch.setitem(globals(), "helper", lambda x: x * 3)


def reloaded_code(patch):
    return Net(), lambda: patch.setattr(helper, "__code__", (lambda x: x * 3).__code__)


def a_default(patch):
    def times(x, by=2):
        return x * by

    return lambda x: times(x), lambda: setattr(times, "__defaults__", (3,))


def a_methods_tensor(patch):
    plain = Plain()
    plain.w = tt.asarray(2)
    return plain.times, lambda: setattr(plain, "w", tt.asarray(3))


def a_replaced_method(patch):
    plain = Plain()
    return lambda x: plain.times(x), lambda: patch.setattr(Plain, "times", lambda self, x: x * 3)


def a_shadowed_class_attribute(patch):
    plain = Plain()
    return lambda x: x * plain.shared, lambda: setattr(plain, "shared", 3)


def a_class_attribute(patch):
    plain = Plain()
    return lambda x: x * plain.shared, lambda: patch.setattr(Plain, "shared", 3)


def attribute_of(make, read):
    def case(patch):
        holder = make()
        holder.w = 2
        return lambda x: x * read(holder), lambda: setattr(holder, "w", 3)

    return case


def item_of(make, key):
    def case(patch):
        holder = make()
        return lambda x: x * float(holder[key]), lambda: holder.__setitem__(key, 3)

    return case


def another_files_global(patch):
    settings = types.ModuleType("settings")
    exec("by = 2\ndef times(x): return x * by", vars(settings))
    return lambda x: settings.times(x), lambda: setattr(settings, "by", 3)


def a_local_import(patch):
    settings = types.ModuleType("settings")
    settings.by = 2
    patch.setitem(sys.modules, "settings", settings)

    def fn(x):
        from settings import by

        return x * by

    return fn, lambda: patch.setattr(sys.modules["settings"], "by", 3)


def the_environment(patch):
    patch.setenv("BY", "2")
    return lambda x: x * int(os.environ["BY"]), lambda: patch.setenv("BY", "3")


def a_cached_object(patch):
    get = functools.cache(Plain)
    get()
    return lambda x: x * get().w, lambda: setattr(get(), "w", 3)


def a_set(patch):
    members = {1, 2}
    return lambda x: x * len(members), lambda: members.add(3)


def a_context_variable(patch):
    by = contextvars.ContextVar("by", default=2)
    return lambda x: x * by.get(), lambda: by.set(3)


def a_custom_rule(patch):
    plain, same = Plain(), tt.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (g * plain.w,))
    return lambda x: tt.grad(same)(x * 1.0), lambda: setattr(plain, "w", 3)


def a_regularizer(patch):
    by = 2
    tt.get_variable("v", (), initializer=1, regularizer=lambda v: v * by)

    def change():
        nonlocal by
        by = 3

    return lambda x: x * tt.regularization_loss(), change


CHANGES = {
    **{
        case.__name__: case
        for case in (
            *(a_modules_global, a_modules_helper, reloaded_code, a_default, a_methods_tensor, a_replaced_method),
            *(a_shadowed_class_attribute, a_class_attribute, another_files_global, a_local_import, the_environment),
            *(a_cached_object, a_set, a_context_variable, a_custom_rule, a_regularizer),
        )
    },
    "attribute": attribute_of(Plain, lambda h: h.w),
    "property": attribute_of(Plain, lambda h: h.computed),
    "slot": attribute_of(Slotted, lambda h: h.w),
    "thread-local": attribute_of(threading.local, lambda h: h.w),
    "getattr": attribute_of(Plain, lambda h: getattr(h, "W".lower())),
    "vars": attribute_of(argparse.Namespace, lambda h: sum(vars(h).values())),
    "long list": item_of(lambda: [2] * 5000, 4000),
    "long dict": item_of(lambda: dict.fromkeys(range(5000), 2), 4000),
    "deque": item_of(lambda: deque([2]), 0),
    "host array": item_of(lambda: np.full((3, 2), 2).T, (1, 1)),
    "torch tensor": item_of(lambda: torch.full((3,), 2), 1),
}


@pytest.mark.parametrize("case", CHANGES.values(), ids=CHANGES)
def test_a_change_is_followed_and_nothing_else_records_again(cpu, monkeypatch, case):
    fn, change = case(monkeypatch)
    jitted, x = tt.jit(fn), tt.asarray(1)
    assert float(jitted(x)) == 2
    with warnings.catch_warnings(action="error"):  # The tenth recording would warn.
        assert [float(jitted(x)) for _ in range(10)] == [2] * 10
    change()
    assert float(jitted(x)) == 3


def test_what_the_function_does_not_read_or_only_counts_is_no_dependency(cpu):
    state = types.SimpleNamespace(w=tt.ones(()), step=0, losses=[], runs=0, counts={"runs": 0})

    @tt.jit
    def fn(x):
        state.runs += 1
        state.counts["runs"] += 1
        state.last = y = x * state.w
        return y

    for state.step in range(5):
        state.losses.append(float(fn(1.0)))
    assert (state.runs, state.counts, state.losses) == (1, {"runs": 1}, [1] * 5)


def test_logging_and_libraries_do_not_keep_it_recording(cpu, caplog):
    runs, log = [], logging.getLogger("steps")

    @tt.jit
    def fn(x):
        runs.append(None)
        log.warning("recording at %s", time.time())
        print(f"shape {x.shape}")
        return opt_einsum.contract("i,i", x, x) * scipy.stats.norm.cdf(0)

    assert [float(fn(tt.ones(4))) for _ in range(6)] == [2] * 6
    assert len(runs) <= 3  # Their caches fill first.


def counter(state):
    state.count += 1
    return state.count


SOURCES = {
    "a count that it uses": (counter, lambda: types.SimpleNamespace(count=0)),
    "a queue": (lambda queue: queue.pop(), lambda: [1, 2, 3]),
    "an iterator": (lambda state: next(state.numbers), lambda: types.SimpleNamespace(numbers=iter(range(3)))),
    "NumPy's generator": (lambda rng: rng.normal(), lambda: np.random.default_rng(0)),
    "NumPy's own": (lambda _: np.random.normal(), lambda: np.random.seed(0)),
    "Python's own": (lambda _: random.random(), lambda: random.seed(0)),
}


@pytest.mark.parametrize(("draw", "make"), SOURCES.values(), ids=SOURCES)
def test_what_it_both_reads_and_changes_is_not_frozen(cpu, draw, make):
    source = make()
    expected = [draw(source) for _ in range(3)]
    source = make()
    fn = tt.jit(lambda x: x * draw(source))
    assert [float(fn(1.0)) for _ in range(3)] == expected


def test_the_warning_names_what_keeps_it_recording(cpu):
    state = types.SimpleNamespace(count=0)
    fn = tt.jit(lambda x: x * counter(state))
    with pytest.warns(UserWarning, match="changes 'count', which it also reads"):
        assert [int(fn(1)) for _ in range(10)] == [*range(1, 11)]


def increment(state):
    state.w = state.w + 1
    return state.w


@pytest.mark.parametrize("make", [Plain, Slotted, types.SimpleNamespace, Net])
def test_replacing_an_attribute_that_it_reads_raises_and_loses_nothing(cpu, make):
    state = make()
    state.w = tt.asarray(1.0)
    with pytest.raises(ValueError, match=r"in 'w'.*in place"):
        tt.jit(lambda: increment(state))()
    assert float(state.w) == 1


def test_state_that_starts_empty_is_not_frozen(cpu):
    state = types.SimpleNamespace(h=None)

    @tt.jit
    def step(x):
        state.h = x + 0 if state.h is None else state.h + x
        return state.h

    assert float(step(1.0)) == 1
    with pytest.raises(ValueError, match="has no values outside"):
        step(1.0)


def test_a_stored_result_never_looks_current(cpu):
    state = types.SimpleNamespace()
    fn = tt.jit(lambda x: setattr(state, "unused", None) or store(x))

    def store(x):
        state.last = x + 1

    fn(1.0)
    store(tt.asarray(5.0))
    fn(1.0)
    with pytest.raises(ValueError, match="has no values outside"):
        float(state.last)


@dataclass
class State:
    w: object


def test_a_tensor_that_it_stores_in_an_argument_reaches_the_caller(cpu):
    state, nested = State(tt.asarray(1)), {"inner": [tt.asarray(1)]}
    step, update = tt.jit(increment), tt.jit(lambda d: d["inner"].__setitem__(0, d["inner"][0] * 2))
    assert [int(step(state)) for _ in range(3)] == [2, 3, 4]
    update(nested), update(nested)
    assert int(nested["inner"][0]) == 4


@pytest.mark.parametrize("make", [np.array, torch.tensor])
def test_a_host_array_is_data_and_gets_what_is_written_to_it(session, make):
    with warnings.catch_warnings(action="error"):
        double = tt.jit(lambda x: x * 2)
        x = make([0.0])
        for n in range(12):
            x[0] = n
            assert double(x).tolist() == [2 * n] == double(make([float(n)])).tolist()
    tt.jit(lambda x: x.fill(5))(x)
    assert x.tolist() == [5]


ARITHMETIC = {
    "power": (lambda n: 10**n, 19),
    "product": (lambda n: n * n * n, 2**21 + 1),
    "shift": (lambda n: n << 62, 3),
    "negative power": (lambda n: 2**n, -1),
    "negation": (lambda n: -n, -(2**63)),
    "beyond 64 bits": (lambda n: 10**n, 30),
    "bools": (lambda n: (n > 0) + (n > 1), 2),
    "root": (lambda n: abs(n**0.5), -4),
}


@pytest.mark.parametrize(("compute", "n"), ARITHMETIC.values(), ids=ARITHMETIC)
def test_arithmetic_among_numbers_is_pythons(session, compute, n):
    fn, x = tt.jit(lambda x, n: x * compute(n)), tt.ones(())
    assert [float(fn(x, m)) for m in (1, n, 1)] == [float(compute(m)) for m in (1, n, 1)]


def test_it_raises_what_python_would_also_from_inside_a_loop(cpu):
    fn = tt.jit(lambda x, n: tt.while_loop(lambda y: y < 2, lambda y: y + 6 // n, x))
    assert int(fn(tt.asarray(0), 2)) == 3
    with pytest.raises(ZeroDivisionError):
        fn(tt.asarray(0), 0)


@pytest.mark.filterwarnings("ignore:jit has recorded")
def test_throwaway_models_are_not_kept_alive():
    model = weights = None
    predict, forward = tt.jit(lambda model, x: model(x)), tt.jit(lambda forward, x: forward(x))
    of_closure, of_dict = tt.jit(lambda x: model(x)), tt.jit(lambda x: x @ weights["w"])
    gc.disable()
    try:
        with Server("--memory-limit=50MiB") as server, server.connect():
            x = tt.zeros((1, 1448), tt.float32)
            for rows in range(1, 11):
                assert predict(nn.Linear(1448, 1448, bias=False), x).sum().item() == 0
                assert forward(nn.Linear(1448, 1448, bias=False).forward, x).sum().item() == 0
                model, batch = nn.Linear(1448, 1448, bias=False), tt.zeros((rows, 1448), tt.float32)
                assert of_closure(batch).sum().item() == 0
                model, weights = None, {"w": tt.zeros((1448, 1448), tt.float32)}
                assert of_dict(batch).sum().item() == 0
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:jit has recorded")
def test_there_is_no_cliff_in_the_number_of_shapes(cpu, monkeypatch):
    def recordings(lengths, passes):
        runs = []
        fn = tt.jit(lambda x: runs.append(None) or x + 1)
        for length in [*range(lengths)] * passes:
            fn(tt.zeros(length))
        return len(runs)

    assert recordings(300, 3) == 300
    monkeypatch.setattr("teletensor._transforms.jit._MAX_KEPT_BYTES", 0)
    assert 65 < recordings(65, 10) < 130


def test_a_tracer_in_place_sees_the_function_and_stays(cpu):
    seen, plain = [], Plain()

    def tracer(frame, event, arg):
        seen.append(frame.f_code.co_name)

    fn, earlier = tt.jit(plain.times), sys.gettrace()
    sys.settrace(tracer)
    try:
        fn(1)
        assert sys.gettrace() is tracer
    finally:
        sys.settrace(earlier)
    plain.w = 3
    assert "times" in seen and int(fn(1)) == 3


def test_what_the_garbage_collector_calls_is_not_the_functions_state(cpu):
    recordings, spent = [], types.SimpleNamespace(start=0.0, total=0.0)

    def timer(phase, info):
        if phase == "stop":
            spent.total += time.perf_counter() - spent.start
        spent.start = time.perf_counter()

    @tt.jit
    def f(x):
        recordings.append(None)
        return x + len([[] for _ in range(20_000)])

    gc.callbacks.append(timer)
    try:
        assert [f(tt.asarray(n)).item() for n in range(3)] == [20_000, 20_001, 20_002]
    finally:
        gc.callbacks.remove(timer)
    assert len(recordings) == 1
    assert gc.isenabled()
