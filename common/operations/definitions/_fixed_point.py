"""The logistic function, tanh and 1 / sqrt in fixed point, bit for bit as gemmlowp has them.

Exact functions would not do: these are off by several units, and a large cell state multiplies
that past the tolerance. Qm.n is an int16 with m integer and n fraction bits, held in a wider type.
"""

import functools
import math

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.quantization import Multiplier, rounding_shift

ONE = 2**15 - 1  # The largest Q0.15 value, which stands for 1.


def clamp(values: Array) -> Array:
    """Saturates to the range of int16."""
    return values.clip(-(2**15), 2**15 - 1)


def multiply(a: Array | int, b: Array) -> Array:
    """Returns the rounded product, which has as many integer bits as both factors together."""
    return clamp((a * b + 2**14) >> 15)


def logistic(values: Array) -> Array:
    """Returns the logistic function of Q3.12 values, in Q0.15."""
    return np.asarray(_logistic_table()[values + 2**15])


def tanh(values: Array, fraction_bits: int = 12) -> Array:
    """Returns tanh, in Q0.15, of values with 9 to 15 fraction bits."""
    return np.asarray(_tanh_table(fraction_bits)[values + 2**15])


def inverse_sqrt(values: Array) -> Multiplier:
    """Returns 1 / sqrt of each int32 value, by Newton's method in Q3.28. Values below 1 give 1."""

    def times(a: Array | int, b: Array) -> Array:
        return np.asarray((a * b + 2**30) >> 31)

    # Whole powers of 4 go into the exponent, which leaves a value in [1/4, 1).
    is_unit = values <= 1
    values = np.maximum(values, 2)
    pairs = (29 - np.frexp(values)[1].astype(np.int64)) // 2
    half = rounding_shift((values << 2 * (pairs + 1)) >> 3, 1)
    estimate = np.full_like(values, 2**28)
    for _ in range(5):
        cube = np.minimum(times(times(estimate, estimate), estimate) << 6, 2**31 - 1)
        estimate = (times(3 * 2**27, estimate) - times(half, cube)) << 3
    mantissa = times(_constant(math.sqrt(0.5), 31), estimate) << np.maximum(pairs - 11, 0)
    return Multiplier(np.where(is_unit, 2**31 - 1, mantissa), np.minimum(pairs - 11, 0))


@functools.cache
def _logistic_table() -> Array:
    x = np.arange(-(2**15), 2**15, dtype=np.int64)
    upper = clamp(_two_over_one_plus(_exp_of_minus(np.abs(x), 12)) << 1)
    return np.select([x > 0, x < 0], [upper, ONE - upper], 2**14)


@functools.cache
def _tanh_table(fraction_bits: int) -> Array:
    x = np.arange(-(2**15), 2**15, dtype=np.int64)
    # Reading the same bits with one fraction bit fewer doubles the argument.
    decay = _exp_of_minus(np.abs(x), fraction_bits - 1)
    return np.asarray(np.sign(x) * clamp((_two_over_one_plus(decay) - 2**13) << 2))


def _constant(value: float, fraction_bits: int = 15) -> int:
    return round(math.ldexp(value, fraction_bits))


def _exp_of_minus(x: Array, fraction_bits: int) -> Array:
    """Returns exp(-x) in Q0.15, for x > 0.

    A series covers x modulo 1/4, and each higher bit of x contributes a constant factor.
    """
    quarters, rest = np.divmod(x - 1, 1 << (fraction_bits - 2))
    d = _constant(1 / 8) - ((rest + 1) << (15 - fraction_bits))  # The series is around -1/8.
    d2 = multiply(d, d)
    high_terms = multiply(_constant(1 / 3), rounding_shift(multiply(d2, d2), 2) + multiply(d2, d))
    centre = _constant(math.exp(-1 / 8))
    result = clamp(centre + multiply(centre, d + rounding_shift(high_terms + d2, 1)))
    for bit in range(17 - fraction_bits):
        factor = _constant(math.exp(-(2**bit) / 4))
        result = np.where(quarters >> bit & 1, multiply(factor, result), result)
    return result


def _two_over_one_plus(x: Array) -> Array:
    """Returns 2 / (1 + x) in Q2.13 for x in Q0.15, by three steps of Newton's method."""
    half = rounding_shift(x + ONE, 1)
    estimate = _constant(48 / 17, 13) + multiply(_constant(-32 / 17, 13), half)
    for _ in range(3):
        estimate = estimate + (multiply(estimate, 2**13 - multiply(half, estimate)) << 2)
    return estimate
