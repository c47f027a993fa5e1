"""The tensors and operations of one subgraph of a .tflite file, usually the main one."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from nnhal.client.delegate.graph import Graph, SourceOperator, SourceTensor
from nnhal.common.flatbuffer.names import DTYPES, operation_name
from nnhal.common.model.graph import Array, Shape

# An object of a class that is generated from the .tflite schema. Those have no annotations.
Table: TypeAlias = Any
DEFAULT_LITERT_TIMEOUT = 30.0
_CALLERS = ("IF", "WHILE", "CALL", "CALL_ONCE", "REDUCE_WINDOW")
# How the names of recurrent layers end.
RECURRENT = ("LSTM", "RNN", "SVDF")
RANDOM = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL", "MULTINOMIAL")
# The weights of each layer, and the axis of its output channels.
_WEIGHTED = {"CONV_2D": 0, "DEPTHWISE_CONV_2D": -1, "FULLY_CONNECTED": 0, "BATCH_MATMUL": -1}


@dataclass(frozen=True, eq=False)
class Tensor(SourceTensor):
    """A tensor of the file. In `signature`, -1 is a free extent.

    `data` is the value of a constant that can be read. `unreadable` says what is special about a
    tensor that only LiteRT understands. `table` is its entry in the file.
    """

    type_name: str = ""
    signature: Shape = ()
    channel_axis: int = field(default=0, repr=False)
    unreadable: str | None = field(default=None, repr=False)
    data: Array | None = field(default=None, repr=False)
    table: Table = field(default=None, repr=False)

    @property
    def is_opaque(self) -> bool:
        """Whether no array can hold it, as for a resource handle."""
        return self.type_name not in DTYPES

    def holding(self, data: Array) -> "Tensor":
        """Returns this tensor as a constant with that value."""
        return replace(self, shape=data.shape, is_constant=True, data=data)


@dataclass(frozen=True, eq=False)
class Operator(SourceOperator):
    """An operation of the file. `table` is its entry there."""

    options: Mapping[str, Any]
    custom_name: str = ""
    table: Table = field(default=None, repr=False)

    @property
    def calls_subgraphs(self) -> bool:
        return self.name in _CALLERS or self.name.startswith("STABLEHLO")


@dataclass(frozen=True, eq=False)
class TfliteModel(Graph[Tensor, Operator]):
    """A .tflite model from `load_model`, with its shapes worked out and its constants folded.

    `inputs` and `outputs` describe the arrays that a run takes and gives. The other attributes
    are not part of the public interface.
    """

    content: bytes = field(repr=False)
    file: Table = field(repr=False)
    litert_timeout: float = DEFAULT_LITERT_TIMEOUT
    folded: frozenset[int] = field(default=frozenset(), repr=False)
    # What LiteRT said of each operation that it could not prepare.
    rejected: Mapping[int, str] = field(default_factory=dict, repr=False)
    # Which subgraph this is, and those of the file that have been loaded, by number and shapes.
    number: int = field(default=0, repr=False)
    called: dict[object, "TfliteModel"] = field(default_factory=dict, repr=False)

    @functools.cached_property
    def live(self) -> list[Operator]:
        return [op for op in self.operators if op.index not in self.folded]

    @functools.cached_property
    def producers(self) -> dict[int, Operator]:
        return {index: op for op in self.operators for index in op.outputs}

    @functools.cached_property
    def has_resources(self) -> bool:
        """Whether operations keep state behind handles, in any subgraph."""
        resource = 13  # TensorType.RESOURCE
        return any(t.type == resource for g in self.file.subgraphs for t in g.tensors or ())

    @functools.cached_property
    def operation_names(self) -> set[str]:
        """The names of the operations in all subgraphs of the file."""
        used = {op.opcodeIndex for graph in self.file.subgraphs for op in graph.operators or ()}
        return {operation_name(self.file.operatorCodes[index]) for index in used}

    @property
    def is_stateful(self) -> bool:
        return self.has_resources or super().is_stateful

    def shares_state(self, op: SourceOperator) -> bool:
        return super().shares_state(op) or self.uses_resources(op)

    def uses_resources(self, op: SourceOperator) -> bool:
        """Whether `op` may reach state behind a handle, which cannot leave LiteRT as an array."""
        touched = (self.tensors[index] for index in (*op.reads, *op.outputs))
        calls = self.operators[op.index].calls_subgraphs
        return any(t.is_opaque and not t.is_constant for t in touched) or (
            calls and self.has_resources
        )

    def work(self, op: SourceOperator) -> int:
        """Estimates multiply-adds for a layer with weights."""
        inputs, written = [self.tensors[index] for index in op.reads], super().work(op)
        if op.name in _WEIGHTED and len(inputs) > 1 and (shape := inputs[1].shape):
            is_adjoint = bool(self.operators[op.index].options.get("adjY"))
            terms = shape[-2:][-is_adjoint] if op.name == "BATCH_MATMUL" else 0
            return written * (terms or inputs[1].size // max(shape[_WEIGHTED[op.name]], 1))
        if op.name == "TRANSPOSE_CONV" and len(inputs) > 2 and (shape := inputs[2].shape):
            return inputs[2].size * inputs[1].size // max(shape[-1], 1)
        if op.name.endswith(RECURRENT) and inputs and (shape := inputs[0].shape):
            weights = sum(tensor.size for tensor in inputs[1:] if tensor.is_constant)
            return inputs[0].size // max(shape[-1], 1) * weights
        return written

    def own(self, operators: Iterable[SourceOperator]) -> list[Operator]:
        """Looks up operations that the delegate names, to get at their options."""
        return [self.operators[op.index] for op in operators]

    def with_tensors(self, changed: Iterable[Tensor]) -> "TfliteModel":
        tensors = list(self.tensors)
        for tensor in changed:
            tensors[tensor.index] = tensor
        return replace(self, tensors=tensors)
