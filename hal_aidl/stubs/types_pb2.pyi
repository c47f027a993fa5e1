from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class OperandType(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    FLOAT32: _ClassVar[OperandType]
    INT32: _ClassVar[OperandType]
    UINT32: _ClassVar[OperandType]
    TENSOR_FLOAT32: _ClassVar[OperandType]
    TENSOR_INT32: _ClassVar[OperandType]
    TENSOR_QUANT8_ASYMM: _ClassVar[OperandType]
    BOOL: _ClassVar[OperandType]
    TENSOR_QUANT16_SYMM: _ClassVar[OperandType]
    TENSOR_FLOAT16: _ClassVar[OperandType]
    TENSOR_BOOL8: _ClassVar[OperandType]
    FLOAT16: _ClassVar[OperandType]
    TENSOR_QUANT8_SYMM_PER_CHANNEL: _ClassVar[OperandType]
    TENSOR_QUANT16_ASYMM: _ClassVar[OperandType]
    TENSOR_QUANT8_SYMM: _ClassVar[OperandType]
    TENSOR_QUANT8_ASYMM_SIGNED: _ClassVar[OperandType]
    SUBGRAPH: _ClassVar[OperandType]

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
    ABS: _ClassVar[OperationType]
    ARGMAX: _ClassVar[OperationType]
    ARGMIN: _ClassVar[OperationType]
    AXIS_ALIGNED_BBOX_TRANSFORM: _ClassVar[OperationType]
    BIDIRECTIONAL_SEQUENCE_LSTM: _ClassVar[OperationType]
    BIDIRECTIONAL_SEQUENCE_RNN: _ClassVar[OperationType]
    BOX_WITH_NMS_LIMIT: _ClassVar[OperationType]
    CAST: _ClassVar[OperationType]
    CHANNEL_SHUFFLE: _ClassVar[OperationType]
    DETECTION_POSTPROCESSING: _ClassVar[OperationType]
    EQUAL: _ClassVar[OperationType]
    EXP: _ClassVar[OperationType]
    EXPAND_DIMS: _ClassVar[OperationType]
    GATHER: _ClassVar[OperationType]
    GENERATE_PROPOSALS: _ClassVar[OperationType]
    GREATER: _ClassVar[OperationType]
    GREATER_EQUAL: _ClassVar[OperationType]
    GROUPED_CONV_2D: _ClassVar[OperationType]
    HEATMAP_MAX_KEYPOINT: _ClassVar[OperationType]
    INSTANCE_NORMALIZATION: _ClassVar[OperationType]
    LESS: _ClassVar[OperationType]
    LESS_EQUAL: _ClassVar[OperationType]
    LOG: _ClassVar[OperationType]
    LOGICAL_AND: _ClassVar[OperationType]
    LOGICAL_NOT: _ClassVar[OperationType]
    LOGICAL_OR: _ClassVar[OperationType]
    LOG_SOFTMAX: _ClassVar[OperationType]
    MAXIMUM: _ClassVar[OperationType]
    MINIMUM: _ClassVar[OperationType]
    NEG: _ClassVar[OperationType]
    NOT_EQUAL: _ClassVar[OperationType]
    PAD_V2: _ClassVar[OperationType]
    POW: _ClassVar[OperationType]
    PRELU: _ClassVar[OperationType]
    QUANTIZE: _ClassVar[OperationType]
    QUANTIZED_16BIT_LSTM: _ClassVar[OperationType]
    RANDOM_MULTINOMIAL: _ClassVar[OperationType]
    REDUCE_ALL: _ClassVar[OperationType]
    REDUCE_ANY: _ClassVar[OperationType]
    REDUCE_MAX: _ClassVar[OperationType]
    REDUCE_MIN: _ClassVar[OperationType]
    REDUCE_PROD: _ClassVar[OperationType]
    REDUCE_SUM: _ClassVar[OperationType]
    ROI_ALIGN: _ClassVar[OperationType]
    ROI_POOLING: _ClassVar[OperationType]
    RSQRT: _ClassVar[OperationType]
    SELECT: _ClassVar[OperationType]
    SIN: _ClassVar[OperationType]
    SLICE: _ClassVar[OperationType]
    SPLIT: _ClassVar[OperationType]
    SQRT: _ClassVar[OperationType]
    TILE: _ClassVar[OperationType]
    TOPK_V2: _ClassVar[OperationType]
    TRANSPOSE_CONV_2D: _ClassVar[OperationType]
    UNIDIRECTIONAL_SEQUENCE_LSTM: _ClassVar[OperationType]
    UNIDIRECTIONAL_SEQUENCE_RNN: _ClassVar[OperationType]
    RESIZE_NEAREST_NEIGHBOR: _ClassVar[OperationType]
    QUANTIZED_LSTM: _ClassVar[OperationType]
    IF: _ClassVar[OperationType]
    WHILE: _ClassVar[OperationType]
    ELU: _ClassVar[OperationType]
    HARD_SWISH: _ClassVar[OperationType]
    FILL: _ClassVar[OperationType]
    RANK: _ClassVar[OperationType]
    BATCH_MATMUL: _ClassVar[OperationType]
    PACK: _ClassVar[OperationType]
    MIRROR_PAD: _ClassVar[OperationType]
    REVERSE: _ClassVar[OperationType]
FLOAT32: OperandType
INT32: OperandType
UINT32: OperandType
TENSOR_FLOAT32: OperandType
TENSOR_INT32: OperandType
TENSOR_QUANT8_ASYMM: OperandType
BOOL: OperandType
TENSOR_QUANT16_SYMM: OperandType
TENSOR_FLOAT16: OperandType
TENSOR_BOOL8: OperandType
FLOAT16: OperandType
TENSOR_QUANT8_SYMM_PER_CHANNEL: OperandType
TENSOR_QUANT16_ASYMM: OperandType
TENSOR_QUANT8_SYMM: OperandType
TENSOR_QUANT8_ASYMM_SIGNED: OperandType
SUBGRAPH: OperandType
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
ABS: OperationType
ARGMAX: OperationType
ARGMIN: OperationType
AXIS_ALIGNED_BBOX_TRANSFORM: OperationType
BIDIRECTIONAL_SEQUENCE_LSTM: OperationType
BIDIRECTIONAL_SEQUENCE_RNN: OperationType
BOX_WITH_NMS_LIMIT: OperationType
CAST: OperationType
CHANNEL_SHUFFLE: OperationType
DETECTION_POSTPROCESSING: OperationType
EQUAL: OperationType
EXP: OperationType
EXPAND_DIMS: OperationType
GATHER: OperationType
GENERATE_PROPOSALS: OperationType
GREATER: OperationType
GREATER_EQUAL: OperationType
GROUPED_CONV_2D: OperationType
HEATMAP_MAX_KEYPOINT: OperationType
INSTANCE_NORMALIZATION: OperationType
LESS: OperationType
LESS_EQUAL: OperationType
LOG: OperationType
LOGICAL_AND: OperationType
LOGICAL_NOT: OperationType
LOGICAL_OR: OperationType
LOG_SOFTMAX: OperationType
MAXIMUM: OperationType
MINIMUM: OperationType
NEG: OperationType
NOT_EQUAL: OperationType
PAD_V2: OperationType
POW: OperationType
PRELU: OperationType
QUANTIZE: OperationType
QUANTIZED_16BIT_LSTM: OperationType
RANDOM_MULTINOMIAL: OperationType
REDUCE_ALL: OperationType
REDUCE_ANY: OperationType
REDUCE_MAX: OperationType
REDUCE_MIN: OperationType
REDUCE_PROD: OperationType
REDUCE_SUM: OperationType
ROI_ALIGN: OperationType
ROI_POOLING: OperationType
RSQRT: OperationType
SELECT: OperationType
SIN: OperationType
SLICE: OperationType
SPLIT: OperationType
SQRT: OperationType
TILE: OperationType
TOPK_V2: OperationType
TRANSPOSE_CONV_2D: OperationType
UNIDIRECTIONAL_SEQUENCE_LSTM: OperationType
UNIDIRECTIONAL_SEQUENCE_RNN: OperationType
RESIZE_NEAREST_NEIGHBOR: OperationType
QUANTIZED_LSTM: OperationType
IF: OperationType
WHILE: OperationType
ELU: OperationType
HARD_SWISH: OperationType
FILL: OperationType
RANK: OperationType
BATCH_MATMUL: OperationType
PACK: OperationType
MIRROR_PAD: OperationType
REVERSE: OperationType

class Capabilities(_message.Message):
    __slots__ = ("relaxed_float32_to_float16_performance_scalar", "relaxed_float32_to_float16_performance_tensor", "operand_performance", "if_performance", "while_performance")
    RELAXED_FLOAT32_TO_FLOAT16_PERFORMANCE_SCALAR_FIELD_NUMBER: _ClassVar[int]
    RELAXED_FLOAT32_TO_FLOAT16_PERFORMANCE_TENSOR_FIELD_NUMBER: _ClassVar[int]
    OPERAND_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    IF_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    WHILE_PERFORMANCE_FIELD_NUMBER: _ClassVar[int]
    relaxed_float32_to_float16_performance_scalar: _types_pb2.PerformanceInfo
    relaxed_float32_to_float16_performance_tensor: _types_pb2.PerformanceInfo
    operand_performance: _containers.RepeatedCompositeFieldContainer[OperandPerformance]
    if_performance: _types_pb2.PerformanceInfo
    while_performance: _types_pb2.PerformanceInfo
    def __init__(self, relaxed_float32_to_float16_performance_scalar: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ..., relaxed_float32_to_float16_performance_tensor: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ..., operand_performance: _Optional[_Iterable[_Union[OperandPerformance, _Mapping]]] = ..., if_performance: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ..., while_performance: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ...) -> None: ...

class OperandPerformance(_message.Message):
    __slots__ = ("type", "info")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    INFO_FIELD_NUMBER: _ClassVar[int]
    type: OperandType
    info: _types_pb2.PerformanceInfo
    def __init__(self, type: _Optional[_Union[OperandType, str]] = ..., info: _Optional[_Union[_types_pb2.PerformanceInfo, _Mapping]] = ...) -> None: ...

class Extension(_message.Message):
    __slots__ = ("name", "operand_types")
    NAME_FIELD_NUMBER: _ClassVar[int]
    OPERAND_TYPES_FIELD_NUMBER: _ClassVar[int]
    name: str
    operand_types: _containers.RepeatedCompositeFieldContainer[ExtensionOperandTypeInformation]
    def __init__(self, name: _Optional[str] = ..., operand_types: _Optional[_Iterable[_Union[ExtensionOperandTypeInformation, _Mapping]]] = ...) -> None: ...

class ExtensionOperandTypeInformation(_message.Message):
    __slots__ = ("type", "is_tensor", "byte_size")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    IS_TENSOR_FIELD_NUMBER: _ClassVar[int]
    BYTE_SIZE_FIELD_NUMBER: _ClassVar[int]
    type: int
    is_tensor: bool
    byte_size: int
    def __init__(self, type: _Optional[int] = ..., is_tensor: bool = ..., byte_size: _Optional[int] = ...) -> None: ...

class DataLocation(_message.Message):
    __slots__ = ("pool_index", "offset", "length", "padding")
    POOL_INDEX_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    pool_index: int
    offset: int
    length: int
    padding: int
    def __init__(self, pool_index: _Optional[int] = ..., offset: _Optional[int] = ..., length: _Optional[int] = ..., padding: _Optional[int] = ...) -> None: ...

class SymmPerChannelQuantParams(_message.Message):
    __slots__ = ("scales", "channel_dim")
    SCALES_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_DIM_FIELD_NUMBER: _ClassVar[int]
    scales: _containers.RepeatedScalarFieldContainer[float]
    channel_dim: int
    def __init__(self, scales: _Optional[_Iterable[float]] = ..., channel_dim: _Optional[int] = ...) -> None: ...

class Operand(_message.Message):
    __slots__ = ("type", "dimensions", "scale", "zero_point", "lifetime", "location", "channel_quant", "extension")
    class OperandLifeTime(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        TEMPORARY_VARIABLE: _ClassVar[Operand.OperandLifeTime]
        SUBGRAPH_INPUT: _ClassVar[Operand.OperandLifeTime]
        SUBGRAPH_OUTPUT: _ClassVar[Operand.OperandLifeTime]
        CONSTANT_COPY: _ClassVar[Operand.OperandLifeTime]
        CONSTANT_POOL: _ClassVar[Operand.OperandLifeTime]
        NO_VALUE: _ClassVar[Operand.OperandLifeTime]
        SUBGRAPH: _ClassVar[Operand.OperandLifeTime]
    TEMPORARY_VARIABLE: Operand.OperandLifeTime
    SUBGRAPH_INPUT: Operand.OperandLifeTime
    SUBGRAPH_OUTPUT: Operand.OperandLifeTime
    CONSTANT_COPY: Operand.OperandLifeTime
    CONSTANT_POOL: Operand.OperandLifeTime
    NO_VALUE: Operand.OperandLifeTime
    SUBGRAPH: Operand.OperandLifeTime
    TYPE_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    LIFETIME_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    CHANNEL_QUANT_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_FIELD_NUMBER: _ClassVar[int]
    type: OperandType
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    scale: float
    zero_point: int
    lifetime: Operand.OperandLifeTime
    location: DataLocation
    channel_quant: SymmPerChannelQuantParams
    extension: bytes
    def __init__(self, type: _Optional[_Union[OperandType, str]] = ..., dimensions: _Optional[_Iterable[int]] = ..., scale: _Optional[float] = ..., zero_point: _Optional[int] = ..., lifetime: _Optional[_Union[Operand.OperandLifeTime, str]] = ..., location: _Optional[_Union[DataLocation, _Mapping]] = ..., channel_quant: _Optional[_Union[SymmPerChannelQuantParams, _Mapping]] = ..., extension: _Optional[bytes] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ("type", "inputs", "outputs")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    type: OperationType
    inputs: _containers.RepeatedScalarFieldContainer[int]
    outputs: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, type: _Optional[_Union[OperationType, str]] = ..., inputs: _Optional[_Iterable[int]] = ..., outputs: _Optional[_Iterable[int]] = ...) -> None: ...

class Subgraph(_message.Message):
    __slots__ = ("operands", "operations", "input_indexes", "output_indexes")
    OPERANDS_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    INPUT_INDEXES_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_INDEXES_FIELD_NUMBER: _ClassVar[int]
    operands: _containers.RepeatedCompositeFieldContainer[Operand]
    operations: _containers.RepeatedCompositeFieldContainer[Operation]
    input_indexes: _containers.RepeatedScalarFieldContainer[int]
    output_indexes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, operands: _Optional[_Iterable[_Union[Operand, _Mapping]]] = ..., operations: _Optional[_Iterable[_Union[Operation, _Mapping]]] = ..., input_indexes: _Optional[_Iterable[int]] = ..., output_indexes: _Optional[_Iterable[int]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ("main", "referenced", "operand_values", "pools", "relax_computation_float32_to_float16", "extension_name_to_prefix")
    MAIN_FIELD_NUMBER: _ClassVar[int]
    REFERENCED_FIELD_NUMBER: _ClassVar[int]
    OPERAND_VALUES_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    RELAX_COMPUTATION_FLOAT32_TO_FLOAT16_FIELD_NUMBER: _ClassVar[int]
    EXTENSION_NAME_TO_PREFIX_FIELD_NUMBER: _ClassVar[int]
    main: Subgraph
    referenced: _containers.RepeatedCompositeFieldContainer[Subgraph]
    operand_values: bytes
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    relax_computation_float32_to_float16: bool
    extension_name_to_prefix: _containers.RepeatedCompositeFieldContainer[_types_pb2_1.ExtensionNameAndPrefix]
    def __init__(self, main: _Optional[_Union[Subgraph, _Mapping]] = ..., referenced: _Optional[_Iterable[_Union[Subgraph, _Mapping]]] = ..., operand_values: _Optional[bytes] = ..., pools: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ..., relax_computation_float32_to_float16: bool = ..., extension_name_to_prefix: _Optional[_Iterable[_Union[_types_pb2_1.ExtensionNameAndPrefix, _Mapping]]] = ...) -> None: ...

class RequestArgument(_message.Message):
    __slots__ = ("has_no_value", "location", "dimensions")
    HAS_NO_VALUE_FIELD_NUMBER: _ClassVar[int]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    has_no_value: bool
    location: DataLocation
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, has_no_value: bool = ..., location: _Optional[_Union[DataLocation, _Mapping]] = ..., dimensions: _Optional[_Iterable[int]] = ...) -> None: ...

class RequestMemoryPool(_message.Message):
    __slots__ = ("data", "size", "pool_id", "token")
    DATA_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    POOL_ID_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    size: int
    pool_id: str
    token: int
    def __init__(self, data: _Optional[bytes] = ..., size: _Optional[int] = ..., pool_id: _Optional[str] = ..., token: _Optional[int] = ...) -> None: ...

class Request(_message.Message):
    __slots__ = ("inputs", "outputs", "pools")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[RequestArgument]
    outputs: _containers.RepeatedCompositeFieldContainer[RequestArgument]
    pools: _containers.RepeatedCompositeFieldContainer[RequestMemoryPool]
    def __init__(self, inputs: _Optional[_Iterable[_Union[RequestArgument, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[RequestArgument, _Mapping]]] = ..., pools: _Optional[_Iterable[_Union[RequestMemoryPool, _Mapping]]] = ...) -> None: ...

class OutputShape(_message.Message):
    __slots__ = ("dimensions", "is_sufficient")
    DIMENSIONS_FIELD_NUMBER: _ClassVar[int]
    IS_SUFFICIENT_FIELD_NUMBER: _ClassVar[int]
    dimensions: _containers.RepeatedScalarFieldContainer[int]
    is_sufficient: bool
    def __init__(self, dimensions: _Optional[_Iterable[int]] = ..., is_sufficient: bool = ...) -> None: ...

class Timing(_message.Message):
    __slots__ = ("time_on_device_ns", "time_in_driver_ns")
    TIME_ON_DEVICE_NS_FIELD_NUMBER: _ClassVar[int]
    TIME_IN_DRIVER_NS_FIELD_NUMBER: _ClassVar[int]
    time_on_device_ns: int
    time_in_driver_ns: int
    def __init__(self, time_on_device_ns: _Optional[int] = ..., time_in_driver_ns: _Optional[int] = ...) -> None: ...

class TokenValuePair(_message.Message):
    __slots__ = ("token", "value")
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    token: int
    value: bytes
    def __init__(self, token: _Optional[int] = ..., value: _Optional[bytes] = ...) -> None: ...
