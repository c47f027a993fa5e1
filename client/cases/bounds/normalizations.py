"""The bounds of operations that scale each element by a statistic of its neighbours."""

import numpy as np

from nnhal.client.cases.bounds.estimate import farthest
from nnhal.client.cases.bounds.step import Result, Step
from nnhal.client.cases.bounds.sums import sum_error
from nnhal.common.model.graph import Array

# The roundings of an exponential, a root or a power, and of the division or product after it.
_FINAL_ULPS = 4
# Below this norm Android divides by this instead, and the HAL leaves the result open before 1.3.
_SMALLEST_NORM = 1e-6


def _positive_sum(step: Step, terms: Array, axis: int) -> tuple[Array, Array]:
    """Returns the sums of positive terms along `axis`, and their errors."""
    sums, count = terms.sum(axis, keepdims=True), terms.shape[axis]
    norms = np.sqrt(np.square(terms).sum(axis, keepdims=True))
    # An addition loses no more than its smaller operand, which is little if one term dominates.
    limits = np.maximum(step.precision.unit * sums, step.precision.smallest)
    lost = np.minimum(terms, limits).sum(axis, keepdims=True) + step.precision.ulp * sums
    return sums, np.minimum(sum_error(step, count, sums, sums, norms, 1), lost)


def _log_shares(step: Step) -> tuple[Array, Array, Array]:
    """Returns the logarithms of a softmax, and the least and greatest that are legal."""
    x, beta, axis, ulp = step.estimate("x"), step["beta"], step["axis"], step.precision.ulp
    exponents = beta * (x.values - x.values.max(axis, keepdims=True))
    # x may be multiplied by beta before the maximum is subtracted.
    slack = beta * x.errors + ulp * (2 * np.abs(exponents) + (beta != 1) * np.abs(beta * x.values))
    sums, errors = _positive_sum(step, np.exp(exponents), axis)
    rounding = np.log1p(errors / sums) * (1 + errors / sums) + _FINAL_ULPS * ulp

    def moved(by: Array) -> Array:
        """Returns each logarithm when its exponent moves one way, and all others the other."""
        against = np.exp(exponents - by)
        others = np.maximum(against.sum(axis, keepdims=True) - against, 0)
        return np.asarray(exponents + by - np.logaddexp(exponents + by, np.log(others)))

    return exponents - np.log(sums), moved(-slack) - rounding, moved(slack) + rounding


def softmax(step: Step) -> list[Result]:
    values, low, high = map(np.exp, _log_shares(step))
    return [Result(values, own=farthest(values, low, high), approximated=True)]


def log_softmax(step: Step) -> list[Result]:
    values, low, high = _log_shares(step)
    return [Result(values, own=farthest(values, low, high), approximated=True)]


def _scaled(step: Step, values: Array, low: Array, high: Array, *factors: Array) -> Result:
    """Bounds `values`, which are numbers from `low` to `high` times one between two `factors`."""
    errors = farthest(values, *(end * factor for end in (low, high) for factor in factors))
    own = errors + _FINAL_ULPS * step.precision.ulp * np.abs(values)
    return Result(values, own=own, approximated=True)


def l2_norm(step: Step) -> list[Result]:
    x, axis = step.estimate("x"), step["axis"]
    unit = step["x"].scale if step["x"].is_quantized else 1  # It cancels.
    sums, errors = _positive_sum(step, np.square(x.values), axis)
    moved = np.sqrt(np.square(x.errors).sum(axis, keepdims=True))
    least = np.sqrt(np.maximum(sums - errors, 0)) - moved
    least[least <= _SMALLEST_NORM * unit] = np.nan
    values = step.on(x.values / unit)
    return [_scaled(step, values, x.low, x.high, 1 / least, 1 / (np.sqrt(sums + errors) + moved))]


def local_norm(step: Step) -> list[Result]:
    x, axis, ulp = step.estimate("x"), step["axis"], step.precision.ulp
    size = x.values.shape[axis]
    places, radius = np.arange(size), min(step["radius"], size)
    starts, ends = np.maximum(places - radius, 0), np.minimum(places + radius + 1, size)

    def window_sums(terms: Array) -> Array:
        totals = np.insert(terms.cumsum(axis), 0, 0, axis)
        return np.asarray(totals.take(ends, axis) - totals.take(starts, axis))

    low, high = window_sums(np.square(x.least)), window_sums(np.square(x.largest))
    errors = sum_error(step, min(2 * radius + 1, size), high, high, high, 1)
    bias, alpha, beta = step["bias"], step["alpha"], step["beta"]
    slack = abs(alpha) * errors + 2 * ulp * (abs(bias) + abs(alpha) * high)
    bases = bias + alpha * low, bias + alpha * high
    least, most = np.minimum(*bases) - slack, np.maximum(*bases) + slack
    least[(least <= 0) | (most > step.precision.largest)] = np.nan
    # The power is an exponential of a rounded logarithm.
    power = 2 * ulp * np.abs(beta * np.log(most))
    factors = (base**-beta * (1 + sign * power) for base in (least, most) for sign in (-1, 1))
    return [_scaled(step, step.evaluate()[0], x.low, x.high, *factors)]


def standard_score(step: Step) -> list[Result]:
    x, axes, ulp = step.estimate("x"), (2, 3) if step["nchw"] else (1, 2), step.precision.ulp
    count = x.values.shape[axes[0]] * x.values.shape[axes[1]]

    def summed(terms: Array) -> Array:
        return np.asarray(terms.sum(axes, keepdims=True))

    sums, squares = summed(x.values), summed(np.square(x.values))
    mean = sums / count
    mean_error = sum_error(step, count, sums, summed(np.abs(x.values)), np.sqrt(squares), 2) / count
    centred = x.values - mean
    variance = summed(np.square(centred)) / count + step["epsilon"]
    # In one pass, the variance is the mean square less the squared mean.
    norms = np.sqrt(summed(np.square(np.square(x.values))))
    errors = sum_error(step, count, squares, squares, norms, 3) / count + ulp * variance
    errors += mean_error * (2 * np.abs(mean) + mean_error) + step.precision.smallest
    moved = np.sqrt(summed(np.square(x.errors)) / count)
    # However it cancels, a device must not let the variance fall below zero.
    floor = step["epsilon"] * (1 - ulp) - step.precision.smallest
    least = np.sqrt(np.maximum(variance - errors, floor)) - moved
    least[least <= 0] = np.nan
    # x and the mean may each be scaled before one is subtracted from the other.
    slack = x.errors + summed(x.errors) / count + mean_error + ulp * (x.largest + np.abs(mean))
    gamma, beta = step["gamma"], step["beta"]
    factors = gamma / least, gamma / (np.sqrt(variance + errors) + moved)
    (values,) = step.evaluate()
    result = _scaled(step, values - beta, centred - slack, centred + slack, *factors)
    return [Result(values, own=ulp * abs(beta) + result.own, approximated=True)]
