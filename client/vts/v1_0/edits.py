"""Edits of a wire model. Each keeps the rest consistent, so that only one rule is broken."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.hal_v1_0.convert import Wire

Edit = Callable[[Wire], object]


def set_fields(part: str, index: int, **fields: Any) -> Edit:
    """Returns an edit that sets fields of an item in the list `part`, or of its location."""

    def edit(wire: Wire) -> None:
        item = getattr(wire, part)[index]
        for name, value in fields.items():
            if name == "dimensions":
                item.dimensions[:] = value
            else:
                setattr(item if hasattr(item, name) else item.location, name, value)

    return edit


def set_operand(index: int, **fields: Any) -> Edit:
    return set_fields("operands", index, **fields)


def recount(wire: Wire) -> None:
    readers = Counter(index for operation in wire.operations for index in operation.inputs)
    for index, operand in enumerate(wire.operands):
        set_consumers(operand, readers[index])


def set_consumers(operand: Wire, count: int) -> None:
    """Sets numberOfConsumers, if the interface has that."""
    if hasattr(operand, "number_of_consumers"):
        operand.number_of_consumers = count


def add_operand(wire: Wire, lifetime: OperandLifeTime, like: int | None = None) -> int:
    """Appends an INT32 scalar, or an operand of the type and shape of the one at `like`."""
    operand = wire.operands.add(type=OperandType.INT32)
    if like is not None:
        operand.CopyFrom(wire.operands[like])
    set_consumers(operand, 0)
    set_lifetime(wire, len(wire.operands) - 1, lifetime)
    return len(wire.operands) - 1


def set_lifetime(wire: Wire, index: int, lifetime: OperandLifeTime, listed: bool = True) -> None:
    """Sets a lifetime. A new constant gets a value, and with `listed` the index lists follow."""
    operand = wire.operands[index]
    operand.lifetime = lifetime
    operand.ClearField("location")
    if lifetime is OperandLifeTime.CONSTANT_COPY:
        _give_value(wire, operand)
    if listed:
        for indexes, member in (
            (wire.input_indexes, OperandLifeTime.MODEL_INPUT),
            (wire.output_indexes, OperandLifeTime.MODEL_OUTPUT),
        ):
            indexes[:] = [i for i in indexes if i != index] + [index] * (lifetime is member)


def set_type(wire: Wire, index: int, kind: OperandType) -> None:
    """Changes an operand's type, and its other fields to suit."""
    operand = wire.operands[index]
    operand.type = kind
    operand.dimensions[:] = (list(operand.dimensions) or [1]) if kind.is_tensor else []
    per_channel = kind is OperandType.TENSOR_QUANT8_SYMM_PER_CHANNEL
    operand.scale = (operand.scale or 1.0) if kind.is_quantized and not per_channel else 0.0
    operand.zero_point = 0
    if hasattr(operand, "channel_quant"):
        operand.ClearField("extra_params")
        if per_channel:
            operand.dimensions[0] = operand.dimensions[0] or 1
            operand.channel_quant.scales.extend([1.0] * operand.dimensions[0])
    if OperandLifeTime(operand.lifetime).is_constant:
        set_lifetime(wire, index, OperandLifeTime.CONSTANT_COPY)


def remove_operand(wire: Wire, index: int) -> None:
    """Deletes an operand and every mention of it."""
    del wire.operands[index]
    lists = [wire.input_indexes, wire.output_indexes]
    lists += [side for o in wire.operations for side in (o.inputs, o.outputs)]
    for indexes in lists:
        indexes[:] = [i - (i > index) for i in indexes if i != index]


def move_operation(wire: Wire, source: int, destination: int) -> None:
    operations = [type(o).FromString(o.SerializeToString()) for o in wire.operations]
    operations.insert(destination, operations.pop(source))
    del wire.operations[:]
    wire.operations.extend(operations)


def _give_value(wire: Wire, operand: Wire) -> None:
    size = math.prod(operand.dimensions) * OperandType(operand.type).dtype.itemsize
    offset = len(wire.operand_values) + -len(wire.operand_values) % 4
    wire.operand_values = wire.operand_values.ljust(offset + size, b"\0")
    operand.location.offset, operand.location.length = offset, size
