"""Carries estimates through a graph, by the rule that each operation's definition names."""

import math
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from nnhal.client.cases.bounds import choices, formulas, normalizations, sampling, sums
from nnhal.client.cases.bounds.estimate import (
    HALF,
    ONE_ROUNDING,
    SIGMAS,
    SINGLE,
    Estimate,
    Unbounded,
    farthest,
    to_stored,
    typical,
)
from nnhal.client.cases.bounds.step import Result, Step
from nnhal.common.model.enums import OperandLifeTime
from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import activation_bounds
from nnhal.common.operations.error_bound import Bound, Formula, NoBound
from nnhal.common.operations.op import RuleViolation
from nnhal.common.validation.inference import check_late, infer_outputs
from nnhal.common.validation.valid_model import ValidModel

_RULES: Mapping[Bound, Callable[[Step], list[Result]]] = {
    Bound.EXACT: choices.exact,
    Bound.SELECTION: choices.selection,
    Bound.PADDING: choices.padding,
    Bound.LOOKUP: choices.lookup,
    Bound.CLAMP: choices.clamp,
    Bound.CONVERSION: choices.conversion,
    Bound.COMPARISON: choices.comparison,
    Bound.PEAK_INDEX: choices.peak_index,
    Bound.RANKING: choices.ranking,
    Bound.SUM: sums.total,
    Bound.MEAN: sums.mean,
    Bound.ROOT_MEAN_SQUARE: sums.root_mean_square,
    Bound.PRODUCT: sums.product,
    Bound.DOT_PRODUCT: sums.dot_product,
    Bound.CONVOLUTION: sums.convolution,
    Bound.SOFTMAX: normalizations.softmax,
    Bound.LOG_SOFTMAX: normalizations.log_softmax,
    Bound.L2_NORM: normalizations.l2_norm,
    Bound.LOCAL_NORM: normalizations.local_norm,
    Bound.STANDARD_SCORE: normalizations.standard_score,
    Bound.INTERPOLATION: sampling.interpolation,
    Bound.NEAREST_CELL: sampling.nearest_cell,
    Bound.REGION_MEAN: sampling.region_mean,
    Bound.REGION_PEAK: sampling.region_peak,
    Bound.PROBED: formulas.probed,
}
_MAX_ITERATIONS = 1000
# In steps. Rounding in either direction; and a table that is one off the nearest, as Android lets.
_REQUANTIZED, _TABULATED = 1.0, 1.499


def propagate(
    graph: ValidModel, inputs: Sequence[Estimate | None], main: ValidModel | None = None
) -> list[Estimate]:
    """Returns the estimate of each output of `graph`, which is `main` or one of its subgraphs."""
    main = main or graph
    if graph.undefined:
        raise Unbounded(next(iter(graph.undefined.values())))
    tensors: list[Tensor | None] = list(graph.tensors)
    estimates = {
        tensor.index: Estimate.of(tensor)
        for tensor in graph.tensors
        if tensor.has_data and tensor.type.is_tensor and tensor.dtype.kind != "V"
    }

    def store(tensor: Tensor, estimate: Estimate) -> None:
        estimates[tensor.index] = estimate
        # Shape rules and parameters read stored values, which are never per-channel.
        stored = estimate.values if tensor.channel_quant else to_stored(tensor, estimate.values)
        tensors[tensor.index] = tensor.holding(stored)

    for tensor, given in zip(graph.inputs, inputs, strict=True):
        if given is None:
            tensors[tensor.index] = None
        else:
            store(tensor, given)
    for node in graph.nodes:
        try:
            check_late(node)
            for output in infer_outputs(node, tensors):
                tensors[output.index] = output
            step = Step(node, tensors, estimates, main.relaxed, main.version)
            for output, estimate in zip(step.outputs, _run(step, main), strict=True):
                store(output, estimate)
        except RuleViolation as violation:
            raise node.invalid(violation) from None
    return [estimates[index] for index in graph.model.output_indexes]


def _run(step: Step, main: ValidModel) -> list[Estimate]:
    bound = step.node.op.error_bound
    if isinstance(bound, NoBound):
        raise Unbounded(f"{step.node} has no bound, as {bound.reason}")
    if bound is Bound.SUBGRAPHS:
        return _run_subgraphs(step, main)
    if not any(output.size for output in step.outputs):
        return [Estimate(np.zeros(each.shape), np.zeros(each.shape)) for each in step.outputs]
    for index, estimate in step.inputs.items():
        source = step.node.model_tensors[index]
        if source.dtype.kind == "f" and not _is_computed(source):
            # A sum of products counts the rounding of its factors itself, at far less cost.
            rounds = step.is_relaxed and bound not in (Bound.DOT_PRODUCT, Bound.CONVOLUTION)
            step.inputs[index] = estimate.held_in(step.precision, rounds)
    results = formulas.formula(step, bound) if isinstance(bound, Formula) else _RULES[bound](step)
    return [_finish(step, *pair) for pair in zip(step.outputs, results, strict=True)]


def _is_computed(tensor: Tensor) -> bool:
    computed = (OperandLifeTime.TEMPORARY_VARIABLE, OperandLifeTime.MODEL_OUTPUT)
    return tensor.operand.lifetime in computed


def _run_subgraphs(step: Step, main: ValidModel) -> list[Estimate]:
    def is_true(condition: Estimate) -> bool:
        if not condition.is_exact:
            raise Unbounded(f"{step.node}: rounding can change the condition")
        return bool(condition.values[0])

    values = [step.inputs[tensor.index] for tensor in step["x"]]
    if step.has("condition"):
        branch = "then_model" if is_true(step.estimate("condition")) else "else_model"
        return propagate(step[branch], values, main)
    for _ in range(_MAX_ITERATIONS):
        if not is_true(propagate(step["condition_model"], values, main)[0]):
            return values[: len(step.outputs)]
        carried = propagate(step["body_model"], values, main)
        values[: len(carried)] = carried
    raise Unbounded(f"{step.node} repeats more than {_MAX_ITERATIONS} times")


def _finish(step: Step, output: Tensor, result: Result) -> Estimate:
    """Adds the rounding to the output's type, and applies its range and any activation."""
    values, own = result.values, 0.0 if result.own is None else result.own
    is_float = output.dtype.kind == "f"
    precision = HALF if output.dtype == np.float16 or step.is_relaxed else SINGLE
    if result.own is not None and output.is_quantized:
        own = own + output.scale * _REQUANTIZED
        own = np.maximum(own, output.scale * _TABULATED * result.approximated)
    elif result.own is not None and is_float:
        own = own + precision.ulp * (np.abs(values) + result.carried)
        if result.approximated:
            own = np.maximum(own, precision.tolerance(values))
    errors = np.broadcast_to(result.carried + own, values.shape)
    low, high = _limits(step, output)
    if low > -math.inf or high < math.inf:
        # A device may round a limit to either of the stored values beside it.
        limits = np.array([low, high]) / (grid := output.scale if output.is_quantized else 1)
        below = np.clip(values - errors, *np.floor(limits + 1e-6) * grid)
        above = np.clip(values + errors, *np.ceil(limits - 1e-6) * grid)
        reach = np.abs(values) + errors
        values = values.clip(low, high)
        errors = farthest(values, below, above)
        if is_float:  # What may have overflowed may be a NaN, which no clamp mends.
            errors = np.where(reach <= precision.largest, errors, np.nan)
    estimate = Estimate(values, errors, _spread(step, result, own), result.rare)
    if is_float:
        return estimate.held_in(precision)
    if output.dtype == np.int32:
        fits = (estimate.low >= -(2**31)) & (estimate.high < 2**31)
        return Estimate(values, np.where(fits, errors, np.nan), 1.0)
    return estimate


def _limits(step: Step, output: Tensor) -> tuple[float, float]:
    """Returns the real range that the activation and the output's type leave."""
    activation = step["activation"] if step.is_fused else 0
    if step.node.op.error_bound is Bound.CLAMP:
        activation = step.node.op.activation  # type: ignore[attr-defined]
    low, high = activation_bounds(activation)
    if not output.is_quantized:
        return low, high
    stored = np.iinfo(output.dtype)
    lowest, highest = (
        (each - output.zero_point) * output.scale for each in (stored.min, stored.max)
    )
    return max(low, lowest), min(high, highest)


def _spread(step: Step, result: Result, own: Array | float) -> float:
    """Returns the spread of the sum of two independent errors: the carried one and `own`."""
    carried_size, own_size = typical(result.carried), typical(own)
    if not 0 < carried_size + own_size < math.inf:
        return ONE_ROUNDING
    spreads = [each.spread for each in step.inputs.values() if not each.is_exact]
    carried = carried_size * (result.spread or max(spreads, default=ONE_ROUNDING))
    deviation = math.hypot(carried, own_size * (result.own_spread or ONE_ROUNDING))
    return max(deviation / (carried_size + own_size), 1 / SIGMAS)
