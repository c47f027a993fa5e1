"""An interface refuses what only a later version has, even on a device that has that version."""

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.latitude import PADS
from nnhal.client.vts.harness.mutation import expect_model_refused, is_valid
from nnhal.client.vts.harness.outcomes import Basis, expect_status, held_to
from nnhal.client.vts.harness.probes import probe_model
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.operation_type import OperationType
from nnhal.common.validation.binding import needs_of
from nnhal.common.validation.models import validate_signatures
from nnhal.hal_v1_0.stubs import types_pb2

checks = Checks("validation")
# types.hal does not forbid a pad's zeroPoint. Android's own validator lets a convolution's small
# output scale and the newer projection type through, and leaves avoiding them to the client.
_LOOSELY_GATED = (
    *PADS,
    OperationType.CONV_2D,
    OperationType.DEPTHWISE_CONV_2D,
    OperationType.LSH_PROJECTION,
)


def _is_too_new(scope: Scope, case: Case) -> bool:
    """Returns whether the case's model can be sent through this interface, and is invalid there.

    Some newer features, such as relaxed float32, leave no trace in an older message.
    """
    try:
        wire, pools = scope.proxy.codec.write_model(case.model)
    except InvalidModel:
        return False
    wire.pools.extend(types_pb2.Memory(size=len(pool)) for pool in pools)
    return not is_valid(scope.proxy.codec, wire, pools)


def too_new(scope: Scope) -> list[Case]:
    """Returns the sample cases whose models the interface can carry, but does not have."""
    return [case for case in scope.newer if scope.is_first and _is_too_new(scope, case)]


def _may_be_accepted(case: Case, version: Version) -> bool:
    """Returns whether the model is too new only in values that a device need not notice."""
    valid = validate_signatures(case.model)
    newer = [(n.type, need) for n in valid.nodes for need in needs_of(n) if need.version > version]
    is_loose = all(kind in _LOOSELY_GATED and need.is_gate for kind, need in newer)
    return bool(newer) and is_loose and valid.need.is_gate


@checks.per_case("too-new", Basis.HAL, too_new)
def newer_model_is_refused(device: DeviceUnderTest, case: Case) -> None:
    basis = Basis.ADVICE if _may_be_accepted(case, device.version) else Basis.HAL
    with device.proxy.sent_model(case.model) as wire, held_to(basis):
        expect_model_refused(device, wire, f"a model of HAL {case.version}")
    with device.proxy.sent_model(probe_model()) as wire:
        reply = device.proxy.supported_operations(wire)
    expect_status("getSupportedOperations on a plain ADD", reply, ErrorStatus.NONE)
