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
    keys: dict[int, str] = {}

    def node(x: Any, path: str) -> Any:
        if isinstance(x, _PLAIN) and not isinstance(x, np.number):
            return x
        if _is_stateful(x):
            return node(x.state_dict(), path)
        prefix = path and f"{path}/"
        if isinstance(x, Mapping) or _is_record(x):
            items = x.items() if isinstance(x, Mapping) else trees.items(x).items()
            return {"dict": [[_key(key), node(value, f"{prefix}{key}")] for key, value in items]}
        if isinstance(x, list | tuple):
            return {"list" if isinstance(x, list) else "tuple": [node(v, f"{prefix}{i}") for i, v in enumerate(x)]}
        if id(x) not in keys:
            key = path = ascii(path)[1:-1] if not path.isprintable() else path
            while key in leaves or key in _RESERVED:
                key = f"{path}~{len(leaves)}{'~' * (len(key) - len(path))}"
            keys[id(x)], leaves[key] = key, x
        return {"tensor": keys[id(x)]}

    try:
        return Flat(leaves, json.dumps(node(tree, ""), separators=(",", ":")))
    except RecursionError:
        raise InvalidArgument("the tree holds itself, or is nested too deeply") from None


def _key(key: Any) -> Any:
    if not isinstance(key, _PLAIN):
        raise InvalidType(f"a key in a tree is a string or a number, not {quote(key)}")
    return key


def unflatten(leaves: Mapping[str, Any], structure: str) -> Any:
    def build(node: Any) -> Any:
        match node:
            case {"tensor": key}:
                return leaves[key]
            case {"dict": list(items)}:
                return {key: build(value) for key, value in items}
            case {"list": list(items)}:
                return list(map(build, items))
            case {"tuple": list(items)}:
                return tuple(map(build, items))
            case dict() | list():
                raise ValueError
        return node

    try:
        return build(json.loads(structure))
    except (ValueError, TypeError, KeyError, RecursionError):
        raise InvalidArgument(f"the description of how the tensors are nested is damaged: {quote(structure)}") from None
