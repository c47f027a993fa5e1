"""Signed 8-bit quantization, which is the unsigned kind with values and zeroPoint 128 lower."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from nnhal.common.model.enums import OperandType
from nnhal.common.model.graph import Array, Operand
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.signature import Q8, V1_3, Quant, Types, fixed

Q8_SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED
SIGNED = Types(V1_3, T=Q8_SIGNED)


def fixed_or_signed(scale: float, zero_point: int) -> Quant:
    """Requires a fixed quantization, whose zeroPoint is 128 lower if x is signed."""
    unsigned, signed = fixed(scale, zero_point), fixed(scale, zero_point - 128)

    def of(operands: Mapping[str, Operand]) -> tuple[float, int] | None:
        return (signed if operands["x"].type is Q8_SIGNED else unsigned).of(operands)

    return Quant(f"{unsigned.text} ({zero_point - 128} if signed)", of)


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
