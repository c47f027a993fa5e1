"""Findings that rest on the run's results alone: of a check, or of models that were not tried."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from nnhal.client.vts.diagnosis.failures import Failure, check_of, way_of
from nnhal.client.vts.diagnosis.finding import Finding, how_often, named, verb
from nnhal.client.vts.diagnosis.terms import listed
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.contents import contents_of
from nnhal.client.vts.harness.results import Kind

_LONGEST_MESSAGE = 200
_FEW_OPERATIONS = 3
# A value is called the only one to fail if so many tests failed, and so many with another passed.
_ENOUGH = 3


def rate_of(failures: Sequence[Failure]) -> float:
    """Returns the share of runs in which flaky tests failed, but for each one's first failure."""
    rates = [failure.result.rate for failure in failures if failure.result.rate]
    runs = sum(rate.runs - 1 for rate in rates)
    return max(sum(rate.failures - 1 for rate in rates), 0.5) / runs if rates else 1.0


def check_finding(failures: Sequence[Failure], passed: Sequence[Test]) -> Finding:
    """Describes failures with one symptom, and what sets them apart from their checks' passes."""
    tests = [failure.result.test for failure in failures]
    checks = set(map(check_of, tests))
    suites = {test.suite for test in tests}
    peers = [test for test in passed if test.suite in suites and check_of(test) in checks]
    readers: dict[str, Callable[[Test], object]] = {
        "the mode": lambda test: way_of(test).mode,
        "the interface": lambda test: test.target.interface,
        "the execution": lambda test: "timed" if test.name.endswith("-timed") else None,
    }
    clauses = []
    for name, read in readers.items():
        values = set(map(read, tests))
        if (
            None not in values
            and min(len(tests), sum(read(t) not in values for t in peers)) >= _ENOUGH
        ):
            clauses.append(f"{name} is {listed(sorted(map(str, values)), 'or')}")
    operations = [name for name, _ in _by_operation(failures)]
    spared = {name for test in peers for name in contents_of(test.case).operations}
    if "" in operations or len(operations) > min(
        _FEW_OPERATIONS, len(spared - {*operations}) // _ENOUGH
    ):
        operations = []
    subject = (
        named(checks, "checks")
        if len(checks) <= _FEW_OPERATIONS
        else f"{len(checks)} checks of {named(suites, 'suites')}"
    )
    rate, symptom = rate_of(failures), failures[0].symptom
    action = (
        verb(symptom)
        if symptom.kind in (Kind.CRASH, Kind.HANG)
        else "fails"
        if len(checks) == 1
        else "fail"
    )
    statement = action + how_often(rate) + (f" when {listed(clauses)}" if clauses else "")
    details = [f"{len(peers)} tests of the same checks passed."] * bool(peers)
    return Finding(
        failures,
        operations,
        ", ".join([subject, *operations]),
        statement,
        clauses,
        details=details,
        rate=rate,
    )


def untried_findings(failures: Sequence[Failure]) -> Iterator[Finding]:
    """Groups failures with one symptom by the operation that most of their models have."""
    for _, group in _by_operation(failures):
        shared = sorted(frozenset.intersection(*(failure.operations for failure in group)))
        subject = (
            f"Models with {named(shared, 'operations')}"
            if shared
            else named({check_of(f.result.test) for f in group}, "checks")
        )
        rate = rate_of(group) if all(failure.is_flaky for failure in group) else 1.0
        statement = verb(group[0].symptom) + how_often(rate)
        yield Finding(
            group, shared, subject, statement, details=["It was not narrowed down."], rate=rate
        )


def first_words(message: str) -> str:
    """Returns the start of a failure's message, on one line."""
    line = " ".join(message.split())
    return line if len(line) <= _LONGEST_MESSAGE else line[: _LONGEST_MESSAGE - 3] + "..."


def _by_operation(failures: Sequence[Failure]) -> Iterator[tuple[str, list[Failure]]]:
    """Yields few operations, of which each model has one, with their failures. "" has no model."""
    left = list(failures)
    while left:
        votes = Counter[str]()
        for failure in left:
            for name in sorted(failure.operations):
                votes[name] += 1 + 1000 * (len(failure.operations) == 1)
        best = votes.most_common(1)[0][0] if votes else ""
        yield best, [failure for failure in left if best in failure.operations or not best]
        left = [failure for failure in left if best and best not in failure.operations]
