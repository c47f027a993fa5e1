"""Rounding, and the integer multiplier-and-shift arithmetic of quantized operations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt

from nnhal.common.model.graph import Array

_INT32 = np.iinfo(np.int32)


def as_float32(value: float) -> float:
    """Rounds `value` to float32, which is how the HAL stores a scale."""
    with np.errstate(over="ignore"):
        return float(np.float32(value))


def round_half_away(values: npt.ArrayLike) -> Array:
    """Rounds halves away from zero, as C does. numpy rounds them to even."""
    values = np.asarray(values)
    whole = np.trunc(values)
    # Adding 0.5 before truncating would round 0.49999997 up.
    return np.asarray(whole + np.copysign(np.abs(values - whole) >= 0.5, values))


def saturate(values: Array, dtype: np.dtype[Any]) -> Array:
    """Clamps whole numbers to the range of an 8- or 16-bit `dtype`, and converts them to it."""
    limits = np.iinfo(dtype)
    # fmax and fmin, unlike clip, turn NaN into a number, whose cast is then defined.
    return np.asarray(np.fmin(np.fmax(values, limits.min), limits.max)).astype(dtype)


def quantize(values: Array, scale: float, zero_point: int, dtype: np.dtype[Any]) -> Array:
    """Returns the stored values that are nearest to the real `values`."""
    return saturate(round_half_away(values / np.float32(scale)) + zero_point, dtype)


def rounding_shift(values: Array, bits: Array | int) -> Array:
    """Divides integer `values` by 2^bits, rounding halves away from zero."""
    half = (np.int64(1) << bits) >> 1
    return np.asarray((values + half - ((values < 0) & (half > 0))) >> bits)


@dataclass(frozen=True)
class Multiplier:
    """A positive factor, or one for each channel, as a 31-bit mantissa and a power of two."""

    mantissa: Array
    exponent: Array

    @classmethod
    def of(cls, factor: npt.ArrayLike) -> "Multiplier":
        fraction, exponent = np.frexp(np.asarray(factor, np.float64))
        mantissa = round_half_away(fraction * 2.0**31).astype(np.int64)
        carried = mantissa >> 31  # Rounding reached 1.0.
        exponent = exponent + carried
        vanishes = exponent < -31
        # Past 2^31 every non-zero value saturates, so a larger exponent changes nothing.
        return cls(
            np.where(vanishes, 0, mantissa >> carried),
            np.where(vanishes, 0, np.minimum(exponent, 31)),
        )

    def __call__(self, values: Array) -> Array:
        """Scales int32 `values` along their last axis, rounding twice as TFLite does."""
        scaled = values.astype(np.int64)
        if (self.exponent > 0).any():
            scaled = np.clip(scaled << np.maximum(self.exponent, 0), _INT32.min, _INT32.max)
        scaled *= self.mantissa
        scaled += 1 << 30
        scaled >>= 31
        return rounding_shift(scaled, np.maximum(-self.exponent, 0))
