"""`jit`: a function as a program that the server keeps."""

import functools
import inspect
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, overload

import numpy as np

import teletensor._ops as xp
from teletensor._core import session, tracing, trees
from teletensor._core.dispatch import is_number, spec_of
from teletensor._core.handle import Device, Handle, Storage
from teletensor._core.tensor import Tensor
from teletensor._transforms import outer_variables
from teletensor._transforms.recorder import Recorder, call
from teletensor_protocol.errors import InvalidArgument, InvalidType, quote

_P = ParamSpec("_P")
_R = TypeVar("_R")

_MAX_KEYS = 64
_MAX_VARIANTS = 4
_WARN_AT = 10


@overload
def jit(fn: Callable[_P, _R], *, static_argnames: str | Sequence[str] = ()) -> Callable[_P, _R]: ...
@overload
def jit(*, static_argnames: str | Sequence[str] = ()) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]: ...
def jit(fn: Any = None, *, static_argnames: str | Sequence[str] = ()) -> Any:
    """Record `fn` into a program that the server keeps, so that a call of it is one instruction.

    It records again for a new session, argument tree, layout, dtype, device or static argument, and when a
    module's `training` flag, or a variable that it reads, has been replaced. Numbers are data unless they are
    named in `static_argnames`; bools, strings, None and other objects are always static.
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


class _Static:
    """An argument that is part of the program, not data for it."""

    def __init__(self, value: Any) -> None:
        self.value = value


class _Recording:
    """One program, and what must still hold for it to stand for the function."""

    def __init__(
        self, fn: Callable[..., Any], structure: trees.Structure, leaves: list[Any], pinned: Mapping[int, Handle]
    ) -> None:
        """The function gets the data at the `pinned` positions as it is, in place of placeholders."""
        self._pinned = pinned
        data = list(filter(_is_data, leaves))
        before = outer_variables.snapshot(fn, [x.value if type(x) is _Static else x for x in leaves])
        recorder = Recorder()
        try:
            inputs = [_placeholder(recorder, leaf, data) for leaf in data]
            traced = iter([data[i] if i in pinned else Tensor._of(x._handle) for i, x in enumerate(inputs)])
            arguments = [next(traced) if _is_data(x) else x.value if type(x) is _Static else x for x in leaves]
            args, kwargs = structure.unflatten(arguments)
            with tracing.using(recorder):
                self._results, self._structure = trees.flatten(fn(*args, **kwargs))
                self._outputs = [i for i, leaf in enumerate(self._results) if type(leaf) is Tensor]
                outputs = recorder.fresh([self._results[position] for position in self._outputs])
            self._refuse_rebinding(before, recorder)
            self._captured = list(recorder.captured.values())
            self._parameters = {id for id, x in recorder.captured.items() if x._handle.is_parameter}
            self.found_by_name = {
                position: x._handle
                for position, x in enumerate(data)
                if type(x) is Tensor and x._handle.is_parameter and x._handle.id in recorder.captured
            }
            numbers = [position for position, leaf in enumerate(data) if type(leaf) is not Tensor]
            inputs += self._captured
            self._routine = None if recorder.link is None else recorder.program(inputs, outputs, numbers)
        finally:
            recorder.close()
        self._attributes = list(recorder.dependencies.values())
        # A variable that the function changes itself, such as a count of calls, is no input to it.
        self._variables = list(filter(outer_variables.unchanged, before))
        # The tape has checked the writes only for tensors that share storage as these do.
        self._sharing = self._shared_storage(data) if recorder.wrote_under_grad else None

    @staticmethod
    def _refuse_rebinding(before: list[outer_variables.Variable], recorder: Recorder) -> None:
        for read, old in before:
            if (now := read()) is old:
                continue
            olds, news = ([x for x in trees.flatten(tree)[0] if type(x) is Tensor] for tree in (old, now))
            if any(x._handle.id in recorder.captured for x in olds) and any(map(recorder.owns, news)):
                raise InvalidArgument(
                    "jit: the function replaces a tensor from outside that it reads, so every run would start from "
                    "the old one; update it in place, as in w[...] = w - g, or pass it in and return the new one"
                )

    def _shared_storage(self, data: list[Any]) -> list[int]:
        first: dict[object, int] = {}
        tensors = [x for x in (*self._captured, *data) if type(x) is Tensor]
        return [first.setdefault(x._handle.storage, position) for position, x in enumerate(tensors)]

    def holds(self, data: list[Any]) -> bool:
        for owner, attribute, value in self._attributes:
            if getattr(owner, attribute) != value:
                return False
        if self._routine is not None and self._routine.link.ended:
            return False
        if self._pinned and any(data[position]._handle is not handle for position, handle in self._pinned.items()):
            return False
        for position, x in enumerate(data):
            if type(x) is Tensor and x._handle.id in self._parameters and position not in self._pinned:
                return False
        return all(map(outer_variables.unchanged, self._variables)) and (
            self._sharing is None or self._sharing == self._shared_storage(data)
        )

    def run(self, data: list[Any]) -> Any:
        leaves = self._results.copy()
        if self._routine is not None:
            for position, result in zip(self._outputs, call(self._routine, data + self._captured), strict=True):
                leaves[position] = result
        return self._structure.unflatten(leaves)


class _Cache:
    def __init__(self, fn: Callable[..., Any], static_names: list[str]) -> None:
        self._fn = fn
        self._name = getattr(fn, "__name__", type(fn).__name__)
        self._static_names = static_names
        self._static_positions: list[int] = []
        self._recordings: dict[Hashable, list[_Recording]] = {}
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
            args = tuple(_Static(x) if i in self._static_positions else x for i, x in enumerate(args))
            kwargs = {name: _Static(x) if name in self._static_names else x for name, x in kwargs.items()}
        leaves, structure = trees.flatten((args, kwargs), whole=_is_hashable)
        if any(isinstance(leaf, np.ndarray) for leaf in leaves):
            device = _home(leaves)
            leaves = [xp.asarray(leaf, device=device) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        data = list(filter(_is_data, leaves))
        key = (structure, *(session.current.stack or session._open)[-1:], *map(_key, leaves))
        try:
            variants = self._recordings.get(key, ())
        except TypeError as error:
            raise InvalidType(
                f"jit: an argument of {self._name} is neither a tensor nor a number, so it is static, and must "
                f"be hashable: {error}"
            ) from None
        for recording in variants:
            if recording.holds(data):
                return recording.run(data)
        recording = _Recording(self._fn, structure, leaves, {})
        if recording.found_by_name:
            # A gradient for these arguments must also count their uses through a module or get_variable.
            recording = _Recording(self._fn, structure, leaves, recording.found_by_name)
        self._keep(key, [recording, *variants][:_MAX_VARIANTS])
        return recording.run(data)

    def _keep(self, key: Hashable, variants: list[_Recording]) -> None:
        self._recordings.pop(key, None)
        self._recordings[key] = variants
        for oldest in list(self._recordings)[:-_MAX_KEYS]:
            self._recordings.pop(oldest, None)
        self._count += 1
        if self._count == _WARN_AT:
            warnings.warn(
                f"jit has recorded {self._name} {_WARN_AT} times, which is slower than not using it. Keep shapes "
                "and static arguments fixed, and pass values that change as arguments",
                stacklevel=4,
            )


def _is_hashable(x: object) -> bool:
    """Such a dataclass is a set of options, which are static. One that holds tensors has no hash."""
    try:
        hash(x)
    except TypeError:
        return False
    return True


def _is_data(leaf: Any) -> bool:
    return type(leaf) is Tensor or (is_number(leaf) and not isinstance(leaf, bool))


def _key(leaf: Any) -> object:
    if type(leaf) is Tensor:
        handle = leaf._handle
        return spec_of(leaf), handle.kind.device, handle.storage.named
    if type(leaf) is _Static:
        leaves, structure = trees.flatten(leaf.value)
        return structure, *((type(item), item) for item in leaves)
    return spec_of(leaf) if _is_data(leaf) else (type(leaf), leaf)


def _home(leaves: Sequence[Any]) -> Device:
    """Where numbers and host arrays among the arguments go."""
    return next((leaf.device for leaf in leaves if type(leaf) is Tensor), None) or session.resolve_device(None)


def _placeholder(recorder: Recorder, leaf: Any, data: Sequence[Any]) -> Tensor:
    spec = spec_of(leaf)
    assert spec is not None
    if type(leaf) is Tensor:
        return recorder.placeholder(leaf.device, spec, leaf._handle.storage)
    return recorder.placeholder(_home(data), spec._replace(number=False), Storage(0))
