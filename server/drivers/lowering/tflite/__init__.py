"""Lowers HAL models to .tflite files, for any runtime that reads them."""

from nnhal.server.drivers.lowering.tflite.executable import Program, TfliteExecutable
from nnhal.server.drivers.lowering.tflite.file import TfliteFile
from nnhal.server.drivers.lowering.tflite.support import UNSUPPORTED_TYPES, why_unsupported

__all__ = ["UNSUPPORTED_TYPES", "Program", "TfliteExecutable", "TfliteFile", "why_unsupported"]
