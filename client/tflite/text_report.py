"""The text that run, explain and parity print."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple
from typing import cast

from rich.filesize import decimal

from nnhal.client.delegate.explain import Blocker, Explanation
from nnhal.client.delegate.fallback import Cause, Fallback, spelled
from nnhal.client.delegate.parity_report import OutputComparison, ParityReport
from nnhal.client.delegate.plan import Plan
from nnhal.client.tflite.graph import TfliteModel
from nnhal.client.tflite.litert.process import Kernels, has_faulty_reference

_MOST_LISTED = 8


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def spans(indexes: Iterable[int]) -> str:
    """Writes indexes as ranges, such as "0-4, 7"."""
    groups = itertools.groupby(enumerate(indexes), lambda pair: pair[1] - pair[0])
    runs = [[index for _, index in group] for _, group in groups]
    parts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(parts[:_MOST_LISTED]) + ", ..." * (len(parts) > _MOST_LISTED)


def _share(share: float) -> str:
    """Writes a percentage, which is 0% or 100% only if it is exactly that."""
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    return f"{share:.1%}".replace(".0%", "%")


def table(heading: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Lays out plain columns, so that a row is never wrapped or cut, and grep finds it."""
    cells = [[str(cell) for cell in row] for row in (heading, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  " + "  ".join(map(str.ljust, row, widths)).rstrip()


def plan_summary(plan: Plan) -> Iterator[str]:
    """Says how much runs on the device."""
    yield (
        f"{plan.delegated} of {counted(plan.operations, 'operation')} on the device (HAL "
        f"{plan.version}) in {counted(len(plan.partitions), 'partition')}, "
        f"{_share(plan.work_share)} of the arithmetic; {plan.folded} folded, "
        f"{len(plan.fallbacks)} in LiteRT"
    )
    if plan.model.is_relaxed_on(plan.version):
        yield "the model is relaxed: the device may compute float32 in float16"
    elif plan.model.relaxed:
        yield f"the model is not relaxed, because HAL {plan.version} has no way to say so"
    if plan.model.is_stateful:
        yield "the model is stateful: its variables start each run from zero, here and in LiteRT"


def fallback_lines(fallbacks: Sequence[Fallback], limit: int | None = None) -> Iterator[str]:
    """Yields a line for each reason, up to `limit`. Failures to prepare are never left out."""
    groups: dict[str, list[Fallback]] = {}
    for each in fallbacks:
        name = "" if each.cause is Cause.NOT_PREPARED else f" {each.op}"
        groups.setdefault(f"{name}: {each.cause}: {each.reason}", []).append(each)
    left_out = 0
    for position, (text, group) in enumerate(groups.items()):
        if limit is None or position < limit or group[0].cause is Cause.NOT_PREPARED:
            yield f"  {spans(each.index for each in group)}{text}"
        else:
            left_out += len(group)
    if left_out:
        yield f"  and {left_out} more; hal-client explain lists them all"


def brief_plan(plan: Plan) -> Iterator[str]:
    yield from plan_summary(plan)
    if plan.fallbacks:
        yield "fallbacks:"
        yield from fallback_lines(plan.fallbacks, _MOST_LISTED)


def explanation_lines(explanation: Explanation) -> Iterator[str]:
    plan, numbers = explanation.plan, itertools.count()
    yield from plan_summary(plan)
    yield from ("", f"Steps ({decimal(plan.crossing_bytes)} cross to and from the device in a run)")
    steps = []
    for step in plan.steps:
        where = f"partition {next(numbers)}" if step.on_device else "LiteRT"
        sizes = (f"{size:,}" for size in plan.traffic(step))
        steps.append((where, len(step.operators), *sizes, spans(op.index for op in step.operators)))
    yield from table(("where", "count", "bytes in", "bytes out", "operations"), steps)
    if plan.fallbacks:
        yield from ("", "Fallbacks")
        yield from table(("index", "operation", "cause", "reason"), map(astuple, plan.fallbacks))
        yield from ("", "Blockers, by what fixing each would gain")
        yield from table(
            ("operation", "count", "arithmetic", "partitions", "crossing bytes", "cause", "reason"),
            map(_blocker_row, explanation.blockers),
        )
    yield from ("", "By HAL version, on a device that declines nothing")
    heading = ("HAL", "delegated", "fallbacks", "partitions", "arithmetic", "crossing bytes")
    yield from table(heading, map(_version_row, explanation.versions))
    if (needed := explanation.needed) and needed > plan.version:
        yield from ("", f"To run wholly on a device, the model needs {spelled(needed)}")


def _blocker_row(each: Blocker) -> Sequence[object]:
    gains = _share(each.work_gained), f"{-each.partitions_saved:+}", f"{-each.bytes_saved:+,}"
    return each.op, len(each.indexes), *gains, each.cause, each.reason


def _version_row(plan: Plan) -> Sequence[object]:
    counts = plan.delegated, len(plan.fallbacks), len(plan.partitions)
    return plan.version, *counts, _share(plan.work_share), f"{plan.crossing_bytes:,}"


def oracle_line(report: ParityReport) -> str:
    if report.kernels is Kernels.REFERENCE:
        return "oracle: LiteRT's reference kernels"
    model = cast(TfliteModel, report.plan.model)
    why = has_faulty_reference(model) or "its reference kernels cannot run this model"
    return f"oracle: LiteRT's default kernels, because {why}"


def parity_lines(report: ParityReport) -> Iterator[str]:
    yield from brief_plan(report.plan)
    if report.kernels:
        yield oracle_line(report)
        if report.inputs_redrawn:
            yield "inputs: other seeded ones, because a loop did not end on the first"
        yield from _checks(report)
        if report.outputs:
            yield "outputs of the whole model, not judged:"
            yield from (f"  {output_line(each)}" for each in report.outputs)
        yield non_finite_line(report)
    yield verdict_line(report)


def non_finite_line(report: ParityReport) -> str:
    first = report.first_non_finite
    return f"first non-finite value: {first.describe() if first else 'none'}"


def verdict_line(report: ParityReport) -> str:
    if not report.passed:
        return f"parity FAILED: {report.failure}"
    count = len(report.warnings)
    return "parity passed" + f", with {counted(count, 'warning')}" * bool(count)


def _warnings(warnings: Sequence[str]) -> Iterator[str]:
    yield f"{counted(len(warnings), 'warning')}, of what is legal but adds up in a deep network:"
    yield from (f"  {each}" for each in warnings[:_MOST_LISTED])
    if len(warnings) > _MOST_LISTED:
        yield f"  and {len(warnings) - _MOST_LISTED} more; --json and --html list them all"


def _checks(report: ParityReport) -> Iterator[str]:
    odd = [check for check in report.operations if check.outcome != "passed"]
    failed = sum(check.outcome == "failed" for check in odd)
    skipped = f", {len(odd) - failed} skipped" * (len(odd) > failed)
    passed = len(report.operations) - len(odd)
    yield f"operations in isolation: {passed} passed, {failed} failed{skipped}"
    odd.sort(key=lambda check: check.outcome)
    for check in odd[:_MOST_LISTED]:
        yield f"  {check.outcome} {check.index} ({check.op}): {check.describe()}"
    if len(odd) > _MOST_LISTED:
        yield f"  and {len(odd) - _MOST_LISTED} more; --json and --html list them all"
    if not odd and report.operations:
        nearest = max(report.operations, key=lambda check: check.worst.ratio if check.worst else 0)
        if nearest.worst and nearest.worst.error:
            yield f"  nearest its bound is {nearest.index} ({nearest.op}): {nearest.describe()}"
    if warnings := report.warnings:
        yield from _warnings(warnings)
    yield "partitions, with their drift from LiteRT, which is not judged:"
    for number, check in enumerate(report.partitions):
        why = f": {check.describe()}" if check.culprit or not check.outputs else ""
        yield f"  {check.outcome} {number} ({counted(len(check.operators), 'operation')}){why}"
        for each in check.outputs:
            yield f"    tensor {each.tensor.index}: {each.describe()}"


def output_line(output: OutputComparison) -> str:
    gap = output.difference
    line = f"{output.tensor.name}: {gap.describe() if gap else output.note}"
    if output.top_classes is None:
        return line
    ours, theirs = (", ".join(map(str, top[:_MOST_LISTED])) for top in output.top_classes)
    if output.top_agrees:
        return f"{line}; top class agrees ({ours})"
    return f"{line}; top class differs ({ours}, LiteRT has {theirs})"
