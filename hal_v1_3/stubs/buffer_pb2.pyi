from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_3.stubs import types_pb2 as _types_pb2_1
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BufferDesc(_message.Message):
    __slots__ = ("dimensions",)
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dimensions: _Optional[_Iterable[int]] = ...) -> None: ...

class BufferRole(_message.Message):
    __slots__ = ("model_index", "io_index", "frequency")
    MODEL_INDEX_FIELD_NUMBER: _ClassVar[int]
    IO_INDEX_FIELD_NUMBER: _ClassVar[int]
    FREQUENCY_FIELD_NUMBER: _ClassVar[int]
    model_index: int
    io_index: int
    frequency: float
    def __init__(self, model_index: _Optional[int] = ..., io_index: _Optional[int] = ..., frequency: _Optional[float] = ...) -> None: ...

class AllocateRequest(_message.Message):
    __slots__ = ("desc", "prepared_models", "input_roles", "output_roles")
    DESC_FIELD_NUMBER: _ClassVar[int]
    PREPARED_MODELS_FIELD_NUMBER: _ClassVar[int]
    INPUT_ROLES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_ROLES_FIELD_NUMBER: _ClassVar[int]
    desc: BufferDesc
    prepared_models: _containers.RepeatedScalarFieldContainer[str]
    input_roles: _containers.RepeatedCompositeFieldContainer[BufferRole]
    output_roles: _containers.RepeatedCompositeFieldContainer[BufferRole]
    def __init__(self, desc: _Optional[_Union[BufferDesc, _Mapping]] = ..., prepared_models: _Optional[_Iterable[str]] = ..., input_roles: _Optional[_Iterable[_Union[BufferRole, _Mapping]]] = ..., output_roles: _Optional[_Iterable[_Union[BufferRole, _Mapping]]] = ...) -> None: ...

class AllocateReply(_message.Message):
    __slots__ = ("status", "message", "buffer_id", "token")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    BUFFER_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1.ErrorStatus
    message: str
    buffer_id: str
    token: int
    def __init__(self, status: _Optional[_Union[_types_pb2_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., buffer_id: _Optional[str] = ..., token: _Optional[int] = ...) -> None: ...

class CopyToRequest(_message.Message):
    __slots__ = ("buffer_id", "dst")
    BUFFER_ID_FIELD_NUMBER: _ClassVar[int]
    DST_FIELD_NUMBER: _ClassVar[int]
    buffer_id: str
    dst: _types_pb2.Memory
    def __init__(self, buffer_id: _Optional[str] = ..., dst: _Optional[_Union[_types_pb2.Memory, _Mapping]] = ...) -> None: ...

class CopyToReply(_message.Message):
    __slots__ = ("status", "message", "data")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1.ErrorStatus
    message: str
    data: bytes
    def __init__(self, status: _Optional[_Union[_types_pb2_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., data: _Optional[bytes] = ...) -> None: ...

class CopyFromRequest(_message.Message):
    __slots__ = ("buffer_id", "src", "dimensions")
    BUFFER_ID_FIELD_NUMBER: _ClassVar[int]
    SRC_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    buffer_id: str
    src: _types_pb2.Memory
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, buffer_id: _Optional[str] = ..., src: _Optional[_Union[_types_pb2.Memory, _Mapping]] = ..., dimensions: _Optional[_Iterable[int]] = ...) -> None: ...
