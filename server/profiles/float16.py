"""Running a relaxed model with float16's range and precision, on any driver.

A driver shows only a model's outputs, so each operation is prepared as a model of its own, and
every float32 tensor is rounded on its way in and out. Scalars are parameters, and keep their
value: a rounded scale would change a shape, and a rounded epsilon would be 0.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.common.driver import Driver
from nnhal.common.enums import OperandLifeTime, OperandType
from nnhal.common.errors import GeneralFailure, HalError
from nnhal.common.model import Array, Model, Operand, Operation
from nnhal.common.node import Node
from nnhal.common.operation_type import OperationType
from nnhal.common.validation import ValidModel, validate_model

# These are hashed, not computed with: a nearby number would give an unrelated result.
_HASHED = {(OperationType.LSH_PROJECTION, "hash_functions"), (OperationType.LSH_PROJECTION, "x")}


def _rounded(values: Array) -> Array:
    if values.dtype != np.float32:
        return values
    with np.errstate(over="ignore", invalid="ignore"):  # Past 65504 is infinity, as on a device.
        rounded = values.astype(np.float16).astype(np.float32)
    rounded.flags.writeable = False
    return rounded


def _rounded_constant(operand: Operand) -> Operand:
    if operand.type is not OperandType.TENSOR_FLOAT32 or operand.value is None:
        return operand
    return replace(operand, value=_rounded(np.frombuffer(operand.value, np.float32)).tobytes())


class Float16Executable:
    """`model` on `driver`, with inputs, constants and each operation's results rounded."""

    def __init__(self, driver: Driver, model: ValidModel) -> None:
        self._inputs, self._outputs = model.model.input_indexes, model.model.output_indexes
        rounded = [_rounded_constant(operand) for operand in model.model.operands]
        self._pieces = [_Piece(driver, model, node, rounded) for node in model.nodes]
        last_use = {index: piece for piece in self._pieces for index in piece.reads + piece.writes}
        for index in last_use.keys() - set(self._outputs):
            last_use[index].frees.append(index)

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        values = {i: data for i, data in zip(self._inputs, inputs, strict=True) if data is not None}
        for piece in self._pieces:
            piece.run(values)
        return [values[index] for index in self._outputs]


class _Piece:
    """One operation, prepared alone. `reads` and `writes` are operands of the whole model."""

    def __init__(
        self, driver: Driver, whole: ValidModel, node: Node, rounded: Sequence[Operand]
    ) -> None:
        hashed = {index for param, index in node.bound() if (node.type, param.name) in _HASHED}
        operands = {
            index: whole.model.operands[index] if index in hashed else rounded[index]
            for _, index in node.bound()
        }
        given = {i for i, o in operands.items() if o.lifetime is OperandLifeTime.MODEL_INPUT}
        self.writes = list(node.operation.outputs)
        computed = {index for index, operand in operands.items() if operand.lifetime.is_computed}
        self.reads = sorted((given | computed) - set(self.writes))
        self.frees: list[int] = []
        self._to_round = given - hashed
        for index in computed:
            written = index in self.writes
            operands[index] = replace(
                operands[index],
                lifetime=OperandLifeTime.MODEL_OUTPUT if written else OperandLifeTime.MODEL_INPUT,
                dimensions=tuple(extent or 0 for extent in whole.tensors[index].known_shape or ()),
            )
        piece = validate_model(self._alone(whole.model, node, operands), None, driver.extensions)
        self._names = str(piece.nodes[0]), str(node)
        if (reason := driver.why_unsupported(piece.nodes[0])) is not None:
            raise GeneralFailure(f"{node}: relaxed_float16 runs it as a model of its own: {reason}")
        self._executable = driver.prepare(replace(piece, preference=whole.preference))

    def _alone(self, whole: Model, node: Node, operands: dict[int, Operand]) -> Model:
        place = {index: position for position, index in enumerate(operands)}.__getitem__
        outputs = tuple(map(place, self.writes))
        return replace(
            whole,
            operands=tuple(operands.values()),
            operations=(Operation(node.type, tuple(map(place, node.operation.inputs)), outputs),),
            input_indexes=tuple(map(place, self.reads)),
            output_indexes=outputs,
        )

    def run(self, values: dict[int, Array]) -> None:
        inputs = [
            _rounded(values[i]) if i in self._to_round and i in values else values.get(i)
            for i in self.reads
        ]
        try:
            results = self._executable.run(inputs)
        except HalError as error:  # The driver knows it as operation 0; the client does not.
            raise type(error)(str(error).replace(*self._names)) from error
        values.update(zip(self.writes, map(_rounded, results), strict=True))
        for index in self.frees:
            values.pop(index, None)
