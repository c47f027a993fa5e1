"""Running tests alone on a device, and bringing it back whenever it crashes or hangs."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.crashes import Crashes
from nnhal.client.vts.harness.endpoint import Endpoint
from nnhal.client.vts.harness.flakes import Repeats
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.probes import probe_model
from nnhal.client.vts.harness.results import Kind, Result
from nnhal.client.vts.harness.runner import Runner
from nnhal.common.support.closing import Closing
from nnhal.common.support.errors import NnhalError, TransportError

# A test like one that hung gets this long for a call, or a multiple of the slowest pass so far.
_SHORT_SECONDS, _SHORT_FACTOR = 3.0, 4
_POLL_SECONDS = 0.2


class Supervisor(Closing):
    """Runs tests in this process. Once the device is beyond recovery, `given_up` says why.

    `recoveries` counts the times that the device was brought back, which ends every session.
    """

    def __init__(self, endpoint: Endpoint, repeats: Repeats, crashes: Crashes) -> None:
        self.endpoint = endpoint
        self.repeats = repeats
        self.crashes = crashes
        self.given_up: str | None = None
        self.recoveries = 0
        self._runner: Runner | None = None
        self._canary: Test | None = None
        self._slowest = 0.0

    def settle(self, test: Test, run: Callable[[], Result]) -> Result:
        """Returns the result of `run`, unless earlier crashes rule the test out."""
        if skipped := self.crashes.skipped(test):
            return skipped
        self.crashes.record(result := run())
        if result.outcome is Outcome.PASSED:
            self._slowest = max(self._slowest, result.seconds)
            if test.suite == "execute" and test.case and not test.case.expect_failure:
                self._canary = test
        return result

    def run(self, test: Test, is_last: bool = False, runs: int = 1) -> Result:
        """Runs a test with its repeats and retries, and at least `runs` times.

        `is_last` says that no later test shares its prepared model.
        """
        repeats = replace(self.repeats, repeat=max(runs, self.repeats.repeat))
        timeout = self.endpoint.access.timeout
        is_hurried = timeout > _SHORT_SECONDS and self.crashes.resembles(test, Kind.HANG)
        if is_hurried:
            timeout = min(timeout, max(_SHORT_SECONDS, _SHORT_FACTOR * self._slowest))
        is_crash_expected = self.crashes.resembles(test, Kind.CRASH)
        result = repeats.run(lambda: self.attempt(test, is_last, timeout), is_crash_expected)
        if is_hurried and result.kind is Kind.HANG:  # It might only have been slow.
            message = f"not finished: the device hung in a test like this one, and {result.message}"
            return replace(result, outcome=Outcome.SKIPPED, message=message, basis=None)
        return result

    def attempt(self, test: Test, is_last: bool = True, timeout: float | None = None) -> Result:
        """Runs a test once, and recovers from a crash or a hang. `timeout` is for each call."""
        if not (runner := self._connected()):
            return Result(test, Outcome.SKIPPED, f"not run: {self.given_up}")
        runner.connection.link.timeout = timeout or self.endpoint.access.timeout
        result = runner.run(test, is_last)
        if not result.is_fatal:
            return result
        evidence = self.endpoint.stop(has_crashed=result.kind is Kind.CRASH)
        self.recover()
        return replace(result, message=result.message + evidence)

    def is_answering(self) -> bool:
        """Returns whether the device answers on the connection that it had."""
        return bool(self._runner and not self._runner.trouble())

    def free_models(self) -> None:
        if self._runner:
            self._runner.close()

    def recover(self) -> None:
        """Restarts the device if there is a way to, and waits until it works, or else gives up."""
        self.close()
        self.recoveries += 1
        wait = self.endpoint.access.wait
        try:
            self.endpoint.restart()
            address = self.endpoint.address()
        except NnhalError as error:
            self.given_up = f"the device could not be restarted: {error}"
            return
        deadline = time.monotonic() + wait
        while True:
            with suppress(NnhalError):
                self._runner = Runner(self.endpoint.access.connect(address))
                if self.endpoint.is_fresh_after_restart or self._is_working(self._runner):
                    return
            self.close()
            if time.monotonic() > deadline:
                self.given_up = f"the device stopped working, and was not back within {wait:g} s"
                return
            time.sleep(_POLL_SECONDS)

    def close(self) -> None:
        """Ends the connection. The end of its session frees what the device still holds."""
        runner, self._runner = self._runner, None
        if runner:
            runner.connection.close()

    def _connected(self) -> Runner | None:
        if not (self._runner or self.given_up):
            try:
                self._runner = Runner(self.endpoint.access.connect(self.endpoint.address()))
            except TransportError:
                self.endpoint.stop(has_crashed=True)
                self.recover()
        return self._runner

    def _is_working(self, runner: Runner) -> bool:
        """Returns whether the device does work, since one that is stuck may still give a status."""
        if self._canary:
            return not runner.run(self._canary, is_last=True).is_fatal
        proxy = runner.connection.proxy()
        with proxy.sent_model(probe_model()) as wire:
            proxy.prepare(wire)  # Whatever the answer; a timeout raises.
        return True
