"""Writing and reading the .tflite format. It needs LiteRT's schema, which is imported when used."""

from nnhal.common.flatbuffer.names import schema
from nnhal.common.flatbuffer.writer import TfliteWriter

__all__ = ["TfliteWriter", "schema"]
