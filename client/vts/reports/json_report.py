"""The JSON report, and comparing a run with an earlier one."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from nnhal.client.vts.harness.cause import Cause
from nnhal.client.vts.harness.outcomes import Basis, Outcome
from nnhal.client.vts.harness.results import Changes, Result, Run, count
from nnhal.client.vts.sweep import coverage_of
from nnhal.common.support.about import software_version
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import read_text
from nnhal.common.support.output import REPORT_FORMAT


def report_of(run: Run) -> dict[str, Any]:
    report: dict[str, Any] = {
        "verdict": "passed" if run.passed else "failed",
        "causes": [_cause(cause) for cause in run.causes],
        "problems": run.problems,
        "notes": run.notes,
        "software": software_version(),
        "device": run.device,
        "address": run.address,
        "seconds": round(run.seconds, 3),
        "summary": count(run.results),
        "warnings": run.warning_count,
        "targets": [
            {"target": str(target), "summary": counts} for target, counts in run.by_target().items()
        ],
        "coverage": {name: each.as_json() for name, each in coverage_of(run.results).items()},
        "results": [_entry(run, result) for result in run.results],
    }
    if changes := run.changes:
        report["baseline"] = {
            "newlyFailed": changes.newly_failed,
            "newlyDeclined": changes.newly_declined,
        }
        if changes.newly_warned:
            report["baseline"]["newlyWarned"] = changes.newly_warned
    return report


def _cause(cause: Cause) -> dict[str, Any]:
    errors = cause.error_map
    return {
        "kind": cause.kind,
        "operations": list(cause.operations),
        "summary": cause.summary,
        "case": cause.case and str(cause.case),
        "condition": list(cause.condition),
        "pattern": cause.pattern,
        "details": list(cause.details),
        "message": cause.message,
        "rerun": cause.rerun,
        "known": cause.known,
        "tests": list(cause.tests),
        "map": errors
        and {
            "shape": list(errors.shape),
            "rows": errors.rows._asdict(),
            "columns": errors.columns._asdict(),
            "cells": errors.cells,
        },
    }


def _entry(run: Run, result: Result) -> dict[str, Any]:
    entry: dict[str, Any] = {
        "id": result.test.id,
        "case": result.test.case_name,
        "outcome": result.outcome.value,
        "message": result.message,
        "target": str(result.test.target),
        "warnings": list(result.warnings),
        "flaky": result.rate is not None,
    }
    if result.outcome is Outcome.FAILED:
        entry |= {"basis": result.basis, "known": result.known, "rerun": run.rerun(result)}
    if result.rate:
        entry["rate"] = round(result.rate.failures / result.rate.runs, 4)
    return entry


class Earlier(NamedTuple):
    """How a test ended in the baseline. A test that was not in it has no outcome."""

    outcome: Outcome | None = None
    warned: bool = False


def read_baseline(path: Path) -> dict[str, Earlier]:
    """Returns how each test ended in an earlier JSON report. Raises BadFile."""
    try:
        report = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise BadFile(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (ValueError, RecursionError) as error:
        raise BadFile(f"{path}: not valid JSON: {error}") from None
    if not isinstance(report, dict) or not isinstance(report.get("results"), list):
        raise BadFile(f"{path}: is not a report of hal-vts --json: it has no results")
    if (found := report.get("format")) != REPORT_FORMAT:
        raise BadFile(f"{path}: has format {found}, and this release reads {REPORT_FORMAT}")
    outcomes = {}
    for position, entry in enumerate(report["results"]):
        try:
            outcomes[entry["id"]] = Earlier(Outcome(entry["outcome"]), bool(entry.get("warnings")))
        except (TypeError, KeyError, ValueError):
            raise BadFile(f"{path}: results[{position}] needs an id and an outcome") from None
    return outcomes


def read_failed(path: Path) -> set[str]:
    """Returns the ids of the tests that failed in an earlier JSON report. Raises BadFile."""
    failed = {id for id, old in read_baseline(path).items() if old.outcome is Outcome.FAILED}
    if not failed:
        raise BadFile(f"{path}: no test failed in this report, so there is nothing to run again")
    return set(map(str, failed))


def changes_since(baseline: Mapping[str, Earlier], results: Sequence[Result]) -> Changes:
    """Returns the tests that got worse. A new test counts if it fails or warns, not if declined.

    An old warning is nothing new when --strict makes it a failure.
    """
    failed, declined, warned = [], [], []
    for result in results:
        old = baseline.get(result.test.id, Earlier())
        had_failed = old.outcome is Outcome.FAILED
        if result.outcome is Outcome.FAILED:
            if not (had_failed or (old.warned and result.basis is Basis.ADVICE)):
                failed.append(result.test.id)
        elif result.outcome is Outcome.UNSUPPORTED and (
            had_failed or old.outcome is Outcome.PASSED
        ):
            declined.append(result.test.id)
        elif result.warnings and not (had_failed or old.warned):
            warned.append(result.test.id)
    return Changes(failed, declined, warned)
