"""The lists of failures and warnings, which can have a hundred thousand entries.

A list is hidden text with a line for each entry. The page's script filters the lines and shows a
few at a time, so the browser never lays out the rest.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result, Run
from nnhal.common.support.console import html_text


class _Entry(NamedTuple):
    """The fields of a line, in the order in which report.js reads them."""

    id: str
    tags: str
    message: str
    rerun_options: str
    suite: str
    cause: int | str


def failures_section(run: Run) -> str:
    numbers = {id: n for n, cause in enumerate(run.causes, 1) for id in cause.tests}
    entries = [
        _entry(run, result, result.explanation, numbers.get(result.test.id, ""))
        for result in run.results
        if result.outcome is Outcome.FAILED
    ]
    causes = _choice("cause", ((n, f"cause {n}") for n in range(1, len(run.causes) + 1)))
    return _section(run, "failures", "<h2>Failed tests</h2>", entries, causes)


def warnings_section(run: Run) -> str:
    entries = [_entry(run, result, text) for result in run.results for text in result.warnings]
    heading = """<h2>Warnings</h2>
<p class="note">The HAL allows these. They fail a test only with --strict.</p>"""
    return _section(run, "warnings", heading, entries)


def _entry(run: Run, result: Result, message: str, cause: int | str = "") -> _Entry:
    test = result.test
    operations = dict.fromkeys(o.type.name for o in test.case.model.operations) if test.case else {}
    tags = [*(["known"] if result.known else []), *(["flaky"] if result.rate else []), *operations]
    options = run.rerun(result).removeprefix(run.rerun_command)
    return _Entry(test.id, " ".join(tags), message, options, test.suite, cause)


def _section(run: Run, name: str, heading: str, entries: Sequence[_Entry], more: str = "") -> str:
    if not entries:
        return ""
    suites = _choice("suite", ((s, s) for s in dict.fromkeys(entry.suite for entry in entries)))
    # html_text escapes any tab or line break within a field.
    lines = "\n".join("\t".join(map(html_text, entry)) for entry in entries)
    return f"""<section id="{name}" class="tests" data-command="{html_text(run.rerun_command)}">
{heading}
<p><input type="search" placeholder="Filter by test, operation or message"
 aria-label="Filter {name}"> {suites} {more} <span class="note shown"></span></p>
<ul></ul><button class="more" hidden>Show more</button>
<pre class="lines">{lines}</pre></section>
"""


def _choice(name: str, options: Iterable[tuple[object, str]]) -> str:
    options = [("", f"any {name}"), *options]
    tags = "".join(f'<option value="{value}">{label}</option>' for value, label in options)
    return f'<select name="{name}" aria-label="{name}">{tags}</select>'
