"""What pickles call things. They name public modules only, so that they outlive the package's private layout."""

import sys
from types import FunctionType, ModuleType
from typing import Any

from teletensor._core import memory
from teletensor._interop import dlpack, formats
from teletensor._nn import state_dicts
from teletensor._ops import decompositions, indexers, inspection, linalg, sorting
from teletensor._transforms import chrome_trace, profile

_UNLISTED = {
    kind.__name__: kind
    for kind in (
        *(decompositions.EigResult, decompositions.QRResult, decompositions.SVDResult, linalg.SlogdetResult),
        *(sorting.UniqueAllResult, sorting.UniqueCountsResult, sorting.UniqueInverseResult, indexers.Indexer),
        *(inspection.FloatInfo, inspection.IntegerInfo, inspection.NamespaceInfo, profile.OpTime, profile.Profile),
        *(dlpack.CannotShare, formats._MissingFile, profile.LineWait, state_dicts.IncompatibleKeys),
        *(memory.Holder, memory.Memory, memory.Peak, profile.ShapeTime, chrome_trace.Span),
    )
}
"""Classes of what public functions return or raise, which have no public name."""

_RELEASED_MODULES = """
    _autodiff _autodiff.custom _autodiff.grad _distributed _distributed.batch_norm _distributed.collectives
    _distributed.group _files _formats _handle _inspection _profile _programs _programs.jit _programs.loops _session
    _tensor _training _training.layers _training.module _training.optimizers _training.recurrent _training.variables
"""
"""Private modules that the pickles of release 0.1.0 name."""
_MOVED: dict[str, Any] = {"_interop": dlpack.CannotShare, "_ops.creation": dlpack.from_dlpack}
"""What those pickles look for in a module that is still there."""


def unlisted(name: str) -> type:
    """The `__getattr__` of the package."""
    if name not in _UNLISTED:
        raise AttributeError(f"module 'teletensor' has no attribute {name!r}", name=name, obj=sys.modules["teletensor"])
    return _UNLISTED[name]


def name_publicly(*modules: ModuleType) -> None:
    """Let each public class and function belong to the first of `modules` that has it under its own name.

    A function that is public only under another name takes that.
    """
    exported = [(module.__name__, name, getattr(module, name)) for module in modules for name in module.__all__]
    for home, name, thing in [*exported, *(("teletensor", *item) for item in _UNLISTED.items())]:
        if isinstance(thing, type | FunctionType) and thing.__name__ == name and "._" in thing.__module__:
            thing.__module__ = home
            setattr(_released, name, thing)
    for home, name, thing in exported:
        if isinstance(thing, FunctionType) and thing.__module__.startswith("teletensor._"):
            thing.__module__, thing.__qualname__ = home, name


_released = ModuleType("teletensor._released")
sys.modules.update({f"teletensor.{name}": _released for name in _RELEASED_MODULES.split()})
for _name, _thing in _MOVED.items():
    setattr(sys.modules[f"teletensor.{_name}"], _thing.__name__, _thing)
