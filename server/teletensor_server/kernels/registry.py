"""The table of kernels.

A kernel takes the engine's `Namespace`, then an array for each operand, cast as the plan says, or None for
one that is absent. By keyword it gets whichever of these it names: the op's attributes, the plan's, `result`
(the spec of the first result) and `scope` (a `Scope`). It returns an array, or a tuple of them.

The caller makes each result row-major, fresh and of the planned dtype, and copies any operand that overlaps
one that is written. A kernel that writes in place must check all that can fail before its first write.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, TypeAlias, TypeVar

from teletensor_protocol.op import Op
from teletensor_protocol.spec import Spec
from teletensor_server.engines.base import Engine

_Function = TypeVar("_Function", bound=Callable[..., Any])

Scratch: TypeAlias = float | Callable[..., int]
"""The most that a kernel allocates besides its results: a multiple of its largest operand or result, or a function
that gives the bytes. That gets the specs of the kernel's arrays, and may name `xp` and the kernel's keywords."""


@dataclass(frozen=True)
class Kernel:
    function: Callable[..., Any] | str
    """A string names the primitive that does the whole job, and declares its own scratch space."""
    scratch: Scratch = 0
    widen: bool = True
    elementwise: bool = True
    when: Callable[..., bool] = lambda *_: True
    takes_halves: bool = False
    calls_blas: bool = False

    @cached_property
    def on_torch(self) -> "Kernel":
        return replace(self, widen=False) if self.takes_halves else self

    def bind(self, engine: Engine, settings: Mapping[str, Any]) -> Callable[..., Any]:
        """The kernel as a function of its arrays alone."""
        if isinstance(self.function, str):
            primitive: Callable[..., Any] = getattr(engine.xp, self.function)
            return primitive
        return partial(self.function, engine.xp, **named_by(self.function, settings))

    @cached_property
    def wants_scope(self) -> bool:
        return not isinstance(self.function, str) and bool(named_by(self.function, {"scope": None}))


_KERNELS: dict[tuple[str, str | None, str | None], Kernel] = {}
AFTER_FAILURE: dict[Op, Callable[..., None]] = {}
_KEYWORDS: dict[Callable[..., Any], list[str]] = {}


def named_by(function: Callable[..., Any], settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that `function` has keyword-only parameters for."""
    if function not in _KEYWORDS:
        _KEYWORDS[function] = inspect.getfullargspec(function).kwonlyargs
    return {name: settings[name] for name in _KEYWORDS[function] if name in settings}


def _register(op: Op, library: str | None, kinds: str, entry: Kernel) -> None:
    for kind in kinds or (None,):
        if _KERNELS.setdefault((op.name, library, kind), entry) is not entry:
            raise ValueError(f"the op {op.name} has two kernels for {library or 'any engine'}")


def kernel(
    *ops: Op,
    library: str | None = None,
    kinds: str = "",
    scratch: Scratch = 3,
    widen: bool = True,
    takes_halves: bool = False,
    elementwise: bool = False,
    calls_blas: bool = False,
    when: Callable[..., bool] = Kernel.when,
) -> Callable[[_Function], _Function]:
    """Register a kernel for every engine, or only for one `library`, or only for results of some `kinds`.

    With `widen`, float16 and bfloat16 operands arrive as float32; but not on PyTorch if it `takes_halves`, which is
    for a single primitive that rounds only its result. `elementwise` promises that each element of the result
    depends only on the operands' elements at its place, and that no value makes the kernel fail. `calls_blas` is for
    products of matrices and for LAPACK.
    `when` gets the operands' specs and the keywords that it names; calls that it declines go to a more general kernel.
    """

    def register(function: _Function) -> _Function:
        for op in ops:
            _register(op, library, kinds, Kernel(function, scratch, widen, elementwise, when, takes_halves, calls_blas))
        return function

    return register


def elementwise_primitive(op: Op, name: str | None = None, *, takes_halves: bool = False) -> None:
    """Let the primitive of the op's name, or of `name`, be its kernel."""
    _register(op, None, "", Kernel(name or op.name, takes_halves=takes_halves))


def on_failure(*ops: Op) -> Callable[[_Function], _Function]:
    """Register what is to follow any failed call of these ops. It gets the context, the error and attributes."""

    def register(function: _Function) -> _Function:
        AFTER_FAILURE.update(dict.fromkeys(ops, function))
        return function

    return register


def find(op: Op, library: str, specs: Sequence[Spec | None], settings: Mapping[str, Any]) -> Kernel | None:
    """The most particular kernel that takes the call. A rule may hand it to another op's, as `computed_as`."""
    name, kind = settings.get("computed_as", op).name, settings["result"] and settings["result"].kind
    for key in ((name, library, kind), (name, library, None), (name, None, kind), (name, None, None)):
        found = _KERNELS.get(key)
        if found and (found.when is Kernel.when or found.when(*specs, **named_by(found.when, settings))):
            return found.on_torch if library == "torch" else found
    return None
