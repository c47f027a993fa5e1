"""Promises of the HAL that comparing one execution's outputs cannot show."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from nnhal.client.cases import Case, Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.vts.harness.checks import Checks, Scope, each_mode, spots
from nnhal.client.vts.harness.device import DeviceUnderTest, Prepared
from nnhal.client.vts.harness.judge import expect_correct, expect_insufficient
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Failed,
    expect,
    expect_refusal,
    expect_status,
    held_to,
)
from nnhal.client.vts.harness.probes import Add, probe
from nnhal.client.vts.harness.trial import Layout
from nnhal.common.model.enums import ErrorStatus, OperandLifeTime
from nnhal.common.model.graph import Array
from nnhal.common.model.replies import Mode
from nnhal.hal_v1_0.transport.pools import read_pool

checks = Checks("robustness")
_THREADS, _ROUNDS = 6, 8
_T = TypeVar("_T")


def _shortable(scope: Scope) -> list[Case]:
    return [case for case in scope.spots if case.outputs[0].values.nbytes > 1]


def _pooled(scope: Scope) -> list[Case]:
    pooled = OperandLifeTime.CONSTANT_REFERENCE
    return [c for c in scope.spots if any(o.lifetime is pooled for o in c.model.operands)][:4]


def expect_same(case: Case, first: Sequence[Array], again: Sequence[Array], when: str) -> None:
    """Warns unless the values are exactly the same, where they are not sampled or unspecified."""
    with held_to(Basis.ADVICE):
        for position, expected in enumerate(case.outputs):
            if expected.ignored or case.multinomial_tolerance is not None:
                continue
            if fault := values_mismatch(again[position], first[position], Tolerance()):
                raise Failed(f"{when}, the answer differs from the first: output {position}{fault}")


@checks.per_case("inputs-unchanged", Basis.HAL, spots, is_sample=True)
def inputs_are_not_written(device: DeviceUnderTest, case: Case) -> None:
    """Uses registered pools, because only those can be read back afterwards."""
    for mode in device.proxy.modes:
        expect_correct(device.prepared(case).run(case, mode, register=True))


@checks.per_case("guard-bytes", Basis.PROTOCOL, spots, is_sample=True)
def only_outputs_are_written(device: DeviceUnderTest, case: Case) -> None:
    """Puts inputs and outputs in one pool in reverse order, then gives outputs spare bytes."""
    for mode in device.proxy.modes:
        for layout in (Layout(mixed=True), Layout(spare=12, stated=True)):
            expect_correct(device.prepared(case).run(case, mode, layout=layout))


@checks.per_case("short-output", Basis.HAL, _shortable, is_sample=True)
def short_output_is_not_overrun(device: DeviceUnderTest, case: Case) -> None:
    layout = Layout(short=True, mixed=True)
    for mode in device.proxy.modes:
        expect_insufficient(device.prepared(case).run(case, mode, 1, layout, register=True))


@checks.per_case("repeatable", Basis.ADVICE, spots, is_sample=True)
def same_answer_every_time(device: DeviceUnderTest, case: Case) -> None:
    prepared = device.prepared(case)
    first = prepared.verify(case)
    for mode in device.proxy.modes:
        for _ in range(2):
            expect_same(case, first, prepared.verify(case, mode), f"on a repeat in {mode} mode")


@checks.per_case("constants-pool", Basis.PROTOCOL, _pooled, is_sample=True)
def constants_are_read_and_kept(device: DeviceUnderTest, case: Case) -> None:
    """Checks that a pool of constants is not written, and may be released after preparation."""
    device.prepared(case)
    model, link = device.model_of(case), device.proxy.link
    with device.proxy.sent_model(model, register=True) as wire:
        before = read_pool(link, wire.pools[0].pool_id)
        preparation = device.proxy.prepare(wire)
        prepared = device.adopt(model, preparation)
        expect_status("prepareModel with a registered pool", preparation, ErrorStatus.NONE)
        prepared.verify(case)
        unchanged = read_pool(link, wire.pools[0].pool_id) == before
        expect(unchanged, "the device wrote to the pool of the model's constants")
    prepared.verify(case)


@checks.once("notify-once", Basis.HAL)
def every_callback_fires_once(device: DeviceUnderTest) -> None:
    """Makes calls that succeed and fail in each way. The proxy counts each one's callbacks."""
    made = probe(device)
    case, mode = made.case(), device.proxy.modes[0]
    made.prepared.verify(case, mode)
    expect_insufficient(made.prepared.run(case, mode, layout=Layout(short=True)))
    seen = made.prepared.run(case, mode, tamper=lambda request: request.Clear())
    expect_refusal("executing an empty request", seen.result)
    expect_refusal(
        "preparing an empty model", device.proxy.prepare(device.proxy.codec.messages.Model())
    )


@checks.once("fresh-inputs", Basis.HAL, each_mode)
def each_execution_reads_its_inputs(device: DeviceUnderTest, mode: Mode) -> None:
    """Alternates between two models, which exposes results or weights that are left over."""
    first, second = probe(device), probe(device, lambda add, x, y: [add(add(x, y), x)])
    for seed in range(_ROUNDS):
        made = first if seed % 4 < 2 else second
        made.prepared.verify(made.case(seed), mode)


@checks.once("concurrent", Basis.HAL, each_mode)
def executions_of_one_model_overlap(device: DeviceUnderTest, mode: Mode) -> None:
    made = probe(device, shape=(1, 32, 32, 8))

    def work(thread: int) -> None:
        own = Prepared(device.proxy, made.model, made.prepared.id)
        try:
            for round in range(_ROUNDS):
                own.verify(made.case(thread * _ROUNDS + round), mode)
        finally:
            own.close_runners()

    _together(work)


@checks.once("concurrent-preparation", Basis.HAL)
def preparations_overlap(device: DeviceUnderTest) -> None:
    def work(thread: int) -> None:
        made = probe(device, shape=(1, 2, 3, 1 + thread))
        made.prepared.verify(made.case(thread))

    _together(work)


def _together(work: Callable[[int], None]) -> None:
    start = threading.Barrier(_THREADS)

    def released(thread: int) -> None:
        start.wait()
        work(thread)

    with ThreadPoolExecutor(_THREADS) as threads:
        # Each gets the test's context, which collects the warnings.
        for future in [threads.submit(copy_context().run, released, n) for n in range(_THREADS)]:
            future.result()


@checks.once("output-feeds-operation", Basis.HAL, each_mode)
def output_is_read_again(device: DeviceUnderTest, mode: Mode) -> None:
    def recipe(add: Add[_T], x: _T, y: _T) -> list[_T]:
        total = add(x, y)
        return [total, add(add(total, total), y)]

    made = probe(device, recipe)
    made.prepared.verify(made.case(), mode)


@checks.once("swapped-outputs", Basis.HAL, each_mode)
def outputs_follow_the_index_list(device: DeviceUnderTest, mode: Mode) -> None:
    """Uses a model whose outputIndexes are in neither operand order nor execution order."""

    def recipe(add: Add[_T], x: _T, y: _T) -> list[_T]:
        first, second, third = add(x, x), add(x, y), add(y, y)
        return [third, first, second]

    made = probe(device, recipe)
    made.prepared.verify(made.case(), mode)


@checks.once("large-pools", Basis.PROTOCOL, each_mode)
def pools_of_several_chunks(device: DeviceUnderTest, mode: Mode) -> None:
    made = probe(device, shape=(1, 331, 257, 17))
    made.prepared.verify(made.case(), mode)
