"""Saving and restoring tensors by name."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import teletensor._ops as xp
from teletensor._core import tracing
from teletensor._core.handle import Handle
from teletensor._core.tensor import Tensor
from teletensor._wire import sites
from teletensor_protocol.errors import InvalidArgument, NotFound, quote
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.session_pb2 import Command


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that take no memory until they are used or their originals change, so saving them needs none."""
    return {name: x.copy() if tracing.thread.stack else _lazy_copy(x) for name, x in tensors.items()}


def _lazy_copy(x: Tensor) -> Tensor:
    x._handle.kind.check_usable()
    handle = Handle.new(x.device._kind(Spec.new(x.shape, x.dtype)))
    x.device._link.send(Command(id=handle.id, site=sites.current(), lazy_copy=x._handle.id))
    return Tensor._of(handle)


class IncompatibleKeys(NamedTuple):
    missing_keys: list[str]
    unexpected_keys: list[str]


def compare_keys(what: str, expected: Collection[str], given: Collection[str], *, strict: bool) -> IncompatibleKeys:
    missing, unexpected = [k for k in expected if k not in given], [k for k in given if k not in expected]
    if strict and (missing or unexpected):
        raise NotFound(f"{what}: missing {quote(missing)}, unexpected {quote(unexpected)}")
    return IncompatibleKeys(missing, unexpected)


def restore(tensors: Mapping[str, Tensor], values: Mapping[str, Any], *, strict: bool = True) -> IncompatibleKeys:
    """Write each value to the tensor of its name, in place. All are checked before the first is written."""
    # A tensor of several names, as tied weights have, need be given under only one.
    covered = {id(x) for name, x in tensors.items() if name in values}
    expected = dict.fromkeys(name for name, x in tensors.items() if name in values or id(x) not in covered)
    keys = compare_keys("load_state_dict", expected, values, strict=strict)
    targets, sources = {x._handle.storage for x in tensors.values()}, {}
    for name in filter(values.__contains__, tensors):
        x = tensors[name]
        source = xp.asarray(values[name], x.dtype, device=x.device)
        if source.shape != x.shape:
            raise InvalidArgument(f"load_state_dict: {quote(name)} has shape {x.shape}, not {source.shape}")
        sources[name] = source.copy() if source._handle.storage in targets and source is not x else source
    for name, source in sources.items():
        tensors[name][...] = source
    return keys
