"""Writes a graph of TFLite operators as an ONNX file, with quantized ones in the QDQ form."""

from nnhal.server.drivers.lowering.onnx.operators import OPERATORS
from nnhal.server.drivers.lowering.onnx.writer import HEADER, Writer, library
from nnhal.server.drivers.lowering.tflite import TfliteFile

__all__ = ["HEADER", "library", "write"]


def write(file: TfliteFile) -> bytes:
    """Returns an ONNX model with the inputs and outputs of `file`, in order and by name."""
    writer = Writer(file)
    for operator in file.operators:
        OPERATORS[operator.name](writer, operator)
    return writer.finish()
