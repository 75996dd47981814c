from teletensor_protocol.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TensorInfo(_message.Message):
    __slots__ = ("name", "shape", "data_type", "device", "size_bytes", "shared", "tree")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    TREE_FIELD_NUMBER: _ClassVar[int]
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data_type: _tensor_pb2.DataType
    device: str
    size_bytes: int
    shared: bool
    tree: TreeInfo
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data_type: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., device: _Optional[str] = ..., size_bytes: _Optional[int] = ..., shared: bool = ..., tree: _Optional[_Union[TreeInfo, _Mapping]] = ...) -> None: ...

class TreeInfo(_message.Message):
    __slots__ = ("tensors",)
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    tensors: int
    def __init__(self, tensors: _Optional[int] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ("version", "devices", "limits", "user", "threads", "spilled")
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    LIMITS_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    THREADS_FIELD_NUMBER: _ClassVar[int]
    SPILLED_FIELD_NUMBER: _ClassVar[int]
    version: str
    devices: _containers.RepeatedCompositeFieldContainer[DeviceInfo]
    limits: Limits
    user: str
    threads: int
    spilled: Spilled
    def __init__(self, version: _Optional[str] = ..., devices: _Optional[_Iterable[_Union[DeviceInfo, _Mapping]]] = ..., limits: _Optional[_Union[Limits, _Mapping]] = ..., user: _Optional[str] = ..., threads: _Optional[int] = ..., spilled: _Optional[_Union[Spilled, _Mapping]] = ...) -> None: ...

class DeviceInfo(_message.Message):
    __slots__ = ("name", "engine", "data_types", "memory_limit_bytes", "memory_used_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    ENGINE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    engine: str
    data_types: _containers.RepeatedScalarFieldContainer[_tensor_pb2.DataType]
    memory_limit_bytes: int
    memory_used_bytes: int
    def __init__(self, name: _Optional[str] = ..., engine: _Optional[str] = ..., data_types: _Optional[_Iterable[_Union[_tensor_pb2.DataType, str]]] = ..., memory_limit_bytes: _Optional[int] = ..., memory_used_bytes: _Optional[int] = ...) -> None: ...

class Limits(_message.Message):
    __slots__ = ("max_rank", "max_elements", "max_message_bytes", "default_reply_bytes", "max_operands", "max_program_ops", "max_loop_depth", "max_name_bytes", "max_sessions", "max_lease_seconds", "user_memory_limit_bytes", "user_max_sessions", "spill_limit_bytes")
    MAX_RANK_FIELD_NUMBER: _ClassVar[int]
    MAX_ELEMENTS_FIELD_NUMBER: _ClassVar[int]
    MAX_MESSAGE_BYTES_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_REPLY_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_OPERANDS_FIELD_NUMBER: _ClassVar[int]
    MAX_PROGRAM_OPS_FIELD_NUMBER: _ClassVar[int]
    MAX_LOOP_DEPTH_FIELD_NUMBER: _ClassVar[int]
    MAX_NAME_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_SESSIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    USER_MEMORY_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    USER_MAX_SESSIONS_FIELD_NUMBER: _ClassVar[int]
    SPILL_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    max_rank: int
    max_elements: int
    max_message_bytes: int
    default_reply_bytes: int
    max_operands: int
    max_program_ops: int
    max_loop_depth: int
    max_name_bytes: int
    max_sessions: int
    max_lease_seconds: float
    user_memory_limit_bytes: int
    user_max_sessions: int
    spill_limit_bytes: int
    def __init__(self, max_rank: _Optional[int] = ..., max_elements: _Optional[int] = ..., max_message_bytes: _Optional[int] = ..., default_reply_bytes: _Optional[int] = ..., max_operands: _Optional[int] = ..., max_program_ops: _Optional[int] = ..., max_loop_depth: _Optional[int] = ..., max_name_bytes: _Optional[int] = ..., max_sessions: _Optional[int] = ..., max_lease_seconds: _Optional[float] = ..., user_memory_limit_bytes: _Optional[int] = ..., user_max_sessions: _Optional[int] = ..., spill_limit_bytes: _Optional[int] = ...) -> None: ...

class Spilled(_message.Message):
    __slots__ = ("host_bytes", "disk_bytes")
    HOST_BYTES_FIELD_NUMBER: _ClassVar[int]
    DISK_BYTES_FIELD_NUMBER: _ClassVar[int]
    host_bytes: int
    disk_bytes: int
    def __init__(self, host_bytes: _Optional[int] = ..., disk_bytes: _Optional[int] = ...) -> None: ...

class ListOpsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListOpsResponse(_message.Message):
    __slots__ = ("ops",)
    OPS_FIELD_NUMBER: _ClassVar[int]
    ops: _containers.RepeatedCompositeFieldContainer[OpInfo]
    def __init__(self, ops: _Optional[_Iterable[_Union[OpInfo, _Mapping]]] = ...) -> None: ...

class OpInfo(_message.Message):
    __slots__ = ("name", "operands", "attributes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    operands: _containers.RepeatedCompositeFieldContainer[OperandInfo]
    attributes: _containers.RepeatedCompositeFieldContainer[AttributeInfo]
    def __init__(self, name: _Optional[str] = ..., operands: _Optional[_Iterable[_Union[OperandInfo, _Mapping]]] = ..., attributes: _Optional[_Iterable[_Union[AttributeInfo, _Mapping]]] = ...) -> None: ...

class OperandInfo(_message.Message):
    __slots__ = ("name", "optional", "variadic", "written")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    VARIADIC_FIELD_NUMBER: _ClassVar[int]
    WRITTEN_FIELD_NUMBER: _ClassVar[int]
    name: str
    optional: bool
    variadic: bool
    written: bool
    def __init__(self, name: _Optional[str] = ..., optional: bool = ..., variadic: bool = ..., written: bool = ...) -> None: ...

class AttributeInfo(_message.Message):
    __slots__ = ("name", "type", "default_value")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DEFAULT_VALUE_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    default_value: _tensor_pb2.Scalar
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., default_value: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ...) -> None: ...

class PutTensorRequest(_message.Message):
    __slots__ = ("name", "tensor", "device", "shared")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    name: str
    tensor: _tensor_pb2.TensorProto
    device: str
    shared: bool
    def __init__(self, name: _Optional[str] = ..., tensor: _Optional[_Union[_tensor_pb2.TensorProto, _Mapping]] = ..., device: _Optional[str] = ..., shared: bool = ...) -> None: ...

class PutTensorResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: TensorInfo
    def __init__(self, info: _Optional[_Union[TensorInfo, _Mapping]] = ...) -> None: ...

class GetTensorRequest(_message.Message):
    __slots__ = ("name", "owner", "raw", "max_reply_bytes")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    MAX_REPLY_BYTES_FIELD_NUMBER: _ClassVar[int]
    name: str
    owner: str
    raw: bool
    max_reply_bytes: int
    def __init__(self, name: _Optional[str] = ..., owner: _Optional[str] = ..., raw: bool = ..., max_reply_bytes: _Optional[int] = ...) -> None: ...

class GetTensorResponse(_message.Message):
    __slots__ = ("tensor",)
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: _tensor_pb2.TensorProto
    def __init__(self, tensor: _Optional[_Union[_tensor_pb2.TensorProto, _Mapping]] = ...) -> None: ...

class ListTensorsRequest(_message.Message):
    __slots__ = ("prefix", "page_size", "page_token", "owner", "unshared", "tree")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    UNSHARED_FIELD_NUMBER: _ClassVar[int]
    TREE_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    page_size: int
    page_token: str
    owner: str
    unshared: bool
    tree: str
    def __init__(self, prefix: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., owner: _Optional[str] = ..., unshared: bool = ..., tree: _Optional[str] = ...) -> None: ...

class ListTensorsResponse(_message.Message):
    __slots__ = ("tensors", "next_page_token")
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    tensors: _containers.RepeatedCompositeFieldContainer[TensorInfo]
    next_page_token: str
    def __init__(self, tensors: _Optional[_Iterable[_Union[TensorInfo, _Mapping]]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class DeleteTensorRequest(_message.Message):
    __slots__ = ("name",)
    NAME_FIELD_NUMBER: _ClassVar[int]
    name: str
    def __init__(self, name: _Optional[str] = ...) -> None: ...

class DeleteTensorResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Input(_message.Message):
    __slots__ = ("name", "tensor", "scalar", "temporary", "owner")
    NAME_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    SCALAR_FIELD_NUMBER: _ClassVar[int]
    TEMPORARY_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    name: str
    tensor: _tensor_pb2.TensorProto
    scalar: _tensor_pb2.Scalar
    temporary: str
    owner: str
    def __init__(self, name: _Optional[str] = ..., tensor: _Optional[_Union[_tensor_pb2.TensorProto, _Mapping]] = ..., scalar: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ..., temporary: _Optional[str] = ..., owner: _Optional[str] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ("op", "inputs", "attrs", "outputs", "out", "device", "raw", "max_reply_bytes", "temporaries")
    class AttrsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Scalar
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ...) -> None: ...
    OP_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    OUT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    MAX_REPLY_BYTES_FIELD_NUMBER: _ClassVar[int]
    TEMPORARIES_FIELD_NUMBER: _ClassVar[int]
    op: str
    inputs: _containers.RepeatedCompositeFieldContainer[Input]
    attrs: _containers.MessageMap[str, _tensor_pb2.Scalar]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    out: str
    device: str
    raw: bool
    max_reply_bytes: int
    temporaries: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, op: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[Input, _Mapping]]] = ..., attrs: _Optional[_Mapping[str, _tensor_pb2.Scalar]] = ..., outputs: _Optional[_Iterable[str]] = ..., out: _Optional[str] = ..., device: _Optional[str] = ..., raw: bool = ..., max_reply_bytes: _Optional[int] = ..., temporaries: _Optional[_Iterable[str]] = ...) -> None: ...

class ExecuteBatchRequest(_message.Message):
    __slots__ = ("steps",)
    STEPS_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[ExecuteRequest]
    def __init__(self, steps: _Optional[_Iterable[_Union[ExecuteRequest, _Mapping]]] = ...) -> None: ...

class ExecuteBatchResponse(_message.Message):
    __slots__ = ("steps",)
    STEPS_FIELD_NUMBER: _ClassVar[int]
    steps: _containers.RepeatedCompositeFieldContainer[ExecuteResponse]
    def __init__(self, steps: _Optional[_Iterable[_Union[ExecuteResponse, _Mapping]]] = ...) -> None: ...

class ListFilesRequest(_message.Message):
    __slots__ = ("page_token",)
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    page_token: str
    def __init__(self, page_token: _Optional[str] = ...) -> None: ...

class ListFilesResponse(_message.Message):
    __slots__ = ("paths", "next_page_token")
    PATHS_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    paths: _containers.RepeatedScalarFieldContainer[str]
    next_page_token: str
    def __init__(self, paths: _Optional[_Iterable[str]] = ..., next_page_token: _Optional[str] = ...) -> None: ...

class ExecuteResponse(_message.Message):
    __slots__ = ("outputs",)
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.RepeatedCompositeFieldContainer[Output]
    def __init__(self, outputs: _Optional[_Iterable[_Union[Output, _Mapping]]] = ...) -> None: ...

class Output(_message.Message):
    __slots__ = ("tensor", "info")
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    tensor: _tensor_pb2.TensorProto
    info: TensorInfo
    def __init__(self, tensor: _Optional[_Union[_tensor_pb2.TensorProto, _Mapping]] = ..., info: _Optional[_Union[TensorInfo, _Mapping]] = ...) -> None: ...

class Transfer(_message.Message):
    __slots__ = ("session", "id", "offset", "early")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    EARLY_FIELD_NUMBER: _ClassVar[int]
    session: str
    id: int
    offset: int
    early: bool
    def __init__(self, session: _Optional[str] = ..., id: _Optional[int] = ..., offset: _Optional[int] = ..., early: bool = ...) -> None: ...

class UploadRequest(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: UploadHeader
    chunk: bytes
    def __init__(self, header: _Optional[_Union[UploadHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class UploadHeader(_message.Message):
    __slots__ = ("name", "shape", "data_type", "device", "shared", "transfer")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    data_type: _tensor_pb2.DataType
    device: str
    shared: bool
    transfer: Transfer
    def __init__(self, name: _Optional[str] = ..., shape: _Optional[_Iterable[int]] = ..., data_type: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., device: _Optional[str] = ..., shared: bool = ..., transfer: _Optional[_Union[Transfer, _Mapping]] = ...) -> None: ...

class UploadResponse(_message.Message):
    __slots__ = ("info",)
    INFO_FIELD_NUMBER: _ClassVar[int]
    info: TensorInfo
    def __init__(self, info: _Optional[_Union[TensorInfo, _Mapping]] = ...) -> None: ...

class DownloadRequest(_message.Message):
    __slots__ = ("name", "owner", "transfer")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    name: str
    owner: str
    transfer: Transfer
    def __init__(self, name: _Optional[str] = ..., owner: _Optional[str] = ..., transfer: _Optional[_Union[Transfer, _Mapping]] = ...) -> None: ...

class DownloadResponse(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: TensorInfo
    chunk: bytes
    def __init__(self, header: _Optional[_Union[TensorInfo, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...
