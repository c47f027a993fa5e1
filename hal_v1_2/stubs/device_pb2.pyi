from nnhal.hal_v1_0.stubs import device_pb2 as _device_pb2
from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_1.stubs import types_pb2 as _types_pb2_1
from nnhal.hal_v1_2.stubs import burst_pb2 as _burst_pb2
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1_1
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetVersionStringReply(_message.Message):
    __slots__ = ("status", "message", "version")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    version: str
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., version: _Optional[str] = ...) -> None: ...

class GetTypeReply(_message.Message):
    __slots__ = ("status", "message", "type")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    type: _types_pb2_1_1.DeviceType
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., type: _Optional[_Union[_types_pb2_1_1.DeviceType, str]] = ...) -> None: ...

class GetCapabilitiesReply(_message.Message):
    __slots__ = ("status", "message", "capabilities")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    capabilities: _types_pb2_1_1.Capabilities
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., capabilities: _Optional[_Union[_types_pb2_1_1.Capabilities, _Mapping]] = ...) -> None: ...

class GetSupportedExtensionsReply(_message.Message):
    __slots__ = ("status", "message", "extensions")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    EXTENSIONS_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    extensions: _containers.RepeatedCompositeFieldContainer[_types_pb2_1_1.Extension]
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., extensions: _Optional[_Iterable[_Union[_types_pb2_1_1.Extension, _Mapping]]] = ...) -> None: ...

class GetSupportedOperationsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2_1_1.Model
    def __init__(self, model: _Optional[_Union[_types_pb2_1_1.Model, _Mapping]] = ...) -> None: ...

class GetNumberOfCacheFilesNeededReply(_message.Message):
    __slots__ = ("status", "message", "num_model_cache", "num_data_cache")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NUM_MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    NUM_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    num_model_cache: int
    num_data_cache: int
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., num_model_cache: _Optional[int] = ..., num_data_cache: _Optional[int] = ...) -> None: ...

class PrepareModelRequest(_message.Message):
    __slots__ = ("model", "preference", "num_model_cache", "num_data_cache", "token")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PREFERENCE_FIELD_NUMBER: _ClassVar[int]
    NUM_MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    NUM_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2_1_1.Model
    preference: _types_pb2_1.ExecutionPreference
    num_model_cache: int
    num_data_cache: int
    token: bytes
    def __init__(self, model: _Optional[_Union[_types_pb2_1_1.Model, _Mapping]] = ..., preference: _Optional[_Union[_types_pb2_1.ExecutionPreference, str]] = ..., num_model_cache: _Optional[int] = ..., num_data_cache: _Optional[int] = ..., token: _Optional[bytes] = ...) -> None: ...

class PrepareModelFromCacheRequest(_message.Message):
    __slots__ = ("model_cache", "data_cache", "token")
    MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    model_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    data_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    token: bytes
    def __init__(self, model_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., data_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., token: _Optional[bytes] = ...) -> None: ...

class PrepareModelEvent(_message.Message):
    __slots__ = ("launch", "notify")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    launch: _types_pb2.Status
    notify: PrepareModelResult
    def __init__(self, launch: _Optional[_Union[_types_pb2.Status, _Mapping]] = ..., notify: _Optional[_Union[PrepareModelResult, _Mapping]] = ...) -> None: ...

class PrepareModelResult(_message.Message):
    __slots__ = ("status", "message", "prepared_model_id", "model_cache", "data_cache")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    prepared_model_id: str
    model_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    data_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., prepared_model_id: _Optional[str] = ..., model_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., data_cache: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "measure")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    measure: _types_pb2_1_1.MeasureTiming
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., measure: _Optional[_Union[_types_pb2_1_1.MeasureTiming, str]] = ...) -> None: ...

class ExecuteEvent(_message.Message):
    __slots__ = ("launch", "notify")
    LAUNCH_FIELD_NUMBER: _ClassVar[int]
    NOTIFY_FIELD_NUMBER: _ClassVar[int]
    launch: _types_pb2.Status
    notify: _types_pb2_1_1.ExecutionResult
    def __init__(self, launch: _Optional[_Union[_types_pb2.Status, _Mapping]] = ..., notify: _Optional[_Union[_types_pb2_1_1.ExecutionResult, _Mapping]] = ...) -> None: ...
