"""Faults that change the outputs of a driver's executions, or how they run."""

import itertools
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from nnhal.common.model.enums import OperandType, Version
from nnhal.common.model.errors import GeneralFailure
from nnhal.common.model.graph import Array
from nnhal.common.model.operation_type import OperationType
from nnhal.common.runtime.driver import Executable
from nnhal.common.validation.valid_model import ValidModel
from nnhal.server.alterations import Parts
from nnhal.server.faults.fault import declares
from nnhal.server.wrappers import DriverWrapper, Runs

Inputs = Sequence[Array | None]
Run = Callable[[Inputs], Sequence[Array]]
_LARGE = 2048


def _install(parts: Parts, wrap: Callable[[ValidModel, Run], Run]) -> None:
    class Wrapping(DriverWrapper):
        def prepare(self, model: ValidModel) -> Executable:
            return Runs(wrap(model, self.inner.prepare(model).run))

    parts.host.device.driver = Wrapping(parts.host.device.driver)


def _on_each(run: Run, change: Callable[[Array], Array], kinds: str) -> Run:
    """Wraps `run` to apply `change` to a flat copy of each output of these dtype kinds."""

    def changed(values: Array) -> Array:
        if values.dtype.kind not in kinds or not values.size:
            return values
        with np.errstate(all="ignore"):
            return change(values.flatten()).astype(values.dtype).reshape(values.shape)

    return lambda inputs: [changed(values) for values in run(inputs)]


def _with_last(values: Array, last: float) -> Array:
    values[-1] = last
    return values


_fault = partial(declares, _install)


@_fault()
def half_precision(model: ValidModel, run: Run) -> Run:
    """float32 results have only float16 precision, relaxed or not."""
    return _on_each(run, lambda values: values.astype(np.float16), "f")


@_fault()
def nan_output(model: ValidModel, run: Run) -> Run:
    """The last value of each float output is NaN."""
    return _on_each(run, lambda values: _with_last(values, np.nan), "f")


@_fault()
def off_by_one(model: ValidModel, run: Run) -> Run:
    """Every quant8 result is one step too high, which no single value shows."""
    return _on_each(run, lambda values: np.minimum(values, 254) + 1, "u")


@_fault(Version.V1_2)
def one_based_index(model: ValidModel, run: Run) -> Run:
    """ARGMAX and ARGMIN count from 1."""
    last = model.nodes[-1]
    is_index = last.type in (OperationType.ARGMAX, OperationType.ARGMIN)
    return _on_each(run, lambda values: values + 1, "i") if is_index else run


@_fault(Version.V1_2)
def uniform_sampler(model: ValidModel, run: Run) -> Run:
    """RANDOM_MULTINOMIAL ignores its logits."""
    last = model.nodes[-1]
    if last.type is not OperationType.RANDOM_MULTINOMIAL or not last["x"].has_shape:
        return run
    return _on_each(run, lambda values: np.arange(values.size) % last["x"].shape[1], "i")


@_fault()
def wrong_when_large(model: ValidModel, run: Run) -> Run:
    """Convolutions lose the tail of any output of more than 2,048 values."""
    if "CONV" not in model.nodes[-1].op.name:
        return run
    return _on_each(run, lambda values: np.where(np.arange(values.size) < _LARGE, values, 0), "fu")


@_fault()
def unrepeatable(model: ValidModel, run: Run) -> Run:
    """Every other execution, float results are higher by the smallest possible amount."""
    nudged = _on_each(run, lambda v: np.where(np.isfinite(v), np.nextafter(v, np.inf), v), "f")
    turns = itertools.cycle((run, nudged))
    return lambda inputs: next(turns)(inputs)


@_fault()
def stale_result(model: ValidModel, run: Run) -> Run:
    """A prepared model gives its first result for ever."""
    first: list[Sequence[Array]] = []

    def remembering(inputs: Inputs) -> Sequence[Array]:
        if not first:
            first.append([values.copy() for values in run(inputs)])
        return first[0]

    return remembering


@_fault()
def data_race(model: ValidModel, run: Run) -> Run:
    """Executions of one model share their input buffers."""
    shared: list[Inputs] = [()]

    def racing(inputs: Inputs) -> Sequence[Array]:
        shared[0] = inputs
        time.sleep(0.002)
        return run(shared[0])

    return racing


@_fault()
def outputs_in_operand_order(model: ValidModel, run: Run) -> Run:
    """Outputs of one type and shape come in operand order, not that of outputIndexes."""
    if len({(output.type, output.known_shape) for output in model.outputs}) > 1:
        return run
    order = np.argsort(model.model.output_indexes)

    def reordered(inputs: Inputs) -> Sequence[Array]:
        outputs = run(inputs)
        return [outputs[position] for position in order]

    return reordered


@_fault()
def loses_inner_output(model: ValidModel, run: Run) -> Run:
    """An output that also feeds another operation comes back as zeros."""
    read = {index for node in model.nodes for index in node.operation.inputs}
    inner = [index in read for index in model.model.output_indexes]
    return lambda inputs: [
        np.zeros_like(values) if is_inner else values
        for values, is_inner in zip(run(inputs), inner, strict=True)
    ]


@_fault()
def broken_promise(model: ValidModel, run: Run) -> Run:
    """Models with quant8 outputs are called supported, and then fail to prepare."""
    if any(output.type is OperandType.TENSOR_QUANT8_ASYMM for output in model.outputs):
        raise GeneralFailure("the compiler ran out of registers")
    return run


@_fault()
def hang(model: ValidModel, run: Run) -> Run:
    """No execution ever ends."""

    def waiting(inputs: Inputs) -> Sequence[Array]:
        threading.Event().wait()
        return run(inputs)

    return waiting


@_fault()
def crash(model: ValidModel, run: Run) -> Run:
    """The server's process ends in the middle of the first execution."""
    return lambda inputs: os._exit(70)
