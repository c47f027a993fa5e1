"""Drivers with faults of a test's choosing, and diagnosis of them in this process."""

import functools
import re

import numpy as np

from nnhal.client.vts.diagnosis import Trials, findings_of
from nnhal.client.vts.harness.contents import case_of
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.common import OperationType
from nnhal.common.runtime import GraphRunner
from nnhal.server import ReferenceDriver
from tests.client.vts.unruly import Unruly
from tools.mutants import Fault
from tools.mutants.causes import result_of
from tools.mutants.driver import _Compiler
from tools.mutants.measure import default_tests


class Flawed(ReferenceDriver):
    """`change` gets each use of `operations`, and returns its output, or None for the right one."""

    def __init__(self, change, operations=tuple(OperationType.__members__)):
        self._change, self._operations = change, operations

    def prepare(self, model):
        def change(use):
            values = self._change(use)
            return use.output.data if values is None else values.astype(use.output.dtype)

        return GraphRunner(model, _Compiler(model.relaxed, self._operations, change))


def with_faults(*names):
    faults = list(map(Fault.named, names))

    def change(use):
        met = (f for f in faults if f.operation == use.operation and f.applies(use.facts))
        return next((use.spoiled(fault.effect) for fault in met), None)

    return Flawed(change, [fault.operation for fault in faults])


class FourFaults(Unruly, Flawed):
    """Above rank 1 it crashes on FLOOR, hangs on RELU1 and flakes on RELU6. A pool is wrong."""

    def __init__(self):
        Flawed.__init__(self, self._pool, ["MAX_POOL_2D"])
        self.__dict__ = vars(Unruly(crash="FLOOR", hang="RELU1", flake="RELU6")) | vars(self)

    @staticmethod
    def _pool(use):
        facts = use.facts
        if facts["stride"] == 2 and facts["padding"] == "SAME" and facts["width"] % 2 == 0:
            return use.spoiled("last-column")
        return None


@functools.cache
def _tests():
    tests = [test for test in default_tests() if test.suite != "execute" or test.name == "sync"]
    return [test for test in tests if not (test.case and test.case.expect_failure)]


def results_on(driver, pattern):
    """Runs the tests whose id matches."""
    tests = [test for test in _tests() if re.search(pattern, test.id)]
    return [result_of(driver, test, case_of(test)) for test in tests]


def diagnose(driver, pattern, seconds=1e6, tried=None):
    """Returns the findings, most tests first, once it is sure that each failure is in just one."""
    results = results_on(driver, pattern)

    def try_case(case, interface, mode):
        if tried is not None:
            tried.append(case)
        return result_of(driver, results[0].test, case)

    targets = list({test.target for test in _tests()})
    with np.errstate(all="ignore"):
        findings = findings_of(results, Trials(try_case, targets, seconds))
    failed = sorted(result.test.id for result in results if result.outcome is Outcome.FAILED)
    assert sorted(f.result.test.id for each in findings for f in each.failures) == failed
    return sorted(findings, key=lambda finding: -len(finding.failures))


def sentence(finding):
    return f"{finding.subject}: {finding.statement}. {finding.pattern}".strip()
