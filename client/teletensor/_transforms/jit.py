"""`jit`: a function as a program that the server keeps."""

import functools
import inspect
import random
import warnings
import weakref
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any, ParamSpec, TypeVar, overload

import teletensor._ops as xp
from teletensor._core import host_data, session, tracing, trees
from teletensor._core.dispatch import spec_of
from teletensor._core.tensor import Tensor
from teletensor._transforms.recording import Recording, Static, goes_by_address, home, is_data
from teletensor._wire import sites
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MIN_KEPT = 64
_MAX_KEPT_BYTES = 64 * 2**20
"""Beyond `_MIN_KEPT` programs, what those of one function may take on the server."""
_MAX_VARIANTS = 4
_WARN_AT = 10


@overload
def jit(fn: Callable[_P, _R], *, static_argnames: str | Sequence[str] = ()) -> Callable[_P, _R]: ...
@overload
def jit(*, static_argnames: str | Sequence[str] = ()) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def jit(fn: Any = None, *, static_argnames: str | Sequence[str] = ()) -> Any:
    """Record `fn` into a program that the server keeps, so that a call of it is one instruction.

    It records again for a new session, argument tree, layout, dtype, device or static argument, and when Python
    state that it reads has changed. Tensors, host arrays and numbers are data unless they are named in
    `static_argnames`; bools, strings, None and other objects are always static.
    Tensors that `fn` closes over are read and updated by reference, random ops draw afresh, and results are
    fresh storage. Under `grad`, and inside another recording, `fn` runs inline.
    """
    if fn is None:
        return functools.partial(jit, static_argnames=static_argnames)
    cache = _Cache(fn, [static_argnames] if isinstance(static_argnames, str) else list(static_argnames))

    @functools.wraps(fn)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if tracing.thread.stack:
            return fn(*args, **kwargs)
        return cache.call(args, kwargs)

    return jitted


class _Cache:
    def __init__(self, fn: Callable[..., Any], static_names: list[str]) -> None:
        self._fn = fn
        self._name = getattr(fn, "__name__", type(fn).__name__)
        self._static_names = static_names
        self._static_positions: list[int] = []
        self._recordings: dict[Hashable, dict[int, Recording]] = {}
        """For each key, the variants by their numbers."""
        self._count = 0
        if static_names:
            parameters = inspect.signature(fn).parameters
            takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
            if unknown := [name for name in static_names if name not in parameters and not takes_any]:
                raise InvalidArgument(f"jit: {self._name} has no argument {quote(unknown[0])}")
            self._static_positions = [
                position
                for position, (name, parameter) in enumerate(parameters.items())
                if name in static_names and parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
            ]

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._static_names:
            args = tuple(Static(x) if i in self._static_positions else x for i, x in enumerate(args))
            kwargs = {name: Static(x) if name in self._static_names else x for name, x in kwargs.items()}
        given, structure = trees.flatten((args, kwargs), trees.is_hashable)
        leaves = given
        if any(map(_is_host_array, given)):
            device = home(given)
            leaves = [xp.asarray(leaf, device=device) if _is_host_array(leaf) else leaf for leaf in given]
        recording, data = self._find(structure, leaves)
        if not recording.computes_as_python(data):
            leaves = [Static(x) if is_data(x) and type(x) is not Tensor else x for x in leaves]
            recording, data = self._find(structure, leaves)
        result = recording.run(data, (args, kwargs))
        if recording.written and leaves is not given:
            sources = [source for source, leaf in zip(given, leaves, strict=True) if is_data(leaf)]
            for position in recording.written:
                if sources[position] is not data[position]:
                    host_data.write_back(sources[position], data[position])
        return result

    def _find(self, structure: trees.Structure, leaves: list[Any]) -> tuple[Recording, list[Any]]:
        data = list(filter(is_data, leaves))
        key = (structure, *(session.current.stack or session._open)[-1:], *map(_key, leaves))
        try:
            variants = self._recordings.get(key, {})
        except TypeError as error:
            raise InvalidType(
                f"jit: an argument of {self._name} is neither a tensor nor a number, so it is static, and must "
                f"be hashable: {error}"
            ) from None
        for recording in [*variants.values()][::-1]:
            if recording.holds(data):
                return recording, data
        self._make_room()
        self._count = number = self._count + 1
        expire = functools.partial(_forget, weakref.ref(self), key, number)
        recording = Recording(self._fn, structure, leaves, {}, expire)
        if recording.found_by_name:
            # A gradient for these arguments must also count their uses through a module or get_variable.
            recording = Recording(self._fn, structure, leaves, recording.found_by_name, expire)
        if recording.unsettled is None:
            self._recordings[key] = dict([*self._recordings.get(key, {}).items(), (number, recording)][-_MAX_VARIANTS:])
        if number == _WARN_AT:
            advice = "Keep shapes and static arguments fixed, and pass values that change as arguments"
            if recording.unsettled is not None:
                advice = f"It changes {recording.unsettled!r}, which it also reads: do that outside, or in a tensor"
            message = f"jit has recorded {self._name} {_WARN_AT} times, which is slower than not using it. {advice}"
            warnings.warn(message, stacklevel=sites.stacklevel())
        return recording, data

    def _make_room(self) -> None:
        """Which programs go is left to chance. Were it the oldest, a cycle of one too many would never find its own."""
        entries = [
            (key, *entry) for key, variants in list(self._recordings.items()) for entry in list(variants.items())
        ]
        size, count = sum(recording.size for _, _, recording in entries), len(entries)
        for key, number, recording in random.Random(self._count).sample(entries, count):
            if recording.is_obsolete or (count >= _MIN_KEPT and size > _MAX_KEPT_BYTES):
                size, count = size - recording.size, count - 1
                _forget(weakref.ref(self), key, number)


def _forget(reference: "weakref.ref[_Cache]", key: Hashable, number: int, _: object = None) -> None:
    if (cache := reference()) is not None:
        variants = cache._recordings.get(key, {})
        variants.pop(number, None)
        if not variants:
            cache._recordings.pop(key, None)


def _is_host_array(leaf: Any) -> bool:
    kind = type(leaf)
    return kind is not Tensor and hasattr(kind, "__array__") and (kind.__hash__ is None or host_data.is_torch(leaf))


def _key(leaf: Any) -> object:
    if type(leaf) is Tensor:
        handle = leaf._handle
        return spec_of(leaf), handle.kind.device, handle.storage.named
    if type(leaf) is Static:
        leaves, structure = trees.flatten(leaf.value, trees.is_hashable)
        return structure, *map(_static_key, leaves)
    return spec_of(leaf) if is_data(leaf) else _static_key(leaf)


def _static_key(leaf: Any) -> object:
    """An object that is only equal to itself goes by its address, so that the cache does not keep it alive."""
    if type(leaf) is MethodType:
        return id(leaf.__self__), leaf.__func__
    if isinstance(leaf, float | complex):
        return type(leaf), repr(leaf)  # Zeros of either sign are equal.
    return type(leaf), id(leaf) if goes_by_address(leaf) else leaf
