"""Runs a model as .tflite files: one, unless shapes or parameters have to wait for a request."""

from collections.abc import Callable, Sequence
from typing import Protocol

import numpy as np

from nnhal.common import GeneralFailure, Node, Tensor, ValidModel
from nnhal.common.runtime import (
    Array,
    GraphRunner,
    Group,
    GroupCompiler,
    Kernel,
    OutputBuffers,
    RuleViolation,
    Tensors,
)
from nnhal.server.drivers.lowering.tflite.file import TfliteFile
from nnhal.server.drivers.lowering.tflite.graph import Graph, TooLarge, Value
from nnhal.server.drivers.lowering.tflite.operations import LOWERINGS

# Below this, writing to an output buffer gains nothing over a copy.
_LARGE_BYTES = 64 << 10


class Program(Protocol):
    """A file that a runtime has loaded."""

    def run(self, inputs: Sequence[Array], buffers: Sequence[Array | None]) -> Sequence[Array]:
        """Returns the file's outputs, each in a new array, or optionally in its buffer.

        Many threads may call it at once.
        """


class TfliteExecutable(GraphRunner):
    """An Executable that lowers `model`, and runs each file in the Program that `load` returns."""

    def __init__(self, model: ValidModel, load: Callable[[TfliteFile], Program]) -> None:
        super().__init__(model, _Compiler(model, load))
        self._float16 = [at for at, each in enumerate(model.outputs) if each.dtype == np.float16]

    def run(
        self, inputs: Sequence[Array | None], output_buffers: Sequence[Array | None] | None = None
    ) -> list[Array]:
        outputs = super().run(inputs, output_buffers)
        for position in self._float16:  # It is float32 up to here, between files too.
            with np.errstate(over="ignore"):
                outputs[position] = outputs[position].astype(np.float16)
        return outputs


class _Compiler(GroupCompiler):
    """Starts a new file wherever a lowering or a check must see an earlier result."""

    def __init__(self, model: ValidModel, load: Callable[[TfliteFile], Program]) -> None:
        self._load = load
        # The client can change an output buffer, so no operation may read from one.
        read = {index for node in model.nodes for index in node.operation.inputs}
        self._final = {t.index for t in model.outputs if t.dtype != np.float16} - read

    def fixed_operands(self, node: Node) -> set[int]:
        return LOWERINGS[node.op.name].fixed_operands(node)

    def starts_group(self, node: Node, written: set[int]) -> bool:
        return not written.isdisjoint(LOWERINGS[node.op.name].seen_operands(node))

    def compile(self, group: Group, tensors: Tensors) -> Kernel:
        graph, known = Graph(), list(tensors)
        inputs = {index: Value.of(tensor) for index in group.inputs if (tensor := known[index])}
        fixed = {index for node in group.nodes for index in self.fixed_operands(node)}
        values = {index: value for index, value in inputs.items() if index not in fixed}
        checks = []  # Each input that holds indexes, with its reader and their bound.
        for node in group.nodes:
            lowering = LOWERINGS[node.op.name]
            try:
                lowering.apply(graph, node, known, values)
            except RuleViolation as violation:
                raise GeneralFailure(node.explain(violation)) from None
            except TooLarge as fault:
                raise GeneralFailure(f"{node}: {fault}") from None
            for index in lowering.index_operands(node) & inputs.keys():
                checks.append((node, index, lowering.extent(node, known)))
        outputs = graph.as_results([values[index] for index in group.outputs])
        file = TfliteFile(graph, [*inputs.values(), *graph.fed], outputs)
        program = self._load(file) if file.operators else None
        read = [(i, v.dtype, v.stored_shape) for i, v in inputs.items() if v in file.numbers]
        constants = [data for value, data in graph.fed.items() if value in file.numbers]
        buffered = {
            value: index
            for index, value in zip(group.outputs, outputs, strict=True)
            if index in self._final and value.nbytes >= _LARGE_BYTES and outputs.count(value) == 1
        }
        targets = [buffered.get(value, -1) for value in file.outputs]  # -1 never has a buffer.
        places = {value: position for position, value in enumerate(file.outputs)}

        def kernel(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            given: Sequence[Tensor] = tensors  # type: ignore[assignment]  # None is never read.
            for node, index, extent in checks:
                try:
                    LOWERINGS[node.op.name].check_indices(given[index].data, extent)
                except RuleViolation as violation:
                    raise GeneralFailure(node.explain(violation)) from None
            fed = [given[i].data.astype(dtype, copy=False).reshape(to) for i, dtype, to in read]
            results = program.run(fed + constants, [*map(buffers.get, targets)]) if program else ()
            shaped = []
            for value in outputs:
                array = results[places[value]] if value in places else np.empty(0, value.dtype)
                shaped.append(array if array.shape == value.shape else array.reshape(value.shape))
            return shaped

        return kernel
