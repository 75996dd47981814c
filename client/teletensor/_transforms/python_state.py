"""Finds the Python state that a function depends on, by watching which code runs while it is recorded.

Each piece of code that runs adds the names that it uses. From the function and its arguments, those names lead
through globals, closures, attributes and containers to a set of slots, each read before that code could change it.
"""

import dis
import gc
import io
import pickle
import random
import sys
import weakref
import zlib
from argparse import Namespace
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from types import (
    BuiltinMethodType,
    CodeType,
    FrameType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np

from teletensor._core import host_data
from teletensor._core.tensor import Tensor
from teletensor._core.trees import Parameterized
from teletensor._transforms.guards import ATOMS, Slot
from teletensor._wire import sites

_UNBOUND = object()
_ALWAYS = {"__wrapped__", "__call__", "forward", "_rule"}
"""What our own code, which is not watched, calls in a user's objects."""
_BY_STRING = {"getattr", "hasattr", "vars", "attrgetter", "__dict__", "globals", "eval"}
_SEALED = (
    tuple,
    frozenset,
    MappingProxyType,
    partial,
    property,
    classmethod,
    staticmethod,
    MethodType,
    BuiltinMethodType,
    type(cache(id)),
)
"""These never change, but what they hold may."""
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState)


class _Names(NamedTuple):
    variables: set[str]
    attributes: set[str]
    modules: set[str]
    loads: Counter[str]


def _names_in(code: CodeType) -> _Names:
    """Not `co_names`, which mixes them: `optimizer.step` does not read a global `step`."""
    names = _Names(set(), {code.co_name}, set(), Counter())
    for line in dis.get_instructions(code):
        verb, _, place = line.opname.partition("_")
        if place in ("GLOBAL", "NAME") and verb != "IMPORT":
            names.variables.add(line.argval)
        elif place in ("ATTR", "METHOD", "SUPER_ATTR", "FROM") and isinstance(line.argval, str):
            names.attributes.add(line.argval)
        elif line.opname == "IMPORT_NAME":
            names.modules.update((line.argval, line.argval.partition(".")[0]))
        elif place != "DEREF":
            continue
        names.loads[line.argval] += verb != "STORE"
    return names


class Watch:
    def __init__(self, roots: Iterable[object]) -> None:
        self.slots: list[Slot] = []
        self.loads: Counter[str] = Counter()
        """In how many places the code reads each name."""
        self.is_whole = True
        """False if the function has put a tracer of its own in place, as a debugger does."""
        self._attributes = set(_ALWAYS)
        self._modules: set[str] = set()
        """Those that the code imports as it runs."""
        self._by_string = False
        """Whether some code picks attributes by strings, so that any of a user's object may count."""
        self._watched: set[CodeType] = set()
        self._seen: dict[int, object] = {}
        self._taken: set[tuple[int, str]] = set()
        self._holders: list[Any] = []
        self._functions: defaultdict[CodeType, list[FunctionType]] = defaultdict(list)
        self._pending = [(root, "") for root in roots]
        self._walk()

    @contextmanager
    def running(self) -> Iterator[None]:
        """Watch this thread. A tracer that is in place, such as that of a coverage tool, is still told of all."""
        self._earlier, collects = sys.gettrace(), gc.isenabled()
        gc.disable()  # What a collection calls would pass for the function's own code.
        sys.settrace(self._trace)
        try:
            yield
        finally:
            self.is_whole = sys.gettrace() == self._trace
            if self.is_whole:
                sys.settrace(self._earlier)
            if collects:
                gc.enable()

    def _trace(self, frame: FrameType, event: Any, arg: Any) -> Any:
        if sites.owner(frame.f_code.co_filename) and frame.f_code not in self._watched:
            self._consider(frame)
        if self._earlier is None:
            return None
        local = self._earlier(frame, event, arg)
        sys.settrace(self._trace)  # That of coverage.py puts itself back in place.
        return local

    def find_new(self) -> list[Slot]:
        """The attributes that the function has added, and the counts that would show any further one."""
        count = len(self.slots)
        self._look_again()
        for holder in self._holders:
            if not isinstance(holder, ModuleType | type) and _attributes(holder):
                self._add(type(holder).__name__, partial(_count_attributes, _weakly(holder)))
        new, self.slots[count:] = self.slots[count:], []
        return new

    def _consider(self, frame: FrameType) -> None:
        """An installed library's code counts only if the user's leads to it, and not if ours does."""
        code, caller = frame.f_code, frame.f_back and frame.f_back.f_code
        if code.co_name == "<module>" or frame.f_globals.get("__name__", "").startswith("importlib"):
            return
        if sites.owner(code.co_filename) < 0 and code not in self._functions and caller not in self._watched:
            return
        nested = any(code in outer.co_consts for outer in self._watched)
        self._watched.add(code)
        names, scope = _names_in(code), frame.f_globals
        self.loads += names.loads
        self._attributes |= names.attributes
        by_string = _BY_STRING & (names.variables | names.attributes)
        if by_string:
            self._attributes.update(constant for constant in code.co_consts if type(constant) is str)
        if scope.get("__name__", "").partition(".")[0] not in (*sys.stdlib_module_names, "numpy"):
            self._by_string |= bool(by_string)
            for name in scope if by_string & {"globals", "eval"} else names.variables:
                self._add_once(scope, name, partial(scope.get, name, _UNBOUND), partial(scope.__setitem__, name))
            package = scope.get("__package__")
            self._modules |= names.modules | {f"{package}.{name}".rstrip(".") for name in names.modules}
            if code.co_freevars and not nested and code not in self._functions:
                self._pending += [(x, "") for x in gc.get_referrers(code) if type(x) is FunctionType]
        for function in self._functions.pop(code, ()):
            self._look_into(function)
        self._look_again()

    def _look_again(self) -> None:
        self._pending += [(sys.modules.get(name), name) for name in self._modules]
        for holder in self._holders:
            self._look_at(holder)
        self._walk()

    def _add(self, name: str, read: Callable[[], Any], write: Callable[[Any], None] | None = None) -> None:
        self.slots.append(Slot(name, read, write, value := read()))
        if write is not None:
            self._pending.append((value, name))

    def _add_once(self, holder: object, name: str, read: Callable[[], Any], write: Callable[[Any], None]) -> None:
        if (id(holder), name) not in self._taken:
            self._taken.add((id(holder), name))
            self._add(name, read, write)

    def _walk(self) -> None:
        while self._pending:
            x, name = self._pending.pop()
            if type(x) not in ATOMS and type(x) is not Tensor and id(x) not in self._seen:
                self._seen[id(x)] = x
                self._open(x, name)
                if isinstance(x, type) and x.__module__ == "builtins":
                    continue
                self._pending += [(kind, name) for kind in (x.__mro__ if isinstance(x, type) else [type(x)])]
                self._holders.append(x)
                self._look_at(x)

    def _open(self, x: Any, name: str) -> None:
        """Add the slots that `x` has whatever the code calls them. Contents that are no slots get a digest."""
        kind = type(x)
        if issubclass(kind, dict | list | deque):
            base: Any = dict if issubclass(kind, dict) else list if issubclass(kind, list) else deque
            self._add(name, partial(tuple, dict.keys(x)) if base is dict else partial(base.__len__, x))
            for key in list(dict.keys(x) if base is dict else range(base.__len__(x))):
                read = partial(dict.get, x, key, _UNBOUND) if base is dict else partial(base.__getitem__, x, key)
                self._add(name, read, partial(base.__setitem__, x, key))
        elif issubclass(kind, _SEALED):
            self._pending += [(part, name) for part in gc.get_referents(x)]
        elif kind is FunctionType:
            if x.__code__ in self._watched:
                self._look_into(x)
            else:
                self._functions[x.__code__].append(x)
        elif kind in (set, bytearray):
            self._add(name, partial(frozenset if kind is set else bytes, x))
        elif kind in (ContextVar, weakref.ref):
            self._add(name, partial(x.get, _UNBOUND) if kind is ContextVar else x, lambda _: None)
        elif issubclass(kind, _GENERATORS) and kind is not random.SystemRandom:
            self._add(name, partial(pickle.dumps, x))
        elif issubclass(kind, np.ndarray) or host_data.is_torch(x):
            if not (issubclass(kind, np.memmap) and x.mode == "r"):
                self._add(name, partial(_digest, weakref.ref(x)))
        elif self.loads[name] and issubclass(kind, Iterator) and not issubclass(kind, io.IOBase):
            self._add(name, object)  # Its state cannot be seen, so it counts as changed each time.

    def _look_into(self, function: FunctionType) -> None:
        for attribute in ("__code__", "__defaults__", "__kwdefaults__"):
            self._add_attribute(function, attribute)
        if function.__module__ not in sys.stdlib_module_names:
            for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
                self._add_once(cell, name, partial(_contents, cell), partial(setattr, cell, "cell_contents"))
                self._seen[id(cell)] = cell

    def _look_at(self, x: Any) -> None:
        """Add the attributes that the code so far may read."""
        own = _attributes(x)
        if isinstance(x, type | ModuleType):
            if not str(own.get("__module__" if isinstance(x, type) else "__name__")).startswith("teletensor"):
                everything = self._by_string and isinstance(x, ModuleType) and _is_users(x)
                for name in [n for n in own if n[:2] != "__"] if everything else own.keys() & self._attributes:
                    self._add_once(x, name, partial(own.get, name, _UNBOUND), partial(setattr, x, name))
            return
        names = [*own, *_slots(type(x))]
        everything = isinstance(x, Parameterized) or (self._by_string and _is_users(type(x)))
        for name in names if everything else self._attributes.intersection(names):
            # A recording follows the training flag by itself, and only of the modules that it calls.
            if name != "_training" or not isinstance(x, Parameterized):
                self._add_attribute(x, name)

    def _add_attribute(self, x: object, name: str) -> None:
        self._add_once(x, name, partial(getattr, _weakly(x), name, _UNBOUND), partial(object.__setattr__, x, name))


def _weakly(x: object) -> Any:
    try:
        return weakref.proxy(x)
    except TypeError:
        return x


def _attributes(x: object) -> Any:
    """`vars(x)`, without a call of the class's own `__getattr__`."""
    try:
        return type(x).__getattribute__(x, "__dict__")
    except AttributeError:
        return {}


def _count_attributes(x: Any) -> int:
    return len(x.__dict__) - ("_training" in x.__dict__)


def _slots(kind: type) -> list[str]:
    bases = [vars(base) for base in kind.__mro__ if "__slots__" in vars(base)]
    return [name for members in bases for name, member in members.items() if type(member) is MemberDescriptorType]


def _is_users(x: type | ModuleType) -> bool:
    """Whether a class or a module is the user's own, or is one of Python's bags of attributes."""
    file = getattr(sys.modules.get(x.__module__) if isinstance(x, type) else x, "__file__", None)
    is_main = getattr(x, "__module__", None) == "__main__"
    return is_main or x in (SimpleNamespace, Namespace) or (isinstance(file, str) and sites.owner(file) > 0)


def _contents(cell: Any) -> object:
    with suppress(ValueError):
        return cell.cell_contents
    return _UNBOUND


def _digest(reference: Callable[[], Any]) -> tuple[object, ...]:
    x = reference()
    array = host_data.from_torch(x) if host_data.is_torch(x) else np.ma.filled(x)
    is_plain = array.flags.c_contiguous and array.dtype.kind in "biufc"
    return array.shape, array.dtype, zlib.crc32(array.data if is_plain else array.tobytes())
