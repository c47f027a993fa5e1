from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetCapabilitiesReply(_message.Message):
    __slots__ = ("status", "message", "capabilities")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    capabilities: _types_pb2.Capabilities
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., capabilities: _Optional[_Union[_types_pb2.Capabilities, _Mapping]] = ...) -> None: ...

class GetSupportedOperationsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2.Model
    def __init__(self, model: _Optional[_Union[_types_pb2.Model, _Mapping]] = ...) -> None: ...

class GetSupportedOperationsReply(_message.Message):
    __slots__ = ("status", "message", "supported_operations", "reasons")
    class ReasonsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SUPPORTED_OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    REASONS_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    supported_operations: _containers.RepeatedScalarFieldContainer[bool]
    reasons: _containers.ScalarMap[int, str]
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., supported_operations: _Optional[_Iterable[bool]] = ..., reasons: _Optional[_Mapping[int, str]] = ...) -> None: ...

class PrepareModelRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2.Model
    def __init__(self, model: _Optional[_Union[_types_pb2.Model, _Mapping]] = ...) -> None: ...

class PrepareModelEvent(_message.Message):
    __slots__ = ("launch", "notify")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    launch: _types_pb2.Status
    notify: PrepareModelResult
    def __init__(self, launch: _Optional[_Union[_types_pb2.Status, _Mapping]] = ..., notify: _Optional[_Union[PrepareModelResult, _Mapping]] = ...) -> None: ...

class PrepareModelResult(_message.Message):
    __slots__ = ("status", "message", "prepared_model_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    prepared_model_id: str
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., prepared_model_id: _Optional[str] = ...) -> None: ...

class GetStatusReply(_message.Message):
    __slots__ = ("device_status",)
    DEVICE_STATUS_FIELD_NUMBER: _ClassVar[int]
    device_status: _types_pb2.DeviceStatus
    def __init__(self, device_status: _Optional[_Union[_types_pb2.DeviceStatus, str]] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ...) -> None: ...

class ExecuteEvent(_message.Message):
    __slots__ = ("launch", "notify")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    launch: _types_pb2.Status
    notify: ExecutionResult
    def __init__(self, launch: _Optional[_Union[_types_pb2.Status, _Mapping]] = ..., notify: _Optional[_Union[ExecutionResult, _Mapping]] = ...) -> None: ...

class ExecutionResult(_message.Message):
    __slots__ = ("status", "message", "pools")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2.WrittenPool]
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[_types_pb2.WrittenPool, _Mapping]]] = ...) -> None: ...
