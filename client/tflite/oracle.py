"""LiteRT as the oracle: a run that keeps every tensor's value, and its own rounding."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from nnhal.client.delegate.graph import SourceOperator, Values
from nnhal.client.delegate.isolate import Oracle
from nnhal.client.delegate.source import Source
from nnhal.client.tflite.convert import source_of
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.client.tflite.inputs import INTEGER_RANGES, fit_inputs, made_up
from nnhal.client.tflite.litert.process import (
    Kernels,
    LiteRtError,
    LiteRtFailure,
    LiteRtTimeout,
    run_litert,
)
from nnhal.client.tflite.litert.submodel import Submodel
from nnhal.client.tflite.loading import CONTROL_FLOW, called_by, passed_by
from nnhal.common.model.graph import Array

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


def trace_part(
    model: TfliteModel, operators: Sequence[Operator], given: Values, like: Trace
) -> Trace:
    """Runs `operators` alone on `given`, with the kernels that made `like`. Raises LiteRtError."""
    submodel = Submodel(model, operators, [index for op in operators for index in op.outputs])
    return replace(like, values={**given, **submodel.run(given, [like.kernels])})


def _trace(model: TfliteModel, inputs: Sequence[Array]) -> Trace:
    given = dict(zip(model.input_indexes, inputs, strict=True))
    written = {*model.output_indexes, *(index for op in model.live for index in op.outputs)}
    wanted = [index for index in written if not model.tensors[index].is_opaque]
    start = time.monotonic()
    values, kernels = run_litert(model, model.content, given, wanted, mode="trace")
    return Trace(values | given, kernels, time.monotonic() - start)


class LiteRtOracle(Oracle):
    """The run `known` of `model`."""

    name = "LiteRT"

    def __init__(self, model: TfliteModel, known: Trace) -> None:
        self.values, self._model, self._known = known.values, model, known
        self._seen: set[TfliteModel] = set()

    def run(self, op: SourceOperator, inputs: Values) -> Values:
        return trace_part(self._model, self._model.own([op]), inputs, self._known).values

    def spread(self, op: SourceOperator, values: Values) -> Mapping[int, float]:
        """Measures how far LiteRT's kernel sets differ, where that can pass the case tolerance.

        Its float sums have errors of their own. The int8 RESIZE_BILINEAR keeps its ratio in ten
        bits, so it drifts by several steps across a large image. Subgraphs accumulate rounding.
        """
        model, runs = self._model, [values]
        outputs = [
            tensor.index
            for tensor in (model.tensors[index] for index in op.outputs)
            if tensor.dtype.kind == "f" or op.name in ("RESIZE_BILINEAR", *CONTROL_FLOW)
        ]
        for kernels in set(Kernels) - {self._known.kernels} if outputs else ():
            with suppress(LiteRtFailure):
                runs.append(Submodel(model, model.own([op]), outputs).run(values, [kernels]))
        return {index: _widest(each[index] for each in runs) for index in outputs}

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


def _widest(arrays: Iterable[Array]) -> float:
    first, *others = arrays
    stack = np.array([first, *(a for a in others if a.shape == first.shape)], np.float64)
    with np.errstate(invalid="ignore"):
        gaps = np.ptp(stack, axis=0)
    return float(np.max(gaps, where=np.isfinite(gaps), initial=0))
