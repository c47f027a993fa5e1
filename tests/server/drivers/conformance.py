"""Checking any Driver against cases: in this process, or with hal-vts over the wire."""

from collections import defaultdict
from dataclasses import dataclass, field

from nnhal.client.cases.compare import mismatch
from nnhal.common.hosting.device import Device
from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.errors import HalError, InvalidModel
from nnhal.common.model.operation_type import OperationType
from nnhal.common.validation.models import validate_model
from nnhal.server import Server
from tests.programs import hal_vts

# Android's vectors for these are not among the shared cases.
OF_AIDL = {each.name for each in OperationType if each.since.aidl}
_FLOAT32_GRAPH = {OperandType.TENSOR_FLOAT32, OperandType.TENSOR_INT32, OperandType.TENSOR_BOOL8}
# Parameters that a trained network stores, besides those with "weights" or "bias" in their names.
_WEIGHTS = ("filter", "alpha")


@dataclass
class Tally:
    """Cases by outcome, each with its reason."""

    passed: dict = field(default_factory=dict)
    declined: dict = field(default_factory=dict)
    failed: dict = field(default_factory=dict)

    def failures(self):
        return [f"{case.name}: {why}" for case, why in self.failed.items()]


def outcome_of(driver, case):
    """("passed", None), ("declined", why) or ("failed", why)."""
    try:
        model = validate_model(case.model, extensions=driver.extensions)
    except InvalidModel as error:  # The driver never sees it, which is not to its credit.
        return "declined" if case.expect_failure else "failed", str(error)
    if declined := Device(driver).declined(model):
        return "declined", next(iter(declined.values()))
    try:
        outputs = driver.prepare(model).run([read_only(array) for array in case.inputs])
    except HalError as error:
        return ("passed", None) if case.expect_failure else ("failed", str(error))
    except Exception as error:  # Not a clean failure, even where one is expected.
        return "failed", f"{type(error).__name__}: {error}"
    if case.expect_failure:
        return "failed", "ran, but must fail"
    if (dtypes := [array.dtype for array in outputs]) != [each.dtype for each in model.outputs]:
        return "failed", f"the outputs are {dtypes}, for {model.outputs}"
    fault = mismatch(case, outputs)
    return "failed" if fault else "passed", fault


def read_only(array):
    if array is not None:
        array = array.view()
        array.flags.writeable = False
    return array


def tally(driver, cases):
    result = Tally()
    for case in cases:
        outcome, why = outcome_of(driver, case)
        getattr(result, outcome)[case] = why
    return result


def counts_for_coverage(case):
    """Whether a case is of one operation type, float32, with constant weights and static shapes.

    Int32 and bool tensors may take part. Scalars must be constants too.
    """
    model = case.model
    if case.expect_failure or len({operation.type for operation in model.operations}) != 1:
        return False
    if not {operand.type for operand in model.operands if operand.type.is_tensor} <= _FLOAT32_GRAPH:
        return False
    for node in validate_model(model).nodes:
        if not all(tensor.has_shape for tensor in node.tensors):
            return False
        for param, index in zip(node.input_params, node.operation.inputs, strict=True):
            is_stored = param.name in _WEIGHTS or "weights" in param.name or "bias" in param.name
            if (is_stored or not param.is_tensor) and index in model.input_indexes:
                return False
    return True


def covered_types(driver, cases):
    """The names of the types that have cases which count, and of which every one passes."""
    outcomes = defaultdict(set)
    for case in filter(counts_for_coverage, cases):
        outcomes[case.model.operations[0].type.name].add(outcome_of(driver, case)[0])
    return {name for name, found in outcomes.items() if found == {"passed"}}


def vts_against(driver, folder, *arguments):
    """Serves `driver` on HAL 1.3, and runs hal-vts on it with `arguments`."""
    with Server(driver, version=Version.V1_3) as server:
        return hal_vts(folder, "--target", server.address, *arguments)
