"""Pickles outlive the package's private layout."""

import pickle
import pickletools
from pathlib import Path
from types import FunctionType, ModuleType

import pytest

import teletensor as tt
from tests.support.compare import assert_same, leaves
from tests.support.servers import run_python

RELEASED = Path(__file__).with_name("pickled-by-3f217c0.pickle")
"""Every layer, with an input and the output that it gave then; and some results, functions and classes."""


def private_names(thing):
    texts = [arg for _, arg, _ in pickletools.genops(pickle.dumps(thing)) if isinstance(arg, str)]
    return [text for text in texts if text.startswith("teletensor") and "_" in text]


def test_a_released_pickle_loads_and_computes_the_same(cpu):
    assert b"teletensor._training.layers" in RELEASED.read_bytes()
    stored = pickle.loads(RELEASED.read_bytes())
    for model, x, y in stored["models"].values():
        assert_same(leaves(model(x))[0], y)
    assert list(stored["models"]["embedding"][0].parameters()) == ["weight"]
    assert (stored["others"][0].S.tolist(), stored["others"][-1]) == ([1, 1], tt.distributed.Group)
    assert private_names(stored) == []


def test_it_loads_before_the_package_is_imported(server):
    code = "import pickle, sys; print(type(pickle.load(open(sys.argv[1], 'rb'))['models']['gru'][0]))"
    assert run_python(code, RELEASED, TELETENSOR_ADDRESS=server.address).stdout == "<class 'teletensor.nn.GRU'>\n"


def test_every_public_function_and_class_has_a_public_home():
    modules = [tt, *(x for name in tt.__all__ if isinstance(x := getattr(tt, name), ModuleType))]
    things = [x for m in modules for name in m.__all__ if isinstance(x := getattr(m, name), type | FunctionType)]
    assert private_names(things) == []
    assert pickle.loads(pickle.dumps(things)) == things


def test_errors_of_private_classes_cross_between_processes(cpu, tmp_path):
    for fail in (lambda: tt.load(tmp_path / "none.npy"), lambda: tt.ones(1).__array__(copy=False)):
        with pytest.raises(tt.Error) as caught:
            fail()
        assert private_names(caught.type) == []
        assert type(pickle.loads(pickle.dumps(caught.value))) is caught.type
