"""The signed twin of a case with unsigned 8-bit tensors: the same real values, stored 128 lower."""

from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Array, Operand
from nnhal.common.model.operation_type import OperationType

UNSIGNED = OperandType.TENSOR_QUANT8_ASYMM
SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED


def lowered(values: Array) -> Array:
    """uint8 values less 128, and any others as they are."""
    return (values.astype(np.int16) - 128).astype(np.int8) if values.dtype == np.uint8 else values


def _operand(operand: Operand) -> Operand:
    if operand.type is not UNSIGNED:
        return operand
    value = operand.value and lowered(np.frombuffer(operand.value, np.uint8)).tobytes()
    return replace(operand, type=SIGNED, zero_point=operand.zero_point - 128, value=value)


def signed_twin(case: Case) -> Case:
    """Its model is invalid if one of the operations has no signed variant."""
    model = case.model
    operands, inputs = list(map(_operand, model.operands)), list(case.inputs)
    for operation in model.operations:
        first, last = operation.inputs[0], operation.inputs[-1]
        if operation.type is OperationType.PAD_V2 and operands[first].type is SIGNED:
            if value := model.operands[last].value:  # The pad value is a stored one too.
                value = (np.frombuffer(value, np.int32) - 128).tobytes()
                operands[last] = replace(operands[last], value=value)
            else:
                position = model.input_indexes.index(last)
                inputs[position] = np.asarray(case.inputs[position] - 128)
    name = case.name.replace("quant8", "quant8_signed")
    return replace(
        case,
        name=name if name != case.name else f"{name}_signed",
        version=Version.V1_3,
        model=replace(model, operands=tuple(operands)),
        inputs=tuple(values if values is None else lowered(values) for values in inputs),
        outputs=tuple(replace(output, values=lowered(output.values)) for output in case.outputs),
    )
