"""The HAL type that carries each TFLite tensor. Only this file knows that int8 may be shifted."""

from typing import Any

import numpy as np

from nnhal.client.builder import Spec
from nnhal.client.builder.operands import operand_type
from nnhal.client.tflite.graph import Tensor
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array

_SHIFT = 128
CARRIED = ("FLOAT32", "FLOAT16", "INT32", "INT64", "BOOL", "UINT8", "INT8", "INT16")


def is_shifted(tensor: Tensor, version: Version) -> bool:
    """Whether `tensor` travels as uint8, with 128 added to its values and its zero point."""
    return tensor.dtype == np.int8 and version < Version.V1_3


def carrier_of(tensor: Tensor, version: Version) -> Spec:
    """The type and quantization of the operand for a tensor that has at most one scale."""
    shifted = is_shifted(tensor, version)
    kind = operand_type(np.uint8 if shifted else tensor.dtype, per_channel=False)
    if not kind.is_quantized:
        return Spec(0.0, 0, kind)
    scale, zero_point = tensor.quantization
    return Spec(scale, zero_point + _SHIFT * shifted, kind)


def recast(values: Array, dtype: Any) -> Array:
    """`values` as `dtype`. Between int8 and uint8 they move by 128, keeping their real values."""
    if {values.dtype, np.dtype(dtype)} == {np.dtype(np.int8), np.dtype(np.uint8)}:
        moved: Array = np.asarray(values.view(np.uint8) ^ np.uint8(_SHIFT)).view(dtype)
        return moved
    return values.astype(dtype, copy=False)
