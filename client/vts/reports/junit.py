"""The JUnit XML report."""

import itertools
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from nnhal.client.vts.harness.cause import Cause
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result, Run
from nnhal.common.support.console import printable

# Each attribute of a suite, and the tag that it counts.
_COUNTED = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


def junit_of(run: Run) -> bytes:
    """Returns the XML. JUnit lacks "unsupported" and "known failure", so they become skips."""
    root = Element("testsuites", name="hal-vts", time=f"{run.seconds:.3f}")
    causes = {test: cause for cause in run.causes for test in cause.tests}
    if run.causes:
        _add_causes(root, run.causes)
    for (target, name), group in itertools.groupby(
        run.results, key=lambda result: (result.test.target, result.test.suite)
    ):
        suite = SubElement(root, "testsuite", name=f"{target}: {name}")
        results = list(group)
        warnings = str(sum(len(result.warnings) for result in results))
        SubElement(SubElement(suite, "properties"), "property", name="warnings", value=warnings)
        for result in results:
            _add_case(suite, run, result, causes.get(result.test.id))
    if run.problems:  # So that a viewer of this file alone does not show green.
        suite = SubElement(root, "testsuite", name="run")
        for number, problem in enumerate(run.problems):
            case = SubElement(suite, "testcase", classname="run", name=f"problem {number + 1}")
            SubElement(case, "failure", message=printable(problem))
    for element in [root, *root]:
        for attribute, tag in _COUNTED.items():
            element.set(attribute, str(sum(1 for _ in element.iter(tag))))
    indent(root)
    return bytes(tostring(root, encoding="utf-8", xml_declaration=True)) + b"\n"


def _add_causes(root: Element, causes: Sequence[Cause]) -> None:
    """Adds a suite without test cases, so that each failure is still counted once."""
    suite = SubElement(root, "testsuite", name="causes")
    properties, lines = SubElement(suite, "properties"), []
    for number, cause in enumerate(causes, 1):
        first, *rest = map(printable, cause.lines())
        SubElement(properties, "property", name=f"cause {number}", value=first)
        lines += [f"{number}. {first}", *(f"   {line}" for line in rest)]
    SubElement(suite, "system-out").text = "\n".join(lines)


def _add_case(suite: Element, run: Run, result: Result, cause: Cause | None) -> None:
    test, message = result.test, printable(result.explanation)
    case = SubElement(
        suite,
        "testcase",
        classname=f"{test.target.interface.name.lower()}.{test.suite}",
        name=printable(test.id),
        time=f"{result.seconds:.4f}",
    )
    if result.fails_run:
        rerun = printable(run.rerun(result))
        failure = SubElement(case, "failure", message=message, type=str(result.basis))
        lead = f"cause: {printable(cause.summary)}\n" if cause else ""
        failure.text = f"{lead}{message}\nrerun: {rerun}"
    elif result.outcome is not Outcome.PASSED:
        kind = "known failure" if result.known else result.outcome.value
        SubElement(case, "skipped", message=f"{kind}: {message}")
    if result.warnings:
        lines = (f"warning: {printable(warning)}" for warning in result.warnings)
        SubElement(case, "system-out").text = "\n".join(lines)
