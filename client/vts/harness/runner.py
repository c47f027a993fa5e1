"""Running one test once, and telling how it ended."""

import time
import traceback
from contextlib import suppress
from dataclasses import replace

from nnhal.client.library.connection import Connection
from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.device import DeviceUnderTest
from nnhal.client.vts.harness.outcomes import (
    Basis,
    Failed,
    Outcome,
    Verdict,
    WrongValues,
    collecting_warnings,
    expect,
    held_to,
)
from nnhal.client.vts.harness.results import Kind, Result
from nnhal.common.model.enums import Version
from nnhal.common.model.errors import HalError, InvalidModel
from nnhal.common.support.errors import CallTimeout, NnhalError, NoLocalBurst, Unreachable
from nnhal.common.validation.models import validate_model


class Runner:
    """Runs tests on one connection. Those of one case in a row share its prepared model."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        # One for each interface, since checks remember what each has declined.
        self._devices: dict[Version, DeviceUnderTest] = {}
        self._device: DeviceUnderTest | None = None

    def run(self, test: Test, is_last: bool = False) -> Result:
        """With `is_last` it frees the shared model too, and a crash in that is the test's."""
        link, started = self.connection.link, time.perf_counter()
        failures, device = link.failures, self._use(test.target.interface)
        error: Exception | None = None
        with collecting_warnings() as warnings:
            try:
                with held_to(test.basis):
                    test.run(device)
            except Exception as raised:  # What no check foresaw must not pass, or end the run.
                error = raised
        outcome, message = _verdict(error, device.declined)
        case, has_failed = test.case or device.case, outcome is Outcome.FAILED
        if isinstance(error, CallTimeout | Unreachable):
            # Freeing its objects would only wait for the device again.
            self._device, self._devices = None, {}
        else:
            device.end_test(keep=not (has_failed or is_last))
            is_in_doubt = has_failed or link.failures > failures or link.has_lost_session
            if is_in_doubt and (trouble := self.trouble()):
                before = f"{message}; then" if has_failed else "as its model was freed,"
                error, outcome, message = trouble, Outcome.FAILED, f"{before} {trouble}"
        seconds, distinct = time.perf_counter() - started, tuple(dict.fromkeys(warnings))
        result = Result(test, outcome, message, seconds, warnings=distinct)
        return (
            _as_failure(replace(result, case=case), error) if outcome is Outcome.FAILED else result
        )

    def trouble(self) -> CallTimeout | Unreachable | None:
        """Asks for the device's status, and returns the error if it has gone or was restarted."""
        with suppress(NnhalError):
            try:
                self.connection.proxy().status()
            except (CallTimeout, Unreachable) as error:
                return error
        if (link := self.connection.link).has_lost_session:
            return Unreachable(f"{link.target} dropped the connection, and answers again")
        return None

    def close(self) -> None:
        """Frees the prepared model that is kept for the next test."""
        if self._device:
            self._device.end_test(keep=False)

    def _use(self, interface: Version) -> DeviceUnderTest:
        if interface not in self._devices:
            self._devices[interface] = DeviceUnderTest(self.connection.proxy(interface))
        if self._device is not self._devices[interface]:
            self.close()
        self._device = self._devices[interface]
        return self._device


def _verdict(error: Exception | None, declined: str | None) -> tuple[Outcome, str]:
    match error:
        case None:
            return Outcome.UNSUPPORTED if declined else Outcome.PASSED, declined or ""
        case Verdict():
            return error.outcome, str(error)
        case NoLocalBurst():  # With an offer, the obstacle is on this side.
            return Outcome.SKIPPED if error.was_offered else Outcome.UNSUPPORTED, str(error)
        case HalError():
            return Outcome.FAILED, f"a call gave {error.status.name} ({error})"
        case NnhalError():
            return Outcome.FAILED, str(error)
    return Outcome.FAILED, f"the check broke: {type(error).__name__}: {error}"


def _as_failure(result: Result, error: BaseException | None) -> Result:
    """Adds a failure's basis and kind, and for wrong values the case and the outputs."""
    # An error that no assertion raised is a call that did not end as the protocol says.
    basis = (error.basis or result.test.basis) if isinstance(error, Failed) else Basis.PROTOCOL
    result = replace(result, message=result.message + _doubt_about_case(result.test), basis=basis)
    if isinstance(error, CallTimeout | Unreachable):
        return replace(result, kind=Kind.HANG if isinstance(error, CallTimeout) else Kind.CRASH)
    while isinstance(error, Failed):  # A check may have reworded the first one.
        if isinstance(error, WrongValues):
            return replace(result, kind=Kind.WRONG, case=error.case, outputs=error.outputs)
        if not isinstance(error.__context__, Failed):
            break
        error = error.__context__
    frames = traceback.walk_tb(error.__traceback__ if error else None)
    places = [
        f"{at.f_code.co_qualname}:{line}" for at, line in frames if at.f_code is not expect.__code__
    ]
    return replace(result, kind=Kind.STATUS, site="".join(places[-1:]))


def _doubt_about_case(test: Test) -> str:
    """Returns a remark for a failure's message if the case's own model is invalid, or else ""."""
    case = test.case
    if case and not case.expect_failure:
        try:
            validate_model(case.model)
        except InvalidModel as error:
            return f"; but the case at {case.source} is itself wrong: {error}"
    return ""
