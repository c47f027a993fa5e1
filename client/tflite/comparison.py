"""Judging a device against LiteRT: each operation alone, then each partition."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import values_mismatch
from nnhal.client.library.device import Device
from nnhal.client.tflite.classes import class_scores
from nnhal.client.tflite.convert import convert
from nnhal.client.tflite.delegation import delegate
from nnhal.client.tflite.difference import Difference, difference
from nnhal.client.tflite.findings import Check, NonFinite, OutputComparison, ParityReport
from nnhal.client.tflite.graph import Operator, Tensor, TfliteModel
from nnhal.client.tflite.inputs import fit_inputs
from nnhal.client.tflite.isolation import isolate
from nnhal.client.tflite.litert import LiteRtError
from nnhal.client.tflite.oracle import Spread, Trace, trace, trace_part, traces_near
from nnhal.client.tflite.plan import Step
from nnhal.client.tflite.subgraphs import called_by, passed_by
from nnhal.common.model.errors import HalError
from nnhal.common.model.graph import Array
from nnhal.common.support.errors import ProtocolError

_DEVICE_FAILURES = (HalError, ProtocolError)


def parity(
    model: TfliteModel,
    device: Device,
    inputs: Sequence[Any] | None = None,
    *,
    seed: int = 0,
    ramp: bool = False,
    require_full: bool = False,
) -> ParityReport:
    """Compares `device` with LiteRT's reference kernels, or its default ones if those cannot run.

    Without `inputs`, they are random from `seed`, or a `ramp`. With `require_full`, any fallback
    fails the verdict. Raises BadInput if the inputs do not fit or LiteRT cannot run the model.
    """
    inputs = None if inputs is None else fit_inputs(model, inputs)
    outputs, error = [], None
    with delegate(model, device) as delegated:
        if not delegated.plan.partitions:
            return ParityReport(delegated.plan, require_full)
        known = trace(model, inputs, seed, ramp)
        try:
            results = delegated.run([known.values[index] for index in model.input_indexes])
            outputs = [
                _compare_output(tensor, result, known.values[tensor.index])
                for tensor, result in zip(model.outputs, results, strict=True)
            ]
        except (*_DEVICE_FAILURES, LiteRtError) as failure:  # LiteRT may choke on a wrong index.
            error = str(failure)
        delegated._check_shapes(known.values)
    plan, judge = delegated.plan, _Judge(model, device, known, set())
    operations = [check for step in plan.partitions for check in judge.operations(step)]
    spreads, runs = [Spread(model, step.operators) for step in plan.partitions], 0
    for each in traces_near(model, known, seed):
        runs += 1
        for spread in spreads:
            spread.include(each)
    partitions = list(map(judge.partition, plan.partitions, spreads))
    operations.sort(key=lambda check: check.index)
    return ParityReport(
        plan,
        require_full,
        known.kernels,
        operations,
        partitions,
        outputs,
        judge.first_non_finite(),
        runs,
        error,
        known.redrawn,
    )


class _Judge:
    def __init__(
        self, model: TfliteModel, device: Device, known: Trace, seen: set[TfliteModel]
    ) -> None:
        self._model, self._device, self._known, self._seen = model, device, known, seen
        self._tolerances: dict[int, Tolerance] = {}
        self._non_finite: set[int] = set()

    def operations(self, step: Step) -> list[Check]:
        drifting = dict(self._known.values)
        return [self._operation(op, drifting) for op in step.operators]

    def _operation(self, op: Operator, drifting: dict[int, Array]) -> Check:
        alone = isolate(self._model, op, self._device.version, self._known)
        converted, drift = alone.converted, []
        self._tolerances |= alone.tolerances
        try:
            with self._device.prepare(converted.model) as prepared:
                results = converted.execute(prepared, alone.values)
                with suppress(*_DEVICE_FAILURES):
                    same = all(
                        np.array_equal(drifting[tensor.index], alone.values[tensor.index])
                        for tensor in converted.inputs
                    )
                    later = results if same else converted.execute(prepared, drifting)
                    drifting |= later
                    drift = self._compare(later, self._known.values)
        except _DEVICE_FAILURES as error:
            with suppress(*_DEVICE_FAILURES):
                if declined := self._device.declined(converted.model):
                    reason = next(iter(declined.values()))
                    return Check([op], skipped=f"the device declines it on its own: {reason}")
            return Check([op], error=str(error))
        inner = self._wrong_inside(op)
        return Check([op], self._compare(results, alone.values), drift=drift, inner=inner)

    def _wrong_inside(self, op: Operator) -> str | None:
        """Judges the operations of its subgraphs, which these inputs may never reach.

        Each subgraph is given what `op` is. A condition may be there to keep those values from
        it, so only a wrong result counts, and not a failure to run.
        """
        for graph in called_by(self._model, op):
            if graph in self._seen or not graph.live:
                continue
            self._seen.add(graph)
            passed = zip(graph.input_indexes, passed_by(self._model, op), strict=True)
            given = {
                index: self._known.values[x.index] if x.data is None else x.data
                for index, x in passed
            }
            with suppress(LiteRtError):
                known = trace_part(graph, given, self._known)
                judge = _Judge(graph, self._device, known, self._seen)
                for check in judge.operations(Step(True, graph.live)):
                    if check.inner:
                        return check.inner
                    if any(each.wrong for each in check.outputs):
                        place = f"in subgraph {graph.number}, {check.operators[0]}"
                        return f"{place}: {check.describe()}"
        return None

    def partition(self, step: Step, spread: Spread) -> Check:
        converted = convert(self._model, step.operators, self._device.version)
        try:
            with self._device.prepare(converted.model) as prepared:
                results = converted.execute(prepared, self._known.values)
        except _DEVICE_FAILURES as error:
            return Check(step.operators, error=str(error))
        for op in step.operators:
            # The step by which a quantized result may be off is still there once it is a float.
            source = self._model.tensors[op.reads[0]]
            made_here = self._model.producers.get(source.index) in step.operators
            if op.name == "DEQUANTIZE" and source.is_quantized and made_here:
                own = self._tolerances[op.outputs[0]]
                self._tolerances[op.outputs[0]] = Tolerance(own.atol + source.scales[0], own.rtol)
        return Check(step.operators, self._compare(results, self._known.values, spread.largest))

    def _compare(
        self,
        results: Mapping[int, Array],
        expected: Mapping[int, Array],
        spreads: Mapping[int, float] | None = None,
    ) -> list[Difference]:
        self._non_finite |= {index for index, values in results.items() if _is_non_finite(values)}
        return [
            difference(
                self._model.tensors[index],
                values,
                expected[index],
                self._tolerances[index],
                spreads[index] if spreads else 0.0,
            )
            for index, values in results.items()
        ]

    def first_non_finite(self) -> NonFinite | None:
        known = self._known.values
        for op in self._model.live:
            in_litert = any(_is_non_finite(known[index]) for index in op.outputs if index in known)
            on_device = not self._non_finite.isdisjoint(op.outputs)
            if in_litert or on_device:
                return NonFinite(op, on_device, in_litert)
        return None


def _is_non_finite(values: Array) -> bool:
    return values.dtype.kind == "f" and not np.isfinite(values).all()


def _compare_output(tensor: Tensor, actual: Array, expected: Array) -> OutputComparison:
    if actual.shape != expected.shape:
        shapes = f"has shape {list(actual.shape)}, LiteRT has {list(expected.shape)}"
        return OutputComparison(tensor, None, shapes)
    if not actual.size or actual.dtype.kind not in "fiub":
        differs = values_mismatch(actual, expected, Tolerance())
        return OutputComparison(tensor, None, "differs" if differs else "identical")
    gap = difference(tensor, actual, expected)
    ours, theirs = class_scores(tensor, actual), class_scores(tensor, expected)
    if ours is None or theirs is None:
        return OutputComparison(tensor, gap)
    top = ours.argmax(axis=1)
    # Any of the classes that LiteRT ties for first will do.
    agrees = bool((theirs[np.arange(len(top)), top] == theirs.max(axis=1)).all())
    return OutputComparison(tensor, gap, "", (top.tolist(), theirs.argmax(1).tolist()), agrees)
