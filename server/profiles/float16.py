"""Running a relaxed model with float16's range and precision, on any driver.

A driver shows only a model's outputs, so each operation is prepared as a model of its own, and
every float32 tensor is rounded on its way in and out. Scalars are parameters, and keep their
value: a rounded scale would change a shape, and a rounded epsilon would be 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nnhal.common.model.budget import current_budget
from nnhal.common.model.enums import OperandLifeTime, OperandType
from nnhal.common.model.errors import GeneralFailure, HalError
from nnhal.common.model.graph import Array, Model, Operand, Operation
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.op import RuleViolation
from nnhal.common.runtime.driver import Driver
from nnhal.common.runtime.executor import PlannedSubgraph
from nnhal.common.runtime.footprint import last_uses
from nnhal.common.validation.inference import infer_outputs
from nnhal.common.validation.models import validate_model
from nnhal.common.validation.valid_model import Node, ValidModel

_Run = Callable[[Sequence[Array | None]], Sequence[Array]]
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

    def __init__(
        self, driver: Driver, model: ValidModel, planned: "_Planned | None" = None
    ) -> None:
        planned = {} if planned is None else planned  # Operations may share a subgraph.
        self._inputs, self._outputs = model.model.input_indexes, model.model.output_indexes
        rounded = [_rounded_constant(operand) for operand in model.model.operands]
        self._steps = [_Step(driver, model, node, rounded, planned) for node in model.nodes]
        freed = last_uses(model)
        self._freed = [freed[node.index] for node in model.nodes]

    def run(self, inputs: Sequence[Array | None]) -> list[Array]:
        values = {i: data for i, data in zip(self._inputs, inputs, strict=True) if data is not None}
        for step, freed in zip(self._steps, self._freed, strict=True):
            current_budget().check()
            step.run(values)
            for index in freed:
                del values[index]
        return [values[index] for index in self._outputs]


_Planned = dict[ValidModel, Float16Executable]


class _Step:
    """One operation. `reads` and `writes` are the operands that are not known until it runs."""

    def __init__(
        self,
        driver: Driver,
        whole: ValidModel,
        node: Node,
        rounded: Sequence[Operand],
        planned: _Planned,
    ) -> None:
        hashed = {index for param, index in node.bound() if (node.type, param.name) in _HASHED}
        operands = {
            index: whole.model.operands[index] if index in hashed else rounded[index]
            for _, index in node.bound()
        }
        given = {i for i, o in operands.items() if o.lifetime is OperandLifeTime.MODEL_INPUT}
        computed = {index for index, operand in operands.items() if operand.lifetime.is_computed}
        self.writes = list(node.operation.outputs)
        self.reads = sorted((given | computed) - set(self.writes))
        self._to_round = given - hashed
        self._run: _Run
        if node.subgraphs:
            for graph in node.subgraphs.values():
                if graph not in planned:
                    inner = replace(graph, preference=whole.preference)
                    planned[graph] = Float16Executable(driver, inner, planned)
            self._run = _control_flow(node, self.reads, planned)
        else:
            self._run = _on_driver(driver, whole, node, operands, self.reads)

    def run(self, values: dict[int, Array]) -> None:
        inputs = [
            _rounded(values[i]) if i in self._to_round and i in values else values.get(i)
            for i in self.reads
        ]
        values.update(zip(self.writes, map(_rounded, self._run(inputs)), strict=True))


def _on_driver(
    driver: Driver, whole: ValidModel, node: Node, operands: dict[int, Operand], reads: list[int]
) -> _Run:
    """Prepares `node` as a model whose inputs are `reads`."""
    writes = node.operation.outputs
    for index in [*reads, *writes]:
        written = index in writes
        operands[index] = replace(
            operands[index],
            lifetime=OperandLifeTime.MODEL_OUTPUT if written else OperandLifeTime.MODEL_INPUT,
            dimensions=tuple(extent or 0 for extent in whole.tensors[index].known_shape or ()),
        )
    place = {index: position for position, index in enumerate(operands)}.__getitem__
    operation = Operation(
        node.type, tuple(map(place, node.operation.inputs)), tuple(map(place, writes))
    )
    inputs = tuple(map(place, reads))
    alone = Model(tuple(operands.values()), (operation,), inputs, operation.outputs, relaxed=True)
    valid = validate_model(alone, None, driver.extensions)
    if (reason := driver.why_unsupported(valid.nodes[0])) is not None:
        raise GeneralFailure(f"{node}: relaxed_float16 runs it as a model of its own: {reason}")
    executable = driver.prepare(replace(valid, preference=whole.preference))

    def run(inputs: Sequence[Array | None]) -> Sequence[Array]:
        try:
            return executable.run(inputs)
        except HalError as error:  # The driver knows it as operation 0; the client does not.
            error.args = (str(error).replace(str(valid.nodes[0]), str(node)),)
            raise

    return run


def _control_flow(node: Node, reads: list[int], planned: _Planned) -> _Run:
    """IF and WHILE run here, since a driver would hide their subgraphs' intermediates."""
    subgraphs = {
        name: PlannedSubgraph(node, name, planned[graph].run)
        for name, graph in node.subgraphs.items()
    }

    def run(inputs: Sequence[Array | None]) -> Sequence[Array]:
        tensors: Any = {index: node.model_tensors[index] for _, index in node.bound()}
        for index, data in zip(reads, inputs, strict=True):
            tensors[index] = None if data is None else tensors[index].holding(data)
        try:
            infer_outputs(node, tensors)
        except RuleViolation as violation:
            raise GeneralFailure(node.explain(violation)) from None
        arguments = {name: node.argument(name, tensors) for name in node.wanted_by(node.op.kernel)}
        results: Sequence[Array] = node.op.kernel(**arguments | subgraphs)
        return results

    return run
