"""The results of a run, and whether it passed."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from nnhal.client.vts.checks import Target, Test
from nnhal.client.vts.outcomes import Outcome

_EXECUTING_SUITES = ("execute", "dynamic-shape", "random")


@dataclass(frozen=True)
class Result:
    """How one test ended. `known` marks a failure that --known-failures lists."""

    test: Test
    outcome: Outcome
    message: str = ""
    seconds: float = 0.0
    known: bool = False

    @property
    def fails_run(self) -> bool:
        return self.outcome is Outcome.FAILED and not self.known


def count(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome.value: counts[outcome] for outcome in Outcome}


@dataclass(frozen=True)
class Changes:
    """The ids that are worse than in an earlier report."""

    newly_failed: Sequence[str]
    newly_declined: Sequence[str]


@dataclass
class Run:
    """A run so far. `problems` are reasons to fail it that belong to no one test."""

    device: str
    address: str
    targets: Sequence[Target]
    rerun_command: str
    results: list[Result] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    changes: Changes | None = None
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.problems and not any(result.fails_run for result in self.results)

    def by_target(self) -> dict[Target, dict[str, int]]:
        return {t: count(r for r in self.results if r.test.target == t) for t in self.targets}

    def rerun(self, result: Result) -> str:
        """The command that runs this test alone."""
        pattern = re.sub(r"[^\w/-]", _escape, result.test.id)
        return f"{self.rerun_command} --only {shlex.quote(f'^{pattern}$')}"


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable():
        return re.escape(character)
    return f"\\U{ord(character):08x}"


def nothing_passed(results: Sequence[Result]) -> str | None:
    """Why a run with no failure still shows nothing: a device can decline its way through."""
    executions = [r for r in results if r.test.suite in _EXECUTING_SUITES]
    # Refusing an invalid model takes no ability to run a valid one.
    valid = [r for r in executions if not (r.test.case and r.test.case.expect_failure)]
    telling = valid or executions or [r for r in results if r.test.case] or results
    if any(result.outcome is Outcome.PASSED for result in telling):
        return None
    return f"none of the {len(telling)} {'executions' if executions else 'tests'} passed"
