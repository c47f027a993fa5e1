"""What LiteRT makes of a whole model, and how far its kernel sets disagree."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from nnhal.client.tflite.excerpt import Excerpt, is_quantized_dense
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.client.tflite.inputs import INTEGER_RANGES, fit_inputs, is_signal, made_up
from nnhal.client.tflite.litert import (
    Kernels,
    LiteRtError,
    LiteRtFailure,
    LiteRtTimeout,
    run_litert,
)
from nnhal.common.model.graph import Array

_OTHER_INPUTS = 4
# What a loop gets on inputs that nobody chose. It is the HAL's own default.
_LOOP_SECONDS = 2.0


@dataclass(frozen=True)
class Trace:
    """The value of every tensor in one run of the unchanged file, and the kernels that ran it.

    `redrawn` says that a loop did not end on the made-up inputs, so that others were used.
    """

    values: Mapping[int, Array]
    kernels: Kernels
    seconds: float = 0.0
    redrawn: bool = False


def impatient(model: TfliteModel, usual_seconds: float = 0.0) -> TfliteModel:
    """`model`, with little time for LiteRT if it has a loop, which some values make endless."""
    if "WHILE" not in model.operation_names:
        return model
    seconds = _LOOP_SECONDS + 4 * usual_seconds
    return replace(model, litert_timeout=min(model.litert_timeout, seconds))


def trace(
    model: TfliteModel, inputs: Sequence[Any] | None, seed: int = 0, ramp: bool = False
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
    """With a `sign`, on another draw, whose floats all have that sign."""

    def attempt(integers: tuple[int, int]) -> Trace:
        rng = None if ramp else np.random.default_rng([seed, 3 + sign] if sign else seed)
        inputs = [made_up(tensor, rng, integers) for tensor in model.inputs]
        if sign:
            inputs = [np.asarray(sign * abs(x)) if x.dtype.kind == "f" else x for x in inputs]
        return _trace(model, inputs)

    for integers in () if all(map(is_signal, model.inputs)) else INTEGER_RANGES[:-1]:
        with suppress(LiteRtFailure):
            return attempt(integers)
    return attempt(INTEGER_RANGES[-1])


def traces_near(model: TfliteModel, first: Trace, seed: int) -> Iterator[Trace]:
    """`first`, then runs on seeded inputs. Indexes and sizes stay as they were."""
    yield first
    rng = np.random.default_rng([seed, 1])
    with suppress(LiteRtTimeout):
        for _ in range(_OTHER_INPUTS):
            inputs = [
                made_up(tensor, rng) if is_signal(tensor) else first.values[tensor.index]
                for tensor in model.inputs
            ]
            with suppress(LiteRtFailure):
                yield _trace(impatient(model, first.seconds), inputs, [first.kernels])


def trace_part(graph: TfliteModel, given: Mapping[int, Array], outer: Trace) -> Trace:
    """One call of a subgraph, on the kernels that made `outer`. Raises LiteRtError."""
    written = [index for op in graph.live for index in op.outputs]
    excerpt = Excerpt(impatient(graph, outer.seconds), graph.live, written)
    return replace(outer, values={**given, **excerpt.run(given, [outer.kernels])})


def _trace(
    model: TfliteModel, inputs: Sequence[Array], choices: Sequence[Kernels] = tuple(Kernels)
) -> Trace:
    given = dict(zip(model.input_indexes, inputs, strict=True))
    written = {*model.output_indexes, *(index for op in model.live for index in op.outputs)}
    wanted = [index for index in written if not model.tensors[index].is_opaque]
    start = time.monotonic()
    values, kernels = run_litert(model, model.content, given, wanted, choices, "trace")
    return Trace(values | given, kernels, time.monotonic() - start)


class Spread:
    """The greatest difference between LiteRT's kernel sets on each output of some operations."""

    def __init__(self, model: TfliteModel, operators: Sequence[Operator]) -> None:
        outputs = model.given_by(operators)
        self.largest = dict.fromkeys(outputs, 0.0)
        self._runs = [(Excerpt(model, operators, outputs), kernels) for kernels in Kernels]
        if any(is_quantized_dense(model, op) for op in operators):
            rounding_twice = Excerpt(model, operators, outputs, dense_as_convolution=True)
            self._runs.append((rounding_twice, Kernels.REFERENCE))

    def include(self, known: Trace) -> None:
        """Adds what the other kernel sets make of the inputs that the operations had in `known`."""
        results = [known.values]
        for position, (excerpt, kernels) in enumerate(self._runs):
            if kernels is not known.kernels or position >= len(Kernels):
                with suppress(LiteRtFailure):
                    results.append(excerpt.run(known.values, [kernels]))
        for index, largest in self.largest.items():
            self.largest[index] = max(largest, _widest(each[index] for each in results))


def _widest(arrays: Iterable[Array]) -> float:
    first, *others = arrays
    stack = np.array([first, *(a for a in others if a.shape == first.shape)], np.float64)
    with np.errstate(invalid="ignore"):
        gaps = np.ptp(stack, axis=0)
    return float(np.max(gaps, where=np.isfinite(gaps), initial=0))
