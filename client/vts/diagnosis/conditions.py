"""Findings about operations, each with the condition under which they fail."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from nnhal.client.vts.diagnosis.errors import errors_of
from nnhal.client.vts.diagnosis.evidence import Evidence, Example
from nnhal.client.vts.diagnosis.failures import Failure
from nnhal.client.vts.diagnosis.features import OPERATION, TENSOR_TYPE, Features, Source
from nnhal.client.vts.diagnosis.finding import Finding, how_often, most_telling, named, verb
from nnhal.client.vts.diagnosis.fitting import Condition, Rule, union
from nnhal.client.vts.diagnosis.probe import Probe
from nnhal.client.vts.diagnosis.specimen import Specimen
from nnhal.client.vts.diagnosis.terms import listed
from nnhal.client.vts.diagnosis.variants import with_smaller_products
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind

_MOST_INDIFFERENT, _NEARLY_ALL = 8, 0.9
# So many cases, each wrong by so many times its bound, must come right with smaller products.
_PRODUCT_TRIALS, _PLAINLY_WRONG = 3, 4


@dataclass
class Fault:
    """Operations that fail where one of `rules` holds, and the failed tests that this explains."""

    probe: Probe
    evidence: Evidence
    rules: Sequence[Rule]
    failures: list[Failure] = field(default_factory=list)

    @property
    def failed(self) -> int:
        return union(rule.failed for rule in self.rules)

    @property
    def operations(self) -> list[str]:
        return sorted({each.operation for each in self.evidence.among(self.failed)})

    def finding(self, share: float) -> Finding:
        """Shrinks the smallest failure in this share of the time, and puts the fault in words."""
        table, failing = self.evidence.table, self.evidence.among(self.failed)
        rules = [table.as_tried(rule) for rule in self.rules]
        if len(rules) == 1:  # The subject names the operations.
            terms = tuple(term for term in rules[0].condition if term.feature != OPERATION)
            rules = [rules[0]._replace(condition=terms)]
        pattern = self.evidence.pattern(self.failed)
        details = [*self._indifferent(), self._extent(), *self._limits(rules)]
        sentences = [str(pattern)]
        smallest = min(failing, key=lambda each: each.specimen.size)
        with self.probe.limited(share / 4, 1):
            if self._needs_large_products(failing):
                sentences.append(
                    "Only large products are wrong: with weights of 6 bits it is right."
                )
        smallest = self.probe.smallest(smallest, share, self._admits)
        types = {str(each) for each in table.values(TENSOR_TYPE, self.failed)}
        is_typed = all(TENSOR_TYPE in (t.feature for t in rule.condition) for rule in rules)
        subject = named(self.operations, "operations")
        if len(types) == 1 or (is_typed and len(rules) == 1):
            subject += f", {named(types, 'types', 'or')}"
            shown = [tuple(t for t in r.condition if t.feature != TENSOR_TYPE) for r in rules]
        else:
            shown = [rule.condition for rule in rules]
        order = list(failing[0].features)
        whole = [_in_order(rule.condition, order) for rule in rules]
        return Finding(
            self.failures,
            self.operations,
            subject,
            self._statement([_in_order(condition, order) for condition in shown]),
            whole[0] if len(whole) == 1 else [_in_words(whole)],
            " ".join(filter(None, sentences)),
            details,
            smallest,
            most_telling(pattern),
            self.probe.rate,
        )

    def _admits(self, example: Example) -> bool:
        return any(meets(rule.condition, example.features) for rule in self.rules)

    def _statement(self, conditions: Sequence[Condition]) -> str:
        failed, passed = self.failed.bit_count(), union(r.passed for r in self.rules).bit_count()
        action = verb(self.probe.symptom) + how_often(self.probe.rate)
        condition = _in_words(conditions) if all(conditions) else ""
        share = f"{failed} of {failed + passed}"
        if condition and failed / (failed + passed) >= _NEARLY_ALL:
            return f"{action} when {condition}"
        if condition:
            return f"{action} only when {condition} (in {share} such cases)"
        if self.probe.rate < 1:
            return action
        return f"{action} in {share} cases tried" if passed else f"{action} in every case tried"

    def _extent(self) -> str:
        table = self.evidence.table
        inside = union(table.meeting(*rule.condition) for rule in self.rules)
        failed, passed = self.failed.bit_count(), (table.passed & inside).bit_count()
        if not all(rule.condition for rule in self.rules):
            return f"{failed} of the {failed + passed} cases that were tried failed."
        return (
            f"{failed} of the {failed + passed} cases that meet the condition failed, "
            f"and {(table.passed & ~inside).bit_count()} that do not meet it passed."
        )

    def _indifferent(self) -> Iterator[str]:
        """Names the properties with which it failed at every value that was tried."""
        table, names = self.evidence.table, []
        tried = self.failed | table.passed
        mattering = {term.feature for rule in self.rules for term in rule.condition}
        for feature in self.evidence.among(self.failed)[0].features:
            if feature.source in (Source.PROPERTY, Source.CALL) and feature not in mattering:
                values = table.values(feature, self.failed)
                is_main = not feature.name.endswith(("_as", "type"))
                if is_main and 1 < len(values) == len(table.values(feature, tried)):
                    names.append(feature.name.removeprefix("the ").replace("_", " "))
        if names:
            yield f"It failed with each value tried of {listed(names[:_MOST_INDIFFERENT])}."

    def _limits(self, rules: Sequence[Rule]) -> Iterator[str]:
        """Says how closely each limit is known, unless that is exactly."""
        table = self.evidence.table
        for rule in rules:
            for term in (each for each in rule.condition if each.is_limit):
                bad, good = table.nearest(rule, term) or (0, 1)
                if isinstance(bad, float) or abs(bad - good) > 1:
                    outcomes = f"{good:.8g} passed and {bad:.8g} failed"
                    yield f"Nearest to the limit of {term.subject}, {outcomes}."

    def _needs_large_products(self, failing: Sequence[Example]) -> bool:
        if self.probe.symptom.kind is not Kind.WRONG or self.probe.rate < 1:
            return False
        passes = 0
        for each in sorted(failing, key=lambda each: each.specimen.size):
            errors = each.errors
            if not errors or errors.count < 2 or errors.excess < _PLAINLY_WRONG:
                continue
            if (smaller := with_smaller_products(each.specimen)) and _would_show(each, smaller):
                result = self.probe.run(smaller, each.way)
                if result and result.outcome is Outcome.FAILED:
                    return False
                passes += bool(result and self._admits(Example(smaller, each.way)))
            if passes == _PRODUCT_TRIALS:
                return True
        return False


def _would_show(example: Example, variant: Specimen) -> bool:
    """Returns whether some wrong value of `example` would be wrong for `variant` too."""
    case, failure, errors = variant.case("trial", True), example.failure, example.errors
    again = errors_of(case, failure.outputs, variant) if case and failure else None
    return bool(again and errors and (again.wrong & errors.wrong).any())


def meets(condition: Condition, features: Features) -> bool:
    """Returns whether an execution may meet the condition. Its mode need not be known."""
    return all(
        term.holds(features)
        or (term.feature.source is Source.CALL and term.feature not in features)
        for term in condition
    )


def has_use(failure: Failure, condition: Condition, operations: Collection[str] = ()) -> bool:
    """Returns whether a failure's model has one of the operations, or any, under the condition."""
    if operations and failure.operations.isdisjoint(operations):
        return False
    way = failure.way.features
    return not condition or any(
        not features or meets(condition, {**features, **way})
        for name, features in failure.uses
        if name in operations or not operations
    )


def _in_order(condition: Condition, order: Sequence[object]) -> Condition:
    places = {feature: place for place, feature in enumerate([TENSOR_TYPE, *order])} | {
        TENSOR_TYPE: 0
    }
    return tuple(sorted(condition, key=lambda term: places.get(term.feature, math.inf)))


def _in_words(conditions: Sequence[Condition]) -> str:
    return ", or when ".join(listed([str(term) for term in each]) for each in conditions)
