"""The results of a run, and whether it passed."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, StrEnum
from typing import NamedTuple

from nnhal.client.cases import Case
from nnhal.client.vts.harness.cause import Cause
from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.common.model.graph import Array

RULED_OUT = "{} tests were skipped, because tests like them crashed or hung the device"
_EXECUTING_SUITES = ("execute", "dynamic-shape", "fenced", "random", "sweep")


class Kind(StrEnum):
    """How a test failed. STATUS is any fault in a reply other than its outputs' values."""

    WRONG = "wrong"
    STATUS = "status"
    CRASH = "crash"
    HANG = "hang"
    FLAKY = "flaky"


FATAL_KINDS = (Kind.CRASH, Kind.HANG)


class Rate(NamedTuple):
    """How often a flaky test failed, and the kind of the failure that its result shows."""

    failures: int
    runs: int
    kind: Kind | None

    @property
    def runs_to_show(self) -> int:
        """The runs that fail at least once, 99 times in 100, even if the true rate is half this."""
        return math.ceil(math.log(0.01) / math.log1p(-self.failures / self.runs / 2))


@dataclass(frozen=True)
class Result:
    """How one test ended. A failure has a `basis`, and is `known` if --known-failures lists it.

    A failure of the device's, rather than of a rule list's, has a `kind`, the `case` that was
    running if any, the `outputs` if they were wrong, and a `rate` if it is flaky. A test that was
    skipped because of earlier crashes or hangs has their `kind`. `site` tells assertions apart.
    """

    test: Test
    outcome: Outcome
    message: str = ""
    seconds: float = 0.0
    known: bool = False
    basis: Basis | None = None
    warnings: Sequence[str] = ()
    kind: Kind | None = None
    case: Case | None = None
    outputs: Sequence[Array] = ()
    rate: Rate | None = None
    was_required: bool = False
    site: str = ""

    @property
    def is_declined(self) -> bool:
        """Whether the device declined the test, even if --require made that a failure."""
        return self.outcome is Outcome.UNSUPPORTED or self.was_required

    @property
    def is_fatal(self) -> bool:
        """Whether the test crashed or hung the device."""
        return self.outcome is Outcome.FAILED and self.kind in FATAL_KINDS

    @property
    def is_ruled_out(self) -> bool:
        """Whether the test was skipped because tests like it crashed or hung the device."""
        return self.outcome is Outcome.SKIPPED and self.kind is not None

    @property
    def fails_run(self) -> bool:
        return self.outcome is Outcome.FAILED and not self.known

    @property
    def explanation(self) -> str:
        """The message, followed by the basis if there is one."""
        return f"{self.message} [basis: {self.basis}]" if self.basis else self.message


def count(results: Iterable[Result]) -> dict[str, int]:
    counts = Counter(result.outcome for result in results)
    return {outcome.value: counts[outcome] for outcome in Outcome}


@dataclass(frozen=True)
class Changes:
    """The ids that are worse than in an earlier report."""

    newly_failed: Sequence[str]
    newly_declined: Sequence[str]
    newly_warned: Sequence[str]


@dataclass
class Run:
    """A run so far. `problems` are reasons to fail it that belong to no one test.

    `notes` say what the run does not cover.
    """

    device: str
    address: str
    targets: Sequence[Target]
    rerun_command: str
    results: list[Result] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    changes: Changes | None = None
    causes: list[Cause] = field(default_factory=list)
    seconds: float = 0.0

    @property
    def passed(self) -> bool:
        return not self.problems and not any(result.fails_run for result in self.results)

    @property
    def warning_count(self) -> int:
        return sum(len(result.warnings) for result in self.results)

    def by_target(self) -> dict[Target, dict[str, int]]:
        return {t: count(r for r in self.results if r.test.target == t) for t in self.targets}

    def rerun(self, result: Result) -> str:
        """Returns the command that runs this test alone, and a flaky one often enough to fail."""
        pattern = re.sub(r"[^\w/-]", _escape, result.test.id)
        repeat = f" --repeat {result.rate.runs_to_show}" if result.rate else ""
        return f"{self.rerun_command}{repeat} --only {shlex.quote(f'^{pattern}$')}"


def _escape(match: re.Match[str]) -> str:
    character = match[0]
    if character.isprintable():
        return re.escape(character)
    return f"\\U{ord(character):08x}"


class Evidence(IntEnum):
    """How much a pass says about a device's ability to run models."""

    DEVICE_CHECK = 0
    CASE_CHECK = 1
    REFUSAL = 2  # Refusing an invalid model takes no ability to run a valid one.
    EXECUTION = 3


def evidence_of(test: Test) -> Evidence:
    if test.suite not in _EXECUTING_SUITES:
        is_valid_here = test.case and test.case.version <= test.target.interface
        return Evidence.CASE_CHECK if is_valid_here else Evidence.DEVICE_CHECK
    return Evidence.REFUSAL if test.case and test.case.expect_failure else Evidence.EXECUTION


def nothing_passed(results: Sequence[tuple[Evidence, Outcome]]) -> str | None:
    """Returns a problem if no test of the strongest kind of evidence passed, or else None.

    Otherwise a device that declines everything would pass the run.
    """
    best = max(evidence for evidence, _ in results)
    outcomes = [outcome for evidence, outcome in results if evidence is best]
    if Outcome.PASSED in outcomes:
        return None
    kind = "executions" if best >= Evidence.REFUSAL else "tests of models"
    return f"none of the {len(outcomes)} {kind if best else 'tests'} passed"
