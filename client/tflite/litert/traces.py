"""Runs a model in LiteRT, on given or made-up inputs, and keeps the value of every tensor."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import numpy.typing as npt

from nnhal.client.delegate.graph import Values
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
from nnhal.common.model.graph import Array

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
