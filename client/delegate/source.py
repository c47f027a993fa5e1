"""A source graph's HAL form, and how values pass between the two."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from nnhal.client.delegate.graph import SourceGraph, SourceOperator, SourceTensor, Values
from nnhal.client.library.prepared import PreparedModel
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array, Model

# Runs a prepared model on some inputs, in a mode of the caller's choice.
Execute = Callable[[PreparedModel, Sequence[Array | None]], Sequence[Array]]
# What is added to int8 values and zero points to send them as uint8.
SIGN_SHIFT = 128


@dataclass(frozen=True)
class Converted:
    """A HAL model, and the source tensors that its inputs and outputs stand for.

    `origins` has the index of the source operation behind each of its operations. `version` is
    the oldest that accepts it, because of `feature`.
    """

    model: Model
    inputs: Sequence[SourceTensor]
    outputs: Sequence[SourceTensor]
    origins: Sequence[int]
    version: Version
    feature: str

    def to_operands(self, values: Values, outputs: bool = False) -> list[Array]:
        """Picks the inputs, or the outputs, from `values`, in their operands' types and shapes."""
        tensors = self.outputs if outputs else self.inputs
        indexes = self.model.output_indexes if outputs else self.model.input_indexes
        arrays = []
        for tensor, index in zip(tensors, indexes, strict=True):
            operand = self.model.operands[index]
            array = recast(values[tensor.index], operand.type.dtype)
            arrays.append(array if tensor.shape is None else array.reshape(operand.dimensions))
        return arrays

    def execute(
        self, prepared: PreparedModel, values: Values, how: Execute = PreparedModel.execute
    ) -> dict[int, Array]:
        """Runs the model on the device, and returns the values of the source's tensors."""
        results = how(prepared, self.to_operands(values))
        return {
            t.index: recast(result if t.shape is None else result.reshape(t.shape), t.dtype)
            for t, result in zip(self.outputs, results, strict=True)
        }


# Builds one HAL model of some operations, for a device of a version. Raises Unmappable.
Convert = Callable[[Sequence[SourceOperator], Version], Converted]


class Source(NamedTuple):
    """A graph, and the function that converts its operations."""

    graph: SourceGraph
    convert: Convert


def recast(values: Array, dtype: npt.DTypeLike) -> Array:
    """Converts `values` to `dtype`. Between int8 and uint8 they move by 128, like zero points."""
    if {values.dtype, np.dtype(dtype)} == {np.dtype(np.int8), np.dtype(np.uint8)}:
        moved: Array = np.asarray(values.view(np.uint8) ^ np.uint8(SIGN_SHIFT)).view(dtype)
        return moved
    return values.astype(dtype, copy=False)
