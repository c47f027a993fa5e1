"""Runs a relaxed model with float16's range and precision, on any driver.

A driver shows only a model's outputs, so each operation is prepared as a model of its own, and
every float32 tensor is rounded on its way in and out. Scalars are parameters, and keep their
value: a rounded scale would change a shape, and a rounded epsilon would be 0.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from nnhal.common import (
    Driver,
    GeneralFailure,
    HalError,
    Model,
    Node,
    Operand,
    OperandLifeTime,
    OperandType,
    Operation,
    OperationType,
    Tensor,
    ValidModel,
    validate_model,
)
from nnhal.common.runtime import (
    Array,
    Group,
    GroupCompiler,
    Kernel,
    OutputBuffers,
    Tensors,
    claim_memory,
    mapped,
    working_memory,
)

# These are hashed, not computed with: a nearby number would give an unrelated result.
_HASHED = {(OperationType.LSH_PROJECTION, "hash_functions"), (OperationType.LSH_PROJECTION, "x")}


def _rounded(values: Array) -> Array:
    if values.dtype != np.float32:
        return values
    with np.errstate(over="ignore", invalid="ignore"):  # Past 65504 is infinity, as on a device.
        rounded = mapped(lambda part: part.astype(np.float16).astype(np.float32), values)
    rounded.flags.writeable = False
    return rounded


def _rounded_operand(tensor: Tensor) -> Operand:
    operand = tensor.operand
    if operand.type is not OperandType.TENSOR_FLOAT32 or operand.value is None:
        return operand
    size, what = len(operand.value), f"operand {tensor.index} in float16's precision"
    claim_memory(size, what)
    with working_memory(size, what):
        return replace(operand, value=_rounded(np.frombuffer(operand.value, np.float32)).tobytes())


def _rounded_bytes(tensors: Tensors, indexes: Iterable[int]) -> int:
    """Returns the size of the copies that rounding these tensors makes."""
    given = (tensors[index] for index in indexes)
    return sum(t.data.nbytes for t in given if t and t.type is OperandType.TENSOR_FLOAT32)


class Float16Compiler(GroupCompiler):
    """Prepares each operation of `model` on `driver`, and rounds all that it reads and writes.

    Each is a group of one, so that the driver, and not the runner, checks its rules.
    """

    def __init__(self, driver: Driver, model: ValidModel) -> None:
        self._driver, self._preference = driver, model.preference
        self._rounded_operand = functools.cache(_rounded_operand)  # Weights may be shared.

    def fixed_operands(self, node: Node) -> tuple[()]:
        return ()

    def starts_group(self, node: Node, written: set[int]) -> bool:
        return True

    def compile(self, group: Group, tensors: Tensors) -> Kernel:
        (node,) = group.nodes
        hashed = {index for param, index in node.bound() if (node.type, param.name) in _HASHED}
        alone = self._model_of(node, group.inputs, hashed)
        if (reason := self._driver.why_unsupported(alone.nodes[0])) is not None:
            raise GeneralFailure(f"{node}: relaxed_float16 runs it as a model of its own: {reason}")
        executable, to_round = self._driver.prepare(alone), _model_inputs(node) - hashed

        def compute(tensors: Tensors) -> Sequence[Array]:
            inputs = [
                None if t is None else _rounded(t.data) if t.index in to_round else t.data
                for t in map(tensors.__getitem__, group.inputs)
            ]
            try:
                return executable.run(inputs)
            except HalError as error:  # The driver knows it as operation 0; the client does not.
                message = str(error).replace(str(alone.nodes[0]), str(node))
                raise error.with_message(message) from None

        def kernel(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            with working_memory(_rounded_bytes(tensors, to_round), str(node)):
                results = dict(zip(node.operation.outputs, compute(tensors), strict=True))
            return [_rounded(results.pop(index)) for index in group.outputs]

        return kernel

    def wrap_control_flow(self, node: Node, kernel: Kernel) -> Kernel:
        """Rounds around IF and WHILE too, since a value may pass through one unchanged."""
        to_round = _model_inputs(node)

        def rounding(tensors: Tensors, buffers: OutputBuffers) -> list[Array]:
            given = list(tensors)
            with working_memory(_rounded_bytes(tensors, to_round), str(node)):
                for index in to_round:
                    if tensor := given[index]:
                        given[index] = tensor.holding(_rounded(tensor.data))
                results = list(kernel(given, buffers))
                return [_rounded(np.asarray(results.pop(0))) for _ in node.outputs]

        return rounding

    def _model_of(self, node: Node, inputs: Sequence[int], hashed: set[int]) -> ValidModel:
        """Returns `node` as a model of its own, with its constants rounded unless `hashed`."""
        tensors, outputs = node.model_tensors, node.operation.outputs
        operands = {
            index: tensors[index].operand
            if index in hashed
            else self._rounded_operand(tensors[index])
            for _, index in node.bound()
        }
        for index in [*inputs, *outputs]:
            written = index in outputs
            operands[index] = replace(
                operands[index],
                lifetime=OperandLifeTime.MODEL_OUTPUT if written else OperandLifeTime.MODEL_INPUT,
                dimensions=tuple(extent or 0 for extent in tensors[index].known_shape or ()),
            )
        place = {index: position for position, index in enumerate(operands)}.__getitem__
        reads, fed, writes = (
            tuple(map(place, indexes)) for indexes in (node.operation.inputs, inputs, outputs)
        )
        operation = Operation(node.type, reads, writes)
        alone = Model(tuple(operands.values()), (operation,), fed, writes, relaxed=True)
        valid = validate_model(alone, None, self._driver.extensions)
        return replace(valid, preference=self._preference)


def _model_inputs(node: Node) -> set[int]:
    """Returns the inputs of `node` that no earlier operation has rounded."""
    return {t.index for t in node.inputs if t.operand.lifetime is OperandLifeTime.MODEL_INPUT}
