"""The result code of each wrong call, and the reason in the log."""

import ctypes
import mmap
import os
import select
import signal
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client import ModelBuilder
from nnhal.client.ndk import api
from nnhal.client.ndk.model import Draft
from nnhal.common import OperandType, OperationType
from nnhal.common.nnapi import CallFailed, ResultCode, operand_type
from nnhal.common.nnapi.functions import FUNCTIONS, PREFIX
from tests.client.ndk.calls import fails
from tests.server.served import adder

X = np.float32([10, 20, 30, 40])
SUM = X + np.arange(4)


@pytest.fixture
def p(start):
    return start()


def doubling():
    b = ModelBuilder()
    return b.finish(b.mul(b.input((None,)), 2.0))


def test_the_library_has_all_69_functions(library):
    loaded = ctypes.CDLL(library)
    assert len(FUNCTIONS) == 69
    assert set(api.API) == set(FUNCTIONS)
    assert [name for name in FUNCTIONS if not hasattr(loaded, PREFIX + name)] == []


def test_every_function_survives_nulls_and_handles_that_are_none(library, log):
    loaded = ctypes.CDLL(library)
    for name, (_, returns, parameters) in FUNCTIONS.items():
        function, cell = getattr(loaded, PREFIX + name), ctypes.create_string_buffer(64)
        if returns == "int":
            assert function(*[None] * len(parameters)) == ResultCode.UNEXPECTED_NULL, name
            assert f"{name}: UNEXPECTED_NULL" in log.text
        if parameters and parameters[0].handle and not parameters[0].is_result:
            code = function(*[cell] * len(parameters))
            assert returns == "void" or code == ResultCode.BAD_DATA, name
            assert f"{name}: BAD_DATA" in log.text


def test_no_exception_crosses_the_boundary(p, log, monkeypatch):
    monkeypatch.setattr(Draft, "_require_open", lambda self: 1 / 0)
    with fails("OP_FAILED"):
        p.Model_finish(p.own("Model", p.Model_create()))
    assert "ZeroDivisionError" in log.text


def test_an_interrupt_in_a_call_reaches_a_python_program(p, monkeypatch, request):
    def interrupt(self):
        raise KeyboardInterrupt

    # A shell's background job starts with SIGINT ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    monkeypatch.setattr(Draft, "_require_open", interrupt)
    with pytest.raises(KeyboardInterrupt):
        p.Model_finish(p.own("Model", p.Model_create()))


def test_a_freed_object_is_refused(p):
    p.Model_free(model := p.Model_create())
    with fails("BAD_DATA"):
        p.Model_finish(model)


def changed(model, index, **changes):
    operands = list(model.operands)
    operands[index] = replace(operands[index], **changes)
    return replace(model, operands=tuple(operands))


@pytest.mark.parametrize(
    ("change", "function", "reason"),
    [
        (lambda m: changed(m, 0, scale=1.0), "addOperand", "operand 0 (TENSOR_FLOAT32) has scale"),
        (lambda m: changed(m, 1, value=b"abc"), "setOperandValue", "given 3 bytes, but needs 16"),
        (lambda m: changed(m, 0, type=OperandType.TENSOR_INT32), "addOperation", "input 1 (y)"),
        (lambda m: replace(m, input_indexes=(0, 0)), "identifyInputsAndOutputs", "already"),
        (lambda m: replace(m, input_indexes=()), "finish", "no earlier operation writes"),
        (lambda m: replace(m, operations=m.operations * 2), "finish", "already writes"),
    ],
)
def test_a_wrong_model_is_refused_at_the_call_that_shows_it(p, log, change, function, reason):
    with pytest.raises(CallFailed, match=f"Model_{function} returned BAD_DATA"):
        p.model(change(adder()))
    assert reason in log.text


def test_operations_come_in_any_order_but_not_in_a_cycle(p):
    b = ModelBuilder()
    model = b.finish(b.neg(b.sqrt(b.input((4,)))))
    backwards = replace(model, operations=model.operations[::-1])
    np.testing.assert_allclose(p.run(p.compile(backwards), X), -np.sqrt(X))
    root, negation = model.operations
    with fails("BAD_DATA"):
        p.model(replace(model, operations=(replace(root, inputs=negation.outputs), negation)))


def test_a_wrong_shape_fails_only_the_execution(p, log):
    b = ModelBuilder()
    model = b.finish(b.pad(b.input((4,)), [[0, 0]]))
    compilation = p.compile(changed(model, model.operations[0].inputs[1], dimensions=(2,)))
    with fails("OP_FAILED"):
        p.run(compilation, X)
    assert "input 1 (paddings) has rank 1, must be 2" in log.text


def test_no_device_runs_an_oem_operation(p):
    model = adder()
    (add,) = model.operations
    model = replace(model, operations=(replace(add, type=OperationType.OEM_OPERATION),))
    assert p.supported(model, "nnapi-reference") == [False]
    with fails("BAD_DATA"):
        p.compile(model)


@pytest.mark.parametrize(("size", "is_copied_at_once"), [(32, True), (33, False)])
def test_only_a_small_constant_is_copied_at_once(p, size, is_copied_at_once):
    model, weights = p.own("Model", p.Model_create()), np.ones(size, np.float32)
    for operand in adder(size).operands:
        p.Model_addOperand(model, operand_type(operand, operand.dimensions))
    p.Model_setOperandValue(model, 1, weights.ctypes.data, weights.nbytes)
    memory, _ = p.shared(b"x" * 4 + bytes(4))
    p.Model_setOperandValueFromMemory(model, 2, memory, 4, 4)
    indexes = [(ctypes.c_uint32 * 3)(*each) for each in ((0, 1, 2), (3,))]
    p.Model_addOperation(model, OperationType.ADD, 3, indexes[0], 1, indexes[1])
    p.Model_identifyInputsAndOutputs(model, 1, indexes[0], 1, indexes[1])
    weights[:] = 2
    p.Model_finish(model)
    weights[:] = 3
    assert set(p.run(p.compile(model), np.zeros_like(weights))) == {1 if is_copied_at_once else 2}


def test_each_object_keeps_to_its_states(p):
    model = p.own("Model", p.Model_create())
    with fails("BAD_STATE"):
        p.Compilation_create(model)
    with fails("BAD_STATE"):
        p.Model_relaxComputationFloat32toFloat16(model := p.model(adder()), True)
    with fails("BAD_STATE"):
        p.Execution_create(p.own("Compilation", p.Compilation_create(model)))
    with fails("BAD_STATE"):
        p.Compilation_setPreference(compilation := p.compile(model), 0)
    execution = p.execution(compilation, [X], [np.zeros_like(X)])
    for call in (
        lambda: p.Execution_getOutputOperandRank(execution, 0),
        lambda: p.Execution_enableInputAndOutputPadding(execution, True),
        lambda: p.Execution_setInput(execution, 0, None, X.ctypes.data, 16),
    ):
        with fails("BAD_STATE"):
            call()
    with fails("BAD_DATA"):
        p.Execution_setMeasureTiming(execution, True)
    p.Execution_compute(execution)
    with fails("BAD_STATE"):
        p.Execution_compute(execution)
    with fails("BAD_DATA"):
        p.Execution_compute(p.execution(compilation, [X], []))


def test_a_longer_buffer_needs_padding_which_is_left_alone(p):
    compilation, padded = p.compile(adder()), np.full(6, -1, np.float32)
    with fails("BAD_DATA"):
        p.execution(compilation, [X], [padded])
    execution = p.execution(compilation, [], [])
    p.Execution_enableInputAndOutputPadding(execution, True)
    p.Execution_setInput(execution, 0, None, X.ctypes.data, 16)
    with fails("BAD_DATA"):
        p.Execution_setOutput(execution, 0, None, padded.ctypes.data, 15)
    p.Execution_setOutput(execution, 0, None, padded.ctypes.data, 24)
    p.Execution_compute(execution)
    assert padded.tolist() == [*SUM, -1, -1]
    assert p.Compilation_getPreferredMemoryPaddingForOutput(compilation, 0) == 64


def test_a_short_output_tells_its_shape_and_is_not_written(p):
    model, short, extent = doubling(), np.zeros(3, np.float32), ctypes.c_uint32()
    compilation = p.compile(model)
    with fails("BAD_DATA"):
        p.execution(compilation, [X], [short])
    execution = p.execution(compilation, [X], [short], model.operands)
    with fails("OUTPUT_INSUFFICIENT_SIZE"):
        p.Execution_compute(execution)
    with fails("OUTPUT_INSUFFICIENT_SIZE"):
        p.Execution_getOutputOperandDimensions(execution, 0, ctypes.byref(extent))
    assert (extent.value, short.any()) == (4, False)
    with fails("BAD_DATA"):
        p.fenced(p.execution(compilation, [X], [short], model.operands))


def test_timing_needs_to_be_asked_for(p):
    execution = p.execution(p.compile(adder(), "nnapi-reference"), [X], [np.zeros_like(X)])
    p.Execution_setMeasureTiming(execution, True)
    with fails("BAD_STATE") as failure:
        p.Execution_getDuration(execution, 0)
    assert failure.value.result == 2**64 - 1
    p.Execution_compute(execution)
    assert 0 < p.Execution_getDuration(execution, 0) <= p.Execution_getDuration(execution, 3) < 1e11


def test_memory_from_a_descriptor(p, tmp_path):
    memory, mapping = p.shared(X.tobytes() + bytes(17))
    execution = p.execution(p.compile(adder()), [], [])
    p.Execution_setInputFromMemory(execution, 0, None, memory, 0, 16)
    with fails("BAD_DATA"):
        p.Execution_setOutputFromMemory(execution, 0, None, memory, 18, 16)
    (tmp_path / "file").write_bytes(bytes(16))
    with open(tmp_path / "file") as file:
        fixed = p.own("Memory", p.Memory_createFromFd(16, mmap.PROT_READ, file.fileno(), 0))
        with fails("UNMAPPABLE"):
            p.Memory_createFromFd(17, mmap.PROT_READ, file.fileno(), 0)
    with fails("BAD_DATA"):
        p.Execution_setOutputFromMemory(execution, 0, None, fixed, 0, 16)
    p.Execution_setOutputFromMemory(execution, 0, None, memory, 17, 16)
    p.Execution_compute(execution)
    assert mapping[17:] == SUM.astype(np.float32).tobytes()
    with fails("UNMAPPABLE"):
        p.Memory_createFromAHardwareBuffer(1)


def test_memory_from_a_description_keeps_to_its_roles_and_its_state(p):
    first, second, output = p.compile(adder()), p.compile(adder()), np.zeros_like(X)
    between = p.domain((first, "Output", 0), (second, "Input", 0))
    with fails("BAD_DATA"):
        p.execution(first, [between], [output])
    with fails("OP_FAILED"):
        p.Execution_compute(p.execution(second, [between], [output]))
    p.Execution_compute(p.execution(first, [X], [between]))
    p.Execution_compute(p.execution(second, [between], [output]))
    np.testing.assert_array_equal(output, SUM + np.arange(4))
    with fails("BAD_DATA"):
        p.Memory_copy(p.shared(bytes(15))[0], between)
    with fails("BAD_DATA"):
        p.Memory_copy(between, p.shared(bytes(16))[0])
    with fails("BAD_DATA"):
        p.domain((first, "Input", 0), (p.compile(adder(5)), "Input", 0))


def test_a_fenced_execution_reads_its_inputs_after_its_fences(p):
    compilation, (x, middle, last) = p.compile(adder()), np.zeros((3, 4), np.float32)
    with open(os.eventfd(0), "wb", buffering=0) as signal:
        gate = p.own("Event", p.Event_createFromSyncFenceFd(signal.fileno()))
        first = p.fenced(execution := p.execution(compilation, [x], [middle]), gate)
        with open(p.Event_getSyncFenceFd(first), "rb") as fence:
            again = p.own("Event", p.Event_createFromSyncFenceFd(fence.fileno()))
            second = p.fenced(p.execution(compilation, [middle], [last]), again)
            is_early = select.select([fence], [], [], 0)[0]
            with pytest.raises(CallFailed) as busy:
                p.Execution_compute(execution)
            x[:] = X
            os.eventfd_write(signal.fileno(), 1)
    p.Event_wait(second)
    assert (is_early, busy.value.code) == ([], ResultCode.BAD_STATE)
    np.testing.assert_array_equal(last, SUM + np.arange(4))


def test_a_failure_passes_through_a_fence(p):
    compilation, output = p.compile(adder()), np.zeros_like(X)
    failed = p.fenced(p.execution(compilation, [None], [output]))
    with open(p.Event_getSyncFenceFd(failed), "rb") as fence:
        for event in (failed, p.own("Event", p.Event_createFromSyncFenceFd(fence.fileno()))):
            with fails("OP_FAILED"):
                p.Event_wait(p.fenced(p.execution(compilation, [X], [output]), event))
    assert not output.any()
