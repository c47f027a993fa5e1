"""The bounds of sums: reductions, pools, convolutions, dense layers and matrix products."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from nnhal.client.cases.bounds.estimate import HALF, SIGMAS, Estimate, farthest, typical
from nnhal.client.cases.bounds.step import Result, Step, wide
from nnhal.common.model.graph import Array
from nnhal.common.operations.layout import from_nhwc, nhwc_shape, to_nhwc

# The terms in a run of a sum that has to be split or widened, since float16 cannot hold it whole.
_RUN = 64
# The error of Winograd's method, in roundings of the root of a tile's sum of squared terms.
_SMALL_TILES, _MEDIUM_TILES, _LARGE_TILES = 24, 400, 800
# The channels, in or out, from which float16 may have 6x6 tiles. Android's vectors fail it below.
_MANY_CHANNELS = 8
# The longest filter that libraries have transforms for.
_MOST_TAPS = 7


def sum_error(
    step: Step, count: Array | int, sums: Array, sizes: Array, norms: Array, roundings: int = 0
) -> Array:
    """Bounds the error of sums of `count` terms, each of which is rounded `roundings` times.

    `sums`, `sizes` and `norms` are each one's sum of terms, sum of magnitudes, and root of the
    sum of squares.
    """
    precision, net = step.precision, np.abs(sums)
    peaks = (sizes + net) / 2  # The largest partial sum of any order.
    terms = count
    some = np.maximum(sizes, np.finfo(np.float64).tiny)
    agreement = np.square(net / some)
    scatter, drift = 3 * peaks, net  # An accumulator may truncate, and so err towards zero.
    if precision is HALF:
        terms = np.where(peaks > HALF.largest, np.minimum(count, _RUN), count)
        scatter = np.minimum(scatter, 2 * net + 3 * norms)
        # It rounds to nearest, so only terms of one sign and like size all err the same way.
        drift = net * agreement * (1 + np.minimum(norms / some, 1)) / 2
    additions = np.minimum(np.sqrt(terms) * scatter + terms * drift, terms * peaks)
    errors = precision.unit * (additions + roundings * np.minimum(sizes, 3 * norms + net))
    errors += _flushed(step, count, sizes, agreement)
    if step.is_relaxed:  # The HAL lets it have the range of float16, too.
        errors = np.where(peaks + errors > HALF.largest, np.nan, errors)
    return np.asarray(errors)


def _flushed(step: Step, count: Array | int, sizes: Array, agreement: Array | float) -> Array:
    """Bounds what a sum loses if its subnormal terms are flushed to zero."""
    smallest = step.precision.smallest
    lost = count * np.minimum(4 * smallest * count / np.maximum(sizes, smallest), 1)
    return np.asarray(np.minimum(smallest * (1 + 3 * np.sqrt(lost) + lost * agreement), sizes))


def _count(step: Step) -> int:
    """Returns the most terms that a reduction or a pool combines."""
    x = step["x"]
    if not step.has("filter_width"):
        return int(x.size // step.outputs[0].size)
    height, width = to_nhwc(x.data, step["nchw"]).shape[1:3]
    return int(min(step["filter_height"], height) * min(step["filter_width"], width))


def _summed(step: Step, terms: Array, divisor: int, roundings: int) -> tuple[Array, Array]:
    """Returns the results and the errors of an operation that gives a sum over `divisor`."""
    count, results = _count(step), step.on(terms)
    if divisor == 1:  # Adding a zero rounds nothing.
        count = max(1, int(step.on((step.estimate("x").largest != 0) * 1.0).max()))
    # A power of two keeps the squares within the float32 range to which kernels clamp.
    scale = 2.0 ** -np.frexp(np.abs(terms).max())[1]
    norms = np.sqrt(divisor * step.on(np.square(terms * scale))) / scale
    sizes = step.on(np.abs(terms))
    errors = sum_error(step, count, divisor * results, divisor * sizes, norms, roundings) / divisor
    if divisor > 1:  # The division may come first.
        errors += _flushed(step, count, sizes, np.square(results / np.maximum(sizes, 1e-300)))
    return results, errors


def total(step: Step) -> list[Result]:
    x = step.estimate("x")
    values, own = _summed(step, x.values, 1, 0)
    return [Result(values, 0.0 if x.is_exact else step.on(x.errors), own)]


def mean(step: Step) -> list[Result]:
    x = step.estimate("x")
    carried = 0.0 if x.is_exact else step.on(x.errors)
    if step["x"].is_quantized:  # Integer sums are exact.
        return [Result(step.on(x.values), carried, 0.0)]
    values, own = _summed(step, x.values, _count(step), 2)
    return [Result(values, carried, own)]


def root_mean_square(step: Step) -> list[Result]:
    x, count = step.estimate("x"), _count(step)
    values = step.on(x.values)
    squares = count * np.square(values)
    errors = sum_error(step, count, squares, squares, squares, 3) / count + step.precision.smallest
    roots = (np.sqrt(np.maximum(np.square(values) + each, 0)) for each in (-errors, errors))
    own = farthest(values, *roots) + 2 * step.precision.ulp * values
    return [Result(values, 0.0 if x.is_exact else step.on(x.errors), own)]


def product(step: Step) -> list[Result]:
    x, precision, count = step.estimate("x"), step.precision, _count(step)
    values, reach = step.on(x.values), step.on(x.largest)
    # Some order multiplies all the factors above 1 first, and another all those below.
    highest = step.on(np.maximum(x.largest, 1))
    lowest = step.on(np.minimum(x.least, 1))
    own = reach * np.expm1(count * precision.unit)
    own += (lowest < precision.smallest) * np.minimum(precision.smallest * highest, reach)
    own[~(highest * (1 + count * precision.unit) <= precision.largest)] = np.nan
    return [Result(values, np.maximum(reach - np.abs(values), 0), own)]


def dot_product(step: Step) -> list[Result]:
    if step.has("weights"):
        return [_weighted_sums(step, "weights")]

    def linear(values: Array, factors: Array) -> Array:
        return step.on(values, y=wide(factors))

    x, y = step.estimate("x"), step.estimate("y")
    count = int(linear(1.0 * (x.largest != 0), 1.0 * (y.largest != 0)).max())
    return [_sums_of_products(step, y, linear, max(count, 1), Estimate(np.zeros(1), np.zeros(1)))]


def convolution(step: Step) -> list[Result]:
    result = _weighted_sums(step, "filter")
    taps, strides = step["filter"].shape[1:3], (step["stride_height"], step["stride_width"])
    has_transform = taps == (3, 3) if step.precision is HALF else 1 < max(taps) <= _MOST_TAPS
    if step["x"].is_quantized or strides != (1, 1) or not has_transform:
        return [result]
    errors = _winograd_error(step)
    # Errors are largest at the edges of a tile, which are all that a single row or column has.
    is_thin = 1 in nhwc_shape(result.values.shape, step["nchw"])[1:3]
    return [replace(result, own=result.own + errors, rare=None if is_thin else errors)]


def _winograd_error(step: Step) -> Array:
    """Bounds what Winograd's transforms add, which mix all the pixels of a tile."""
    image = to_nhwc(step.estimate("x").values, step["nchw"])
    squares = np.square(image)
    energy = np.maximum(squares.mean((1, 2)), squares.max((1, 2)) / 8)  # [batch, channel in]
    weights = np.square(step.estimate("filter").values).sum((1, 2))
    if is_depthwise := step.has("depth_multiplier"):
        weights = weights.T
    depth_out, depth = weights.shape
    groups = image.shape[3] // depth
    norms = np.sqrt(
        np.einsum(
            "bgi,goi->bgo", energy.reshape(-1, groups, depth), weights.reshape(groups, -1, depth)
        )
    ).reshape(-1, 1, 1, depth_out)
    growth = _LARGE_TILES
    if step.precision is HALF and is_depthwise:
        growth = _SMALL_TILES
    elif step.precision is HALF and max(depth, depth_out // groups) < _MANY_CHANNELS:
        growth = _MEDIUM_TILES
    # The transformed products are summed over the channels that have weights.
    errors = step.precision.unit * growth * np.sqrt(1 + np.count_nonzero(weights, 1) / 16) * norms
    return from_nhwc(errors, step["nchw"])


def _weighted_sums(step: Step, name: str) -> Result:
    """Bounds sums of products of x and the operand `name`, with a bias."""
    weights, bias, op = step.estimate(name), step.estimate("bias"), step.node.op

    def linear(values: Array, factors: Array) -> Array:
        assert op.pack
        packed = op.pack(**step.arguments(op.pack, None, {name: wide(factors)}))
        return step.on(values, packed=replace(packed, finish=lambda sums: sums))

    shape = (-1, 1, 1) if step.has("nchw") and step["nchw"] else (-1,)
    scales: Array | float = 1.0
    if step["x"].is_quantized:
        quant = step[name].channel_quant
        scales = step["x"].scale * (np.array(quant.scales) if quant else step[name].scale)
    offsets = Estimate((bias.values * scales).reshape(shape), (bias.errors * scales).reshape(shape))
    # Adding a zero rounds nothing.
    by_output = weights.largest.T if step.has("depth_multiplier") else weights.largest
    count = int(np.count_nonzero(by_output.reshape(bias.values.size, -1), 1).max()) + 1
    return _sums_of_products(step, weights, linear, count, offsets)


def _sums_of_products(
    step: Step,
    weights: Estimate,
    linear: Callable[[Array, Array], Array],
    count: int,
    bias: Estimate,
) -> Result:
    """Bounds `linear` of x and `weights`, plus `bias`. A sum has at most `count` terms."""
    x, offsets = step.estimate("x"), bias.values
    values = linear(x.values, weights.values) + offsets
    carried, deviation = bias.errors, 0.0
    for doubtful, exact, products in (
        (x, weights, linear),
        (weights, x, lambda errors, factors: linear(factors, errors)),
    ):
        if not doubtful.is_exact:
            errors, deviations = _carried(doubtful, exact, products)
            carried, deviation = carried + errors, math.hypot(deviation, deviations)
    spread = min(deviation / size, 1.0) if (size := typical(carried)) else None
    if step["x"].dtype.kind != "f":  # Integer sums are exact.
        return Result(values, carried, 0.0, spread)
    sizes = linear(np.abs(x.values), np.abs(weights.values)) + np.abs(offsets)
    norms = sizes  # Only float16 gains enough from the true ones to pay for them.
    if step.precision is HALF:
        norms = np.sqrt(linear(np.square(x.values), np.square(weights.values)) + offsets**2)
    own = sum_error(step, count, values, sizes, norms, 3 if step.is_relaxed else 1)
    return Result(values, carried, own, spread, own_spread=max(1 / SIGMAS, 1 / math.sqrt(count)))


def _carried(
    doubtful: Estimate, other: Estimate, linear: Callable[[Array, Array], Array]
) -> tuple[Array, float]:
    """Bounds what the errors of one factor do to sums of products. Also returns its deviation."""
    errors, factors = doubtful.errors, other.largest
    worst = linear(errors, factors)
    if np.count_nonzero(errors) * 16 < errors.size:  # So few that all of them may add up.
        return worst, doubtful.spread * typical(worst)
    deviations = doubtful.spread * np.sqrt(linear(np.square(errors), np.square(factors)))
    # Errors may also all have one sign, as those of truncation do.
    biases = np.abs(linear(errors, other.values))
    bounds = np.minimum(np.maximum(SIGMAS * deviations, biases + 3 * deviations), worst)
    return bounds, max(typical(deviations), doubtful.spread * typical(biases))
