"""A tree as its tensors by key and a text that says how they are nested. docs/storage-format.md specifies the text."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from teletensor._core import trees
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

_PLAIN = (bool, int, float, str, type(None))
_RESERVED = ("__metadata__", "")


class Flat(NamedTuple):
    leaves: dict[str, Any]
    structure: str


def is_tree(x: Any) -> bool:
    """A list or a tuple is one only if it is no array: `[1, 2]` has always meant a tensor."""
    return _shape(x) is None


def _shape(x: Any) -> tuple[int, ...] | None:
    if isinstance(x, Mapping) or _is_record(x) or _is_stateful(x):
        return None
    if not isinstance(x, list | tuple):
        return tuple(getattr(x, "shape", ()))
    if set(map(type, x)) <= {bool, int, float, complex}:
        return (len(x),)
    shapes = {_shape(item) for item in x}
    inner = shapes.pop()
    if inner is None or (shapes and not _has_arrays(x)):  # A ragged list of numbers is a mistake, and refused later.
        return inner and (len(x), *inner)
    return None if shapes else (len(x), *inner)


def _has_arrays(x: Any) -> bool:
    if isinstance(x, list | tuple):
        return any(map(_has_arrays, x))
    return _shape(x) is None or (hasattr(x, "shape") and not isinstance(x, np.generic))


def _is_record(x: Any) -> bool:
    return dataclasses.is_dataclass(type(x))


def _is_stateful(x: Any) -> bool:
    return callable(getattr(type(x), "state_dict", None))


def flatten(tree: Any) -> Flat:
    """A leaf's key is its path, with "/" between the parts. One that is there twice is stored once."""
    leaves: dict[str, Any] = {}
    try:
        return Flat(leaves, json.dumps(_node(tree, "", leaves, {}), separators=(",", ":")))
    except RecursionError:
        raise InvalidArgument("the tree holds itself, or is nested too deeply") from None


# Neither this nor `_build` is a closure, which would be a cycle that keeps the tensors until the next collection.
def _node(x: Any, path: str, leaves: dict[str, Any], keys: dict[int, str]) -> Any:
    if isinstance(x, _PLAIN) and not isinstance(x, np.number):
        return x
    if _is_stateful(x):
        return _node(x.state_dict(), path, leaves, keys)
    prefix = path and f"{path}/"
    if isinstance(x, Mapping) or _is_record(x):
        items = x.items() if isinstance(x, Mapping) else trees.items(x).items()
        return {"dict": [[_key(key), _node(value, f"{prefix}{key}", leaves, keys)] for key, value in items]}
    if isinstance(x, list | tuple):
        nodes = [_node(value, f"{prefix}{number}", leaves, keys) for number, value in enumerate(x)]
        return {"list" if isinstance(x, list) else "tuple": nodes}
    if id(x) not in keys:
        key = path if path.isprintable() else ascii(path)[1:-1]
        while key in leaves or key in _RESERVED:
            key += f"~{len(leaves)}"
        keys[id(x)], leaves[key] = key, x
    return {"tensor": keys[id(x)]}


def _key(key: Any) -> Any:
    if not isinstance(key, _PLAIN):
        raise InvalidType(f"a key in a tree is a string or a number, not {quote(key)}")
    return key


def unflatten(leaves: Mapping[str, Any], structure: str) -> Any:
    try:
        return _build(json.loads(structure), leaves)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InvalidArgument(f"the description of how the tensors are nested is damaged: {quote(structure)}") from None


def _build(node: Any, leaves: Mapping[str, Any]) -> Any:
    match node:
        case {"tensor": key}:
            return leaves[key]
        case {"dict": list(items)}:
            return {key: _build(value, leaves) for key, value in items}
        case {"list": list(items)}:
            return [_build(item, leaves) for item in items]
        case {"tuple": list(items)}:
            return tuple(_build(item, leaves) for item in items)
        case dict() | list():
            raise ValueError
    return node
