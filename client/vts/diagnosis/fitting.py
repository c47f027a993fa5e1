"""Finding the shortest condition that tells the failing executions from the passing ones.

A set of executions is an int with one bit for each. A condition is worth the bits that it saves in
saying which of them failed, less those of its own terms.
"""

import functools
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

from nnhal.client.vts.diagnosis.features import Feature, Features
from nnhal.client.vts.diagnosis.terms import Term, terms_for
from nnhal.common.operations.properties import Value

Condition: TypeAlias = tuple[Term, ...]
_MOST_TERMS, _MOST_PARTS, _STARTS = 5, 4, 6
# A rule is split if it has so many passes, and each part has this share of failures.
_PASSES_TO_SPLIT, _CLEAN_PART = 5, 0.8
# A round limit is stated only if a failure was seen within this share of it.
_NEAR = 0.13


class Rule(NamedTuple):
    """A condition, and the executions that meet it and `failed`, or `passed` all the same."""

    condition: Condition
    failed: int
    passed: int

    @property
    def precision(self) -> float:
        return self.failed.bit_count() / (self.failed | self.passed).bit_count()

    @property
    def bits(self) -> float:
        return surprise(self.failed, self.passed) + sum(term.bits for term in self.condition)


class Table:
    """The features of executions, of which some have `failed`, some `passed`, and some not run."""

    def __init__(self) -> None:
        self.count = self.failed = self.passed = 0
        self._columns: dict[Feature, dict[Value, int]] = {}

    def add(self, features: Features) -> int:
        """Adds an execution that has not run, and returns its position."""
        bit = 1 << self.count
        for feature, value in features.items():
            column = self._columns.setdefault(feature, {})
            column[value] = column.get(value, 0) | bit
        self.count += 1
        return self.count - 1

    def meeting(self, *terms: Term) -> int:
        """Returns the executions that meet all the terms."""
        found = (1 << self.count) - 1
        for term in terms:
            column = self._columns.get(term.feature, {})
            found &= union(rows for value, rows in column.items() if term.accepts(value))
        return found

    def values(self, feature: Feature, rows: int) -> list[Value]:
        """Returns the values that a feature has in these executions."""
        return [value for value, own in self._columns.get(feature, {}).items() if own & rows]

    def shared_by(self, rows: int) -> dict[Term, int]:
        """Returns each term that all `rows` meet and some others do not, with those that do."""
        found, tried = {}, self.failed | self.passed
        everything = (1 << self.count) - 1
        for feature, column in self._columns.items():
            if rows & ~union(column.values()):
                continue
            seen = self.values(feature, tried)
            for term in terms_for(feature, self.values(feature, rows), seen):
                if (meeting := self.meeting(term)) != everything:
                    found[term] = meeting
        return found

    def rule_for(self, failed: int, thrift: float = 1.0, against: int = 0) -> Rule:
        """Returns the best rule that covers `failed`, and few passes or failures `against` it.

        A lower `thrift` admits doubtful terms.
        """
        passed = self.passed | against
        terms = _cheapest(self.shared_by(failed), passed)

        def passes(condition: Condition) -> int:
            return functools.reduce(operator.and_, map(terms.__getitem__, condition), passed)

        costs = {term: term.bits * thrift for term in terms}

        def bits(condition: Condition) -> float:
            return surprise(failed, passes(condition)) + sum(map(costs.__getitem__, condition))

        def extended(base: Condition) -> list[Condition]:
            left = passes(base)
            ranked = sorted(terms, key=lambda t: surprise(failed, left & terms[t]) + costs[t])
            return [(*base, term) for term in ranked[:_STARTS] if term not in base]

        def improved(condition: Condition) -> Condition:
            while True:
                shorter = [tuple(t for t in condition if t != one) for one in condition]
                bases = shorter + [condition] * (len(condition) < _MOST_TERMS)
                nearby = [*shorter, *(each for base in bases for each in extended(base)[:1])]
                if bits(best := min(nearby, key=bits)) >= bits(condition) - 1e-9:
                    return condition
                condition = best

        best = min(map(improved, extended(())), key=bits, default=())
        return Rule(best, failed, passes(best))

    def rules(self, thrift: float = 1.0) -> list[Rule]:
        """Returns one rule for all failures, or several clean ones if they explain them better."""
        whole = self.rule_for(self.failed)
        if whole.passed.bit_count() < _PASSES_TO_SPLIT:
            return [whole]
        parts, left = list[Rule](), self.failed
        simple = _cheapest(dict(self._simple_terms()), self.failed | self.passed)
        while left and len(parts) < _MOST_PARTS:
            parts.append(self.rule_for(self._core(simple, left), thrift))
            left &= ~self.meeting(*parts[-1].condition)
        # An early part was fitted to some failures of a later one, too.
        for at, part in enumerate(parts):
            others = union(self.meeting(*each.condition) for each in parts if each is not part)
            parts[at] = self.rule_for(
                self.meeting(*part.condition) & self.failed & ~others or part.failed, thrift
            )
        is_clean = all(p.precision >= _CLEAN_PART for p in parts)
        saved = whole.bits - thrift * sum(part.bits for part in parts)
        return parts if not left and len(parts) > 1 and is_clean and saved > 0 else [whole]

    def nearest(self, rule: Rule, limit: Term) -> tuple[float, float] | None:
        """Returns the nearest values, on the two sides of a limit, that failed and that passed."""
        rest = self.meeting(*(each for each in rule.condition if each != limit))
        bad, good = (
            [value for value in self.values(limit.feature, rows) if not isinstance(value, str)]
            for rows in (rule.failed, self.passed & rest & ~self.meeting(limit))
        )
        return min(itertools.product(bad, good), key=lambda p: abs(p[0] - p[1]), default=None)

    def as_tried(self, rule: Rule) -> Rule:
        """Moves each round limit, near which nothing failed, to the nearest value that did."""

        def moved(term: Term) -> Term:
            if term.test not in ("above", "below"):
                return term
            is_above, limit = term.test == "above", term.values[0]
            nearest = (min if is_above else max)(self.values(term.feature, rule.failed), key=float)
            step = isinstance(nearest, int)
            if abs(float(nearest) - limit) <= _NEAR * limit + step:
                return term
            return Term(term.feature, "at least" if is_above else "at most", (nearest,))

        return rule._replace(condition=tuple(map(moved, rule.condition)))

    def _simple_terms(self) -> Iterator[tuple[Term, int]]:
        for feature in self._columns:
            values, seen = (self.values(feature, rows) for rows in (self.failed, self.passed))
            some = values[:: 1 + len(values) // 16]
            for term in {term: None for v in some for term in terms_for(feature, [v], seen)}:
                yield term, self.meeting(term)

    def _core(self, terms: Mapping[Term, int], failed: int) -> int:
        """Returns those of the failures that lie in the region which best sets some apart."""
        count, passes = failed.bit_count(), self.passed.bit_count()

        def bits(region: int) -> float:
            hits, misses = (failed & region).bit_count(), (self.passed & region).bit_count()
            if hits * passes < misses * count or not hits:
                return math.inf
            return _log_choices(hits, misses) + _log_choices(count - hits, passes - misses)

        region = -1
        for _ in range(_MOST_TERMS if terms else 0):
            best = min(terms, key=lambda term: bits(region & terms[term]) + term.bits / 2)
            if bits(region & terms[best]) + best.bits / 2 >= bits(region):
                break
            region &= terms[best]
        return failed & region


def surprise(failed: int, passed: int) -> float:
    """Returns the bits that it takes to say which of these executions are the failing ones."""
    return _log_choices(failed.bit_count(), passed.bit_count())


@functools.cache
def _log_choices(some: int, others: int) -> float:
    ways = math.lgamma(some + others + 2) - math.lgamma(some + 2) - math.lgamma(others + 1)
    return ways / math.log(2)


def union(sets: Iterable[int]) -> int:
    return functools.reduce(operator.or_, sets, 0)


def members(rows: int) -> list[int]:
    """Returns the positions of a set's executions."""
    return [at for at, bit in enumerate(reversed(f"{rows:b}")) if bit == "1"]


def _cheapest(terms: Mapping[Term, int], rows: int) -> dict[Term, int]:
    """Keeps the shortest of the terms that divide `rows` alike, and none that all of them meet."""
    first: dict[int, Term] = {}
    for term in sorted(terms, key=lambda term: term.bits):
        first.setdefault(terms[term] & rows, term)
    return {term: terms[term] for met, term in first.items() if met != rows}
