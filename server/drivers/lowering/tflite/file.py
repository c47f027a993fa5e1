"""A finished graph as a .tflite file."""

from collections.abc import Sequence

from nnhal.common import GeneralFailure
from nnhal.common.flatbuffer import TfliteWriter
from nnhal.common.runtime import claim_memory
from nnhal.server.drivers.lowering.tflite.graph import MAX_BYTES, Graph, Operator, Value

_TABLE_BYTES = 256  # A generous size for one tensor's or operator's entry in the file.


class TfliteFile:
    """The operators of `graph` that `outputs` depend on. Each output must be an operator's.

    The file takes those of `inputs` that it reads, and `numbers` has each tensor's index in it.
    `file_bytes` estimates its size, and `interpreter_bytes` the memory that running it takes.
    """

    def __init__(self, graph: Graph, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.operators = _needed(graph.operators, outputs)
        tensors = dict.fromkeys(
            value for each in self.operators for value in (*each.inputs, *each.outputs) if value
        )
        self.numbers = {value: number for number, value in enumerate(tensors)}
        self.inputs = [value for value in inputs if value in tensors]
        self.outputs = [value for value in dict.fromkeys(outputs) if value in tensors]
        constant_bytes = sum(value.nbytes for value in tensors if value.data is not None)
        size = constant_bytes + _TABLE_BYTES * (len(tensors) + len(self.operators))
        if size > MAX_BYTES:
            raise GeneralFailure(f"the model needs a file of {size} bytes, over {MAX_BYTES}")
        self.file_bytes = size
        fed = sum(data.nbytes for data in graph.fed.values())
        claim_memory(size + fed, "the lowered model", holder=self)
        working = graph.scratch_bytes + _peak_bytes(self.operators, outputs)
        self.interpreter_bytes = 2 * size + working  # The file, and the runtime's packed weights.

    def write(self) -> bytes:
        """Returns the contents of the file."""
        writer = TfliteWriter()
        is_cast = all(each.name == "CAST" for each in self.operators)  # It ignores quantization.
        for value in self.numbers:
            quantization = () if is_cast else value.scales, value.zero_point, value.axis
            if value.data is None:
                writer.tensor(value.stored_shape, value.dtype, *quantization, name=self.name(value))
            else:
                writer.constant(value.data.reshape(value.stored_shape), *quantization)
        for each in self.operators:
            writer.operator(
                each.name, self.indexes(each.inputs), self.indexes(each.outputs), **each.options
            )
        return writer.finish(self.indexes(self.inputs), self.indexes(self.outputs))

    def name(self, value: Value) -> str:
        return f"tensor{self.numbers[value]}"

    def indexes(self, values: Sequence[Value | None]) -> list[int]:
        """Returns the index of each tensor in the file, or -1 for an omitted one."""
        return [self.numbers[value] if value else -1 for value in values]


def _needed(operators: Sequence[Operator], outputs: Sequence[Value]) -> list[Operator]:
    wanted: set[Value | None] = set(outputs)
    kept = []
    for each in reversed(operators):
        if wanted.intersection(each.outputs):
            wanted.update(each.inputs)
            kept.append(each)
    return kept[::-1]


def _peak_bytes(operators: Sequence[Operator], outputs: Sequence[Value]) -> int:
    """Returns the most that the graph's variable tensors take at once."""
    live = set(outputs)
    peak = held = sum(value.nbytes for value in live)
    for each in reversed(operators):
        used = {value for value in (*each.inputs, *each.outputs) if value and value.data is None}
        held += sum(value.nbytes for value in used - live)
        peak = max(peak, held)
        held -= sum(value.nbytes for value in each.outputs)
        live |= used
    return peak
