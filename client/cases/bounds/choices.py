"""The bounds of operations that move, pick, compare or convert values, and compute none."""

from dataclasses import replace

import numpy as np

from nnhal.client.cases.bounds.estimate import SINGLE, Estimate, Unbounded, farthest
from nnhal.client.cases.bounds.step import Result, Step
from nnhal.common.model.enums import Version
from nnhal.common.model.graph import Array


def exact(step: Step) -> list[Result]:
    if not all(estimate.is_exact for estimate in step.inputs.values()):
        raise Unbounded(f"{step.node} needs exact inputs, which rounding can change")
    return [Result(step.node.call(step.node.op.kernel, step.tensors).astype(np.float64))]


def is_rescaled(step: Step) -> bool:
    """Returns whether a quantized input has another scale or zeroPoint than the first output."""
    output, sources = step.outputs[0], (step.node.model_tensors[index] for index in step.inputs)
    return output.is_quantized and any(
        (each.scale, each.zero_point) != (output.scale, output.zero_point)
        for each in sources
        if each.is_quantized
    )


def _ends(estimate: Estimate, is_bool: bool) -> tuple[Array, Array]:
    if is_bool:  # Unlike clip, these make a value of any kind false and true.
        return np.fmax(estimate.low, 0), np.fmin(estimate.high, 1)
    return estimate.low, estimate.high


def selection(step: Step, **given: object) -> list[Result]:
    """Bounds an operation whose results never fall when an input rises."""
    results, own = step.evaluate(None, **given), 0.0 if is_rescaled(step) else None
    if all(estimate.is_exact for estimate in step.inputs.values()):
        return [Result(values, own=own) for values in results]
    is_bool = step.outputs[0].dtype.kind == "b"
    ends = {index: _ends(estimate, is_bool) for index, estimate in step.inputs.items()}
    low, high = (
        step.evaluate({index: pair[side] for index, pair in ends.items()}, **given)
        for side in (0, 1)
    )
    return [
        Result(values, farthest(values, *others), own)
        for values, *others in zip(results, low, high, strict=True)
    ]


def padding(step: Step) -> list[Result]:
    x = step["x"]
    if x.is_quantized and step.has("pad_value"):
        return selection(step, pad_value=(step["pad_value"] - x.zero_point) * x.scale)
    (result,) = selection(step)
    if x.is_quantized and step.version < Version.V1_2:
        inside = step.on(np.ones(x.shape))
        result = replace(result, carried=np.where(inside, result.carried, np.nan))
    return [result]


def lookup(step: Step) -> list[Result]:
    (found, hits), x = selection(step), step["x"]
    misses = (1 - hits.values).reshape(-1, *(1,) * (x.rank - 1))
    zero_byte = abs(x.zero_point) * x.scale if x.is_quantized else 0
    return [replace(found, carried=found.carried + misses * zero_byte), Result(hits.values)]


def clamp(step: Step) -> list[Result]:
    """Returns the input, which is then clamped as a fused activation would."""
    x = step.estimate("x")
    return [Result(x.values, x.errors)]


def conversion(step: Step) -> list[Result]:
    x, source, output = step.estimate("x"), step["x"], step.outputs[0]
    if source.is_quantized:
        stored = np.round(x.values / source.scale + source.zero_point, 6)
        x = Estimate(stored, x.errors / source.scale)
    if output.dtype.kind in "fb":
        return [Result(x.values, x.errors)]
    values, low, high = np.trunc(x.values), np.floor(x.low), np.ceil(x.high)
    limits = np.iinfo(output.dtype)
    fits = (low >= limits.min) & (high <= limits.max)
    errors = np.where(fits, farthest(values, low, high), np.nan)
    if output.is_quantized:
        values, errors = (values - output.zero_point) * output.scale, errors * output.scale
    return [Result(values, errors, spread=1.0)]


def comparison(step: Step) -> list[Result]:
    x, y = step.estimate("x"), step.estimate("y")
    gaps, errors = np.abs(x.values - y.values), x.errors + y.errors
    if step["x"].is_quantized and step["x"].scale != step["y"].scale:
        # Both are first brought to one scale, in float32 or with 8 more bits.
        coarser = max(step["x"].scale, step["y"].scale)
        errors = errors + (gaps > 0) * (coarser / 128 + SINGLE.ulp * x.largest)
    is_sure = (gaps > errors) | (errors == 0)
    return [Result(step.evaluate()[0], 1.0 - is_sure)]


def peak_index(step: Step) -> list[Result]:
    x, axis, (indexes,) = step.estimate("x"), step["axis"], step.evaluate()
    values, errors = np.moveaxis(x.values, axis, -1), np.moveaxis(x.errors, axis, -1)
    best = indexes.astype(np.intp).reshape(*values.shape[:-1], 1)
    gaps = np.abs(values - np.take_along_axis(values, best, -1))
    may_win = ~(gaps > errors + np.take_along_axis(errors, best, -1))
    distances = np.abs(np.arange(values.shape[-1]) - best) * may_win
    return [Result(indexes, distances.max(-1).reshape(indexes.shape))]


def ranking(step: Step) -> list[Result]:
    x, (largest, indexes), k = step.estimate("x"), selection(step), step["k"]
    if x.is_exact:  # The HAL says in which order equal values come.
        return [largest, indexes]
    order = np.argsort(-x.values, -1)
    low, high = (np.take_along_axis(end, order, -1) for end in (x.low, x.high))
    # Whether all the values up to each place are surely above all those after it.
    ahead = np.minimum.accumulate(low, -1)[..., :-1]
    behind = np.maximum.accumulate(high[..., ::-1], -1)[..., -2::-1]
    edge = np.ones((*order.shape[:-1], 1), bool)
    is_cut = np.concatenate([edge, ahead > behind, edge], -1)
    is_sure = is_cut[..., :k] & is_cut[..., 1 : k + 1]
    return [largest, Result(indexes.values, np.where(is_sure, 0, np.nan))]
