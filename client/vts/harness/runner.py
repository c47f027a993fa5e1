"""Running tests against a device that may hang or die."""

import time
from contextlib import suppress

from nnhal.client.library.connection import CONNECT_TIMEOUT, Connection
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Failed,
    Outcome,
    Verdict,
    collecting_warnings,
    held_to,
)
from nnhal.client.vts.harness.results import Result
from nnhal.common.model.errors import HalError, InvalidModel
from nnhal.common.support.errors import CallTimeout, NnhalError, NoLocalBurst, Unreachable
from nnhal.common.validation.models import validate_model

# Each costs a whole timeout, and a device that hangs this often will go on hanging.
_MAX_TIMEOUTS = 3


class Runner:
    """Runs tests one by one. Once the device is beyond recovery, `given_up` says why."""

    def __init__(self, connection: Connection) -> None:
        self.given_up: str | None = None
        self._connection = connection
        self._device: DeviceUnderTest | None = None
        self._timeouts = 0

    def run(self, test: Test) -> Result:
        if self.given_up:
            return Result(test, Outcome.SKIPPED, f"not run: {self.given_up}")
        if not self._device or self._device.version != test.target.interface:
            self.close()
            self._device = DeviceUnderTest(self._connection.proxy(test.target.interface))
        device, started = self._device, time.perf_counter()
        # An error that no assertion raised is a call that did not end as the protocol says.
        trouble, basis = None, Basis.PROTOCOL
        try:
            with collecting_warnings() as warnings, held_to(test.basis):
                test.run(device)
            outcome = Outcome.UNSUPPORTED if device.declined else Outcome.PASSED
            message = device.declined or ""
        except Failed as failure:
            outcome, message, basis = Outcome.FAILED, str(failure), failure.basis or test.basis
        except Verdict as verdict:
            outcome, message = verdict.outcome, str(verdict)
        except NoLocalBurst as reason:  # With an offer, the obstacle is on this side.
            outcome = Outcome.SKIPPED if reason.was_offered else Outcome.UNSUPPORTED
            message = str(reason)
        except HalError as error:
            outcome, message = Outcome.FAILED, f"a call gave {error.status.name} ({error})"
        except NnhalError as error:
            outcome, message, trouble = Outcome.FAILED, str(error), error
        except Exception as error:  # An answer that no check foresaw must not pass, or end the run.
            outcome, message = Outcome.FAILED, f"the check broke: {type(error).__name__}: {error}"
        if isinstance(trouble, CallTimeout | Unreachable):
            self._recover(trouble)
        if not self.given_up:
            device.end_test(keep=outcome is not Outcome.FAILED)
        seconds, distinct = time.perf_counter() - started, tuple(dict.fromkeys(warnings))
        if outcome is not Outcome.FAILED:
            return Result(test, outcome, message, seconds, warnings=distinct)
        message += _doubt_about_case(test)
        return Result(test, outcome, message, seconds, basis=basis, warnings=distinct)

    def close(self) -> None:
        if self._device and not self.given_up:
            self._device.end_test(keep=False)

    def _recover(self, trouble: CallTimeout | Unreachable) -> None:
        self._timeouts += isinstance(trouble, CallTimeout)
        if self._timeouts >= _MAX_TIMEOUTS:
            self.given_up = f"the device timed out {self._timeouts} times"
            return
        # Long enough for a supervisor to restart a device that crashed.
        deadline = time.monotonic() + min(CONNECT_TIMEOUT, self._connection.link.timeout)
        while (left := deadline - time.monotonic()) > 0:
            with suppress(NnhalError):
                self._connection.proxy().status(left)
                self._connection.renew_session()
                return
            time.sleep(0.2)
        self.given_up = "the device stopped answering"


def _doubt_about_case(test: Test) -> str:
    """Returns a remark for a failure's message if the case's own model is invalid, or else ""."""
    case = test.case
    if case and not case.expect_failure:
        try:
            validate_model(case.model)
        except InvalidModel as error:
            return f"; but the case at {case.source} is itself wrong: {error}"
    return ""
