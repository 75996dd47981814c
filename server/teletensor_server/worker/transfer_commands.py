"""The commands that move values between a session and its client. Each method is named for its action."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial

from teletensor_protocol import codec, dtypes, stream
from teletensor_protocol.errors import InvalidArgument, LimitExceeded
from teletensor_protocol.limits import MAX_TREE_TENSORS
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1.session_pb2 import Answer, Fill, Nothing, Put, Recall
from teletensor_protocol.v1.tensor_pb2 import IntList
from teletensor_server.memory import lazy, values
from teletensor_server.memory.inbox import Inbox
from teletensor_server.memory.transfers import Inbound, Joined
from teletensor_server.memory.windows import SessionWindow
from teletensor_server.names.cache import Cache
from teletensor_server.runtime.id_table import IdTable
from teletensor_server.runtime.op_context import OpContext


class TransferCommands:
    def __init__(self, cache: Cache, context: OpContext, table: IdTable, inbox: Inbox, window: SessionWindow) -> None:
        self._cache = cache
        self._context = context
        self._table = table
        self._inbox = inbox
        self._window = window

    def _keep(self, id: int, value: values.Value) -> None:
        """Give an id to a value, which a GPU may still be filling."""
        self._table.values[id] = value
        self._context.queued.add(value.storage.engine)

    def put(self, id: int, put: Put) -> None:
        spec, data = _spec(put), put.data
        flat = codec.from_bytes(data, spec.dtype)
        if flat.size != spec.size:
            raise InvalidArgument(f"shape {spec.shape} needs {spec.size:,} values, but {flat.size:,} came")
        self._keep(id, values.from_host(self._context.account(put.device), flat.reshape(spec.shape)))
        if put.remember and (draft := self._cache.draft(self._context.user, len(data))):
            draft.add(data)

    def begin_upload(self, id: int, put: Put) -> None:
        inbound = Inbound(self._context.account(put.device), _spec(put))
        inbound.tap = self._cache.draft(self._context.user, inbound.nbytes) if put.remember else None
        self._table.add_transfer(id, inbound)

    def fill(self, id: int, fill: Fill) -> None:
        if id in self._table.values or not isinstance(self._table.transfers.get(id), Inbound):
            self._inbox.discard(fill.chunk)
        if id in self._table.values:  # The upload has failed.
            return
        inbound = self._table.transfer(id, Inbound)
        if fill.chunk:
            self._inbox.pass_on(fill.chunk, partial(inbound.copy_piece, inbound.received))
        else:
            self._window.get().copy(inbound, inbound.received, fill.place, fill.size_bytes)
        if inbound.received == inbound.nbytes:
            self.end_upload(id, Nothing())

    def upload_progress(self, id: int, _: Nothing) -> Answer:
        return Answer(count=self._table.transfer(id, Inbound).received)

    def end_upload(self, id: int, _: Nothing) -> None:
        value = self._table.transfer(id, Inbound).finish()
        self._table.release(id)
        self._keep(id, value)

    def recall(self, id: int, recall: Recall) -> None:
        pinned, position = self._table.bundle(recall.pin), recall.position
        if position >= len(pinned) or isinstance(entry := pinned[position], values.Value | None):
            raise InvalidArgument(f"nothing is pinned at position {position:,}")
        pinned[position] = None
        with closing(Inbound(self._context.account(recall.put.device), _spec(recall.put))) as inbound:
            inbound.fill(entry.chunks())
            self._keep(id, inbound.finish())

    def read(self, id: int, _: Nothing) -> Answer:
        value = self._table.value(id)
        if value.spec.nbytes > stream.INLINE_BYTES or value.storage.origin is not None:
            return self._fetch(0, [id])
        with value.storage.reading():
            return Answer(data=value.to_host().tobytes())

    def begin_download(self, id: int, source: int) -> None:
        self._fetch(id, [source])

    def fetch(self, id: int, sources: IntList) -> Answer:
        return self._fetch(id, sources.values)

    def _fetch(self, id: int, sources: Sequence[int]) -> Answer:
        if len(sources) > MAX_TREE_TENSORS:
            raise LimitExceeded(f"{len(sources):,} tensors are more than the limit of {MAX_TREE_TENSORS:,}")
        tensors = list(map(self._table.value, sources))
        joined = Joined([lazy.snapshot(x, self._context.accounts[x.storage.engine]) for x in tensors])
        if id:
            self._table.add_transfer(id, joined)
            return Answer()
        with closing(joined):
            if joined.nbytes > stream.INLINE_BYTES:
                raise LimitExceeded(f"{joined.nbytes:,} bytes are too large for the stream; use Download")
            return Answer(data=b"".join(joined.chunks()))


def _spec(put: Put) -> Spec:
    return Spec.new(put.shape, dtypes.from_wire(put.data_type))
