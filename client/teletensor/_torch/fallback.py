"""What becomes of an op without a lowering: PyTorch's decomposition of it, or else a run on the client's CPU."""

import threading
from collections.abc import Callable
from typing import Any

import torch

from teletensor._core import fallbacks
from teletensor._torch import devices, private, storage, variants
from teletensor._torch.private import Overload


class _Thread(threading.local):
    inside: frozenset[Callable[..., Any]] = frozenset()


_thread = _Thread()


def unless_circular(route: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch may compute what a decomposition or a variant calls by the very op that it started from."""

    def once(*args: Any, **kwargs: Any) -> Any:
        before = _thread.inside
        if once in before:
            return NotImplemented
        try:
            _thread.inside = before | {once}
            return route(*args, **kwargs)
        finally:
            _thread.inside = before

    return once


def on_cpu(op: Overload, *args: Any, **kwargs: Any) -> Any:
    leaves = private.tree_leaves((args, kwargs))
    place = kwargs.get("device") or next(t.device for t in leaves if storage.is_ours(t))
    fallbacks.count(devices.ours(place).session, str(op))
    copies = {id(t): t.cpu() for t in leaves if storage.is_ours(t)}
    cpu_args, cpu_kwargs = private.tree_map(lambda x: copies.get(id(x), x), (args, kwargs))
    results = op(
        *variants.as_declared(op, cpu_args), **cpu_kwargs | ({"device": "cpu"} if kwargs.get("device") else {})
    )

    arguments, originals = private.schema(op).arguments, {}
    given = dict(zip((argument.name for argument in arguments), args, strict=False)) | kwargs
    # Batch norm's schemas do not own up to writing the running statistics.
    written = [given.get(a.name) for a in arguments if (a.alias_info and a.alias_info.is_write) or "running_" in a.name]
    for t in filter(storage.is_ours, private.tree_leaves(written)):
        copy = copies[id(t)]
        originals[id(copy)] = (t if t.shape == copy.shape else t.resize_(copy.shape)).copy_(copy)

    def back(x: Any) -> Any:
        return originals[id(x)] if id(x) in originals else x.to(place) if isinstance(x, torch.Tensor) else x

    return private.tree_map(back, results)
