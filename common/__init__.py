"""What every HAL version shares: the canonical model, operations, validation and the runtime.

It knows no protobuf and no version package. The names here are what drivers and extensions use.
"""

from nnhal.common.model.budget import current_budget
from nnhal.common.model.capabilities import WORST_PERFORMANCE, Capabilities, PerformanceInfo
from nnhal.common.model.enums import (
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
from nnhal.common.model.errors import (
    DeviceUnavailable,
    GeneralFailure,
    HalError,
    InvalidArgument,
    InvalidModel,
    InvalidRequest,
    MissedDeadline,
    MissedDeadlinePersistent,
    MissedDeadlineTransient,
    OutputInsufficientSize,
    ResourceExhausted,
    ResourceExhaustedPersistent,
    ResourceExhaustedTransient,
)
from nnhal.common.model.graph import (
    ChannelQuant,
    ExtensionOperandType,
    ExtensionOperationType,
    Model,
    Operand,
    Operation,
)
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import NotKnownYet, Tensor
from nnhal.common.operations.extension import Extension
from nnhal.common.operations.op import Op, require
from nnhal.common.runtime.driver import Driver, Executable
from nnhal.common.runtime.executor import Executor
from nnhal.common.support.errors import (
    BadFile,
    BadInput,
    CallTimeout,
    NnhalError,
    NoLocalBurst,
    ProtocolError,
    TransportError,
    Unreachable,
)
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import Node, ValidModel

__all__ = [
    "WORST_PERFORMANCE",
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
