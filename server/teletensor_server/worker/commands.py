"""The instructions of a session's stream that are not calls. Each method is named for its action."""

from functools import partial

from teletensor_protocol import codec, dtypes, stream
from teletensor_protocol.errors import InvalidArgument, LimitExceeded
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.session_pb2 import Answer, Command, Lookup, Move, Nothing, Publish, Put, Signature
from teletensor_protocol.v1.tensor_pb2 import IntList
from teletensor_server.memory import values
from teletensor_server.memory.transfers import Inbound, Snapshot
from teletensor_server.names.store import Store
from teletensor_server.runtime.declarations import Declared, check_signature
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.loops import Loop, Replay
from teletensor_server.runtime.op_context import OpContext, Profile
from teletensor_server.runtime.programs import Program

_NEED_NO_VALUES = ("declare", "program", "loop", "replay", "put")
_MOVE_DATA = ("begin_upload", "upload_progress", "end_upload")
"""The SDK waits for these, but its user has asked for nothing that a GPU must finish first."""


class Commands:
    def __init__(self, store: Store, context: OpContext, table: IdTable) -> None:
        self._store = store
        self._context = context
        self._table = table

    def run(self, command: Command) -> Answer | None:
        """Run a command, and return the answer if it asked for one."""
        action = command.WhichOneof("action")
        if action not in _NEED_NO_VALUES:
            self._context.settle()
        try:
            if action is None:
                raise InvalidArgument("the server does not know this command; is the SDK newer than it?")
            if command.request and action not in _MOVE_DATA:
                self._context.verify_writes()
            answer: Answer = getattr(self, action)(command.id, getattr(command, action)) or Answer()
        except Exception as error:
            spoiled = self._context.spoil(error, command.site)
            answer = Answer(failure=spoiled.failure())
            if not command.request and action in ("put", "move"):
                self._table.values[command.id] = spoiled
            elif not command.request:
                self._context.report(spoiled)
        answer.request = command.request
        return answer if command.request else None

    def _keep(self, id: int, value: values.Value) -> None:
        """Give an id to a value, which a GPU may still be filling."""
        self._table.values[id] = value
        self._context.queued.add(value.storage.engine)

    def declare(self, id: int, signature: Signature) -> None:
        self._table.declare(id, check_signature(signature, self._context), signature.SerializeToString())

    def program(self, id: int, program: pb.Program) -> None:
        check = partial(Program, program, self._table, self._context)
        self._table.declare(id, Declared(len(program.outputs), [slot.layout for slot in program.inputs], check))

    def loop(self, id: int, loop: pb.Loop) -> None:
        results = loop.states + loop.stacks + loop.keeps
        self._table.declare(id, Declared(results, loop.operands, partial(Loop, loop, self._table)))

    def replay(self, id: int, replay: pb.Replay) -> None:
        self._table.declare(id, Declared(replay.states, replay.operands, partial(Replay, replay, self._table)))

    def put(self, id: int, put: Put) -> None:
        spec = Spec.new(put.shape, dtypes.from_wire(put.data_type))
        flat = codec.from_bytes(put.data, spec.dtype)
        if flat.size != spec.size:
            raise InvalidArgument(f"shape {spec.shape} needs {spec.size:,} values, but {flat.size:,} came")
        self._keep(id, values.from_host(self._context.account(put.device), flat.reshape(spec.shape)))

    def begin_upload(self, id: int, put: Put) -> None:
        spec = Spec.new(put.shape, dtypes.from_wire(put.data_type))
        self._table.release(id)
        self._table.transfers[id] = Inbound(self._context.account(put.device), spec)

    def upload_progress(self, id: int, _: Nothing) -> Answer:
        return Answer(count=self._table.transfer(id, Inbound).received)

    def end_upload(self, id: int, _: Nothing) -> None:
        value = self._table.transfer(id, Inbound).finish()
        self._table.release(id)
        self._keep(id, value)

    def read(self, id: int, _: Nothing) -> Answer:
        value = self._table.value(id)
        if value.spec.nbytes > stream.INLINE_BYTES:
            raise LimitExceeded(f"{value.spec} is too large for the stream; use Download")
        with value.storage.reading():
            return Answer(data=value.to_host().tobytes())

    def begin_download(self, id: int, source: int) -> None:
        value = self._table.value(source)
        self._table.release(id)
        self._table.transfers[id] = Snapshot(value, self._context.accounts[value.storage.engine])

    def describe(self, id: int, ids: IntList) -> Answer:
        self._context.synchronize()
        return Answer(tensors=[self._table.value(tensor).describe() for tensor in ids.values])

    def stats(self, id: int, _: Nothing) -> Answer:
        table = self._table
        return Answer(count=len(table.values), memory_bytes=table.memory_bytes(), ops=table.ops)

    def publish(self, id: int, publish: Publish) -> Answer:
        source = self._table.value(publish.source)
        user, copy = self._context.user, source.copy(self._context.accounts[source.storage.engine])
        value = self._store.bind(user, publish.name, copy, shared=publish.shared, if_absent=publish.if_absent)
        self._table.values[id] = value
        return Answer(tensors=[value.describe(publish.name)])

    def lookup(self, id: int, lookup: Lookup) -> Answer:
        self._table.values[id] = value = self._store.handle(self._context, lookup.name, lookup.owner)
        return Answer(tensors=[value.describe(lookup.name)])

    def delete(self, id: int, name: str) -> None:
        self._store.delete(self._context.user, name)

    def end_cancel(self, id: int, _: Nothing) -> None:
        self._context.end_cancel(id)

    def move(self, id: int, move: Move) -> None:
        self._keep(id, self._table.value(move.source).copy(self._context.account(move.device)))

    def checkpoint(self, id: int, _: Nothing) -> None:
        self._store.checkpoint(self._context.user)

    def profile(self, id: int, on: bool) -> Answer:
        before, self._context.profile = self._context.profile, Profile() if on else None
        times = before.items() if before else ()
        return Answer(times=[pb.OpTime(op=op, calls=calls, seconds=seconds) for op, (calls, seconds) in times])
