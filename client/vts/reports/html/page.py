"""The page, and its sections about the whole run."""

import base64
import hashlib
from collections import Counter
from pathlib import Path

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Run, count
from nnhal.client.vts.reports.html.causes import causes_section
from nnhal.client.vts.reports.html.markup import counted, folded, row
from nnhal.client.vts.reports.html.matrix import matrix_section
from nnhal.client.vts.reports.html.properties import properties_section
from nnhal.client.vts.reports.html.tests import failures_section, warnings_section
from nnhal.common.support.about import software_version
from nnhal.common.support.console import html_text

_ASSETS = Path(__file__).parent
_REASONS_SHOWN = 1000


def html_of(run: Run) -> str:
    style, script = ((_ASSETS / name).read_text() for name in ("report.css", "report.js"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    verdict = "passed" if run.passed else "failed"
    totals = ", ".join(f"{number:,} {name}" for name, number in count(run.results).items())
    totals += f"; {counted(run.warning_count, 'warning')}"
    return f"""<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{digest}'">
<title>hal-vts: {html_text(run.device)} {verdict}</title>
<style>{style}</style>
<noscript><style>.tests .lines {{ display: block; }}</style></noscript>
<h1><span class="verdict {verdict}">{verdict}</span> {html_text(run.device)}</h1>
<p class="note">{totals} &middot; {html_text(run.address)} &middot; {run.seconds:.0f} s
  &middot; hal-vts {html_text(software_version())}</p>
{"".join(f'<p class="problem">{html_text(problem)}</p>' for problem in run.problems)}
{"".join(f'<p class="note">{html_text(note)}</p>' for note in run.notes)}
{causes_section(run.causes)}{_changes(run)}{_targets(run)}
{failures_section(run)}{warnings_section(run)}{matrix_section(run)}
{properties_section(run)}{_declined(run)}
<script>{script}</script>
</html>
"""


def _targets(run: Run) -> str:
    rows = [row(f"<th>{name}</th>" for name in ("target", *Outcome))]
    for target, counts in run.by_target().items():
        cells = (f'<td class="{name if n else "zero"}">{n:,}</td>' for name, n in counts.items())
        rows.append(row([f"<th>{target}</th>", *cells]))
    return f'<h2>Totals</h2>\n<table class="targets">{"".join(rows)}</table>\n'


def _changes(run: Run) -> str:
    if not run.changes:
        return ""
    lists = {
        "Newly failed": run.changes.newly_failed,
        "Newly declined": run.changes.newly_declined,
        "Newly warned": run.changes.newly_warned,
    }
    return "<h2>Since the baseline</h2>\n" + "".join(
        folded(f"{title}: {len(ids):,}", "<pre>" + "\n".join(map(html_text, ids)) + "</pre>")
        for title, ids in lists.items()
    )


def _declined(run: Run) -> str:
    reasons = Counter(r.message for r in run.results if r.outcome is Outcome.UNSUPPORTED)
    if not reasons:
        return ""
    shown = reasons.most_common(_REASONS_SHOWN)
    rows = "".join(row([f"<td>{n:,}</td><td>{html_text(why)}</td>"]) for why, n in shown)
    summary = counted(len(reasons), "reason")
    summary += f", of which the commonest {len(shown):,}" * (len(shown) < len(reasons))
    return "<h2>Unsupported</h2>" + folded(summary, f'<table class="reasons">{rows}</table>')
