"""What hal-vts and the pytest plugin both set up: the cases, the device and the tests."""

import gc
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from nnhal.client.library.connection import Connection
from nnhal.client.library.local_server import local_server, require_no_tls
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.corpus import Corpus
from nnhal.client.vts.harness.expectations import Expectations
from nnhal.client.vts.harness.plan import Selection, all_tests, chosen_tests, left_out, targets_of
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.harness.runner import Runner
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError
from nnhal.common.support.closing import Closing
from nnhal.common.support.credentials import Credentials
from nnhal.common.support.errors import ProtocolError
from nnhal.server.versions import default_version

DEFAULT_TIMEOUT = 30.0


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
    """A device and the tests chosen for it. Without a `target`, it starts a reference server."""

    @_collector_paused()
    def __init__(
        self,
        selection: Selection,
        target: str | None,
        timeout: float = DEFAULT_TIMEOUT,
        require: Path | None = None,
        known_failures: Path | None = None,
        credentials: Credentials | None = None,
        strict: bool = False,
    ) -> None:
        if not target:
            require_no_tls(credentials)
        self._expectations = Expectations(require, known_failures, strict)
        corpus = Corpus(selection.cases, selection.exhaustive)
        self.bad_cases = corpus.faults
        with ExitStack() as resources:
            version = selection.version or max(selection.compat or 0, default_version())
            self.address = target or resources.enter_context(local_server(Version(version)))
            connection = Connection(self.address, timeout, credentials)
            resources.callback(connection.close)
            self.targets = targets_of(selection, connection)
            self.notes = left_out(selection, self.targets, corpus)
            tests = all_tests(selection, self.targets, corpus)
            self.tests = chosen_tests(selection, tests)
            is_complete = not (selection.version or selection.compat or selection.suites)
            self._expectations.check_against(tests, is_complete)
            self.device = "unnamed device"
            with suppress(HalError, ProtocolError):  # The basic suite reports that.
                self.device = connection.proxy().name() or self.device
            self.runner = Runner(connection)
            resources.callback(self.runner.close)
            self._resources = resources.pop_all()

    def close(self) -> None:
        self._resources.close()

    def run(self, test: Test) -> Result:
        return self._expectations.apply(self.runner.run(test))
