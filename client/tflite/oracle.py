"""LiteRT as the oracle: a run that keeps every tensor's value, and bounds on its own rounding."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from nnhal.client.delegate.graph import SourceOperator, SourceTensor, Values
from nnhal.client.delegate.isolate import Oracle
from nnhal.client.delegate.plan import Step
from nnhal.client.delegate.source import Source
from nnhal.client.tflite.convert import source_of
from nnhal.client.tflite.graph import RECURRENT, Operator, TfliteModel
from nnhal.client.tflite.inputs import INTEGER_RANGES, fit_inputs, made_up
from nnhal.client.tflite.litert.process import (
    Kernels,
    LiteRtError,
    LiteRtFailure,
    LiteRtTimeout,
    run_litert,
)
from nnhal.client.tflite.litert.submodel import Submodel, is_quantized_dense
from nnhal.client.tflite.loading import CONTROL_FLOW, called_by, passed_by
from nnhal.common.model.graph import Array

# Float results that depend on the order in which terms are added.
_SUMMING = (
    *("AVERAGE_POOL_2D", "BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"),
    *("MEAN", "RESIZE_BILINEAR", "SUM", "TRANSPOSE_CONV"),
)
_ULPS_OF_TERMS = 4
_OTHER_INPUTS = 4
# The time that a loop gets on made-up inputs. It is the HAL's default loop timeout.
_LOOP_SECONDS = 2.0


@dataclass(frozen=True)
class Trace:
    """The value of every tensor in one run of the unchanged file, and the kernels that ran it.

    `redrawn` says that a loop did not end on the made-up inputs, so that others were used.
    """

    values: Values
    kernels: Kernels
    seconds: float = 0.0
    redrawn: bool = False


def impatient(model: TfliteModel, usual_seconds: float = 0.0) -> TfliteModel:
    """Shortens the LiteRT timeout if `model` has a loop, which some values make endless."""
    if "WHILE" not in model.operation_names:
        return model
    seconds = _LOOP_SECONDS + 4 * usual_seconds
    return replace(model, litert_timeout=min(model.litert_timeout, seconds))


def trace(
    model: TfliteModel, inputs: Sequence[npt.ArrayLike] | None, seed: int = 0, ramp: bool = False
) -> Trace:
    """Runs `model` on `inputs`, or else on seeded or ramp inputs. Raises BadInput."""
    if inputs is not None:
        return _trace(model, fit_inputs(model, inputs))
    if "WHILE" in model.operation_names:
        hurried = impatient(model)
        with suppress(LiteRtTimeout):
            return _made_up_trace(hurried, seed, ramp)
        for sign in (1, -1):
            with suppress(LiteRtError):
                return replace(_made_up_trace(hurried, seed, False, sign), redrawn=True)
    # If no input ends soon, the model may only be slow.
    return _made_up_trace(model, seed, ramp)


def _made_up_trace(model: TfliteModel, seed: int, ramp: bool, sign: int = 0) -> Trace:
    """Runs `model` on made-up inputs. A `sign` gives another draw, with floats of that sign."""

    def attempt(integers: tuple[int, int]) -> Trace:
        rng = None if ramp else np.random.default_rng([seed, 3 + sign] if sign else seed)
        inputs = [made_up(tensor, rng, integers) for tensor in model.inputs]
        if sign:
            inputs = [np.asarray(sign * abs(x)) if x.dtype.kind == "f" else x for x in inputs]
        return _trace(model, inputs)

    for integers in () if all(t.is_signal for t in model.inputs) else INTEGER_RANGES[:-1]:
        with suppress(LiteRtFailure):
            return attempt(integers)
    return attempt(INTEGER_RANGES[-1])


def traces_near(model: TfliteModel, first: Trace, seed: int) -> Iterator[Trace]:
    """Yields `first`, and then runs on seeded inputs that keep its indexes and sizes."""
    yield first
    rng = np.random.default_rng([seed, 1])
    with suppress(LiteRtTimeout):
        for _ in range(_OTHER_INPUTS):
            inputs = [
                made_up(tensor, rng) if tensor.is_signal else first.values[tensor.index]
                for tensor in model.inputs
            ]
            with suppress(LiteRtFailure):
                yield _trace(impatient(model, first.seconds), inputs, [first.kernels])


def trace_part(
    model: TfliteModel, operators: Sequence[Operator], given: Values, like: Trace
) -> Trace:
    """Runs `operators` alone on `given`, with the kernels that made `like`. Raises LiteRtError."""
    submodel = Submodel(model, operators, [index for op in operators for index in op.outputs])
    return replace(like, values={**given, **submodel.run(given, [like.kernels])})


def _trace(
    model: TfliteModel, inputs: Sequence[Array], choices: Sequence[Kernels] = tuple(Kernels)
) -> Trace:
    given = dict(zip(model.input_indexes, inputs, strict=True))
    written = {*model.output_indexes, *(index for op in model.live for index in op.outputs)}
    wanted = [index for index in written if not model.tensors[index].is_opaque]
    start = time.monotonic()
    values, kernels = run_litert(model, model.content, given, wanted, choices, "trace")
    return Trace(values | given, kernels, time.monotonic() - start)


class LiteRtOracle(Oracle):
    """The run `known` of `model`. `seed` gives the other inputs on which spreads are measured."""

    name = "LiteRT"

    def __init__(self, model: TfliteModel, known: Trace, seed: int = 0) -> None:
        self.values, self._model, self._known, self._seed = known.values, model, known, seed
        self._seen: set[TfliteModel] = set()

    def run(self, op: SourceOperator, inputs: Values) -> Values:
        return trace_part(self._model, self._model.own([op]), inputs, self._known).values

    def own_error(self, op: SourceOperator, output: SourceTensor, values: Values) -> float:
        """Measures LiteRT's error for the operations in which it can pass the case tolerance.

        A float sum errs with the size and number of its terms. The int8 RESIZE_BILINEAR keeps its
        ratio in ten bits, so it drifts by several steps across a large image. Subgraphs
        accumulate rounding as a partition does.
        """
        is_float, op = output.dtype.kind == "f", self._model.operators[op.index]
        sums = is_float and (op.name in _SUMMING or op.name.endswith(RECURRENT))
        int8_resize = op.name == "RESIZE_BILINEAR" and output.dtype == np.int8
        if not (sums or int8_resize or op.name in CONTROL_FLOW):
            return 0.0
        spread = _Spread(self._model, [op])
        spread.include(replace(self._known, values=values))
        error = 2 * spread.largest[output.index]
        if is_float and op.name in _SUMMING:
            unit = float(np.finfo(output.dtype).eps)
            error = max(error, _ULPS_OF_TERMS * unit * _sum_of_magnitudes(self._model, op, values))
        return error

    def spreads(self, partitions: Sequence[Step]) -> tuple[list[Mapping[int, float]], int]:
        spreads = [_Spread(self._model, self._model.own(step.operators)) for step in partitions]
        runs = 0
        for each in traces_near(self._model, self._known, self._seed):
            runs += 1
            for spread in spreads:
                spread.include(each)
        return [spread.largest for spread in spreads], runs

    def subgraphs(self, op: SourceOperator) -> Iterator[tuple[int, Source, Oracle]]:
        """Calls each subgraph on what `op` is given, unless another operation has called it."""
        op = self._model.operators[op.index]
        for graph in called_by(self._model, op):
            if graph in self._seen or not graph.live:
                continue
            self._seen.add(graph)
            passed = zip(graph.input_indexes, passed_by(self._model, op), strict=True)
            given = {i: self.values[x.index] if x.data is None else x.data for i, x in passed}
            with suppress(LiteRtError):
                hurried = impatient(graph, self._known.seconds)
                inner = LiteRtOracle(graph, trace_part(hurried, graph.live, given, self._known))
                inner._seen = self._seen
                yield graph.number, source_of(graph), inner


class _Spread:
    """The greatest difference between LiteRT's kernel sets on each output of some operations."""

    def __init__(self, model: TfliteModel, operators: Sequence[Operator]) -> None:
        outputs = model.given_by(operators)
        self.largest = dict.fromkeys(outputs, 0.0)
        self._runs = [(Submodel(model, operators, outputs), kernels) for kernels in Kernels]
        if any(is_quantized_dense(model, op) for op in operators):
            rounding_twice = Submodel(model, operators, outputs, dense_as_convolution=True)
            self._runs.append((rounding_twice, Kernels.REFERENCE))

    def include(self, known: Trace) -> None:
        """Runs the other kernel sets on the operations' inputs in `known`, and widens `largest`."""
        results = [known.values]
        for position, (submodel, kernels) in enumerate(self._runs):
            if kernels is not known.kernels or position >= len(Kernels):
                with suppress(LiteRtFailure):
                    results.append(submodel.run(known.values, [kernels]))
        for index, largest in self.largest.items():
            self.largest[index] = max(largest, _widest(each[index] for each in results))


def _widest(arrays: Iterable[Array]) -> float:
    first, *others = arrays
    stack = np.array([first, *(a for a in others if a.shape == first.shape)], np.float64)
    with np.errstate(invalid="ignore"):
        gaps = np.ptp(stack, axis=0)
    return float(np.max(gaps, where=np.isfinite(gaps), initial=0))


def _sum_of_magnitudes(model: TfliteModel, op: Operator, values: Values) -> float:
    """Finds the largest sum of absolute terms: runs `op` on absolute values, less activation."""
    floats = [model.tensors[i] for i in op.reads if model.tensors[i].dtype.kind == "f"]
    constants = [t.holding(np.asarray(np.abs(t.data))) for t in floats if t.data is not None]
    inputs = {t.index: np.asarray(np.abs(values[t.index])) for t in floats if t.data is None}
    table = copy(op.table)
    if "fusedActivationFunction" in op.options:
        table.builtinOptions = copy(table.builtinOptions)
        table.builtinOptions.fusedActivationFunction = 0
    submodel = Submodel(model.with_tensors(constants), [replace(op, table=table)], op.outputs)
    with suppress(LiteRtFailure):
        (sums,) = submodel.run({**values, **inputs}, [Kernels.DEFAULT]).values()
        return float(np.max(sums, where=np.isfinite(sums), initial=0))
    return 0.0
