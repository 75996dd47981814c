"""The instructions of a session's stream that are not calls. Each method is named for its action."""

from collections.abc import Sequence
from functools import partial

from teletensor_protocol import dtypes
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.v1 import session_pb2 as pb
from teletensor_protocol.v1.session_pb2 import Answer, Command, Lookup, Move, Nothing, Publish, Signature
from teletensor_protocol.v1.tensor_pb2 import IntList
from teletensor_server.engines.base import Engine
from teletensor_server.memory import lazy
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.values import Value
from teletensor_server.memory.windows import SessionWindow
from teletensor_server.runtime import holdings
from teletensor_server.runtime.declarations import Declared, check_signature
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.loops import Loop, Replay
from teletensor_server.runtime.nans import NanWatch
from teletensor_server.runtime.op_context import OpContext
from teletensor_server.runtime.profile import Profile
from teletensor_server.runtime.programs import Program
from teletensor_server.worker.names import Names
from teletensor_server.worker.resources import Resources
from teletensor_server.worker.transfer_commands import TransferCommands

_NEED_NO_VALUES = ("declare", "program", "loop", "replay", "put", "fill")
_MOVE_DATA = ("begin_upload", "upload_progress", "end_upload")
"""An older SDK waits for these, but its user has asked for nothing that a GPU must finish first."""
_SPOIL = ("put", "move", "lazy_copy", "begin_upload", "fill", "recall")
"""Unless it is asked for an answer, a failure of one of these becomes the tensor `id`."""
_ONLY_SPOIL = _SPOIL[:3]


class Commands(TransferCommands):
    def __init__(
        self, resources: Resources, context: OpContext, table: IdTable, inbox: Inbox, window: SessionWindow
    ) -> None:
        super().__init__(resources.cache, context, table, inbox, window)
        self._store = resources.store
        self._names = Names(resources.store, context)
        self._files = resources.files

    def run(self, command: Command) -> Answer | None:
        """Run a command, and return the answer if it asked for one."""
        action = command.WhichOneof("action")
        self._context.activity.begin(action or "")
        if action not in _NEED_NO_VALUES:
            self._context.settle()
        self._context.note_site(command.site)
        try:
            if action is None:
                raise InvalidArgument("the server does not know this command; is the SDK newer than it?")
            if command.request and action not in _MOVE_DATA:
                self._context.verify_writes()
                if self._context.nans is not None:
                    self._context.nans.judge()
            answer: Answer = getattr(self, action)(command.id, getattr(command, action)) or Answer()
        except Exception as error:
            spoiled = self._context.spoil(error, command.site, self._engine_of(command))
            answer = Answer(failure=spoiled.failure())
            if not command.request and action in _SPOIL:
                self._table.release(command.id)
                self._table.values[command.id] = spoiled
            if not command.request and action not in _ONLY_SPOIL:
                self._context.report(spoiled)
        answer.request = command.request
        return answer if command.request else None

    def _engine_of(self, command: Command) -> Engine | None:
        """That of the device on which it makes a tensor, if it names one."""
        action = command.WhichOneof("action")
        message = command.recall.put if action == "recall" else action and getattr(command, action)
        device = getattr(message, "device", None)
        return next((engine for engine in self._context.accounts if device in ("", engine.name)), None)

    def declare(self, id: int, signature: Signature) -> None:
        self._table.declare(id, check_signature(signature, self._context), signature.SerializeToString())

    def program(self, id: int, program: pb.Program) -> None:
        check = partial(Program, program, self._table, self._context)
        self._table.declare(
            id, Declared("program", len(program.outputs), [slot.layout for slot in program.inputs], check)
        )

    def loop(self, id: int, loop: pb.Loop) -> None:
        results = loop.states + loop.stacks + loop.keeps
        self._table.declare(id, Declared("loop", results, loop.operands, partial(Loop, loop, self._table)))

    def replay(self, id: int, replay: pb.Replay) -> None:
        self._table.declare(
            id, Declared("replay", replay.states, replay.operands, partial(Replay, replay, self._table))
        )

    def describe(self, id: int, ids: IntList) -> Answer:
        self._context.synchronize()
        return Answer(tensors=[self._table.value(tensor).describe() for tensor in ids.values])

    def stats(self, id: int, _: Nothing) -> Answer:
        table = self._table
        return Answer(count=len(table.values), memory_bytes=table.memory_bytes(), ops=table.ops)

    def publish(self, id: int, publish: Publish) -> Answer:
        source = self._table.value(publish.source)
        value = self._names.publish(publish.name, source, shared=publish.shared, if_absent=publish.if_absent)
        self._table.values[id] = value
        return Answer(tensors=[value.describe(publish.name)])

    def lookup(self, id: int, lookup: Lookup) -> Answer:
        self._table.values[id] = value = self._names.handle(lookup.name, lookup.owner, in_session=True)
        return Answer(tensors=[value.describe(lookup.name)])

    def publish_tree(self, id: int, tree: pb.PublishTree) -> Answer:
        if not tree.structure or not len(tree.sources) == len(tree.keys) == len(set(tree.keys)):
            raise InvalidArgument("a tree needs a structure, and a different key for each tensor")
        sources = dict(zip(tree.keys, map(self._table.value, tree.sources), strict=True))
        copies = self._names.publish_tree(tree.name, tree.structure, sources, shared=tree.shared)
        return self._bundle(id, tree.keys, copies, "")

    def lookup_tree(self, id: int, lookup: Lookup) -> Answer:
        handles, structure = self._names.handles(lookup.name, lookup.owner)
        return self._bundle(id, list(handles), list(handles.values()), structure)

    def load(self, id: int, load: pb.Load) -> Answer:
        dtype = dtypes.from_wire(load.data_type) if load.HasField("data_type") else None
        account = self._context.account(load.device)
        tensors, structure = self._files.load(load.path, account, dtype, lambda: self._context.cancelled)
        self._context.queued.add(account.engine)
        return self._bundle(id, list(tensors), list(tensors.values()), structure)

    def _bundle(self, id: int, keys: Sequence[str], tensors: Sequence[Value], structure: str) -> Answer:
        self._table.bundles[id] = list(tensors)
        return Answer(tensors=map(Value.describe, tensors, keys), structure=structure)

    def unbundle(self, id: int, ids: IntList) -> None:
        tensors = self._table.bundle(id)
        if len(tensors) != len(ids.values) or not all(isinstance(x, Value) for x in tensors):
            raise InvalidArgument(f"the bundle {id} does not hold {len(ids.values):,} tensors")
        self._table.release(id)
        self._table.values.update(zip(ids.values, tensors, strict=True))

    def lazy_copy(self, id: int, source: int) -> None:
        value = self._table.value(source)
        self._keep(id, lazy.copy(value, self._context.accounts[value.storage.engine]))

    def delete(self, id: int, name: str) -> None:
        self._store.delete(self._context.user, name)

    def end_cancel(self, id: int, _: Nothing) -> None:
        self._context.end_cancel(id)

    def move(self, id: int, move: Move) -> None:
        self._keep(id, self._table.value(move.source).copy(self._context.account(move.device)))

    def checkpoint(self, id: int, _: Nothing) -> None:
        self._store.checkpoint(self._context.user)

    def profile(self, id: int, on: bool) -> Answer:
        context, before = self._context, self._context.profile or Profile()
        context.watch(Profile() if on else None, context.nans)
        return Answer(times=before.by_op(), timeline=before.timeline() if id else None)

    def debug_nans(self, id: int, on: bool) -> None:
        context = self._context
        nans = context.nans or NanWatch(context.report)
        nans.blocks += 1 if on else -1
        if not on:
            nans.judge(at_end=True)
        context.watch(context.profile, nans if nans.blocks > 0 else None)

    def memory(self, id: int, reset: bool) -> Answer:
        accounts = self._context.accounts.values()
        peaks = [pb.Peak(device=x.engine.name, size_bytes=x.peak, site=x.peak_site) for x in accounts if x.peak]
        for account in accounts if reset else ():
            account.reset_peak()
        return Answer(holders=holdings.survey(self._context, self._table), peaks=peaks)
