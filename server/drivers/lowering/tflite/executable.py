"""Says what can be lowered, and runs a model as .tflite files.

There is one file, unless shapes or parameters have to wait for a request.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Protocol, TypeAlias

import numpy as np

from nnhal.common import (
    GeneralFailure,
    Node,
    NotKnownYet,
    OperandType,
    OperationType,
    Tensor,
    ValidModel,
)
from nnhal.common.runtime import (
    Array,
    GraphRunner,
    Group,
    GroupCompiler,
    Kernel,
    OutputBuffers,
    RuleViolation,
    Tensors,
    first_fault,
)
from nnhal.server.drivers.lowering.tflite.file import TfliteFile
from nnhal.server.drivers.lowering.tflite.graph import Dialect, Graph, TooLarge, Value
from nnhal.server.drivers.lowering.tflite.operations import lowerings_for

# Below this, writing to an output buffer gains nothing over a copy.
_LARGE_BYTES = 64 << 10
UNSUPPORTED_TYPES = (OperandType.TENSOR_QUANT16_ASYMM, OperandType.TENSOR_QUANT16_SYMM)
# Within this, the product of two scales, and the square of any value, is a normal float32.
_SCALE_BITS = 50


def why_unsupported(node: Node, runtime: str, dialect: Dialect) -> str | None:
    """Returns why `node` cannot be lowered, or None. `runtime` is a name for the message."""
    lowering = lowerings_for(dialect).get(node.op.name)
    if not isinstance(node.type, OperationType) or not lowering:
        return f"{node.op.name} has no lowering to {runtime}"
    if reason := first_fault(node, _tensor_fault) or lowering.rule(node):
        return reason
    try:
        with suppress(NotKnownYet):
            lowering.apply(Graph(dialect), node, list(node.model_tensors), {})
    except RuleViolation as violation:
        return node.invalid(violation).fact
    except (TooLarge, GeneralFailure) as fault:
        return str(fault)
    return None


def lower_alone(node: Node, dialect: Dialect) -> TfliteFile:
    """Returns the file of an operation that can be lowered. Raises NotKnownYet."""
    graph, values = Graph(dialect), dict[int, Value]()
    lowerings_for(dialect)[node.op.name].apply(graph, node, list(node.model_tensors), values)
    inputs = [values[i] for i in sorted({*node.operation.inputs} & values.keys())]
    outputs = graph.as_results([values[index] for index in node.operation.outputs])
    return TfliteFile(graph, [*(v for v in inputs if v.data is None), *graph.fed], outputs)


def _tensor_fault(tensor: Tensor) -> str | None:
    if tensor.type in UNSUPPORTED_TYPES:
        return f"is {tensor.type.name}; only 8-bit quantization is supported"
    quant = tensor.channel_quant
    for scale in quant.scales if quant else [tensor.scale] * tensor.is_quantized:
        if not 2.0**-_SCALE_BITS <= scale <= 2.0**_SCALE_BITS:
            return f"has scale {scale:.9g}, outside [2^-{_SCALE_BITS}, 2^{_SCALE_BITS}]"
    return None


class Program(Protocol):
    """A file that a runtime has loaded."""

    def run(self, inputs: Sequence[Array], buffers: Sequence[Array | None]) -> Sequence[Array]:
        """Returns the file's outputs, each in a new array, or optionally in its buffer.

        Many threads may call it at once.
        """


_Load: TypeAlias = Callable[[TfliteFile], Program]


class TfliteExecutable(GraphRunner):
    """An Executable that lowers `model`, and runs each file in the Program that `load` returns.

    With `one_by_one`, each operation is a file.
    """

    def __init__(
        self, model: ValidModel, load: _Load, dialect: Dialect, one_by_one: bool = False
    ) -> None:
        super().__init__(model, _Compiler(model, load, dialect, one_by_one))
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

    def __init__(self, model: ValidModel, load: _Load, dialect: Dialect, one_by_one: bool) -> None:
        self._load, self._dialect, self._lowerings = load, dialect, lowerings_for(dialect)
        self._made_alone = {
            node.operation.outputs[0]
            for node in model.nodes
            if one_by_one or self._lowerings[node.op.name].is_alone(node)
        }
        # The client can change an output buffer, so no operation may read from one.
        read = {index for node in model.nodes for index in node.operation.inputs}
        self._final = {t.index for t in model.outputs if t.dtype != np.float16} - read

    def fixed_operands(self, node: Node) -> set[int]:
        return self._lowerings[node.op.name].fixed_operands(node)

    def starts_group(self, node: Node, written: set[int]) -> bool:
        seen = self._lowerings[node.op.name].seen_operands(node)
        alone = self._made_alone
        return node.operation.outputs[0] in alone or not written.isdisjoint(seen | alone)

    def compile(self, group: Group, tensors: Tensors) -> Kernel:
        graph, known = Graph(self._dialect), list(tensors)
        inputs = {index: Value.of(tensor) for index in group.inputs if (tensor := known[index])}
        fixed = {index for node in group.nodes for index in self.fixed_operands(node)}
        values = {index: value for index, value in inputs.items() if index not in fixed}
        checks = []  # Each input that holds indexes, with its reader and their bound.
        for node in group.nodes:
            lowering = self._lowerings[node.op.name]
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
                    self._lowerings[node.op.name].check_indices(given[index].data, extent)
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
