"""The table of the property values that the sweep ran on a device, and that it declined."""

from collections import defaultdict

from nnhal.client.vts.harness.results import Run
from nnhal.client.vts.reports.html.markup import counted, folded, row
from nnhal.client.vts.sweep import coverage_line, coverage_of, in_words
from nnhal.client.vts.sweep.coverage import Coverage
from nnhal.common.support.console import html_text


def properties_section(run: Run) -> str:
    if not (coverage := coverage_of(run.results)):
        return ""
    line = coverage_line(coverage)
    declined = ", ".join(name for name, each in coverage.items() if not each.ran)
    return f"""<h2>Property values</h2>
<p class="note">{line.capitalize()}. <span class="tag passed">ran</span>
<span class="tag unsupported">declined</span></p>
<div class="properties">{"".join(_operation(*item) for item in coverage.items() if item[1].ran)}
{folded("Declined in every case", f"<p>{declined}</p>") if declined else ""}</div>
"""


def _operation(name: str, coverage: Coverage) -> str:
    tags = defaultdict[str, str](str)
    counts = []
    for style, found in (("passed", coverage.ran), ("unsupported", coverage.declined)):
        counts.append(sum(map(len, found.values())))
        for each, values in found.items():
            tags[each] += "".join(
                f'<span class="tag {style}">{html_text(v)}</span> ' for v in values
            )
    body = "".join(row([f"<th>{html_text(each)}</th><td>{tags[each]}</td>"]) for each in tags)
    body = f"<table>{body}</table>"
    if gaps := [" and ".join(in_words(*choice) for choice in pair) for pair in coverage.gaps]:
        summary = f"{counted(len(gaps), 'declined pair')} of values that each ran"
        body += folded(summary, "<pre>" + "\n".join(map(html_text, gaps)) + "</pre>")
    pairs = coverage.pairs_ran + coverage.pairs_declined
    ran = f"{counts[0]} of {sum(counts)} values, {coverage.pairs_ran:,} of {pairs:,} pairs"
    return folded(f'{name} <span class="note">{ran}</span>', body)
