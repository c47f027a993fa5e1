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
from nnhal.client.bursts import Burst
from nnhal.client.cases import Case, Expected, Tolerance, load_cases, save_cases
from nnhal.client.device import Device, connect
from nnhal.client.device_buffer import DeviceBuffer
from nnhal.client.fences import Fence, FencedExecution
from nnhal.client.prepared import PreparedModel
from nnhal.client.staging import Outputs
from nnhal.common.credentials import Credentials
from nnhal.common.fence import FenceState
from nnhal.common.info import DeviceInfo, ExtensionInfo
from nnhal.common.replies import CompilationCache, Mode, Timing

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
    "Spec",
    "Timing",
    "Tolerance",
    "Value",
    "connect",
    "load_cases",
    "save_cases",
]
