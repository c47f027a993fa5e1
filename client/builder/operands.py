"""Declaring inputs and constants from numpy's terms."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.common.enums import OperandLifeTime, OperandType
from nnhal.common.model import AnyOperandType, Array, ChannelQuant, Operand, Shape
from nnhal.common.quantization import as_float32

# Android's runtime copies constants up to this size, and puts larger ones in a pool.
_COPY_BYTES = 128
_TENSOR_TYPES = {
    "float64": OperandType.TENSOR_FLOAT32,
    "float32": OperandType.TENSOR_FLOAT32,
    "float16": OperandType.TENSOR_FLOAT16,
    "int64": OperandType.TENSOR_INT32,
    "int32": OperandType.TENSOR_INT32,
    "bool": OperandType.TENSOR_BOOL8,
    "uint8": OperandType.TENSOR_QUANT8_ASYMM,
    "int8": OperandType.TENSOR_QUANT8_ASYMM_SIGNED,
    "uint16": OperandType.TENSOR_QUANT16_ASYMM,
    "int16": OperandType.TENSOR_QUANT16_SYMM,
}


def operand_type(kind: Any, per_channel: bool) -> AnyOperandType:
    """`kind` itself, or the tensor type that a numpy dtype usually means. Raises ValueError."""
    if isinstance(kind, AnyOperandType):
        return kind
    if per_channel:
        return OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
    try:
        return _TENSOR_TYPES[np.dtype(kind).name]
    except (TypeError, KeyError):
        raise ValueError(f"has type {kind!s}, for which the HAL has no tensor") from None


def dimensions_of(shape: Sequence[int | None] | None) -> Shape:
    """A shape with None for what is unknown, as the HAL writes it. Raises ValueError."""
    if shape is None:
        return ()
    if not isinstance(shape, Sequence) or not all(
        extent is None or (isinstance(extent, int | np.integer) and extent >= 0) for extent in shape
    ):
        raise ValueError(f"has shape {shape!r}; each extent must be a size, or None if unknown")
    return tuple(int(extent or 0) for extent in shape)


def quantized(operand: Operand, scale: Any, zero_point: Any, channel_dim: int | None) -> Operand:
    """`operand` with one scale or, given `channel_dim`, one a channel. Raises ValueError."""
    if not isinstance(zero_point, int | np.integer):
        raise ValueError(f"has zero_point {zero_point!r}, must be an integer")
    scales = np.asarray(scale)
    if scales.dtype.kind not in "fiu" or scales.ndim != (channel_dim is not None):
        raise ValueError("needs one scale, or a list of scales together with channel_dim")
    operand = replace(operand, zero_point=int(zero_point))
    if channel_dim is None:
        return replace(operand, scale=as_float32(scale))
    return replace(operand, channel_quant=ChannelQuant(tuple(map(as_float32, scale)), channel_dim))


def constant_operand(kind: AnyOperandType, values: Array) -> Operand:
    pooled = values.nbytes > _COPY_BYTES
    lifetime = OperandLifeTime.CONSTANT_REFERENCE if pooled else OperandLifeTime.CONSTANT_COPY
    return Operand(kind, values.shape, lifetime, value=values.tobytes())
