"""The rules for what an execution reports: its status, shapes, timing and values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from nnhal.client.cases.compare import mismatch, shape_mismatch
from nnhal.client.vts.harness.latitude import allowed_refusals, without_undefined_borders
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Failed,
    Unsupported,
    WrongValues,
    expect,
    expect_status,
    held_to,
)
from nnhal.client.vts.harness.trial import Trial
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.graph import Array, Buffer, Model
from nnhal.common.model.replies import ExecutionResult, Timing
from nnhal.common.model.tensor import declared_shape, describe_shape, full_shape, merge_shapes

# After a short output, Android's VTS of 1.2 looks only at that output's isSufficient.
_FULL_REPORT_SINCE = Version.V1_3


@dataclass(frozen=True)
class Observation:
    """One execution through the interface `version`. `pools` are those that could be read back.

    With `exact_lengths`, a request is invalid if an output of known shape has another length.
    """

    model: Model
    trial: Trial
    result: ExecutionResult
    pools: Mapping[int, Buffer]
    measured: bool
    reports_shapes: bool
    version: Version
    exact_lengths: bool = False


@held_to(Basis.HAL)
def expect_correct(seen: Observation) -> list[Array]:
    """Checks an execution's status, timing, shapes, values and guard bytes. Returns the outputs."""
    result, case = seen.result, seen.trial.case
    expect_success(seen)
    on_device, in_driver = result.timing
    if not seen.measured:
        expect_no_timing(result, "without MeasureTiming YES")
    elif on_device is not None and in_driver is not None and on_device > in_driver:
        raise Failed(
            f"timeOnDevice {on_device} exceeds timeInDriver {in_driver}, which includes it"
        )
    if result.shapes:
        _expect_one_shape_each(seen)
    elif seen.reports_shapes and (basis := _basis_for_shapes(seen)):
        with held_to(basis):
            _expect_one_shape_each(seen)
    for position, (dimensions, is_sufficient) in enumerate(result.shapes):
        expect(is_sufficient, f"output {position} is reported as insufficient, with status NONE")
        if fault := shape_mismatch(case, position, dimensions):
            raise Failed(fault)
    shapes = [shape.dimensions for shape in result.shapes] or [e.values.shape for e in case.outputs]
    outputs = [seen.trial.output(at, seen.pools, shape) for at, shape in enumerate(shapes)]
    _expect_values(seen, outputs)
    expect_no_stray_write(seen)
    return outputs


@held_to(Basis.HAL)
def expect_success(seen: Observation) -> None:
    """Checks that the status is NONE. Raises Unsupported for a refusal that the HAL allows."""
    unless_refused(seen)
    expect_status("the execution", seen.result, ErrorStatus.NONE)


def unless_refused(seen: Observation) -> None:
    """Raises Unsupported if the device gave up on a model that is not fully specified."""
    result = seen.result
    if result.status and result.status in allowed_refusals(seen.model, seen.trial.case):
        expect_bare_error("the execution", result)
        raise Unsupported(f"with tensors that are not fully specified, the execution gave {result}")


@held_to(Basis.HAL)
def expect_insufficient(seen: Observation) -> None:
    """Checks the OUTPUT_INSUFFICIENT_SIZE reply to a request whose output 0 is a byte short."""
    result = seen.result
    what = "an execution with output 0 one byte short"
    unless_refused(seen)
    first = seen.model.operands[seen.model.output_indexes[0]]
    is_invalid = seen.exact_lengths and full_shape(declared_shape(first)) is not None
    if is_invalid and result.status is ErrorStatus.INVALID_ARGUMENT:
        expect_bare_error(what, result)
        expect_no_stray_write(seen)
        return
    expect_status(what, result, ErrorStatus.OUTPUT_INSUFFICIENT_SIZE)
    expect_no_timing(result, "after OUTPUT_INSUFFICIENT_SIZE")
    expect_no_stray_write(seen)
    if not seen.reports_shapes:
        return
    _expect_one_shape_each(seen)
    expect(not result.shapes[0].is_sufficient, "output 0 is wrongly reported as sufficient")
    for position, (dimensions, is_sufficient) in enumerate(result.shapes):
        actual = seen.trial.case.outputs[position].shape
        declared = declared_shape(seen.model.operands[seen.model.output_indexes[position]])
        reported = tuple(extent or None for extent in dimensions) or None
        fault = (
            f"output {position} is reported as {list(dimensions)}, but is "
            f"{describe_shape(actual)} and declared as {describe_shape(declared)}"
        )
        try:
            merge_shapes(reported, actual)
            keeps_known = not declared or merge_shapes(reported, declared) == reported
        except ValueError:
            raise Failed(fault) from None
        with held_to(Basis.VTS if seen.version >= _FULL_REPORT_SINCE else Basis.ADVICE):
            expect(keeps_known, fault)
            is_right = is_sufficient or position == 0
            expect(is_right, f"output {position} is wrongly reported as insufficient")


@held_to(Basis.HAL)
def expect_bare_error(what: str, result: ExecutionResult) -> None:
    """Checks that a failed execution reports no output shapes and no timing."""
    expect(not result.shapes, f"{what} gave {result.status.name} together with output shapes")
    expect_no_timing(result, f"after {result.status.name}")


def expect_no_timing(result: ExecutionResult, when: str) -> None:
    times = " and ".join("unmeasured" if time is None else f"{time} us" for time in result.timing)
    expect(result.timing == Timing(), f"timing is {times} {when}; both must be unmeasured")


@held_to(Basis.PROTOCOL)
def expect_no_stray_write(seen: Observation) -> None:
    if fault := seen.trial.stray_write(seen.pools):
        raise Failed(fault)


def _basis_for_shapes(seen: Observation) -> Basis | None:
    """Returns why a successful execution should report its shapes, or None if it need not."""
    model, trial = seen.model, seen.trial
    basis = None
    outputs = zip(model.output_indexes, trial.outputs, trial.case.outputs, strict=True)
    for index, argument, expected in outputs:
        if full_shape(declared_shape(model.operands[index])) is None:
            # Android's VTS does without the shape of an empty output.
            if expected.values.size and not argument.dimensions:
                return Basis.VTS
            basis = Basis.ADVICE
    return basis


def _expect_values(seen: Observation, outputs: Sequence[Array]) -> None:
    case = seen.trial.case
    if not (fault := mismatch(case, outputs)):
        return
    defined = without_undefined_borders(case, seen.version)
    if certain := mismatch(defined, outputs) if defined else fault:
        is_derived = any(expected.margins is not None for expected in case.outputs)
        basis = Basis.ARITHMETIC if is_derived else Basis.VTS
        raise WrongValues(certain + _unwritten(seen), basis, case, outputs)
    with held_to(Basis.ADVICE):
        raise Failed(f"{fault}; HAL {seen.version} leaves the border of a quantized pad undefined")


def _expect_one_shape_each(seen: Observation) -> None:
    count, wanted = len(seen.result.shapes), len(seen.trial.outputs)
    expect(count == wanted, f"{count} output shapes are reported, expected {wanted}")


def _unwritten(seen: Observation) -> str:
    pool = seen.trial.output_pool
    return "; the device wrote nothing" if seen.pools[pool] == seen.trial.pools[pool] else ""
