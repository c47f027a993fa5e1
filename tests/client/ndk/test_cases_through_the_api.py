"""Cases run through the C API in the ways of Android's generated tests."""

from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.common import OperandLifeTime, Version
from nnhal.server import Server
from nnhal.server.versions import installed_versions
from tests.client.ndk.calls import Program, fails, run_case, variants_of
from tests.sampling import cover, sample, sized
from tests.support import android_cases, built_in_cases, needs_shared

# The NDK allows the first. The others name subgraphs in ways that its functions cannot.
LEFT_OUT = ("while_of_unknown_size", "if_branch_that_names_itself", "if_branch_that_does_not_exist")


def run_all(program, cases, *names, cache=None):
    for number, case in enumerate(cases):
        variants = variants_of(case)
        for variant in sized([variants[number % len(variants)]], variants):
            with Program(program.nnapi) as own:
                run_case(own, case, variant, *names, cache=cache)


def by_operation(case):
    return [(operation.type, case.expect_failure) for operation in case.model.operations]


def test_built_in_cases(start):
    cases = [case for case in built_in_cases() if case.name not in LEFT_OUT]
    run_all(start(), sample(cases, by_operation))


@needs_shared
@pytest.mark.full
def test_androids_cases(start):
    run_all(start(), sample(android_cases()))


@pytest.mark.parametrize("version", sized(installed_versions()[::3], installed_versions()), ids=str)
def test_a_device_of_any_version_runs_all_that_it_has(start, version, tmp_path):
    def kinds(case):
        outputs = [case.model.operands[index] for index in case.model.output_indexes]
        yield case.version, case.model.relaxed, len(case.inputs) > 0, bool(case.model.referenced)
        yield any(each is None for each in case.inputs), all(o.values.size for o in case.outputs)
        yield from ((operand.type, 0 in operand.dimensions) for operand in outputs)
        yield from sized([], by_operation(case))

    cases = cover([case for case in built_in_cases() if not case.expect_failure], kinds)
    with Server(version=version) as server:
        program = start(server.address)
        # Before 1.2, a device cannot tell an output's shape that depends on values.
        is_own = [c.version <= version and version >= Version.V1_2 for c in cases]
        names = ("nnhal-reference",)
        run_all(program, [c for c, own in zip(cases, is_own, strict=True) if own], *names)
        rest = [c for c, own in zip(cases, is_own, strict=True) if not own]
        run_all(program, rest, cache=tmp_path)


def unsized(model, dimensions):
    """Returns a model in which only the main graph's inputs and a loop's condition have shapes."""

    def graph(each, is_main):
        def operand(o):
            is_open = o.lifetime.is_computed or (
                o.lifetime is OperandLifeTime.MODEL_INPUT and not is_main
            )
            is_kept = not is_open or o.type.dtype.kind == "b" or not o.type.is_tensor
            return o if is_kept else replace(o, dimensions=dimensions(o))

        return replace(each, operands=tuple(map(operand, each.operands)))

    inner = tuple(graph(each, False) for each in model.referenced)
    return replace(graph(model, True), referenced=inner)


@pytest.mark.parametrize("dimensions", [lambda o: (), lambda o: (0,) * len(o.dimensions)])
def test_control_flow_may_have_unknown_sizes(start, dimensions):
    cases = [case for case in built_in_cases() if case.model.referenced and not case.expect_failure]
    with Server(version="1.3") as server:
        program = start(server.address)
        for case in cases[:: sized(4, 1)]:
            run_case(program, replace(case, model=unsized(case.model, dimensions)), "sync")


def test_a_loops_value_may_grow(start):
    def graph(results):
        b = ModelBuilder()
        return b.finish(*results(b, b.input((1,)), b.input((1,), np.int32)))

    below = graph(lambda b, x, count: [b.less(count, 3)])
    body = graph(lambda b, x, count: [b.mul(x, 2.0), b.add(count, 1)])
    model = unsized(graph(lambda b, x, count: b.while_(below, body, [x, count])), lambda o: (0,))
    b = ModelBuilder()
    x, count = b.input((None,)), b.input((None,), np.int32)
    joining = b.finish(b.concatenation([x, x], axis=0), b.add(count, 1))
    model = replace(model, referenced=(model.referenced[0], joining))
    program, outputs = start(), [np.zeros(10, np.float32), np.zeros(1, np.int32)]
    inputs = [np.float32([7]), np.int32([0])]
    execution = program.execution(program.compile(model), inputs, outputs)
    program.Execution_compute(execution)
    assert (program.shape(execution, 0), outputs[0].tolist()) == ((8,), [7] * 8 + [0, 0])


def test_a_loop_without_end_misses_its_deadline(start):
    def graph(results):
        b = ModelBuilder()
        return b.finish(*results(b, b.input((1,))))

    always, body = graph(lambda b, x: [b.equal(x, x)]), graph(lambda b, x: [b.neg(x)])
    program, x = start(), np.ones((2, 1), np.float32)
    compilation = program.compile(graph(lambda b, x: b.while_(always, body, [x])))
    execution = program.execution(compilation, x[:1], x[1:])
    program.Execution_setLoopTimeout(execution, 10**6)
    with fails("MISSED_DEADLINE_TRANSIENT"):
        program.Execution_compute(execution)
