"""The two ways to give the device an aten op: a lowering onto our ops, and a recipe in PyTorch's.

A lowering gets all of the op's positional arguments, with defaults filled in, and those keywords that it names.
Tensors, dtypes and devices arrive as ours; a tensor on the CPU has been uploaded. It returns what the op does, with our
tensors for PyTorch's, whose strides they get. It may return NotImplemented to leave the call to PyTorch's
decomposition, and does so by itself if a keyword that it does not name has been given.

What it issues is packed, and sent again for each later call with the same layouts and settings. So it may depend on
nothing else. One that reads a value, or uploads, is run each time.

An op's in-place and `out=` variants come with it. The in-place one passes `out` to a lowering that names it.
"""

import inspect
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import repeat
from typing import Any, TypeVar

import torch

import teletensor._ops as xp
from teletensor._core import host_data, tracing
from teletensor._core.tensor import Tensor
from teletensor._torch import devices, dtypes, private, storage
from teletensor._torch.private import Overload
from teletensor._torch.replay import Listener, Replay
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.ops.storage import span

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MAX_CACHED_CALLS = 2**14
_SCALARS = ("number", "Optional[number]", "List[number]", "Tensor")
_IGNORED = {"layout": (None, torch.strided), "pin_memory": (None, False), "non_blocking": (False, True)}

LOWERINGS: dict[Overload, "Lowering"] = {}
RECIPES: dict[tuple[Overload, str], Callable[..., Any]] = {}


def lowering(*ops: Overload, numbers_are_data: bool = False) -> Callable[[_Function], _Function]:
    """Register a lowering.

    With `numbers_are_data` it promises only to pass the op's scalars on as operands, and to ask no more of one than its
    type and whether it is 0, 1 or 2. Other values then share what was packed.
    """

    def register(function: _Function) -> _Function:
        LOWERINGS.update({op: Lowering(op, function, numbers_are_data) for op in ops})
        return function

    return register


def recipe(*ops: Overload, key: str = private.KEY) -> Callable[[_Function], _Function]:
    """Register a kernel that gets and returns PyTorch's tensors, and the arguments as they were given.

    It comes before the op's lowering, to which it may leave a call by returning NotImplemented. Under
    `private.AUTOGRAD_KEY` it takes an op that PyTorch would split up before autograd, and must be differentiable.
    """

    def register(function: _Function) -> _Function:
        RECIPES.update({(op, key): function for op in ops})
        return function

    return register


class _Float(float):
    """A number with an identity of its own, by which it is found among the operands of what was issued."""


class _Int(int):
    """The same."""


class _Cache(dict[tuple[Any, ...], tuple[Replay, list[Any], Callable[[list[Any]], Any] | None]]):
    """Starts afresh when it is full, as that of signatures does."""

    calls = 0


_cache = _Cache()
_thread = tracing.thread
_default_dtype = torch.get_default_dtype


class Lowering:
    def __init__(self, op: Overload, function: Callable[..., Any], numbers_are_data: bool) -> None:
        self.op, self.function, self.numbers_are_data = op, function, numbers_are_data

    @cached_property
    def keywords(self) -> list[str]:
        return inspect.getfullargspec(self.function).kwonlyargs

    @cached_property
    def _arguments(self) -> list[Any]:
        return list(private.schema(self.op).arguments)

    @cached_property
    def _is_data(self) -> list[bool]:
        """Whether a number in each argument is data."""
        return [self.numbers_are_data and str(argument.type) in _SCALARS for argument in self._arguments]

    @cached_property
    def _is_named_data(self) -> dict[str, bool]:
        return {argument.name: flag for argument, flag in zip(self._arguments, self._is_data, strict=True)}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        key: list[Any] = [self, _default_dtype()]
        inputs: list[Any] = []
        _describe(args, self._is_data, key, inputs, args)
        if kwargs:
            key += kwargs
            _describe(kwargs.values(), [self._is_named_data[name] for name in kwargs], key, inputs, args)
        entry = _cache.get(frozen := tuple(key))
        if entry is None or _thread.stack:
            return self._lower(frozen, inputs, args, kwargs)
        replay, descriptions, arrange = entry
        results = replay.issue(inputs)
        if arrange is None:
            return storage.wrap(results[0], *descriptions[0])
        return arrange([args[0], *(storage.wrap(x, *rest) for x, rest in zip(results, descriptions, strict=True))])

    def _lower(self, key: tuple[Any, ...], inputs: list[Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # Each input is an object of its own, so that the replay knows its position, also if a tensor comes twice.
        inputs = [
            Tensor._of(x._handle) if type(x) is Tensor else (_Float if type(x) is float else _Int)(x) for x in inputs
        ]
        remaining, theirs = iter(inputs), dict(zip((a.name for a in self._arguments), args, strict=False)) | kwargs
        given = {name: _converted(x, self._is_named_data[name], remaining) for name, x in theirs.items()}
        positional, named = [], {}
        for argument in self._arguments:
            name = argument.name
            value = given[name] if name in given else _default(argument)
            written = (
                private.tree_leaves(theirs.get(name)) if argument.alias_info and argument.alias_info.is_write else ()
            )
            if any(isinstance(t, torch.Tensor) and t.is_cpu for t in written):
                raise InvalidArgument(f"{self.op}: cannot write to a tensor on the CPU from tensors on the device")
            if not argument.kwarg_only:
                positional.append(value)
            elif name in self.keywords:
                named[name] = value
            elif name in given and value not in _IGNORED.get(name, [argument.default_value]):
                return NotImplemented
        listener, link = Listener(), next((x.device._link for x in inputs if type(x) is Tensor), None)
        waits = link and link.round_trips
        with tracing.using(*_thread.stack, listener):
            returned = self.function(*positional, **named)
            if returned is NotImplemented:
                return NotImplemented
            results, arrange = self._results(returned, inputs)
        descriptions = list(map(storage.describe, results))
        records = listener.records
        if (
            records
            and not _thread.stack
            and waits == (link and link.round_trips)
            and not any(r.signature.waits for r in records)
        ):
            with suppress(KeyError):
                _remember(key, Replay(records, inputs, results), descriptions, arrange)
        wrapped = [storage.wrap(x, *description) for x, description in zip(results, descriptions, strict=True)]
        return wrapped[0] if arrange is None else arrange([*args[:1], *wrapped] if args else [None, *wrapped])

    def _results(self, returned: Any, inputs: list[Any]) -> tuple[list[Tensor], Callable[[list[Any]], Any] | None]:
        """The new tensors, and how to build the op's return value from its first argument and them."""
        returns = private.schema(self.op).returns
        if not returns or (len(returns) == 1 and returns[0].alias_info):
            return [], (lambda parts: parts[0]) if returns else (lambda _: None)
        taken = {x._handle.storage for x in inputs if type(x) is Tensor}
        results: list[Tensor] = []
        shape = _numbered(returned, results, taken)
        return results, None if type(shape) is _Result else lambda parts: _filled(shape, parts)


class _Result(int):
    """Stands for a tensor in an op's return value."""


def _numbered(x: Any, results: list[Tensor], taken: set[Any]) -> Any:
    """A return value without its tensors, which are added to `results`, each with a storage of its own."""
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)([_numbered(item, results, taken) for item in x])
    if type(x) is not Tensor:
        return x
    results.append(x.copy() if x._handle.storage in taken or not _is_dense(x) else x)
    taken.add(results[-1]._handle.storage)
    return _Result(len(results))


def _filled(shape: Any, parts: list[Any]) -> Any:
    if isinstance(shape, list | tuple):
        return type(shape)([_filled(item, parts) for item in shape])
    return parts[shape] if type(shape) is _Result else shape


def _is_dense(x: Tensor) -> bool:
    spec = x._handle.kind.spec
    return not spec.readonly and min(spec.strides, default=1) > 0 and span(spec.shape, spec.strides) == spec.size


def _counts_as_data(x: Any, is_data: bool) -> bool:
    return is_data and (type(x) is float or (type(x) is int and abs(x) < 2**63)) and x not in (0, 1, 2)


def _describe(
    arguments: Iterable[Any], are_data: Iterable[bool], key: list[Any], inputs: list[Any], beside: Sequence[Any]
) -> None:
    """Add the arguments' tensors and data to `inputs`, and all else that tells one call from another to `key`."""
    for x, is_data in zip(arguments, are_data):  # noqa: B905  A keyword makes `zip` slow.
        kind = type(x)
        if kind is int and not (is_data and _counts_as_data(x, is_data)):
            key.append(x)
        elif isinstance(x, torch.Tensor):
            inputs.append(x := _values(x, beside) if x.is_cpu or x.is_conj() or x.is_neg() else storage.remote(x))
            key.append(x._handle.kind)
        elif is_data and _counts_as_data(x, is_data):
            inputs.append(x)
            key.append(kind)
        elif isinstance(x, (list, tuple)):
            key += (list, len(x))
            _describe(x, repeat(is_data), key, inputs, beside)
        elif kind is torch.device:
            key.append(devices.ours(x) if x.type == private.NAME else x)
        else:
            key += (kind, x if x else repr(x))  # Zeros of either sign are equal.


def _values(t: torch.Tensor, beside: Sequence[Any]) -> Tensor:
    if t.is_cpu:
        other = next(filter(storage.is_ours, private.tree_leaves(beside)), None)
        return host_data.from_host(t, None, devices.ours(torch.device(private.NAME) if other is None else other.device))
    x = storage.remote(t)
    x = xp.conj(x) if t.is_conj() else x
    return -x if t.is_neg() else x


def _converted(x: Any, is_data: bool, inputs: Iterator[Any]) -> Any:
    if isinstance(x, list | tuple):
        return [_converted(item, is_data, inputs) for item in x]
    if isinstance(x, torch.Tensor) or _counts_as_data(x, is_data):
        return next(inputs)
    if type(x) is torch.device and x.type == private.NAME:
        return devices.ours(x)
    return dtypes.ours(x) if isinstance(x, torch.dtype) else x


def _default(argument: Any) -> Any:
    """A schema writes a dtype or a memory format as the number that C++ has for it."""
    value, kind = argument.default_value, str(argument.real_type)
    if value is not None and "ScalarType" in kind:
        return dtypes.ours({4: torch.int64, 6: torch.float32}[value])
    return torch.contiguous_format if value is not None and "MemoryFormat" in kind else value


def _remember(key: tuple[Any, ...], replay: Replay, descriptions: list[Any], arrange: Any) -> None:
    if replay.uses_all_numbers:
        if _cache.calls + len(replay) > _MAX_CACHED_CALLS:
            _cache.clear()
            _cache.calls = 0
        _cache[key] = replay, descriptions, arrange
        _cache.calls += len(replay)
