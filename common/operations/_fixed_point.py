"""The logistic function and tanh in 16-bit fixed point, bit for bit as gemmlowp has them.

Exact functions would not do: these are off by several units, and a large cell state multiplies
that past the tolerance. Qm.n is an int16 with m integer and n fraction bits, held in a wider type.
"""

import functools
import math

import numpy as np

from nnhal.common.model import Array
from nnhal.common.quantization import rounding_shift

_ONE = 2**15 - 1  # The nearest that Q0.15 comes.


def clamp(values: Array) -> Array:
    """Saturates to the range of int16."""
    return values.clip(-(2**15), 2**15 - 1)


def multiply(a: Array | int, b: Array) -> Array:
    """The rounded product, whose integer bits are those of both factors together."""
    return clamp((a * b + 2**14) >> 15)


def logistic(values: Array) -> Array:
    """From Q3.12 to Q0.15."""
    return np.asarray(_tables()[0][values + 2**15])


def tanh(values: Array) -> Array:
    """From Q3.12 to Q0.15."""
    return np.asarray(_tables()[1][values + 2**15])


@functools.cache
def _tables() -> tuple[Array, Array]:
    x = np.arange(-(2**15), 2**15, dtype=np.int64)
    upper = clamp(_two_over_one_plus(_exp_of_minus(np.abs(x), 12)) << 1)
    # Reading the same bits with one fraction bit fewer doubles the argument.
    magnitude = clamp((_two_over_one_plus(_exp_of_minus(np.abs(x), 11)) - 2**13) << 2)
    return np.select([x > 0, x < 0], [upper, _ONE - upper], 2**14), np.sign(x) * magnitude


def _constant(value: float, fraction_bits: int = 15) -> int:
    return round(math.ldexp(value, fraction_bits))


def _exp_of_minus(x: Array, fraction_bits: int) -> Array:
    """exp(-x) in Q0.15 for x > 0: a series within the last quarter, and a factor a higher bit."""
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
    """2 / (1 + x) in Q2.13 for x in Q0.15, by three steps of Newton's method."""
    half = rounding_shift(x + _ONE, 1)
    estimate = _constant(48 / 17, 13) + multiply(_constant(-32 / 17, 13), half)
    for _ in range(3):
        estimate = estimate + (multiply(estimate, 2**13 - multiply(half, estimate)) << 2)
    return estimate
