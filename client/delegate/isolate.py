"""Cuts one operation out of a graph, with the values that it has in an oracle."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from nnhal.client.cases import Case, Expected, Tolerance
from nnhal.client.delegate.graph import SourceOperator, SourceTensor, Values
from nnhal.client.delegate.plan import Step
from nnhal.client.delegate.source import Converted, Source
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array


class Oracle(Protocol):
    """One run of a graph in a trusted implementation. `values` has every input and result.

    A subclass needs only `run`. The other methods widen the bounds, or give more to judge.
    """

    name: str
    values: Values

    def run(self, op: SourceOperator, inputs: Values) -> Values:
        """Returns the outputs of `op` alone on other inputs."""

    def own_error(self, op: SourceOperator, output: SourceTensor, values: Values) -> float:
        """Returns how far its own `output` in `values` may be from the true one."""
        return 0.0

    def spreads(self, partitions: Sequence[Step]) -> tuple[list[Mapping[int, float]], int]:
        """Returns how far right results may differ, by partition and output, and the runs made."""
        return [{} for _ in partitions], 0

    def subgraphs(self, op: SourceOperator) -> Iterator[tuple[int, Source, "Oracle"]]:
        """Yields the number of each subgraph that `op` calls, with the subgraph and a run of it."""
        return iter(())


@dataclass(frozen=True)
class Isolated:
    """One operation's HAL form, its inputs and the oracle's outputs, and the outputs' bounds."""

    converted: Converted
    values: Values
    tolerances: Mapping[int, Tolerance]

    def case(self, name: str) -> Case:
        form = self.converted
        outputs = zip(form.outputs, form.to_operands(self.values, outputs=True), strict=True)
        expected = tuple(Expected.of(values, self.tolerances.get(t.index)) for t, values in outputs)
        return Case(name, form.version, form.model, tuple(form.to_operands(self.values)), expected)


def isolate(source: Source, op: SourceOperator, version: Version, oracle: Oracle) -> Isolated:
    """Cuts out `op`, which must have a HAL form at `version`."""
    values = _values_without_nan(source, op, oracle)
    draft = Isolated(source.convert([op], version), values, {})
    case, tolerances = draft.case(op.name), {}
    for position, tensor in enumerate(draft.converted.outputs):
        tolerance = Tolerance()
        if tensor.dtype.kind == "f" or tensor.is_quantized:
            usual = case.tolerance(position)
            tolerance = replace(usual, atol=max(usual.atol, oracle.own_error(op, tensor, values)))
        tolerances[tensor.index] = tolerance
    return replace(draft, tolerances=tolerances)


def has_nan(values: Array) -> bool:
    return values.dtype.kind == "f" and bool(np.isnan(values).any())


def _values_without_nan(source: Source, op: SourceOperator, oracle: Oracle) -> Values:
    """Returns the values of `op`, on other inputs if any is NaN, which the HAL leaves open."""
    inputs = {index: oracle.values[index] for index in source.graph.needed_by([op])}
    values = inputs | {index: oracle.values[index] for index in op.outputs}
    floats = {i: np.nan_to_num(x) for i, x in inputs.items() if x.dtype.kind == "f"}
    for repair in (np.positive, np.abs):
        if any(map(has_nan, values.values())):
            values = inputs | {index: np.asarray(repair(x)) for index, x in floats.items()}
            values |= oracle.run(op, values)
    return values
