from nnhal.hal_aidl.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2_1
from nnhal.hal_v1_1.stubs import types_pb2 as _types_pb2_1_1
from nnhal.hal_v1_2.stubs import device_pb2 as _device_pb2
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1_1_1
from nnhal.hal_v1_3.stubs import buffer_pb2 as _buffer_pb2
from nnhal.hal_v1_3.stubs import device_pb2 as _device_pb2_1
from nnhal.hal_v1_3.stubs import types_pb2 as _types_pb2_1_1_1_1
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetInterfaceVersionReply(_message.Message):
    __slots__ = ("status", "message", "version")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1_1.ErrorStatus
    message: str
    version: int
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., version: _Optional[int] = ...) -> None: ...

class GetCapabilitiesReply(_message.Message):
    __slots__ = ("status", "message", "capabilities")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1_1.ErrorStatus
    message: str
    capabilities: _types_pb2.Capabilities
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., capabilities: _Optional[_Union[_types_pb2.Capabilities, _Mapping]] = ...) -> None: ...

class GetSupportedExtensionsReply(_message.Message):
    __slots__ = ("status", "message", "extensions")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    EXTENSIONS_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1_1.ErrorStatus
    message: str
    extensions: _containers.RepeatedCompositeFieldContainer[_types_pb2.Extension]
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., extensions: _Optional[_Iterable[_Union[_types_pb2.Extension, _Mapping]]] = ...) -> None: ...

class NumberOfCacheFiles(_message.Message):
    __slots__ = ("status", "message", "num_model_cache", "num_data_cache")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NUM_MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    NUM_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1_1.ErrorStatus
    message: str
    num_model_cache: int
    num_data_cache: int
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., num_model_cache: _Optional[int] = ..., num_data_cache: _Optional[int] = ...) -> None: ...

class GetSupportedOperationsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2.Model
    def __init__(self, model: _Optional[_Union[_types_pb2.Model, _Mapping]] = ...) -> None: ...

class PrepareModelRequest(_message.Message):
    __slots__ = ("model", "preference", "priority", "deadline_ns", "num_model_cache", "num_data_cache", "token")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PREFERENCE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    NUM_MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    NUM_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2.Model
    preference: _types_pb2_1_1.ExecutionPreference
    priority: _types_pb2_1_1_1_1.Priority
    deadline_ns: int
    num_model_cache: int
    num_data_cache: int
    token: bytes
    def __init__(self, model: _Optional[_Union[_types_pb2.Model, _Mapping]] = ..., preference: _Optional[_Union[_types_pb2_1_1.ExecutionPreference, str]] = ..., priority: _Optional[_Union[_types_pb2_1_1_1_1.Priority, str]] = ..., deadline_ns: _Optional[int] = ..., num_model_cache: _Optional[int] = ..., num_data_cache: _Optional[int] = ..., token: _Optional[bytes] = ...) -> None: ...

class PrepareModelConfig(_message.Message):
    __slots__ = ("preference", "priority", "deadline_ns", "num_model_cache", "num_data_cache", "cache_token", "compilation_hints", "extension_name_to_prefix")
    PREFERENCE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    NUM_MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    NUM_DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    CACHE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    COMPILATION_HINTS_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_NAME_TO_PREFIX_FIELD_NUMBER: _ClassVar[int]
    preference: _types_pb2_1_1.ExecutionPreference
    priority: _types_pb2_1_1_1_1.Priority
    deadline_ns: int
    num_model_cache: int
    num_data_cache: int
    cache_token: bytes
    compilation_hints: _containers.RepeatedCompositeFieldContainer[_types_pb2.TokenValuePair]
    extension_name_to_prefix: _containers.RepeatedCompositeFieldContainer[_types_pb2_1_1_1.ExtensionNameAndPrefix]
    def __init__(self, preference: _Optional[_Union[_types_pb2_1_1.ExecutionPreference, str]] = ..., priority: _Optional[_Union[_types_pb2_1_1_1_1.Priority, str]] = ..., deadline_ns: _Optional[int] = ..., num_model_cache: _Optional[int] = ..., num_data_cache: _Optional[int] = ..., cache_token: _Optional[bytes] = ..., compilation_hints: _Optional[_Iterable[_Union[_types_pb2.TokenValuePair, _Mapping]]] = ..., extension_name_to_prefix: _Optional[_Iterable[_Union[_types_pb2_1_1_1.ExtensionNameAndPrefix, _Mapping]]] = ...) -> None: ...

class PrepareModelWithConfigRequest(_message.Message):
    __slots__ = ("model", "config")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2.Model
    config: PrepareModelConfig
    def __init__(self, model: _Optional[_Union[_types_pb2.Model, _Mapping]] = ..., config: _Optional[_Union[PrepareModelConfig, _Mapping]] = ...) -> None: ...

class PrepareModelFromCacheRequest(_message.Message):
    __slots__ = ("model_cache", "data_cache", "token", "deadline_ns")
    MODEL_CACHE_FIELD_NUMBER: _ClassVar[int]
    DATA_CACHE_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    model_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.Memory]
    data_cache: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.Memory]
    token: bytes
    deadline_ns: int
    def __init__(self, model_cache: _Optional[_Iterable[_Union[_types_pb2_1.Memory, _Mapping]]] = ..., data_cache: _Optional[_Iterable[_Union[_types_pb2_1.Memory, _Mapping]]] = ..., token: _Optional[bytes] = ..., deadline_ns: _Optional[int] = ...) -> None: ...

class BufferDesc(_message.Message):
    __slots__ = ("dimensions",)
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dimensions: _Optional[_Iterable[int]] = ...) -> None: ...

class BufferRole(_message.Message):
    __slots__ = ("model_index", "io_index", "probability")
    MODEL_INDEX_FIELD_NUMBER: _ClassVar[int]
    IO_INDEX_FIELD_NUMBER: _ClassVar[int]
    PROBABILITY_FIELD_NUMBER: _ClassVar[int]
    model_index: int
    io_index: int
    probability: float
    def __init__(self, model_index: _Optional[int] = ..., io_index: _Optional[int] = ..., probability: _Optional[float] = ...) -> None: ...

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

class DeviceBuffer(_message.Message):
    __slots__ = ("status", "message", "buffer_id", "token")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    BUFFER_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1_1.ErrorStatus
    message: str
    buffer_id: str
    token: int
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., buffer_id: _Optional[str] = ..., token: _Optional[int] = ...) -> None: ...

class CopyFromRequest(_message.Message):
    __slots__ = ("buffer_id", "src", "dimensions")
    BUFFER_ID_FIELD_NUMBER: _ClassVar[int]
    SRC_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    buffer_id: str
    src: _types_pb2_1.Memory
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, buffer_id: _Optional[str] = ..., src: _Optional[_Union[_types_pb2_1.Memory, _Mapping]] = ..., dimensions: _Optional[_Iterable[int]] = ...) -> None: ...
