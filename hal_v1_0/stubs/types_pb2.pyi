from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ErrorStatus(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    NONE: _ClassVar[ErrorStatus]
    DEVICE_UNAVAILABLE: _ClassVar[ErrorStatus]
    GENERAL_FAILURE: _ClassVar[ErrorStatus]
    OUTPUT_INSUFFICIENT_SIZE: _ClassVar[ErrorStatus]
    INVALID_ARGUMENT: _ClassVar[ErrorStatus]

class DeviceStatus(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    AVAILABLE: _ClassVar[DeviceStatus]
    BUSY: _ClassVar[DeviceStatus]
    OFFLINE: _ClassVar[DeviceStatus]
    UNKNOWN: _ClassVar[DeviceStatus]

class OperandType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FLOAT32: _ClassVar[OperandType]
    INT32: _ClassVar[OperandType]
    UINT32: _ClassVar[OperandType]
    TENSOR_FLOAT32: _ClassVar[OperandType]
    TENSOR_INT32: _ClassVar[OperandType]
    TENSOR_QUANT8_ASYMM: _ClassVar[OperandType]
    OEM: _ClassVar[OperandType]
    TENSOR_OEM_BYTE: _ClassVar[OperandType]

class OperationType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ADD: _ClassVar[OperationType]
    AVERAGE_POOL_2D: _ClassVar[OperationType]
    CONCATENATION: _ClassVar[OperationType]
    CONV_2D: _ClassVar[OperationType]
    DEPTHWISE_CONV_2D: _ClassVar[OperationType]
    DEPTH_TO_SPACE: _ClassVar[OperationType]
    DEQUANTIZE: _ClassVar[OperationType]
    EMBEDDING_LOOKUP: _ClassVar[OperationType]
    FLOOR: _ClassVar[OperationType]
    FULLY_CONNECTED: _ClassVar[OperationType]
    HASHTABLE_LOOKUP: _ClassVar[OperationType]
    L2_NORMALIZATION: _ClassVar[OperationType]
    L2_POOL_2D: _ClassVar[OperationType]
    LOCAL_RESPONSE_NORMALIZATION: _ClassVar[OperationType]
    LOGISTIC: _ClassVar[OperationType]
    LSH_PROJECTION: _ClassVar[OperationType]
    LSTM: _ClassVar[OperationType]
    MAX_POOL_2D: _ClassVar[OperationType]
    MUL: _ClassVar[OperationType]
    RELU: _ClassVar[OperationType]
    RELU1: _ClassVar[OperationType]
    RELU6: _ClassVar[OperationType]
    RESHAPE: _ClassVar[OperationType]
    RESIZE_BILINEAR: _ClassVar[OperationType]
    RNN: _ClassVar[OperationType]
    SOFTMAX: _ClassVar[OperationType]
    SPACE_TO_DEPTH: _ClassVar[OperationType]
    SVDF: _ClassVar[OperationType]
    TANH: _ClassVar[OperationType]
    OEM_OPERATION: _ClassVar[OperationType]

class OperandLifeTime(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    TEMPORARY_VARIABLE: _ClassVar[OperandLifeTime]
    MODEL_INPUT: _ClassVar[OperandLifeTime]
    MODEL_OUTPUT: _ClassVar[OperandLifeTime]
    CONSTANT_COPY: _ClassVar[OperandLifeTime]
    CONSTANT_REFERENCE: _ClassVar[OperandLifeTime]
    NO_VALUE: _ClassVar[OperandLifeTime]
NONE: ErrorStatus
DEVICE_UNAVAILABLE: ErrorStatus
GENERAL_FAILURE: ErrorStatus
OUTPUT_INSUFFICIENT_SIZE: ErrorStatus
INVALID_ARGUMENT: ErrorStatus
AVAILABLE: DeviceStatus
BUSY: DeviceStatus
OFFLINE: DeviceStatus
UNKNOWN: DeviceStatus
FLOAT32: OperandType
INT32: OperandType
UINT32: OperandType
TENSOR_FLOAT32: OperandType
TENSOR_INT32: OperandType
TENSOR_QUANT8_ASYMM: OperandType
OEM: OperandType
TENSOR_OEM_BYTE: OperandType
ADD: OperationType
AVERAGE_POOL_2D: OperationType
CONCATENATION: OperationType
CONV_2D: OperationType
DEPTHWISE_CONV_2D: OperationType
DEPTH_TO_SPACE: OperationType
DEQUANTIZE: OperationType
EMBEDDING_LOOKUP: OperationType
FLOOR: OperationType
FULLY_CONNECTED: OperationType
HASHTABLE_LOOKUP: OperationType
L2_NORMALIZATION: OperationType
L2_POOL_2D: OperationType
LOCAL_RESPONSE_NORMALIZATION: OperationType
LOGISTIC: OperationType
LSH_PROJECTION: OperationType
LSTM: OperationType
MAX_POOL_2D: OperationType
MUL: OperationType
RELU: OperationType
RELU1: OperationType
RELU6: OperationType
RESHAPE: OperationType
RESIZE_BILINEAR: OperationType
RNN: OperationType
SOFTMAX: OperationType
SPACE_TO_DEPTH: OperationType
SVDF: OperationType
TANH: OperationType
OEM_OPERATION: OperationType
TEMPORARY_VARIABLE: OperandLifeTime
MODEL_INPUT: OperandLifeTime
MODEL_OUTPUT: OperandLifeTime
CONSTANT_COPY: OperandLifeTime
CONSTANT_REFERENCE: OperandLifeTime
NO_VALUE: OperandLifeTime

class Status(_message.Message):
    __slots__ = ("status", "message")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    status: ErrorStatus
    message: str
    def __init__(self, status: _Optional[_Union[ErrorStatus, str]] = ..., message: _Optional[str] = ...) -> None: ...

class NoArguments(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class PerformanceInfo(_message.Message):
    __slots__ = ("exec_time", "power_usage")
    EXEC_TIME_FIELD_NUMBER: _ClassVar[int]
    POWER_USAGE_FIELD_NUMBER: _ClassVar[int]
    exec_time: float
    power_usage: float
    def __init__(self, exec_time: _Optional[float] = ..., power_usage: _Optional[float] = ...) -> None: ...

class Capabilities(_message.Message):
    __slots__ = ("float32_performance", "quantized8_performance")
    FLOAT32_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    QUANTIZED8_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    float32_performance: PerformanceInfo
    quantized8_performance: PerformanceInfo
    def __init__(self, float32_performance: _Optional[_Union[PerformanceInfo, _Mapping]] = ..., quantized8_performance: _Optional[_Union[PerformanceInfo, _Mapping]] = ...) -> None: ...

class Memory(_message.Message):
    __slots__ = ("data", "size", "pool_id")
    DATA_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    POOL_ID_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    size: int
    pool_id: str
    def __init__(self, data: _Optional[bytes] = ..., size: _Optional[int] = ..., pool_id: _Optional[str] = ...) -> None: ...

class WrittenPool(_message.Message):
    __slots__ = ("pool_index", "data")
    POOL_INDEX_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    pool_index: int
    data: bytes
    def __init__(self, pool_index: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class DataLocation(_message.Message):
    __slots__ = ("pool_index", "offset", "length")
    POOL_INDEX_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    pool_index: int
    offset: int
    length: int
    def __init__(self, pool_index: _Optional[int] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class Operand(_message.Message):
    __slots__ = ("type", "dimensions", "number_of_consumers", "scale", "zero_point", "lifetime", "location")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    NUMBER_OF_CONSUMERS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    LIFETIME_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    type: OperandType
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    number_of_consumers: int
    scale: float
    zero_point: int
    lifetime: OperandLifeTime
    location: DataLocation
    def __init__(self, type: _Optional[_Union[OperandType, str]] = ..., dimensions: _Optional[_Iterable[int]] = ..., number_of_consumers: _Optional[int] = ..., scale: _Optional[float] = ..., zero_point: _Optional[int] = ..., lifetime: _Optional[_Union[OperandLifeTime, str]] = ..., location: _Optional[_Union[DataLocation, _Mapping]] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ("type", "inputs", "outputs")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    type: OperationType
    inputs: _containers.RepeatedScalarFieldContainer[int]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, type: _Optional[_Union[OperationType, str]] = ..., inputs: _Optional[_Iterable[int]] = ..., outputs: _Optional[_Iterable[int]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("operands", "operations", "input_indexes", "output_indexes", "operand_values", "pools")
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    INPUT_INDEXES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_INDEXES_FIELD_NUMBER: _ClassVar[int]
    OPERAND_VALUES_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    operands: _containers.RepeatedCompositeFieldContainer[Operand]
    operations: _containers.RepeatedCompositeFieldContainer[Operation]
    input_indexes: _containers.RepeatedScalarFieldContainer[int]
    output_indexes: _containers.RepeatedScalarFieldContainer[int]
    operand_values: bytes
    pools: _containers.RepeatedCompositeFieldContainer[Memory]
    def __init__(self, operands: _Optional[_Iterable[_Union[Operand, _Mapping]]] = ..., operations: _Optional[_Iterable[_Union[Operation, _Mapping]]] = ..., input_indexes: _Optional[_Iterable[int]] = ..., output_indexes: _Optional[_Iterable[int]] = ..., operand_values: _Optional[bytes] = ..., pools: _Optional[_Iterable[_Union[Memory, _Mapping]]] = ...) -> None: ...

class RequestArgument(_message.Message):
    __slots__ = ("has_no_value", "location", "dimensions")
    HAS_NO_VALUE_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    has_no_value: bool
    location: DataLocation
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, has_no_value: bool = ..., location: _Optional[_Union[DataLocation, _Mapping]] = ..., dimensions: _Optional[_Iterable[int]] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("inputs", "outputs", "pools")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[RequestArgument]
    outputs: _containers.RepeatedCompositeFieldContainer[RequestArgument]
    pools: _containers.RepeatedCompositeFieldContainer[Memory]
    def __init__(self, inputs: _Optional[_Iterable[_Union[RequestArgument, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[RequestArgument, _Mapping]]] = ..., pools: _Optional[_Iterable[_Union[Memory, _Mapping]]] = ...) -> None: ...
