"""TensorService. service.proto specifies each method."""

from collections.abc import Iterator

from teletensor_protocol import chunks, codec, dtypes, ops
from teletensor_protocol.attributes import REQUIRED
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.spec import Spec
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_server.front.rpc import Caller, parse
from teletensor_server.front.sessions import Sessions
from teletensor_server.memory import values
from teletensor_server.memory.accounts import Account
from teletensor_server.memory.transfers import Inbound, Snapshot
from teletensor_server.names.store import check_name
from teletensor_server.worker.execute import execute
from teletensor_server.worker.inline import InlineReply
from teletensor_server.worker.resources import Resources

_MAX_PAGE = 1000


class TensorService:
    def __init__(self, resources: Resources, sessions: Sessions) -> None:
        self._resources = resources
        self._store = resources.store
        self._sessions = sessions

    def _account(self, caller: Caller, device: str) -> Account:
        return self._resources.ledger.accounts(caller.user)[self._resources.engine(device)]

    def GetServerInfo(self, request: pb.GetServerInfoRequest, caller: Caller) -> pb.GetServerInfoResponse:
        return self._resources.describe(caller.user)

    def ListOps(self, request: pb.ListOpsRequest, caller: Caller) -> pb.ListOpsResponse:
        return pb.ListOpsResponse(ops=map(_describe, ops.listed()))

    def PutTensor(self, request: pb.PutTensorRequest, caller: Caller) -> pb.PutTensorResponse:
        check_name(request.name)
        if not request.HasField("tensor"):
            raise InvalidArgument("the request has no tensor")
        value = values.from_host(self._account(caller, request.device), codec.decode_tensor(request.tensor))
        self._store.bind(caller.user, request.name, value, shared=request.shared)
        return pb.PutTensorResponse(info=value.describe(request.name, shared=request.shared))

    def GetTensor(self, request: pb.GetTensorRequest, caller: Caller) -> pb.GetTensorResponse:
        value = self._store.find(caller.user, request.name, request.owner).value
        return pb.GetTensorResponse(tensor=InlineReply(request.max_reply_bytes, raw=request.raw).encode(value))

    def ListTensors(self, request: pb.ListTensorsRequest, caller: Caller) -> pb.ListTensorsResponse:
        size = min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        infos, token = self._store.page(caller.user, request.owner, request.prefix, request.page_token, size)
        return pb.ListTensorsResponse(tensors=infos, next_page_token=token)

    def DeleteTensor(self, request: pb.DeleteTensorRequest, caller: Caller) -> pb.DeleteTensorResponse:
        self._store.delete(caller.user, request.name)
        return pb.DeleteTensorResponse()

    def Execute(self, request: pb.ExecuteRequest, caller: Caller) -> pb.ExecuteResponse:
        context = self._resources.context(caller.user)
        caller.rpc.add_callback(context.cancel)
        return execute(self._resources, context, request)

    def Upload(self, messages: Iterator[bytes], caller: Caller) -> pb.UploadResponse:
        first = parse(pb.UploadRequest, next(messages, b""))
        if not first.HasField("header"):
            raise InvalidArgument("an upload must start with a header")
        header = first.header
        if header.HasField("transfer"):
            workspace = self._sessions.find(header.transfer.session, caller.user).workspace
            _fill(workspace.transfer(header.transfer.id, Inbound), header.transfer.offset, messages)
            return pb.UploadResponse()
        check_name(header.name)
        spec = Spec.new(header.shape, dtypes.from_wire(header.data_type))
        inbound = Inbound(self._account(caller, header.device), spec)
        try:
            _fill(inbound, 0, messages)
            value = inbound.finish()
        finally:
            inbound.close()
        self._store.bind(caller.user, header.name, value, shared=header.shared)
        return pb.UploadResponse(info=value.describe(header.name, shared=header.shared))

    def Download(self, request: pb.DownloadRequest, caller: Caller) -> Iterator[pb.DownloadResponse | bytes]:
        if request.HasField("transfer"):
            workspace = self._sessions.find(request.transfer.session, caller.user).workspace
            snapshot = workspace.transfer(request.transfer.id, Snapshot)
        else:
            snapshot = self._snapshot(request, caller)
        yield pb.DownloadResponse(header=snapshot.info)
        yield from snapshot.chunks(request.transfer.offset, chunks.frame)

    def _snapshot(self, request: pb.DownloadRequest, caller: Caller) -> Snapshot:
        value, shared = self._store.find(caller.user, request.name, request.owner)
        snapshot = Snapshot(value, self._account(caller, value.storage.account.engine.name))
        snapshot.info = value.describe(request.name, shared=shared)
        caller.rpc.add_callback(snapshot.close)
        return snapshot


def _fill(inbound: Inbound, offset: int, messages: Iterator[bytes]) -> None:
    for chunk in map(chunks.unframe, messages):
        inbound.write(offset, chunk)
        offset += len(chunk)


def _describe(op: Op) -> pb.OpInfo:
    attributes = [
        pb.AttributeInfo(
            name=name,
            type=str(attribute),
            default_value=None if attribute.default is REQUIRED else codec.encode_scalar(attribute.default),
        )
        for name, attribute in op.attributes.items()
    ]
    operands = [pb.OperandInfo(**operand._asdict()) for operand in op.operands]
    return pb.OpInfo(name=op.name, operands=operands, attributes=attributes)
