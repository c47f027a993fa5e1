"""Fenced execution: its results, and that it waits for its fences."""

import time
from collections.abc import Iterator
from dataclasses import replace

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Checks, Scope
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import (
    Observation,
    expect_correct,
    expect_no_stray_write,
    expect_no_timing,
    unless_refused,
)
from nnhal.client.vts.harness.outcomes import (
    REFUSALS,
    Basis,
    Failed,
    Unsupported,
    expect,
    expect_refusal,
    expect_status,
    held_to,
)
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.harness.trial import Layout, Trial
from nnhal.client.vts.v1_3.buffers import has_nonempty_outputs
from nnhal.client.vts.v1_3.proxy import proxy_of, with_options
from nnhal.common.model.enums import ErrorStatus, FenceState
from nnhal.common.model.replies import ExecutionResult, Mode, Timing
from nnhal.common.model.tensor import declared_shape, full_shape
from nnhal.hal_v1_0.proxy import write_request
from nnhal.hal_v1_0.transport.pools import SentPools, discard, read_pool, write_pool

checks = Checks("fenced")
# Long enough for a device that ignores a fence to finish a small ADD many times over.
_HOLD_SECONDS = 0.3
_DURATION = 1.0
MISSED = (ErrorStatus.MISSED_DEADLINE_TRANSIENT, ErrorStatus.MISSED_DEADLINE_PERSISTENT)


def expect_fenced_correct(seen: Observation) -> None:
    """Checks a fenced execution, which reports no shapes and has a second timing."""
    expect_correct(replace(seen, reports_shapes=False))
    on_device, in_driver = fenced = seen.result.timing_fenced
    expect(seen.measured or fenced == Timing(), f"timingFenced is {fenced} without MeasureTiming")
    if on_device is not None and in_driver is not None and on_device > in_driver:
        raise Failed(f"in timingFenced, timeOnDevice {on_device} exceeds timeInDriver {in_driver}")


@held_to(Basis.HAL)
def expect_fence_in_error(cause: str, result: ExecutionResult) -> None:
    """Checks the fence of a failed execution, for a cause after which it may not be signalled."""
    expect(
        result.fence is not FenceState.SIGNALED, f"{cause}, but its fence is SIGNALED, not ERROR"
    )


def _timed_or_not(scope: Scope, case: Case) -> Iterator[tuple[str, tuple[int]]]:
    if not case.expect_failure:
        yield "fenced", (0,)
        yield "fenced-timed", (1,)


@checks.per_case("", Basis.VTS, lambda scope: scope.cases, _timed_or_not)
def case_gives_its_outputs(device: DeviceUnderTest, case: Case, measure: int) -> None:
    declared = [declared_shape(case.model.operands[i]) for i in case.model.output_indexes]
    layout = Layout(stated=None in map(full_shape, declared))
    seen = device.prepared(case).run(case, Mode.FENCED, measure, layout)
    if has_nonempty_outputs(case):
        expect_fenced_correct(seen)
    else:
        if seen.result.status is not ErrorStatus.INVALID_ARGUMENT:
            unless_refused(seen)
        expect_refusal("a fenced execution with an output of unknown shape", seen.result)


@checks.once("invalid-request", Basis.VTS)
def invalid_request_gets_no_fence(device: DeviceUnderTest) -> None:
    made = probe(device)
    for text, edit in (
        ("an input removed", lambda request: request.inputs.pop()),
        ("an output removed", lambda request: request.outputs.pop()),
        ("no pools", lambda request: request.ClearField("pools")),
    ):
        seen = made.prepared.run(made.case(), Mode.FENCED, tamper=edit)
        expect_refusal(f"with {text}, executeFenced", seen.result)
    case = made.case()
    expect_fenced_correct(made.prepared.run(case, Mode.FENCED))
    seen = device.prepared(case, unspecified=True).run(case, Mode.FENCED)
    unless_refused(seen)
    expect_refusal("with unspecified output shapes, executeFenced", seen.result)


@checks.once("short-output", Basis.HAL)
def short_output_fails_the_execution(device: DeviceUnderTest) -> None:
    made = probe(device)
    seen = made.prepared.run(made.case(), Mode.FENCED, 1, Layout(short=True), register=True)
    # Neither executeFenced nor getExecutionInfo lists OUTPUT_INSUFFICIENT_SIZE.
    expect_status("with output 0 one byte short, executeFenced", seen.result, *REFUSALS)
    expect_no_timing(seen.result, "after a failure")
    expect_no_stray_write(seen)
    expect_fenced_correct(made.prepared.run(made.case(), Mode.FENCED))


def _new_fence(device: DeviceUnderTest) -> str:
    fence = proxy_of(device).create_fence()
    device.cleanup.callback(discard, device.proxy.link, fence)
    return fence


@checks.once("invalid-fence", Basis.VTS)
def bad_fence_is_refused(device: DeviceUnderTest) -> None:
    made, good, failed = probe(device), _new_fence(device), _new_fence(device)
    proxy_of(device).signal_fence(good)
    proxy_of(device).signal_fence(failed, error=True)

    def run(*fences: str) -> Observation:
        return with_options(made.prepared, wait_for=fences).run(made.case(), Mode.FENCED)

    expect_refusal("with a null fence, executeFenced", run(good, "").result)
    expect_refusal("with an unknown fence, executeFenced", run("?").result)
    expect_status("with a failed fence, executeFenced", run(failed).result, *REFUSALS)
    expect_fenced_correct(run(good))


class Held:
    """A launched fenced execution. Its inputs are wrong until `supply_inputs` is called."""

    def __init__(self, device: DeviceUnderTest, measure: int = 0, **options: object) -> None:
        self._made = made = probe(device)
        self._proxy, self._measure = proxy_of(device), measure
        self._trial = Trial(made.case(seed=1), Layout(), reports_shapes=False)
        early = Trial(made.case(seed=0), Layout(), reports_shapes=False).pools[0]
        pools = SentPools(self._proxy.link, [early, self._trial.pools[1]], register=True)
        self._sent = device.cleanup.enter_context(pools)
        request = write_request(self._trial.inputs, self._trial.outputs, self._sent)
        launcher = self._proxy.with_options(**options)
        self.launch = launcher.launch_fenced(made.prepared.id, request, measure)
        device.cleanup.callback(self._proxy.discard_fenced, self.launch)
        if self.launch.status in MISSED and "deadline" in options:
            raise Unsupported(f"the device gave up at once, with {self.launch}")
        expect_status("executeFenced", self.launch, ErrorStatus.NONE)

    def expect_waiting(self, why: str) -> None:
        state = self._proxy.wait_fence(self.launch.fence, 0) if self.launch.fence else None
        expect(state is FenceState.ACTIVE, f"{why}, the execution's fence is no longer ACTIVE")
        outputs = read_pool(self._proxy.link, self._sent.memories[1].pool_id)
        expect(outputs == self._trial.pools[1], f"{why}, the output has already been written")
        early = self._proxy.execution_info(self.launch.callback)[0]
        expect_status(f"{why}, getExecutionInfo", early, ErrorStatus.GENERAL_FAILURE)

    def supply_inputs(self) -> None:
        write_pool(self._proxy.link, self._sent.memories[0].pool_id, self._trial.pools[0])

    def result(self) -> ExecutionResult:
        return self._proxy.finish_fenced(self.launch)

    def verify(self) -> ExecutionResult:
        result = self.result()
        pools = {index: self._sent.fetch(index, result) for index in range(2)}
        model, measured, version = self._made.model, bool(self._measure), self._proxy.version
        expect_fenced_correct(
            Observation(model, self._trial, result, pools, measured, False, version)
        )
        return result


def hold(device: DeviceUnderTest, fences: int = 1, **options: object) -> tuple[Held, list[str]]:
    ids = [_new_fence(device) for _ in range(fences)]
    return Held(device, 1, wait_for=ids, **options), ids


@checks.once("held-back", Basis.HAL)
def execution_waits_for_every_fence(device: DeviceUnderTest) -> None:
    held, (first, second) = hold(device, 2)
    proxy_of(device).signal_fence(first)
    time.sleep(_HOLD_SECONDS)
    held.expect_waiting("with one of two fences held back")
    held.supply_inputs()
    proxy_of(device).signal_fence(second)
    result = held.verify()
    launched, fenced = result.timing.time_in_driver, result.timing_fenced.time_in_driver
    if launched is not None and fenced is not None:
        waited = (launched - fenced) / 1e6
        expect(waited > _HOLD_SECONDS / 2, f"the two timings differ by {waited} s, not by the wait")


@checks.once("chain", Basis.HAL)
def execution_waits_for_another(device: DeviceUnderTest) -> None:
    first, (gate,) = hold(device)
    first.expect_waiting("with its fence held back")
    second = Held(device, wait_for=[first.launch.fence])
    time.sleep(_HOLD_SECONDS)
    second.expect_waiting("before the execution that it waits for has run")
    first.supply_inputs()
    second.supply_inputs()
    proxy_of(device).signal_fence(gate)
    second.verify()
    first.verify()


@checks.once("failing-fence", Basis.HAL)
def failure_reaches_the_execution(device: DeviceUnderTest) -> None:
    """Signals an error on one fence while another is still unsignalled."""
    held, (failing, _) = hold(device, 2)
    proxy_of(device).signal_fence(failing, error=True)
    result = held.result()
    expect(result.status, "an execution succeeded although a fence that it waited for failed")
    expect_fence_in_error("a fence that it waited for failed", result)
    expect_no_timing(result, "after a failure")


@checks.once("duration", Basis.HAL)
def duration_counts_from_the_last_fence(device: DeviceUnderTest) -> None:
    held, (fence,) = hold(device, duration=_DURATION)
    time.sleep(_DURATION + 0.1)
    held.expect_waiting("with its fence held back for longer than the duration")
    held.supply_inputs()
    signalled = time.monotonic()
    proxy_of(device).signal_fence(fence)
    if (result := held.result()).status in MISSED and time.monotonic() - signalled > _DURATION:
        raise Unsupported(f"the device needs more than {_DURATION:g} s for an ADD: {result}")
    held.verify()
