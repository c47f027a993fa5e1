"""A device has the operations and the methods of its own version, and of no later one."""

from collections.abc import Callable, Iterator
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.vts.aidl.calls import CALLS, proxy_of
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest, ask_support, why_declined
from nnhal.client.vts.harness.outcomes import Basis, Failed, expect, expect_status
from nnhal.client.vts.harness.probes import probe, probe_model
from nnhal.client.vts.v1_0.newer_models import too_new
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.validation.binding import needs_of
from nnhal.common.validation.models import validate_signatures
from nnhal.hal_aidl.runners import Reusable
from nnhal.hal_v1_0.transport.link import Unimplemented

_basic, _validation = CHECKS = Checks("basic"), Checks("validation")


@_validation.per_case("newer-operation", Basis.HAL, too_new)
def newer_operation_is_not_run(device: DeviceUnderTest, case: Case) -> None:
    """Accepts both answers: that the model is invalid, and that the operation is declined."""
    nodes = validate_signatures(case.model).nodes
    newer = [n for n in nodes if any(need.version > device.version for need in needs_of(n))]
    with device.proxy.sent_model(case.model) as wire:
        reply = device.proxy.supported_operations(wire)
        preparation = device.proxy.prepare(wire)
    device.adopt(case.model, preparation)
    what = f"with a model of HAL {case.version}, getSupportedOperations"
    expect_status(what, reply, ErrorStatus.INVALID_ARGUMENT, ErrorStatus.NONE)
    if not reply.status:
        why_declined(case.model, reply)  # It checks the number of answers.
        for node in newer:
            expect(not reply.operations[node.index], f"{what} calls {node} supported")
    expect(preparation.status, f"a device of {device.version} prepared a model of {case.version}")
    plain = ask_support(device.proxy, probe_model())
    expect_status("getSupportedOperations on a plain ADD", plain, ErrorStatus.NONE)


def _before_version_4(scope: Scope, case: None) -> Iterator[tuple[str, tuple[()]]]:
    if scope.target.interface < Version.AIDL4:
        yield "", ()


@_basic.once("newer-methods", Basis.PROTOCOL, _before_version_4)
def newer_methods_are_unimplemented(device: DeviceUnderTest) -> None:
    made, proxy = probe(device), proxy_of(device)
    reusable = Reusable(proxy.stubs, made.prepared.id, proxy.options)
    device.cleanup.callback(reusable.close)

    def prepare() -> None:
        with proxy.sent_model(made.model) as wire:
            device.adopt(made.model, proxy.with_options(with_config=True).prepare(wire))

    def execute(name: str) -> None:
        (call,) = (call for call in CALLS if call.name == name)
        with call.on(made.prepared) as prepared:
            prepared.run(made.case(), call.mode)

    attempts: dict[str, Callable[[], object]] = {
        "prepareModelWithConfig": prepare,
        "createReusableExecution": lambda: execute("IExecution.executeFenced"),
        "IExecution.executeSynchronously": lambda: reusable.run({}),
    }
    attempts |= {call.name: partial(execute, call.name) for call in CALLS if call.with_config}
    for method, attempt in attempts.items():
        try:
            attempt()
        except Unimplemented:
            continue
        raise Failed(f"a device of {device.version} answers {method}, which version 4 brought")
