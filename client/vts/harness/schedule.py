"""The order in which tests run, and sharing them out among workers.

Results are settled in that one order, whatever the number of jobs. Workers only run ahead of it.
A test that was running when the device died, stalled or had no room is run again alone.
"""

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from nnhal.client.vts.harness.checks import Test
from nnhal.client.vts.harness.contents import contents_of
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import FATAL_KINDS, Kind, Result
from nnhal.client.vts.harness.supervisor import Supervisor
from nnhal.client.vts.harness.workers import Workers
from nnhal.common.support.closing import Closing

# Handing out fewer tests than this at a time would keep this process busy.
_LEAST_BATCH = 16
# What went wrong beside other tests may be a flake, which one run alone would hide.
_RUNS_OF_A_SUSPECT = 10


def batches_of(tests: Sequence[Test]) -> tuple[list[Test], list[list[Test]], list[Test]]:
    """Returns the tests to run first and alone, a batch for each case, and those to run last.

    Checks of the device as a whole run alone, as they measure time or use up resources. So does
    the first test of each operation: if that ends the device for good, no other is under suspicion.
    In a batch, the tests that can share a prepared model are neighbours.
    """
    first, last = [], []
    by_case: dict[str, list[Test]] = {}
    for test in tests:
        if test.suite == "basic":
            first.append(test)
        elif test.case_name is None or test.suite == "deadline":
            last.append(test)
        else:
            by_case.setdefault(test.follows or test.case_name, []).append(test)
    seen: set[str] = set()
    for number, batch in enumerate(by_case.values()):
        batch.sort(key=lambda test: (test.target.interface, test.suite == "dynamic-shape"))
        operations = contents_of(batch[0].case).operations
        if number == 0 or not operations <= seen:
            seen |= operations
            first.append(batch.pop(0))
    return first, _mixed(list(filter(None, by_case.values()))), last


def _mixed(batches: list[list[Test]]) -> list[list[Test]]:
    """Spreads the generated cases evenly among the stored ones, and keeps the order of each.

    Generating keeps the client busy, and the many tests of a stored case keep the device busy.
    """
    stored = [batch for batch in batches if batch[0].case]
    generated = [batch for batch in batches if not batch[0].case]
    placed = [
        (at / len(kind), batch) for kind in (stored, generated) for at, batch in enumerate(kind)
    ]
    return [batch for _, batch in sorted(placed, key=lambda pair: pair[0])]


@dataclass
class _Incident:
    """Trouble while tests ran side by side. `longest` is the slowest of those that then ended."""

    suspects: dict[int, Result]
    evidence: str
    crashes_before: int
    longest: float
    was_down: bool
    is_explained: bool = False


class Schedule(Closing):
    """Runs `tests` with up to `jobs` at a time. `problems` and `notes` are for the report."""

    def __init__(self, tests: Sequence[Test], supervisor: Supervisor, jobs: int) -> None:
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._supervisor, self._jobs = supervisor, jobs
        first, batches, last = batches_of(tests)
        self._tests = [*first, *itertools.chain(*batches), *last]
        edges = list(itertools.accumulate(map(len, batches), initial=len(first)))
        self._shared = range(edges[0], edges[-1])
        self._lasts = {*range(len(self._tests))} - {*self._shared} | {edge - 1 for edge in edges}
        self._queue = [list(range(*edge)) for edge in itertools.pairwise(edges)]
        self._early: dict[int, Result | None] = {}
        self._incident: _Incident | None = None
        count = min(jobs, len(self._queue))
        access, repeats = supervisor.endpoint.access, supervisor.repeats
        self._workers = Workers(
            count if count > 1 else 0, self._tests, self._lasts, access, repeats
        )

    def results(self) -> Iterator[Result]:
        for at, test in enumerate(self._tests):
            if at == self._shared.stop:
                self._stop_sharing()
            result = self._supervisor.settle(test, partial(self._result, at))
            self._early.pop(at, None)
            if self._incident:
                self._review(self._incident, at, result)
            yield result

    def close(self) -> None:
        self._workers.close()

    def _result(self, at: int) -> Result:
        workers = self._workers
        while at in self._shared and at not in self._early and not self._incident:
            self._share_out(at)
            if not workers.busy:
                break
            self._collect(is_pausing=False)
        if not self._early.get(at):
            self._collect(is_pausing=True)
        if result := self._early.get(at):
            return result
        suspect = self._incident and self._incident.suspects.get(at)
        runs = _RUNS_OF_A_SUSPECT if suspect and suspect.kind is not Kind.HANG else 1
        return self._supervisor.run(self._tests[at], at in self._lasts, runs)

    def _share_out(self, at: int) -> None:
        supervisor, crashes = self._supervisor, self._supervisor.crashes
        while self._queue and self._workers.idle and not supervisor.given_up:
            batch = []
            for each in (each for each in self._next_batch() if each >= at):
                if crashes.resembles(self._tests[each], *FATAL_KINDS):
                    self._early[each] = None  # Beside others, it would cost two crashes.
                else:
                    batch.append(each)
            if batch:
                supervisor.free_models()
                self._workers.send(batch, supervisor.endpoint.address(), supervisor.recoveries)
            if at in self._early:
                return

    def _next_batch(self) -> list[int]:
        """Returns one case's tests, or several cases' while plenty are left for other workers."""
        batch = heapq.heappop(self._queue)
        while len(batch) < _LEAST_BATCH and len(self._queue) > _LEAST_BATCH * self._jobs:
            batch += heapq.heappop(self._queue)
        return batch

    def _collect(self, is_pausing: bool) -> None:
        """Takes one worker's report; or all, if they are to pause or one has met with trouble."""
        workers, supervisor = self._workers, self._supervisor
        suspects: dict[int, Result] = {}
        evidence, longest = None, 0.0
        if is_pausing:
            workers.stop()
        while workers.busy:
            report = workers.receive()
            self._early |= report.results
            if report.left:
                heapq.heappush(self._queue, list(report.left))
            if suspects:
                longest = max([longest, *(result.seconds for result in report.results.values())])
            if report.suspect:
                workers.stop()
                position, result = report.suspect
                suspects[position] = result
                if evidence is None and result.is_fatal:  # At once, to free the other workers.
                    evidence = supervisor.endpoint.stop(has_crashed=result.kind is Kind.CRASH)
            if not (is_pausing or suspects):
                return
        if suspects:
            self._begin_incident(suspects, evidence, longest)

    def _begin_incident(
        self, suspects: dict[int, Result], evidence: str | None, longest: float
    ) -> None:
        supervisor = self._supervisor
        first = next((result for result in suspects.values() if result.is_fatal), None)
        was_down = bool(first and (first.kind is Kind.HANG or not supervisor.is_answering()))
        if was_down:
            supervisor.recover()
        self._early |= dict.fromkeys(suspects)
        if supervisor.given_up and len(suspects) == 1:
            for position, result in suspects.items():
                self._early[position] = replace(result, message=result.message + (evidence or ""))
        count = supervisor.crashes.count
        self._incident = _Incident(suspects, evidence or "", count, longest, was_down)

    def _review(self, incident: _Incident, at: int, result: Result) -> None:
        """Ends the incident once its suspects have run alone. Reports it if none is guilty."""
        supervisor = self._supervisor
        if at in incident.suspects:
            incident.longest = max(incident.longest, result.seconds)
            is_same_alone = result.outcome is not Outcome.PASSED and not incident.was_down
            has_crashed = result.is_fatal or (result.rate and result.rate.kind in FATAL_KINDS)
            incident.is_explained |= bool(has_crashed or is_same_alone or result.is_ruled_out)
        if at < max(incident.suspects):
            return
        self._incident = None
        if incident.is_explained or supervisor.crashes.count > incident.crashes_before:
            return
        suspects = list(incident.suspects.values())
        first = next((each for each in suspects if each.is_fatal), suspects[0])
        ids = ", ".join(each.test.id for each in suspects)
        was_queue = first.kind is Kind.HANG and (
            incident.longest * self._jobs >= supervisor.endpoint.access.timeout / 2
        )
        if incident.was_down and (supervisor.given_up or not was_queue):
            alone = "could be run alone" if supervisor.given_up else "does so alone"
            verb = "hung" if first.kind is Kind.HANG else "crashed"
            self.problems.append(
                f"the device {verb} while it ran {ids}, and none {alone}: "
                f"{first.message}{incident.evidence}"
            )
        else:
            self.notes.append(
                f"the device could not serve {self._jobs} jobs at once ({first.message}), "
                "so the remaining tests ran one at a time"
            )
        self._stop_sharing()

    def _stop_sharing(self) -> None:
        self._collect(is_pausing=True)
        self._workers.close()
