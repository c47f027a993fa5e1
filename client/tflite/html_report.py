"""The page that `parity --html` writes. It stands alone: no script, font or image is fetched."""

import math
from collections.abc import Iterable, Iterator, Sequence

from nnhal.client.delegate.parity_report import Check, ParityReport
from nnhal.client.tflite import text_report as text
from nnhal.common.support.console import html_text

_WIDTH, _LEFT, _TOP, _BOTTOM, _HEIGHT = 960, 64, 12, 270, 310
# The plot's range, in powers of ten of an operation's bound.
_LOWEST, _HIGHEST = -3, 3
_STYLE = """
:root { color-scheme: light dark; --good: #2f7ab8; --bad: #d1342b; --drift: #c77d00; }
body { font: 15px/1.45 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: anywhere; }
h1 { font-size: 1.4rem; } h2 { font-size: 1.1rem; margin-top: 2rem; }
.verdict { padding: .6rem .8rem; border-left: 5px solid var(--good); background: #8881; }
.verdict.failed { border-color: var(--bad); }
table { border-collapse: collapse; width: 100%; font-size: 14px; }
th, td { text-align: left; vertical-align: top; padding: .25rem .6rem;
  border-bottom: 1px solid #8884; }
th, td:not(:last-child) { white-space: nowrap; } .wide { overflow-x: auto; }
tr.failed { color: var(--bad); } tr:target { background: #8883; }
svg { width: 100%; height: auto; } svg text { fill: currentColor; font-size: 12px; }
rect.passed { fill: var(--good); } rect.failed { fill: var(--bad); } rect.skipped { fill: #888; }
circle { fill: var(--drift); } line { stroke: #8884; } line.bound { stroke: currentColor; }
"""


def parity_html(report: ParityReport) -> str:
    title = html_text(f"Parity of {report.plan.model.name}")
    facts = list(text.plan_summary(report.plan))
    if report.kernels:
        facts += [text.oracle_line(report), text.non_finite_line(report)]
    verdict = "passed" if report.passed else "failed"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{title}</title><style>{_STYLE}</style><h1>{title}</h1>",
        f'<p class="verdict {verdict}">{html_text(text.verdict_line(report))}</p>',
        _list(facts),
    ]
    if report.warnings:
        parts += ["<h2>Warnings</h2>", _list(report.warnings)]
    if report.operations:
        partitions = [
            (number, text.spans(op.index for op in check.operators), check)
            for number, check in enumerate(report.partitions)
        ]
        outputs = _list(map(text.output_line, report.outputs))
        parts += [
            "<h2>Error by layer</h2><p>Each bar is the largest error of one operation on LiteRT's "
            "own inputs, as a multiple of its bound: above the line, it is wrong. Each dot is its "
            "error on what the device computed since the partition began, as a multiple of the "
            "tolerance, which is not judged.</p>",
            *_plot(report.operations, report.plan.operations),
            "<h2>Partitions</h2>",
            *_table(("partition", "operations"), "partition", partitions),
            "<h2>Outputs of the whole model</h2>",
            outputs if report.outputs else html_text(report.error),
            "<h2>Operations</h2>",
            *_table(("index", "operation"), "op", [(c.index, c.op, c) for c in report.operations]),
        ]
    if report.plan.fallbacks:
        parts += ["<h2>Fallbacks</h2>", _list(text.fallback_lines(report.plan.fallbacks))]
    return "\n".join([*parts, "</html>\n"])


def _list(lines: Iterable[str]) -> str:
    return "<ul>" + "".join(f"<li>{html_text(line)}</li>" for line in lines) + "</ul>"


def _table(
    heading: Sequence[str], anchor: str, rows: Iterable[tuple[int, str, Check]]
) -> Iterator[str]:
    titles = "".join(f"<th>{title}</th>" for title in (*heading, "outcome", "against LiteRT"))
    yield f'<div class="wide"><table><tr>{titles}</tr>'
    for number, name, check in rows:
        facts = number, name, check.outcome, check.describe()
        cells = "".join(f"<td>{html_text(fact)}</td>" for fact in facts)
        yield f'<tr id="{anchor}{number}" class="{check.outcome}">{cells}</tr>'
    yield "</table></div>"


def _height_of(ratio: float) -> float:
    """Returns the y of a multiple of the bound. An error of 0 keeps a stub, to show it ran."""
    power = min(max(math.log10(ratio), _LOWEST), _HIGHEST) if ratio > 0 else _LOWEST
    return _TOP + (_BOTTOM - 3 - _TOP) * (_HIGHEST - power) / (_HIGHEST - _LOWEST)


def _plot(checks: Sequence[Check], count: int) -> Iterator[str]:
    slot = (_WIDTH - _LEFT) / count
    yield f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img" aria-label="Error by layer">'
    for power in range(_LOWEST, _HIGHEST + 1):
        y = _height_of(10.0**power)
        prefix = {_LOWEST: "&le; ", _HIGHEST: "&ge; "}.get(power, "")
        label, kind = (f"{prefix}{10.0**power:g}&times;", "grid") if power else ("bound", "bound")
        yield f'<line class="{kind}" x1="{_LEFT}" x2="{_WIDTH}" y1="{y:.1f}" y2="{y:.1f}"/>'
        yield f'<text x="{_LEFT - 6}" y="{y + 4:.1f}" text-anchor="end">{label}</text>'
    for index in range(0, count, math.ceil(count / 24)):
        x = _LEFT + (index + 0.5) * slot
        yield f'<text x="{x:.1f}" y="{_BOTTOM + 16}" text-anchor="middle">{index}</text>'
    yield f'<text x="{_WIDTH / 2}" y="{_HEIGHT - 4}" text-anchor="middle">operation index</text>'
    width = min(0.8 * slot, 48)
    for check in checks:
        x = _LEFT + (check.index + 0.5) * slot
        y = _height_of(check.worst.ratio if check.worst else math.inf if check.error else 0)
        tip = html_text(f"{check.index} ({check.op}): {check.describe()}")
        yield (
            f'<a href="#op{check.index}"><rect class="{check.outcome}" x="{x - width / 2:.2f}" '
            f'y="{y:.1f}" width="{width:.2f}" height="{_BOTTOM - y:.1f}"><title>{tip}</title>'
            "</rect></a>"
        )
        if drift := max((each.ratio for each in check.drift), default=0):
            yield f'<circle cx="{x:.2f}" cy="{_height_of(drift):.1f}" r="3"/>'
    yield "</svg>"
