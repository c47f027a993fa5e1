"""A subgraph of a .tflite file, usually the main one, in plain Python terms."""

import functools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from nnhal.common.flatbuffer.names import DTYPES, operation_name
from nnhal.common.model.graph import Array, Shape

DEFAULT_LITERT_TIMEOUT = 30.0
_CALLERS = ("IF", "WHILE", "CALL", "CALL_ONCE", "REDUCE_WINDOW")


@dataclass(frozen=True, eq=False)
class Tensor:
    """A tensor. `shape` is None if it depends on values; in `signature`, -1 is a free extent.

    `data` is the value of a constant that can be read. `unreadable` says what is special about a
    tensor that only LiteRT understands. `table` is its entry in the file.
    """

    index: int
    name: str
    type_name: str
    shape: Shape | None
    signature: Shape = ()
    scales: tuple[float, ...] = field(default=(), repr=False)
    zero_points: tuple[int, ...] = field(default=(), repr=False)
    channel_axis: int = field(default=0, repr=False)
    is_constant: bool = False
    is_variable: bool = False
    unreadable: str | None = field(default=None, repr=False)
    data: Array | None = field(default=None, repr=False)
    table: Any = field(default=None, repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return DTYPES.get(self.type_name, np.dtype("V"))

    @property
    def is_opaque(self) -> bool:
        """Whether no array can hold it, as for a resource handle."""
        return self.type_name not in DTYPES

    @property
    def is_quantized(self) -> bool:
        return self.dtype.kind in "iu" and self.dtype.itemsize <= 2 and any(self.scales)

    @property
    def quantization(self) -> tuple[float, int]:
        """The scale and zero point. Plain integers are their own real values."""
        return (self.scales[0], self.zero_points[0]) if self.is_quantized else (1.0, 0)

    @property
    def size(self) -> int:
        """The number of elements, or 0 if it is not known."""
        return 0 if self.shape is None else math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def holding(self, data: Array) -> "Tensor":
        """This tensor as a constant."""
        return replace(self, shape=data.shape, is_constant=True, data=data)

    def real(self, values: Array) -> Array:
        """The numbers that stored `values` stand for."""
        scale, zero_point = self.quantization
        return (values.astype(np.float64) - zero_point) * scale


@dataclass(frozen=True, eq=False)
class Operator:
    """An operation. An omitted input is -1. `table` is its entry in the file."""

    index: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    options: Mapping[str, Any]
    custom_name: str = ""
    table: Any = field(default=None, repr=False)

    def __str__(self) -> str:
        return f"operation {self.index} ({self.name})"

    @property
    def reads(self) -> tuple[int, ...]:
        return tuple(index for index in self.inputs if index >= 0)

    @property
    def calls_subgraphs(self) -> bool:
        return self.name in _CALLERS or self.name.startswith("STABLEHLO")


@dataclass(frozen=True, eq=False)
class TfliteModel:
    """A .tflite model from `load_model`, with its shapes worked out and its constants folded.

    `inputs` and `outputs` describe the arrays that a run takes and gives. The other attributes
    are not part of the public interface.
    """

    name: str
    tensors: Sequence[Tensor] = field(repr=False)
    operators: Sequence[Operator] = field(repr=False)
    input_indexes: tuple[int, ...]
    output_indexes: tuple[int, ...]
    content: bytes = field(repr=False)
    file: Any = field(repr=False)
    litert_timeout: float = DEFAULT_LITERT_TIMEOUT
    folded: frozenset[int] = field(default=frozenset(), repr=False)
    # What LiteRT said of each operation that it could not prepare.
    rejected: Mapping[int, str] = field(default_factory=dict, repr=False)
    # Which subgraph this is, and those of the file that have been loaded, by number and shapes.
    number: int = field(default=0, repr=False)
    called: dict[object, "TfliteModel"] = field(default_factory=dict, repr=False)

    @property
    def inputs(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.input_indexes]

    @property
    def outputs(self) -> list[Tensor]:
        return [self.tensors[index] for index in self.output_indexes]

    @functools.cached_property
    def live(self) -> list[Operator]:
        """The operations that are left to run after folding."""
        return [op for op in self.operators if op.index not in self.folded]

    @functools.cached_property
    def producers(self) -> dict[int, Operator]:
        return {index: op for op in self.operators for index in op.outputs}

    @functools.cached_property
    def readers(self) -> Counter[int]:
        """How often each tensor is read, counting once for being an output of the model."""
        reads = (index for op in self.live for index in op.reads)
        return Counter((*reads, *self.output_indexes))

    @functools.cached_property
    def has_resources(self) -> bool:
        """Whether operations keep state behind handles, in any subgraph."""
        resource = 13  # TensorType.RESOURCE
        return any(t.type == resource for g in self.file.subgraphs for t in g.tensors or ())

    @functools.cached_property
    def operation_names(self) -> set[str]:
        """Those of every subgraph."""
        used = {op.opcodeIndex for graph in self.file.subgraphs for op in graph.operators or ()}
        return {operation_name(self.file.operatorCodes[index]) for index in used}

    @property
    def is_stateful(self) -> bool:
        """Whether LiteRT would carry state from one run to the next, if it were not reset."""
        return self.has_resources or any(self.tensors[i].is_variable for i in self.readers)

    def shares_state(self, op: Operator) -> bool:
        """Whether `op` and others meet in something that cannot leave LiteRT as an array."""
        touched = (self.tensors[index] for index in (*op.reads, *op.outputs))
        return (op.calls_subgraphs and self.has_resources) or any(
            (t.is_opaque and not t.is_constant) or (t.is_variable and self.readers[t.index] > 1)
            for t in touched
        )

    def needed_by(self, operators: Sequence[Operator]) -> tuple[int, ...]:
        """The tensors that must be given to run `operators` by themselves."""
        written = {index for op in operators for index in op.outputs}
        read = (self.tensors[i] for op in operators for i in op.reads if i not in written)
        return tuple(dict.fromkeys(t.index for t in read if not (t.is_constant or t.is_variable)))

    def given_by(self, operators: Sequence[Operator]) -> tuple[int, ...]:
        """What `operators` write and do not keep to themselves."""
        inside = Counter(index for op in operators for index in op.reads)
        written = [index for op in operators for index in op.outputs]
        written += [i for i in inside if self.tensors[i].is_variable and i in self.output_indexes]
        return tuple(i for i in written if not inside[i] or inside[i] < self.readers[i])

    def with_tensors(self, changed: Iterable[Tensor]) -> "TfliteModel":
        tensors = list(self.tensors)
        for tensor in changed:
            tensors[tensor.index] = tensor
        return replace(self, tensors=tensors)
