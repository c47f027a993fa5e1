"""The execution preference of a preparation."""

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, spots
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis, expect_refusal
from nnhal.common.model.enums import ExecutionPreference

checks = Checks("validation")


@checks.per_case("model/preference", Basis.VTS, spots, is_sample=True)
def only_known_preferences_are_accepted(device: DeviceUnderTest, case: Case) -> None:
    model = device.model_of(case)
    with device.proxy.sent_model(model) as wire:
        for unknown in (-1, len(ExecutionPreference)):
            preparation = device.proxy.prepare(wire, unknown)
            device.adopt(model, preparation)
            expect_refusal(f"with preference {unknown}, prepareModel", preparation)
    for preference in (ExecutionPreference.LOW_POWER, ExecutionPreference.SUSTAINED_SPEED):
        device.prepare(model, preference).verify(case)
