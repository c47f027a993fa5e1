import itertools
import re
from dataclasses import replace

import numpy as np
import pytest

from nnhal.common import (
    Executor,
    GeneralFailure,
    InvalidArgument,
    InvalidModel,
    OperandLifeTime,
    OperandType,
    OperationType,
    Version,
    validate_model,
)
from nnhal.common.hosting.device import Device
from nnhal.common.model.budget import Budget, within
from nnhal.common.model.errors import MissedDeadlineTransient
from nnhal.common.operations.definitions import control_flow
from nnhal.common.runtime import runner
from nnhal.common.validation import models as validation
from nnhal.common.validation.models import validate_signatures
from nnhal.common.validation.subgraphs import MAX_NESTING, subgraph_operand
from nnhal.server.drivers.reference import ReferenceDriver
from tests.support import android_cases, built_in_cases, fault_of, named, needs_shared, run
from tools.cases.families.control_flow import Flow
from tools.cases.graph import BOOL8, FLOAT32, INT32

IF, LOOP = "if_float32_true", "while_float32_6_iterations"


def with_operand(graph, index, **fields):
    operands = list(graph.operands)
    operands[index] = replace(operands[index], **fields)
    return replace(graph, operands=tuple(operands))


def with_subgraph(model, index, change):
    graphs = list(model.referenced)
    graphs[index] = change(graphs[index])
    return replace(model, referenced=tuple(graphs))


def chain(depth):
    """`depth` subgraphs within each other. Each is named twice, and the innermost negates."""
    g = Flow("chain")
    x = g.input(FLOAT32, [3.0])
    inner, (value,) = g.subgraph(x)
    inner.operation("NEG", [value], [inner.output(FLOAT32, [0])])
    for index in range(depth - 1):
        graph, values = g.subgraph(x)
        graph.if_(graph.constant(BOOL8, [True]), index, index, values, graph.output(FLOAT32, [0]))
    g.if_(g.constant(BOOL8, [False]), depth - 1, depth - 1, [x], g.output(FLOAT32, [-3.0]))
    return g.case()


def calls_to(monkeypatch, module, name):
    calls, original = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def test_shared_subgraphs_are_bound_planned_and_asked_about_once(monkeypatch):
    case, driver = chain(MAX_NESTING), ReferenceDriver()
    bound = calls_to(monkeypatch, validation, "bind")
    planned = calls_to(monkeypatch, runner, "OperationStep")
    asked = calls_to(monkeypatch, driver, "why_unsupported")
    valid = validate_model(case.model)
    assert Executor(valid).run(case.inputs)[0].tolist() == [-3.0]
    assert Device(driver).declined(valid) == {}
    assert len(bound) == len(planned) == len(asked) == MAX_NESTING + 1


@pytest.mark.parametrize("depth", [MAX_NESTING + 1, 1500])
def test_deeper_nesting_is_refused_but_need_not_be_by_every_device(depth):
    model = chain(depth).model
    assert validate_signatures(model).version is Version.V1_3
    with pytest.raises(InvalidModel, match=f"nested {depth} deep; the limit is 32"):
        validate_model(model)
    assert f"at most {MAX_NESTING} deep" in control_flow.If.__doc__


@pytest.mark.parametrize(
    ("depth", "path"), [(1, "0 -> 0"), (3, "0 -> 2 -> 1 -> 0"), (1500, r".* -> \.\.\. -> 0")]
)
def test_a_cycle_is_refused_with_its_path(depth, path):
    model = with_subgraph(
        chain(depth).model,
        0,
        lambda graph: replace(graph, operands=(*graph.operands, subgraph_operand(depth - 1))),
    )
    with pytest.raises(InvalidModel, match=f"^subgraph 0 refers to itself: {path}$"):
        validate_signatures(model)


ILLEGAL = {
    "if_branch_of_other_type": "input 2 (else_model) has an input 0 that is TENSOR_FLOAT16 [2, 3]",
    "if_branch_of_other_shape": "[3, 2], must be TENSOR_FLOAT32 [2, 3] to match x",
    "if_branch_of_other_scale": "with scale 0.5 and zeroPoint 120, must be",
    "if_branch_with_fewer_inputs": "(else_model) has 1 inputs, must have 2 to match x",
    "if_branch_that_names_itself": "subgraph 1 refers to itself: 1 -> 1",
    "if_branch_with_illegal_operation": "subgraph 1: operation 0 (SUB): input 1 (y) is TENSOR_INT",
    "if_branch_that_does_not_exist": "names subgraph 1, but the model has 1",
    "while_of_unknown_size": "inputs (x) has TENSOR_FLOAT32 [?] at position 0",
    "while_condition_of_two_values": "gives TENSOR_BOOL8 [2], must give one TENSOR_BOOL8 [1]",
}


@pytest.mark.parametrize("name", ILLEGAL)
def test_each_illegal_case_is_refused_at_once_and_for_its_own_reason(name):
    with pytest.raises(InvalidModel, match=re.escape(ILLEGAL[name])):
        validate_signatures(named(name).model)


def subgraph_index(model):
    return next(i for i, o in enumerate(model.operands) if o.type is OperandType.SUBGRAPH)


def only_outputs(graph, count):
    for index in graph.output_indexes[count:]:
        graph = with_operand(graph, index, lifetime=OperandLifeTime.TEMPORARY_VARIABLE)
    return replace(graph, output_indexes=graph.output_indexes[:count])


BREAKS = {
    "SUBGRAPH is both type and lifetime": (
        IF,
        lambda m: with_operand(m, subgraph_index(m), lifetime=OperandLifeTime.CONSTANT_COPY),
    ),
    "(UINT32) has lifetime SUBGRAPH": (
        IF,
        lambda m: with_operand(m, subgraph_index(m), type=OperandType.UINT32),
    ),
    "has no 32-bit index": (IF, lambda m: with_operand(m, subgraph_index(m), value=None)),
    "(condition) has shape [2], must be [1]": (IF, lambda m: with_operand(m, 2, dimensions=(2,))),
    "(condition) has shape [?], must be [1]": (IF, lambda m: with_operand(m, 2, dimensions=(0,))),
    "subgraph 1: only the main graph": (
        IF,
        lambda m: with_subgraph(m, 1, lambda g: replace(g, referenced=m.referenced)),
    ),
    "subgraph 1: operand 0 (TENSOR_FLOAT32) has scale 1": (
        IF,
        lambda m: with_subgraph(m, 1, lambda g: with_operand(g, 0, scale=1.0)),
    ),
    "(then_model) has an output 0 that is TENSOR_FLOAT32 [2, 3], must be TENSOR_FLOAT32 [6]": (
        IF,
        lambda m: with_operand(m, m.output_indexes[0], dimensions=(6,)),
    ),
    "(body_model) has an output 0 that is TENSOR_FLOAT32 [2, 3], must be TENSOR_FLOAT32 [?]": (
        LOOP,
        lambda m: with_operand(m, m.output_indexes[0], dimensions=(0,)),
    ),
    "must be TENSOR_INT32 [1] to match its inputs": (
        LOOP,
        lambda m: with_subgraph(m, 0, lambda g: with_operand(g, g.output_indexes[1], scale=2.0)),
    ),
    "(body_model) has 2 outputs, must have at least the operation's 3": (
        "while_crossed_state_2_iterations",
        lambda m: with_subgraph(m, 0, lambda g: only_outputs(g, 2)),
    ),
    "(body_model) has TENSOR_FLOAT32 [?, 3] as input 0": (
        LOOP,
        lambda m: with_subgraph(m, 0, lambda g: with_operand(g, 0, dimensions=(0, 3))),
    ),
    "outputs (results) has TENSOR_FLOAT32 of unknown rank": (
        LOOP,
        lambda m: with_operand(m, m.output_indexes[0], dimensions=()),
    ),
}


@pytest.mark.parametrize("message", BREAKS)
def test_every_device_must_refuse(message):
    name, change = BREAKS[message]
    with pytest.raises(InvalidModel, match=re.escape(message)):
        validate_signatures(change(named(name).model))


LATE_BREAKS = {
    "inputs (x) has TENSOR_FLOAT32 [?, 3]": lambda m: with_operand(m, 0, dimensions=(0, 3)),
    "subgraph 2 is not named": lambda m: replace(m, referenced=(*m.referenced, m.referenced[0])),
    "subgraph 1: operation 0 (SUB): input 2 (activation) is 9": lambda m: with_subgraph(
        m, 1, lambda g: with_operand(g, g.operations[0].inputs[2], value=b"\x09\0\0\0")
    ),
}


@pytest.mark.parametrize("message", LATE_BREAKS)
def test_what_androids_validator_lets_through_is_not_demanded_of_others(message):
    model = LATE_BREAKS[message](named(IF).model)
    validate_signatures(model)
    with pytest.raises(InvalidModel, match=re.escape(message)):
        validate_model(model)


def test_subgraphs_need_hal_1_3():
    with pytest.raises(InvalidModel, match=r"^operation 0 \(IF\) needs HAL 1.3, but .* HAL 1.2"):
        validate_model(named(IF).model, Version.V1_2)


def without_output_extents(case):
    model = case.model
    for index in model.output_indexes:
        model = with_operand(model, index, dimensions=(0,) * len(model.operands[index].dimensions))
    return replace(case, model=model)


@pytest.mark.parametrize(
    "cases", [built_in_cases, pytest.param(android_cases, marks=needs_shared)], ids=["own", "all"]
)
def test_cases_pass_with_and_without_the_extents_of_their_outputs(cases):
    chosen = [case for case in cases() if case.model.referenced and not case.expect_failure]
    chosen += [without_output_extents(case) for case in chosen]
    assert len(chosen) >= 100
    assert {case.name: fault for case in chosen if (fault := fault_of(case))} == {}


def test_branches_must_agree_where_the_output_leaves_its_extents_open():
    g = Flow("branches")
    x, branches = g.input(FLOAT32, [1, 2]), []
    for count in (1, 2):
        graph, values = g.subgraph(x)
        joined = graph.output(FLOAT32, np.zeros(2 * count))
        graph.operation("CONCATENATION", [*values * count, 0], [joined])
        branches.append(graph)
    g.if_(g.input(BOOL8, [True]), *branches, [x], g.output(FLOAT32, [1, 2], declared=(0,)))
    with pytest.raises(InvalidModel, match=r"\[4\], must be .* \[2\] to match then_model's"):
        validate_model(g.case().model)


def test_an_if_may_pass_nothing():
    g, branches = Flow("nothing"), []
    for value in (1.0, 2.0):
        graph, _ = g.subgraph()
        graph.apply("MUL", graph.constant(FLOAT32, [value]), [10.0])
        branches.append(graph)
    g.if_(g.input(BOOL8, [False]), *branches, [], g.output(FLOAT32, [20.0]))
    assert run(g.case())[0].tolist() == [20.0]


def test_a_driver_reaches_subgraphs_as_valid_models():
    valid = validate_model(named("if_relaxed_false").model)
    (node,) = valid.nodes
    assert node.subgraphs == {"then_model": valid.referenced[0], "else_model": valid.referenced[1]}
    other = node["else_model"]
    assert (other.index, other.relaxed, other.nodes[0].op.name) == (1, True, "SUB")


def test_an_operation_is_declined_with_anything_in_its_subgraphs():
    class NoSub(ReferenceDriver):
        def why_unsupported(self, node):
            return "no subtracter" if node.type is OperationType.SUB else None

    device = Device(NoSub())
    assert device.declined(validate_model(named(LOOP).model)) == {}
    valid = validate_model(named("while_around_if").model)
    assert device.declined(valid) == {
        0: "in body_model (subgraph 0), operation 1 (IF): "
        "in else_model (subgraph 2), operation 0 (SUB): no subtracter"
    }
    with pytest.raises(InvalidArgument, match="no subtracter"):
        device.prepare(valid)


def test_an_undefined_operation_in_a_subgraph_is_declined():
    def to_oem(graph):
        operation = replace(graph.operations[0], type=OperationType.OEM_OPERATION)
        return replace(graph, operations=(operation,))

    valid = validate_model(with_subgraph(named(IF).model, 1, to_oem))
    assert "(subgraph 1), operation 0 (OEM_OP" in Device(ReferenceDriver()).declined(valid)[0]
    with pytest.raises(GeneralFailure, match=r"^subgraph 1: operation 0 cannot run"):
        Executor(valid)


def test_a_failure_names_the_path_to_it_and_only_the_chosen_branch_runs():
    def looking_up(flag):
        g = Flow("lookup")
        x = [g.input(FLOAT32, [1.0]), g.input(INT32, [7])]
        inner, (table, index) = g.subgraph(*x)
        inner.operation("GATHER", [table, 0, index], [inner.output(FLOAT32, [0])])
        outer, values = g.subgraph(*x)
        outer.if_(outer.constant(BOOL8, [False]), inner, inner, values, outer.output(FLOAT32, [0]))
        safe, (table, _) = g.subgraph(*x)
        safe.apply("ADD", table, table)
        g.if_(g.input(BOOL8, [flag]), outer, safe, x, g.output(FLOAT32, [2.0]))
        return g.case()

    assert fault_of(looking_up(False)) is None
    assert fault_of(looking_up(True)).startswith(
        "operation 0 (IF): in then_model (subgraph 1), "
        "operation 0 (IF): in else_model (subgraph 0), operation 0 (GATHER): input 2"
    )


@pytest.fixture
def clock(monkeypatch):
    """A clock for loops that moves on by a second each time it is read."""
    ticks = itertools.count(1)

    class Time:
        monotonic = staticmethod(lambda: float(next(ticks)))

    monkeypatch.setattr(control_flow, "time", Time)
    return ticks


def test_the_timeout_is_tested_once_an_iteration_after_the_condition(clock):
    with within(Budget(loop_seconds=0)):
        assert fault_of(named("while_float32_0_iterations")) is None
    with within(Budget(loop_seconds=6.5)):
        assert fault_of(named(LOOP)) is None
    with within(Budget(loop_seconds=5.5)), pytest.raises(MissedDeadlineTransient) as raised:
        run(named(LOOP))
    assert str(raised.value) == "operation 0 (WHILE): the loop timeout of 5.5 s has passed"


def test_each_of_two_loops_in_a_row_has_the_whole_timeout(clock):
    with within(Budget(loop_seconds=3.5)):
        assert fault_of(named("while_shared_subgraphs")) is None


def test_an_inner_loop_stops_when_the_outer_one_runs_out(clock):
    with within(Budget(loop_seconds=12.5)), pytest.raises(MissedDeadlineTransient) as raised:
        run(named("while_nested"))
    assert "in body_model (subgraph 2), operation 0 (WHILE): the loop timeout" in str(raised.value)
    assert next(clock) == 15


def test_the_budget_is_checked_before_each_operation_of_each_graph():
    asked, loop, inputs = [], Executor(validate_model(named(LOOP).model)), named(LOOP).inputs
    with within(Budget(is_wanted=lambda: not asked.append(1))):
        loop.run(inputs)
    assert len(asked) == 1 + 7 + 2 * 6
    answers = iter([True] * 5 + [False])
    with within(Budget(is_wanted=answers.__next__)), pytest.raises(GeneralFailure, match="gone"):
        loop.run(inputs)
    with within(Budget(deadline=0.0)), pytest.raises(MissedDeadlineTransient, match="deadline"):
        loop.run(inputs)
