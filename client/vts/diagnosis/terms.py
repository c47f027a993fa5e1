"""One clause of a condition, such as "the width is even", and how it is said."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any, Literal, NamedTuple

from nnhal.client.vts.diagnosis.features import Feature, Features, Source
from nnhal.client.vts.sweep import in_words
from nnhal.common.operations.properties import Value

_Test = Literal["in", "not in", "at least", "at most", "above", "below", "remainder", "no multiple"]
_MODULI = (2, 3, 4, 8, 16, 32, 64, 128)
_PLURALS = (
    "channels",
    "units",
    "terms",
    "operands",
    "steps",
    "boxes",
    "classes",
    "regions",
    "lookups",
)
_LONGEST_LIST = 3


class Term(NamedTuple):
    """A test of one feature. `values` are the listed ones, a limit, or a modulus and remainder."""

    feature: Feature
    test: _Test
    values: tuple[Any, ...]

    def accepts(self, value: Value) -> bool:
        if self.test in ("in", "not in"):
            return (value in self.values) == (self.test == "in")
        if isinstance(value, str):
            return False
        limit: float = self.values[0]
        match self.test:
            case "at least":
                return value >= limit
            case "at most":
                return value <= limit
            case "above":
                return value > limit
            case "below":
                return value < limit
            case "remainder":
                return bool(value % limit == self.values[1])
        return value % limit != 0

    def holds(self, features: Features) -> bool:
        """Returns whether the features pass the test. One that they lack passes none."""
        return self.feature in features and self.accepts(features[self.feature])

    @property
    def is_limit(self) -> bool:
        return self.test in ("at least", "at most", "above", "below")

    @property
    def is_about_type(self) -> bool:
        return self.feature.name.endswith("type")

    @property
    def subject(self) -> str:
        name = self.feature.name
        if self.feature.source is not Source.PROPERTY:
            return name
        return "the " + "number of " * name.endswith(_PLURALS) + name.replace("_", " ")

    @property
    def bits(self) -> float:
        """The length of the term's description, which it must earn by the passes it explains."""
        match self.test:
            case "in" | "not in":
                is_odd = any(isinstance(v, float) and not _is_round(v) for v in self.values)
                is_gappy = self.test == "not in" and not isinstance(self.values[0], str)
                own = (
                    (2.5 + 1.5 * is_gappy) * len(self.values)
                    + 1.2 * (self.test == "not in")
                    + 6 * is_odd
                )
            case "remainder" | "no multiple":
                own = 3 + (self.values[0] > 2) + 2 * (self.values[0] == 3 or any(self.values[1:]))
            case _:
                own = (
                    3.5
                    + 0.1 * (self.test in ("above", "below"))
                    + 3 * (not _is_round(self.values[0]))
                )
        return self.feature.source + own

    def __str__(self) -> str:
        name, source, other = self.feature
        if source is Source.PROPERTY and self.test in ("in", "not in"):
            subject = in_words(name, "").removesuffix(" is ")
            values = [in_words(name, value).partition(" is ")[2] for value in self.values]
        else:
            subject, values = self.subject, [_number(value) for value in self.values]
        return f"{subject} is {self._predicate(values)} {other}".rstrip()

    def _predicate(self, values: Sequence[str]) -> str:
        match self.test, self.values:
            case "in", _:
                return listed(values, "or")
            case "not in", _:
                return f"not {listed(values, 'or')}"
            case "remainder", (2, rest):
                return "odd" if rest else "even"
            case "remainder", (modulus, rest):
                return (
                    f"{rest} more than a multiple of {modulus}"
                    if rest
                    else f"a multiple of {modulus}"
                )
            case "no multiple", _:
                return f"not a multiple of {values[0]}"
            case "above", (int(limit),) if limit < _MODULI[-1]:
                return f"at least {limit + 1}"
        return f"{self.test} {values[0]}"


def terms_for(feature: Feature, kept: Collection[Value], seen: Collection[Value]) -> Iterator[Term]:
    """Yields the terms that accept every `kept` value. `seen` has all values that were tried."""
    others = sorted((value for value in seen if value not in kept), key=str)
    numbers = [value for value in kept if not isinstance(value, str)]
    is_amount = len(numbers) == len(kept)
    most = 1 + (feature.source <= Source.NAMED) if is_amount else max(len(others), _LONGEST_LIST)
    if len(kept) <= most:
        yield Term(feature, "in", tuple(sorted(kept, key=str)))
    if not is_amount and 0 < len(others) < len(kept):
        yield Term(feature, "not in", tuple(others))
    if not is_amount:
        return
    if all(isinstance(value, int) for value in numbers):
        yield from _remainders(feature, numbers)
    yield from (
        Term(feature, "not in", (value,))
        for value in others
        if value in (0, 1) and feature.source is not Source.DATA
    )
    low, high = min(numbers), max(numbers)
    whole = int if isinstance(low, int) else float
    # Any error in small enough values is within the tolerance, which says nothing of its cause.
    if feature.source is Source.DATA and low <= 1:
        low = whole(0)
    else:
        yield Term(feature, "at least", (low,))
    yield Term(feature, "at most", (high,))
    if low > whole(0) and (limit := 2.0 ** (math.ceil(math.log2(low)) - 1)) == whole(limit):
        yield Term(feature, "above", (whole(limit),))
    if high > 0:
        yield Term(feature, "below", (whole(2.0 ** (math.floor(math.log2(high)) + 1)),))
    if low > 0 or high < 0:
        yield Term(feature, "above" if low > 0 else "below", (0,))


def _remainders(feature: Feature, numbers: Sequence[float]) -> Iterator[Term]:
    for modulus in _MODULI:
        rests = {int(number % modulus) for number in numbers}
        if rests == {0} or (len(rests) == 1 and modulus in (2, 4)):
            yield Term(feature, "remainder", (modulus, *rests))
        if 0 not in rests and modulus > 2:
            yield Term(feature, "no multiple", (modulus,))


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    """Joins words as in "a, b and c"."""
    return f" {conjunction} ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def _is_round(number: float) -> bool:
    is_small = abs(number) <= 4 and number == int(number)
    return is_small or math.frexp(abs(number))[0] == 0.5


def _number(value: Value) -> str:
    return f"{value:.4g}" if isinstance(value, float) else str(value)
