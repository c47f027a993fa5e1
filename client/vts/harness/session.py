"""What hal-vts and the pytest plugin both set up: the cases, the device and the tests."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial

from nnhal.client.cases import Case
from nnhal.client.vts.harness.checks import Target, Test
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.crashes import Crashes
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.endpoint import Access, Endpoint
from nnhal.client.vts.harness.expectations import Expectations
from nnhal.client.vts.harness.flakes import Repeats
from nnhal.client.vts.harness.outcomes import Basis
from nnhal.client.vts.harness.plan import (
    Selection,
    Thin,
    all_tests,
    chosen_tests,
    left_out,
    narrowed,
    targets_of,
)
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.harness.schedule import Schedule
from nnhal.client.vts.harness.supervisor import Supervisor
from nnhal.client.vts.harness.workers import forked_map
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.model.replies import Mode
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import ProtocolError
from nnhal.server.versions import default_version

_ONCE = Repeats(retries=0)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Cases and tests all stay alive, so looking for garbage among them only slows the start."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Session(Closing):
    """A device and the tests chosen for it. Several `jobs` need a process without gRPC yet."""

    @_collector_paused()
    def __init__(
        self,
        selection: Selection,
        access: Access,
        expectations: Expectations | None = None,
        repeats: Repeats = _ONCE,
        jobs: int = 1,
    ) -> None:
        self._expectations = expectations or Expectations(None, None, strict=False)
        with ExitStack() as resources:
            version = Version(selection.version or max(selection.compat or 0, default_version()))
            endpoint = resources.enter_context(Endpoint(access, version))
            corpus = Corpus(selection.cases, selection.exhaustive)  # While the server starts.
            self.bad_cases = corpus.faults
            self.address = endpoint.address()
            ((self.targets, self.device),) = forked_map(
                lambda _: _discover(selection, access, self.address), 1, jobs
            )
            self.notes = left_out(selection, self.targets, corpus)
            tests = all_tests(selection, self.targets, corpus)
            used = {test.target for test in tests}  # Some AIDL versions have no cases of their own.
            self.targets = [
                t for t in self.targets if t in used or not t.cases.aidl
            ] or self.targets
            chosen = chosen_tests(selection, tests)
            if absent := set(selection.ids or ()) - {test.id for test in chosen}:
                self.notes.append(
                    f"{len(absent)} of the tests that failed are not in this selection, "
                    f"and are not run, such as {min(absent)}"
                )
            if selection.thin:
                chosen = self._thinned(selection.thin, chosen, access, jobs)
            self.tests = narrowed(selection, chosen, jobs)
            is_complete = not (selection.version or selection.compat or selection.suites)
            self._expectations.check_against(tests, is_complete)
            self.supervisor = resources.enter_context(Supervisor(endpoint, repeats, Crashes(tests)))
            self.schedule = resources.enter_context(Schedule(self.tests, self.supervisor, jobs))
            self._resources = resources.pop_all()

    def _thinned(self, thin: Thin, tests: list[Test], access: Access, jobs: int) -> list[Test]:
        def positions(_: int) -> list[int]:
            with closing(access.connect(self.address)) as connection:
                return thin(tests, connection.proxy(max(self.targets).interface))

        kept = [tests[at] for at in forked_map(positions, 1, jobs)[0]]
        left = f"{len(tests) - len(kept)} of {len(tests)} tests"
        self.notes.append(f"--quick left out {left}, which no count of coverage includes")
        return kept

    def close(self) -> None:
        self._resources.close()

    def results(self) -> Iterator[Result]:
        """Runs all the tests. They come case by case, which is not the order of `tests`."""
        return map(self._expectations.apply, self.schedule.results())

    def run(self, test: Test) -> Result:
        """Runs one test in this process."""
        result = self.supervisor.settle(test, partial(self.supervisor.run, test))
        return self._expectations.apply(result)

    def try_case(
        self, case: Case, interface: Version, mode: Mode | None = None, timeout: float | None = None
    ) -> Result:
        """Executes any case once, and brings the device back if that crashes or hangs it.

        No rule list, retry or earlier crash bears on the result. `timeout` is for each call.
        """

        def check(device: DeviceUnderTest) -> None:
            device.prepared(case).verify(case, mode)

        self.schedule.close()
        target = Target(interface, case.version)
        test = Test(target, "execute", Basis.VTS, case.name, mode or "", check, case)
        return self.supervisor.attempt(test, timeout=timeout)


def _discover(selection: Selection, access: Access, address: str) -> tuple[list[Target], str]:
    """Returns the run's targets and the device's name."""
    with closing(access.connect(address)) as connection:
        targets, name = targets_of(selection, connection), ""
        with suppress(HalError, ProtocolError):  # The basic suite reports that.
            name = connection.proxy().name()
    return targets, name or "unnamed device"
