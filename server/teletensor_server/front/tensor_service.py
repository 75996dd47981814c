"""TensorService. service.proto specifies each method."""

from collections.abc import Collection, Iterator

from teletensor_protocol import chunks, codec, ops
from teletensor_protocol.attributes import REQUIRED
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_server.errors import parse
from teletensor_server.front.rpc import Caller
from teletensor_server.front.sessions import Sessions
from teletensor_server.supervisor.supervisor import Supervisor


class TensorService:
    UNPARSED = ("Upload", "PutTensor", "GetTensor", "Execute", "ExecuteBatch")
    """They may carry much data, which is for a worker to decode."""

    def __init__(self, admins: Collection[str], supervisor: Supervisor, sessions: Sessions) -> None:
        self._admins = admins
        self._supervisor = supervisor
        self._sessions = sessions

    def GetServerInfo(self, request: pb.GetServerInfoRequest, caller: Caller) -> pb.GetServerInfoResponse:
        return self._supervisor.describe(caller.user)

    def ListOps(self, request: pb.ListOpsRequest, caller: Caller) -> pb.ListOpsResponse:
        return pb.ListOpsResponse(ops=map(_describe, ops.listed()))

    def PutTensor(self, request: bytes, caller: Caller) -> bytes:
        return self._supervisor.put(caller.user, request)

    def GetTensor(self, request: bytes, caller: Caller) -> bytes:
        return self._supervisor.get(caller.user, request)

    def ListTensors(self, request: pb.ListTensorsRequest, caller: Caller) -> pb.ListTensorsResponse:
        sees_all = request.unshared and request.owner and caller.user in self._admins
        return self._supervisor.page(request.owner if sees_all else caller.user, request)

    def DeleteTensor(self, request: pb.DeleteTensorRequest, caller: Caller) -> pb.DeleteTensorResponse:
        self._supervisor.delete(caller.user, request.name)
        return pb.DeleteTensorResponse()

    def Execute(self, request: bytes, caller: Caller, *, is_batch: bool = False) -> bytes:
        response, steps = self._supervisor.execute(caller.user, request, caller.rpc.add_callback, is_batch=is_batch)
        self._sessions.count_ops(caller.user, steps)
        return response

    def ExecuteBatch(self, request: bytes, caller: Caller) -> bytes:
        return self.Execute(request, caller, is_batch=True)

    def ListFiles(self, request: pb.ListFilesRequest, caller: Caller) -> pb.ListFilesResponse:
        return self._supervisor.list_files(request)

    def Upload(self, messages: Iterator[bytes], caller: Caller) -> pb.UploadResponse:
        first = parse(pb.UploadRequest, next(messages, b""))
        if not first.HasField("header"):
            raise InvalidArgument("an upload must start with a header")
        header, data = first.header, map(chunks.unframe, messages)
        if not header.HasField("transfer"):
            return self._supervisor.upload(caller.user, header, data)
        self._sessions.find(header.transfer.session, caller.user).work.upload(header.transfer, data)
        return pb.UploadResponse()

    def Download(self, request: pb.DownloadRequest, caller: Caller) -> Iterator[pb.DownloadResponse | bytes]:
        if not request.HasField("transfer"):
            return self._supervisor.download(caller.user, request, caller.rpc.add_callback)
        session = self._sessions.find(request.transfer.session, caller.user)
        return session.work.download(request.transfer, caller.rpc.is_active)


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
