from nnhal.hal_aidl.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2_1
from nnhal.hal_v1_2.stubs import burst_pb2 as _burst_pb2
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1_1
from nnhal.hal_v1_3.stubs import device_pb2 as _device_pb2
from nnhal.hal_v1_3.stubs import fence_pb2 as _fence_pb2
from nnhal.hal_v1_3.stubs import types_pb2 as _types_pb2_1_1_1
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ExecutionConfig(_message.Message):
    __slots__ = ("measure_timing", "loop_timeout_duration_ns", "execution_hints", "extension_name_to_prefix")
    MEASURE_TIMING_FIELD_NUMBER: _ClassVar[int]
    LOOP_TIMEOUT_DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_HINTS_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_NAME_TO_PREFIX_FIELD_NUMBER: _ClassVar[int]
    measure_timing: bool
    loop_timeout_duration_ns: int
    execution_hints: _containers.RepeatedCompositeFieldContainer[_types_pb2.TokenValuePair]
    extension_name_to_prefix: _containers.RepeatedCompositeFieldContainer[_types_pb2_1_1.ExtensionNameAndPrefix]
    def __init__(self, measure_timing: bool = ..., loop_timeout_duration_ns: _Optional[int] = ..., execution_hints: _Optional[_Iterable[_Union[_types_pb2.TokenValuePair, _Mapping]]] = ..., extension_name_to_prefix: _Optional[_Iterable[_Union[_types_pb2_1_1.ExtensionNameAndPrefix, _Mapping]]] = ...) -> None: ...

class ExecutionResult(_message.Message):
    __slots__ = ("status", "message", "pools", "output_shapes", "timing", "output_sufficient_size")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SHAPES_FIELD_NUMBER: _ClassVar[int]
    TIMING_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SUFFICIENT_SIZE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.WrittenPool]
    output_shapes: _containers.RepeatedCompositeFieldContainer[_types_pb2.OutputShape]
    timing: _types_pb2.Timing
    output_sufficient_size: bool
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[_types_pb2_1.WrittenPool, _Mapping]]] = ..., output_shapes: _Optional[_Iterable[_Union[_types_pb2.OutputShape, _Mapping]]] = ..., timing: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ..., output_sufficient_size: bool = ...) -> None: ...

class ExecutionInfo(_message.Message):
    __slots__ = ("status", "message", "pools", "timing_launched", "timing_fenced")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    TIMING_LAUNCHED_FIELD_NUMBER: _ClassVar[int]
    TIMING_FENCED_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.WrittenPool]
    timing_launched: _types_pb2.Timing
    timing_fenced: _types_pb2.Timing
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[_types_pb2_1.WrittenPool, _Mapping]]] = ..., timing_launched: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ..., timing_fenced: _Optional[_Union[_types_pb2.Timing, _Mapping]] = ...) -> None: ...

class ExecuteRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "measure_timing", "deadline_ns", "loop_timeout_duration_ns")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MEASURE_TIMING_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    LOOP_TIMEOUT_DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    measure_timing: bool
    deadline_ns: int
    loop_timeout_duration_ns: int
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., measure_timing: bool = ..., deadline_ns: _Optional[int] = ..., loop_timeout_duration_ns: _Optional[int] = ...) -> None: ...

class ExecuteWithConfigRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "config", "deadline_ns")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    config: ExecutionConfig
    deadline_ns: int
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., config: _Optional[_Union[ExecutionConfig, _Mapping]] = ..., deadline_ns: _Optional[int] = ...) -> None: ...

class ExecuteFencedRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "measure_timing", "deadline_ns", "loop_timeout_duration_ns", "wait_for", "duration_ns")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MEASURE_TIMING_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    LOOP_TIMEOUT_DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    WAIT_FOR_FIELD_NUMBER: _ClassVar[int]
    DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    measure_timing: bool
    deadline_ns: int
    loop_timeout_duration_ns: int
    wait_for: _containers.RepeatedScalarFieldContainer[str]
    duration_ns: int
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., measure_timing: bool = ..., deadline_ns: _Optional[int] = ..., loop_timeout_duration_ns: _Optional[int] = ..., wait_for: _Optional[_Iterable[str]] = ..., duration_ns: _Optional[int] = ...) -> None: ...

class ExecuteFencedWithConfigRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "config", "deadline_ns", "wait_for", "duration_ns")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    WAIT_FOR_FIELD_NUMBER: _ClassVar[int]
    DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    config: ExecutionConfig
    deadline_ns: int
    wait_for: _containers.RepeatedScalarFieldContainer[str]
    duration_ns: int
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., config: _Optional[_Union[ExecutionConfig, _Mapping]] = ..., deadline_ns: _Optional[int] = ..., wait_for: _Optional[_Iterable[str]] = ..., duration_ns: _Optional[int] = ...) -> None: ...

class ConfigureExecutionBurstRequest(_message.Message):
    __slots__ = ("prepared_model_id",)
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    def __init__(self, prepared_model_id: _Optional[str] = ...) -> None: ...

class ConfigureExecutionBurstReply(_message.Message):
    __slots__ = ("status", "message", "burst_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    BURST_ID_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    burst_id: str
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., burst_id: _Optional[str] = ...) -> None: ...

class BurstExecuteRequest(_message.Message):
    __slots__ = ("burst_id", "request", "measure_timing", "deadline_ns", "loop_timeout_duration_ns", "memory_identifier_tokens")
    BURST_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    MEASURE_TIMING_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    LOOP_TIMEOUT_DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_IDENTIFIER_TOKENS_FIELD_NUMBER: _ClassVar[int]
    burst_id: str
    request: _types_pb2.Request
    measure_timing: bool
    deadline_ns: int
    loop_timeout_duration_ns: int
    memory_identifier_tokens: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, burst_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., measure_timing: bool = ..., deadline_ns: _Optional[int] = ..., loop_timeout_duration_ns: _Optional[int] = ..., memory_identifier_tokens: _Optional[_Iterable[int]] = ...) -> None: ...

class BurstExecuteWithConfigRequest(_message.Message):
    __slots__ = ("burst_id", "request", "config", "deadline_ns", "memory_identifier_tokens")
    BURST_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_IDENTIFIER_TOKENS_FIELD_NUMBER: _ClassVar[int]
    burst_id: str
    request: _types_pb2.Request
    config: ExecutionConfig
    deadline_ns: int
    memory_identifier_tokens: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, burst_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., config: _Optional[_Union[ExecutionConfig, _Mapping]] = ..., deadline_ns: _Optional[int] = ..., memory_identifier_tokens: _Optional[_Iterable[int]] = ...) -> None: ...

class ReleaseMemoryResourceRequest(_message.Message):
    __slots__ = ("burst_id", "memory_identifier_token")
    BURST_ID_FIELD_NUMBER: _ClassVar[int]
    MEMORY_IDENTIFIER_TOKEN_FIELD_NUMBER: _ClassVar[int]
    burst_id: str
    memory_identifier_token: int
    def __init__(self, burst_id: _Optional[str] = ..., memory_identifier_token: _Optional[int] = ...) -> None: ...

class CreateReusableExecutionRequest(_message.Message):
    __slots__ = ("prepared_model_id", "request", "config")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    request: _types_pb2.Request
    config: ExecutionConfig
    def __init__(self, prepared_model_id: _Optional[str] = ..., request: _Optional[_Union[_types_pb2.Request, _Mapping]] = ..., config: _Optional[_Union[ExecutionConfig, _Mapping]] = ...) -> None: ...

class CreateReusableExecutionReply(_message.Message):
    __slots__ = ("status", "message", "execution_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    EXECUTION_ID_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1_1.ErrorStatus
    message: str
    execution_id: str
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., execution_id: _Optional[str] = ...) -> None: ...

class ReusableExecuteRequest(_message.Message):
    __slots__ = ("execution_id", "pools", "deadline_ns")
    EXECUTION_ID_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    execution_id: str
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.WrittenPool]
    deadline_ns: int
    def __init__(self, execution_id: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[_types_pb2_1.WrittenPool, _Mapping]]] = ..., deadline_ns: _Optional[int] = ...) -> None: ...

class ReusableExecuteFencedRequest(_message.Message):
    __slots__ = ("execution_id", "pools", "deadline_ns", "wait_for", "duration_ns")
    EXECUTION_ID_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_NS_FIELD_NUMBER: _ClassVar[int]
    WAIT_FOR_FIELD_NUMBER: _ClassVar[int]
    DURATION_NS_FIELD_NUMBER: _ClassVar[int]
    execution_id: str
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.WrittenPool]
    deadline_ns: int
    wait_for: _containers.RepeatedScalarFieldContainer[str]
    duration_ns: int
    def __init__(self, execution_id: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[_types_pb2_1.WrittenPool, _Mapping]]] = ..., deadline_ns: _Optional[int] = ..., wait_for: _Optional[_Iterable[str]] = ..., duration_ns: _Optional[int] = ...) -> None: ...
