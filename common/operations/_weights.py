"""Sums of products of inputs and weights, done in floats so that BLAS does them."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model import Array
from nnhal.common.op import require
from nnhal.common.operations._activation import activate, stored_bounds
from nnhal.common.quantization import Multiplier, as_float32
from nnhal.common.tensor import Tensor

_INT32 = np.iinfo(np.int32)
_FINITE = np.array([np.finfo(np.float32).min, np.finfo(np.float32).max], np.float32)
# numpy is slow over a short last axis, so per-channel values are repeated to about this many.
_ROW = 1024
# Sums are requantized this many at a time, so that every pass after the first is in cache.
_BLOCK = 1 << 15


def has_small_output_scale(x: Tensor, weights: Tensor, output: Tensor) -> bool:
    """Whether requantization multiplies by 1 or more, which needs HAL 1.2."""
    return x.is_quantized and output.scale <= as_float32(x.scale * weights.scale)


def require_channel_dim(filter: Tensor, wanted: int) -> None:
    if quant := filter.channel_quant:
        actual = quant.channel_dim
        require(actual == wanted, "filter", f"has channelDim {actual}, must be {wanted}")


def _as_row(values: Array, channels: int) -> Array:
    """One value, or one a channel, for a power-of-two number of pixels side by side."""
    pixels = 1 << (_ROW // channels).bit_length()
    return np.full((pixels, channels), values).ravel()


def _in_rows(sums: Array, row: Array) -> Array:
    """`sums` as a matrix, each row of which lines up with the start of `row`."""
    channels = sums.shape[-1]
    return sums.reshape(-1, channels * math.gcd(sums.size // channels, len(row) // channels))


@dataclass(frozen=True)
class _FloatFinish:
    bias: Array
    bounds: Array

    def __call__(self, sums: Array) -> Array:
        rows = _in_rows(sums, self.bias)
        rows += self.bias[: rows.shape[1]]
        return np.asarray(rows.clip(*self.bounds, out=rows)).reshape(sums.shape)


@dataclass(frozen=True)
class _Requantize:
    """Whole sums to stored values. `bounds` are in steps from the zero point."""

    bias: Array
    rescale: Multiplier
    bounds: Array
    zero_point: Array

    def __call__(self, sums: Array) -> Array:
        totals = (sums.astype(np.int64) + self.bias).clip(_INT32.min, _INT32.max)
        steps = self.rescale(totals).clip(*self.bounds)
        return np.asarray(steps + self.zero_point).astype(self.zero_point.dtype)


@dataclass(frozen=True)
class _FusedRequantize:
    """`_Requantize` with the same results in a third of the passes, for factors below 1.

    The bias and both of the multiplier's roundings are one addend before one shift. The second
    rounding is away from zero, so a negative total, one below `zero`, loses `tie` more.
    """

    mantissa: Array
    addend: Array
    zero: Array
    tie: Array
    shift: Array
    bounds: Array
    zero_point: Array

    @classmethod
    def of(cls, plain: _Requantize) -> "_FusedRequantize":
        mantissa, bits = plain.rescale.mantissa, -plain.rescale.exponent.astype(np.int64)
        zero = (1 << bits) >> 1 << 31
        addend = plain.bias * mantissa + (1 << 30) + zero
        terms = (mantissa, addend, zero, np.where(bits > 0, 1 << 31, 0), bits + 31)
        mantissa, addend, zero, tie, shift = (_as_row(term, len(plain.bias)) for term in terms)
        return cls(mantissa, addend, zero, tie, shift, plain.bounds, plain.zero_point)

    def __call__(self, sums: Array) -> Array:
        rows = _in_rows(sums, self.addend)
        stored = np.empty(rows.shape, self.zero_point.dtype)
        width = rows.shape[1]
        count = _BLOCK // width + 1
        for start in range(0, len(rows), count):
            totals = rows[start : start + count].astype(np.int64)
            totals *= self.mantissa[:width]
            totals += self.addend[:width]
            if self.bounds[0] < 0:
                totals -= (totals < self.zero[:width]) * self.tie[:width]
            totals >>= self.shift[:width]
            stored[start : start + count] = totals.clip(*self.bounds, out=totals)
        stored += self.zero_point  # Steps that wrapped around in 8 bits wrap back.
        return stored.reshape(sums.shape)


@dataclass(frozen=True)
class Weights:
    """A filter with the output channel last, and what makes an output of its sums of products.

    Quantized values become whole floats of a type wide enough that every sum is exact.
    `finish` adds the bias, applies the activation and requantizes; it may overwrite the sums.
    """

    filter: Array
    finish: _FloatFinish | _Requantize | _FusedRequantize

    @classmethod
    def pack(
        cls,
        x: Tensor,
        filter: Tensor,
        bias: Tensor,
        activation: int,
        output: Tensor,
        channel_dim: int = 0,
    ) -> "Weights":
        values = np.moveaxis(filter.data, channel_dim, -1)
        channels = values.shape[-1]
        if not x.is_quantized:
            # Even activation NONE clamps to the largest float32.
            finish = _FloatFinish(_as_row(bias.real, channels), activate(_FINITE, activation))
            return cls(values.astype(np.float32, copy=False), finish)
        steps = np.subtract(values, filter.zero_point, dtype=np.int16)
        largest_sum = _largest_sum(x, steps.reshape(-1, channels))
        if filter.channel_quant:
            product: Any = x.scale * np.array(filter.channel_quant.scales)
        else:
            product = as_float32(x.scale * filter.scale)
        plain = _Requantize(
            bias.data.astype(np.int64),
            Multiplier.of(product / output.scale),
            np.array(stored_bounds(activation, output), np.int64) - output.zero_point,
            np.array(output.zero_point, output.dtype),
        )
        fits = largest_sum + np.abs(plain.bias).max() <= _INT32.max
        return cls(
            steps.astype(np.float32 if largest_sum <= 2**24 else np.float64),
            _FusedRequantize.of(plain) if fits and (plain.rescale.exponent <= 0).all() else plain,
        )

    def centred(self, x: Tensor) -> Array:
        """The input in the filter's float type, such that padding it with 0 adds nothing."""
        if not x.is_quantized:
            return x.real
        values = x.data.astype(self.filter.dtype)
        if x.zero_point:
            values -= x.zero_point
        return values


def _largest_sum(x: Tensor, steps: Array) -> int:
    """The greatest magnitude that any part of a column's sum of products with `x` can have."""
    limits = np.iinfo(x.dtype)
    above, below = limits.max - x.zero_point, x.zero_point - limits.min
    positive = np.maximum(steps, 0).sum(0, np.int64)
    negative = positive - steps.sum(0, np.int64)
    return int(np.max([above * positive + below * negative, below * positive + above * negative]))
