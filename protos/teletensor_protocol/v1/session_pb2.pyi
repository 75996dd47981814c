from teletensor_protocol.v1 import service_pb2 as _service_pb2
from teletensor_protocol.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class HolderKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    HOLDER_KIND_UNSPECIFIED: _ClassVar[HolderKind]
    HOLDER_KIND_TENSORS: _ClassVar[HolderKind]
    HOLDER_KIND_PROGRAMS: _ClassVar[HolderKind]
    HOLDER_KIND_NAMED_TENSORS: _ClassVar[HolderKind]
    HOLDER_KIND_OVERHEAD: _ClassVar[HolderKind]
    HOLDER_KIND_OTHER_SESSION: _ClassVar[HolderKind]
    HOLDER_KIND_NAMES: _ClassVar[HolderKind]
    HOLDER_KIND_OTHER_USERS: _ClassVar[HolderKind]
HOLDER_KIND_UNSPECIFIED: HolderKind
HOLDER_KIND_TENSORS: HolderKind
HOLDER_KIND_PROGRAMS: HolderKind
HOLDER_KIND_NAMED_TENSORS: HolderKind
HOLDER_KIND_OVERHEAD: HolderKind
HOLDER_KIND_OTHER_SESSION: HolderKind
HOLDER_KIND_NAMES: HolderKind
HOLDER_KIND_OTHER_USERS: HolderKind

class OpenRequest(_message.Message):
    __slots__ = ("encoding", "lease_seconds", "neighbourhood", "client")
    ENCODING_FIELD_NUMBER: _ClassVar[int]
    LEASE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOURHOOD_FIELD_NUMBER: _ClassVar[int]
    CLIENT_FIELD_NUMBER: _ClassVar[int]
    encoding: int
    lease_seconds: float
    neighbourhood: str
    client: ClientProcess
    def __init__(self, encoding: _Optional[int] = ..., lease_seconds: _Optional[float] = ..., neighbourhood: _Optional[str] = ..., client: _Optional[_Union[ClientProcess, _Mapping]] = ...) -> None: ...

class ClientProcess(_message.Message):
    __slots__ = ("host", "process")
    HOST_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    host: str
    process: int
    def __init__(self, host: _Optional[str] = ..., process: _Optional[int] = ...) -> None: ...

class OpenResponse(_message.Message):
    __slots__ = ("session", "server", "neighbour", "caches", "has_cut_off_siblings")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    SERVER_FIELD_NUMBER: _ClassVar[int]
    NEIGHBOUR_FIELD_NUMBER: _ClassVar[int]
    CACHES_FIELD_NUMBER: _ClassVar[int]
    HAS_CUT_OFF_SIBLINGS_FIELD_NUMBER: _ClassVar[int]
    session: str
    server: _service_pb2.GetServerInfoResponse
    neighbour: bool
    caches: bool
    has_cut_off_siblings: bool
    def __init__(self, session: _Optional[str] = ..., server: _Optional[_Union[_service_pb2.GetServerInfoResponse, _Mapping]] = ..., neighbour: bool = ..., caches: bool = ..., has_cut_off_siblings: bool = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ("session", "number", "acknowledged", "code", "paced")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    PACED_FIELD_NUMBER: _ClassVar[int]
    session: str
    number: int
    acknowledged: int
    code: bytes
    paced: bool
    def __init__(self, session: _Optional[str] = ..., number: _Optional[int] = ..., acknowledged: _Optional[int] = ..., code: _Optional[bytes] = ..., paced: bool = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ("number", "answers", "failure", "seconds")
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ANSWERS_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    number: int
    answers: _containers.RepeatedCompositeFieldContainer[Answer]
    failure: Failure
    seconds: float
    def __init__(self, number: _Optional[int] = ..., answers: _Optional[_Iterable[_Union[Answer, _Mapping]]] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., seconds: _Optional[float] = ...) -> None: ...

class FeedRequest(_message.Message):
    __slots__ = ("header", "chunk")
    HEADER_FIELD_NUMBER: _ClassVar[int]
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    header: FeedHeader
    chunk: bytes
    def __init__(self, header: _Optional[_Union[FeedHeader, _Mapping]] = ..., chunk: _Optional[bytes] = ...) -> None: ...

class FeedHeader(_message.Message):
    __slots__ = ("session", "next")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    NEXT_FIELD_NUMBER: _ClassVar[int]
    session: str
    next: int
    def __init__(self, session: _Optional[str] = ..., next: _Optional[int] = ...) -> None: ...

class FeedResponse(_message.Message):
    __slots__ = ("allowed_bytes", "last")
    ALLOWED_BYTES_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    allowed_bytes: int
    last: int
    def __init__(self, allowed_bytes: _Optional[int] = ..., last: _Optional[int] = ...) -> None: ...

class ForfeitRequest(_message.Message):
    __slots__ = ("session", "last", "failure")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    LAST_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    session: str
    last: int
    failure: Failure
    def __init__(self, session: _Optional[str] = ..., last: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ...) -> None: ...

class ForfeitResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PinRequest(_message.Message):
    __slots__ = ("session", "id", "digests")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    DIGESTS_FIELD_NUMBER: _ClassVar[int]
    session: str
    id: int
    digests: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, session: _Optional[str] = ..., id: _Optional[int] = ..., digests: _Optional[_Iterable[bytes]] = ...) -> None: ...

class PinResponse(_message.Message):
    __slots__ = ("found",)
    FOUND_FIELD_NUMBER: _ClassVar[int]
    found: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, found: _Optional[_Iterable[bool]] = ...) -> None: ...

class Failure(_message.Message):
    __slots__ = ("reason", "message", "site", "holders")
    REASON_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    reason: str
    message: str
    site: int
    holders: Holders
    def __init__(self, reason: _Optional[str] = ..., message: _Optional[str] = ..., site: _Optional[int] = ..., holders: _Optional[_Union[Holders, _Mapping]] = ...) -> None: ...

class Holders(_message.Message):
    __slots__ = ("largest", "earlier")
    LARGEST_FIELD_NUMBER: _ClassVar[int]
    EARLIER_FIELD_NUMBER: _ClassVar[int]
    largest: _containers.RepeatedCompositeFieldContainer[Holder]
    earlier: bool
    def __init__(self, largest: _Optional[_Iterable[_Union[Holder, _Mapping]]] = ..., earlier: bool = ...) -> None: ...

class Holder(_message.Message):
    __slots__ = ("kind", "device", "size_bytes", "spilled_bytes", "site", "count", "largest", "session")
    KIND_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SPILLED_BYTES_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    LARGEST_FIELD_NUMBER: _ClassVar[int]
    SESSION_FIELD_NUMBER: _ClassVar[int]
    kind: HolderKind
    device: str
    size_bytes: int
    spilled_bytes: int
    site: int
    count: int
    largest: _service_pb2.TensorInfo
    session: str
    def __init__(self, kind: _Optional[_Union[HolderKind, str]] = ..., device: _Optional[str] = ..., size_bytes: _Optional[int] = ..., spilled_bytes: _Optional[int] = ..., site: _Optional[int] = ..., count: _Optional[int] = ..., largest: _Optional[_Union[_service_pb2.TensorInfo, _Mapping]] = ..., session: _Optional[str] = ...) -> None: ...

class Peak(_message.Message):
    __slots__ = ("device", "size_bytes", "site")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    device: str
    size_bytes: int
    site: int
    def __init__(self, device: _Optional[str] = ..., size_bytes: _Optional[int] = ..., site: _Optional[int] = ...) -> None: ...

class Layout(_message.Message):
    __slots__ = ("shape", "stride", "data_type", "readonly", "weak", "number", "absent")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    READONLY_FIELD_NUMBER: _ClassVar[int]
    WEAK_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    ABSENT_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    stride: _containers.RepeatedScalarFieldContainer[int]
    data_type: _tensor_pb2.DataType
    readonly: bool
    weak: bool
    number: bool
    absent: bool
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., stride: _Optional[_Iterable[int]] = ..., data_type: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., readonly: bool = ..., weak: bool = ..., number: bool = ..., absent: bool = ...) -> None: ...

class Signature(_message.Message):
    __slots__ = ("op", "attrs", "operands", "out", "device", "results")
    class AttrsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _tensor_pb2.Scalar
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_tensor_pb2.Scalar, _Mapping]] = ...) -> None: ...
    OP_FIELD_NUMBER: _ClassVar[int]
    ATTRS_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    OUT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    op: str
    attrs: _containers.MessageMap[str, _tensor_pb2.Scalar]
    operands: _containers.RepeatedCompositeFieldContainer[Layout]
    out: Layout
    device: str
    results: int
    def __init__(self, op: _Optional[str] = ..., attrs: _Optional[_Mapping[str, _tensor_pb2.Scalar]] = ..., operands: _Optional[_Iterable[_Union[Layout, _Mapping]]] = ..., out: _Optional[_Union[Layout, _Mapping]] = ..., device: _Optional[str] = ..., results: _Optional[int] = ...) -> None: ...

class Command(_message.Message):
    __slots__ = ("request", "id", "site", "declare", "put", "begin_upload", "upload_progress", "end_upload", "read", "begin_download", "describe", "stats", "publish", "lookup", "delete", "end_cancel", "move", "checkpoint", "program", "loop", "replay", "profile", "fill", "fetch", "lazy_copy", "unbundle", "recall", "publish_tree", "lookup_tree", "load", "memory", "debug_nans")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    DECLARE_FIELD_NUMBER: _ClassVar[int]
    PUT_FIELD_NUMBER: _ClassVar[int]
    BEGIN_UPLOAD_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_PROGRESS_FIELD_NUMBER: _ClassVar[int]
    END_UPLOAD_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    BEGIN_DOWNLOAD_FIELD_NUMBER: _ClassVar[int]
    DESCRIBE_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_FIELD_NUMBER: _ClassVar[int]
    LOOKUP_FIELD_NUMBER: _ClassVar[int]
    DELETE_FIELD_NUMBER: _ClassVar[int]
    END_CANCEL_FIELD_NUMBER: _ClassVar[int]
    MOVE_FIELD_NUMBER: _ClassVar[int]
    CHECKPOINT_FIELD_NUMBER: _ClassVar[int]
    PROGRAM_FIELD_NUMBER: _ClassVar[int]
    LOOP_FIELD_NUMBER: _ClassVar[int]
    REPLAY_FIELD_NUMBER: _ClassVar[int]
    PROFILE_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    FETCH_FIELD_NUMBER: _ClassVar[int]
    LAZY_COPY_FIELD_NUMBER: _ClassVar[int]
    UNBUNDLE_FIELD_NUMBER: _ClassVar[int]
    RECALL_FIELD_NUMBER: _ClassVar[int]
    PUBLISH_TREE_FIELD_NUMBER: _ClassVar[int]
    LOOKUP_TREE_FIELD_NUMBER: _ClassVar[int]
    LOAD_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FIELD_NUMBER: _ClassVar[int]
    DEBUG_NANS_FIELD_NUMBER: _ClassVar[int]
    request: int
    id: int
    site: int
    declare: Signature
    put: Put
    begin_upload: Put
    upload_progress: Nothing
    end_upload: Nothing
    read: Nothing
    begin_download: int
    describe: _tensor_pb2.IntList
    stats: Nothing
    publish: Publish
    lookup: Lookup
    delete: str
    end_cancel: Nothing
    move: Move
    checkpoint: Nothing
    program: Program
    loop: Loop
    replay: Replay
    profile: bool
    fill: Fill
    fetch: _tensor_pb2.IntList
    lazy_copy: int
    unbundle: _tensor_pb2.IntList
    recall: Recall
    publish_tree: PublishTree
    lookup_tree: Lookup
    load: Load
    memory: bool
    debug_nans: bool
    def __init__(self, request: _Optional[int] = ..., id: _Optional[int] = ..., site: _Optional[int] = ..., declare: _Optional[_Union[Signature, _Mapping]] = ..., put: _Optional[_Union[Put, _Mapping]] = ..., begin_upload: _Optional[_Union[Put, _Mapping]] = ..., upload_progress: _Optional[_Union[Nothing, _Mapping]] = ..., end_upload: _Optional[_Union[Nothing, _Mapping]] = ..., read: _Optional[_Union[Nothing, _Mapping]] = ..., begin_download: _Optional[int] = ..., describe: _Optional[_Union[_tensor_pb2.IntList, _Mapping]] = ..., stats: _Optional[_Union[Nothing, _Mapping]] = ..., publish: _Optional[_Union[Publish, _Mapping]] = ..., lookup: _Optional[_Union[Lookup, _Mapping]] = ..., delete: _Optional[str] = ..., end_cancel: _Optional[_Union[Nothing, _Mapping]] = ..., move: _Optional[_Union[Move, _Mapping]] = ..., checkpoint: _Optional[_Union[Nothing, _Mapping]] = ..., program: _Optional[_Union[Program, _Mapping]] = ..., loop: _Optional[_Union[Loop, _Mapping]] = ..., replay: _Optional[_Union[Replay, _Mapping]] = ..., profile: bool = ..., fill: _Optional[_Union[Fill, _Mapping]] = ..., fetch: _Optional[_Union[_tensor_pb2.IntList, _Mapping]] = ..., lazy_copy: _Optional[int] = ..., unbundle: _Optional[_Union[_tensor_pb2.IntList, _Mapping]] = ..., recall: _Optional[_Union[Recall, _Mapping]] = ..., publish_tree: _Optional[_Union[PublishTree, _Mapping]] = ..., lookup_tree: _Optional[_Union[Lookup, _Mapping]] = ..., load: _Optional[_Union[Load, _Mapping]] = ..., memory: bool = ..., debug_nans: bool = ...) -> None: ...

class Program(_message.Message):
    __slots__ = ("inputs", "code", "outputs")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    CODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[Slot]
    code: bytes
    outputs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, inputs: _Optional[_Iterable[_Union[Slot, _Mapping]]] = ..., code: _Optional[bytes] = ..., outputs: _Optional[_Iterable[int]] = ...) -> None: ...

class Slot(_message.Message):
    __slots__ = ("id", "layout", "device")
    ID_FIELD_NUMBER: _ClassVar[int]
    LAYOUT_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    id: int
    layout: Layout
    device: str
    def __init__(self, id: _Optional[int] = ..., layout: _Optional[_Union[Layout, _Mapping]] = ..., device: _Optional[str] = ...) -> None: ...

class Loop(_message.Message):
    __slots__ = ("body", "operands", "states", "stacks", "keeps", "max_steps")
    BODY_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    KEEPS_FIELD_NUMBER: _ClassVar[int]
    MAX_STEPS_FIELD_NUMBER: _ClassVar[int]
    body: int
    operands: _containers.RepeatedCompositeFieldContainer[Layout]
    states: int
    stacks: int
    keeps: bool
    max_steps: int
    def __init__(self, body: _Optional[int] = ..., operands: _Optional[_Iterable[_Union[Layout, _Mapping]]] = ..., states: _Optional[int] = ..., stacks: _Optional[int] = ..., keeps: bool = ..., max_steps: _Optional[int] = ...) -> None: ...

class Replay(_message.Message):
    __slots__ = ("body", "operands", "states", "stacks")
    BODY_FIELD_NUMBER: _ClassVar[int]
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    STATES_FIELD_NUMBER: _ClassVar[int]
    STACKS_FIELD_NUMBER: _ClassVar[int]
    body: int
    operands: _containers.RepeatedCompositeFieldContainer[Layout]
    states: int
    stacks: int
    def __init__(self, body: _Optional[int] = ..., operands: _Optional[_Iterable[_Union[Layout, _Mapping]]] = ..., states: _Optional[int] = ..., stacks: _Optional[int] = ...) -> None: ...

class OpTime(_message.Message):
    __slots__ = ("op", "calls", "seconds")
    OP_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    op: str
    calls: int
    seconds: float
    def __init__(self, op: _Optional[str] = ..., calls: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class SiteTime(_message.Message):
    __slots__ = ("op", "device", "site", "shapes", "calls", "seconds")
    OP_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    SITE_FIELD_NUMBER: _ClassVar[int]
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    CALLS_FIELD_NUMBER: _ClassVar[int]
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    op: str
    device: str
    site: int
    shapes: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.IntList]
    calls: int
    seconds: float
    def __init__(self, op: _Optional[str] = ..., device: _Optional[str] = ..., site: _Optional[int] = ..., shapes: _Optional[_Iterable[_Union[_tensor_pb2.IntList, _Mapping]]] = ..., calls: _Optional[int] = ..., seconds: _Optional[float] = ...) -> None: ...

class Timeline(_message.Message):
    __slots__ = ("times", "kinds", "starts", "durations")
    TIMES_FIELD_NUMBER: _ClassVar[int]
    KINDS_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIELD_NUMBER: _ClassVar[int]
    DURATIONS_FIELD_NUMBER: _ClassVar[int]
    times: _containers.RepeatedCompositeFieldContainer[SiteTime]
    kinds: _containers.RepeatedScalarFieldContainer[int]
    starts: _containers.RepeatedScalarFieldContainer[float]
    durations: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, times: _Optional[_Iterable[_Union[SiteTime, _Mapping]]] = ..., kinds: _Optional[_Iterable[int]] = ..., starts: _Optional[_Iterable[float]] = ..., durations: _Optional[_Iterable[float]] = ...) -> None: ...

class Nothing(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class Put(_message.Message):
    __slots__ = ("shape", "data_type", "device", "data", "remember")
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    REMEMBER_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    data_type: _tensor_pb2.DataType
    device: str
    data: bytes
    remember: bool
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., data_type: _Optional[_Union[_tensor_pb2.DataType, str]] = ..., device: _Optional[str] = ..., data: _Optional[bytes] = ..., remember: bool = ...) -> None: ...

class Fill(_message.Message):
    __slots__ = ("chunk", "place", "size_bytes")
    CHUNK_FIELD_NUMBER: _ClassVar[int]
    PLACE_FIELD_NUMBER: _ClassVar[int]
    SIZE_BYTES_FIELD_NUMBER: _ClassVar[int]
    chunk: int
    place: int
    size_bytes: int
    def __init__(self, chunk: _Optional[int] = ..., place: _Optional[int] = ..., size_bytes: _Optional[int] = ...) -> None: ...

class Recall(_message.Message):
    __slots__ = ("put", "pin", "position")
    PUT_FIELD_NUMBER: _ClassVar[int]
    PIN_FIELD_NUMBER: _ClassVar[int]
    POSITION_FIELD_NUMBER: _ClassVar[int]
    put: Put
    pin: int
    position: int
    def __init__(self, put: _Optional[_Union[Put, _Mapping]] = ..., pin: _Optional[int] = ..., position: _Optional[int] = ...) -> None: ...

class PublishTree(_message.Message):
    __slots__ = ("name", "shared", "structure", "keys", "sources")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    KEYS_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    name: str
    shared: bool
    structure: str
    keys: _containers.RepeatedScalarFieldContainer[str]
    sources: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., shared: bool = ..., structure: _Optional[str] = ..., keys: _Optional[_Iterable[str]] = ..., sources: _Optional[_Iterable[int]] = ...) -> None: ...

class Load(_message.Message):
    __slots__ = ("path", "device", "data_type")
    PATH_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    DATA_TYPE_FIELD_NUMBER: _ClassVar[int]
    path: str
    device: str
    data_type: _tensor_pb2.DataType
    def __init__(self, path: _Optional[str] = ..., device: _Optional[str] = ..., data_type: _Optional[_Union[_tensor_pb2.DataType, str]] = ...) -> None: ...

class Publish(_message.Message):
    __slots__ = ("name", "source", "shared", "if_absent")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SHARED_FIELD_NUMBER: _ClassVar[int]
    IF_ABSENT_FIELD_NUMBER: _ClassVar[int]
    name: str
    source: int
    shared: bool
    if_absent: bool
    def __init__(self, name: _Optional[str] = ..., source: _Optional[int] = ..., shared: bool = ..., if_absent: bool = ...) -> None: ...

class Lookup(_message.Message):
    __slots__ = ("name", "owner")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OWNER_FIELD_NUMBER: _ClassVar[int]
    name: str
    owner: str
    def __init__(self, name: _Optional[str] = ..., owner: _Optional[str] = ...) -> None: ...

class Move(_message.Message):
    __slots__ = ("source", "device")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    source: int
    device: str
    def __init__(self, source: _Optional[int] = ..., device: _Optional[str] = ...) -> None: ...

class Answer(_message.Message):
    __slots__ = ("request", "failure", "tensors", "data", "count", "memory_bytes", "ops", "times", "structure", "holders", "peaks", "timeline")
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    FAILURE_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    OPS_FIELD_NUMBER: _ClassVar[int]
    TIMES_FIELD_NUMBER: _ClassVar[int]
    STRUCTURE_FIELD_NUMBER: _ClassVar[int]
    HOLDERS_FIELD_NUMBER: _ClassVar[int]
    PEAKS_FIELD_NUMBER: _ClassVar[int]
    TIMELINE_FIELD_NUMBER: _ClassVar[int]
    request: int
    failure: Failure
    tensors: _containers.RepeatedCompositeFieldContainer[_service_pb2.TensorInfo]
    data: bytes
    count: int
    memory_bytes: int
    ops: int
    times: _containers.RepeatedCompositeFieldContainer[OpTime]
    structure: str
    holders: _containers.RepeatedCompositeFieldContainer[Holder]
    peaks: _containers.RepeatedCompositeFieldContainer[Peak]
    timeline: Timeline
    def __init__(self, request: _Optional[int] = ..., failure: _Optional[_Union[Failure, _Mapping]] = ..., tensors: _Optional[_Iterable[_Union[_service_pb2.TensorInfo, _Mapping]]] = ..., data: _Optional[bytes] = ..., count: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., ops: _Optional[int] = ..., times: _Optional[_Iterable[_Union[OpTime, _Mapping]]] = ..., structure: _Optional[str] = ..., holders: _Optional[_Iterable[_Union[Holder, _Mapping]]] = ..., peaks: _Optional[_Iterable[_Union[Peak, _Mapping]]] = ..., timeline: _Optional[_Union[Timeline, _Mapping]] = ...) -> None: ...

class RenewRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class RenewResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CancelRequest(_message.Message):
    __slots__ = ("session", "marker")
    SESSION_FIELD_NUMBER: _ClassVar[int]
    MARKER_FIELD_NUMBER: _ClassVar[int]
    session: str
    marker: int
    def __init__(self, session: _Optional[str] = ..., marker: _Optional[int] = ...) -> None: ...

class CancelResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class CloseRequest(_message.Message):
    __slots__ = ("session",)
    SESSION_FIELD_NUMBER: _ClassVar[int]
    session: str
    def __init__(self, session: _Optional[str] = ...) -> None: ...

class CloseResponse(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...
