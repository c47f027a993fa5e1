"""hal-vts."""

import shlex
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
from threadpoolctl import threadpool_limits

from nnhal.client.cli.options import (
    OUTPUT_FILE,
    VERSIONS,
    credential_options,
    json_option,
    server_options,
    target_option,
    timeout_option_of,
)
from nnhal.client.cli.stopping import forgive_output_errors, ignore_signals, interruptible
from nnhal.client.vts.diagnosis import (
    DEFAULT_FAILURES_FOLDER,
    DEFAULT_SECONDS,
    Replay,
    causes_of,
    rough_causes,
    trials_on,
)
from nnhal.client.vts.harness.checks import SUITES
from nnhal.client.vts.harness.endpoint import DEFAULT_TIMEOUT, DEFAULT_WAIT, Access
from nnhal.client.vts.harness.expectations import Expectations
from nnhal.client.vts.harness.flakes import DEFAULT_RETRIES, Repeats
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.plan import (
    Selection,
    parse_only,
    parse_shard,
)
from nnhal.client.vts.harness.results import RULED_OUT, Result, Run, evidence_of, nothing_passed
from nnhal.client.vts.harness.session import Session
from nnhal.client.vts.harness.workers import default_jobs
from nnhal.client.vts.quick import quick_tests
from nnhal.client.vts.reports.html import html_of
from nnhal.client.vts.reports.json_report import (
    changes_since,
    read_baseline,
    read_failed,
    report_of,
)
from nnhal.client.vts.reports.junit import junit_of
from nnhal.client.vts.reports.terminal import Terminal
from nnhal.common.model.enums import Version
from nnhal.common.support.console import (
    CONTEXT,
    INPUT_PATH,
    Exit,
    printable,
    run_command,
    software_version_option,
)
from nnhal.common.support.errors import BadFile
from nnhal.common.support.files import require_writable, write_atomically
from nnhal.common.support.output import write_json

# A command that reruns one test keeps every option but these.
_NOT_FOR_RERUN = (
    *("only", "shard", "op", "type", "failed_from", "quick", "jobs", "repeat", "fail_fast"),
    *("json_path", "junit", "html", "baseline"),
)
# One that runs a saved case drops these too.
_NOT_FOR_REPLAY = (
    *_NOT_FOR_RERUN,
    *("cases", "suite", "quick", "exhaustive", "seed", "require", "known_failures"),
    *("save_failures", "no_diagnose", "diagnose_seconds"),
)


@click.command(context_settings=CONTEXT)
@target_option
@server_options
@credential_options
@click.option("--version", type=VERSIONS, help="Test only this interface, on cases of its version.")
@click.option("--compat", type=VERSIONS, help="Run the cases of this older version instead.")
@click.option(
    "--cases",
    type=INPUT_PATH,
    multiple=True,
    help="Case files or folders, in place of the built-in.",
)
@click.option("--suite", type=click.Choice(SUITES), multiple=True, help="Run only these suites.")
@click.option("--only", metavar="REGEX", help="Run only the tests whose id contains a match.")
@click.option("--op", metavar="NAME", multiple=True, help="Run only models with such an operation.")
@click.option("--type", metavar="TYPE", multiple=True, help="Run only models with such an operand.")
@click.option(
    "--failed-from", type=INPUT_PATH, metavar="REPORT", help="Run only what failed in this --json."
)
@click.option("--quick", is_flag=True, help="Run just enough to reach each value and check once.")
@click.option("--shard", metavar="K/N", help="Run the Kth of N parts, counting from 1.")
@click.option("--exhaustive", is_flag=True, help="Mutate everything; ten times the graphs.")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="The seed of random graphs.")
@click.option("--strict", is_flag=True, help="Make warnings failures.")
@click.option("--require", type=INPUT_PATH, help="Rules for the tests that may not be declined.")
@click.option(
    "--known-failures", type=INPUT_PATH, help="Rules for the tests that are known to fail."
)
@click.option("--baseline", type=INPUT_PATH, help="An earlier --json report to compare with.")
@json_option
@click.option("--junit", type=OUTPUT_FILE, help="Write a JUnit XML report.")
@click.option("--html", type=OUTPUT_FILE, help="Write an HTML report.")
@click.option(
    "--save-failures",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_FAILURES_FOLDER,
    show_default=True,
    help="Where the smallest case of each cause goes.",
)
@click.option("--no-diagnose", is_flag=True, help="Group the failures, but try no further case.")
@click.option(
    "--diagnose-seconds",
    type=click.FloatRange(0, 1e6),
    default=DEFAULT_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="How long the device may be tried, to shrink the causes and find their conditions.",
)
@click.option(
    "--jobs",
    type=click.IntRange(1, 256),
    default=default_jobs,
    metavar="N",
    help="How many tests run at once; by default three for each core, up to 8.",
)
@click.option(
    "--retries",
    type=click.IntRange(min=0),
    default=DEFAULT_RETRIES,
    show_default=True,
    metavar="N",
    help="How often a failed test is run again, to see if it is flaky.",
)
@click.option(
    "--repeat", type=click.IntRange(min=1), default=1, metavar="N", help="Run each test N times."
)
@click.option("--restart", metavar="COMMAND", help="A shell command that restarts the --target.")
@click.option(
    "--wait",
    type=click.FloatRange(0, 1e6),
    default=DEFAULT_WAIT,
    show_default=True,
    metavar="SECONDS",
    help="How long a --target has to come back after a crash or a hang.",
)
@click.option("--fail-fast", is_flag=True, help="Stop at the first failure.")
@click.option("--list", "list_only", is_flag=True, help="Print the tests' ids, and run nothing.")
@timeout_option_of(DEFAULT_TIMEOUT)
@software_version_option
def command(**options: Any) -> Exit:
    """Test a Neural Networks HAL device for conformance.

    With neither --version nor --compat, every interface that the device has is tested on the cases
    of its own version and of each older one.
    """
    selection = Selection(
        options["version"] and Version.parse(options["version"]),
        options["compat"] and Version.parse(options["compat"]),
        options["cases"],
        options["suite"],
        parse_only(options["only"]),
        parse_shard(options["shard"]),
        options["exhaustive"],
        options["seed"],
        options["op"],
        options["type"],
        options["failed_from"] and read_failed(options["failed_from"]),
        quick_tests if options["quick"] else None,
    )
    baseline = options["baseline"] and read_baseline(options["baseline"])
    _check_report_paths(options["json_path"], options["junit"], options["html"])
    reach = ("target", "timeout", "credentials", "server_flags", "restart", "wait")
    access = Access(*(options[name] for name in reach))
    expectations = Expectations(options["require"], options["known_failures"], options["strict"])
    repeats = Repeats(options["repeat"], options["retries"])
    threadpool_limits(1, "blas")  # Its threads spin, and the other cores have work of their own.
    with Session(selection, access, expectations, repeats, options["jobs"]) as session:
        for fault in session.bad_cases:
            click.echo(f"hal-vts: {printable(fault)}", err=True)
        if options["list_only"]:
            click.echo("\n".join(printable(test.id) for test in session.tests))
            return Exit.BAD_INPUT if session.bad_cases else Exit.SUCCESS
        forgive_output_errors()
        terminal = Terminal()
        run = Run(
            session.device, session.address, session.targets, _command_without(_NOT_FOR_RERUN)
        )
        run.notes += session.notes
        run.problems += [f"a case was left out: {fault}" for fault in session.bad_cases]
        interrupted = _run_tests(session, run, terminal, options["fail_fast"])
        is_quick = interrupted or options["no_diagnose"]
        pinned = selection.compat or selection.version
        replay = Replay(options["save_failures"], _command_without(_NOT_FOR_REPLAY), pinned)
        seconds = 0 if is_quick else options["diagnose_seconds"]
        interrupted |= _diagnose(session, run, terminal, seconds, None if is_quick else replay)
        if baseline is not None:
            run.changes = changes_since(baseline, run.results)
        all_saved = _save_reports(run, options["json_path"], options["junit"], options["html"])
    with suppress(KeyboardInterrupt), interruptible():  # A full pipe would block for ever.
        terminal.summarise(run)
    ignore_signals()
    if interrupted or session.bad_cases or not all_saved:
        return Exit.INTERRUPTED if interrupted else Exit.BAD_INPUT
    return Exit.SUCCESS if run.passed else Exit.FAILED


def _check_report_paths(*given: Path | None) -> None:
    """Raises an error now for a report that would be lost after the run."""
    paths = list(filter(None, given))
    for path in paths:
        require_writable(path)
        is_file = path.is_file() or not path.exists()
        if is_file and sum(other.resolve() == path.resolve() for other in paths) > 1:
            raise BadFile(f"{path}: is named for two reports, and one would replace the other")


def _run_tests(session: Session, run: Run, terminal: Terminal, fail_fast: bool) -> bool:
    """Fills `run` with a result for every test, run or not. Returns whether it was interrupted."""
    started, interrupted, reason = time.perf_counter(), False, None
    try:
        with interruptible(), terminal.watching(run, len(session.tests)) as show:
            for result in session.results():
                run.results.append(result)
                show(result)
                if fail_fast and result.fails_run:
                    break
    except KeyboardInterrupt:
        interrupted, reason = True, "the run was interrupted"
    except Exception as error:  # A fault of hal-vts itself must not cost the results so far.
        traceback.print_exc()
        reason = f"hal-vts failed with {type(error).__name__}: {error}"
    session.schedule.close()
    run.problems += session.schedule.problems
    run.notes += session.schedule.notes
    reason = reason or session.supervisor.given_up
    done = {id(result.test): result for result in run.results}
    message = f"not run: {reason or '--fail-fast'}"
    run.results = [done.get(id(t)) or Result(t, Outcome.SKIPPED, message) for t in session.tests]
    if ruled_out := sum(result.is_ruled_out for result in run.results):
        run.problems.append(RULED_OUT.format(ruled_out))
    if reason:
        left = sum(result.message == message for result in run.results)
        run.problems.append(f"{reason}, and {left} tests were not run")
    elif len(done) == len(run.results):
        problem = nothing_passed([(evidence_of(r.test), r.outcome) for r in run.results])
        run.problems += [problem] if problem else []
    run.seconds = time.perf_counter() - started
    return interrupted


def _diagnose(
    session: Session, run: Run, terminal: Terminal, seconds: float, replay: Replay | None
) -> bool:
    """Gives `run` its causes, rough ones if need be. Returns whether it was interrupted."""
    if not any(result.outcome is Outcome.FAILED for result in run.results):
        return False
    trouble: BaseException | None = None
    try:
        with interruptible():
            trials = trials_on(session, run.results, seconds)
            terminal.announce_diagnosis(run, trials.seconds_left)
            run.causes = causes_of(run, trials, replay)
            if seconds and trials.ran_out:
                run.notes.append("diagnosis was cut short; --diagnose-seconds gives it more time")
    except (Exception, KeyboardInterrupt) as error:  # Whatever it is, it must not cost the reports.
        trouble = error
    if trouble:
        reason = (
            "was interrupted" if isinstance(trouble, KeyboardInterrupt) else f"broke: {trouble!r}"
        )
        run.notes.append(f"the causes are only rough, as diagnosis {reason}")
        run.causes = rough_causes(run)
    return isinstance(trouble, KeyboardInterrupt)


def _save_reports(run: Run, json: Path | None, junit: Path | None, html: Path | None) -> bool:
    """Writes each report that can be written, and returns whether all could."""
    writers: list[tuple[Path | None, Callable[[Path], None]]] = [
        (json, lambda path: write_json(path, report_of(run))),
        (junit, lambda path: write_atomically(path, junit_of(run))),
        (html, lambda path: write_atomically(path, html_of(run))),
    ]
    all_saved = True
    for path, write in writers:
        try:
            if path:
                write(path)
        except BadFile as error:
            click.echo(f"hal-vts: {printable(str(error))}", err=True)
            all_saved = False
    return all_saved


def _command_without(dropped: Sequence[str]) -> str:
    context, words = click.get_current_context(), ["hal-vts"]
    for option in context.command.params:
        name = option.name or ""
        source = context.get_parameter_source(name)
        if name in dropped or source is not click.core.ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        values: Sequence[object] = value if isinstance(value, tuple) else [value]
        for each in values:
            words += [option.opts[0]] if each is True else [option.opts[0], str(each)]
    return shlex.join(words)


def main() -> None:
    run_command(command, "hal-vts")
