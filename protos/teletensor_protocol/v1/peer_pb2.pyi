from teletensor_protocol.v1 import service_pb2 as _service_pb2
from teletensor_protocol.v1 import session_pb2 as _session_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class OfferRequest(_message.Message):
    __slots__ = ("session", "id")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    session: str
    id: int
    def __init__(self, session: _Optional[str] = ..., id: _Optional[int] = ...) -> None: ...

class OfferResponse(_message.Message):
    __slots__ = ("ticket", "addresses")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    ticket: str
    addresses: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ticket: _Optional[str] = ..., addresses: _Optional[_Iterable[str]] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("ticket", "addresses", "tls_name", "tls_authorities")
    TICKET_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    TLS_NAME_FIELD_NUMBER: _ClassVar[int]
    TLS_AUTHORITIES_FIELD_NUMBER: _ClassVar[int]
    ticket: str
    addresses: _containers.RepeatedScalarFieldContainer[str]
    tls_name: str
    tls_authorities: bytes
    def __init__(self, ticket: _Optional[str] = ..., addresses: _Optional[_Iterable[str]] = ..., tls_name: _Optional[str] = ..., tls_authorities: _Optional[bytes] = ...) -> None: ...

class Share(_message.Message):
    __slots__ = ("id", "size_bytes")
    ID_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    id: int
    size_bytes: int
    def __init__(self, id: _Optional[int] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class PullRequest(_message.Message):
    __slots__ = ("origin", "transfer", "shares")
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    TRANSFER_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    origin: Origin
    transfer: _service_pb2.Transfer
    shares: _containers.RepeatedCompositeFieldContainer[Share]
    def __init__(self, origin: _Optional[_Union[Origin, _Mapping]] = ..., transfer: _Optional[_Union[_service_pb2.Transfer, _Mapping]] = ..., shares: _Optional[_Iterable[_Union[Share, _Mapping]]] = ...) -> None: ...

class PullResponse(_message.Message):
    __slots__ = ("received", "obstacle")
    RECEIVED_FIELD_NUMBER: _ClassVar[int]
    OBSTACLE_FIELD_NUMBER: _ClassVar[int]
    received: int
    obstacle: _session_pb2.Failure
    def __init__(self, received: _Optional[int] = ..., obstacle: _Optional[_Union[_session_pb2.Failure, _Mapping]] = ...) -> None: ...

class RedeemRequest(_message.Message):
    __slots__ = ("offset",)
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    offset: int
    def __init__(self, offset: _Optional[int] = ...) -> None: ...

class RedeemResponse(_message.Message):
    __slots__ = ("chunk",)
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    chunk: bytes
    def __init__(self, chunk: _Optional[bytes] = ...) -> None: ...
