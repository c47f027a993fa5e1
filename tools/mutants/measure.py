"""Finds which faults a list of tests would catch, without a server and in one pass."""

import json
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from nnhal.client.cases import Case
from nnhal.client.cases.compare import mismatch
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.contents import case_of
from nnhal.client.vts.harness.endpoint import Access
from nnhal.client.vts.harness.plan import Selection
from nnhal.client.vts.harness.session import Session
from nnhal.client.vts.quick import quick_tests
from nnhal.client.vts.sweep import row_of
from nnhal.common import Executable
from nnhal.common.model.errors import HalError
from nnhal.common.validation.models import validate_model
from nnhal.server import Server
from nnhal.server.versions import installed_versions
from tools.mutants.driver import Mutant, watch
from tools.mutants.fault import Fault

# Their tests compare every output. Leaving the others out can only lower the share.
_SUITES = ("sweep", "execute", "random")


@dataclass
class Finding:
    """How many cases met a fault's condition, up to the first test that fails on it, if any."""

    reached: int = 0
    caught_by: Test | None = None


def default_tests(quick: bool = False) -> list[Test]:
    """Returns the tests that hal-vts runs by default, or with --quick, on the newest device."""
    with Server(version=max(installed_versions())) as server:
        selection = Selection(thin=quick_tests if quick else None)
        with Session(selection, Access(server.address)) as session:
            return [test for test in session.tests if test.suite in _SUITES]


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
            if _fails(Mutant(fault.name).prepare(model), case):
                findings[fault].caught_by = test
                pending[fault.operation].remove(fault)
    return findings


def _fails(executable: Executable, case: Case) -> bool:
    try:
        return bool(mismatch(case, executable.run(case.inputs)))
    except HalError:  # A wrong value can make an index invalid, or a loop endless.
        return True


def _cases(tests: Sequence[Test], pending: dict[str, list[Fault]]) -> Iterator[tuple[Test, Case]]:
    """Yields each case once, unless it is known to lack the operations that have faults pending."""
    seen = set()
    for test in sorted(tests, key=lambda test: _SUITES.index(test.suite)):
        if (test.suite, test.case_name) in seen or not any(pending.values()):
            continue
        seen.add((test.suite, test.case_name))
        if (row := row_of(test)) and not pending.get(row.op.name):
            continue
        if case := case_of(test):
            yield test, case


def fails_over_the_wire(fault: Fault, test: Test) -> bool:
    """Returns whether hal-vts itself fails `test` on a server with the fault."""
    flags = ["--driver", "tools.mutants:Mutant", "--driver-option", f"fault={fault.name}"]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [Path(sys.executable).with_name("hal-vts"), *flags, "--json", report]
        command += ["--version", str(test.target.interface), "--compat", str(test.target.cases)]
        command += ["--suite", test.suite, "--only", f"^{re.escape(test.id)}$"]
        command += ["--save-failures", folder, "--retries", "0", "--no-diagnose"]
        subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.DEVNULL)
        (result,) = json.loads(report.read_text())["results"]
    return result["outcome"] == "failed"
