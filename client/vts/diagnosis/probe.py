"""Trying specimens for one symptom, and shrinking those that show it."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from nnhal.client.vts.diagnosis.evidence import Example
from nnhal.client.vts.diagnosis.failures import Symptom, Way
from nnhal.client.vts.diagnosis.shrinking import Shrinker
from nnhal.client.vts.diagnosis.specimen import Specimen
from nnhal.client.vts.diagnosis.trials import OutOfTime, Trials
from nnhal.client.vts.harness.outcomes import Outcome
from nnhal.client.vts.harness.results import Kind, Result

# A flaky fault's case is run until it would have failed with all but this chance.
_MISSED, _MOST_RUNS = 0.01, 60
_SHRINKING_RESTARTS = 4


@dataclass
class Probe:
    """`rate` is the share of its runs in which a faulty case fails, which is 1 unless flaky."""

    trials: Trials
    symptom: Symptom
    rate: float = 1.0
    _restarts_left: float = math.inf
    _known: dict[Hashable, Result | None] = field(default_factory=dict)

    @property
    def is_costly(self) -> bool:
        """Whether each failure costs a restart."""
        return self.symptom.kind in (Kind.CRASH, Kind.HANG)

    @property
    def runs(self) -> int:
        if self.rate == 1:
            return 1
        return min(math.ceil(math.log(_MISSED) / math.log1p(-self.rate)), _MOST_RUNS)

    @contextmanager
    def limited(self, share: float, restarts: int) -> Iterator[None]:
        """Ends the block after this share of the time, or after so many costly failures."""
        self._restarts_left = restarts if self.is_costly else math.inf
        with self.trials.limited(share):
            yield

    def run(self, specimen: Specimen, way: Way) -> Result | None:
        """Returns the failure or the pass, or None if the specimen tells nothing."""
        data = (None if each is None else each.tobytes() for each in specimen.inputs)
        if (key := hash((specimen.model, way, *data))) not in self._known:
            self.trials.require_time()
            if self._restarts_left <= 0:
                raise OutOfTime
            case = specimen.case("trial", judges_values=self.symptom.kind is Kind.WRONG)
            self._known[key] = self.trials.run(case, way, self.symptom, self.runs) if case else None
            self._restarts_left -= bool((new := self._known[key]) and new.is_fatal)
        return self._known[key]

    def shrunk(
        self,
        example: Example,
        step: Callable[[Shrinker], None],
        share: float,
        restarts: int,
        admits: Callable[[Example], bool] = lambda example: True,
        on_failure: Callable[[Example], object] = lambda example: None,
    ) -> Example:
        """Returns the smallest failing example that `step` finds within these limits."""
        found = [example]

        def fails(specimen: Specimen) -> bool:
            smaller = Example(specimen, example.way)
            result = self.run(specimen, example.way) if admits(smaller) else None
            if not (result and result.outcome is Outcome.FAILED):
                return False
            smaller.failure = result
            found.append(smaller)
            on_failure(smaller)
            return True

        with self.limited(share, restarts):
            self.trials.require_time()
            step(Shrinker(example.specimen, fails))
        return found[-1]

    def smallest(
        self,
        example: Example,
        share: float,
        admits: Callable[[Example], bool] = lambda example: True,
    ) -> Example:
        """Shrinks the shapes and then the values of an example, in this share of the time."""
        with self.trials.share(share):
            example = self.shrunk(example, Shrinker.shrink_shapes, 0.7, _SHRINKING_RESTARTS, admits)
            return self.shrunk(example, Shrinker.simplify_values, 1, 1, admits)
