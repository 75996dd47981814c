"""What a handle stands for on the server: a view of some storage, or the failure that spoiled it."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Protocol, TypeAlias
from weakref import WeakSet

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Error, InvalidType, from_reason
from teletensor_protocol.spec import Number, Spec
from teletensor_protocol.v1.service_pb2 import TensorInfo
from teletensor_protocol.v1.session_pb2 import Failure
from teletensor_server.engines.base import Array
from teletensor_server.memory.accounts import HANDLE_BYTES, Account
from teletensor_server.memory.locks import Guard


class Reader(Protocol):
    def detach(self) -> None:
        """Stop depending on the storage, which is about to change."""


class Storage:
    """A buffer, and the charge for it, which is refunded with its last handle."""

    __slots__ = ("account", "buffer", "charged", "guard", "readers", "version", "viewed")

    def __init__(self, buffer: Array, account: Account, charged: int) -> None:
        self.buffer = buffer
        self.account = account
        self.charged = charged
        self.version = 0
        self.viewed = False
        """Whether it has ever had more than its first handle."""
        self.guard: Guard | None = None
        """Only storage that has had a name can be reached by several threads, and so needs one."""
        self.readers: WeakSet[Reader] | None = None

    def __del__(self) -> None:
        self.account.refund(self.charged)

    def share(self) -> None:
        self.guard, self.readers = Guard(), self.readers or WeakSet()

    def reading(self) -> AbstractContextManager[None]:
        return self.guard.hold(write=False) if self.guard else nullcontext()

    def will_change(self) -> None:
        self.version += 1
        while self.readers:
            self.readers.pop().detach()


class Value:
    """A tensor. `array` is None if the engine has no view of this layout; `read` and `write` always work."""

    __slots__ = ("__weakref__", "array", "offset", "spec", "storage")

    def __init__(self, storage: Storage, offset: int, spec: Spec, array: Array | None) -> None:
        self.storage = storage
        self.offset = offset
        self.spec = spec
        self.array = array

    def view(self, spec: Spec, offset: int = 0) -> "Value":
        """A view for the server's own passing use, which costs nothing."""
        storage, offset = self.storage, self.offset + offset
        return Value(storage, offset, spec, storage.account.engine.view(storage.buffer, offset, spec))

    def handle(self, account: Account, spec: Spec, offset: int = 0) -> "Value":
        """A view for a client to hold, which `account` pays for."""
        storage, offset = self.storage, self.offset + offset
        array = storage.account.engine.view(storage.buffer, offset, spec)
        account.charge(HANDLE_BYTES)
        handle = _Handle(storage, offset, spec, array)
        handle.account, storage.viewed = account, True
        return handle

    def read(self) -> Array:
        if self.array is not None:
            return self.array
        return self.storage.account.engine.gather(self.storage.buffer, self.offset, self.spec)

    def write(self, values: Array) -> None:
        self.storage.account.engine.scatter(self.storage.buffer, self.offset, self.spec, values)

    def to_host(self) -> HostArray:
        """It may share memory with the storage."""
        return self.storage.account.engine.to_host(self.read())

    def copy(self, account: Account) -> "Value":
        """A row-major copy on the account's device. The caller holds the guard."""
        copy = allocate(account, Spec.new(self.spec.shape, self.spec.dtype))
        engine, done = account.engine, 0
        # In blocks, so that no engine needs a second copy of the whole on the way.
        for offset, spec in self.spec.blocks(2**22):
            block = self.view(spec, offset)
            here = self.storage.account.engine is engine
            values = block.read() if here else engine.from_host(block.to_host())
            copy.view(Spec.new(spec.shape, spec.dtype), done).write(values)
            done += spec.size
        return copy

    def describe(self, name: str = "", *, shared: bool = False) -> TensorInfo:
        spec, device = self.spec, self.storage.account.engine.name
        data_type = dtypes.to_wire(spec.dtype)
        return TensorInfo(
            name=name, shape=spec.shape, data_type=data_type, device=device, size_bytes=spec.nbytes, shared=shared
        )


class _Handle(Value):
    __slots__ = ("account",)
    account: Account

    def __del__(self) -> None:
        self.account.refund(HANDLE_BYTES)


class Spoiled:
    """Stands for a result that was not computed, and for all that is computed from it.

    It keeps no exception, whose traceback would keep the operands alive.
    """

    __slots__ = ("message", "reason", "site")
    spec = None

    def __init__(self, error: Error, site: int) -> None:
        self.reason, self.message, self.site = error.reason, str(error), site

    def error(self) -> Error:
        return from_reason(self.reason, self.message)

    def failure(self) -> Failure:
        return Failure(reason=self.reason, message=self.message, site=self.site)


class SpoiledOperand(Exception):
    def __init__(self, spoiled: Spoiled) -> None:
        self.spoiled = spoiled


Result: TypeAlias = Value | Spoiled


def failure_of(result: Any) -> Spoiled:
    """For a result without a spec. A deferred value turns out to be spoiled only after it has been handed out."""
    spoiled: Spoiled = getattr(result, "spoiled", result)
    return spoiled


def usable(result: Result) -> Value:
    if result.spec is None:
        raise SpoiledOperand(failure_of(result))
    return result


@contextmanager
def borrowed(account: Account, size: int) -> Iterator[None]:
    """Charge for scratch space while the block runs."""
    account.charge(size)
    try:
        yield
    finally:
        account.refund(size)


def allocate(account: Account, spec: Spec) -> Value:
    """A row-major tensor that still holds old data, so it must be filled before a client can read it."""
    engine = account.engine
    if spec.dtype not in engine.dtypes:
        raise InvalidType(f"the device {engine.name} cannot hold {spec.dtype}")
    account.charge(spec.nbytes + HANDLE_BYTES)
    storage = Storage(None, account, spec.nbytes + HANDLE_BYTES)
    storage.buffer = engine.allocate(spec)
    return Value(storage, 0, spec, storage.buffer)


def from_host(account: Account, array: HostArray) -> Value:
    """A row-major copy of a host array on the account's device."""
    value = allocate(account, Spec.new(array.shape, dtypes.canonical(array.dtype)))
    account.engine.xp.copyto(value.array, account.engine.from_host(array))
    return value


def from_number(account: Account, number: Number, spec: Spec) -> Value:
    array = account.engine.number(number, spec.dtype)
    account.charge(HANDLE_BYTES)
    return Value(Storage(array, account, HANDLE_BYTES), 0, spec, array)
