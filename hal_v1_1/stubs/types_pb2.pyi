from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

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
    BATCH_TO_SPACE_ND: _ClassVar[OperationType]
    DIV: _ClassVar[OperationType]
    MEAN: _ClassVar[OperationType]
    PAD: _ClassVar[OperationType]
    SPACE_TO_BATCH_ND: _ClassVar[OperationType]
    SQUEEZE: _ClassVar[OperationType]
    STRIDED_SLICE: _ClassVar[OperationType]
    SUB: _ClassVar[OperationType]
    TRANSPOSE: _ClassVar[OperationType]
    OEM_OPERATION: _ClassVar[OperationType]

class ExecutionPreference(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    LOW_POWER: _ClassVar[ExecutionPreference]
    FAST_SINGLE_ANSWER: _ClassVar[ExecutionPreference]
    SUSTAINED_SPEED: _ClassVar[ExecutionPreference]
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
BATCH_TO_SPACE_ND: OperationType
DIV: OperationType
MEAN: OperationType
PAD: OperationType
SPACE_TO_BATCH_ND: OperationType
SQUEEZE: OperationType
STRIDED_SLICE: OperationType
SUB: OperationType
TRANSPOSE: OperationType
OEM_OPERATION: OperationType
LOW_POWER: ExecutionPreference
FAST_SINGLE_ANSWER: ExecutionPreference
SUSTAINED_SPEED: ExecutionPreference

class Capabilities(_message.Message):
    __slots__ = ("float32_performance", "quantized8_performance", "relaxed_float32_to_float16_performance")
    FLOAT32_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    QUANTIZED8_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    RELAXED_FLOAT32_TO_FLOAT16_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    float32_performance: _types_pb2.PerformanceInfo
    quantized8_performance: _types_pb2.PerformanceInfo
    relaxed_float32_to_float16_performance: _types_pb2.PerformanceInfo
    def __init__(self, float32_performance: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ..., quantized8_performance: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ..., relaxed_float32_to_float16_performance: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ...) -> None: ...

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
    __slots__ = ("operands", "operations", "input_indexes", "output_indexes", "operand_values", "pools", "relax_computation_float32_to_float16")
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    INPUT_INDEXES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_INDEXES_FIELD_NUMBER: _ClassVar[int]
    OPERAND_VALUES_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    RELAX_COMPUTATION_FLOAT32_TO_FLOAT16_FIELD_NUMBER: _ClassVar[int]
    operands: _containers.RepeatedCompositeFieldContainer[_types_pb2.Operand]
    operations: _containers.RepeatedCompositeFieldContainer[Operation]
    input_indexes: _containers.RepeatedScalarFieldContainer[int]
    output_indexes: _containers.RepeatedScalarFieldContainer[int]
    operand_values: bytes
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    relax_computation_float32_to_float16: bool
    def __init__(self, operands: _Optional[_Iterable[_Union[_types_pb2.Operand, _Mapping]]] = ..., operations: _Optional[_Iterable[_Union[Operation, _Mapping]]] = ..., input_indexes: _Optional[_Iterable[int]] = ..., output_indexes: _Optional[_Iterable[int]] = ..., operand_values: _Optional[bytes] = ..., pools: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., relax_computation_float32_to_float16: bool = ...) -> None: ...
