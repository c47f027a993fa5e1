"""What a device says about itself."""

import math

from nnhal.client.vts.harness.checks import Checks
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import Basis, expect, expect_status, held_to
from nnhal.client.vts.harness.probes import probe_model
from nnhal.client.vts.v1_0.edits import recount
from nnhal.common.model.capabilities import PerformanceInfo
from nnhal.common.model.enums import DeviceStatus, ErrorStatus

checks = Checks("basic")


@checks.once("status", Basis.VTS)
def device_is_available(device: DeviceUnderTest) -> None:
    status = device.proxy.status()
    expect(status is DeviceStatus.AVAILABLE, f"getStatus gave {status.name}, expected AVAILABLE")


@checks.once("capabilities", Basis.VTS)
def costs_are_positive(device: DeviceUnderTest) -> None:
    capabilities = device.proxy.capabilities()
    costs = [(kind.name, cost) for kind, cost in capabilities.operand_performance]
    others = [(n, c) for n, c in vars(capabilities).items() if isinstance(c, PerformanceInfo)]
    for name, cost in costs + others:
        stated = f"{name} has execTime {cost.exec_time:g} and powerUsage {cost.power_usage:g}"
        expect(cost.exec_time > 0 and cost.power_usage > 0, f"{stated}; both must be above 0")
        with held_to(Basis.ADVICE):
            is_finite = math.isfinite(cost.exec_time + cost.power_usage)
            expect(is_finite, f"{stated}; the HAL's worst cost is FLT_MAX, which is finite")


@checks.once("cycle", Basis.VTS)
def cycle_is_refused(device: DeviceUnderTest) -> None:
    """Checks that a model is refused if two of its three ADDs feed each other."""
    model = probe_model(lambda add, x, y: [add(add(add(x, y), y), y)])
    with device.proxy.sent_model(model) as wire:
        intact = device.proxy.supported_operations(wire)
        expect_status("getSupportedOperations without the cycle", intact, ErrorStatus.NONE)
        graph = device.proxy.codec.flat(wire)
        first, second = graph.operations[:2]
        first.inputs[1] = second.outputs[0]
        recount(graph)
        reply = device.proxy.supported_operations(wire)
        expect_status("getSupportedOperations on a cycle", reply, ErrorStatus.INVALID_ARGUMENT)
        preparation = device.proxy.prepare(wire)
        device.adopt(model, preparation)
    expect(preparation.launch is not ErrorStatus.NONE, "prepareModel launched on a cycle")
