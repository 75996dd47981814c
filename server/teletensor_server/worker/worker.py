"""One user's worker. Bytes go in and come out, and never a tensor."""

import heapq
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, TypeVar
from weakref import WeakValueDictionary

import teletensor_server.kernels  # noqa: F401  Importing them registers them.
from teletensor_protocol import codec, holders
from teletensor_protocol.errors import Error, InvalidArgument, OutOfMemory
from teletensor_protocol.limits import format_size
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_protocol.v1 import session_pb2
from teletensor_protocol.v1.admin_pb2 import HeldTensor, SessionInfo
from teletensor_protocol.v1.session_pb2 import Holder, Holders
from teletensor_server.config import Config
from teletensor_server.errors import parse
from teletensor_server.memory.accounts import Ledger
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.values import Storage, Value
from teletensor_server.names.store import check_name
from teletensor_server.runtime.activity import Activity
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.turns import Turns
from teletensor_server.worker.execute import execute
from teletensor_server.worker.inline import InlineReply
from teletensor_server.worker.names import Names
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.session import WorkerSession

_K = TypeVar("_K")
_V = TypeVar("_V")

LARGEST = 10
_ADVICE = "and has lost its client: end it with teletensor sessions --kill"


def _alive(weak: WeakValueDictionary[_K, _V]) -> dict[_K, _V]:
    """Another thread may add to it meanwhile, which would break a loop over its items."""
    return {reference.key: x for reference in weak.valuerefs() if (x := reference()) is not None}


class Survey(NamedTuple):
    sessions: dict[str, SessionInfo]
    largest: list[tuple[int, HeldTensor]]
    """Of the sessions' storage. With each comes its key if it has had a name, or else 0."""


class Worker:
    """`put`, `get` and `execute` take and give the serialized messages that service.proto specifies."""

    def __init__(self, user: str, config: Config, ledger: Ledger, resources: Resources) -> None:
        self._user = user
        self._config = config
        self._accounts = ledger.accounts(user)
        self._resources = resources
        self._turns = Turns(next(iter(self._accounts.values())), self._config.threads)
        self._sessions: WeakValueDictionary[str, WorkerSession] = WeakValueDictionary()
        self._calls: WeakValueDictionary[int, OpContext] = WeakValueDictionary()

    def _context(self) -> OpContext:
        accounts = {engine: account.branch() for engine, account in self._accounts.items()}
        context = OpContext(self._user, accounts, self._config, self._turns)
        context.on_failure = self._explain
        return context

    def _explain(self, error: Error) -> Error:
        """A session whose client has died holds its memory for the rest of its lease."""
        if not isinstance(error, OutOfMemory) or _ADVICE in str(error):
            return error
        size, id = max(((x.stranded_bytes(), id) for id, x in _alive(self._sessions).items()), default=(0, ""))
        if not size:
            return error
        return OutOfMemory(f"{error}; your session {id} holds {format_size(size)} {_ADVICE} {id}")

    def _outside(self, context: OpContext) -> list[Holder]:
        """What holds memory besides this session or request. It takes no time for their handles."""
        sessions, calls, found = _alive(self._sessions), {context, *_alive(self._calls).values()}, []
        for engine, account in context.accounts.items():
            with account.lock:
                mine, total = account.ledger.used(engine, self._user), account.ledger.used(engine)
                held = {id: x.accounts[engine].held for id, x in sessions.items() if x.accounts is not context.accounts}
                # Names are charged for by the front, and so are windows.
                names = mine - sum(held.values()) - sum(call.accounts[engine].held for call in calls)
            if account is context.host_account:
                names -= sum(session.window_bytes for session in sessions.values())
            sizes = [
                (session_pb2.HOLDER_KIND_NAMES, "", names),
                (session_pb2.HOLDER_KIND_OTHER_USERS, "", total - mine),
            ]
            sizes += [(session_pb2.HOLDER_KIND_OTHER_SESSION, id, size) for id, size in held.items()]
            found += [Holder(kind=kind, device=engine.name, session=id, size_bytes=n) for kind, id, n in sizes if n > 0]
        return found

    @contextmanager
    def _naming_holders(self, context: OpContext) -> Iterator[None]:
        """For a request outside a session, whose error is only text."""
        try:
            yield
        except OutOfMemory as error:
            raise OutOfMemory(f"{error}{holders.note(Holders(largest=self._outside(context)))}") from None

    def open_session(self, id: str, inbox: Inbox, activity: Activity) -> WorkerSession:
        context = self._context()
        context.activity = activity
        self._sessions[id] = session = WorkerSession(context, self._resources, inbox, self._outside)
        return session

    def put(self, message: bytes) -> bytes:
        request = parse(pb.PutTensorRequest, message)
        check_name(request.name)
        if not request.HasField("tensor"):
            raise InvalidArgument("the request has no tensor")
        context, array = self._context(), codec.decode_tensor(request.tensor)
        with self._naming_holders(context):
            value = Names(self._resources.store, context).put(
                request.name, request.device, array, shared=request.shared
            )
        return pb.PutTensorResponse(info=value.describe(request.name, shared=request.shared)).SerializeToString()

    def get(self, message: bytes) -> bytes:
        request = parse(pb.GetTensorRequest, message)
        value = self._resources.store.find(self._user, request.name, request.owner).one(request.name)
        tensor = InlineReply(request.max_reply_bytes).encode(value, raw=request.raw)
        return pb.GetTensorResponse(tensor=tensor).SerializeToString()

    def execute(self, call: int, message: bytes, *, is_batch: bool) -> tuple[bytes, int]:
        """Also returns the number of steps. `call` is the number by which it is cancelled."""
        self._calls[call] = context = self._context()
        steps = parse(pb.ExecuteBatchRequest, message).steps if is_batch else [parse(pb.ExecuteRequest, message)]
        try:
            with self._naming_holders(context):
                done = execute(Names(self._resources.store, context), context, steps, is_batch=is_batch)
        finally:
            self.rest()
        return (pb.ExecuteBatchResponse(steps=done) if is_batch else done[0]).SerializeToString(), len(done)

    def cancel(self, call: int) -> None:
        if (context := self._calls.get(call)) is not None:
            context.cancel()

    def rest(self) -> None:
        """The calling thread has run its last op for now."""
        for engine in self._accounts:
            engine.rest()

    def survey(self) -> Survey:
        """Each storage counts once, as its largest handle."""
        sessions = _alive(self._sessions)
        held: dict[Storage, tuple[Value, str]] = {}
        for id, session in sessions.items():
            for value in session.tensors():
                if (seen := held.get(value.storage)) is None or value.spec.size > seen[0].spec.size:
                    held[value.storage] = value, id
        largest = []
        for storage in heapq.nlargest(LARGEST, held, lambda storage: storage.held_bytes):
            value, id = held[storage]
            tensor = HeldTensor(user=self._user, session=id, info=value.describe(), memory_bytes=storage.held_bytes)
            largest.append((storage.lock.key if storage.lock else 0, tensor))
        return Survey({id: session.describe() for id, session in sessions.items()}, largest)
