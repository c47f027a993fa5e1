"""The codes and structures in which the NDK differs from the HAL."""

import ctypes
from enum import IntEnum

from nnhal.common.model.enums import ErrorStatus, Priority

LIBRARY_NAME = "libneuralnetworks.so"
# The name of the CPU device that every runtime has.
REFERENCE_DEVICE = "nnapi-reference"
IMMEDIATELY_COPIED_BYTES = 128
PRIORITY_CODES = {Priority.LOW: 90, Priority.MEDIUM: 100, Priority.HIGH: 110}


class ResultCode(IntEnum):
    """What a function of the NDK returns."""

    NO_ERROR = 0
    OUT_OF_MEMORY = 1
    INCOMPLETE = 2
    UNEXPECTED_NULL = 3
    BAD_DATA = 4
    OP_FAILED = 5
    BAD_STATE = 6
    UNMAPPABLE = 7
    OUTPUT_INSUFFICIENT_SIZE = 8
    UNAVAILABLE_DEVICE = 9
    MISSED_DEADLINE_TRANSIENT = 10
    MISSED_DEADLINE_PERSISTENT = 11
    RESOURCE_EXHAUSTED_TRANSIENT = 12
    RESOURCE_EXHAUSTED_PERSISTENT = 13
    DEAD_OBJECT = 14


_RENAMED = {
    ErrorStatus.NONE: "NO_ERROR",
    ErrorStatus.DEVICE_UNAVAILABLE: "UNAVAILABLE_DEVICE",
    ErrorStatus.GENERAL_FAILURE: "OP_FAILED",
    ErrorStatus.INVALID_ARGUMENT: "BAD_DATA",
}
RESULT_OF_STATUS = {each: ResultCode[_RENAMED.get(each, each.name)] for each in ErrorStatus}


class DurationCode(IntEnum):
    """Which time of an execution getDuration gives."""

    DURATION_ON_HARDWARE = 0
    DURATION_IN_DRIVER = 1
    FENCED_DURATION_ON_HARDWARE = 2
    FENCED_DURATION_IN_DRIVER = 3


class OperandTypeStruct(ctypes.Structure):
    """ANeuralNetworksOperandType."""

    _fields_ = (
        ("type", ctypes.c_int32),
        ("dimensionCount", ctypes.c_uint32),
        ("dimensions", ctypes.POINTER(ctypes.c_uint32)),
        ("scale", ctypes.c_float),
        ("zeroPoint", ctypes.c_int32),
    )


class ChannelQuantStruct(ctypes.Structure):
    """ANeuralNetworksSymmPerChannelQuantParams."""

    _fields_ = (
        ("channelDim", ctypes.c_uint32),
        ("scaleCount", ctypes.c_uint32),
        ("scales", ctypes.POINTER(ctypes.c_float)),
    )
