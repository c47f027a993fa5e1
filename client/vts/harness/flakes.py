"""Running a test more than once, to tell a flaky failure from a steady one."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind, Rate, Result

DEFAULT_RETRIES = 2
_RUNS_FOR_A_RATE = 20
# Each costs a restart.
_MOST_CRASHES = 2


@dataclass(frozen=True)
class Repeats:
    """A test runs `repeat` times, and if it failed each time, up to `retries` times more."""

    repeat: int = 1
    retries: int = DEFAULT_RETRIES

    def run(self, attempt: Callable[[], Result], is_crash_expected: bool = False) -> Result:
        """Returns the first failure, which is flaky if another attempt did not fail."""
        first = attempt()
        if is_crash_expected and first.is_fatal:  # A second restart would tell nothing new.
            return first
        failures = [first] * (first.outcome is Outcome.FAILED)
        runs, seconds = 1, first.seconds
        while runs < self._wanted(runs, failures):
            result = attempt()
            if result.outcome is Outcome.SKIPPED:  # The device has gone, which tells nothing.
                break
            runs, seconds = runs + 1, seconds + result.seconds
            failures += [result] * (result.outcome is Outcome.FAILED)
        if runs == 1:
            return first
        worst = next((each for each in failures if each.is_fatal), (failures or [first])[0])
        if not 0 < len(failures) < runs:
            return replace(worst, seconds=seconds)
        message = f"flaky, failed {len(failures)} of {runs} runs: {worst.message}"
        rate = Rate(len(failures), runs, worst.kind)
        return replace(worst, message=message, seconds=seconds, kind=Kind.FLAKY, rate=rate)

    def _wanted(self, runs: int, failures: list[Result]) -> int:
        kinds = [failure.kind for failure in failures]
        if Kind.HANG in kinds or kinds.count(Kind.CRASH) >= _MOST_CRASHES:
            return runs
        if not failures:
            return self.repeat
        if len(failures) == runs:
            return self.repeat + self.retries
        return max(self.repeat, _RUNS_FOR_A_RATE if self.retries else 0)
