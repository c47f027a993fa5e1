from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_1.stubs import types_pb2 as _types_pb2_1
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1_1
from nnhal.hal_v1_3.stubs import buffer_pb2 as _buffer_pb2
from nnhal.hal_v1_3.stubs import types_pb2 as _types_pb2_1_1_1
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
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    capabilities: _types_pb2_1_1_1.Capabilities
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., capabilities: _Optional[_Union[_types_pb2_1_1_1.Capabilities, _Mapping]] = ...) -> None: ...

class GetSupportedOperationsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2_1_1_1.Model
    def __init__(self, model: _Optional[_Union[_types_pb2_1_1_1.Model, _Mapping]] = ...) -> None: ...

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
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    supported_operations: _containers.RepeatedScalarFieldContainer[bool]
    reasons: _containers.ScalarMap[int, str]
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., supported_operations: _Optional[_Iterable[bool]] = ..., reasons: _Optional[_Mapping[int, str]] = ...) -> None: ...

class PrepareModelRequest(_message.Message):
    __slots__ = ("model", "preference", "num_model_cache", "num_data_cache", "token", "priority", "deadline")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PREFERENCE_FIELD_NUMBER: _ClassVar[int]
    NUM_MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    NUM_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2_1_1_1.Model
    preference: _types_pb2_1.ExecutionPreference
    num_model_cache: int
    num_data_cache: int
    token: bytes
    priority: _types_pb2_1_1_1.Priority
    deadline: int
    def __init__(self, model: _Optional[_Union[_types_pb2_1_1_1.Model, _Mapping]] = ..., preference: _Optional[_Union[_types_pb2_1.ExecutionPreference, str]] = ..., num_model_cache: _Optional[int] = ..., num_data_cache: _Optional[int] = ..., token: _Optional[bytes] = ..., priority: _Optional[_Union[_types_pb2_1_1_1.Priority, str]] = ..., deadline: _Optional[int] = ...) -> None: ...

class PrepareModelFromCacheRequest(_message.Message):
    __slots__ = ("model_cache", "data_cache", "token", "deadline")
    MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    model_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    data_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    token: bytes
    deadline: int
    def __init__(self, model_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., data_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., token: _Optional[bytes] = ..., deadline: _Optional[int] = ...) -> None: ...

class PrepareModelEvent(_message.Message):
    __slots__ = ("launch", "notify")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    launch: _types_pb2_1_1_1.Status
    notify: PrepareModelResult
    def __init__(self, launch: _Optional[_Union[_types_pb2_1_1_1.Status, _Mapping]] = ..., notify: _Optional[_Union[PrepareModelResult, _Mapping]] = ...) -> None: ...

class PrepareModelResult(_message.Message):
    __slots__ = ("status", "message", "prepared_model_id", "model_cache", "data_cache")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    prepared_model_id: str
    model_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    data_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., prepared_model_id: _Optional[str] = ..., model_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., data_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "measure", "deadline", "loop_timeout_duration")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    LOOP_TIMEOUT_DURATION_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2_1_1_1.Request
    measure: _types_pb2_1_1.MeasureTiming
    deadline: int
    loop_timeout_duration: int
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2_1_1_1.Request, _Mapping]] = ..., measure: _Optional[_Union[_types_pb2_1_1.MeasureTiming, str]] = ..., deadline: _Optional[int] = ..., loop_timeout_duration: _Optional[int] = ...) -> None: ...

class ExecuteEvent(_message.Message):
    __slots__ = ("launch", "notify")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    launch: _types_pb2_1_1_1.Status
    notify: _types_pb2_1_1_1.ExecutionResult
    def __init__(self, launch: _Optional[_Union[_types_pb2_1_1_1.Status, _Mapping]] = ..., notify: _Optional[_Union[_types_pb2_1_1_1.ExecutionResult, _Mapping]] = ...) -> None: ...

class ExecuteFencedRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "measure", "deadline", "loop_timeout_duration", "wait_for", "duration")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    LOOP_TIMEOUT_DURATION_FIELD_NUMBER: _ClassVar[int]
    WAIT_FOR_FIELD_NUMBER: _ClassVar[int]
    DURATION_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2_1_1_1.Request
    measure: _types_pb2_1_1.MeasureTiming
    deadline: int
    loop_timeout_duration: int
    wait_for: _containers.RepeatedScalarFieldContainer[str]
    duration: int
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2_1_1_1.Request, _Mapping]] = ..., measure: _Optional[_Union[_types_pb2_1_1.MeasureTiming, str]] = ..., deadline: _Optional[int] = ..., loop_timeout_duration: _Optional[int] = ..., wait_for: _Optional[_Iterable[str]] = ..., duration: _Optional[int] = ...) -> None: ...

class ExecuteFencedReply(_message.Message):
    __slots__ = ("status", "message", "sync_fence", "callback_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    SYNC_FENCE_FIELD_NUMBER: _ClassVar[int]
    CALLBACK_ID_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    sync_fence: str
    callback_id: str
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., sync_fence: _Optional[str] = ..., callback_id: _Optional[str] = ...) -> None: ...
