"""Deciding which tests to skip, because tests like them have crashed or hung the device."""

from collections.abc import Iterable, Iterator

from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.contents import (
    NO_KNOWN_MODEL,
    Contents,
    Trait,
    case_of,
    contents_of,
    traits_of,
)
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Evidence, Kind, Result, evidence_of

_Traits = frozenset[Trait]
# How many crashes it takes to skip the tests that have all that those share: of one operation, if
# no such execution has passed, and if some have.
_FEW, _MANY = 3, 12
# A mode or a suite is blamed only once it has crashed with this many unrelated models.
_UNRELATED = 4


class Crashes:
    """Learns from each result in turn. The same results in the same order give the same skips."""

    def __init__(self, tests: Iterable[Test] = ()) -> None:
        """A test that `follows` one of `tests` is taken to have that one's model."""
        self.count = 0
        self._leaders = {test.case_name: test for test in tests if test.generate}
        self._crashed: dict[Kind, list[_Traits]] = {Kind.CRASH: [], Kind.HANG: []}
        self._passed: list[Test] = []
        self._passed_traits: set[tuple[_Traits, Evidence]] = set()
        self._causes: dict[_Traits, tuple[Kind, int]] = {}
        self._contents: dict[object, Contents] = {}
        self._has_executed = False

    def record(self, result: Result) -> None:
        if result.outcome is Outcome.PASSED:
            self._has_executed |= evidence_of(result.test) is Evidence.EXECUTION
            if not result.test.generate:  # Not worth generating again.
                self._passed.append(result.test)
        elif result.kind in self._crashed:
            self.count += 1
            self._passed_traits.update((self._traits(t), evidence_of(t)) for t in self._passed)
            self._passed.clear()
            crashed = self._crashed[result.kind]
            known = result.case and traits_of(result.test, contents_of(result.case))
            crashed.append(known or self._traits(result.test))
            for shared, count in self._causes_of_latest(crashed):
                self._causes[shared] = (result.kind, count)

    def skipped(self, test: Test) -> Result | None:
        """Returns a result for the test if it is to be skipped, or else None."""
        for shared, (kind, count) in self._causes.items():
            if shared <= self._traits(test):
                verb = "hung" if kind is Kind.HANG else "crashed"
                message = f"not run: the device {verb} in {count} tests with {_describe(shared)}"
                return Result(test, Outcome.SKIPPED, message, kind=kind)
        return None

    def resembles(self, test: Test, *kinds: Kind) -> bool:
        """Returns whether the test has every operation of one that ended in one of these ways."""
        return any(
            _operations(traits) <= self._traits(test)
            for kind in kinds
            for traits in self._crashed[kind]
        )

    def _causes_of_latest(self, crashed: list[_Traits]) -> Iterator[tuple[_Traits, int]]:
        for trait in sorted(crashed[-1]):
            group = [traits for traits in crashed if trait in traits]
            shared = frozenset.intersection(*group)
            passes = [kind for traits, kind in self._passed_traits if shared <= traits]
            if trait.kind in ("operation", "case"):  # Other checks pass without executing it.
                is_cause = len(group) >= (_MANY if Evidence.EXECUTION in passes else _FEW)
            else:
                has_passed = self._has_executed if trait == Trait("model", "valid") else passes
                is_cause = not has_passed and _count_unrelated(group) >= _UNRELATED
            if is_cause:
                yield shared, len(group)

    def _traits(self, test: Test) -> _Traits:
        leader = self._leaders.get(test.follows) or test
        key = leader.case or (leader.suite, leader.case_name)
        if key not in self._contents:
            self._contents[key] = contents_of(case_of(leader))
        return traits_of(test, self._contents[key])


def _operations(traits: _Traits) -> _Traits:
    return frozenset(trait for trait in traits if trait.kind == "operation")


def _count_unrelated(group: list[_Traits]) -> int:
    """Counts the crashes that share no operation with an earlier one."""
    seen: set[Trait] = set()
    count = 0
    for operations in map(_operations, group):
        count += seen.isdisjoint(operations)
        seen |= operations
    return count


def _describe(shared: _Traits) -> str:
    named = sorted(t for t in shared if t != NO_KNOWN_MODEL and t.kind != "model")
    return ", ".join(f"{kind} {name}" for kind, name in named) or "nothing else in common"
