"""hal-vts."""

import shlex
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from nnhal.client.cli.options import (
    OUTPUT_FILE,
    VERSIONS,
    credential_options,
    json_option,
    target_option,
    timeout_option_of,
)
from nnhal.client.vts.harness.checks import SUITES
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.plan import (
    DEFAULT_FAILURES_FOLDER,
    Selection,
    parse_only,
    parse_shard,
)
from nnhal.client.vts.harness.results import Result, Run, evidence_of, nothing_passed
from nnhal.client.vts.harness.session import DEFAULT_TIMEOUT, Session
from nnhal.client.vts.reports.html_report import html_of
from nnhal.client.vts.reports.json_report import changes_since, read_baseline, report_of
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
from nnhal.common.support.files import require_writable, write_atomically
from nnhal.common.support.output import write_json

# A command that reruns one test keeps every option but these.
_NOT_FOR_RERUN = ("only", "shard", "json_path", "junit", "html", "baseline", "fail_fast")


@click.command(context_settings=CONTEXT)
@target_option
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
    help="Where failing random graphs go, shrunk.",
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
        options["save_failures"],
    )
    baseline = options["baseline"] and read_baseline(options["baseline"])
    for path in filter(None, (options["json_path"], options["junit"], options["html"])):
        require_writable(path)  # Now, rather than after the run.
    settings = ("timeout", "require", "known_failures", "credentials", "strict")
    terminal = Terminal()
    with Session(selection, options["target"], *(options[name] for name in settings)) as session:
        for fault in session.bad_cases:
            click.echo(f"hal-vts: {printable(fault)}", err=True)
        if options["list_only"]:
            click.echo("\n".join(printable(test.id) for test in session.tests))
            return Exit.BAD_INPUT if session.bad_cases else Exit.SUCCESS
        run = Run(session.device, session.address, session.targets, _rerun_command())
        run.notes += session.notes
        run.problems += [f"a case was left out: {fault}" for fault in session.bad_cases]
        interrupted = _run_tests(session, run, terminal, options["fail_fast"])
    if baseline is not None:
        run.changes = changes_since(baseline, run.results)
    try:
        _save_reports(run, options["json_path"], options["junit"], options["html"])
    finally:
        terminal.summarise(run)
    if interrupted or session.bad_cases:
        return Exit.INTERRUPTED if interrupted else Exit.BAD_INPUT
    return Exit.SUCCESS if run.passed else Exit.FAILED


def _run_tests(session: Session, run: Run, terminal: Terminal, fail_fast: bool) -> bool:
    """Fills `run` with a result for every test, run or not. Returns whether it was interrupted."""
    started, interrupted = time.perf_counter(), False
    # A CI job that runs out of time should still leave its reports.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with terminal.watching(run, len(session.tests)) as show:
            for test in session.tests:
                run.results.append(result := session.run(test))
                show(result)
                if session.runner.given_up or (fail_fast and result.fails_run):
                    break
    except KeyboardInterrupt:
        interrupted = True
    reason = "the run was interrupted" if interrupted else session.runner.given_up
    left = session.tests[len(run.results) :]
    if reason:
        run.problems.append(f"{reason}, and {len(left)} tests were not run")
    elif not left:
        problem = nothing_passed([(evidence_of(r.test), r.outcome) for r in run.results])
        run.problems += [problem] if problem else []
    message = f"not run: {reason or '--fail-fast'}"
    run.results += [Result(test, Outcome.SKIPPED, message) for test in left]
    run.seconds = time.perf_counter() - started
    return interrupted


def _save_reports(run: Run, json: Path | None, junit: Path | None, html: Path | None) -> None:
    if json:
        write_json(json, report_of(run))
    if junit:
        write_atomically(junit, junit_of(run))
    if html:
        write_atomically(html, html_of(run))


def _rerun_command() -> str:
    context, words = click.get_current_context(), ["hal-vts"]
    for option in context.command.params:
        name = option.name or ""
        source = context.get_parameter_source(name)
        if name in _NOT_FOR_RERUN or source is not click.core.ParameterSource.COMMANDLINE:
            continue
        value = context.params[name]
        values: Sequence[object] = value if isinstance(value, tuple) else [value]
        for each in values:
            words += [option.opts[0]] if each is True else [option.opts[0], str(each)]
    return shlex.join(words)


def main() -> None:
    run_command(command, "hal-vts")
