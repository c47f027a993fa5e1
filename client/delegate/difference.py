"""How one tensor from a device differs from the oracle's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import compare, describe_position
from nnhal.client.delegate.graph import SourceTensor
from nnhal.common.model.graph import Array

# In steps, as in the suite's robustness/rounding. Truncation gives a half.
_BIAS_LIMIT = 0.25
# Three deviations of one error that is either no step or a whole one.
_BIAS_NOISE = 1.5


@dataclass(frozen=True)
class Difference:
    """Summarizes the errors of one tensor in stored values, which are steps if it is quantized.

    `actual` and `expected` are the values at `position`, where the error is largest, or largest
    of those beyond their bound if any is. The bound there is the larger of the tolerance `bound`
    and `margin`. `bias` is the mean error, and `ratio` the largest share of its bound that any
    error takes. Elements at which the oracle has NaN, or that have no bound, are not `compared`.
    `excess` says how the errors are too large together, and `spread` is the oracle's own error.
    """

    tensor: SourceTensor
    error: float
    position: tuple[int, ...]
    actual: float
    expected: float
    bias: float
    bound: Tolerance
    margin: float
    ratio: float
    wrong: int
    compared: int
    oracle: str
    spread: float = 0.0
    excess: str | None = None

    @property
    def is_wrong(self) -> bool:
        return bool(self.wrong or self.excess)

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.is_wrong

    def describe_bound(self) -> str:
        if self.margin > self.bound.atol + self.bound.rtol * abs(self.expected):
            return f"{self.margin:.3g}"
        return f"{self.bound.atol:.3g}" + f" + {self.bound.rtol:.3g}|x|" * bool(self.bound.rtol)

    def describe_wrong(self) -> str:
        if self.excess:
            return f"; the output{self.excess}"
        return f"; {self.wrong} of {self.compared} values are beyond it" if self.wrong else ""

    def describe(self) -> str:
        """Gives the largest error, its position, and the bias."""
        if not self.compared:
            return f"{self.oracle} gives only NaN, so nothing can be compared; try another input"
        if not self.error:
            return "identical"
        unit = f" step{'s' * (self.error != 1)}" * self.tensor.is_quantized
        place = f" at {describe_position(self.position)}" * bool(self.position)
        return (
            f"largest error {self.error:.3g}{unit}{place}: {self.actual:.9g}, "
            f"{self.oracle} has {self.expected:.9g}; bias {self.bias:+.3g}"
        )

    def to_json(self, bounded: bool = True) -> dict[str, Any]:
        numbers = {"max_error": self.error, "actual": self.actual, "expected": self.expected}
        numbers["bias"] = self.bias
        if bounded:
            numbers |= {"bound": max(self.bound.atol, self.margin), "rtol": self.bound.rtol}
            numbers |= {"spread": self.spread, "wrong": self.wrong}
        return {
            "tensor": self.tensor.index,
            "name": self.tensor.name,
            "coordinates": list(self.position),
            "compared": self.compared,
            **{key: number if math.isfinite(number) else None for key, number in numbers.items()},
        }


def difference(
    tensor: SourceTensor,
    actual: Array,
    expected: Array,
    bound: Tolerance = Tolerance(),  # noqa: B008
    oracle: str = "the oracle",
    margins: Array | None = None,
) -> Difference:
    """Summarizes `compare`, leaving out the oracle's NaNs and numbers with an infinite margin."""
    got, wanted = actual.ravel(), expected.ravel()
    floor = np.broadcast_to(0.0 if margins is None else margins.ravel(), wanted.shape)
    compared = ~np.isnan(wanted)
    if margins is not None:
        compared &= np.isfinite(floor) | np.isinf(wanted)
    # Most layers of a good device are identical to the oracle's, so only the rest are looked at.
    places = np.flatnonzero((got != wanted) & compared)
    places = places if places.size else np.argmax(compared, keepdims=True)
    signed, limits, wrong = compare(got[places], wanted[places], bound, floor[places])
    signed, wrong = np.where(compared[places], signed, 0), wrong & compared[places]
    errors, count = np.where(np.isnan(signed), np.inf, np.abs(signed)), np.count_nonzero(compared)
    with np.errstate(all="ignore"):
        ratios = np.where(errors > 0, errors / limits, 0)
        bias = signed.sum() / max(count, 1)
    largest = np.argmax(np.where(wrong, errors, -1) if wrong.any() else errors)
    worst = places[largest]
    return Difference(
        tensor,
        float(errors[largest]),
        tuple(map(int, np.unravel_index(worst, expected.shape))),
        float(got[worst]),
        float(wanted[worst]),
        float(bias),
        bound,
        float(floor[worst]) if np.isfinite(floor[worst]) else 0.0,
        float(ratios.max()),
        int(wrong.sum()),
        int(count),
        oracle,
    )


def biased_rounding(tensor: SourceTensor, actual: Array, expected: Array) -> str | None:
    """Describes how quantized results lean to one side, or towards zero, or returns None."""
    if np.array_equal(actual, expected):
        return None
    free = (expected.min() < expected) & (expected < expected.max())  # The others may be clamped.
    if not free.any():
        return None
    wanted = expected[free].astype(np.int32)
    errors = actual[free] - wanted
    bias, inwards = errors.mean(), -(errors * np.sign(wanted - tensor.quantization[1])).mean()
    if max(abs(bias), inwards) <= _BIAS_LIMIT + _BIAS_NOISE / math.sqrt(errors.size):
        return None
    mean = (
        f"{inwards:.2f} steps towards zero" if inwards > abs(bias) + 0.1 else f"{bias:+.2f} steps"
    )
    return f"a mean error of {mean}: it does not round to the nearest step"
