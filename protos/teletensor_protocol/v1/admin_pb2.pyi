from teletensor_protocol.v1 import service_pb2 as _service_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ListSessionsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListSessionsResponse(_message.Message):
    __slots__ = ("sessions",)
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedCompositeFieldContainer[SessionInfo]
    def __init__(self, sessions: _Optional[_Iterable[_Union[SessionInfo, _Mapping]]] = ...) -> None: ...

class SessionInfo(_message.Message):
    __slots__ = ("id", "user", "age_seconds", "lease_left_seconds", "busy", "tensors", "memory_bytes", "ops", "running", "running_seconds", "connected", "client_host", "client_process")
    ID_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    AGE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    LEASE_LEFT_SECONDS_FIELD_NUMBER: _ClassVar[int]
    BUSY_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    RUNNING_SECONDS_FIELD_NUMBER: _ClassVar[int]
    CONNECTED_FIELD_NUMBER: _ClassVar[int]
    CLIENT_HOST_FIELD_NUMBER: _ClassVar[int]
    CLIENT_PROCESS_FIELD_NUMBER: _ClassVar[int]
    id: str
    user: str
    age_seconds: float
    lease_left_seconds: float
    busy: bool
    tensors: int
    memory_bytes: int
    ops: int
    running: str
    running_seconds: float
    connected: bool
    client_host: str
    client_process: int
    def __init__(self, id: _Optional[str] = ..., user: _Optional[str] = ..., age_seconds: _Optional[float] = ..., lease_left_seconds: _Optional[float] = ..., busy: bool = ..., tensors: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., ops: _Optional[int] = ..., running: _Optional[str] = ..., running_seconds: _Optional[float] = ..., connected: bool = ..., client_host: _Optional[str] = ..., client_process: _Optional[int] = ...) -> None: ...

class CloseSessionRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class CloseSessionResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class EndWorkerRequest(_message.Message):
    __slots__ = ("user",)
    USER_FIELD_NUMBER: _ClassVar[int]
    user: str
    def __init__(self, user: _Optional[str] = ...) -> None: ...

class EndWorkerResponse(_message.Message):
    __slots__ = ("sessions",)
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    sessions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, sessions: _Optional[_Iterable[str]] = ...) -> None: ...

class RemoveTensorRequest(_message.Message):
    __slots__ = ("owner", "name")
    OWNER_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    owner: str
    name: str
    def __init__(self, owner: _Optional[str] = ..., name: _Optional[str] = ...) -> None: ...

class RemoveTensorResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ClearCacheRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ClearCacheResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetUsageRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetUsageResponse(_message.Message):
    __slots__ = ("server", "uptime_seconds", "users", "largest")
    SERVER_FIELD_NUMBER: _ClassVar[int]
    UPTIME_SECONDS_FIELD_NUMBER: _ClassVar[int]
    USERS_FIELD_NUMBER: _ClassVar[int]
    LARGEST_FIELD_NUMBER: _ClassVar[int]
    server: _service_pb2.GetServerInfoResponse
    uptime_seconds: float
    users: _containers.RepeatedCompositeFieldContainer[UserUsage]
    largest: _containers.RepeatedCompositeFieldContainer[HeldTensor]
    def __init__(self, server: _Optional[_Union[_service_pb2.GetServerInfoResponse, _Mapping]] = ..., uptime_seconds: _Optional[float] = ..., users: _Optional[_Iterable[_Union[UserUsage, _Mapping]]] = ..., largest: _Optional[_Iterable[_Union[HeldTensor, _Mapping]]] = ...) -> None: ...

class UserUsage(_message.Message):
    __slots__ = ("user", "memory_bytes", "sessions", "names", "ops", "cached_bytes", "worker", "spilled")
    class MemoryBytesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    USER_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    SESSIONS_FIELD_NUMBER: _ClassVar[int]
    NAMES_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    CACHED_BYTES_FIELD_NUMBER: _ClassVar[int]
    WORKER_FIELD_NUMBER: _ClassVar[int]
    SPILLED_FIELD_NUMBER: _ClassVar[int]
    user: str
    memory_bytes: _containers.ScalarMap[str, int]
    sessions: int
    names: int
    ops: int
    cached_bytes: int
    worker: int
    spilled: _service_pb2.Spilled
    def __init__(self, user: _Optional[str] = ..., memory_bytes: _Optional[_Mapping[str, int]] = ..., sessions: _Optional[int] = ..., names: _Optional[int] = ..., ops: _Optional[int] = ..., cached_bytes: _Optional[int] = ..., worker: _Optional[int] = ..., spilled: _Optional[_Union[_service_pb2.Spilled, _Mapping]] = ...) -> None: ...

class HeldTensor(_message.Message):
    __slots__ = ("user", "session", "info", "memory_bytes")
    USER_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    user: str
    session: str
    info: _service_pb2.TensorInfo
    memory_bytes: int
    def __init__(self, user: _Optional[str] = ..., session: _Optional[str] = ..., info: _Optional[_Union[_service_pb2.TensorInfo, _Mapping]] = ..., memory_bytes: _Optional[int] = ...) -> None: ...
