"""Measures for how many derived faults diagnosis gives one cause, with the true condition.

Run it as `python -m tools.mutants.causes`. The faulty driver runs in this process, and only the
tests whose model has its operation.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, cast

import click
import numpy as np
from threadpoolctl import threadpool_limits

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.diagnosis import DEFAULT_SECONDS, Trials, findings_of
from nnhal.client.vts.diagnosis.features import Features, features_of
from nnhal.client.vts.diagnosis.finding import Finding
from nnhal.client.vts.diagnosis.terms import Term
from nnhal.client.vts.graphs.draw import Dice
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.contents import case_of, contents_of
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind, Result
from nnhal.client.vts.sweep import Row, model_of, row_of
from nnhal.common import Driver
from nnhal.common.model.errors import HalError
from nnhal.common.model.operation_type import OperationType
from nnhal.common.operations.definitions import DEFINITIONS
from nnhal.common.validation.models import validate_model
from tools.mutants.derive import derived_faults, is_wrong
from tools.mutants.driver import Mutant, Use, watch
from tools.mutants.fault import Fault
from tools.mutants.measure import default_tests
from tools.mutants.witnesses import any_use, use_with

# The fresh uses on which two conditions are compared: any, and those drawn for each term.
_ANY_USES, _USES_FOR_A_TERM = 100, 15
# Whole networks, deployed layers, loops and large graphs cost more than all other tests together.
_MOST_OPERATIONS, _COSTLY = 16, "_layer_|graph40|_rerun"


class Verdict(NamedTuple):
    """What diagnosis made of a fault. `flaw` is "" if that is one cause with the true condition."""

    flaw: str
    findings: Sequence[Finding] = ()


def result_of(driver: Driver, test: Test, case: Case) -> Result:
    """Executes a case on a driver in this process, and judges it as the harness does."""
    try:
        outputs = driver.prepare(validate_model(case.model)).run(case.inputs)
    except HalError as error:
        message = f"the execution gave {error.status.name} ({error})"
        return Result(test, Outcome.FAILED, message, kind=Kind.STATUS, case=case)
    if fault := mismatch(case, outputs):
        return Result(test, Outcome.FAILED, fault, kind=Kind.WRONG, case=case, outputs=outputs)
    return Result(test, Outcome.PASSED)


def verdict_on(fault: Fault) -> Verdict:
    driver, runs = Mutant(fault.name), _runs_with(fault.operation)
    results = [
        result_of(driver, test, cast(Case, case_of(test)))
        if any(fault.applies(use.facts) for use in uses)
        else Result(test, Outcome.PASSED)
        for test, uses in runs
    ]
    targets = list({test.target for test, _ in runs})
    trials = Trials(
        lambda case, *way: result_of(driver, runs[0][0], case), targets, 10 * DEFAULT_SECONDS
    )
    match findings := findings_of(results, trials):
        case []:
            return Verdict("no test fails")
        case [finding]:
            return Verdict(_flaw(fault, finding), findings)
    return Verdict("several causes", findings)


def _flaw(fault: Fault, finding: Finding) -> str:
    """Compares the stated condition with the true one, on uses that diagnosis has not seen.

    It must hold wherever the fault shows, and nowhere that the true condition does not.
    """
    terms = [term for term in finding.condition if isinstance(term, Term)]
    if list(finding.operations) != [fault.operation] or len(terms) < len(finding.condition):
        return "another form"
    for use, features in (*_any_uses(fault.operation), *_uses_near(fault)):
        is_stated = all(term.holds(features) for term in terms)
        if is_stated and not fault.applies(use.facts):
            return "too wide"
        if not is_stated and is_wrong(fault, use):
            return "too narrow"
    return ""


def _with_features(use: Use) -> tuple[Use, Features]:
    return use, features_of(use.node, use.tensors, use.relaxed)


@functools.lru_cache(1)
def _any_uses(operation: str) -> list[tuple[Use, Features]]:
    op, dice = DEFINITIONS[OperationType[operation]], Dice(f"uses of {operation}")
    return [_with_features(any_use(op, dice)) for _ in range(_ANY_USES)]


def _uses_near(fault: Fault) -> Iterator[tuple[Use, Features]]:
    """Yields uses that have the condition's property values: all of them, or all but one."""
    op, dice = DEFINITIONS[OperationType[fault.operation]], Dice(fault.name)
    values = {term.fact: term.value for term in fault.condition if not term.is_raw}
    for free, _ in itertools.product([None, *values], range(_USES_FOR_A_TERM)):
        wanted = {name: value for name, value in values.items() if name != free}
        if wanted and (use := use_with(op, wanted, dice)):
            yield _with_features(use)


@functools.cache
def _tests() -> dict[str, list[Test]]:
    """Returns a test of each case, for each operation in it. Only rows are left to generate."""
    found: dict[str, list[Test]] = {}
    untimed = (test for test in default_tests() if "-timed" not in test.name)
    for test in {(each.suite, each.case_name): each for each in untimed}.values():
        if row := row_of(test):
            found.setdefault(row.op.name, []).append(test)
        elif not re.search(_COSTLY, str(test.case_name)) and (case := case_of(test)):
            is_cheap = len(case.model.operations) <= _MOST_OPERATIONS and not (
                case.expect_failure or case.model.referenced
            )
            for name in contents_of(case).operations if is_cheap else ():
                found.setdefault(name, []).append(replace(test, case=case))
    return found


@functools.lru_cache(1)
def _runs_with(operation: str) -> list[tuple[Test, Sequence[Use]]]:
    def uses(test: Test) -> Sequence[Use]:
        case, row = test.case, row_of(test)
        model, inputs = (case.model, case.inputs) if case else model_of(cast(Row, row), 0)
        return watch(validate_model(model), inputs, [operation])[1]

    return [(test, uses(test)) for test in _tests()[operation]]


@click.command()
@click.option("--count", default=200, show_default=True, help="How many faults to derive.")
@click.option("--seed", default=0, help="The seed from which they are drawn.")
@click.option("--least", default=90.0, show_default=True, help="The percentage that must be right.")
@click.argument("names", nargs=-1)
def command(count: int, seed: int, least: float, names: Sequence[str]) -> None:
    """Diagnose derived faults, or those of these NAMES, and print what was said of each."""
    threadpool_limits(1, "blas")
    faults = dict.fromkeys(map(Fault.named, names), "named") or derived_faults(count, seed)
    right, flaws = Counter[str](), Counter[str]()
    for fault in sorted(faults, key=lambda fault: fault.operation):
        with np.errstate(all="ignore"):
            flaw, findings = verdict_on(fault)
        right[faults[fault]] += not flaw
        flaws[flaw or "right"] += 1
        click.echo(f"{flaw or 'right'}: {fault.name}")
        for each in findings:
            click.echo(f"    {each.subject}: {each.statement}. {each.pattern}")
    for kind, total in Counter(faults.values()).items():
        click.echo(f"{kind}: {right[kind]} of {total}")
    click.echo(", ".join(f"{number} {flaw}" for flaw, number in flaws.most_common()))
    if 100 * right.total() < least * len(faults):
        raise click.ClickException(f"fewer than {least:g}% got one cause with the true condition")


if __name__ == "__main__":
    command()
