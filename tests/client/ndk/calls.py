"""Runs models through the C functions of the library, as a program would."""

import ctypes
import math
import mmap
import os
from contextlib import ExitStack, closing
from dataclasses import replace

import numpy as np
import pytest

from nnhal.client.cases.case import with_android_tolerances
from nnhal.client.cases.compare import mismatch
from nnhal.common import OperandLifeTime, OperationType
from nnhal.common.nnapi import CallFailed, ModelWriter, ResultCode, operand_type

MODES = ("sync", "async", "burst", "fenced")


def handles(*values):
    return (ctypes.c_void_p * len(values))(*values)


def fails(code):
    return pytest.raises(CallFailed, match=f"returned {ResultCode[code].name}$")


class Program(ExitStack):
    """Has each function as a method, and frees what `own` is given when it ends."""

    def __init__(self, nnapi):
        super().__init__()
        self.nnapi = nnapi

    def __getattr__(self, name):
        return getattr(self.nnapi, name)

    def own(self, kind, handle):
        self.callback(getattr(self.nnapi, f"{kind}_free"), handle)
        return handle

    def model(self, model):
        return self.enter_context(closing(ModelWriter(self.nnapi, model))).handle

    def compile(self, model, *names, cache=None, preference=1):
        """Compiles for the devices with these names, or else lets the library choose."""
        written = model if isinstance(model, int) else self.model(model)
        if names:
            chosen = handles(*map(self.devices().get, names))
            compilation = self.Compilation_createForDevices(written, chosen, len(names))
        else:
            compilation = self.Compilation_create(written)
        self.own("Compilation", compilation)
        self.Compilation_setPreference(compilation, preference)
        if cache:
            self.Compilation_setCaching(compilation, bytes(cache), bytes(32))
        self.Compilation_finish(compilation)
        return compilation

    def supported(self, model, *names):
        answers, chosen = (ctypes.c_bool * len(model.operations))(), map(self.devices().get, names)
        ask = self.Model_getSupportedOperationsForDevices
        ask(self.model(model), handles(*chosen), len(names), answers)
        return list(answers)

    def execution(self, compilation, inputs, outputs, types=None):
        """Each argument is an array, a memory from a description, or None."""
        execution = self.own("Execution", self.Execution_create(compilation))
        self.callback(lambda kept: None, (inputs, outputs))
        for side, values in (("Input", inputs), ("Output", outputs)):
            for at, value in enumerate(values):
                if isinstance(value, int):
                    getattr(self, f"Execution_set{side}FromMemory")(
                        execution, at, None, value, 0, 0
                    )
                    continue
                span = (None, 0) if value is None else (value.ctypes.data, value.nbytes)
                is_typed = types and side == "Input" and value is not None
                kind = operand_type(types[at], value.shape) if is_typed else None
                getattr(self, f"Execution_set{side}")(execution, at, kind, *span)
        return execution

    def compute(self, compilation, execution, mode="sync"):
        if mode == "sync":
            self.Execution_compute(execution)
        elif mode == "burst":
            self.Execution_burstCompute(
                execution, self.own("Burst", self.Burst_create(compilation))
            )
        elif mode == "async":
            self.Event_wait(self.own("Event", self.Execution_startCompute(execution)))
        else:
            self.Event_wait(self.fenced(execution))

    def fenced(self, execution, *events):
        start = self.Execution_startComputeWithDependencies
        return self.own("Event", start(execution, handles(*events), len(events), 0))

    def run(self, compilation, *inputs, mode="sync"):
        """Runs a model whose only output is like its first input."""
        output = np.zeros_like(inputs[0])
        self.compute(compilation, self.execution(compilation, inputs, [output]), mode)
        return output

    def shape(self, execution, at):
        extents = (ctypes.c_uint32 * self.Execution_getOutputOperandRank(execution, at))()
        if len(extents):
            self.Execution_getOutputOperandDimensions(execution, at, extents)
        return tuple(extents)

    def shared(self, content):
        """Returns a memory from a descriptor, and the program's own mapping of it."""
        with open(os.memfd_create("test"), "wb", buffering=0) as file:
            file.write(content)
            access = mmap.PROT_READ | mmap.PROT_WRITE
            memory = self.Memory_createFromFd(len(content), access, file.fileno(), 0)
            return self.own("Memory", memory), mmap.mmap(file.fileno(), 0)

    def domain(self, *roles):
        """Returns a memory for roles, which are each a compilation, "Input" or "Output", and 0."""
        description = self.own("MemoryDesc", self.MemoryDesc_create())
        for compilation, side, at in roles:
            getattr(self, f"MemoryDesc_add{side}Role")(description, compilation, at, 1.0)
        self.MemoryDesc_finish(description)
        return self.own("Memory", self.Memory_createFromDesc(description))


def variants_of(case):
    """Returns the ways in which Android's generated tests would run a case."""
    if case.expect_failure:
        return ["sync"]
    kinds = {operation.type for operation in case.model.operations}
    is_sized = all(each.values.size for each in case.outputs)
    fixed = {OperationType.RANK, OperationType.IF, OperationType.WHILE}
    variants = ["sync", "async", "burst", *["dynamic"] * kinds.isdisjoint(fixed)]
    outputs = (case.model.operands[index] for index in case.model.output_indexes)
    is_declared = all(all(o.dimensions) and (o.dimensions or not o.type.is_tensor) for o in outputs)
    return variants + ["fenced", "memory"] * (is_sized and is_declared)


def run_case(program, case, variant, *names, cache=None):
    """Runs a case twice in one reusable execution, and asserts what it expects."""
    model, case = case.model, with_android_tolerances(case)
    if variant == "dynamic":
        model = replace(model, operands=tuple(map(_without_extents, model.operands)))
    types = [model.operands[index] for index in model.input_indexes]
    is_open = any(not all(each.dimensions or [not each.type.is_tensor]) for each in types)
    inputs = [None if each is None else np.asarray(each, order="C") for each in case.inputs]
    buffers = [np.zeros(max(each.values.nbytes, 1), np.uint8) for each in case.outputs]
    if case.expect_failure:
        return _expect_failure(program, model, inputs, buffers, types)
    compilation = program.compile(model, *names, cache=cache)
    outputs = buffers
    if variant == "memory" and not is_open:
        inputs = [_in_domain(program, compilation, *each) for each in enumerate(inputs)]
        outputs = [program.domain((compilation, "Output", at)) for at in range(len(buffers))]
    execution = program.execution(compilation, inputs, outputs, types if is_open else None)
    program.Execution_setReusable(execution, True)
    for _ in range(2):
        program.compute(compilation, execution, variant if variant in MODES else "sync")
        results = []
        for at, (buffer, output) in enumerate(zip(buffers, outputs, strict=True)):
            if output is not buffer:
                memory, buffer = program.shared(buffer.tobytes())
                program.Memory_copy(output, memory)
            shape, dtype = program.shape(execution, at), case.outputs[at].values.dtype
            results.append(np.frombuffer(buffer, dtype, math.prod(shape)).reshape(shape).copy())
        assert mismatch(case, results) is None, (case.name, variant)
        for buffer in buffers:
            buffer.fill(0)
    return None


def _expect_failure(program, model, inputs, buffers, types):
    try:
        written = program.model(model)
    except CallFailed as failure:
        # Android's tests accept a refusal of any call that builds the model, but not of the last.
        assert "Model_finish" not in str(failure)  # noqa: PT017
        return
    compilation = program.compile(written)
    with pytest.raises(CallFailed):  # noqa: PT012
        execution = program.execution(compilation, inputs, buffers, types)
        program.Execution_setLoopTimeout(execution, 10**6)
        program.Execution_compute(execution)


def _without_extents(operand):
    is_output = operand.lifetime is OperandLifeTime.MODEL_OUTPUT
    return replace(operand, dimensions=(0,) * len(operand.dimensions)) if is_output else operand


def _in_domain(program, compilation, at, value):
    if value is None:
        return None
    memory = program.domain((compilation, "Input", at))
    program.Memory_copy(program.shared(value.tobytes())[0], memory)
    return memory
