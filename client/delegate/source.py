"""A source graph's HAL form, and how values pass between the two."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from nnhal.client.delegate.graph import SourceGraph, SourceOperator, SourceTensor, Values
from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array, Model

# Runs a prepared model on some inputs, in a mode of the caller's choice.
Execute = Callable[[PreparedModel, Sequence[Array | None]], Sequence[Array]]
# What is added to int8 values and zero points to send them as uint8.
SIGN_SHIFT = 128
_NUMBERED = re.compile(
    r"\b(operand|operation|subgraph)(?: index)?[ #]+(\d+)\b(?: \((\w+)\))?", re.IGNORECASE
)


@dataclass(frozen=True)
class Converted:
    """A HAL model, and the source tensors that its inputs and outputs stand for.

    `origins` has the index of the source operation behind each of its operations. `version` is
    the oldest that accepts it, because of `feature`. `operand_names` and `operation_names` say
    what each of the model's own numbers is to the user, who never sees it.
    """

    model: Model
    inputs: Sequence[SourceTensor]
    outputs: Sequence[SourceTensor]
    origins: Sequence[int]
    version: Version
    feature: str
    operand_names: Mapping[int, str] = field(default_factory=dict)
    operation_names: Mapping[int, str] = field(default_factory=dict)

    def reword(self, message: str) -> str:
        """Replaces the HAL model's numbers in a device's message with the source's."""
        inside = False

        def renamed(match: re.Match[str]) -> str:
            nonlocal inside
            kind, number = match[1].lower(), int(match[2])
            if kind == "subgraph":  # What follows is numbered within it.
                inside = True
                return "a subgraph"
            if kind == "operand":
                name = None if inside else self.operand_names.get(number)
                return (name or "an operand of its HAL form") + f" ({match[3]})" * bool(match[3])
            name = None if inside else self.operation_names.get(number)
            return name or (f"the HAL's {match[3]}" if match[3] else "an operation of its HAL form")

        return _NUMBERED.sub(renamed, message)

    @contextmanager
    def rewording_errors(self) -> Iterator[None]:
        """Passes the message of any HalError through `reword`."""
        try:
            yield
        except HalError as error:
            raise error.with_message(self.reword(str(error))) from None

    def prepare(self, device: Device) -> PreparedModel:
        """Prepares the model. Raises HalError, in the source's numbers."""
        with self.rewording_errors():
            return device.prepare(self.model)

    def declined(self, device: Device) -> dict[int, str]:
        """Returns why `device` declines any of the model's operations, in the source's numbers."""
        with self.rewording_errors():
            return {at: self.reword(why) for at, why in device.declined(self.model).items()}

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
        with self.rewording_errors():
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
