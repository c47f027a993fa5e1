"""The matrix of what a device runs, by operation, type and interface."""

import itertools
from collections import Counter
from collections.abc import Collection

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Run
from nnhal.client.vts.reports.coverage import COLUMN_ORDER, Cell, coverage, worst
from nnhal.client.vts.reports.html.markup import counted, folded, row
from nnhal.common.support.console import html_text

_MARKS = {
    Outcome.PASSED: "&#10003;",
    Outcome.FAILED: "&#10007;",
    Outcome.UNSUPPORTED: "&ndash;",
    Outcome.SKIPPED: "&middot;",
}


def matrix_section(run: Run) -> str:
    cells = coverage(run.results)
    if not cells:
        return ""
    taken = {c.operation for c, counts in cells.items() if set(counts) != {Outcome.UNSUPPORTED}}
    declined = {cell.operation for cell in cells} - taken
    legend = " ".join(f'<span class="tag {o}">{mark} {o}</span>' for o, mark in _MARKS.items())
    others = f"{counted(len(declined), 'operation')} that the device declines in every case"
    return f"""<h2>What the device runs</h2>
<p class="note">Cases passed, of those run through each interface. A blank has no case. {legend}</p>
{_table(cells, taken) if taken else ""}{folded(others, _table(cells, declined)) if declined else ""}
"""


def _table(cells: dict[Cell, Counter[Outcome]], operations: Collection[str]) -> str:
    columns = sorted(
        {(cell.interface, cell.type) for cell in cells if cell.operation in operations},
        key=lambda column: (column[0], COLUMN_ORDER.index(column[1])),
    )
    groups = itertools.groupby(columns, key=lambda column: column[0])
    versions = (f'<th colspan="{len(list(group))}">HAL {v}</th>' for v, group in groups)
    head = row(['<th rowspan="2">operation</th>', *versions])
    head += row(f"<th>{label}</th>" for _, label in columns)
    rows = (
        row([f"<th>{html_text(name)}</th>", *(_cell(cells.get(Cell(name, *c))) for c in columns)])
        for name in sorted(operations)
    )
    return f'<table class="matrix"><thead>{head}</thead><tbody>{"".join(rows)}</tbody></table>\n'


def _cell(counts: Counter[Outcome] | None) -> str:
    if not counts:
        return "<td></td>"
    outcome, passed, total = worst(counts), counts[Outcome.PASSED], counts.total()
    title = ", ".join(f"{number} {name}" for name, number in counts.items())
    figure = total if passed == total else f"{passed}/{total}"
    return f'<td class="{outcome}" title="{title}">{_MARKS[outcome]} {figure}</td>'
