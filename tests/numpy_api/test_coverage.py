"""Whatever NumPy lets an array override either stays on the server or stands in the manual's table of exceptions."""

import importlib
import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import overrides

import teletensor as tt
import tests.numpy_api.cases  # noqa: F401
from teletensor._interop.numpy_protocols import namesake
from tests.numpy_api.drawing import CASES

MANUAL = (Path(__file__).parents[2] / "docs/numpy.md").read_text(encoding="utf-8")
NOT_NUMERIC = ("numpy.char", "numpy.strings", "numpy.lib.recfunctions", "numpy._core.defchararray")


def name_of(function):
    module = getattr(function, "__module__", None) or "numpy"
    return f"{module}.{function.__name__}".removeprefix("numpy.").replace("lib.scimath", "emath")


def overridable():
    for module in ("fft", "linalg", "lib.scimath", "lib.stride_tricks", "polynomial"):  # Importing them lists them.
        importlib.import_module(f"numpy.{module}")
    functions = [f for f in overrides.get_overridable_numpy_array_functions() if f.__module__ not in NOT_NUMERIC]
    ufuncs = [u for u in overrides.get_overridable_numpy_ufuncs() if u is getattr(np, u.__name__, None)]
    named = {name_of(function): function for function in (*functions, *ufuncs)}
    return {name: named[name] for name in sorted(named)}


def exceptions():
    """By reason."""
    table = MANUAL.partition("| Does not stay remote |")[2].partition("\n\n")[0]
    rows = [line.strip("|").split("|") for line in table.splitlines()[2:]]
    return {reason.strip(): re.findall(r"`([\w.]+)`", names) for names, reason in rows}


def test_every_function_stays_remote_with_a_case_or_is_an_exception():
    listed = {name for names in exceptions().values() for name in names if not name.startswith("ndarray.")}
    functions = overridable()
    remote = {name for name, function in functions.items() if namesake(function) and name in CASES}
    assert sorted(functions.keys() - remote - listed) == []
    assert sorted(remote & listed) == []
    numeric = functions.keys() - {
        name for why, names in exceptions().items() if why.startswith("Not") for name in names
    }
    assert len(remote) >= 0.97 * len(numeric)
    assert f"{len(remote)} of the {len(numeric)}" in MANUAL or not np.__version__.startswith("2.4")


def test_every_member_of_an_array_is_a_tensors_too_or_is_an_exception():
    listed = {name for names in exceptions().values() for name in names if name.startswith("ndarray.")}
    missing = {f"ndarray.{name}" for name in dir(np.ndarray) if name[0] != "_" and not hasattr(tt.Tensor, name)}
    assert missing - {"ndarray.tostring", "ndarray.itemset", "ndarray.newbyteorder", "ndarray.ptp"} == listed


@pytest.mark.parametrize("name", [name for name, f in overridable().items() if namesake(f) and type(f) is not np.ufunc])
def test_each_takes_numpys_parameters(name):
    """By the same names, and at the same positions."""
    ours = inspect.signature(attrgetter(name)(tt))
    try:
        theirs = inspect.signature(attrgetter(name)(np)).parameters.values()
    except ValueError:  # Before NumPy 2.4, those that are written in C have no signature.
        return
    positions = [p.name for p in ours.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    for position, parameter in enumerate(theirs):
        is_private = parameter.name == "einsum_call"
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY) and not is_private:
            ours.bind_partial(**{parameter.name: None})
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and "args" not in ours.parameters:
            assert positions.index(parameter.name.removeprefix("a_") if name == "clip" else parameter.name) == position
