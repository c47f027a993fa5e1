"""Turns a model into cases: one for each operation, and for each group that a device gets wrong."""

import re
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np
import numpy.typing as npt

from nnhal.client.cases import Case
from nnhal.client.delegate.fallback import Cause, Fallback, Unmappable, require
from nnhal.client.delegate.graph import SourceOperator
from nnhal.client.delegate.groups import judge_partition
from nnhal.client.delegate.isolate import has_nan, isolate
from nnhal.client.delegate.judge import Judge
from nnhal.client.delegate.parity_report import Check
from nnhal.client.delegate.partition import partition, unconvertible
from nnhal.client.library.device import Device
from nnhal.client.tflite.convert import source_of
from nnhal.client.tflite.graph import Operator, Tensor, TfliteModel
from nnhal.client.tflite.litert.process import LiteRtTimeout
from nnhal.client.tflite.loading import called_by
from nnhal.client.tflite.oracle import LiteRtOracle, Trace, impatient, trace, trace_part
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array
from nnhal.server.versions import default_version, require_version

# The input that holds a bias or a table. An integer one need not have a scale.
_WEIGHTS_AT = {
    **dict.fromkeys(("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED"), 2),
    "TRANSPOSE_CONV": 3,
    "LSTM": 3,
    "GATHER": 0,
    "EMBEDDING_LOOKUP": 1,
    "HASHTABLE_LOOKUP": 2,
}
# How often synthetic values are drawn for a group, until its fault shows on them too.
_DRAWS = 5


def export_cases(
    model: TfliteModel,
    version: Version | str | None = None,
    inputs: Sequence[npt.ArrayLike] | None = None,
    *,
    seed: int = 0,
    ramp: bool = False,
    synthetic_weights: bool = False,
) -> Iterator[Case | Fallback]:
    """Yields a case for each operation that is not folded, or a Fallback that says why not.

    A case has the operation's HAL form at `version`, by default 1.2; the values that it
    reads when LiteRT runs the model, on inputs as for `parity`; and its bounded result.
    `synthetic_weights` replaces its weights and those values with random ones of the same mean
    and deviation. Raises BadInput.
    """
    chosen = require_version(version) if version else default_version()
    fallbacks = unconvertible(source_of(model), chosen)
    if len(fallbacks) == len(model.live):
        yield from fallbacks.values()
        return
    known = trace(model, inputs, seed, ramp)

    def case_of(op: Operator) -> Case:
        require(_fits(model, [op], known), Cause.SHAPE, "its shapes are not the declared ones")
        own, run = _synthetic(model, [op], known, seed) if synthetic_weights else (model, known)
        alone = isolate(source_of(own), op, chosen, LiteRtOracle(own, run))
        is_nan = any(has_nan(alone.values[index]) for index in op.outputs)
        require(not is_nan, Cause.OPTION, "LiteRT's result for it is NaN")
        return alone.case(_name(model, [op]))

    for op in model.live:
        try:
            yield fallbacks.get(op.index) or case_of(op)
        except Unmappable as error:
            yield Fallback(op.index, op.name, error.cause, str(error))


def export_wrong_groups(
    model: TfliteModel,
    device: Device,
    inputs: Sequence[npt.ArrayLike] | None = None,
    *,
    seed: int = 0,
    ramp: bool = False,
    synthetic_weights: bool = False,
) -> Iterator[Case | Fallback]:
    """Yields a case for each partition that is wrong on `device`, though no operation is alone.

    The case has the smallest group of operations that is wrong together, and the device fails
    it. A Fallback says why there is none. The other arguments are as for `export_cases`.
    """
    # The plan is not prepared, so that a partition which fails to prepare stays in it.
    if not (partitions := partition(source_of(model), [device]).partitions):
        return
    known = trace(model, inputs, seed, ramp)

    def case_of(group: Check) -> Case:
        fault = "no bound that is fair to other devices shows it"
        require(not group.needs_context, Cause.OPTION, fault)
        operators = model.own(group.operators)
        runs = (_synthetic(model, operators, known, seed + draw) for draw in range(_DRAWS))
        for own, run in runs if synthetic_weights else [(model, known)]:
            judge = Judge(source_of(own), device, LiteRtOracle(own, run))
            if (part := judge.cut(operators)).has_bound and judge.group(operators).is_wrong:
                return part.case(_name(model, operators))
        values = "on synthetic values" if synthetic_weights else "again within a derived bound"
        raise Unmappable(Cause.OPTION, f"the fault does not show {values}")

    for step in (each for each in partitions if _fits(model, each.operators, known)):
        judge = Judge(source_of(model), device, LiteRtOracle(model, known))
        alone = [judge.operation(op) for op in step.operators]
        if not (group := judge_partition(judge, alone).culprit):
            continue
        try:
            yield case_of(group)
        except Unmappable as error:
            reason = f"{group.describe_operators()} are wrong, but have no case: {error}"
            yield Fallback(group.index, group.op, error.cause, reason)


def _fits(model: TfliteModel, operators: Sequence[SourceOperator], known: Trace) -> bool:
    """Whether the inputs of `operators` have the shapes that their HAL form is built for."""
    return all(known.values[i].shape == model.tensors[i].shape for i in model.needed_by(operators))


def _name(model: TfliteModel, operators: Sequence[Operator]) -> str:
    stem = re.sub(r"[^A-Za-z0-9]+", "_", PurePath(model.name).stem).strip("_")[:100] or "model"
    ends = dict.fromkeys(f"{op.index:03}_{op.name}" for op in (operators[0], operators[-1]))
    return f"{stem}_{'_to_'.join(ends)}"


def _synthetic(
    model: TfliteModel, operators: Sequence[Operator], known: Trace, seed: int
) -> tuple[TfliteModel, Trace]:
    """Runs `operators` on random weights, and random inputs, since those reveal the weights."""
    fault = "its subgraphs hold weights, which cannot be replaced with synthetic ones"
    require(not any(_calls_weights(model, op, set()) for op in operators), Cause.OPTION, fault)
    rng = np.random.default_rng([seed, operators[0].index])
    reads = [
        (op, at, model.tensors[i]) for op in operators for at, i in enumerate(op.inputs) if i >= 0
    ]
    learnt = {tensor for op, position, tensor in reads if _is_learnt(op, position, tensor)}
    inputs = {index: known.values[index] for index in model.needed_by(operators)}
    constants = []
    for tensor in sorted(learnt, key=lambda each: each.index):
        if tensor.data is not None:
            constants.append(tensor.holding(_resembling(tensor.data, rng)))
        elif tensor.index in inputs:
            inputs[tensor.index] = _resembling(inputs[tensor.index], rng)
    changed = model.with_tensors(constants)
    if not any(op.name == "WHILE" for op in operators):
        return changed, trace_part(changed, operators, inputs, known)
    try:
        return changed, trace_part(impatient(changed, known.seconds), operators, inputs, known)
    except LiteRtTimeout:
        raise Unmappable(Cause.OPTION, "its loop does not end on synthetic values") from None


def _calls_weights(model: TfliteModel, op: Operator, seen: set[TfliteModel]) -> bool:
    for graph in set(called_by(model, op)) - seen:
        seen.add(graph)
        tensors = (graph.tensors[index] for index in graph.output_indexes)
        if any(tensor.is_constant and tensor.size > 1 for tensor in tensors):
            return True
        for inner in graph.live:
            read = ((at, graph.tensors[i]) for at, i in enumerate(inner.inputs) if i >= 0)
            held = any(t.is_constant and t.size > 1 and _is_learnt(inner, at, t) for at, t in read)
            if held or _calls_weights(graph, inner, seen):
                return True
    return False


def _is_learnt(op: Operator, position: int, tensor: Tensor) -> bool:
    """Whether an input holds weights or signals, not axes, sizes or indexes."""
    return tensor.is_signal or _WEIGHTS_AT.get(op.name) == position


def _resembling(values: Array, rng: np.random.Generator) -> Array:
    """Draws random values with the mean and deviation of `values`."""
    finite = values[np.isfinite(values)].astype(np.float64)
    if finite.size < 2:
        return values
    drawn = rng.normal(finite.mean(), finite.std(), values.shape)
    if values.dtype.kind == "f":
        # A sign that never changes may matter, as under a square root.
        one_sign = finite.min() >= 0 or finite.max() <= 0
        drawn = np.copysign(drawn, finite.mean()) if one_sign else drawn
    else:
        drawn = drawn.round().clip(finite.min(), finite.max())
    return drawn.astype(values.dtype)
