"""What a handle stands for on the server: a view of some storage, or the failure that spoiled it."""

import time
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol, TypeAlias
from weakref import WeakSet

from teletensor_protocol import dtypes
from teletensor_protocol.codec import HostArray
from teletensor_protocol.errors import Error, InvalidArgument, InvalidType, from_reason
from teletensor_protocol.spec import Number, Spec
from teletensor_protocol.v1.service_pb2 import TensorInfo
from teletensor_protocol.v1.session_pb2 import Failure, Holders
from teletensor_server.engines.base import Array, Engine
from teletensor_server.memory.accounts import HANDLE_BYTES, Account, Reservation
from teletensor_server.memory.locks import StorageLock


class Reader(Protocol):
    def detach(self) -> None:
        """Stop depending on the storage, which is about to change."""


class Verifiable(Protocol):
    def verify(self) -> None:
        """Raises `SpoiledOperand` if a check has failed. It may wait for a GPU."""


class Storage:
    """A row-major buffer, and the reservation for it. Nothing else keeps an array of it from one op to the next."""

    __slots__ = (
        "__weakref__", "_used_at", "_writes", "buffer", "engine", "lock", "memo", "origin", "readers", "reservation",
        "site", "spec", "unchecked", "views",
    )  # fmt: skip

    def __init__(self, reservation: Reservation, spec: Spec, buffer: Array) -> None:
        self.reservation = reservation
        account = reservation.account
        self.engine = account.engine
        self.site = account.site
        """That of the call or the command that made it."""
        self.spec = spec
        self.buffer = buffer
        self._writes = 0
        self.views: dict[int, Array] | None = None
        """The arrays of its further handles, by their `id`. None if it has never had any."""
        self.lock: StorageLock | None = None
        """Only storage that has had a name can be reached by several threads, and so needs one."""
        self.readers: WeakSet[Reader] | None = None
        self.unchecked: Verifiable | None = None
        """The checks without which its values mean nothing. Named storage has none."""
        self.memo: object = None
        """Saves work or a wait, until the storage changes: its one value as a number, or a kernel's notes.

        Named storage has none, since another process may change it.
        """
        self.origin: Any = None
        """Where its values are, for as long as it is lazy."""
        if reservation.size > account.spill_from:
            self.track()

    def track(self) -> None:
        """Let it be spilled, if the server spills."""
        if spilling := self.reservation.account.ledger.spilling:
            self.note_use()
            spilling.track(self)

    def note_use(self) -> None:
        self._used_at = time.monotonic_ns()
        if self.lock is not None:
            self.lock.used_at[0] = self._used_at

    @property
    def used_at(self) -> int:
        return self._used_at if self.lock is None else self.lock.used_at[0]

    def unloaded(self, *, for_one_block: bool = False) -> Any:
        """If it is lazy, an `Outbound` that reads its values without loading them."""

    def staying_put(self) -> AbstractContextManager[object]:
        """Spilling waits for this, where it would pass over a storage that is in use. So keep it short."""
        spilling = self.reservation.account.ledger.spilling
        return spilling.gate(self) if spilling else nullcontext()

    @property
    def held_bytes(self) -> int:
        return self.spec.nbytes if self.origin is None else 0

    @property
    def version(self) -> int:
        return self._writes if self.lock is None else self.lock.version

    def move(self, buffer: Array) -> None:
        """Go on in another buffer, and let go of the old one. No op may be using it."""
        self.buffer, self.views = buffer, None if self.views is None else {}

    def share(self) -> None:
        """Make it fit to have a name."""
        if self.lock is None:
            self.readers, self.memo = self.readers or WeakSet(), None
            self.lock = self.reservation.account.heap.new_lock(self)
            self.note_use()

    def reading(self) -> AbstractContextManager[None]:
        return self.lock.hold(write=False) if self.lock else nullcontext()

    def verify(self) -> None:
        if self.unchecked is not None:
            self.unchecked.verify()
            self.unchecked = None

    def will_change(self) -> None:
        self._writes += 1
        self.memo = None
        if self.readers:
            self.detach_readers()
        if self.lock is not None:
            self.lock.note_write()

    def detach_readers(self) -> None:
        while self.readers:
            self.readers.pop().detach()


class Value:
    """A tensor: a layout at an offset into some storage."""

    __slots__ = ("__weakref__", "offset", "spec", "storage")

    def __init__(self, storage: Storage, offset: int, spec: Spec) -> None:
        self.storage = storage
        self.offset = offset
        self.spec = spec

    def view(self, spec: Spec, offset: int = 0) -> "Value":
        """A view for the server's own passing use, which costs nothing."""
        return Value(self.storage, self.offset + offset, spec)

    def handle(self, account: Account, spec: Spec, offset: int = 0) -> "Value":
        """A view for a client to hold, which `account` pays for."""
        storage, start = self.storage, self.offset
        if spec.dtype is not self.spec.dtype:
            start, misaligned = divmod(start * self.spec.dtype.itemsize, spec.dtype.itemsize)
            if misaligned:
                raise InvalidArgument(f"the tensor does not start where a {spec.dtype} could")
        if storage.views is None:
            storage.views = {}
        handle = _Handle(storage, start + offset, spec)
        handle.reservation = Reservation(account, HANDLE_BYTES)
        return handle

    def read(self) -> Array:
        """An array for the running op: the storage's own memory, or a copy if the engine has no such layout."""
        storage = self.storage
        if self.spec is storage.spec:
            return storage.buffer
        if storage.views and (array := storage.views.get(id(self))) is not None:
            return array
        return self._build_array()

    def _build_array(self) -> Array:
        return self.storage.engine.gather(self.storage.buffer, self.offset, self.spec)

    def write(self, values: Array) -> None:
        """Overwrite it with values from other memory. The caller holds the lock."""
        self.storage.will_change()
        self.storage.engine.scatter(self.storage.buffer, self.offset, self.spec, values)

    def to_host(self) -> HostArray:
        """It may share memory with the storage."""
        self.storage.verify()
        return self.storage.engine.to_host(self.read())

    def copy(self, account: Account) -> "Value":
        """A row-major copy on the account's device."""
        return self.copy_to(allocate(account, Spec.new(self.spec.shape, self.spec.dtype)))

    def copy_to(self, copy: "Value") -> "Value":
        """Fill a fresh tensor of its shape and dtype."""
        engine, done = copy.storage.engine, 0
        with self.storage.reading():
            # In blocks, so that no engine needs a second copy of the whole on the way.
            for offset, spec in self.spec.blocks(2**22):
                block = self.view(spec, offset)
                values = block.read() if engine.reaches(self.storage.engine) else engine.from_host(block.to_host())
                copy.view(Spec.new(spec.shape, spec.dtype), done).write(values)
                done += spec.size
        return copy

    def describe(self, name: str = "", *, shared: bool = False) -> TensorInfo:
        return describe(self.spec, self.storage.engine.name, name, shared)


class _Handle(Value):
    """Its array takes longer to build than a small op to run, so the storage keeps that for it."""

    __slots__ = ("reservation",)
    reservation: Reservation

    def _build_array(self) -> Array:
        storage = self.storage
        assert storage.views is not None
        array = storage.views[id(self)] = storage.engine.view(storage.buffer, self.offset, self.spec)
        return super()._build_array() if array is None else array

    def __del__(self) -> None:
        if views := self.storage.views:
            views.pop(id(self), None)


class Spoiled:
    """Stands for a result that was not computed, and for all that is computed from it.

    It keeps no exception, whose traceback would keep the operands alive.
    """

    __slots__ = ("holders", "message", "reason", "site")
    spec = None

    def __init__(self, error: Error, site: int, holders: bytes = b"") -> None:
        """`holders` is a serialized `Holders`, for a lack of memory."""
        self.reason, self.message, self.site, self.holders = error.reason, str(error), site, holders

    def error(self) -> Error:
        return from_reason(self.reason, self.message)

    def failure(self) -> Failure:
        holders = Holders.FromString(self.holders) if self.holders else None
        return Failure(reason=self.reason, message=self.message, site=self.site, holders=holders)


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
    result.storage.verify()
    return result


def describe(spec: Spec, device: str, name: str, shared: bool) -> TensorInfo:
    data_type = dtypes.to_wire(spec.dtype)
    return TensorInfo(
        name=name, shape=spec.shape, data_type=data_type, device=device, size_bytes=spec.nbytes, shared=shared
    )


def allocate(account: Account, spec: Spec) -> Value:
    """A row-major tensor that still holds old data, so it must be filled before a client can read it."""
    engine = account.engine
    if spec.dtype not in engine.dtypes:
        raise InvalidType(f"the device {engine.name} cannot hold {spec.dtype}")
    reservation = Reservation(account, spec.nbytes + HANDLE_BYTES)
    return Value(Storage(reservation, spec, account.heap.allocate(engine, spec)), 0, spec)


def from_host(account: Account, array: HostArray) -> Value:
    """A row-major copy of a host array on the account's device."""
    value = allocate(account, Spec.new(array.shape, dtypes.canonical(array.dtype)))
    account.engine.upload(value.read(), array)
    value.storage.memo = None if array.ndim else array.item()
    return value


def from_number(account: Account, number: Number, spec: Spec) -> Value:
    storage = Storage(Reservation(account, HANDLE_BYTES), spec, account.engine.number(number, spec.dtype))
    if not account.engine.on_host:
        storage.memo = Engine.number(account.engine, number, spec.dtype).item()
    return Value(storage, 0, spec)
