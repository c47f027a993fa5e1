"""The causes of a run: its failures sorted by symptom, then by fault, and put in words."""

import math
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.diagnosis.checks import check_finding, first_words, untried_findings
from nnhal.client.vts.diagnosis.errors import map_of
from nnhal.client.vts.diagnosis.evidence import Passes
from nnhal.client.vts.diagnosis.failures import Failure, Symptom, plain_operation
from nnhal.client.vts.diagnosis.finding import Finding
from nnhal.client.vts.diagnosis.grouping import Grouping
from nnhal.client.vts.diagnosis.saving import save_numbered
from nnhal.client.vts.diagnosis.trials import Trials
from nnhal.client.vts.harness.cause import Cause
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind, Rate, Result, Run
from nnhal.common.model.enums import Version
from nnhal.common.support.errors import BadFile

# A case with more values than this is better run by its test's id than from a file.
_MOST_SAVED = 1 << 18
# Crashes and hangs go last, as they cost the most and may end the device for good.
_ORDER = (Kind.WRONG, Kind.STATUS, Kind.CRASH, Kind.HANG)
_EFFORT = {Kind.WRONG: 1, Kind.CRASH: 3, Kind.HANG: 3}
# More failing operations than this get no more time, lest none be left for a crash.
_MANY_OPERATIONS = 12


class Replay(NamedTuple):
    """Where cases are saved, and the `command` that reaches the same device to run one.

    `version` is that of the only cases that the command runs, if it has --version or --compat.
    """

    folder: Path
    command: str
    version: Version | None = None


def findings_of(results: Sequence[Result], trials: Trials) -> list[Finding]:
    """Returns a finding for each fault. Each failure that is not known is in exactly one."""
    passes, findings = Passes(results), list[Finding]()
    groups = sorted(
        _by_symptom(results, known=False), key=lambda g: _ORDER.index(g[0].symptom.kind)
    )
    for number, group in enumerate(groups):
        weight, later = _work(group) or 1, sum(map(_work, groups[number + 1 :]))
        if not any(failure.result.kind for failure in group):  # Rule lists, or --strict.
            findings.append(check_finding(group, passes.tests))
        elif own := [failure for failure in group if not _is_taken(failure, findings)]:
            with trials.share(weight / (weight + later)):
                findings += Grouping(own, passes, trials).findings()
    return findings


def _work(group: Sequence[Failure]) -> int:
    """Estimates the time that the trials for one symptom need, in that of one wrong operation."""
    count = len({plain_operation(failure.result.test) for failure in group} - {None}) or 1
    return min(count, _MANY_OPERATIONS) * _EFFORT.get(group[0].symptom.kind, 0)


def _is_taken(failure: Failure, findings: Sequence[Finding]) -> bool:
    """Adds a loop that did not end to the finding of a wrong operation in it, if there is one."""
    kind, detail = failure.symptom
    if (kind is Kind.HANG or "MISSED_DEADLINE" in detail) and "WHILE" in failure.operations:
        for finding in findings:
            is_wrong = finding.failures[0].symptom.kind is Kind.WRONG
            if is_wrong and failure.operations.intersection(finding.operations):
                finding.failures = [*finding.failures, failure]
                return True
    return False


def causes_of(run: Run, trials: Trials, replay: Replay | None) -> list[Cause]:
    """Returns the run's causes, most tests first. With a `replay`, saves their smallest cases."""
    findings = findings_of(run.results, trials)
    for finding in findings:
        simplest = _simplest(finding)
        finding.details += _doubts(simplest)
        finding.shown = finding.shown or simplest.errors
    findings += _rough_findings(run.results, known=True)
    return _ordered([_cause(run, finding, replay) for finding in findings])


def rough_causes(run: Run) -> list[Cause]:
    """Returns causes by symptom and operation alone, for when there is no time for better."""
    findings = (f for known in (False, True) for f in _rough_findings(run.results, known))
    return _ordered([_cause(run, finding, None) for finding in findings])


def _by_symptom(results: Sequence[Result], known: bool) -> list[list[Failure]]:
    groups: dict[Symptom, list[Failure]] = {}
    for result in results:
        if result.outcome is Outcome.FAILED and result.known == known:
            failure = Failure(result)
            groups.setdefault(failure.symptom, []).append(failure)
    return list(groups.values())


def _rough_findings(results: Sequence[Result], known: bool) -> Iterator[Finding]:
    for group in _by_symptom(results, known):
        is_of_check = group[0].symptom.kind is Kind.STATUS
        yield from [check_finding(group, ())] if is_of_check else untried_findings(group)


def _ordered(causes: Sequence[Cause]) -> list[Cause]:
    return sorted(causes, key=lambda cause: (cause.known, -len(cause.tests), cause.summary))


def _simplest(finding: Finding) -> Failure:
    own = (each for each in finding.failures if each.symptom == finding.failures[0].symptom)
    return min(own, key=lambda each: (each.is_flaky != (finding.rate < 1), each.complexity))


def _cause(run: Run, finding: Finding, replay: Replay | None) -> Cause:
    simplest = _simplest(finding)
    result, kind = simplest.result, simplest.symptom.kind
    sentences = [f"{finding.subject}: {finding.statement}.", finding.pattern]
    if kind is Kind.STATUS or (kind is Kind.WRONG and not finding.operations):
        sentences.append(f"For example: {first_words(result.message)}")
    details, rerun, path = list(finding.details), run.rerun(result), None
    try:
        if replay and (path := _save(finding, replay)):
            rerun = _replaying(finding, replay, path)
    except BadFile as error:
        details.append(f"The smallest case was not saved: {error}")
    return Cause(
        (Kind.FLAKY if finding.rate < 1 else kind).value,
        finding.operations,
        " ".join(filter(None, sentences)),
        [failure.result.test.id for failure in finding.failures],
        rerun,
        result.message,
        [str(clause) for clause in finding.condition],
        finding.pattern,
        details,
        path,
        map_of(finding.shown) if finding.shown else None,
        result.known,
    )


def _doubts(failure: Failure) -> Iterator[str]:
    """Yields a warning if a stored case expects what the reference does not give either."""
    case = failure.result.test.case
    if (
        failure.symptom.kind is Kind.WRONG
        and case
        and case is failure.case
        and (specimen := failure.specimen)
    ):
        outputs = [specimen.tensors[index].data for index in case.model.output_indexes]
        if mismatch(case, outputs):
            yield f"The reference fails {case.name} too, so that case may itself be wrong."


def _save(finding: Finding, replay: Replay) -> Path | None:
    smallest = finding.smallest
    case = smallest and smallest.failure and smallest.failure.case
    if not (smallest and case) or smallest.specimen.size > _MOST_SAVED:
        return None
    stem = "_".join(dict.fromkeys(each.type.name for each in case.model.operations[:3]))
    return save_numbered(replace(case, version=replay.version or case.version), replay.folder, stem)


def _replaying(finding: Finding, replay: Replay, path: Path) -> str:
    words = ["--suite", "execute", "--cases", str(path), "--no-diagnose"]
    if finding.rate < 1:
        words += ["--repeat", str(Rate(1, math.ceil(1 / finding.rate), None).runs_to_show)]
    if finding.failures[0].symptom.kind in (Kind.CRASH, Kind.HANG):
        words.append("--fail-fast")
    return f"{replay.command} {shlex.join(words)}"
