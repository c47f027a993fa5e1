"""The client library: build a model, connect to a device, and run it. See docs/library.md."""

from nnhal.client.builder import (
    BuilderError,
    BuiltOperation,
    InvalidParameter,
    ModelBuilder,
    OperationForbidden,
    Spec,
    Value,
)
from nnhal.client.cases import Case, Expected, Tolerance, load_cases, save_cases
from nnhal.client.library.bursts import Burst
from nnhal.client.library.device import Device, connect
from nnhal.client.library.device_buffer import DeviceBuffer
from nnhal.client.library.fences import Fence, FencedExecution
from nnhal.client.library.layout import Outputs
from nnhal.client.library.prepared import PreparedModel
from nnhal.client.library.reusable import ReusableExecution
from nnhal.common.model.enums import FenceState
from nnhal.common.model.info import DeviceInfo, ExtensionInfo
from nnhal.common.model.replies import CompilationCache, Mode, Timing
from nnhal.common.support.credentials import Credentials

__all__ = [
    "BuilderError",
    "BuiltOperation",
    "Burst",
    "Case",
    "CompilationCache",
    "Credentials",
    "Device",
    "DeviceBuffer",
    "DeviceInfo",
    "Expected",
    "ExtensionInfo",
    "Fence",
    "FenceState",
    "FencedExecution",
    "InvalidParameter",
    "Mode",
    "ModelBuilder",
    "OperationForbidden",
    "Outputs",
    "PreparedModel",
    "ReusableExecution",
    "Spec",
    "Timing",
    "Tolerance",
    "Value",
    "connect",
    "load_cases",
    "save_cases",
]
