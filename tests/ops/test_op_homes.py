"""Each op is at home in the client, on every engine and in the reference."""

import inspect
import re

import teletensor as tt
from scripts import op_reference
from teletensor_protocol import ops
from teletensor_protocol.ops.elem import ELEMWISE
from teletensor_server.kernels import registry
from tests.cases import TABLE
from tests.support.compare import leaves

PUBLIC = {
    f"{title}.{name}": function
    for title, module in op_reference.namespaces()
    for name, function in op_reference.functions(module).items()
}


def test_every_op_has_a_function_of_its_name():
    names = {name.rpartition(".")[2] for name in PUBLIC} | {"getitem", "setitem"}  # These two are `x[...]`.
    assert [op.name for op in ops.listed() if op.name not in names] == []


def test_every_function_has_a_docstring():
    assert [name for name, function in PUBLIC.items() if not inspect.getdoc(function)] == []


def gives_only_views(op):
    """Whether the op has rows, and all their results share storage with an argument."""
    shared = []
    for case in TABLE:
        for sample in case.samples if case.name == op.name else ():
            tensors = [tt.asarray(array) for array in sample.arrays]
            storages = [x._handle.storage for x in tensors]
            shared += [result._handle.storage in storages for result in leaves(sample.call(case.function, tensors))]
    return shared and all(shared)


def test_every_op_has_a_kernel_for_any_engine_unless_it_gives_views(cpu):
    bare = [op for op in ops.listed() if op is not ELEMWISE and not registry.find(op, "any", (), {"result": None})]
    assert [op.name for op in bare if not gives_only_views(op)] == []


def test_the_reference_is_current():
    is_current = op_reference.PAGE.read_text(encoding="utf-8") == op_reference.render()
    assert is_current, "run python scripts/op_reference.py"


def test_the_page_of_other_frameworks_names_only_what_exists():
    page = op_reference.PAGE.with_name("frameworks.md").read_text(encoding="utf-8")
    known = PUBLIC.keys() | {title for title, _ in op_reference.namespaces()}
    assert set(re.findall(r"`(tt(?:\.\w+)+)", page)) - known == set()
