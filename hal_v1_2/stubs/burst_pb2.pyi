from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BurstClientMessage(_message.Message):
    __slots__ = ("configure", "execute", "memories", "free_memory", "attach")
    CONFIGURE_FIELD_NUMBER: _ClassVar[int]
    EXECUTE_FIELD_NUMBER: _ClassVar[int]
    MEMORIES_FIELD_NUMBER: _ClassVar[int]
    FREE_MEMORY_FIELD_NUMBER: _ClassVar[int]
    ATTACH_FIELD_NUMBER: _ClassVar[int]
    configure: BurstConfiguration
    execute: BurstRequest
    memories: BurstMemories
    free_memory: int
    attach: bool
    def __init__(self, configure: _Optional[_Union[BurstConfiguration, _Mapping]] = ..., execute: _Optional[_Union[BurstRequest, _Mapping]] = ..., memories: _Optional[_Union[BurstMemories, _Mapping]] = ..., free_memory: _Optional[int] = ..., attach: bool = ...) -> None: ...

class BurstDeviceMessage(_message.Message):
    __slots__ = ("configured", "get_memories", "result", "offer")
    CONFIGURED_FIELD_NUMBER: _ClassVar[int]
    GET_MEMORIES_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    OFFER_FIELD_NUMBER: _ClassVar[int]
    configured: _types_pb2.Status
    get_memories: BurstSlots
    result: _types_pb2_1.ExecutionResult
    offer: LocalBurstOffer
    def __init__(self, configured: _Optional[_Union[_types_pb2.Status, _Mapping]] = ..., get_memories: _Optional[_Union[BurstSlots, _Mapping]] = ..., result: _Optional[_Union[_types_pb2_1.ExecutionResult, _Mapping]] = ..., offer: _Optional[_Union[LocalBurstOffer, _Mapping]] = ...) -> None: ...

class BurstConfiguration(_message.Message):
    __slots__ = ("prepared_model_id", "local")
    PREPARED_MODEL_ID_FIELD_NUMBER: _ClassVar[int]
    LOCAL_FIELD_NUMBER: _ClassVar[int]
    prepared_model_id: str
    local: bool
    def __init__(self, prepared_model_id: _Optional[str] = ..., local: bool = ...) -> None: ...

class LocalBurstOffer(_message.Message):
    __slots__ = ("boot_id", "name", "key")
    BOOT_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    KEY_FIELD_NUMBER: _ClassVar[int]
    boot_id: str
    name: str
    key: bytes
    def __init__(self, boot_id: _Optional[str] = ..., name: _Optional[str] = ..., key: _Optional[bytes] = ...) -> None: ...

class BurstRequest(_message.Message):
    __slots__ = ("inputs", "outputs", "slots", "measure", "writes")
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    WRITES_FIELD_NUMBER: _ClassVar[int]
    inputs: _containers.RepeatedCompositeFieldContainer[_types_pb2.RequestArgument]
    outputs: _containers.RepeatedCompositeFieldContainer[_types_pb2.RequestArgument]
    slots: _containers.RepeatedScalarFieldContainer[int]
    measure: _types_pb2_1.MeasureTiming
    writes: _containers.RepeatedCompositeFieldContainer[BurstWrite]
    def __init__(self, inputs: _Optional[_Iterable[_Union[_types_pb2.RequestArgument, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[_types_pb2.RequestArgument, _Mapping]]] = ..., slots: _Optional[_Iterable[int]] = ..., measure: _Optional[_Union[_types_pb2_1.MeasureTiming, str]] = ..., writes: _Optional[_Iterable[_Union[BurstWrite, _Mapping]]] = ...) -> None: ...

class BurstWrite(_message.Message):
    __slots__ = ("pool_index", "offset", "data")
    POOL_INDEX_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    pool_index: int
    offset: int
    data: bytes
    def __init__(self, pool_index: _Optional[int] = ..., offset: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class BurstSlots(_message.Message):
    __slots__ = ("slots",)
    SLOTS_FIELD_NUMBER: _ClassVar[int]
    slots: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, slots: _Optional[_Iterable[int]] = ...) -> None: ...

class BurstMemories(_message.Message):
    __slots__ = ("status", "memories")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MEMORIES_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    memories: _containers.RepeatedCompositeFieldContainer[_types_pb2.Memory]
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., memories: _Optional[_Iterable[_Union[_types_pb2.Memory, _Mapping]]] = ...) -> None: ...
