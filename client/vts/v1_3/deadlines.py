"""Priorities, deadlines and loop timeouts."""

import time
from collections.abc import Iterator

import numpy as np

from nnhal.client.builder import ModelBuilder
from nnhal.client.cases import Case, Expected
from nnhal.client.vts.harness.checks import Checks, Scope, each_name
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.judge import expect_bare_error, expect_correct
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Unsupported,
    expect,
    expect_refusal,
    expect_status,
    held_to,
)
from nnhal.client.vts.harness.probes import probe
from nnhal.client.vts.v1_3.fenced import MISSED, expect_fence_in_error, hold
from nnhal.client.vts.v1_3.proxy import each_call, proxy_of, with_options
from nnhal.common.model.budget import DEFAULT_LOOP_SECONDS, MAX_LOOP_SECONDS
from nnhal.common.model.enums import ErrorStatus, FenceState, Priority, Version
from nnhal.common.model.replies import Mode, Reply

checks = Checks("deadline")
_DEADLINES = {"now": 0.0, "short": 0.005, "unlimited": 2.0**64 / 1e9}


def _each_deadline_and_call(scope: Scope, case: None) -> Iterator[tuple[str, tuple[str, Mode]]]:
    for way, (mode,) in each_call(scope, case):
        yield from ((f"{way}/{name}", (name, mode)) for name in _DEADLINES)


def _met(what: str, deadline: str, reply: Reply) -> bool:
    """Checks that the status is allowed for this deadline. Returns whether the work was done."""
    allowed = (ErrorStatus.NONE,) if deadline == "unlimited" else (ErrorStatus.NONE, *MISSED)
    expect_status(f"with a deadline of {_DEADLINES[deadline]:g} s, {what}", reply, *allowed)
    return reply.status is ErrorStatus.NONE


def _unless_ignored(deadline: str, met: bool) -> None:
    """Raises Unsupported if work was done past its deadline, since giving up is optional."""
    if met and deadline == "now":
        raise Unsupported("the device does not give up on work whose deadline has passed")


@checks.once("priority", Basis.VTS)
def every_priority_prepares(device: DeviceUnderTest) -> None:
    made = probe(device)
    for priority in Priority:
        with device.proxy.sent_model(made.model) as wire:
            preparation = proxy_of(device).with_options(priority=priority).prepare(wire)
        prepared = device.adopt(made.model, preparation)
        expect_status(f"prepareModel at priority {priority.name}", preparation, ErrorStatus.NONE)
        prepared.verify(made.case())


@checks.once("prepare", Basis.VTS, each_name(_DEADLINES))
def preparation_meets_or_misses(device: DeviceUnderTest, deadline: str) -> None:
    made = probe(device)
    with device.proxy.sent_model(made.model) as wire:
        preparation = proxy_of(device).with_options(deadline=_DEADLINES[deadline]).prepare(wire)
    prepared = device.adopt(made.model, preparation)
    expect(not preparation.launch, f"a deadline made the launch fail, with {preparation}")
    if met := _met("prepareModel", deadline, preparation):
        prepared.verify(made.case())
    _unless_ignored(deadline, met)


@checks.once("execute", Basis.VTS, _each_deadline_and_call)
def execution_meets_or_misses(device: DeviceUnderTest, deadline: str, mode: Mode) -> None:
    made = probe(device)
    seen = with_options(made.prepared, deadline=_DEADLINES[deadline]).run(made.case(), mode, 1)
    if mode is Mode.ASYNC:
        expect(not seen.result.launch, f"a deadline made the launch fail, with {seen.result}")
    if met := _met("the execution", deadline, seen.result):
        expect_correct(seen)
    else:
        expect_bare_error("the execution", seen.result)
        expect_fence_in_error("the execution missed its deadline", seen.result)
    made.prepared.verify(made.case(), mode)
    _unless_ignored(deadline, met)


@checks.once("while-held-back", Basis.HAL)
def deadline_ends_a_wait_for_fences(device: DeviceUnderTest) -> None:
    held, _ = hold(device, deadline=0.2)
    if held.launch.fence and proxy_of(device).wait_fence(held.launch.fence, 2) is FenceState.ACTIVE:
        raise Unsupported(
            "the device does not give up on an execution that waits past its deadline"
        )
    result = held.result()
    expect_status("an execution held back past its deadline", result, *MISSED)
    expect_fence_in_error("the execution missed its deadline", result)


def loops() -> tuple[Case, Case]:
    """Returns a finite and an endless loop, which add 1 or 0 to x until it reaches 10."""

    def graph(is_condition: bool) -> ModelBuilder:
        builder = ModelBuilder()
        x, step = builder.input((1,)), builder.input((1,))
        builder.finish(builder.less(x, 10.0) if is_condition else builder.add(x, step))
        return builder

    main = ModelBuilder()
    model = main.finish(
        *main.while_(graph(True), graph(False), [main.input((1,)), main.input((1,))])
    )
    one, ten = np.ones(1, np.float32), Expected.of(np.full(1, 10, np.float32))
    finite, endless = (Case("loop", Version.V1_3, model, (one, one * s), (ten,)) for s in (1, 0))
    return finite, endless


@checks.once("loop-timeout", Basis.VTS, each_call)
def endless_loop_is_ended(device: DeviceUnderTest, mode: Mode) -> None:
    finite, endless = loops()
    prepared = device.prepare(finite.model)
    started = time.monotonic()
    result = with_options(prepared, loop_timeout=0.001).run(endless, mode, 1).result
    took = time.monotonic() - started
    if result.status is ErrorStatus.GENERAL_FAILURE:
        raise Unsupported(f"an endless loop gave {result}")
    expect_status("an endless loop with a timeout of 1 ms", result, *MISSED)
    expect_bare_error("the loop", result)
    with held_to(Basis.HAL):
        expect(took < DEFAULT_LOOP_SECONDS, f"a loop with a timeout of 1 ms ran for {took:.1f} s")
    with held_to(Basis.PROTOCOL):
        too_long = with_options(prepared, loop_timeout=MAX_LOOP_SECONDS + 0.001).run(finite, mode)
        expect_refusal("an execution with a loop timeout above the maximum", too_long.result)
    with_options(prepared, loop_timeout=MAX_LOOP_SECONDS).verify(finite, mode)


@checks.once("loop-timeout/burst", Basis.PROTOCOL)
def older_call_gets_an_older_status(device: DeviceUnderTest) -> None:
    """Checks that a burst, which has no MISSED_DEADLINE status, gives GENERAL_FAILURE instead."""
    finite, endless = loops()
    prepared = device.prepare(finite.model)
    result = prepared.run(endless, Mode.BURST).result
    expect_status("an endless loop in a burst", result, ErrorStatus.GENERAL_FAILURE)
    prepared.verify(finite, Mode.BURST)
