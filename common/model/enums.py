"""The HAL's enums, with the HAL's numbers."""

import functools
from enum import IntEnum
from typing import Any

import numpy as np


class Version(IntEnum):
    """A HAL version. Later versions compare greater, and `str` gives "1.2" or "aidl2"."""

    V1_0 = 10
    V1_1 = 11
    V1_2 = 12
    V1_3 = 13
    AIDL1 = 21
    AIDL2 = 22
    AIDL3 = 23
    AIDL4 = 24

    def __str__(self) -> str:
        return self.name.lower() if self.aidl else f"{self // 10}.{self % 10}"

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)

    @property
    def aidl(self) -> int:
        """What getInterfaceVersion answers: 1 to 4, or 0 for a HIDL version, which lacks it."""
        return max(0, self - Version.AIDL1 + 1)

    @property
    def package(self) -> str:
        """The name of the folders with this version's protos and suite, such as "v1_2"."""
        return "aidl" if self.aidl else self.name.lower()

    @property
    def feature_level(self) -> int:
        """Android's code for the NNAPI feature level that brought this version."""
        return _FEATURE_LEVELS[self]

    @classmethod
    def parse(cls, text: "str | Version") -> "Version":
        """Reads "1.2" or "aidl2". Raises ValueError for anything that is not a HAL version."""
        for version in cls:
            if str(version) == str(text):
                return version
        raise ValueError(f"{text!r} is not a HAL version; use {', '.join(map(str, cls))}")


_FEATURE_LEVELS = dict(zip(Version, (27, 28, 29, 30, 31, 1000006, 1000007, 1000008), strict=True))


class OperandType(IntEnum):
    """An operand type of the base HAL."""

    FLOAT32 = 0
    INT32 = 1
    UINT32 = 2
    TENSOR_FLOAT32 = 3
    TENSOR_INT32 = 4
    TENSOR_QUANT8_ASYMM = 5
    BOOL = 6
    TENSOR_QUANT16_SYMM = 7
    TENSOR_FLOAT16 = 8
    TENSOR_BOOL8 = 9
    FLOAT16 = 10
    TENSOR_QUANT8_SYMM_PER_CHANNEL = 11
    TENSOR_QUANT16_ASYMM = 12
    TENSOR_QUANT8_SYMM = 13
    TENSOR_QUANT8_ASYMM_SIGNED = 14
    SUBGRAPH = 15
    OEM = 10000
    TENSOR_OEM_BYTE = 10001

    def __init__(self, code: int) -> None:
        self.is_tensor = self._name_.startswith("TENSOR")
        self.is_quantized = "QUANT" in self._name_

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        """How one element is stored."""
        return _DTYPES[self]

    @functools.cached_property
    def since(self) -> Version:
        """The first version whose enum has this type."""
        if self <= OperandType.TENSOR_QUANT8_ASYMM or self >= OperandType.OEM:
            return Version.V1_0
        return Version.V1_2 if self <= OperandType.TENSOR_QUANT8_SYMM else Version.V1_3


_DTYPES: dict[OperandType, np.dtype[Any]] = {
    OperandType.FLOAT32: np.dtype("<f4"),
    OperandType.INT32: np.dtype("<i4"),
    OperandType.UINT32: np.dtype("<u4"),
    OperandType.TENSOR_FLOAT32: np.dtype("<f4"),
    OperandType.TENSOR_INT32: np.dtype("<i4"),
    OperandType.TENSOR_QUANT8_ASYMM: np.dtype("u1"),
    OperandType.BOOL: np.dtype("?"),
    OperandType.TENSOR_QUANT16_SYMM: np.dtype("<i2"),
    OperandType.TENSOR_FLOAT16: np.dtype("<f2"),
    OperandType.TENSOR_BOOL8: np.dtype("?"),
    OperandType.FLOAT16: np.dtype("<f2"),
    OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL: np.dtype("i1"),
    OperandType.TENSOR_QUANT16_ASYMM: np.dtype("<u2"),
    OperandType.TENSOR_QUANT8_SYMM: np.dtype("i1"),
    OperandType.TENSOR_QUANT8_ASYMM_SIGNED: np.dtype("i1"),
    OperandType.SUBGRAPH: np.dtype("<u4"),
    OperandType.OEM: np.dtype("u1"),
    OperandType.TENSOR_OEM_BYTE: np.dtype("u1"),
}


class OperandLifeTime(IntEnum):
    """Where an operand's value comes from."""

    TEMPORARY_VARIABLE = 0
    MODEL_INPUT = 1
    MODEL_OUTPUT = 2
    CONSTANT_COPY = 3
    CONSTANT_REFERENCE = 4
    NO_VALUE = 5
    SUBGRAPH = 6

    @functools.cached_property
    def is_constant(self) -> bool:
        """Whether the model holds the value."""
        return self in (OperandLifeTime.CONSTANT_COPY, OperandLifeTime.CONSTANT_REFERENCE)

    @functools.cached_property
    def is_computed(self) -> bool:
        """Whether an operation writes the value."""
        return self in (OperandLifeTime.TEMPORARY_VARIABLE, OperandLifeTime.MODEL_OUTPUT)


class ErrorStatus(IntEnum):
    """The result of a HAL call."""

    NONE = 0
    DEVICE_UNAVAILABLE = 1
    GENERAL_FAILURE = 2
    OUTPUT_INSUFFICIENT_SIZE = 3
    INVALID_ARGUMENT = 4
    MISSED_DEADLINE_TRANSIENT = 5
    MISSED_DEADLINE_PERSISTENT = 6
    RESOURCE_EXHAUSTED_TRANSIENT = 7
    RESOURCE_EXHAUSTED_PERSISTENT = 8

    def for_version(self, version: Version) -> "ErrorStatus":
        """Returns this status, or GENERAL_FAILURE if `version` does not have it."""
        is_new = self > ErrorStatus.INVALID_ARGUMENT
        return ErrorStatus.GENERAL_FAILURE if is_new and version < Version.V1_3 else self


class DeviceStatus(IntEnum):
    """What getStatus answers."""

    AVAILABLE = 0
    BUSY = 1
    OFFLINE = 2
    UNKNOWN = 3


class DeviceType(IntEnum):
    """What getType answers."""

    OTHER = 1
    CPU = 2
    GPU = 3
    ACCELERATOR = 4


class ExecutionPreference(IntEnum):
    """What a preparation should optimise for."""

    LOW_POWER = 0
    FAST_SINGLE_ANSWER = 1
    SUSTAINED_SPEED = 2


class Priority(IntEnum):
    """How a model ranks among those of the same client."""

    LOW = 0
    MEDIUM = 1
    HIGH = 2


class FusedActivationFunc(IntEnum):
    """The activation that an operation applies to its result."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3


class RecurrentActivation(IntEnum):
    """The wider activation codes of the recurrent operations."""

    NONE = 0
    RELU = 1
    RELU1 = 2
    RELU6 = 3
    TANH = 4
    SIGMOID = 6


class PaddingCode(IntEnum):
    """An implicit padding scheme."""

    NONE = 0
    SAME = 1
    VALID = 2


class FenceState(IntEnum):
    """The state of a fence. It leaves ACTIVE once, and then never changes."""

    ACTIVE = 0
    SIGNALED = 1
    ERROR = 2
