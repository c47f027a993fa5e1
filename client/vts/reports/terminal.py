"""A run on the terminal: progress, the first failures as they come, the causes and a table."""

import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result, Run, count
from nnhal.client.vts.sweep import coverage_line, coverage_of
from nnhal.common.support.console import printable
from nnhal.common.support.output import plain_console

_COLOURS = {"passed": "green", "failed": "bold red", "unsupported": "yellow", "skipped": ""}
_REASONS_SHOWN = 5
_FAILURES_SHOWN = 20
_PROGRESS_SECONDS = 10


class Terminal:
    def __init__(self) -> None:
        self._console = plain_console()

    @contextmanager
    def watching(self, run: Run, total: int) -> Iterator[Callable[[Result], None]]:
        """Yields a function to call with each result. A terminal gets a bar, and a log lines."""
        self._line(f"{run.device} at {run.address}: {total} tests")
        columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
        with (
            self._progress_lines(run, total),
            Progress(
                *columns,
                TextColumn("{task.description}", markup=False),
                console=self._console,
                transient=True,
                refresh_per_second=4,
                disable=not self._console.is_terminal,
            ) as progress,
        ):
            task, failures = progress.add_task("", total=total), itertools.count(1)

            def show(result: Result) -> None:
                test = result.test
                progress.update(task, advance=1, description=printable(test.case_name or ""))
                number = next(failures) if result.fails_run else 0
                if number == _FAILURES_SHOWN + 1:
                    self._line("more tests fail; the causes and the reports have them all", "red")
                elif 0 < number <= _FAILURES_SHOWN:
                    self._line(f"FAIL {test.id}: {result.message}", "red")
                    self._line(f"  rerun: {run.rerun(result)}")
                    self._line(f"  basis: {result.basis}")

            yield show

    @contextmanager
    def _progress_lines(self, run: Run, total: int) -> Iterator[None]:
        """Prints on a thread of its own, so that a line comes while a test hangs too."""
        is_over = threading.Event()

        def report() -> None:
            seconds = 0
            while not (self._console.is_terminal or is_over.wait(_PROGRESS_SECONDS)):
                seconds += _PROGRESS_SECONDS
                done, failed = len(run.results), count(run.results)["failed"]
                self._line(f"progress: {done} of {total} tests in {seconds} s, {failed} failed")

        threading.Thread(target=report, daemon=True).start()
        try:
            yield
        finally:
            is_over.set()

    def announce_diagnosis(self, run: Run, seconds: float) -> None:
        if seconds and (failed := sum(result.fails_run for result in run.results)):
            self._line(f"finding the causes of {failed} failures, for at most {seconds:.0f} s")

    def summarise(self, run: Run) -> None:
        self._causes(run)
        table = Table("target", *(Column(outcome.value, justify="right") for outcome in Outcome))
        for target, counts in run.by_target().items():
            cells = (Text(str(n), _COLOURS[name] if n else "dim") for name, n in counts.items())
            table.add_row(str(target), *cells)
        self._console.print(table)
        reasons = Counter(r.message for r in run.results if r.outcome is Outcome.UNSUPPORTED)
        for reason, number in reasons.most_common(_REASONS_SHOWN):
            self._line(f"unsupported x{number}: {reason}", "yellow")
        if len(reasons) > _REASONS_SHOWN:
            self._line(f"and {len(reasons) - _REASONS_SHOWN} more reasons; see --html or --json")
        if coverage := coverage_of(run.results):
            self._line(coverage_line(coverage))
        self._warnings(run)
        if changes := run.changes:
            for test_id in changes.newly_failed:
                self._line(f"newly failed: {test_id}", "red")
            for test_id in changes.newly_declined:
                self._line(f"newly declined: {test_id}", "yellow")
            for test_id in changes.newly_warned:
                self._line(f"newly warned: {test_id}", "yellow")
            failed, declined = len(changes.newly_failed), len(changes.newly_declined)
            self._line(
                f"since the baseline: {failed} newly failed, {declined} newly declined, "
                f"{len(changes.newly_warned)} newly warned"
            )
        for note in run.notes:
            self._line(f"note: {note}", "yellow")
        for problem in run.problems:
            self._line(f"FAIL: {problem}", "red")
        totals = ", ".join(f"{number} {name}" for name, number in count(run.results).items())
        if known := sum(result.known for result in run.results):
            totals += f"; {known} of the failures are known"
        if flaky := sum(result.rate is not None for result in run.results):
            totals += f"; {flaky} of the failures are flaky"
        if number := run.warning_count:
            totals += f"; {number} warning{'s' * (number > 1)}"
        verdict, style = ("PASSED", "bold green") if run.passed else ("FAILED", "bold red")
        self._line(f"{verdict} in {run.seconds:.1f} s: {totals}", style)

    def _causes(self, run: Run) -> None:
        if not (causes := [cause for cause in run.causes if not cause.known]):
            return
        tests = sum(len(cause.tests) for cause in causes)
        self._line("")
        self._line(
            f"{len(causes)} cause{'s' * (len(causes) > 1)}, {tests} failed test{'s' * (tests > 1)}",
            "bold red",
        )
        for number, cause in enumerate(causes, 1):
            first, *rest = cause.lines()
            self._line("")
            self._line(f"{number}. {first}", "bold")
            for line in rest:
                self._line(f"   {line}")
        self._line("")

    def _warnings(self, run: Run) -> None:
        """Shows the first warning of each check, since one habit of a device can give hundreds."""
        by_check: dict[tuple[str, str], list[str]] = {}
        for result in run.results:
            test = result.test
            for warning in result.warnings:
                by_check.setdefault((test.suite, test.name), []).append(f"{test.id}: {warning}")
        for first, *others in by_check.values():
            more = f" (and {len(others)} more from this check)" if others else ""
            self._line(f"WARN {first}{more}", "yellow")

    def _line(self, text: str, style: str = "") -> None:
        self._console.print(printable(text), style=style, soft_wrap=True)
