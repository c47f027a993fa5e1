from nnhal.hal_v1_0.stubs import device_pb2 as _device_pb2
from nnhal.hal_v1_0.stubs import types_pb2 as _types_pb2
from nnhal.hal_v1_1.stubs import types_pb2 as _types_pb2_1
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GetCapabilitiesReply(_message.Message):
    __slots__ = ("status", "message", "capabilities")
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    status: _types_pb2.ErrorStatus
    message: str
    capabilities: _types_pb2_1.Capabilities
    def __init__(self, status: _Optional[_Union[_types_pb2.ErrorStatus, str]] = ..., message: _Optional[str] = ..., capabilities: _Optional[_Union[_types_pb2_1.Capabilities, _Mapping]] = ...) -> None: ...

class GetSupportedOperationsRequest(_message.Message):
    __slots__ = ("model",)
    MODEL_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2_1.Model
    def __init__(self, model: _Optional[_Union[_types_pb2_1.Model, _Mapping]] = ...) -> None: ...

class PrepareModelRequest(_message.Message):
    __slots__ = ("model", "preference")
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PREFERENCE_FIELD_NUMBER: _ClassVar[int]
    model: _types_pb2_1.Model
    preference: _types_pb2_1.ExecutionPreference
    def __init__(self, model: _Optional[_Union[_types_pb2_1.Model, _Mapping]] = ..., preference: _Optional[_Union[_types_pb2_1.ExecutionPreference, str]] = ...) -> None: ...
