from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_2.stubs import types_pb2 as _types_pb2_1
from nnhal.hal_v1_3.stubs import types_pb2 as _types_pb2_1_1
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FenceState(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
    ACTIVE: _ClassVar[FenceState]
    SIGNALED: _ClassVar[FenceState]
    ERROR: _ClassVar[FenceState]
ACTIVE: FenceState
SIGNALED: FenceState
ERROR: FenceState

class CreateFenceReply(_message.Message):
    __slots__ = ("status", "message", "fence_id")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FENCE_ID_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1.ErrorStatus
    message: str
    fence_id: str
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., fence_id: _Optional[str] = ...) -> None: ...

class SignalFenceRequest(_message.Message):
    __slots__ = ("fence_id", "error")
    FENCE_ID_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    fence_id: str
    error: bool
    def __init__(self, fence_id: _Optional[str] = ..., error: bool = ...) -> None: ...

class WaitFenceRequest(_message.Message):
    __slots__ = ("fence_id", "timeout")
    FENCE_ID_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    fence_id: str
    timeout: int
    def __init__(self, fence_id: _Optional[str] = ..., timeout: _Optional[int] = ...) -> None: ...

class WaitFenceReply(_message.Message):
    __slots__ = ("status", "message", "state")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1.ErrorStatus
    message: str
    state: FenceState
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., state: _Optional[_Union[FenceState, str]] = ...) -> None: ...

class GetExecutionInfoRequest(_message.Message):
    __slots__ = ("callback_id",)
    CALLBACK_ID_FIELD_NUMBER: _ClassVar[int]
    callback_id: str
    def __init__(self, callback_id: _Optional[str] = ...) -> None: ...

class ExecutionInfo(_message.Message):
    __slots__ = ("status", "message", "pools", "timing_launched", "timing_fenced")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    TIMING_LAUNCHED_FIELD_NUMBER: _ClassVar[int]
    TIMING_FENCED_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2_1_1.ErrorStatus
    message: str
    pools: _containers.RepeatedCompositeFieldContainer[_types_pb2.WrittenPool]
    timing_launched: _types_pb2_1.Timing
    timing_fenced: _types_pb2_1.Timing
    def __init__(self, status: _Optional[_Union[_types_pb2_1_1.ErrorStatus, str]] = ..., message: _Optional[str] = ..., pools: _Optional[_Iterable[_Union[_types_pb2.WrittenPool, _Mapping]]] = ..., timing_launched: _Optional[_Union[_types_pb2_1.Timing, _Mapping]] = ..., timing_fenced: _Optional[_Union[_types_pb2_1.Timing, _Mapping]] = ...) -> None: ...
