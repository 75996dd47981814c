"""The variables that a function reads from around it, so that a recording never freezes one unnoticed."""

import dis
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import CodeType, FunctionType, MethodType
from typing import Any

from teletensor._core.trees import Parameterized

_UNBOUND = object()
_MAX_ITEMS = 1000
"""Each item is looked at on every call, so of a longer list or dict only the length is."""

Variable = tuple[Callable[[], object], object]
"""How to read a variable, and what it held."""


def snapshot(fn: Callable[..., Any], static: Sequence[object]) -> list[Variable]:
    """The variables of `fn` and its neighbours, and the items of containers and modules in those or in `static`."""
    found: list[Variable] = []
    pending, seen = [fn, *static], set()
    while pending:
        holder = pending.pop()
        if id(holder) in seen:
            continue
        seen.add(id(holder))
        if isinstance(holder, partial):
            pending += [holder.func, holder.args, holder.keywords]
        elif isinstance(holder, MethodType):
            pending += [holder.__func__, holder.__self__]
        elif isinstance(holder, tuple):
            pending += holder
        elif isinstance(holder, FunctionType) and hasattr(holder, "__wrapped__"):
            pending.append(holder.__wrapped__)
        else:
            for read in _readers(holder):
                found.append((read, value := read()))
                home = holder.__module__ if isinstance(holder, FunctionType) else None
                if home is None or not isinstance(value, FunctionType) or value.__module__ == home:
                    pending.append(value)
    return found


def _readers(holder: object) -> list[Callable[[], object]]:
    if isinstance(holder, FunctionType):
        cells = [partial(_contents, cell) for cell in holder.__closure__ or ()]
        return [*cells, *(partial(holder.__globals__.get, name, _UNBOUND) for name in set(_names(holder.__code__)))]
    if isinstance(holder, Parameterized):
        # The recorder follows the training flag, and only of the modules that are used.
        return [partial(vars(holder).get, name, _UNBOUND) for name in vars(holder) if name != "_training"]
    if isinstance(holder, dict | list) and len(holder) > _MAX_ITEMS:
        return [holder.__len__]
    if isinstance(holder, dict):
        return [holder.__len__, *(partial(holder.get, key, _UNBOUND) for key in holder)]
    if isinstance(holder, list):
        return [holder.__len__, *(partial(_item, holder, position) for position in range(len(holder)))]
    return []


def _item(items: list[Any], position: int) -> object:
    return items[position] if position < len(items) else _UNBOUND


def unchanged(variable: Variable) -> bool:
    read, before = variable
    now = read()
    return now is before or (type(now) is type(before) and isinstance(now, int | float | str) and now == before)


def _contents(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def _names(code: CodeType) -> Iterator[str]:
    """Not `co_names`, which has attributes too: `optimizer.step` does not read a global `step`."""
    yield from (line.argval for line in dis.get_instructions(code) if line.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
