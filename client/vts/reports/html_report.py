"""The HTML report: one page that needs no other file and no network."""

import base64
import hashlib
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result, Run, count
from nnhal.client.vts.reports.coverage import COLUMN_ORDER, Cell, coverage, worst
from nnhal.common.support.about import software_version
from nnhal.common.support.console import html_text

_ASSETS = Path(__file__).parent
_MARKS = {
    Outcome.PASSED: "&#10003;",
    Outcome.FAILED: "&#10007;",
    Outcome.UNSUPPORTED: "&ndash;",
    Outcome.SKIPPED: "&middot;",
}


def html_of(run: Run) -> str:
    style, script = ((_ASSETS / name).read_text() for name in ("report.css", "report.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    verdict = "passed" if run.passed else "failed"
    totals = ", ".join(f"{number:,} {name}" for name, number in count(run.results).items())
    totals += f"; {run.warning_count:,} warning{'s' * (run.warning_count != 1)}"
    failures = [result for result in run.results if result.outcome is Outcome.FAILED]
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>hal-vts: {html_text(run.device)} {verdict}</title>
<style>{style}</style>
<h1><span class="verdict {verdict}">{verdict}</span> {html_text(run.device)}</h1>
<p class="note">{totals} &middot; {html_text(run.address)} &middot; {run.seconds:.0f} s
  &middot; hal-vts {html_text(software_version())}</p>
{"".join(f'<p class="problem">{html_text(problem)}</p>' for problem in run.problems)}
{"".join(f'<p class="note">{html_text(note)}</p>' for note in run.notes)}
{_targets(run)}{_changes(run)}{_failures(run, failures)}{_warnings(run)}
{_matrix(run)}{_declined(run)}
<script>{script}</script>
</html>
"""


def _row(cells: Iterable[str]) -> str:
    return f"<tr>{''.join(cells)}</tr>\n"


def _targets(run: Run) -> str:
    rows = [_row(f"<th>{name}</th>" for name in ("target", *Outcome))]
    for target, counts in run.by_target().items():
        cells = (f'<td class="{name if n else "zero"}">{n:,}</td>' for name, n in counts.items())
        rows.append(_row([f"<th>{target}</th>", *cells]))
    return f'<table class="targets">{"".join(rows)}</table>\n'


def _changes(run: Run) -> str:
    if not run.changes:
        return ""
    lists = {
        "Newly failed": run.changes.newly_failed,
        "Newly declined": run.changes.newly_declined,
        "Newly warned": run.changes.newly_warned,
    }
    return "<h2>Since the baseline</h2>\n" + "".join(
        f"<details><summary>{title}: {len(ids):,}</summary>"
        f"<pre>{'<br>'.join(map(html_text, ids))}</pre></details>\n"
        for title, ids in lists.items()
    )


def _failures(run: Run, failures: Sequence[Result]) -> str:
    if not failures:
        return ""
    suites = dict.fromkeys(result.test.suite for result in failures)
    items = []
    for result in failures:
        case = result.test.case
        operations = dict.fromkeys(o.type.name for o in case.model.operations) if case else {}
        tags = " ".join([*(["known"] if result.known else []), *operations])
        items.append(
            f'<li data-suite="{result.test.suite}"><b>{html_text(result.test.id)}</b> '
            f'<span class="note">{html_text(tags)}</span><div>{html_text(result.explanation)}</div>'
            f"<code>{html_text(run.rerun(result))}</code></li>\n"
        )
    return f"""<h2>Failures</h2>
<p><input id="filter" type="search" placeholder="Filter by test, operation or message"
  aria-label="Filter failures">
<select id="suite" aria-label="Suite"><option value="">all suites</option>
{"".join(f"<option>{suite}</option>" for suite in suites)}</select>
<span id="shown" class="note"></span></p>
<ul id="failures">{"".join(items)}</ul>
"""


def _warnings(run: Run) -> str:
    items = "".join(
        f"<li><b>{html_text(result.test.id)}</b><div>{html_text(warning)}</div></li>\n"
        for result in run.results
        for warning in result.warnings
    )
    if not items:
        return ""
    return f"""<h2>Warnings</h2>
<p class="note">The HAL allows these. They fail a test only with --strict.</p>
<ul id="warnings">{items}</ul>
"""


def _matrix(run: Run) -> str:
    cells = coverage(run.results)
    if not cells:
        return ""
    columns = sorted(
        {(cell.interface, cell.type) for cell in cells},
        key=lambda column: (column[0], COLUMN_ORDER.index(column[1])),
    )
    groups = itertools.groupby(columns, key=lambda column: column[0])
    versions = (f'<th colspan="{len(list(group))}">HAL {v}</th>' for v, group in groups)
    head = _row(['<th rowspan="2">operation</th>', *versions])
    head += _row(f"<th>{label}</th>" for _, label in columns)
    rows = (
        _row([f"<th>{html_text(name)}</th>", *(_cell(cells.get(Cell(name, *c))) for c in columns)])
        for name in sorted({cell.operation for cell in cells})
    )
    legend = " ".join(f'<span class="{o}">{mark} {o}</span>' for o, mark in _MARKS.items())
    return f"""<h2>Coverage</h2>
<p class="note">Cases passed, of those run through each interface. A blank has no case. {legend}</p>
<table class="matrix"><thead>{head}</thead><tbody>{"".join(rows)}</tbody></table>
"""


def _cell(counts: Counter[Outcome] | None) -> str:
    if not counts:
        return "<td></td>"
    outcome, passed, total = worst(counts), counts[Outcome.PASSED], counts.total()
    title = ", ".join(f"{number} {name}" for name, number in counts.items())
    figure = total if passed == total else f"{passed}/{total}"
    return f'<td class="{outcome}" title="{title}">{_MARKS[outcome]} {figure}</td>'


def _declined(run: Run) -> str:
    reasons = Counter(r.message for r in run.results if r.outcome is Outcome.UNSUPPORTED)
    if not reasons:
        return ""
    rows = (_row([f"<td>{n:,}</td><td>{html_text(why)}</td>"]) for why, n in reasons.most_common())
    return (
        f"<h2>Unsupported</h2><details><summary>{len(reasons):,} reasons</summary>"
        f'<table class="reasons">{"".join(rows)}</table></details>\n'
    )
