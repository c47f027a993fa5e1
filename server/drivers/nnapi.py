"""One device of any libneuralnetworks.so as a device under test. See docs/ndk.md."""

import ctypes
import math
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.common import (
    BadInput,
    DeviceType,
    Driver,
    Executable,
    GeneralFailure,
    Model,
    Node,
    OperandLifeTime,
    Operation,
    Tensor,
    ValidModel,
    Version,
    current_budget,
)
from nnhal.common.nnapi import (
    REFERENCE_DEVICE,
    CallFailed,
    ModelWriter,
    Nnapi,
    ResultCode,
    operand_type,
)
from nnhal.common.runtime import Array, Shape, claim_memory

__all__ = ["NnapiDriver"]

_FIRST_GUESS_BYTES = 4096
_MAX_BYTES = 2**32 - 1
_UNUSED = Model((), (), (), ())


class NnapiDriver(Driver):
    """Serves `device` of `library`, with no fallback to the library's CPU device.

    By default that is its only device beside nnapi-reference, or else nnapi-reference.
    """

    def __init__(self, library: str = "libneuralnetworks.so", device: str = "") -> None:
        try:
            self._nnapi = nnapi = Nnapi(library)
            devices = nnapi.devices()
            self.name = _chosen(device, list(devices))
            self._devices = (ctypes.c_void_p * 1)(handle := devices[self.name])
            self.type = DeviceType(nnapi.Device_getType(handle) or DeviceType.OTHER)
            self.version_string = nnapi.Device_getVersion(handle)
            level = nnapi.Device_getFeatureLevel(handle)
        except (BadInput, CallFailed) as error:
            raise BadInput(f"driver nnapi: {error}") from None
        self._takes_times = level >= Version.V1_3.feature_level

    def why_unsupported(self, node: Node) -> str | None:
        answer = ctypes.c_bool()
        try:
            with closing(ModelWriter(self._nnapi, _alone(node))) as model:
                ask = self._nnapi.Model_getSupportedOperationsForDevices
                ask(model.handle, self._devices, 1, ctypes.byref(answer))
        except CallFailed as failure:
            if failure.code != ResultCode.BAD_DATA:
                raise failure.as_hal_error() from None
            return f"the library refuses it: {failure}"
        return None if answer else f"{self.name} does not support it"

    def prepare(self, model: ValidModel) -> Executable:
        nnapi = self._nnapi
        with _as_hal_errors(), ExitStack() as objects:
            written = objects.enter_context(closing(ModelWriter(nnapi, model.model)))
            compilation = nnapi.Compilation_createForDevices(written.handle, self._devices, 1)
            objects.callback(nnapi.Compilation_free, compilation)
            nnapi.Compilation_setPreference(compilation, model.preference)
            if self._takes_times:
                nnapi.set_priority(compilation, model.priority)
                if timeout := _timeout():
                    nnapi.Compilation_setTimeout(compilation, timeout)
            nnapi.Compilation_finish(compilation)
            compiled = _Compiled(nnapi, compilation, model, self._takes_times)
            weakref.finalize(compiled, objects.pop_all().close).atexit = False
            return compiled


class _Compiled:
    """Runs a compilation, again with more room for as long as an output is short."""

    def __init__(self, nnapi: Nnapi, handle: int, model: ValidModel, takes_times: bool) -> None:
        self._nnapi, self._handle, self._takes_times = nnapi, handle, takes_times
        self._inputs, self._outputs = model.inputs, model.outputs
        self._has_loops = bool(model.referenced)

    def run(self, inputs: Sequence[Array | None]) -> Sequence[Array]:
        given = [None if each is None else np.asarray(each, order="C") for each in inputs]
        sizes = [_size(t.shape, t) if t.has_shape else _FIRST_GUESS_BYTES for t in self._outputs]
        while True:
            buffers = [np.zeros(max(size, 1), np.uint8) for size in sizes]
            with _as_hal_errors():
                reports = self._compute(given, buffers)
            outputs = list(zip(self._outputs, buffers, reports, strict=True))
            if all(fits for _, fits in reports):
                return [_result(tensor, buffer, shape) for tensor, buffer, (shape, _) in outputs]
            sizes = [
                buffer.size if fits else max(_size(shape, tensor), 2 * buffer.size)
                for tensor, buffer, (shape, fits) in outputs
            ]
            if max(sizes) > _MAX_BYTES:
                raise GeneralFailure("the device finds every buffer too small for an output")
            claim_memory(sum(sizes), "the outputs")

    def _compute(
        self, inputs: Sequence[Array | None], buffers: Sequence[Array]
    ) -> list[tuple[Shape, bool]]:
        """Returns the shape of each output, and whether it has fitted."""
        nnapi = self._nnapi
        execution = nnapi.Execution_create(self._handle)
        try:
            for at, (tensor, value) in enumerate(zip(self._inputs, inputs, strict=True)):
                if value is None:
                    nnapi.Execution_setInput(execution, at, None, None, 0)
                    continue
                kind = None if tensor.has_shape else operand_type(tensor.operand, value.shape)
                nnapi.Execution_setInput(execution, at, kind, value.ctypes.data, value.nbytes)
            for at, buffer in enumerate(buffers):
                nnapi.Execution_setOutput(execution, at, None, buffer.ctypes.data, buffer.size)
            if self._takes_times and (timeout := _timeout()):
                nnapi.Execution_setTimeout(execution, timeout)
            if self._has_loops:
                nnapi.Execution_setLoopTimeout(execution, int(current_budget().loop_seconds * 1e9))
            _, fits = _unless_short(nnapi.Execution_compute, execution)
            reports = [self._report(execution, at) for at in range(len(buffers))]
            if fits != all(each for _, each in reports):
                raise GeneralFailure("the result and the shapes disagree on whether outputs fit")
            return reports
        finally:
            nnapi.Execution_free(execution)

    def _report(self, execution: int, at: int) -> tuple[Shape, bool]:
        rank, fits = _unless_short(self._nnapi.Execution_getOutputOperandRank, execution, at)
        extents = (ctypes.c_uint32 * rank)()
        if rank:
            _unless_short(self._nnapi.Execution_getOutputOperandDimensions, execution, at, extents)
        return tuple(extents), fits


def _unless_short(function: Callable[..., Any], *arguments: object) -> tuple[Any, bool]:
    """Returns a function's result, and False with it if it says that an output is short."""
    try:
        return function(*arguments), True
    except CallFailed as failure:
        if failure.code != ResultCode.OUTPUT_INSUFFICIENT_SIZE:
            raise
        return failure.result, False


def _size(shape: Shape, tensor: Tensor) -> int:
    return math.prod(shape) * tensor.dtype.itemsize


def _result(tensor: Tensor, buffer: Array, shape: Shape) -> Array:
    if _size(shape, tensor) > buffer.size:
        raise GeneralFailure(f"the device says that {list(shape)} fits in {buffer.size} bytes")
    return np.ndarray(shape, tensor.dtype, buffer)


def _chosen(wanted: str, names: Sequence[str]) -> str:
    usual = [name for name in names if name != REFERENCE_DEVICE] or names
    if len(fitting := [name for name in names if name == wanted] if wanted else usual) != 1:
        fact = f"there is no device {wanted!r}" if wanted else "choose a device with device=NAME"
        raise BadInput(f"{fact}; the library has {', '.join(names) or 'none'}")
    return fitting[0]


def _alone(node: Node) -> Model:
    """Returns a model of one operation, whose operands are declared as they are in its own."""
    reads, writes = node.operation.inputs, node.operation.outputs
    places = {index: place for place, index in enumerate(dict.fromkeys(reads + writes))}
    operands, inputs = [], []
    for index, place in places.items():
        operand = node.model_tensors[index].operand
        if index in writes:
            operand = replace(operand, lifetime=OperandLifeTime.MODEL_OUTPUT)
        elif operand.value is None and operand.lifetime is not OperandLifeTime.NO_VALUE:
            operand = replace(operand, lifetime=OperandLifeTime.MODEL_INPUT)
            inputs.append(place)
        operands.append(operand)
    operation = Operation(node.type, *(tuple(places[i] for i in end) for end in (reads, writes)))
    graphs = _reached(node)
    # The writer looks only at the subgraphs that are named.
    referenced = tuple(graphs.get(at, _UNUSED) for at in range(max(graphs, default=-1) + 1))
    ends = tuple(inputs), operation.outputs
    return Model(tuple(operands), (operation,), *ends, node.relaxed, referenced)


def _reached(node: Node) -> dict[int, Model]:
    """Returns the subgraphs that the node's graph names, and those that they name, by index."""
    found, waiting = {}, dict(node.referenced)
    while waiting:
        index, graph = waiting.popitem()
        if index not in found:
            found[index] = graph.model
            waiting.update(graph.nodes[0].referenced if graph.nodes else {})
    return found


def _timeout() -> int:
    """Returns the nanoseconds that are left of the call's deadline, or 0 if it has none."""
    seconds = current_budget().seconds_left()
    return 0 if seconds == math.inf else min(max(int(seconds * 1e9), 1), 2**63)


@contextmanager
def _as_hal_errors() -> Iterator[None]:
    try:
        yield
    except CallFailed as failure:
        raise failure.as_hal_error() from None
