"""Nested containers as a flat list of leaves, and a structure to put them back in."""

import dataclasses
from abc import ABC, abstractmethod
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Container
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


def is_hashable(x: object) -> bool:
    """Such a dataclass is a set of options. One that holds tensors has no hash."""
    try:
        hash(x)
    except TypeError:
        return False
    return True


def containers(tree: Any, skip: Container[int] = ()) -> list[Any]:
    """Those that can change, outermost first, but for any whose address is in `skip` and those inside them."""
    found = []

    def is_leaf(x: Any) -> bool:
        if id(x) in skip or (_learn(type(x)) and (is_hashable(x) or isinstance(x, Parameterized))):  # type: ignore[arg-type]
            return True
        if isinstance(x, dict | list | deque) or dataclasses.is_dataclass(type(x)):
            found.append(x)
        return False

    optree.tree_flatten(tree, is_leaf, namespace=_NAMESPACE)
    return found


def items(container: Any) -> dict[Any, Any]:
    if isinstance(container, dict | list | deque):
        return dict(container.items() if isinstance(container, dict) else enumerate(container))
    fields = {field.name: getattr(container, field.name) for field in dataclasses.fields(container)}
    return fields | getattr(container, "__dict__", {})


def put(container: Any, key: Any, value: Any) -> None:
    if isinstance(container, list | deque) and key == len(container):
        container.append(value)
    elif isinstance(container, dict | list | deque):
        container[key] = value
    else:
        setattr(container, key, value)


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
            register(_children, partial(_mapping, kind))
        elif issubclass(kind, list | tuple):
            register(lambda x: (tuple(x), None), lambda _, values: kind(values))
        elif dataclasses.is_dataclass(kind) and not issubclass(kind, Parameterized):
            register(_children, partial(_instance, kind))
    return dataclasses.is_dataclass(kind)


def _children(x: Any) -> tuple[Any, Any, Any]:
    found = items(x)
    return tuple(found.values()), tuple(found), tuple(found)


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
