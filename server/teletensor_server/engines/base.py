"""The boundary between the server and the library that computes on a device."""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from teletensor_protocol.codec import HostArray
from teletensor_protocol.dtypes import BFLOAT16, DType
from teletensor_protocol.spec import Number, Spec

Array: TypeAlias = Any
"""An engine's own array. Kernels may use its `shape`, `ndim`, `dtype`, `reshape`, arithmetic between equal
dtypes, and indexes without negative steps. For all else they go through the `Namespace`."""


class Namespace:
    """The primitives of one engine: functions with NumPy's names, arguments and behaviour.

    They are what the modules of the engine's package list in `__all__`, then whatever the `fallbacks` have.
    Operands come in equal dtypes. A dtype argument may be NumPy's or the engine's own.
    """

    def __init__(self, package: str, *fallbacks: object) -> None:
        self._fallbacks = fallbacks
        for found in pkgutil.iter_modules(importlib.import_module(package).__path__):
            module = importlib.import_module(f"{package}.{found.name}")
            for name in getattr(module, "__all__", ()):
                if vars(self).setdefault(name, getattr(module, name)) is not getattr(module, name):
                    raise ValueError(f"{package} defines the primitive {name} twice")

    def __getattr__(self, name: str) -> Any:
        owner = next((found for found in self._fallbacks if hasattr(found, name)), self._fallbacks[0])
        return vars(self).setdefault(name, getattr(owner, name))


class Engine(ABC):
    """One device. A buffer is a row-major array, and offsets and strides count its elements."""

    name: str
    """The device's name."""
    library: str
    """`numpy` or `torch`."""
    version: str
    dtypes: tuple[DType, ...]
    emulated: tuple[DType, ...] = ()
    """The halves that its library multiplies without the processor's help, and so many times slower than float32."""
    on_host: bool
    """Whether its memory is the process's own."""
    negative_strides: bool
    """Whether its arrays can have them. If not, an operand that has any reaches the kernel as a copy."""
    fuses: bool
    """Whether its arrays are NumPy's, which threads can take through a chain of kernels block by block."""
    total_memory: int
    """For a GPU, what other programs had left of it at the start."""
    xp: Namespace

    @abstractmethod
    def allocate(self, spec: Spec) -> Array:
        """A buffer that still holds old data, so it must be filled before anyone can read it."""

    @abstractmethod
    def from_host(self, array: HostArray) -> Array:
        """The values on this device. It may share memory with `array`, and is only to be read."""

    def upload(self, target: Array, values: HostArray) -> None:
        """Fill a row-major array with values of its shape and dtype."""
        np.copyto(self.to_host(target), values)

    @abstractmethod
    def to_host(self, array: Array) -> HostArray:
        """The values on the host. It may share memory with `array`."""

    def number(self, value: Number, dtype: DType) -> Array:
        """A 0-d array. Raises OverflowError or ValueError if the number does not fit."""
        return np.array(float(value) if dtype is BFLOAT16 and type(value) is int else value, dtype)

    @abstractmethod
    def view(self, buffer: Array, offset: int, spec: Spec) -> Array | None:
        """An array that shares the buffer's memory, or None if the library cannot express the layout."""

    def gather(self, buffer: Array, offset: int, spec: Spec) -> Array:
        """The values of any layout, copied if there is no view of it."""
        return self.view(buffer, offset, spec)

    def scatter(self, buffer: Array, offset: int, spec: Spec, values: Array) -> None:
        """Write to any layout. The values broadcast and convert."""
        self.xp.copyto(self.view(buffer, offset, spec), values)

    @abstractmethod
    def own(self, result: Array, dtype: DType, operands: Sequence[Array]) -> Array:
        """Make a kernel's result a buffer of `dtype` that shares memory with nothing, copying if need be."""

    @abstractmethod
    def has_views(self, buffer: Array) -> bool:
        """Whether any other array shares its memory, and does not hold a reference to it."""

    @abstractmethod
    def raw_bytes(self, buffer: Array) -> Array:
        """A flat view of a buffer as uint8."""

    @abstractmethod
    def takes_out(self, primitive: Callable[..., Array]) -> bool:
        """Whether the primitive can write its result to `out=`."""

    def tuned(self, kernel: Callable[..., Any], specs: Iterable[Spec | None]) -> Callable[..., Any]:
        """A kernel that is not element-wise, as it is best run for operands and results of these specs."""
        return kernel

    def rest(self) -> None:  # noqa: B027
        """The calling thread has done its work, and may be idle for long."""

    def wrap(self, memory: HostArray, spec: Spec) -> Array:
        """For a device on the host: a buffer in these bytes."""
        return self.from_host(memory.view(spec.dtype).reshape(spec.shape))

    def reaches(self, other: "Engine") -> bool:
        """Whether `scatter` takes the other's arrays as they are."""
        return other is self

    # The rest is for a GPU, which runs behind the host and has a cache of memory of its own.

    def bound(self, limit: int) -> None:  # noqa: B027
        """Keep the cache within the device's limit."""

    def trim_if_idle(self) -> None:  # noqa: B027
        """Empty the cache if nothing has been allocated or freed since the last such call."""

    def trim(self, size: int) -> None:  # noqa: B027
        """Empty the cache if the process holds clearly more than this."""

    def export(self, buffer: Array) -> Any:
        """A ticket with which one other process can `redeem` the buffer, once. This one must keep it meanwhile."""
        raise NotImplementedError

    def redeem(self, ticket: Any, spec: Spec) -> Array:
        raise NotImplementedError

    def withdraw(self, ticket: Any) -> None:
        """The process that got the ticket has died, and so will never let go of the buffer."""
        raise NotImplementedError

    def fatal_error(self) -> str | None:
        """What has made the device useless to this process. It does not wait."""
        return None

    def mark(self) -> Callable[[], None]:
        """A function that waits for what has been queued up to now. This itself never fails."""
        return self.synchronize

    def synchronize(self) -> None:  # noqa: B027
        """Wait for all that is queued, by whatever session."""
