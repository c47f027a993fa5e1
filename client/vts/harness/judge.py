"""The rules for what an execution reports: its status, shapes, timing and values."""

from collections.abc import Mapping
from dataclasses import dataclass

from nnhal.client.cases.compare import mismatch, shape_mismatch
from nnhal.client.vts.harness.outcomes import Basis, Failed, expect, expect_status, held_to
from nnhal.client.vts.harness.trial import Trial
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.graph import Array, Buffer, Model
from nnhal.common.model.replies import ExecutionResult, Timing
from nnhal.common.model.tensor import declared_shape, describe_shape, full_shape, merge_shapes


@dataclass(frozen=True)
class Observation:
    """One execution as the client saw it. `pools` holds those that it could read afterwards."""

    model: Model
    trial: Trial
    result: ExecutionResult
    pools: Mapping[int, Buffer]
    measured: bool
    reports_shapes: bool


@held_to(Basis.HAL)
def expect_correct(seen: Observation) -> list[Array]:
    """Checks an execution's status, timing, shapes, values and guard bytes. Returns the outputs."""
    result, case = seen.result, seen.trial.case
    expect_status("the execution", result, ErrorStatus.NONE)
    on_device, in_driver = result.timing
    if not seen.measured:
        expect_no_timing(result, "without MeasureTiming YES")
    elif on_device is not None and in_driver is not None and on_device > in_driver:
        raise Failed(
            f"timeOnDevice {on_device} exceeds timeInDriver {in_driver}, which includes it"
        )
    declared = [declared_shape(seen.model.operands[i]) for i in seen.model.output_indexes]
    if result.shapes or (seen.reports_shapes and None in map(full_shape, declared)):
        _expect_one_shape_each(seen)
    for position, (dimensions, is_sufficient) in enumerate(result.shapes):
        expect(is_sufficient, f"output {position} is reported as insufficient, with status NONE")
        if fault := shape_mismatch(case, position, dimensions):
            raise Failed(fault)
    shapes = [shape.dimensions for shape in result.shapes] or [e.values.shape for e in case.outputs]
    outputs = [seen.trial.output(at, seen.pools, shape) for at, shape in enumerate(shapes)]
    if fault := mismatch(case, outputs):
        raise Failed(fault + _unwritten(seen), Basis.VTS)
    expect_no_stray_write(seen)
    return outputs


@held_to(Basis.HAL)
def expect_insufficient(seen: Observation) -> None:
    """Checks the OUTPUT_INSUFFICIENT_SIZE reply to a request whose output 0 is a byte short."""
    result, case = seen.result, seen.trial.case
    what = "an execution with output 0 one byte short"
    expect_status(what, result, ErrorStatus.OUTPUT_INSUFFICIENT_SIZE)
    expect_no_timing(result, "after OUTPUT_INSUFFICIENT_SIZE")
    expect_no_stray_write(seen)
    if not seen.reports_shapes:
        return
    _expect_one_shape_each(seen)
    for position, (dimensions, is_sufficient) in enumerate(result.shapes):
        state = "sufficient" if is_sufficient else "insufficient"
        expect(is_sufficient == (position > 0), f"output {position} is wrongly reported as {state}")
        reported = tuple(extent or None for extent in dimensions) or None
        declared = declared_shape(seen.model.operands[seen.model.output_indexes[position]])
        try:
            merge_shapes(reported, case.outputs[position].shape)
            keeps_known = not declared or merge_shapes(reported, declared) == reported
        except ValueError:
            keeps_known = False
        expect(
            keeps_known,
            f"output {position} is reported as {list(dimensions)}, but is "
            f"{describe_shape(case.outputs[position].shape)} and declared as "
            f"{describe_shape(declared)}",
        )


@held_to(Basis.HAL)
def expect_bare_error(what: str, result: ExecutionResult) -> None:
    """Checks that a failed execution reports no output shapes and no timing."""
    expect(not result.shapes, f"{what} gave {result.status.name} together with output shapes")
    expect_no_timing(result, f"after {result.status.name}")


def expect_no_timing(result: ExecutionResult, when: str) -> None:
    times = " and ".join("UINT64_MAX" if time is None else str(time) for time in result.timing)
    expect(result.timing == Timing(), f"timing is {times} {when}; both must be UINT64_MAX")


@held_to(Basis.HAL)
def expect_no_stray_write(seen: Observation) -> None:
    if fault := seen.trial.stray_write(seen.pools):
        raise Failed(fault)


def _expect_one_shape_each(seen: Observation) -> None:
    count, wanted = len(seen.result.shapes), len(seen.trial.outputs)
    expect(count == wanted, f"{count} output shapes are reported, expected {wanted}")


def _unwritten(seen: Observation) -> str:
    pool = seen.trial.output_pool
    return "; the device wrote nothing" if seen.pools[pool] == seen.trial.pools[pool] else ""
