"""A device supports signed and unsigned 8-bit quantization together, or neither."""

from nnhal.client.cases import Case
from nnhal.client.cases.signed import UNSIGNED, signed_twin
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis, Failed, Unsupported

checks = Checks("quantization-coupling")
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
        and any(operand.type is UNSIGNED for operand in case.model.operands)
    ]


@checks.per_case("", Basis.VTS, _single_unsigned_operations)
def both_twins_work_or_neither(device: DeviceUnderTest, case: Case) -> None:
    declined = {}
    for name, twin in (("unsigned", case), ("signed", signed_twin(case))):
        try:
            device.prepared(twin).verify(twin)
        except Unsupported as reason:
            declined[name] = reason
        except Failed as failure:
            raise Failed(f"the {name} form: {failure}", failure.basis) from None
    if len(declined) == 2:
        raise declined["unsigned"]
    for name, why in declined.items():
        raise Failed(f"only the {name} form of the model is declined: {why}")
