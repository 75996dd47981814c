"""Write docs/ops.md from the public functions and the op table: `python scripts/op_reference.py`."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

import teletensor as tt
import teletensor.dask
import teletensor.torch
from teletensor_protocol import ops
from teletensor_protocol.attributes import REQUIRED
from teletensor_protocol.op import Op

PAGE = Path(__file__).parents[1] / "docs" / "ops.md"

_OPENING = """\
# Operations

Every public function, then the ops behind them as `Execute` takes them. `python scripts/op_reference.py` writes this
page from the code, and a test fails when the two differ.

The Python Array API standard decides what a function does, then NumPy 2. A host array or a number will do wherever a
tensor is read. No function changes an argument unless it says "in place" or is given `out=`. float16 and bfloat16
accumulate in float32. [Names in other frameworks](frameworks.md) maps SINGA, MegEngine, Dragon and MindSpore to these.
"""

_OPS_OPENING = """\
## Ops for `Execute`

An op has the name of its function. A function that is missing here stands for another op, as `swapaxes` does for
`permute_dims`; `x[...]` is `getitem` and `setitem`. Inputs fill the operands in order: `?` marks one that may be
absent, `*` one that takes all the rest, and `!` one that is changed in place.
"""


def namespaces(module: ModuleType = tt, title: str = "tt") -> Iterator[tuple[str, ModuleType]]:
    """The package and its public modules, by the names that users write."""
    yield title, module
    for name, member in sorted(vars(module).items()):
        inside = isinstance(member, ModuleType) and member.__name__ == f"{module.__name__}.{name}"
        if inside and not name.startswith("_") and member is not tt.errors:
            yield from namespaces(member, f"{title}.{name}")


def is_function(thing: object) -> bool:
    return inspect.isfunction(thing) or inspect.ismethod(thing) or isinstance(thing, tt.ufunc)


def functions(module: ModuleType) -> dict[str, Callable[..., Any]]:
    """A namespace's own public functions."""
    return {
        name: member
        for name, member in sorted(vars(module).items())
        if is_function(member) and not name.startswith("_") and member.__module__.startswith("teletensor")
    }


class _Shown(str):
    __repr__ = str.__str__


def _default(value: object) -> _Shown:
    """A dtype or a function goes by its name."""
    if type(value) is object:
        return _Shown("...")
    return _Shown(value.name if isinstance(value, np.dtype) else getattr(value, "__name__", repr(value)))


def call_text(name: str, function: Callable[..., Any]) -> str:
    parameters = [
        p.replace(annotation=p.empty, default=p.empty if p.default is p.empty else _default(p.default))
        for p in inspect.signature(function).parameters.values()
    ]
    return f"`{name}{inspect.Signature(parameters)}`"


def _prose(documented: object) -> str:
    """A docstring on one line, without its indented examples."""
    paragraphs = (inspect.getdoc(documented) or "").split("\n\n")
    return " ".join(" ".join(text.split()) for text in paragraphs if not text.startswith((" ", ">>>")))


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [" | ".join(cell.replace("|", r"\|") for cell in row) for row in (header, ["---"] * len(header), *rows)]
    return "".join(f"| {line} |\n" for line in lines)


def _function_sections() -> Iterator[str]:
    first_names: dict[object, str] = {}
    for title, module in namespaces():
        rows = []
        for name, function in functions(module).items():
            first = first_names.setdefault(function, f"{title}.{name}")
            is_first = first == f"{title}.{name}"
            rows.append([call_text(name, function), _prose(function)] if is_first else [f"`{name}`", f"`{first}`"])
        if rows:
            yield f"## `{title}`\n\n{_prose(module)}\n\n{_table(['Function', 'Meaning'], rows)}"


def interface(op: Op) -> tuple[str, str]:
    operands = [f"`{'*' * o.variadic}{o.name}{'!' * o.written}{'?' * o.optional}`" for o in op.operands]
    attributes = [
        f"`{name}{'' if kind.default is REQUIRED else f'={_default(kind.default)}'}` ({kind})"
        for name, kind in op.attributes.items()
    ]
    return ", ".join(operands), ", ".join(attributes)


def _ops_section() -> str:
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for op in ops.listed():
        alike[interface(op)].append(f"`{op.name}`")
    rows = [[", ".join(names), *interface] for interface, names in alike.items()]
    return f"{_OPS_OPENING}\n{_table(['Ops', 'Operands', 'Attributes'], rows)}"


def render() -> str:
    return "\n".join([_OPENING, *_function_sections(), _ops_section()])


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
