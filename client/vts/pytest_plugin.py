"""The conformance tests as pytest items: `pytest -p nnhal.client.vts.pytest_plugin --hal-vts`.

With pytest-xdist each worker has its own connection, and without --hal-target its own server.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from nnhal.client.library.local_server import SERVER_OPTIONS, server_flags
from nnhal.client.vts.diagnosis import DEFAULT_FAILURES_FOLDER, Replay, causes_of, trials_on
from nnhal.client.vts.harness.checks import SUITES, Test
from nnhal.client.vts.harness.endpoint import DEFAULT_TIMEOUT, DEFAULT_WAIT, Access
from nnhal.client.vts.harness.expectations import Expectations
from nnhal.client.vts.harness.flakes import DEFAULT_RETRIES, Repeats
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.plan import (
    Selection,
    parse_only,
    parse_shard,
)
from nnhal.client.vts.harness.results import (
    RULED_OUT,
    Evidence,
    Result,
    Run,
    evidence_of,
    nothing_passed,
)
from nnhal.client.vts.harness.session import Session
from nnhal.client.vts.quick import quick_tests
from nnhal.common.support.console import printable
from nnhal.common.support.credentials import CREDENTIAL_FILES, credentials_from
from nnhal.common.support.errors import BadFile, NnhalError
from nnhal.server.versions import require_version

__all__: list[str] = []

_SESSION = pytest.StashKey[Session]()
# For each failing random graph, as pytest's workers cannot group their failures.
_DIAGNOSIS_SECONDS = 2


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nnhal", "HAL conformance; each --hal-X is hal-vts's --X")
    group.addoption("--hal-vts", action="store_true", help="collect the conformance tests")
    for name in ("target", "version", "compat", "only", "shard", "restart"):
        group.addoption(f"--hal-{name}")
    for name in ("require", "known-failures", *CREDENTIAL_FILES):
        group.addoption(f"--hal-{name}", type=Path)
    group.addoption("--hal-cases", type=Path, action="append", default=[])
    group.addoption("--hal-suite", choices=SUITES, action="append", default=[])
    for name in ("op", "type", *SERVER_OPTIONS):
        group.addoption(f"--hal-{name}", action="append", default=[])
    group.addoption("--hal-retries", type=int, default=DEFAULT_RETRIES)
    group.addoption("--hal-repeat", type=int, default=1)
    group.addoption("--hal-wait", type=float, default=DEFAULT_WAIT)
    group.addoption("--hal-tls", action="store_true")
    group.addoption("--hal-exhaustive", action="store_true")
    group.addoption("--hal-quick", action="store_true")
    group.addoption("--hal-strict", action="store_true")
    group.addoption("--hal-seed", type=int, default=0)
    group.addoption("--hal-save-failures", type=Path, default=DEFAULT_FAILURES_FOLDER)
    group.addoption("--hal-timeout", type=float, default=DEFAULT_TIMEOUT)


def pytest_configure(config: pytest.Config) -> None:
    if not config.option.hal_vts:
        return
    try:
        config.stash[_SESSION] = session = _open(config.option)
        config.add_cleanup(session.close)
        if session.bad_cases:
            raise BadFile(session.bad_cases[0])
    except NnhalError as error:
        raise pytest.UsageError(printable(str(error))) from None
    config.pluginmanager.register(_Tally(), "nnhal-tally")


def _open(option: argparse.Namespace) -> Session:
    selection = Selection(
        option.hal_version and require_version(option.hal_version),
        option.hal_compat and require_version(option.hal_compat),
        option.hal_cases,
        option.hal_suite,
        parse_only(option.hal_only),
        parse_shard(option.hal_shard),
        option.hal_exhaustive,
        option.hal_seed,
        option.hal_op,
        option.hal_type,
        thin=quick_tests if option.hal_quick else None,
    )
    credentials = credentials_from(vars(option), "hal_")
    served = {name: vars(option)[f"hal_{name.replace('-', '_')}"] for name in SERVER_OPTIONS}
    return Session(
        selection,
        Access(
            option.hal_target,
            option.hal_timeout,
            credentials,
            server_flags(served, option.hal_target),
            option.hal_restart,
            option.hal_wait,
        ),
        Expectations(option.hal_require, option.hal_known_failures, option.hal_strict),
        Repeats(option.hal_repeat, option.hal_retries),
    )


def pytest_make_collect_report(collector: pytest.Collector) -> pytest.CollectReport | None:
    """Collects the conformance tests instead of the files that pytest would search."""
    if not isinstance(collector, pytest.Session) or _SESSION not in collector.config.stash:
        return None
    suite = _Suite.from_parent(collector, name="hal-vts", nodeid="hal-vts")
    return pytest.CollectReport("", "passed", None, [suite])


class _Suite(pytest.Collector):
    def collect(self) -> Iterator[pytest.Item]:
        for test in self.config.stash[_SESSION].tests:
            yield _Item.from_parent(self, name=printable(test.id), test=test)


class _Item(pytest.Item):
    def __init__(self, *, test: Test, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._test = test

    def runtest(self) -> None:
        session = self.config.stash[_SESSION]
        result = session.run(self._test)
        message = printable(result.explanation)
        self.user_properties += [
            ("outcome", result.outcome.value),
            ("evidence", int(evidence_of(self._test))),
        ]
        if result.is_ruled_out:
            self.user_properties.append(("ruled-out", True))
        if result.basis:
            self.user_properties.append(("basis", result.basis.value))
        for warning in map(printable, result.warnings):
            self.user_properties.append(("warning", warning))
            self.warn(UserWarning(f"{self.name}: {warning}"))
        if reason := session.supervisor.given_up:
            self.session.shouldfail = reason
        if result.fails_run and self._test.suite == "random" and not result.is_fatal:
            message += f"\n{printable(self._diagnosed(session, result))}"
        if result.fails_run or reason:
            pytest.fail(message, pytrace=False)
        if result.known:
            pytest.xfail(message)
        if result.outcome is not Outcome.PASSED:
            pytest.skip(f"{result.outcome}: {message}")

    def _diagnosed(self, session: Session, result: Result) -> str:
        """Shrinks a generated case, which no file holds, and says where it is saved."""
        run = Run(session.device, session.address, session.targets, "hal-vts", [result])
        replay = Replay(self.config.option.hal_save_failures, "hal-vts")
        (cause,) = causes_of(run, trials_on(session, [], _DIAGNOSIS_SECONDS), replay)
        return cause.lines()[0]

    def reportinfo(self) -> tuple[str, int, str]:
        return "hal-vts", 0, self.name


class _Tally:
    """Fails a run in which everything was skipped, or anything because of crashes."""

    def __init__(self) -> None:
        self._seen: list[tuple[Evidence, Outcome]] = []
        self._ruled_out = 0
        self._problem: str | None = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        properties: dict[str, Any] = dict(report.user_properties)
        if report.when == "call" and "evidence" in properties:
            self._seen.append((Evidence(properties["evidence"]), Outcome(properties["outcome"])))
            self._ruled_out += "ruled-out" in properties

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # An xdist worker has seen only its own share.
        if self._seen and not hasattr(session.config, "workerinput"):
            self._problem = nothing_passed(self._seen)
            if self._ruled_out:
                self._problem = RULED_OUT.format(self._ruled_out)
            if self._problem and session.exitstatus == pytest.ExitCode.OK:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._problem:
            terminalreporter.write_line(f"FAIL: {self._problem}", red=True)
