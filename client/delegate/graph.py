"""The graph of a source model, as far as partitioning and comparing need to know it."""

import functools
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Shape

# The values of tensors, by index.
Values: TypeAlias = Mapping[int, Array]


@dataclass(frozen=True, eq=False)
class SourceTensor:
    """A tensor. `shape` is None if only a run settles it. A variable holds an operation's state."""

    index: int
    name: str
    dtype: np.dtype[Any]
    shape: Shape | None
    scales: tuple[float, ...] = field(default=(), repr=False)
    zero_points: tuple[int, ...] = field(default=(), repr=False)
    is_constant: bool = False
    is_variable: bool = False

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

    @property
    def is_signal(self) -> bool:
        """Whether any value of its type is valid, which is not so for an index or a size."""
        kind = self.dtype.kind
        return kind == "f" or self.is_quantized or (kind in "iu" and self.dtype.itemsize == 1)

    def real(self, values: Array) -> Array:
        """Returns the numbers that stored `values` stand for."""
        scale, zero_point = self.quantization
        return (values.astype(np.float64) - zero_point) * scale


@dataclass(frozen=True, eq=False)
class SourceOperator:
    """An operation, with the indexes of its tensors. An omitted input is -1."""

    index: int
    name: str
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]

    def __str__(self) -> str:
        return f"operation {self.index} ({self.name})"

    @property
    def reads(self) -> tuple[int, ...]:
        return tuple(index for index in self.inputs if index >= 0)


_Tensor = TypeVar("_Tensor", bound=SourceTensor, covariant=True)
_Operator = TypeVar("_Operator", bound=SourceOperator, covariant=True)


@dataclass(frozen=True, eq=False)
class Graph(Generic[_Tensor, _Operator]):
    """Tensors and operations, each listed at its index. Operations are in execution order.

    `relaxed` lets a device compute float32 with the range and precision of float16.
    """

    name: str
    tensors: Sequence[_Tensor] = field(repr=False)
    operators: Sequence[_Operator] = field(repr=False)
    input_indexes: tuple[int, ...]
    output_indexes: tuple[int, ...]
    relaxed: bool = field(default=False, kw_only=True)

    def is_relaxed_on(self, version: Version) -> bool:
        """Whether a device is told that it may use float16, which HAL 1.0 has no word for."""
        return self.relaxed and version >= Version.V1_1

    @property
    def inputs(self) -> list[_Tensor]:
        return [self.tensors[index] for index in self.input_indexes]

    @property
    def outputs(self) -> list[_Tensor]:
        return [self.tensors[index] for index in self.output_indexes]

    @functools.cached_property
    def live(self) -> Sequence[_Operator]:
        """The operations that have to run. A format may fold the others into constants."""
        return self.operators

    @functools.cached_property
    def readers(self) -> Counter[int]:
        """How often each tensor is read, counting once for being an output of the model."""
        reads = (index for op in self.live for index in op.reads)
        return Counter((*reads, *self.output_indexes))

    @property
    def is_stateful(self) -> bool:
        """Whether state would pass from one run to the next, if it were not reset."""
        return any(self.tensors[index].is_variable for index in self.readers)

    def shares_state(self, op: SourceOperator) -> bool:
        """Whether `op` shares state with other operations, so that they must stay in order."""
        touched = (self.tensors[index] for index in (*op.reads, *op.outputs))
        return any(t.is_variable and self.readers[t.index] > 1 for t in touched)

    def work(self, op: SourceOperator) -> int:
        """Estimates the arithmetic of `op` as the number of elements that it writes."""
        return sum(self.tensors[index].size for index in op.outputs)

    def needed_by(self, operators: Sequence[SourceOperator]) -> tuple[int, ...]:
        """Returns the tensors that must be given to run `operators` by themselves."""
        written = {index for op in operators for index in op.outputs}
        read = (self.tensors[i] for op in operators for i in op.reads if i not in written)
        return tuple(dict.fromkeys(t.index for t in read if not (t.is_constant or t.is_variable)))

    def given_by(self, operators: Sequence[SourceOperator]) -> tuple[int, ...]:
        """Returns the tensors that `operators` write, except those that only they read."""
        inside = Counter(index for op in operators for index in op.reads)
        written = [index for op in operators for index in op.outputs]
        written += [i for i in inside if self.tensors[i].is_variable and i in self.output_indexes]
        return tuple(i for i in written if not inside[i] or inside[i] < self.readers[i])


SourceGraph: TypeAlias = Graph[SourceTensor, SourceOperator]
