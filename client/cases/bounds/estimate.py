"""A tensor's exact values, with how far a legal device's may be from them."""

import functools
import math
from dataclasses import dataclass, replace

import numpy as np

from nnhal.common.model.graph import Array
from nnhal.common.model.tensor import Tensor

# A bound is this many standard deviations of a sum of independent errors: passed once in 10^10.
SIGMAS = 6.5
# The standard deviation of one rounding error, as a share of its bound.
ONE_ROUNDING = 0.5


class Unbounded(Exception):
    """No fair bound exists for an operation, or for these values. The message says why."""


@dataclass(frozen=True)
class Precision:
    """A float type's limits, and the tolerance that Android's TestHarness.cpp gives it."""

    dtype: type[np.floating]
    ulp: float
    smallest: float
    largest: float
    atol: float

    @property
    def unit(self) -> float:
        """The largest relative error of rounding to nearest."""
        return self.ulp / 2

    @property
    def rtol(self) -> float:
        return 5 * self.ulp

    def tolerance(self, values: Array) -> Array:
        return np.asarray(self.atol + self.rtol * np.abs(values))

    def holds(self, values: Array) -> Array:
        """Returns whether the type has each value exactly."""
        return np.asarray(values.astype(self.dtype) == values)


HALF = Precision(np.float16, 2.0**-10, 2.0**-14, 65504.0, 5 * 2.0**-10)
SINGLE = Precision(np.float32, 2.0**-23, 2.0**-126, float(np.finfo(np.float32).max), 1e-5)


@dataclass(frozen=True, eq=False)
class Estimate:
    """The real `values` of a tensor in float64, and the largest legal error of each.

    An error of NaN means that any result is legal, and passes through arithmetic as such.
    `spread` is the errors' standard deviation as a share of their bounds. `rare` is a part of
    `errors` that few elements need, so that the mean squared error has a limit of its own.
    """

    values: Array
    errors: Array
    spread: float = ONE_ROUNDING
    rare: Array | None = None

    @classmethod
    def of(cls, tensor: Tensor) -> "Estimate":
        """Returns the estimate of a constant or an input, which is exact."""
        values = tensor.data.astype(np.float64)
        if quant := tensor.channel_quant:
            values *= np.reshape(quant.scales, (-1, *(1,) * (values.ndim - 1 - quant.channel_dim)))
        elif tensor.is_quantized:
            values = (values - tensor.zero_point) * tensor.scale
        return cls(values, np.zeros(values.shape))

    @functools.cached_property
    def is_exact(self) -> bool:
        return not self.errors.any()

    @property
    def low(self) -> Array:
        return np.asarray(self.values - self.errors)

    @property
    def high(self) -> Array:
        return np.asarray(self.values + self.errors)

    @property
    def largest(self) -> Array:
        """The largest legal magnitude of each element."""
        return np.asarray(np.abs(self.values) + self.errors)

    @property
    def least(self) -> Array:
        """The least legal magnitude of each element."""
        return np.asarray(np.maximum(np.abs(self.values) - self.errors, 0))

    def held_in(self, precision: Precision, rounds: bool = True) -> "Estimate":
        """Adds what a float type may do to values: round them, flush them, or overflow."""
        sizes, errors = np.abs(self.values), self.errors
        if rounds:
            errors = np.maximum(errors, precision.ulp * sizes * ~precision.holds(self.values))
        errors = np.where(sizes - errors < precision.smallest, np.maximum(errors, sizes), errors)
        errors[~(sizes + errors <= precision.largest)] = np.nan
        return replace(self, errors=errors)


def farthest(values: Array, *others: Array) -> Array:
    """Returns, for each of `values`, the largest distance to its counterpart in `others`."""
    distances = [np.abs(other - values) for other in others] or [np.zeros(values.shape)]
    return np.asarray(functools.reduce(np.maximum, distances))


def to_stored(tensor: Tensor, values: Array) -> Array:
    """Returns the nearest stored values, and 0 where the type has none."""
    if tensor.channel_quant:
        raise Unbounded("a computed tensor has a scale for each channel")
    if tensor.dtype.kind == "f":
        stored = values.astype(tensor.dtype)
        return np.where(np.isfinite(stored), stored, 0)
    if tensor.is_quantized:
        values = values / tensor.scale + tensor.zero_point
    return np.asarray(np.rint(np.where(np.abs(values) <= 2**31, values, 0))).astype(tensor.dtype)


def typical(errors: Array | float) -> float:
    """Returns the root mean square of the errors that are bounded."""
    flat = np.ravel(errors)
    if not math.isfinite(squares := flat @ flat):
        flat = flat[np.isfinite(flat)]
        squares = flat @ flat
    return math.sqrt(squares / max(flat.size, 1))
