"""Lowers HAL models to graphs of TFLite operators, and writes those as .tflite files."""

from nnhal.server.drivers.lowering.tflite.executable import (
    UNSUPPORTED_TYPES,
    TfliteExecutable,
    lower_alone,
    why_unsupported,
)
from nnhal.server.drivers.lowering.tflite.file import TfliteFile
from nnhal.server.drivers.lowering.tflite.graph import Dialect, Operator, Value

__all__ = [
    "UNSUPPORTED_TYPES",
    "Dialect",
    "Operator",
    "TfliteExecutable",
    "TfliteFile",
    "Value",
    "lower_alone",
    "why_unsupported",
]
