"""Finds which faults a list of tests would catch, without a server and in one pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.plan import Selection, all_tests
from nnhal.client.vts.sweep import row_of
from nnhal.common.validation.models import validate_model
from nnhal.server.versions import installed_versions, versions_up_to
from tools.mutants.driver import Mutant, watch
from tools.mutants.fault import Fault

# Their tests compare every output. Leaving the others out can only lower the share.
_SUITES = ("sweep", "execute", "random")


@dataclass
class Finding:
    """How many cases met a fault's condition, up to the first test that fails on it, if any."""

    reached: int = 0
    caught_by: str | None = None


def default_tests() -> list[Test]:
    """Returns the default run's tests of values, for a device of the newest version."""
    newest = max(installed_versions())
    targets = [Target(newest, cases) for cases in versions_up_to(newest)]
    return all_tests(Selection(suites=_SUITES), targets, Corpus((), False))


def judge(faults: Iterable[Fault], tests: Sequence[Test]) -> dict[Fault, Finding]:
    """Runs each faulty driver on the cases that meet its condition, until one of them fails."""
    findings = {fault: Finding() for fault in faults}
    pending = defaultdict[str, list[Fault]](list)
    for fault in findings:
        pending[fault.operation].append(fault)
    for test, case in _cases(tests, pending):
        if case.expect_failure:
            continue
        model = validate_model(case.model)
        outputs, uses = watch(model, case.inputs, [name for name in pending if pending[name]])
        if failure := mismatch(case, outputs):
            raise AssertionError(f"{test.id} fails without any fault: {failure}")
        met = {f for use in uses for f in pending[use.operation] if f.applies(use.facts)}
        for fault in met:
            findings[fault].reached += 1
            if mismatch(case, Mutant(fault.name).prepare(model).run(case.inputs)):
                findings[fault].caught_by = test.id
                pending[fault.operation].remove(fault)
    return findings


def _cases(tests: Sequence[Test], pending: dict[str, list[Fault]]) -> Iterator[tuple[Test, Case]]:
    """Yields each case once, unless it is known to lack the operations that have faults pending."""
    seen = set()
    chosen = [test for test in tests if test.suite in _SUITES]
    for test in sorted(chosen, key=lambda test: _SUITES.index(test.suite)):
        if (test.suite, test.case_name) in seen or not any(pending.values()):
            continue
        seen.add((test.suite, test.case_name))
        if (row := row_of(test)) and not pending.get(row.op.name):
            continue
        if case := test.case or (test.generate and test.generate()):
            yield test, case
