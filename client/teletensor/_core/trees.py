"""Nested containers as a flat list of leaves, and a structure to put them back in."""

import dataclasses
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache, partial
from typing import Any, TypeAlias

import optree

from teletensor._core.tensor import Tensor

Structure: TypeAlias = Any
"""optree's `PyTreeSpec`, whose `unflatten` takes the leaves. Its own annotations expect leaves of one type."""

_NAMESPACE = "teletensor"
_BUILT_IN = (dict, list, tuple, OrderedDict, defaultdict, deque)

# optree would sort a dict's keys, but a function may depend on their order.
_settings = ExitStack()
_settings.enter_context(optree.dict_insertion_ordered(True, namespace=_NAMESPACE))


class Parameterized(ABC):
    """A leaf that is differentiated by its parameters, such as a module."""

    @abstractmethod
    def parameters(self) -> dict[str, Tensor]:
        """The tensors to differentiate, by name."""


def flatten(tree: Any, whole: Callable[[Any], bool] = lambda _: False) -> tuple[list[Any], Structure]:
    """The containers are dicts, lists, tuples, their subclasses, and the dataclasses that are not to stay `whole`."""

    def is_leaf(x: Any) -> bool:
        return _learn(type(x)) and whole(x)  # type: ignore[arg-type]

    return optree.tree_flatten(tree, is_leaf, none_is_leaf=True, namespace=_NAMESPACE)


def map_leaves(function: Callable[[Any], Any], tree: Any) -> Any:
    leaves, structure = flatten(tree)
    return structure.unflatten(map(function, leaves))


def leaves_like(structure: Structure, tree: Any) -> list[Any] | None:
    """The leaves of `tree` in the order of `structure`, or None if it is nested otherwise.

    Only keys and positions count: neither the containers' types, nor the order of a dict's keys.
    """
    leaves, own = flatten(tree)
    found, wanted = dict(zip(own.paths(), leaves, strict=True)), structure.paths()
    return [found[path] for path in wanted] if found.keys() == set(wanted) else None


@cache
def _learn(kind: type[Any]) -> bool:
    """Tell optree of a container that it does not know. Returns whether it is a dataclass."""
    register = partial(optree.register_pytree_node, kind, namespace=_NAMESPACE)
    if kind in _BUILT_IN or optree.is_namedtuple_class(kind) or optree.is_structseq_class(kind):
        return False
    with suppress(ValueError):  # Another thread has just done the same.
        if issubclass(kind, dict):
            register(_items, partial(_mapping, kind))
        elif issubclass(kind, list | tuple):
            register(lambda x: (tuple(x), None), lambda _, items: kind(items))
        elif dataclasses.is_dataclass(kind) and not issubclass(kind, Parameterized):
            register(_attributes, partial(_instance, kind))
    return dataclasses.is_dataclass(kind)


def _items(x: Any) -> tuple[Any, Any, Any]:
    return tuple(x.values()), tuple(x), tuple(x)


def _attributes(x: Any) -> tuple[Any, Any, Any]:
    return _items({field.name: getattr(x, field.name) for field in dataclasses.fields(x)} | getattr(x, "__dict__", {}))


# Neither calls a constructor, whose arguments may be anything, and whose checks are not meant for gradients.
def _mapping(kind: Any, keys: Any, values: Any) -> Any:
    x = kind.__new__(kind)
    for key, value in zip(keys, values, strict=True):
        x[key] = value
    return x


def _instance(kind: type[Any], names: Any, values: Any) -> Any:
    x = object.__new__(kind)
    for name, value in zip(names, values, strict=True):
        object.__setattr__(x, name, value)
    return x
