"""Deciding whether failures of one operation are two faults, and those of several are one."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from nnhal.client.vts.diagnosis.conditions import Fault, has_use
from nnhal.client.vts.diagnosis.evidence import Evidence, Passes, examples_of
from nnhal.client.vts.diagnosis.failures import Failure, plain_operation
from nnhal.client.vts.diagnosis.fitting import Rule, members, surprise, union
from nnhal.client.vts.diagnosis.kin import are_enough, family_of
from nnhal.client.vts.diagnosis.patterns import Pattern
from nnhal.client.vts.diagnosis.probe import Probe
from nnhal.client.vts.diagnosis.study import Study
from nnhal.client.vts.harness.results import Kind

# A fault is one of all operations alike if so many fail, with so large a share of those that ran.
_WIDESPREAD = ((9, 0.6), (5, 0.9))
_WIDESPREAD_UNLESS_WRONG = ((9, 0.6), (3, 0.9))
_FEWEST_FLAKY = 4
_SAMPLED, _FEWEST_SAMPLED, _TOO_MANY_TO_CHECK = 400, 5, 3000
# The share of a widespread fault's outputs that may be another fault's.
_STRAYS = 0.2
_FEWEST_IN_HALF = 5
# The share of failures under a condition that may join the faults of unrelated operations.
_CLEAN = 0.5
_SIDES = re.compile(r"[ _]?(height|width|top|bottom|left|right|the )")


@dataclass
class Widespread:
    """A fault of most operations that meet its condition. `trusted` ones showed no other."""

    fault: Fault
    pattern: Pattern
    trusted: Collection[str] = ()

    @property
    def rate(self) -> float:
        return self.fault.probe.rate

    def explains(self, failure: Failure) -> bool:
        if not failure.operations.isdisjoint(self.trusted):
            return True
        if not has_use(failure, self.fault.rules[0].condition):
            return False
        # Later operations change an error's pattern.
        errors = failure.errors if plain_operation(failure.result.test) else None
        return not errors or self.pattern.fits(errors)


def widespread(failures: Sequence[Failure], passes: Passes, probe: Probe) -> Iterator[Widespread]:
    """Yields the faults that are not those of some operations. It takes no trial."""
    by_operation: dict[str, list[Failure]] = {}
    for failure in failures:
        if name := plain_operation(failure.result.test):
            by_operation.setdefault(name, []).append(failure)
    limits = _WIDESPREAD if probe.symptom.kind is Kind.WRONG else _WIDESPREAD_UNLESS_WRONG
    if probe.rate < 1:
        limits = ((_FEWEST_FLAKY, 0), (_FEWEST_FLAKY, 0))
    if len(by_operation) < limits[1][0]:
        return
    each = max(_SAMPLED // len(by_operation), _FEWEST_SAMPLED)
    failing = Evidence(e for own in by_operation.values() for e in examples_of(own, each))
    pattern = failing.pattern(failing.table.failed, _STRAYS)
    evidence = Evidence(e for e in failing.examples if not e.errors or pattern.fits(e.errors))
    for name in by_operation if probe.rate == 1 else ():
        for example in passes.examples(name, each):
            evidence.add(example)
    for rule in evidence.table.rules():
        found = Widespread(Fault(probe, evidence, [rule]), pattern)
        count = len(found.fault.operations)
        if len(failures) > _TOO_MANY_TO_CHECK:
            strays = set(failing.examples) - set(evidence.among(rule.failed))
            found.trusted = {*found.fault.operations} - {each.operation for each in strays}
        spared = sum(
            sum(
                all(t.holds(e.features) for t in rule.condition)
                for e in passes.examples(name, _FEWEST_SAMPLED)
            )
            > 1
            for name in (passes.operations if count >= limits[1][0] else ())
            if name not in by_operation
        )
        if any(count >= fewest and count >= share * (count + spared) for fewest, share in limits):
            yield found


def faults_of(study: Study, failures: Sequence[Failure]) -> list[Fault]:
    """Returns the faults of one study, and shares its failed tests out among them."""
    evidence, groups = study.evidence, list[list[Rule]]()
    for rule in (half for whole in study.rules for half in _halves(evidence, whole)):
        same = next((group for group in groups if _is_alternative(evidence, group[0], rule)), None)
        groups.append([rule]) if same is None else same.append(rule)
    faults = [Fault(study.probe, evidence, group) for group in groups]
    for failure in failures:
        fitting = (
            f for f in faults if any(has_use(failure, r.condition, f.operations) for r in f.rules)
        )
        next(fitting, faults[0]).failures.append(failure)
    return [fault for fault in faults if fault.failures]


def _is_alternative(evidence: Evidence, one: Rule, two: Rule) -> bool:
    """Returns whether two rules are about the same things, and their errors are alike."""
    about = [
        {_SIDES.sub("", t.feature.name) for t in r.condition if not t.is_about_type}
        for r in (one, two)
    ]
    return bool(about[0] & about[1]) and not evidence.pattern(one.failed).conflicts(
        evidence.pattern(two.failed)
    )


def _halves(evidence: Evidence, rule: Rule) -> list[Rule]:
    """Splits a rule whose failures have two patterns, if each has a condition of its own."""
    if rule.failed.bit_count() < 2 * _FEWEST_IN_HALF or evidence.pattern(rule.failed).claims:
        return [rule]
    pattern, table = evidence.pattern(rule.failed, 0.6), evidence.table
    errors = {at: evidence.examples[at].errors for at in members(rule.failed)}
    # A few wrong values fit any pattern.
    telling = {at: each for at, each in errors.items() if each and each.count > 4}
    like = union(1 << at for at, each in telling.items() if pattern.fits(each))
    unlike = union(1 << at for at in telling) & ~like
    if min(like.bit_count(), unlike.bit_count()) < _FEWEST_IN_HALF:
        return [rule]
    patterns = evidence.pattern(like), evidence.pattern(unlike)
    if not (all(each.claims for each in patterns) and patterns[0].conflicts(patterns[1])):
        return [rule]
    conditions = [
        table.rule_for(own, against=other).condition
        for own, other in ((like, unlike), (unlike, like))
    ]
    one, two = (table.meeting(*condition) for condition in conditions)
    if one & unlike or two & like:
        return [rule]
    return [
        Rule(c, rule.failed & met, table.passed & met)
        for c, met in zip(conditions, (one, two), strict=True)
    ]


def merged(faults: Sequence[Fault]) -> list[Fault]:
    """Joins the faults of operations that fail under one condition, or that are kin."""
    patterns = {id(fault): fault.evidence.pattern(fault.failed) for fault in faults}
    groups = [[fault] for fault in faults]

    def are_alike(one: Fault, two: Fault) -> bool:
        return (
            one.operations != two.operations
            and (one.probe.rate == 1) == (two.probe.rate == 1)
            and not patterns[id(one)].conflicts(patterns[id(two)])
        )

    # One condition must fit a whole group, or a chain of near misses would join unrelated faults.
    left = list(faults)
    while left:
        fitting = (
            [two, *(one for one in left if are_alike(one, two) and _has_condition_of(one, two))]
            for two in left
        )
        if len(largest := max(fitting, key=len)) == 1:
            break
        _join(groups, largest)
        left = [each for each in left if all(each is not other for other in largest)]
    for fault in faults:
        family = family_of(fault.operations[0])
        kin = [
            f
            for f in faults
            if f.operations[0] in family and are_alike(fault, f) and _fits(f, fault)
        ]
        if kin and are_enough({name for f in (fault, *kin) for name in f.operations}):
            _join(groups, [fault, *kin])
    return [group[0] if len(group) == 1 else _pooled(group) for group in groups]


def _join(groups: list[list[Fault]], faults: Sequence[Fault]) -> None:
    first, *others = [group for group in groups if any(f is g for f in faults for g in group)]
    for other in others:
        first += other
        groups[:] = [group for group in groups if group is not other]


def _has_condition_of(one: Fault, two: Fault) -> bool:
    rule, *others = two.rules
    is_conditional = any(not term.is_about_type for term in rule.condition)
    is_clear = is_conditional and not others and rule.precision >= _CLEAN
    return is_clear and bool(one.rules[0].condition) and _fits(one, two)


def _fits(one: Fault, two: Fault) -> bool:
    """Returns whether the condition of `two` explains the failures of `one` nearly as well."""
    table = one.evidence.table
    met = union(table.meeting(*rule.condition) for rule in two.rules)
    own, blind, theirs = (
        surprise(one.failed, table.passed & rows)
        for rows in (union(rule.passed for rule in one.rules), -1, met)
    )
    # On little evidence any condition is nearly as good, so it must also explain half as much.
    limit = min(sum(rule.bits for rule in one.rules) + 8, (own + blind) / 2)
    return not one.failed & ~met and theirs <= limit


def _pooled(faults: Sequence[Fault]) -> Fault:
    examples = (e for f in faults for e in f.evidence.among(f.failed | f.evidence.table.passed))
    evidence = Evidence(dict.fromkeys(examples))
    failures = [failure for fault in faults for failure in fault.failures]
    rule = evidence.table.rule_for(evidence.table.failed)
    return Fault(faults[0].probe, evidence, [rule], failures)
