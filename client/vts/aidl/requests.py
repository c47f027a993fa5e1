"""Declaring a request mutation of the AIDL suite, which every method that executes must refuse."""

from collections.abc import Callable

from nnhal.client.cases import Case
from nnhal.client.vts.aidl.calls import calls_of, one_for_every_call
from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.client.vts.v1_0.request_mutations import RequestMutation, expect_all_refused


def request_mutation(checks: Checks, name: str) -> Callable[[RequestMutation], RequestMutation]:
    def declare(mutation: RequestMutation) -> RequestMutation:
        @checks.per_case(f"request/{name}", Basis.HAL, one_for_every_call, is_sample=True)
        def check(device: DeviceUnderTest, case: Case) -> None:
            for call in calls_of(device):
                with call.on(device.prepared(case)) as prepared:
                    expect_all_refused(mutation, prepared, case, call.mode)

        return mutation

    return declare
