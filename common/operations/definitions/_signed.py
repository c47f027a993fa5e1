"""Signed 8-bit quantization, which is the unsigned kind with values and zeroPoint 128 lower."""

from dataclasses import replace

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.aliases import Q8, Q8_SIGNED, V1_3
from nnhal.common.operations.signature import Types

SIGNED = Types(V1_3, T=Q8_SIGNED)


def as_unsigned(x: Tensor) -> Tensor:
    """Returns a signed tensor as the unsigned one with the same real values, and others as is.

    It serves arithmetic whose rounding depends on the sign.
    """
    if x.type is not Q8_SIGNED:
        return x
    operand = replace(x.operand, type=Q8, zero_point=x.zero_point + 128)
    data = x.data.view(np.uint8) ^ np.uint8(128) if x.has_data else None
    return Tensor(x.index, operand, x.known_shape, data)


def from_unsigned(values: Array, output: Tensor) -> Array:
    """Shifts unsigned `values` down by 128 if `output` is signed."""
    return (values ^ np.uint8(128)).view(np.int8) if output.type is Q8_SIGNED else values
