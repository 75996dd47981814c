"""A pytest plugin that runs the tests which ship inside NumPy against our functions.

    pytest -p tests.support.numpy_suite --pyargs numpy.lib.tests numpy.linalg.tests

Those tests get a `numpy` in which each function that we have uploads its arrays, runs on the server, and downloads its
results and its arguments. Ufuncs stay NumPy's, and so does a call with anything but plain numbers. A test counts only
if some call of its own has reached us. One that misses a warning or NumPy's wording of an error runs on, so that its
values are still checked, and fails at its end. `NUMPY_SUITE_REPORT` names a file for the outcomes, as JSON.
"""

import functools
import importlib
import json
import os
import re
import sys
import types
import warnings
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import overrides

import teletensor as tt
from teletensor._interop.numpy_protocols import _AS_NUMPYS, namesake
from teletensor._numpy.common import NeedsHost
from teletensor_protocol import dtypes

_MODULES = ("numpy", "numpy.linalg", "numpy.fft", "numpy.lib.stride_tricks")
_PLAIN = (bool, int, float, complex, str, slice, range, types.NoneType, types.EllipsisType)
_LEFT_TO_NUMPY = """
    array asarray asanyarray ascontiguousarray asfortranarray require copy astype empty zeros ones full arange eye
    empty_like zeros_like ones_like full_like frombuffer fromfile fromiter fromstring loadtxt genfromtxt save savetxt
    savez savez_compressed shares_memory may_share_memory array2string array_repr array_str
"""
"""The tests build their inputs with these, or ask about the host's memory and files."""

_calls = Counter()
_missed = []
_outcomes = {}
_strictly_raises = pytest.raises


class _NotNumbers(Exception):
    pass


def _up(item, pairs):
    if type(item) is np.ndarray or isinstance(item, np.generic):
        if item.dtype not in dtypes.ALL or item.ndim > 32:
            raise _NotNumbers
        if isinstance(item, np.generic):
            return item
        if id(item) not in pairs:
            order = np.argsort([-abs(stride) for stride in item.strides], kind="stable")
            pairs[id(item)] = item, tt.asarray(item.transpose(order)).transpose(np.argsort(order).tolist())
        return pairs[id(item)][1]
    if type(item) in (list, tuple):
        return type(item)(_up(part, pairs) for part in item)
    if isinstance(item, np.dtype | type):
        if np.dtype(item) not in dtypes.ALL:
            raise _NotNumbers
    elif type(item) not in _PLAIN or (type(item) is int and not -(2**63) <= item < 2**64):
        raise _NotNumbers
    return item


def _down(item, pairs):
    if isinstance(item, list | tuple):
        parts = [_down(part, pairs) for part in item]
        return type(item)(*parts) if hasattr(item, "_fields") else type(item)(parts)
    if not isinstance(item, tt.Tensor):
        return item
    return next((array for array, x in pairs.values() if x is item), item.numpy()[()])


def _adapted(theirs):
    @functools.wraps(theirs)
    def call(*args, **kwargs):
        # A failure while a module is imported would hide all of its tests.
        if not os.environ.get("PYTEST_CURRENT_TEST", "").endswith("(call)"):
            return theirs(*args, **kwargs)
        pairs = {}
        try:
            if isinstance(kwargs.get("dtype"), str):
                _up(np.dtype(kwargs["dtype"]), pairs)
            ours = _up(args, pairs), {name: _up(value, pairs) for name, value in kwargs.items()}
            _calls[theirs] += 1
            result = namesake(theirs)(*ours[0], **ours[1])
            if theirs in _AS_NUMPYS:
                result = _AS_NUMPYS[theirs](result, tt.asarray(ours[0][0]))
            result = _down(result, pairs)
        except _NotNumbers:
            return theirs(*args, **kwargs)
        except (NeedsHost, tt.errors.InvalidType) as error:
            # Strings inside lists, and dtypes by name, show only now.
            if not isinstance(error, NeedsHost) and "a tensor holds numbers" not in str(error):
                raise
            _calls[theirs] -= 1
            return theirs(*args, **kwargs)
        for array, x in pairs.values():
            if x._handle.storage.version:
                array[...] = x.numpy()
        return result

    return call


@functools.cache
def _adapters():
    functions = overrides.get_overridable_numpy_array_functions()
    return {id(f): _adapted(f) for f in functions if namesake(f) and f.__name__ not in _LEFT_TO_NUMPY.split()}


class _Numpy(types.ModuleType):
    def __getattr__(self, name):
        found = getattr(self.__wrapped__, name)
        return _stand_ins.get(id(found)) or _adapters().get(id(found), found)


_stand_ins = {}


@contextmanager
def _raises(expected, match=None):
    with _strictly_raises(expected) as caught:
        yield caught
    if match and not re.search(match, str(caught.value)):
        _missed.append(f"another wording: {caught.value}")


@contextmanager
def _warns(expected, match=None):
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield caught
    if not any(issubclass(one.category, expected) and re.search(match or "", str(one.message)) for one in caught):
        _missed.append(f"no such warning: {match or expected}")


def _block_or_call(check):
    def either(expected=Warning, *call, **kwargs):
        if not call:
            return check(expected, **kwargs)
        with check(expected):
            return call[0](*call[1:], **kwargs)

    return either


def _raises_regex(expected, match, *call, **kwargs):
    return _block_or_call(functools.partial(_raises, match=match))(expected, *call, **kwargs)


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    patch.setattr(pytest, "raises", _block_or_call(_raises))
    patch.setattr(pytest, "warns", _block_or_call(_warns))
    patch.setattr(np.testing, "assert_raises_regex", _raises_regex)
    for name in ("numpy.ma", "numpy.testing", "numpy.random", "numpy.polynomial", *_MODULES):
        module = importlib.import_module(name)
        if name in _MODULES:
            _stand_ins[id(module)] = stand_in = _Numpy(name)
            stand_in.__wrapped__ = module
    config.add_cleanup(tt.connect(device="cpu").close)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A module that is imported meanwhile takes the stand-ins, for its decorators too."""
    if not isinstance(collector, pytest.Module):
        return (yield)
    with pytest.MonkeyPatch.context() as patch:
        for stand_in in _stand_ins.values():
            patch.setitem(sys.modules, stand_in.__name__, stand_in)
        report = yield
    if report.passed:
        names = vars(collector.module)
        names.update({name: _adapters()[id(x)] for name, x in names.items() if id(x) in _adapters()})
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    _calls.clear()
    _missed.clear()
    yield
    if _missed:
        pytest.fail(_missed[0])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    # A failure is reported even if no call has reached us, since it is then a fault of this plugin.
    if report.failed or (call.when == "call" and report.passed and _calls.total()):
        test = f"{item.path.parents[1].name}/{item.path.stem}::{item.nodeid.partition('::')[2]}"
        _outcomes[test] = call.excinfo.exconly().strip()[:400] if call.excinfo else report.longreprtext
    return report


def pytest_terminal_summary(terminalreporter):
    failed = sum(map(bool, _outcomes.values()))
    terminalreporter.write_line(f"{len(_outcomes):,} tests reached teletensor, of which {failed:,} failed")
    if path := os.environ.get("NUMPY_SUITE_REPORT"):
        Path(path).write_text(json.dumps(_outcomes, indent=1))
