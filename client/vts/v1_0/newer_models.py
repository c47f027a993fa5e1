"""An interface refuses what only a later version has, even on a device that has that version."""

from collections.abc import Iterator

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.mutation import expect_model_refused, is_valid
from nnhal.client.vts.harness.outcomes import expect_status
from nnhal.client.vts.harness.probes import probe_model
from nnhal.common.model.enums import ErrorStatus
from nnhal.common.model.errors import InvalidModel
from nnhal.hal_v1_0.stubs import types_pb2

checks = Checks("validation")


def _if_too_new(scope: Scope, case: Case) -> Iterator[tuple[str, tuple[()]]]:
    """Some of what is newer, such as relaxed float32, leaves no trace in an older message."""
    try:
        wire, pools = scope.proxy.codec.write_model(case.model)
    except InvalidModel:
        return
    wire.pools.extend(types_pb2.Memory(size=len(pool)) for pool in pools)
    if not is_valid(scope.proxy.codec, wire, pools):
        yield "", ()


@checks.per_case("too-new", lambda scope: scope.newer if scope.is_first else (), _if_too_new)
def newer_model_is_refused(device: DeviceUnderTest, case: Case) -> None:
    with device.proxy.sent_model(case.model) as wire:
        expect_model_refused(device, wire, f"a model of HAL {case.version}")
    with device.proxy.sent_model(probe_model()) as wire:
        reply = device.proxy.supported_operations(wire)
    expect_status("getSupportedOperations on a plain ADD", reply, ErrorStatus.NONE)
