"""What LiteRT makes of a whole model, and how far its kernel sets disagree."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.client.tflite.excerpt import Excerpt, is_quantized_dense
from nnhal.client.tflite.graph import Operator, TfliteModel
from nnhal.client.tflite.inputs import INTEGER_RANGES, fit_inputs, is_signal, made_up
from nnhal.client.tflite.litert import Kernels, LiteRtFailure, LiteRtTimeout, run_litert
from nnhal.common.model import Array

_OTHER_INPUTS = 4


@dataclass(frozen=True)
class Trace:
    """The value of every tensor in one run of the unchanged file, and the kernels that ran it."""

    values: Mapping[int, Array]
    kernels: Kernels


def trace(
    model: TfliteModel, inputs: Sequence[Any] | None, seed: int = 0, ramp: bool = False
) -> Trace:
    """Runs `model` on `inputs`, or else on seeded or ramp inputs. Raises BadInput."""
    if inputs is not None:
        return _trace(model, fit_inputs(model, inputs))

    def attempt(integers: tuple[int, int]) -> Trace:
        rng = None if ramp else np.random.default_rng(seed)
        return _trace(model, [made_up(tensor, rng, integers) for tensor in model.inputs])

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
                yield _trace(model, inputs, [first.kernels])


def _trace(
    model: TfliteModel, inputs: Sequence[Array], choices: Sequence[Kernels] = tuple(Kernels)
) -> Trace:
    given = dict(zip(model.input_indexes, inputs, strict=True))
    written = {*model.output_indexes, *(index for op in model.live for index in op.outputs)}
    wanted = [index for index in written if not model.tensors[index].is_opaque]
    values, kernels = run_litert(model, model.content, given, wanted, choices, "trace")
    return Trace(values | given, kernels)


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
