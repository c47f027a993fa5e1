"""How a device's tensor differs from the oracle's."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnhal.client.cases import Tolerance
from nnhal.client.cases.compare import compare, describe_position
from nnhal.client.delegate.graph import SourceTensor
from nnhal.common.model.graph import Array


@dataclass(frozen=True)
class Difference:
    """Summarizes the errors of one tensor in stored values, which are steps if it is quantized.

    `actual` and `expected` are the values at `position`, where the error is largest, or largest
    of those beyond their bound if any is. `bias` is the mean error, and `ratio` the largest share
    of its bound that any error takes. Elements at which the oracle has NaN are not `compared`.
    """

    tensor: SourceTensor
    error: float
    position: tuple[int, ...]
    actual: float
    expected: float
    bias: float
    bound: Tolerance
    spread: float
    ratio: float
    wrong: int
    compared: int
    oracle: str

    @property
    def passed(self) -> bool:
        return self.compared > 0 and not self.wrong

    def describe_bound(self) -> str:
        own = f"{self.bound.atol:.3g}" + f" + {self.bound.rtol:.3g}|x|" * bool(self.bound.rtol)
        if 2 * self.spread <= self.bound.atol:
            return own
        wide = f"{2 * self.spread:.3g}"
        return f"max({wide}, {own})" if self.bound.rtol else wide

    def describe_wrong(self) -> str:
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
            numbers |= {"bound": max(self.bound.atol, 2 * self.spread), "rtol": self.bound.rtol}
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
    spread: float = 0.0,
    oracle: str = "the oracle",
) -> Difference:
    """Summarizes `compare` with a floor of twice `spread`, leaving out the oracle's NaNs."""
    compared = ~np.isnan(expected.ravel())
    got, wanted = actual.ravel(), expected.ravel()
    signed, limits, wrong = compare(got, wanted, bound, 2 * spread)
    signed, wrong = np.where(compared, signed, 0), wrong & compared
    errors = np.where(np.isnan(signed), np.inf, np.abs(signed))
    with np.errstate(all="ignore"):
        ratios = np.where(errors > 0, errors / limits, 0)
        bias = signed.sum() / max(compared.sum(), 1)
    worst = int(np.argmax(np.where(wrong, errors, -1) if wrong.any() else errors))
    return Difference(
        tensor,
        float(errors[worst]),
        tuple(map(int, np.unravel_index(worst, expected.shape))),
        float(got[worst]),
        float(wanted[worst]),
        float(bias),
        bound,
        spread,
        float(ratios.max()),
        int(wrong.sum()),
        int(compared.sum()),
        oracle,
    )
