"""Compares outputs with expected values, and says where they differ. See docs/cases.md."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from nnhal.client.cases.case import Case, Tolerance
from nnhal.common.model.errors import InvalidModel
from nnhal.common.model.graph import Array, decode
from nnhal.common.model.operation_type import OperationType
from nnhal.common.model.tensor import NotKnownYet, describe_shape, merge_shapes
from nnhal.common.validation.models import validate_signatures

_AXES = {
    1: ("index",),
    2: ("row", "column"),
    3: ("height", "width", "channel"),
    4: ("batch", "height", "width", "channel"),
}
_NCHW_AXES = ("batch", "channel", "height", "width")
# Fewer elements say nothing about a mean.
_MIN_FOR_MEANS = 10


class Comparison(NamedTuple):
    """For each element: actual less expected, how large that may be, and whether it is wrong."""

    errors: Array
    bounds: Array
    wrong: Array


def compare(
    actual: Array, expected: Array, tolerance: Tolerance, floor: Array | float = 0.0
) -> Comparison:
    """Judges each element of two arrays of one shape. Every check of values is made with this.

    An element is right if it equals the expected one, or if both are finite and within
    `tolerance`, or within `floor` where that is more. So an infinity matches only itself, and a
    NaN matches nothing.
    """
    if actual.shape != expected.shape:
        raise ValueError(f"shapes {actual.shape} and {expected.shape} cannot be compared")
    differs = actual != expected
    if actual.dtype.kind not in "fiub":
        return Comparison(np.where(differs, np.inf, 0), np.zeros(actual.shape), differs)
    with np.errstate(all="ignore"):
        wanted = expected.astype(np.float64)
        errors = np.where(differs, actual - wanted, 0)
        bounds = np.maximum(tolerance.atol + tolerance.rtol * np.abs(wanted), floor)
    bounds = np.where(np.isfinite(wanted), bounds, 0)
    # Without the first term, 64-bit integers that round to one float64 would pass as exact.
    close = (bounds > 0) & np.isfinite(errors) & (np.abs(errors) <= bounds)
    return Comparison(errors, bounds, differs & ~close)


def mismatch(case: Case, outputs: Sequence[Array]) -> str | None:
    """Describes the first of `outputs` that is not what `case` expects, or returns None."""
    if len(outputs) != len(case.outputs):
        return f"there are {len(outputs)} outputs, expected {len(case.outputs)}"
    for position, (actual, expected) in enumerate(zip(outputs, case.outputs, strict=True)):
        if fault := shape_mismatch(case, position, actual.shape):
            return fault
        if case.multinomial_tolerance is not None and _sampler_input(case, position) is not None:
            fault = _distribution_mismatch(case, position, actual, case.multinomial_tolerance)
        elif not expected.ignored:
            wanted, tolerance = expected.values.reshape(actual.shape), case.tolerance(position)
            margins = None if expected.margins is None else expected.margins.reshape(actual.shape)
            # Axis names take a validation to find, so they wait for a difference.
            if values_mismatch(actual, wanted, tolerance, margins=margins):
                nchw = _is_nchw(case, position)
                fault = values_mismatch(actual, wanted, tolerance, nchw, margins)
        if fault:
            return f"output {position}{fault}"
    return None


def shape_mismatch(case: Case, position: int, shape: Sequence[int]) -> str | None:
    """Describes how `shape` differs from that of expected output `position`, or returns None."""
    expected = case.outputs[position]
    with suppress(ValueError):
        merge_shapes(tuple(shape), expected.shape)
        if np.prod(shape, dtype=object) == expected.values.size:
            return None
    wanted = describe_shape(expected.shape)
    if expected.shape != expected.values.shape:
        wanted += f" with {expected.values.size} values"
    return f"output {position} has shape {list(shape)}, expected {wanted}"


def values_mismatch(
    actual: Array,
    expected: Array,
    tolerance: Tolerance,
    nchw: bool = False,
    margins: Array | None = None,
) -> str | None:
    """Describes how two arrays differ, in words that follow an output's name, or returns None.

    `margins` are as in `Expected`.
    """
    if actual.shape != expected.shape:
        return f" has shape {list(actual.shape)}, expected {list(expected.shape)}"
    if np.array_equal(actual, expected):  # The usual result, found without copies in float64.
        return None
    errors, bounds, wrong = compare(actual, expected, tolerance, 0 if margins is None else margins)
    judged = np.True_ if margins is None else np.isfinite(margins)
    wrong &= judged
    if not wrong.any():
        if expected.dtype.kind == "f":
            with np.errstate(invalid="ignore"):
                errors = errors / np.maximum(1, np.abs(expected, dtype=np.float64))
        return _means_mismatch(errors[judged], tolerance)
    first = np.unravel_index(np.argmax(wrong), actual.shape)
    is_nan = expected.dtype.kind == "f" and np.isnan(expected[first])
    margin = ", which nothing matches" if is_nan else f" +/- {bounds[first]:.3g}"
    return (
        f"{describe_position(first, nchw)} is {actual[first]!s}, "
        f"expected {expected[first]!s}{margin} "
        f"({np.count_nonzero(wrong)} of {wrong.size} values differ)"
    )


def describe_position(coordinates: Sequence[int | np.intp], nchw: bool = False) -> str:
    """Names each coordinate's axis, as in "[batch 0, height 2, width 1, channel 7]"."""
    rank = len(coordinates)
    names = _NCHW_AXES if nchw and rank == 4 else _AXES.get(rank)
    names = names or tuple(f"axis{axis}" for axis in range(rank))
    parts = [f"{name} {index}" for name, index in zip(names, coordinates, strict=True)]
    return f"[{', '.join(parts)}]" if parts else ""


def _means_mismatch(error: Array, tolerance: Tolerance) -> str | None:
    if error.size < _MIN_FOR_MEANS:
        return None
    if abs(bias := error.mean()) > tolerance.bias:
        return f" has a mean error of {bias:+.3g}; the limit is {tolerance.bias:.3g}"
    if (mse := np.square(error).mean()) > tolerance.mse:
        return f" has a mean squared error of {mse:.3g}; the limit is {tolerance.mse:.3g}"
    return None


def _is_nchw(case: Case, position: int) -> bool:
    with suppress(InvalidModel, NotKnownYet, KeyError):
        for node in validate_signatures(case.model).nodes:
            if case.model.output_indexes[position] in node.operation.outputs:
                return bool(node["nchw"])
    return False


def _sampler_input(case: Case, position: int) -> int | None:
    """Returns the index of the logits' operand, if RANDOM_MULTINOMIAL writes this output."""
    for operation in case.model.operations:
        samples = operation.type is OperationType.RANDOM_MULTINOMIAL
        if samples and case.model.output_indexes[position] in operation.outputs:
            return operation.inputs[0]
    return None


def logits_of(case: Case, position: int) -> Array | None:
    """Returns the logits that output `position` is sampled from, if the case holds any."""
    model, index = case.model, _sampler_input(case, position)
    if index is None:
        return None
    if index in model.input_indexes:
        return case.inputs[model.input_indexes.index(index)]
    operand = model.operands[index]
    if operand.value is None:
        return None
    return decode(operand.value, operand.type.dtype, operand.dimensions)


def _distribution_mismatch(case: Case, position: int, samples: Array, bound: float) -> str | None:
    logits = logits_of(case, position)
    if logits is None:
        return " cannot be judged: the case does not hold the logits that it is sampled from"
    if not logits.ndim == samples.ndim == 2 or len(logits) != len(samples):
        return f" has shape {list(samples.shape)}, but its logits have {list(logits.shape)}"
    if not samples.size:
        return None
    classes = logits.shape[1]
    if (outside := np.argwhere((samples < 0) | (samples >= classes))).size:
        first = tuple(outside[0])
        return f"{describe_position(first)} is {samples[first]}, not a class in [0, {classes})"
    with np.errstate(invalid="ignore"):
        weights = np.exp(logits.astype(np.float64) - logits.max(1, keepdims=True))
    wanted = weights / weights.sum(1, keepdims=True)
    shares = np.stack([np.bincount(row, minlength=classes) for row in samples]) / samples.shape[1]
    impossible = np.isneginf(logits) & (shares > 0)
    wrong = compare(shares, wanted, Tolerance(bound)).wrong | impossible
    if not wrong.any():
        return None
    batch, label = np.argwhere(wrong)[0]
    bound = 0 if impossible[batch, label] else bound
    return (
        f"[batch {batch}] gives class {label} a share of {shares[batch, label]:.4f}, expected "
        f"{wanted[batch, label]:.4f} +/- {bound:g} ({wrong.sum()} of {wrong.size} shares differ)"
    )
