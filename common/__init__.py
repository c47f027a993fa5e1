"""What every HAL version shares: the canonical model, operations, validation and the executor.

It knows no protobuf and no version package. The names here are what drivers and extensions use.
"""

from nnhal.common.budget import current_budget
from nnhal.common.driver import Capabilities, Driver, Executable, PerformanceInfo
from nnhal.common.enums import (
    DeviceStatus,
    DeviceType,
    ErrorStatus,
    ExecutionPreference,
    FusedActivationFunc,
    OperandLifeTime,
    OperandType,
    PaddingCode,
    Priority,
    RecurrentActivation,
    Version,
)
from nnhal.common.errors import (
    BadFile,
    BadInput,
    CallTimeout,
    DeviceUnavailable,
    GeneralFailure,
    HalError,
    InvalidArgument,
    InvalidModel,
    InvalidRequest,
    MissedDeadline,
    MissedDeadlinePersistent,
    MissedDeadlineTransient,
    NnhalError,
    NoLocalBurst,
    OutputInsufficientSize,
    ProtocolError,
    ResourceExhausted,
    ResourceExhaustedPersistent,
    ResourceExhaustedTransient,
    TransportError,
    Unreachable,
)
from nnhal.common.executor import Executor
from nnhal.common.extension import Extension
from nnhal.common.model import (
    ChannelQuant,
    ExtensionOperandType,
    ExtensionOperationType,
    Model,
    Operand,
    Operation,
)
from nnhal.common.node import Node
from nnhal.common.op import Op, require
from nnhal.common.operation_type import OperationType
from nnhal.common.tensor import NotKnownYet, Tensor
from nnhal.common.validation import ValidModel, validate_model

__all__ = [
    "BadFile",
    "BadInput",
    "CallTimeout",
    "Capabilities",
    "ChannelQuant",
    "DeviceStatus",
    "DeviceType",
    "DeviceUnavailable",
    "Driver",
    "ErrorStatus",
    "Executable",
    "ExecutionPreference",
    "Executor",
    "Extension",
    "ExtensionOperandType",
    "ExtensionOperationType",
    "FusedActivationFunc",
    "GeneralFailure",
    "HalError",
    "InvalidArgument",
    "InvalidModel",
    "InvalidRequest",
    "MissedDeadline",
    "MissedDeadlinePersistent",
    "MissedDeadlineTransient",
    "Model",
    "NnhalError",
    "NoLocalBurst",
    "Node",
    "NotKnownYet",
    "Op",
    "Operand",
    "OperandLifeTime",
    "OperandType",
    "Operation",
    "OperationType",
    "OutputInsufficientSize",
    "PaddingCode",
    "PerformanceInfo",
    "Priority",
    "ProtocolError",
    "RecurrentActivation",
    "ResourceExhausted",
    "ResourceExhaustedPersistent",
    "ResourceExhaustedTransient",
    "Tensor",
    "TransportError",
    "Unreachable",
    "ValidModel",
    "Version",
    "current_budget",
    "require",
    "validate_model",
]
