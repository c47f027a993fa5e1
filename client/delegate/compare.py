"""Judges devices against an oracle: the whole graph, each operation alone, then each partition."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.delegate.difference import difference
from nnhal.client.delegate.graph import SourceGraph, SourceTensor
from nnhal.client.delegate.groups import judge_partition
from nnhal.client.delegate.isolate import Oracle
from nnhal.client.delegate.judge import DEVICE_FAILURES, Judge, is_non_finite
from nnhal.client.delegate.parity_report import NonFinite, OutputComparison, ParityReport
from nnhal.client.delegate.partition import PartitionedModel
from nnhal.client.library.device import Device
from nnhal.common.model.graph import Array
from nnhal.common.support.errors import BadInput


def compare(
    model: PartitionedModel, devices: Sequence[Device], oracle: Oracle, strict: bool = False
) -> ParityReport:
    """Judges the `devices` that `model` is prepared on. Closes it, to make room for its parts.

    With `strict`, a warning fails its operation.
    """
    graph, outputs, error = model.source.graph, [], None
    with model:
        try:
            values = model.run_steps({i: oracle.values[i] for i in graph.input_indexes})
            outputs = [_compare_output(t, values[t.index], oracle) for t in graph.outputs]
        except (*DEVICE_FAILURES, BadInput) as failure:  # The host may choke on a wrong index.
            error = str(failure)
        for step in model.plan.partitions:
            model.check_shapes(step, oracle.values)
    operations, partitions, non_finite = [], [], set[int]()
    for step in model.plan.partitions:
        judge = Judge(model.source, devices[step.device], oracle)
        checks = [judge.operation(op) for op in step.operators]
        partitions.append(judge_partition(judge, checks))
        operations += [replace(check, strict=strict) for check in checks]
        non_finite |= judge.non_finite
    return ParityReport(
        model.plan,
        operations=sorted(operations, key=lambda check: check.index),
        partitions=partitions,
        outputs=outputs,
        first_non_finite=_first_non_finite(graph, oracle, non_finite),
        spread_inputs=1,
        error=error,
    )


def _first_non_finite(
    graph: SourceGraph, oracle: Oracle, from_device: Collection[int]
) -> NonFinite | None:
    known = oracle.values
    for op in graph.live:
        in_oracle = any(is_non_finite(known[index]) for index in op.outputs if index in known)
        on_device = any(index in from_device for index in op.outputs)
        if in_oracle or on_device:
            return NonFinite(op, on_device, in_oracle, oracle.name)
    return None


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
