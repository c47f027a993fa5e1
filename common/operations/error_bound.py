"""How an operation declares what error its results may have. docs/bounds.md derives each kind."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import TypeAlias


class Bound(Enum):
    """The kinds of bound that need no further detail. Each value is its text in the reference."""

    EXACT = "none, and the inputs must be exact"
    SELECTION = "none, as it only moves or picks values, unless it requantizes them"
    PADDING = "none, but a quantized border is not judged before HAL 1.2"
    LOOKUP = "none, but a quantized miss may be 0 or the zeroPoint"
    CLAMP = "none, but a quantized limit may round either way"
    CONVERSION = "one rounding, in either direction; a value out of range is not judged"
    COMPARISON = "none, but values that rounding could reorder are not judged"
    PEAK_INDEX = "the index of any value that ties, or that rounding could put first"
    RANKING = "none, but the indices of values that rounding could reorder are not judged"
    SUM = "that of a sum in any order"
    MEAN = "that of a sum in any order, and of a division"
    ROOT_MEAN_SQUARE = "that of a sum of squares in any order, a division and a root"
    PRODUCT = "that of a product in any order"
    DOT_PRODUCT = "that of a sum of products in any order"
    CONVOLUTION = "that of a sum of products in any order, or by Winograd's method"
    SOFTMAX = "that of exponentials, and of their sum in any order"
    LOG_SOFTMAX = "that of exponentials, of their sum in any order, and of its logarithm"
    L2_NORM = "that of a sum of squares in any order, and of its root"
    LOCAL_NORM = "that of a sum of squares in any order, and of its power"
    STANDARD_SCORE = "that of a mean, and of a variance in one pass or two"
    INTERPOLATION = "that of a few products, at a rounded coordinate"
    NEAREST_CELL = "none, but cells that rounding could move are not judged"
    REGION_MEAN = "that of a sum of points at rounded coordinates"
    REGION_PEAK = "none, but bins whose edges rounding could move are not judged"
    PROBED = "three times the most that disturbing every operand by its rounding changes a result"
    SUBGRAPHS = "that of the operations that run, if rounding cannot change which they are"


class UlpsOf(Enum):
    """The number whose units in the last place measure an error."""

    RESULT = auto()
    LARGEST = auto()  # Of the inputs and the result, for a formula whose terms may cancel.
    EXPONENT = auto()  # The result times 1 + |ln result|, for one computed as an exponential.


@dataclass(frozen=True)
class Formula:
    """The bound of an element-wise operation: `ulps` units in the last place.

    A device may take an `approximated` formula from a table or a polynomial. The formula must be
    monotonic in each input on either side of `turn`, or else never be steeper than `slope`.
    """

    ulps: int
    of: UlpsOf = UlpsOf.RESULT
    approximated: bool = False
    turn: float | None = None
    slope: float | None = None

    @property
    def value(self) -> str:
        """The text in the reference."""
        measure = {
            UlpsOf.RESULT: "",
            UlpsOf.LARGEST: " of the largest operand",
            UlpsOf.EXPONENT: " times (1 + the size of the result's logarithm)",
        }[self.of]
        table = ", and that of a table or polynomial" if self.approximated else ""
        return f"{self.ulps} ULP{measure}{table}"


@dataclass(frozen=True)
class NoBound:
    """Declares that no bound would be fair to every legal device, and why."""

    reason: str

    @property
    def value(self) -> str:
        """The text in the reference."""
        return f"not derived, as {self.reason}"


ErrorBound: TypeAlias = Bound | Formula | NoBound
UNDECLARED = NoBound("its definition declares no error bound")
