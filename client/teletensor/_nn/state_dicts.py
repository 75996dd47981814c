"""Saving and restoring tensors by name."""

from collections.abc import Mapping
from typing import Any

import teletensor._ops as xp
from teletensor._core.tensor import Tensor
from teletensor_protocol.errors import InvalidArgument, NotFound, quote


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: x.copy() for name, x in tensors.items()}


def require_keys(what: str, expected: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    missing, unexpected = [k for k in expected if k not in given], [k for k in given if k not in expected]
    if missing or unexpected:
        raise NotFound(f"{what}: missing {quote(missing)}, unexpected {quote(unexpected)}")


def restore(tensors: Mapping[str, Tensor], values: Mapping[str, Any]) -> None:
    """Write each value to the tensor of its name, in place. All are checked before the first is written."""
    require_keys("load_state_dict", tensors, values)
    sources = {name: xp.asarray(values[name], x.dtype, device=x.device) for name, x in tensors.items()}
    for name, x in tensors.items():
        if sources[name].shape != x.shape:
            raise InvalidArgument(f"load_state_dict: {quote(name)} has shape {x.shape}, not {sources[name].shape}")
    for name, x in tensors.items():
        x[...] = sources[name]
