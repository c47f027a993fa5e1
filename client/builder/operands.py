"""Making operands from numpy's dtypes, shapes and arrays."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.client.builder.values import Spec
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import AnyOperandType, Array, ChannelQuant, Operand, Shape
from nnhal.common.model.quantization import as_float32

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
    """Returns `kind` as an operand type. A dtype means its usual tensor type. Raises ValueError."""
    if isinstance(kind, AnyOperandType):
        return kind
    if isinstance(kind, str) and kind in OperandType.__members__:
        return OperandType[kind]
    if per_channel:
        return OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
    try:
        return _TENSOR_TYPES[np.dtype(kind).name]
    except (TypeError, ValueError, KeyError, SyntaxError):
        name = getattr(kind, "__name__", kind)
        raise ValueError(f"has type {name!s}, for which the HAL has no tensor") from None


def _is_integer(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def dimensions_of(shape: Sequence[int | None] | None) -> Shape:
    """Converts a shape to the HAL's dimensions, in which None becomes 0. Raises ValueError."""
    if shape is None:
        return ()
    extents = shape.tolist() if isinstance(shape, np.ndarray) else shape
    if not isinstance(extents, Sequence) or isinstance(extents, str | bytes):
        raise ValueError(f"has shape {shape!r}, must be a tuple such as (1, None, 3)")
    if not all(extent is None or (_is_integer(extent) and extent >= 0) for extent in extents):
        raise ValueError(f"has shape {shape!r}; each extent must be a size, or None if unknown")
    return tuple(int(extent or 0) for extent in extents)


def quantized(operand: Operand, scale: Any, zero_point: Any, channel_dim: int | None) -> Operand:
    """Returns `operand` with a scale, or with one a channel of `channel_dim`. Raises ValueError."""
    if not _is_integer(zero_point):
        raise ValueError(f"has zero_point {zero_point!r}, must be an integer")
    if channel_dim is not None and not _is_integer(channel_dim):
        raise ValueError(f"has channel_dim {channel_dim!r}, must be an integer")
    scales = as_array(scale)
    if scales.dtype.kind not in "fiu" or scales.ndim != (channel_dim is not None):
        raise ValueError("needs one scale, or a list of scales together with channel_dim")
    operand = replace(operand, zero_point=int(zero_point))
    if channel_dim is None:
        return replace(operand, scale=as_float32(scale))
    quant = ChannelQuant(tuple(map(as_float32, scale)), int(channel_dim))
    return replace(operand, channel_quant=quant)


def as_array(values: object) -> Array:
    """Returns `values` as an array, or an array of dtype object if numpy cannot read them."""
    try:
        return np.asarray(values)
    except (ValueError, TypeError, OverflowError):
        return np.array(None)


def specified(operand: Operand, spec: Spec) -> Operand:
    """Returns `operand` with what `spec` gives of its quantization. Raises ValueError."""
    scale = operand.scale if spec.scale is None else spec.scale
    zero_point = operand.zero_point if spec.zero_point is None else spec.zero_point
    return extended(quantized(operand, scale, zero_point, None), spec.extension_params)


def extended(operand: Operand, params: object) -> Operand:
    """Returns `operand` with these extension parameters, or with none. Raises ValueError."""
    if params is not None and not isinstance(params, bytes | bytearray):
        raise ValueError(f"has extension_params of type {type(params).__name__}, must be bytes")
    return replace(operand, extension_params=None if params is None else bytes(params))


def constant_operand(kind: AnyOperandType, values: Array) -> Operand:
    values = np.atleast_1d(values) if kind.is_tensor else values
    pooled = values.nbytes > _COPY_BYTES
    lifetime = OperandLifeTime.CONSTANT_REFERENCE if pooled else OperandLifeTime.CONSTANT_COPY
    return Operand(kind, values.shape, lifetime, value=values.tobytes())
