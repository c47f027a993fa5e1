"""Judges devices against an oracle: the whole graph, each operation alone, then each partition."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.delegate.graph import SourceOperator, SourceTensor, Values
from nnhal.client.delegate.isolate import Oracle, isolate
from nnhal.client.delegate.parity_report import (
    Check,
    Difference,
    NonFinite,
    OutputComparison,
    ParityReport,
    difference,
)
from nnhal.client.delegate.partition import PartitionedModel
from nnhal.client.delegate.plan import Step
from nnhal.client.delegate.source import Converted, Source
from nnhal.client.library.device import Device
from nnhal.client.library.prepared import PreparedModel
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.support.errors import BadInput, ProtocolError

_DEVICE_FAILURES = (HalError, ProtocolError)


def compare(model: PartitionedModel, devices: Sequence[Device], oracle: Oracle) -> ParityReport:
    """Judges the `devices` that `model` is prepared on. Closes it, to make room for its parts."""
    graph, outputs, error = model.source.graph, [], None
    with model:
        try:
            values = model.run_steps({i: oracle.values[i] for i in graph.input_indexes})
            outputs = [_compare_output(t, values[t.index], oracle) for t in graph.outputs]
        except (*_DEVICE_FAILURES, BadInput) as failure:  # The host may choke on a wrong index.
            error = str(failure)
        for step in model.plan.partitions:
            model.check_shapes(step, oracle.values)
    judge, steps = _Judge(model.source, devices, oracle), model.plan.partitions
    operations = [check for step in steps for check in judge.operations(step)]
    spreads, runs = oracle.spreads(steps)
    return ParityReport(
        model.plan,
        operations=sorted(operations, key=lambda check: check.index),
        partitions=list(map(judge.partition, steps, spreads)),
        outputs=outputs,
        first_non_finite=judge.first_non_finite(),
        spread_inputs=runs,
        error=error,
    )


class _Judge:
    """Checks one graph. A partition's operations come before it, since they give its bounds."""

    def __init__(self, source: Source, devices: Sequence[Device], oracle: Oracle) -> None:
        self._source, self._devices, self._oracle = source, devices, oracle
        self._tolerances: dict[int, Tolerance] = {}
        self._non_finite: set[int] = set()

    def operations(self, step: Step) -> list[Check]:
        drifting = dict(self._oracle.values)
        return [self._operation(op, step, drifting) for op in step.operators]

    def _operation(self, op: SourceOperator, step: Step, drifting: dict[int, Array]) -> Check:
        """Judges `op` alone, and adds to `drifting` what it gives on the device's own values."""
        device = self._devices[step.device]
        alone = isolate(self._source, op, device.version, self._oracle)
        converted, drift = alone.converted, []
        self._tolerances |= alone.tolerances
        try:
            with converted.prepare(device) as prepared:
                results = self._execute(converted, prepared, alone.values)
                with suppress(*_DEVICE_FAILURES):
                    read = [tensor.index for tensor in converted.inputs]
                    same = all(np.array_equal(drifting[i], alone.values[i]) for i in read)
                    later = results if same else self._execute(converted, prepared, drifting)
                    drifting |= later
                    drift = self._compare(later, self._oracle.values)
        except _DEVICE_FAILURES as error:
            with suppress(*_DEVICE_FAILURES):
                if declined := converted.declined(device):
                    reason = next(iter(declined.values()))
                    return Check([op], skipped=f"the device declines it on its own: {reason}")
            return Check([op], error=str(error))
        inner = self._wrong_inside(op, step)
        return Check([op], self._compare(results, alone.values), drift=drift, inner=inner)

    def _wrong_inside(self, op: SourceOperator, step: Step) -> str | None:
        """Describes the first wrong operation in the subgraphs of `op`, which a run may not reach.

        Each subgraph is given what `op` is. A condition may be there to keep those values from
        it, so only a wrong result counts, and not a failure to run.
        """
        for number, source, oracle in self._oracle.subgraphs(op):
            with suppress(BadInput):
                judge = _Judge(source, self._devices, oracle)
                for check in judge.operations(replace(step, operators=source.graph.live)):
                    if check.inner:
                        return check.inner
                    if any(each.wrong for each in check.outputs):
                        return f"in subgraph {number}, {check.operators[0]}: {check.describe()}"
        return None

    def partition(self, step: Step, spreads: Mapping[int, float]) -> Check:
        device = self._devices[step.device]
        converted = self._source.convert(step.operators, device.version)
        try:
            with converted.prepare(device) as prepared:
                results = self._execute(converted, prepared, self._oracle.values)
        except _DEVICE_FAILURES as error:
            return Check(step.operators, error=str(error))
        form = converted.model
        producers = {index: op for op in form.operations for index in op.outputs}
        for tensor, index in zip(converted.outputs, form.output_indexes, strict=True):
            # The step by which a quantized result may be off is still there once it is a float.
            op, own = producers[index], self._tolerances[tensor.index]
            if op.type is OperationType.DEQUANTIZE and op.inputs[0] in producers:
                one_step = form.operands[op.inputs[0]].scale
                self._tolerances[tensor.index] = replace(own, atol=own.atol + one_step)
        return Check(step.operators, self._compare(results, self._oracle.values, spreads))

    def _execute(self, converted: Converted, prepared: PreparedModel, values: Values) -> Values:
        """Runs on the device. A shape that the graph leaves open must be the one in `values`."""
        results = converted.execute(prepared, values)
        for tensor in converted.outputs:
            shape, wanted = list(results[tensor.index].shape), list(values[tensor.index].shape)
            if tensor.shape is None and shape != wanted:
                fact = f"has shape {shape}, {self._oracle.name} has {wanted}"
                raise ProtocolError(f"tensor {tensor.index} {fact}")
        return results

    def _compare(
        self, results: Values, expected: Values, spreads: Mapping[int, float] | None = None
    ) -> list[Difference]:
        self._non_finite |= {index for index, values in results.items() if _is_non_finite(values)}
        return [
            difference(
                self._source.graph.tensors[index],
                values,
                expected[index],
                self._tolerances[index],
                spreads[index] if spreads else 0.0,
                self._oracle.name,
            )
            for index, values in results.items()
        ]

    def first_non_finite(self) -> NonFinite | None:
        known = self._oracle.values
        for op in self._source.graph.live:
            in_oracle = any(_is_non_finite(known[index]) for index in op.outputs if index in known)
            on_device = not self._non_finite.isdisjoint(op.outputs)
            if in_oracle or on_device:
                return NonFinite(op, on_device, in_oracle, self._oracle.name)
        return None


def _is_non_finite(values: Array) -> bool:
    return values.dtype.kind == "f" and not np.isfinite(values).all()


def class_scores(tensor: SourceTensor, values: Array) -> Array | None:
    """Reads an output as real scores by [batch, class], or returns None if it cannot be that."""
    shape = values.shape
    if not tensor.is_signal or not values.size or not shape or shape[-1] < 2:
        return None
    return tensor.real(values).reshape(-1, shape[-1]) if set(shape[1:-1]) <= {1} else None


def _compare_output(tensor: SourceTensor, actual: Array, oracle: Oracle) -> OutputComparison:
    expected = oracle.values[tensor.index]
    if actual.shape != expected.shape:
        shapes = f"has shape {list(actual.shape)}, {oracle.name} has {list(expected.shape)}"
        return OutputComparison(tensor, None, shapes)
    if not actual.size or actual.dtype.kind not in "fiub":
        differs = values_mismatch(actual, expected, Tolerance())
        return OutputComparison(tensor, None, "differs" if differs else "identical")
    gap = difference(tensor, actual, expected, oracle=oracle.name)
    ours, theirs = class_scores(tensor, actual), class_scores(tensor, expected)
    if ours is None or theirs is None:
        return OutputComparison(tensor, gap)
    top = ours.argmax(axis=1)
    # Any of the classes that the oracle ties for first will do.
    agrees = bool((theirs[np.arange(len(top)), top] == theirs.max(axis=1)).all())
    return OutputComparison(tensor, gap, "", (top.tolist(), theirs.argmax(1).tolist()), agrees)
