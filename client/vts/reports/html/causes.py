"""The causes of a run's failures, each with a picture of where its error lies."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from nnhal.client.vts.harness.cause import Cause, ErrorMap
from nnhal.client.vts.reports.html.markup import counted
from nnhal.common.support.console import html_text

_WIDTH, _HEIGHT, _LARGEST_CELL = 192, 128, 16  # In pixels.
_SMALLEST_CELL_WITH_LINES = 6


def causes_section(causes: Sequence[Cause]) -> str:
    if not causes:
        return ""
    items = "".join(_cause(number, cause) for number, cause in enumerate(causes, 1))
    return f'<h2>{counted(len(causes), "cause")}</h2>\n<ol class="causes">{items}</ol>\n'


def _cause(number: int, cause: Cause) -> str:
    tags = [cause.kind, *(["known"] if cause.known else [])]
    message = "\n".join(map(html_text, cause.message.splitlines()))
    return f"""<li class="{"known" if cause.known else "new"}"><div>
<h3>{number}. {html_text(cause.summary)}</h3>
<p>{"".join(f'<span class="tag failed">{tag}</span> ' for tag in tags)}
{"".join(f'<span class="tag">{html_text(clause)}</span> ' for clause in cause.condition)}
<button data-cause="{number}">{counted(len(cause.tests), "test")}</button></p>
{f"<p>{html_text(' '.join(cause.details))}</p>" if cause.details else ""}
<pre>{message}</pre>
<code>{html_text(cause.rerun)}</code>
</div>{_picture(cause.error_map) if cause.error_map else ""}</li>
"""


def _picture(errors: ErrorMap) -> str:
    """Draws a cell in red if it has wrong values, and the stronger the more of them are wrong."""
    rows, columns = len(errors.cells), len(errors.cells[0])
    wide, high = min(_WIDTH / columns, _LARGEST_CELL), min(_HEIGHT / rows, _LARGEST_CELL)
    paths: dict[int, str] = defaultdict(str)
    for y, cells in enumerate(errors.cells):
        x = 0
        for quarter, run in itertools.groupby(-(-percent // 25) for percent in cells):
            length = len(list(run))
            if quarter:
                paths[quarter] += f"M{x} {y}h{length}v1h-{length}z"
            x += length
    shapes = [f'<path opacity="{0.2 + n / 5:.1f}" d="{path}"/>' for n, path in paths.items()]
    if min(wide, high) >= _SMALLEST_CELL_WITH_LINES:
        lines = [f"M{x} 0v{rows}" for x in range(1, columns)]
        lines += [f"M0 {y}h{columns}" for y in range(1, rows)]
        shapes.append(f'<path class="lines" d="{"".join(lines)}"/>')
    down, across = (
        f"{html_text(axis.name)} ({axis.extent:,})" for axis in (errors.rows, errors.columns)
    )
    return f"""<figure><svg role="img" aria-label="Where the output is wrong"
 width="{columns * wide:.0f}" height="{rows * high:.0f}" viewBox="0 0 {columns} {rows}"
 preserveAspectRatio="none">{"".join(shapes)}</svg>
<figcaption>Wrong values in {list(errors.shape)}<br>&darr; {down} &emsp; &rarr; {across}
</figcaption></figure>"""
