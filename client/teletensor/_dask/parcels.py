"""The result of a task, taken apart into its tensors and the rest, and what a worker may hold in its place."""

import io
import pickle
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import cloudpickle
from dask.sizeof import sizeof

from teletensor._core import dispatch, host_data, reading
from teletensor._core.handle import Device
from teletensor._core.tensor import Tensor
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Error


def _part(position: int) -> NoReturn:
    raise AssertionError("only `join` can read a skeleton")


class _Splitter(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickling is the one walk that finds the tensors in any object."""

    tensors: list[Tensor]

    def reducer_override(self, thing: Any) -> Any:
        if type(thing) is not Tensor:
            return super().reducer_override(thing)
        self.tensors.append(thing)
        return _part, (len(self.tensors) - 1,)


class _Joiner(pickle.Unpickler):
    parts: Sequence[Any]

    def find_class(self, module: str, name: str) -> Any:
        return self.parts.__getitem__ if (module, name) == (__name__, "_part") else super().find_class(module, name)


class Split(NamedTuple):
    skeleton: bytes
    """A pickle with holes. Empty for a lone tensor."""
    parts: Sequence[Any]


def split(value: Any) -> Split:
    if isinstance(value, Parked):
        return Split(value.skeleton, value.parts)
    if type(value) is Tensor:
        return Split(b"", [value])
    splitter = _Splitter(file := io.BytesIO(), 5)
    splitter.tensors = []
    splitter.dump(value)
    return Split(file.getvalue(), splitter.tensors)


def join(skeleton: bytes, parts: Sequence[Any]) -> Any:
    if not skeleton:
        return parts[0]
    joiner = _Joiner(io.BytesIO(skeleton))
    joiner.parts = parts
    return joiner.load()


def tensors_in(value: Any) -> list[Tensor]:
    """It copies no array. What cannot be pickled can never leave its worker, and is not looked into."""
    if type(value) is Tensor:
        return [value]
    splitter = _Splitter(io.BytesIO(), 5, buffer_callback=lambda _: None)
    splitter.tensors = []
    try:
        splitter.dump(value)
    except Exception:
        return []
    return splitter.tensors


def wait_for(tensors: Sequence[Tensor]) -> None:
    """Raise if any of them, which are of one session, could not be computed."""
    if tensors:
        dispatch.settle(tensors[0].device._link, tensors)


class Parked:
    """A result whose values are in the worker's own memory, until a task needs them on the server."""

    def __init__(self, skeleton: bytes, parts: Sequence[HostArray | Tensor]) -> None:
        self.skeleton, self.parts = skeleton, parts
        self._lock = threading.Lock()

    def on(self, device: Device) -> Any:
        with self._lock:
            if not all(isinstance(x, Tensor) and x.device is device for x in self.parts):
                tensors = [host_data.from_host(x, None, device) for x in self.parts]
                wait_for(tensors)
                self.parts = tensors
        return join(self.skeleton, self.parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return Parked, (self.skeleton, reading.fetch(self.parts))


sizeof.register(Parked, lambda parked: len(parked.skeleton) + sum(x.nbytes for x in parked.parts))


class Lost(NamedTuple):
    """A result that could not be read. Dask would wait for ever for a transfer that raised, so its users raise."""

    kind: type[Error]
    message: str

    def fail(self) -> NoReturn:
        raise self.kind(self.message)


def on_host(value: Any) -> Any:
    """With a NumPy array for each tensor, or a scalar for one without axes, as NumPy's own chunks would give."""
    if isinstance(value, Lost):
        value.fail()
    skeleton, parts = split(value)
    arrays = reading.fetch(parts)
    return join(skeleton, [x if x.ndim else x[()] for x in arrays])
