"""Sums of products of inputs and weights, done in floats so that BLAS does them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.quantization import Multiplier, as_float32
from nnhal.common.model.tensor import Tensor
from nnhal.common.operations.activation import activate, stored_bounds
from nnhal.common.operations.blockwise import blocks, fits, mapped, real_of, reduced, room
from nnhal.common.operations.cost import Cost
from nnhal.common.operations.op import Aspect, require

_INT32 = np.iinfo(np.int32)
_FINITE = np.array([np.finfo(np.float32).min, np.finfo(np.float32).max], np.float32)
# numpy is slow over a short last axis, so per-channel values are repeated to about this many.
_ROW = 1024
# Sums are requantized this many at a time, so that every pass after the first is in cache.
_BLOCK = 1 << 15
# Weights of up to this many blocks are kept as float64 if their sums need it. More are widened
# as they are used, so that packing never takes much more than a float32 copy.
_WIDE_BLOCKS = 12


def has_small_output_scale(x: Tensor, weights: Tensor, output: Tensor) -> bool:
    """Returns whether requantization multiplies by 1 or more, which needs HAL 1.2."""
    return x.is_quantized and output.scale <= as_float32(x.scale * weights.scale)


def require_channel_dim(filter: Tensor, wanted: int) -> None:
    if quant := filter.channel_quant:
        actual = quant.channel_dim
        require(
            actual == wanted, "filter", f"has channelDim {actual}, must be {wanted}", Aspect.TYPE
        )


def layer_cost(work: int, channels: int) -> Cost:
    """Returns the cost of a layer, whose kernel handles all the `channels` of a pixel at once."""
    return Cost(work, 64 * channels, channels)


def _as_row(values: Array, channels: int) -> Array:
    """Repeats a scalar or per-channel `values` for a power-of-two number of pixels."""
    pixels = 1 << (_ROW // channels).bit_length()
    return np.full((pixels, channels), values).ravel()


def _in_rows(sums: Array, row: Array) -> Array:
    """Reshapes `sums` to a matrix whose rows line up with the start of `row`."""
    channels = sums.shape[-1]
    return sums.reshape(-1, channels * math.gcd(sums.size // channels, len(row) // channels))


@dataclass(frozen=True)
class _FloatFinish:
    bias: Array
    bounds: tuple[np.float32, ...]

    def __call__(self, sums: Array) -> Array:
        rows = _in_rows(sums, self.bias)
        rows += self.bias[: rows.shape[1]]
        return np.asarray(rows.clip(*self.bounds, out=rows)).reshape(sums.shape)


class _Requantize:
    """Requantizes integer sums, with exactly the results of `Multiplier` in far fewer passes.

    The bias, both roundings and the zero point make one addend: a stored value is
    floor(sum * factor + addend), counted from the type's lowest value. The second rounding is
    away from zero, so a negative result loses `tie` more.
    """

    def __init__(self, bias: Array, factor: Array | float, activation: int, output: Tensor) -> None:
        channels = len(bias)
        self._dtype, self._lowest = output.dtype, np.iinfo(output.dtype).min
        self._zero = output.zero_point - self._lowest
        low, high = stored_bounds(activation, output)
        self._bounds = (float(low - self._lowest), float(high - self._lowest))
        rescale = Multiplier.of(factor)
        factor = np.ldexp(rescale.mantissa.astype(np.float64), rescale.exponent - 31)
        unit = np.ldexp(1.0, np.minimum(rescale.exponent, 0))  # What the first rounding keeps.
        tie = np.where(unit < 1, unit, 0)
        self._addend = _as_row(bias * factor + (0.5 + tie / 2 + self._zero), channels)
        # One value for all channels stays one, which numpy applies faster.
        self._factor, self._tie = (
            _as_row(term, channels) if np.ndim(term) else np.array([term]) for term in (factor, tie)
        )
        # Terms are multiples of unit / 2^31, and unsaturated ones must fit in 53 bits. Channels
        # where they might not, as with a tiny factor, are redone in integers.
        reach = np.abs(bias * factor) + 256**output.dtype.itemsize + 2
        redone = self._redone = np.flatnonzero(reach > unit * 2.0**22)
        self._redone_bias = bias[redone].astype(np.int64)
        self._redone_rescale = Multiplier.of(np.broadcast_to(factor, channels)[redone])

    def __call__(self, sums: Array) -> Array:
        rows = _in_rows(sums, self._addend)
        stored = np.empty(rows.shape, f"u{self._dtype.itemsize}")
        width = rows.shape[1]
        count = min(_BLOCK, room()) // width + 1
        for start in range(0, len(rows), count):
            values = rows[start : start + count].astype(np.float64)
            values *= self._factor[:width]
            values += self._addend[:width]
            if self._bounds[0] < self._zero:
                values -= (values < self._zero + 0.5) * self._tie[:width]
            stored[start : start + count] = values.clip(*self._bounds, out=values)
        stored = stored.reshape(sums.shape)
        if self._redone.size:
            for block in blocks(sums.shape[:-1], self._redone.size):
                totals = sums[block][..., self._redone].astype(np.int64) + self._redone_bias
                steps = self._redone_rescale(totals.clip(_INT32.min, _INT32.max))
                stored[block][..., self._redone] = (steps + self._zero).clip(*self._bounds)
        return stored.view(self._dtype) + self._lowest if self._lowest else stored


@dataclass(frozen=True)
class Weights:
    """A filter with the output channel last, and the function that turns sums into outputs.

    Quantized values become whole floats, and every sum is exact in `sum_type`.
    `finish` adds the bias, applies the activation and requantizes; it may overwrite the sums.
    """

    filter: Array
    finish: Callable[[Array], Array]
    sum_type: np.dtype[Any]
    input_zero_point: int = 0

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
        if not x.is_quantized:
            values = np.moveaxis(real_of(filter), channel_dim, -1)
            # Even activation NONE clamps to the largest float32.
            row, bounds = _as_row(bias.real, values.shape[-1]), activate(_FINITE, activation)
            return cls(values, _FloatFinish(row, tuple(bounds)), values.dtype)
        is_narrow = _sums_fit_float32(x, filter, channel_dim)
        sum_type = np.dtype(np.float32 if is_narrow else np.float64)
        if filter.channel_quant:
            product: Array | float = x.scale * np.array(filter.channel_quant.scales)
        else:
            product = as_float32(x.scale * filter.scale)
        return cls(
            np.moveaxis(whole_floats(filter, sum_type), channel_dim, -1),
            _Requantize(bias.data, product / output.scale, activation, output),
            sum_type,
            x.zero_point,
        )

    def centred(self, stored: Array) -> Array:
        """Returns values of x less its zeroPoint, in `sum_type`, so that padding can be 0."""
        values = stored.astype(self.sum_type, copy=False)
        if self.input_zero_point:
            values -= self.input_zero_point
        return values


def whole_floats(weights: Tensor, sum_type: np.dtype[Any]) -> Array:
    """Returns quantized weights less their zeroPoint, as `sum_type` or, if many, as float32."""
    dtype = sum_type if fits(weights.size / _WIDE_BLOCKS) else np.float32
    return mapped(lambda part: np.subtract(part, weights.zero_point, dtype=dtype), weights.data)


def _sums_fit_float32(x: Tensor, filter: Tensor, channel_dim: int) -> bool:
    """Returns whether every partial sum of products with `x` is exact in float32."""
    terms, zero = filter.size // filter.shape[channel_dim], filter.zero_point
    if terms * 255 * 255 <= 2**24:
        return True
    limits = np.iinfo(x.dtype)
    above, below = limits.max - x.zero_point, x.zero_point - limits.min
    axes = tuple(axis for axis in range(filter.rank) if axis != channel_dim)
    positive, total = (
        reduced(np.add, axes, np.int64, term, filter.data) - terms * zero
        for term in (lambda part: np.maximum(part, zero), np.asarray)
    )
    negative = positive - total
    largest = np.max([above * positive + below * negative, below * positive + above * negative])
    return bool(largest <= 2**24)
