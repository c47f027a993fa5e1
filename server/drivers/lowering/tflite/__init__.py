"""Lowers HAL models to .tflite files, for any runtime that reads them."""

from nnhal.server.drivers.lowering.tflite.executable import (
    UNSUPPORTED_TYPES,
    Program,
    TfliteExecutable,
    why_unsupported,
)
from nnhal.server.drivers.lowering.tflite.file import TfliteFile

__all__ = ["UNSUPPORTED_TYPES", "Program", "TfliteExecutable", "TfliteFile", "why_unsupported"]
