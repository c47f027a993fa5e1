"""Converting a case from unsigned to signed 8-bit quantization, with the same real values."""

from dataclasses import replace

import numpy as np

from nnhal.client.cases.case import Case
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Array, Operand
from nnhal.common.model.operation_type import OperationType

UNSIGNED = OperandType.TENSOR_QUANT8_ASYMM
SIGNED = OperandType.TENSOR_QUANT8_ASYMM_SIGNED


def lowered(values: Array) -> Array:
    """Returns uint8 values less 128, as int8, and any others as they are."""
    return (values.astype(np.int16) - 128).astype(np.int8) if values.dtype == np.uint8 else values


def _operand(operand: Operand) -> Operand:
    if operand.type is not UNSIGNED:
        return operand
    value = operand.value and lowered(np.frombuffer(operand.value, np.uint8)).tobytes()
    return replace(operand, type=SIGNED, zero_point=operand.zero_point - 128, value=value)


def signed_twin(case: Case) -> Case:
    """Returns the signed form of a case. It is invalid if an operation has no signed variant."""
    model = case.model
    operands, inputs = list(map(_operand, model.operands)), list(case.inputs)
    for operation in model.operations:
        if operation.type is OperationType.PAD_V2 and operands[operation.inputs[0]].type is SIGNED:
            last = operation.inputs[-1]
            if value := model.operands[last].value:  # The pad value is a stored one too.
                value = (np.frombuffer(value, np.int32) - 128).tobytes()
                operands[last] = replace(operands[last], value=value)
            elif (given := inputs[position := model.input_indexes.index(last)]) is not None:
                inputs[position] = np.asarray(given - 128)
    name = case.name.replace("quant8", "quant8_signed")
    return replace(
        case,
        name=name if name != case.name else f"{name}_signed",
        version=max(case.version, Version.V1_3),
        model=replace(model, operands=tuple(operands)),
        inputs=tuple(values if values is None else lowered(values) for values in inputs),
        outputs=tuple(replace(output, values=lowered(output.values)) for output in case.outputs),
    )
