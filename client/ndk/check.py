"""Judges what devices gave a program, and finds the first wrong operation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.cases.record import record_case
from nnhal.client.delegate.compare import compare
from nnhal.client.delegate.judge import DEVICE_FAILURES
from nnhal.client.delegate.partition import PartitionedModel
from nnhal.client.ndk.finished import FinishedModel
from nnhal.client.ndk.oracle import OracleHost, ReferenceOracle
from nnhal.client.ndk.program import Program
from nnhal.common.model.graph import Array

# A device may sum in another order each time, and so drift this many times as far as it did once.
_DRIFTS = 4


def fault_of(
    model: FinishedModel, program: Program, inputs: Sequence[Array | None], outputs: Sequence[Array]
) -> str | None:
    """Says why the `outputs` of a program with a plan are wrong, or returns None.

    Outputs that are far from the reference's prove nothing, as deep layers magnify a legal
    rounding. They are wrong if an operation or a group is, or if the devices do not repeat them.
    """
    expected = record_case("execution", model.valid, list(inputs))
    if not (difference := _difference(expected, outputs)):
        return None
    assert program.plan
    oracle = ReferenceOracle(model, inputs)
    graph, devices = oracle.source.graph, [device.connection for device in program.remotes]
    steps = [
        replace(step, operators=[graph.operators[op.index] for op in step.operators])
        for step in program.plan.steps
    ]
    plan = replace(program.plan, model=graph, steps=steps)
    with PartitionedModel(oracle.source, plan, OracleHost(oracle)) as partitioned:
        partitioned.prepare(devices)
        try:
            again = partitioned.run_steps({i: oracle.values[i] for i in graph.input_indexes})
        except DEVICE_FAILURES:
            again = dict(oracle.values)  # `compare` meets the failure too, and finds its place.
        if failure := compare(partitioned, devices, oracle).failure:
            return failure
    if _difference(_with_drift(expected, [again[i] for i in graph.output_indexes]), outputs):
        return f"{difference}; no operation is wrong when it is run again"
    return None


def _difference(case: Case, outputs: Sequence[Array]) -> str | None:
    """Compares with the reference's outputs, where it has a number: the HAL leaves NaN open."""
    expected = []
    for each in case.outputs:
        if each.values.dtype.kind == "f" and (is_open := np.isnan(each.values)).any():
            margins = np.where(is_open, np.inf, 0 if each.margins is None else each.margins)
            each = replace(each, margins=margins)
        expected.append(each)
    return mismatch(replace(case, outputs=tuple(expected)), outputs)


def _with_drift(case: Case, repeated: Sequence[Array]) -> Case:
    """Returns a case that expects the `repeated` outputs, which were judged, within their drift."""
    expected = []
    for each, values in zip(case.outputs, repeated, strict=True):
        if values.shape == each.values.shape:
            with np.errstate(invalid="ignore"):
                errors = np.abs(values.astype(np.float64) - each.values)
            drift = errors[np.isfinite(errors)].max(initial=0) * (values.dtype.kind == "f")
            each = replace(each, values=values, margins=np.full(values.shape, _DRIFTS * drift))
        expected.append(each)
    return replace(case, outputs=tuple(expected))
