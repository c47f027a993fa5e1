"""The .tflite format, as far as the client and the xnnpack driver share it."""

from typing import Any

from nnhal.common.support.extras import need


def schema() -> Any:
    """The generated classes of the .tflite format."""
    return need("ai_edge_litert.schema_py_generated")
