"""IExecution: a fixed request, whose pools and device buffers are read anew each time."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.aidl.calls import proxy_of, through
from nnhal.client.vts.aidl.configs import WAITING_CHECKS, timed_checks
from nnhal.client.vts.aidl.held_request import HeldRequest
from nnhal.client.vts.harness.checks import Checks, each_of, spots
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_bare_error
from nnhal.client.vts.harness.outcomes import Basis, Failed, expect_refusal, expect_status
from nnhal.client.vts.harness.probes import Probe, probe
from nnhal.client.vts.v1_3 import fenced
from nnhal.client.vts.v1_3.buffers import fill, read, require_any, try_allocate
from nnhal.common.model.enums import ErrorStatus, Version
from nnhal.common.model.replies import ExecutionResult, Mode
from nnhal.hal_aidl.runners import Reusable
from nnhal.hal_v1_0.transport.pools import release

_SUITES = ("robustness", "fenced", "memory-domain", "deadline")
CHECKS = tuple(Checks(suite, Version.AIDL4) for suite in _SUITES)
_robustness, _fenced, _buffers, _deadline = CHECKS
_reusable = partial(through, reusable=True)


def _open(device: DeviceUnderTest, made: Probe, **options: object) -> Reusable:
    proxy = proxy_of(device).with_options(**options)
    reusable = Reusable(proxy.stubs, made.prepared.id, proxy.options)
    device.cleanup.callback(reusable.close)
    return reusable


def _run(
    device: DeviceUnderTest, reusable: Reusable, contents: dict[int, bytes], is_fenced: bool
) -> ExecutionResult:
    if is_fenced:
        return proxy_of(device).outcome_of(reusable.launch(contents))
    return reusable.run(contents)


@_robustness.once(
    "reusable/fresh-inputs", Basis.HAL, each_of({"registered": True, "inline": False})
)
def each_run_reads_its_own_pools(device: DeviceUnderTest, register: bool) -> None:
    """Lets two executions of one model take turns, each of them both sync and fenced."""
    made = probe(device)
    pairs = [(_open(device, made), HeldRequest(device, made, seed, register)) for seed in range(2)]
    for reusable, held in pairs:
        held.expect_correct(reusable.execute(held.request))
    for seed in range(2, 10):
        reusable, held = pairs[seed % 2]
        held.expect_correct(_run(device, reusable, held.refill(seed), is_fenced=seed % 4 < 2))


@_robustness.once("reusable/after-failure", Basis.HAL)
def failed_run_leaves_it_usable(device: DeviceUnderTest) -> None:
    """Checks that a deadline, valid or not, is an argument of one call, and is not kept."""
    made = probe(device)
    reusable, held = _open(device, made), HeldRequest(device, made, 0)
    held.expect_correct(reusable.execute(held.request))
    usual = reusable.options
    for seed, (deadline, is_fenced) in enumerate([(0, False), (0, True), (-1, False), (-1, True)]):
        reusable.options = replace(usual, deadline=deadline)
        _run(device, reusable, {}, is_fenced)
        reusable.options = usual
        held.expect_correct(reusable.run(held.refill(seed + 1)))


@_robustness.once("reusable/inline-pools", Basis.PROTOCOL)
def inline_pool_keeps_its_inputs(device: DeviceUnderTest) -> None:
    made = probe(device)
    reusable, held = _open(device, made), HeldRequest(device, made, 0, register=False)
    held.expect_correct(reusable.execute(held.request))
    other = held.refill(1)
    for is_fenced in (False, True):
        for text, contents in (
            ("a pool that the request lacks", {0: other[0], 2: other[1]}),
            ("a pool one byte short", {0: other[0], 1: other[1][:-1]}),
            ("a pool one byte long", {0: other[0] + b"\0"}),
        ):
            what = f"with new contents for {text}, the execution"
            expect_refusal(what, result := _run(device, reusable, contents, is_fenced))
            expect_bare_error(what, result)
        held.expect_correct(_run(device, reusable, {1: held.refill(0)[1]}, is_fenced))


@_robustness.once("reusable/lifetime", Basis.PROTOCOL)
def execution_is_an_object_of_a_model(device: DeviceUnderTest) -> None:
    made, proxy = probe(device), proxy_of(device)
    reusable, held = _open(device, made), HeldRequest(device, made, 0)
    held.expect_correct(reusable.execute(held.request))
    release(proxy.link, reusable.id)
    for is_fenced in (False, True):
        expect_refusal("running a released execution", _run(device, reusable, {}, is_fenced))
    result = Reusable(proxy.stubs, "no such model", proxy.options).execute(held.request)
    expect_refusal("an execution of a model that does not exist", result)


@_buffers.once("reusable", Basis.HAL)
def each_run_reads_its_buffers(device: DeviceUnderTest) -> None:
    """Refills an input's buffer, and spoils the output's, between the runs of one execution."""
    made = probe(device)
    slots = [("inputs", 0), ("inputs", 1), ("outputs", 0)]
    buffers = [require_any([try_allocate(device, made.prepared, [slot])]) for slot in slots]
    reusable = _open(device, made, tokens=[buffer.token for buffer in buffers])
    request = proxy_of(device).codec.messages.Request()
    for index, (side, _) in enumerate(slots):
        getattr(request, side).add().location.pool_index = index
    for seed in range(4):
        case = made.case(seed)
        expected = case.outputs[0].values
        for buffer, values in zip(buffers, (*case.inputs, 0 * expected), strict=True):
            assert values is not None
            fill(device, buffer, values)
        result = _run(device, reusable, {}, seed == 2) if seed else reusable.execute(request)
        expect_status(f"run {seed + 1} of the execution", result, ErrorStatus.NONE)
        if fault := mismatch(case, [read(device, buffers[-1], expected)]):
            raise Failed(f"in run {seed + 1} of the execution, {fault}")


@_fenced.per_case("reusable", Basis.VTS, spots, is_sample=True)
@_reusable
def fenced_case_gives_its_outputs_twice(device: DeviceUnderTest, case: Case) -> None:
    for _ in range(2):
        fenced.case_gives_its_outputs(device, case, 1)


@_fenced.once("reusable/waiting", Basis.HAL, each_of(WAITING_CHECKS))
@_deadline.once("reusable", Basis.VTS, each_of(timed_checks(Mode.FENCED)))
def older_check_holds_for_an_execution(device: DeviceUnderTest, check: Callable[..., None]) -> None:
    _reusable(check)(device)
