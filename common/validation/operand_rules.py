"""The rules that an operand must follow, whatever uses it."""

import math

import numpy as np

from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.graph import MAX_OPERAND_BYTES, MAX_RANK, ExtensionOperandType, Operand

_OEM_TYPES = (OperandType.OEM, OperandType.TENSOR_OEM_BYTE)


def operand_fault(operand: Operand) -> str | None:
    """Describes the first rule that `operand` breaks, or returns None."""
    return type_fault(operand) or extra_params_fault(operand) or _value_fault(operand)


def type_fault(operand: Operand) -> str | None:
    """Describes a fault in the dimensions, the scale or the zeroPoint, or returns None."""
    return _dimensions_fault(operand) or _quantization_fault(operand)


def _dimensions_fault(operand: Operand) -> str | None:
    dimensions = operand.dimensions
    if not dimensions:
        return None
    if not operand.type.is_tensor:
        return f"has dimensions {list(dimensions)}; a scalar has none"
    if len(dimensions) > MAX_RANK:
        return f"has rank {len(dimensions)}; the limit is {MAX_RANK}"
    if min(dimensions) < 0 or max(dimensions) > MAX_OPERAND_BYTES:
        return f"has dimensions {list(dimensions)}; each must be an unsigned 32-bit number"
    if math.prod(dimensions) * operand.type.dtype.itemsize > MAX_OPERAND_BYTES:
        return f"has dimensions {list(dimensions)}, too large for the HAL's 32-bit sizes"
    return None


def _quantization_fault(operand: Operand) -> str | None:
    kind, scale, zero_point = operand.type, operand.scale, operand.zero_point
    if kind in _OEM_TYPES:
        return None
    if kind.is_quantized and kind is not OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        if not 0 < scale < math.inf:
            return f"has scale {scale:.9g}, must be positive and finite"
    elif kind is OperandType.TENSOR_INT32:
        if not 0 <= scale < math.inf:
            return f"has scale {scale:.9g}, must be finite and at least 0"
    elif scale != 0:
        return f"has scale {scale:.9g}, must be 0"
    if kind.is_quantized and "ASYMM" in kind.name:
        limits = np.iinfo(kind.dtype)
        if not limits.min <= zero_point <= limits.max:
            return f"has zeroPoint {zero_point}, must be in [{limits.min}, {limits.max}]"
    elif zero_point != 0:
        return f"has zeroPoint {zero_point}, must be 0"
    return None


def extra_params_fault(operand: Operand) -> str | None:
    """Describes a fault in the channel scales or an extension's parameters, or returns None."""
    if operand.type in _OEM_TYPES:
        return None
    if operand.extension_params is not None and not isinstance(operand.type, ExtensionOperandType):
        return "has extension parameters, which only extension types take"
    quant = operand.channel_quant
    if operand.type is not OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL:
        return "has channelQuant, which only per-channel tensors take" if quant else None
    if quant is None:
        return "has no channelQuant, which a per-channel tensor needs"
    if not 0 <= quant.channel_dim < len(operand.dimensions):
        return f"has channelDim {quant.channel_dim}, but rank {len(operand.dimensions)}"
    channels = operand.dimensions[quant.channel_dim]
    if channels == 0:
        return f"has an unknown extent on channelDim {quant.channel_dim}"
    if len(quant.scales) != channels:
        return f"has {len(quant.scales)} channel scales for {channels} channels"
    for channel, scale in enumerate(quant.scales):
        if not 0 < scale < math.inf:
            return f"has scale {scale:.9g} on channel {channel}, must be positive and finite"
    return None


def _value_fault(operand: Operand) -> str | None:
    is_subgraph = operand.type is OperandType.SUBGRAPH
    if is_subgraph != (operand.lifetime is OperandLifeTime.SUBGRAPH):
        return (
            f"has lifetime {operand.lifetime.name}; SUBGRAPH is both type and lifetime, or neither"
        )
    if is_subgraph:
        return None if len(operand.value or b"") == 4 else "has no 32-bit index of a subgraph"
    if not operand.lifetime.is_constant:
        return None if operand.value is None else f"has a value, but is {operand.lifetime.name}"
    if operand.value is None:
        return "is a constant with no value"
    itemsize = operand.type.dtype.itemsize
    if itemsize == 0 or operand.type is OperandType.OEM:  # Only their owner knows their size.
        return None
    if operand.type.is_tensor and (not operand.dimensions or 0 in operand.dimensions):
        return f"is a constant with dimensions {list(operand.dimensions)}; all must be known"
    size = math.prod(operand.dimensions) * itemsize
    if len(operand.value) != size:
        return f"is a constant of {len(operand.value)} bytes; its type and shape need {size}"
    return None
