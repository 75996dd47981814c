"""TensorService. service.proto specifies each method."""

from collections.abc import Collection, Iterator

from teletensor_protocol import chunks, codec, ops
from teletensor_protocol.attributes import REQUIRED
from teletensor_protocol.errors import InvalidArgument
from teletensor_protocol.op import Op
from teletensor_protocol.v1 import service_pb2 as pb
from teletensor_server.front.rpc import Caller, parse
from teletensor_server.front.sessions import Sessions
from teletensor_server.worker.worker import Worker


class TensorService:
    def __init__(self, admins: Collection[str], worker: Worker, sessions: Sessions) -> None:
        self._admins = admins
        self._worker = worker
        self._sessions = sessions

    def GetServerInfo(self, request: pb.GetServerInfoRequest, caller: Caller) -> pb.GetServerInfoResponse:
        return self._worker.describe(caller.user)

    def ListOps(self, request: pb.ListOpsRequest, caller: Caller) -> pb.ListOpsResponse:
        return pb.ListOpsResponse(ops=map(_describe, ops.listed()))

    def PutTensor(self, request: pb.PutTensorRequest, caller: Caller) -> pb.PutTensorResponse:
        return self._worker.put(caller.user, request)

    def GetTensor(self, request: pb.GetTensorRequest, caller: Caller) -> pb.GetTensorResponse:
        return self._worker.get(caller.user, request)

    def ListTensors(self, request: pb.ListTensorsRequest, caller: Caller) -> pb.ListTensorsResponse:
        sees_all = request.unshared and request.owner and caller.user in self._admins
        return self._worker.page(request.owner if sees_all else caller.user, request)

    def DeleteTensor(self, request: pb.DeleteTensorRequest, caller: Caller) -> pb.DeleteTensorResponse:
        self._worker.delete(caller.user, request.name)
        return pb.DeleteTensorResponse()

    def Execute(self, request: pb.ExecuteRequest, caller: Caller) -> pb.ExecuteResponse:
        (response,) = self._worker.execute(caller.user, [request], caller.rpc.add_callback, is_batch=False)
        self._sessions.count_ops(caller.user, 1)
        return response

    def ExecuteBatch(self, request: pb.ExecuteBatchRequest, caller: Caller) -> pb.ExecuteBatchResponse:
        steps = self._worker.execute(caller.user, request.steps, caller.rpc.add_callback, is_batch=True)
        self._sessions.count_ops(caller.user, len(steps))
        return pb.ExecuteBatchResponse(steps=steps)

    def ListFiles(self, request: pb.ListFilesRequest, caller: Caller) -> pb.ListFilesResponse:
        return self._worker.list_files(request)

    def Upload(self, messages: Iterator[bytes], caller: Caller) -> pb.UploadResponse:
        first = parse(pb.UploadRequest, next(messages, b""))
        if not first.HasField("header"):
            raise InvalidArgument("an upload must start with a header")
        header, data = first.header, map(chunks.unframe, messages)
        if not header.HasField("transfer"):
            return self._worker.upload(caller.user, header, data)
        self._sessions.find(header.transfer.session, caller.user).worker.upload(header.transfer, data)
        return pb.UploadResponse()

    def Download(self, request: pb.DownloadRequest, caller: Caller) -> Iterator[pb.DownloadResponse | bytes]:
        if not request.HasField("transfer"):
            return self._worker.download(caller.user, request, caller.rpc.add_callback)
        session = self._sessions.find(request.transfer.session, caller.user)
        return session.worker.download(request.transfer, caller.rpc.is_active)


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
