"""The short way for an index of integers and slices, of which NumPy programs are full.

Its encoding is remembered for each kind of tensor. A view that is taken again and again is kept with its base, and then
costs no instruction at all.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from teletensor._core import tracing
from teletensor._core.handle import Handle
from teletensor._core.tensor import Tensor

Encoded: TypeAlias = tuple[str, list[Any]]

_MAX_ENCODINGS = 4096
_MAX_VIEWS = 16
_BOUNDS = {int, type(None)}

_encodings: dict[object, Encoded] = {}


def key_of(index: Any) -> tuple[Any, ...] | None:
    """None for any other index. Types count, since `True` and `1.0` are equal to `1`."""
    key: list[Any] = []
    for item in index if type(index) is tuple else (index,):
        if type(item) is slice:
            start, stop, step = item.start, item.stop, item.step
            if type(start) not in _BOUNDS or type(stop) not in _BOUNDS or type(step) not in _BOUNDS:
                return None
            key.append((start, stop, step))
        elif type(item) in _BOUNDS or item is ...:
            key.append(item)
        else:
            return None
    return tuple(key)


def encoded(encode: Callable[[Tensor, Any, int], Encoded], x: Tensor, index: Any, key: object, first: int) -> Encoded:
    if key is None:
        return encode(x, index, first)
    found = _encodings.get(entry := (x._handle.kind.spec.shape, key, first))
    if found is None:
        if len(_encodings) >= _MAX_ENCODINGS:
            _encodings.clear()
        found = _encodings[entry] = encode(x, index, first)
    return found


def kept(base: Handle, key: object) -> Tensor | None:
    """A tracer must see each call. After a failure or a cancel, a kept view may be one that was never made."""
    views = getattr(base, "views", None)
    if not views or tracing.thread.stack or tracing.differentiating or (entry := views.get(key)) is None:
        return None
    handle, mishaps = entry
    link = base.kind.device._link
    return Tensor._of(handle) if handle is not None and mishaps == link.mishaps and not link.ended else None


def keep(base: Handle, key: object, view: Handle) -> None:
    """From the second time on."""
    if tracing.thread.stack or view._storage is None:
        return
    views = getattr(base, "views", None)
    if views is None or len(views) >= _MAX_VIEWS:
        views = base.views = {}
    views[key] = view if key in views else None, base.kind.device._link.mishaps
