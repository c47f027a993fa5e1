"""A device supports signed and unsigned 8-bit quantization together, or neither."""

from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Failed, Unsupported
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.graph import Array, Operand

checks = Checks("quantization-coupling")
_UNSIGNED, _SIGNED = OperandType.TENSOR_QUANT8_ASYMM, OperandType.TENSOR_QUANT8_ASYMM_SIGNED
# These have no signed form, or read bytes in a way that shifting would change.
_UNCOUPLED = ("HASHTABLE_LOOKUP", "LSH_PROJECTION", "PAD_V2", "CAST", "QUANTIZED_16BIT_LSTM")


def _single_unsigned_operations(scope: Scope) -> list[Case]:
    return [
        case
        for case in scope.samples
        if len(case.model.operations) == 1
        and isinstance(kind := case.model.operations[0].type, int)
        and kind.name not in _UNCOUPLED
        and not case.model.referenced
        and any(operand.type is _UNSIGNED for operand in case.model.operands)
    ]


def _shifted(values: Array) -> Array:
    return (values ^ 0x80).view(np.int8) if values.dtype == np.uint8 else values


def _signed_operand(operand: Operand) -> Operand:
    if operand.type is not _UNSIGNED:
        return operand
    value = operand.value and _shifted(np.frombuffer(operand.value, np.uint8)).tobytes()
    return replace(operand, type=_SIGNED, zero_point=operand.zero_point - 128, value=value)


def signed_twin(case: Case) -> Case:
    return replace(
        case,
        version=Version.V1_3,
        model=replace(case.model, operands=tuple(map(_signed_operand, case.model.operands))),
        inputs=tuple(values if values is None else _shifted(values) for values in case.inputs),
        outputs=tuple(replace(each, values=_shifted(each.values)) for each in case.outputs),
    )


@checks.per_case("", _single_unsigned_operations)
def both_twins_work_or_neither(device: DeviceUnderTest, case: Case) -> None:
    declined = {}
    for name, twin in (("unsigned", case), ("signed", signed_twin(case))):
        try:
            device.prepared(twin).verify(twin)
        except Unsupported as reason:
            declined[name] = reason
        except Failed as failure:
            raise Failed(f"the {name} form: {failure}") from None
    if len(declined) == 2:
        raise declined["unsigned"]
    for name, why in declined.items():
        raise Failed(f"only the {name} form of the model is declined: {why}")
