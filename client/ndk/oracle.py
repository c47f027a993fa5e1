"""The reference device as the delegate's oracle, for one execution of a program's model."""

from collections.abc import Sequence
from dataclasses import replace

from nnhal.client.delegate.graph import SourceOperator, Values
from nnhal.client.delegate.isolate import Oracle
from nnhal.client.delegate.plan import Step
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.source import SPARE_INPUT, source_of
from nnhal.common.model.enums import OperandLifeTime, Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array
from nnhal.common.nnapi.codes import REFERENCE_DEVICE
from nnhal.common.runtime.executor import Executor
from nnhal.common.support.errors import BadInput
from nnhal.common.validation.models import validate_model


class ReferenceOracle(Oracle):
    """Has every value of `model` on `inputs`. Its `source` is the model with their shapes."""

    name = REFERENCE_DEVICE

    def __init__(self, model: FinishedModel, inputs: Sequence[Array | None]) -> None:
        graph = model.valid.model
        operands, values = list(graph.operands), {}
        for index, value in zip(graph.input_indexes, inputs, strict=True):
            if value is None:
                operands[index] = replace(operands[index], lifetime=OperandLifeTime.NO_VALUE)
            else:
                operands[index] = replace(operands[index], dimensions=value.shape)
                values[index] = value
        fixed = replace(graph, operands=tuple(operands), input_indexes=tuple(values))
        self.source = source_of(validate_model(fixed), model.order)
        values[len(operands)] = SPARE_INPUT
        for op in self.source.graph.live:
            values |= self.run(op, values)
        self.values = values

    def run(self, op: SourceOperator, inputs: Values) -> Values:
        part = self.source.convert([op], max(Version))
        try:
            results = Executor(validate_model(part.model)).run(part.to_operands(inputs))
        except HalError as error:
            raise BadInput(f"{self.name} cannot run {op}: {error}") from None
        return {tensor.index: value for tensor, value in zip(part.outputs, results, strict=True)}


class OracleHost:
    """Runs the steps that no device takes with an oracle."""

    def __init__(self, oracle: Oracle) -> None:
        self._oracle = oracle

    def run(self, step: Step, values: Values) -> Values:
        known = dict(values)
        for op in step.operators:
            known |= self._oracle.run(op, known)
        return known

    def close(self) -> None:
        """Nothing is kept between runs."""
