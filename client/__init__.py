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
from nnhal.client.device import Device, connect
from nnhal.client.prepared import Outputs, PreparedModel
from nnhal.common.info import DeviceInfo, ExtensionInfo
from nnhal.common.replies import CompilationCache, Mode, Timing

__all__ = [
    "BuilderError",
    "BuiltOperation",
    "Case",
    "CompilationCache",
    "Device",
    "DeviceInfo",
    "Expected",
    "ExtensionInfo",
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
