"""Every case again, with its outputs' extents left for the device to report."""

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import (
    Observation,
    expect_bare_error,
    expect_correct,
    expect_insufficient,
)
from nnhal.client.vts.harness.outcomes import Basis, Skipped, Unsupported, expect
from nnhal.client.vts.harness.trial import Layout
from nnhal.client.vts.v1_0.execute import each_run
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import Mode

checks = Checks("dynamic-shape")


@checks.per_case("unspecified", Basis.VTS, lambda scope: scope.cases, each_run)
def shapes_are_reported(device: DeviceUnderTest, case: Case, mode: Mode, measure: int) -> None:
    seen = _run(device, case, mode, measure, short=False)
    expect_correct(seen)
    # Here Android's VTS wants the shape of an empty output too.
    has_tensors = any(expected.values.ndim for expected in case.outputs)
    expect(seen.result.shapes or not has_tensors, "no output shapes are reported")


@checks.per_case("insufficient", Basis.VTS, lambda scope: scope.cases, each_run)
def short_output_is_reported(device: DeviceUnderTest, case: Case, mode: Mode, measure: int) -> None:
    expect_insufficient(_run(device, case, mode, measure, short=True))


def _run(device: DeviceUnderTest, case: Case, mode: Mode, measure: int, short: bool) -> Observation:
    if case.expect_failure:
        raise Skipped("an expectFailure case has no right shapes")
    if short and case.outputs[0].values.nbytes <= 1:
        raise Skipped("output 0 has at most one byte, so no buffer is one byte short")
    seen = device.prepared(case, unspecified=True).run(case, mode, measure, Layout(short=short))
    if seen.result.status is ErrorStatus.GENERAL_FAILURE:
        expect_bare_error("the execution", seen.result)
        raise Unsupported(f"with unspecified output shapes, the execution gave {seen.result}")
    return seen
