"""Running cases on the device for diagnosis, within a budget of time."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Protocol

from nnhal.client.cases import Case
from nnhal.client.library.connection import proxy_class
from nnhal.client.vts.diagnosis.failures import Symptom, Way, plain_operation, symptom_of
from nnhal.client.vts.harness.checks import Target
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Result
from nnhal.client.vts.harness.session import Session
from nnhal.common.model.enums import Version
from nnhal.common.model.replies import Mode

DEFAULT_SECONDS = 60.0
# A trial's call gets this long, or this multiple of the run's slowest pass if that is more.
_CALL_SECONDS, _CALL_FACTOR = 2.0, 4


class TryCase(Protocol):
    """Executes a case once, and brings the device back if it crashes or hangs."""

    def __call__(self, case: Case, interface: Version, mode: Mode | None, /) -> Result: ...


class OutOfTime(Exception):
    """Ends the block of the innermost `Trials.limited`."""


class Trials:
    """Tries cases in the ways of the run's `targets`, for at most `seconds` from now."""

    def __init__(self, try_case: TryCase, targets: Sequence[Target], seconds: float) -> None:
        self.count = 0
        self.ran_out = False
        self.newest_cases = max(target.cases for target in targets)
        interfaces = sorted({target.interface for target in targets}, reverse=True)
        self.ways = [Way(each, mode) for each in interfaces for mode in proxy_class(each).modes]
        self._try_case = try_case
        self._deadline = time.monotonic() + seconds
        self._is_gone = False

    @property
    def seconds_left(self) -> float:
        return 0 if self._is_gone else max(0, self._deadline - time.monotonic())

    @contextmanager
    def limited(self, share: float) -> Iterator[None]:
        """Ends the block at its first trial after this share of the time that is left."""
        with self.share(share), suppress(OutOfTime):
            yield

    @contextmanager
    def share(self, share: float) -> Iterator[None]:
        """Gives the block only this share of the time that is left."""
        outer = self._deadline
        self._deadline = time.monotonic() + share * self.seconds_left
        try:
            yield
        finally:
            self._deadline = outer

    def require_time(self) -> None:
        if not self.seconds_left:
            self.ran_out = True
            raise OutOfTime

    def newest(self, way: Way) -> Way:
        """Returns the same mode on the newest interface, which carries the most cases."""
        return next((each for each in self.ways if each.mode is way.mode), self.ways[0])

    def run(
        self, case: Case, way: Way, symptom: Symptom, runs: int = 1, as_it_is: bool = False
    ) -> Result | None:
        """Returns the first of `runs` that fails with the symptom, or else the pass.

        Returns None if the case tells nothing: it is too new, declined, or fails in another way.
        A case of the run goes `as_it_is`.
        """
        if case.version > min(way.interface, self.newest_cases) and not as_it_is:
            return None
        for _ in range(runs):
            self.require_time()
            self.count += 1
            result = self._try_case(case, *way)
            self._is_gone = result.message.startswith("not run: ")
            if result.outcome is not Outcome.PASSED:
                is_same = result.outcome is Outcome.FAILED and symptom_of(result) == symptom
                return result if is_same else None
        return result


def trials_on(session: Session, results: Sequence[Result], seconds: float) -> Trials:
    """Returns trials on a session's device, in which a hang costs less than a whole timeout."""
    passes = (r for r in results if r.outcome is Outcome.PASSED and plain_operation(r.test))
    slowest = max((result.seconds for result in passes), default=0)
    timeout = min(
        max(_CALL_SECONDS, _CALL_FACTOR * slowest), session.supervisor.endpoint.access.timeout
    )
    seconds = 0 if session.supervisor.given_up else seconds
    return Trials(partial(session.try_case, timeout=timeout), session.targets, seconds)
