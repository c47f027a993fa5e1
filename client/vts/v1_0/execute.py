"""Every case, in every way that the interface has to execute it."""

from collections.abc import Iterator

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest, why_declined
from nnhal.client.vts.harness.judge import expect_bare_error, expect_correct
from nnhal.client.vts.harness.outcomes import REFUSALS, Basis, Unsupported, expect_status
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.replies import Mode

checks = Checks("execute")
# A device that is merely unavailable has not found anything wrong.
_ERRORS = [s for s in ErrorStatus if s not in (ErrorStatus.NONE, ErrorStatus.DEVICE_UNAVAILABLE)]


def each_run(scope: Scope, case: Case) -> Iterator[tuple[str, tuple[Mode, int]]]:
    """Yields each execution mode, and each again with timing if the interface has that."""
    for measure in range(2 if scope.proxy.reports_shapes else 1):
        for mode in scope.proxy.modes:
            yield mode + "-timed" * measure, (mode, measure)


@checks.per_case("", Basis.VTS, lambda scope: scope.cases, each_run)
def case_gives_its_outputs(device: DeviceUnderTest, case: Case, mode: Mode, measure: int) -> None:
    if case.expect_failure:
        _expect_failure(device, case, mode, measure)
    else:
        expect_correct(device.prepared(case).run(case, mode, measure))


def _expect_failure(device: DeviceUnderTest, case: Case, mode: Mode, measure: int) -> None:
    """Checks that preparation or execution gives an error. Declining does not count as one."""
    model = device.model_of(case)
    with device.proxy.sent_model(model) as wire:
        supported = device.proxy.supported_operations(wire)
        expect_status("getSupportedOperations", supported, ErrorStatus.NONE, *REFUSALS)
        declined = why_declined(model, supported) if supported.status is ErrorStatus.NONE else None
        preparation = device.proxy.prepare(wire)
    prepared = device.adopt(model, preparation)
    if preparation.status is ErrorStatus.NONE:
        result = prepared.run(case, mode, measure).result
        expect_status("an execution that must fail", result, *_ERRORS)
        expect_bare_error("the execution", result)
    else:
        expect_status("prepareModel", preparation, *(_ERRORS if declined else REFUSALS))
    if declined:
        raise Unsupported(declined)
